"""Test deviance on a folder of real problems, against the stored predictions of other models.

    python -m benchmarks.league FOLDER [--only NAME...] [--settings JSON] [--stability]

Each problem is a Parquet file, named NAME_counts or NAME_amounts, with these columns:

    y, exposure   the claims and the time on risk, or the average claim and the number of claims
    fold          the part of the table that a row is tested with
    group         optional; rows that share a fold. Settings may name it: {"groups": "group"}
    peer_*        a peer's prediction per unit of exposure, made while the row was a test row
    the rest      features

Counts get a negative binomial and the Poisson deviance, and amounts a gamma and its deviance.
A lead is our mean gain in deviance over a peer, in standard errors of the paired difference.
"""

import argparse
import json
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import xlogy

import cgbm_lgb as cg

from .peers.page import table

FAMILIES = {"counts": "negative_binomial", "amounts": "gamma"}
#: From this many rows on, only the first fold is tested. Below it, each is tested in turn.
ONE_FOLD_FROM = 25_000
#: A peer is clearly ahead where it leads by more than this many standard errors.
CLEAR_LEAD = 2


class Problem:
    def __init__(self, path):
        self.name, self.family = path.stem, FAMILIES[path.stem.rpartition("_")[2]]
        self.rows = pd.read_parquet(path).reset_index(drop=True)
        self.peers = [name for name in self.rows if name.startswith("peer_")]
        roles = {"y", "exposure", "fold", "group", *self.peers}
        self.features = [name for name in self.rows if name not in roles]
        folds = sorted(self.rows["fold"].unique())
        self.folds = folds[:1] if len(self.rows) >= ONE_FOLD_FROM else folds
        self.test = self.rows[self.rows["fold"].isin(self.folds)]

    def fit(self, rows, settings):
        settings = {"features": self.features, "verbose": False} | settings
        if "group" not in rows:
            settings.pop("groups", None)
        total = rows["y"] * rows["exposure"] if self.family == "gamma" else rows["y"]
        return cg.CGBMRegressor(self.family, exposure="exposure", **settings).fit(rows, total)

    def prices(self, settings, shuffle=False):
        """The test rows' predictions per unit of exposure, and the CPU seconds of the fits."""
        prices, seconds = pd.Series(np.nan, self.test.index), 0.0
        for fold in self.folds:
            learn = self.rows[self.rows["fold"] != fold]
            if shuffle:
                learn = learn.sample(frac=1, random_state=0)
            start = time.process_time()
            model = self.fit(learn, settings)
            seconds += time.process_time() - start
            test = self.test[self.test["fold"] == fold]
            prices[test.index] = model.predict(test.assign(exposure=1.0))
        return prices.to_numpy(), seconds

    def deviances(self, prices):
        """Each test row's deviance. That of an average claim counts once for each of its claims."""
        y, exposure = self.test["y"].to_numpy(), self.test["exposure"].to_numpy()
        if self.family == "gamma":
            return 2 * exposure * (y / prices - 1 - np.log(y / prices))
        expected = prices * exposure
        return 2 * (xlogy(y, y) - xlogy(y, expected) - y + expected)


@dataclass
class Result:
    name: str
    rows: int
    deviance: float
    leads: dict[str, float]
    seconds: float
    moves: dict[str, float]


def measure(problem, settings, stability):
    prices, seconds = problem.prices(settings)
    ours, leads, moves = problem.deviances(prices), {}, {}
    for peer in problem.peers:
        gains = problem.deviances(problem.test[peer].to_numpy()) - ours
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        leads[peer.removeprefix("peer_")] = gains.mean() / error
    if stability:
        seed = (settings.get("random_state") or 0) + 1
        others = {
            "seed": problem.prices(settings | {"random_state": seed})[0],
            "row order": problem.prices(settings, shuffle=True)[0],
        }
        moves = {why: np.quantile(abs(other / prices - 1), 0.95) for why, other in others.items()}
    return Result(problem.name, len(problem.rows), ours.mean(), leads, seconds, moves)


def cells(result):
    row = {"problem": f"`{result.name}`", "rows": f"{result.rows:,}"}
    row["test deviance"] = f"{result.deviance:.5f}"
    row |= {f"lead over {peer}": f"{lead:+.2f}" for peer, lead in result.leads.items()}
    row["CPU seconds"] = f"{result.seconds:.1f}"
    return row | {f"move with the {why}": f"{move:.1%}" for why, move in result.moves.items()}


def summary(results):
    leads = pd.DataFrame({result.name: result.leads for result in results})
    means = ", ".join(f"{peer} {lead:+.2f}" for peer, lead in leads.mean(axis=1).items())
    lost = [
        f"`{name}` ({own.idxmin()} by {-own.min():.2f})"
        for name, own in leads.items()
        if own.min() < -CLEAR_LEAD
    ]
    lines = [
        f"Mean lead: {means}.",
        f"Some peer is over {CLEAR_LEAD} standard errors ahead on {len(lost)} of {len(results)}"
        + (f": {', '.join(lost)}." if lost else "."),
        f"The fits took {sum(result.seconds for result in results):.1f} CPU seconds.",
    ]
    for why, moves in pd.DataFrame([result.moves for result in results]).items():
        lines.append(
            f"With another {why}, the 95th percentile of a price's move is "
            f"{moves.min():.1%} to {moves.max():.1%}, with a median of {moves.median():.1%}."
        )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.league",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="files, without .parquet")
    parser.add_argument("--settings", type=json.loads, default={}, help="for the estimator")
    parser.add_argument(
        "--stability",
        action="store_true",
        help="fit again with another seed and in another row order; those fits are not timed",
    )
    arguments = parser.parse_args()

    paths = {
        path.stem: path for kind in FAMILIES for path in arguments.folder.glob(f"*_{kind}.parquet")
    }
    if not paths:
        parser.error(f"{arguments.folder} has no *_counts.parquet or *_amounts.parquet")
    if unknown := set(arguments.only or []) - set(paths):
        parser.error(
            f"no problem {', '.join(sorted(unknown))}; choose from {', '.join(sorted(paths))}"
        )

    # Some test rows have a level that the learning rows lack, as new business does.
    warnings.filterwarnings("ignore", "Column .* in training")
    results = []
    for name in arguments.only or sorted(paths):
        results.append(measure(Problem(paths[name]), arguments.settings, arguments.stability))
        lines = table([cells(results[-1])]).splitlines()
        print(*(lines if len(results) == 1 else lines[-1:]), sep="\n", flush=True)
    print(f"\n{summary(results)}")


if __name__ == "__main__":
    main()
