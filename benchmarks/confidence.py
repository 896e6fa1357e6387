"""Whether bands and the VaR are as reliable as they say, and what they cost.

    python -m benchmarks.confidence coverage [--fits 200] [--seed 0]
    python -m benchmarks.confidence bootstrap FOLDER [--refits 12]
    python -m benchmarks.confidence bootstrap-coverage
    python -m benchmarks.confidence time

``coverage`` fits a default frequency and severity to random portfolios whose truth is known.
``bootstrap`` refits the problems of the league on rows that are drawn with replacement.
``bootstrap-coverage`` does so on simulations, to see how often such a band holds the truth.
"""

import argparse
import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special

import cgbm_lgb as cg
from cgbm_lgb._fit import uncertainty
from cgbm_lgb._fit.smooth.parameter_fit import ParameterFit

from .league import Problem
from .simulated_truth import Truth

#: The training rows of the fits, in turn.
SIZES = (5_000, 20_000, 5_000, 50_000, 10_000, 200_000, 5_000, 20_000, 10_000, 100_000)
#: The size of the book, over that of the training table.
BOOKS = (0.1, 1, 5)
#: A book repeats at most this many policies, each with a larger exposure.
DISTINCT_POLICIES = 20_000
CLAIM_SHAPE = 0.8


def one_fit(seed, n_rows):
    """Each check's share of successes, or of years that exceed the VaR."""
    rng = np.random.default_rng(seed)
    counts, amounts = Truth(rng), Truth(rng)

    def truth(X):
        rate = 0.08 * np.exp(counts.log_relativity(X))
        return rate, 2000 * np.exp(0.5 * amounts.log_relativity(X.assign(zone=zones(X))))

    def zones(X):
        codes = X["zone"].astype(int) % len(amounts.levels)
        return pd.Categorical(codes, range(len(amounts.levels)))

    X = counts.policies(rng, n_rows).assign(exposure=1.0)
    rate, size = truth(X)
    number = rng.poisson(rate)
    total = rng.gamma(CLAIM_SHAPE * number, size / CLAIM_SHAPE)
    parts = cg.CGBMRegressor("poisson", exposure="exposure"), cg.CGBMRegressor("gamma")
    model = cg.FrequencySeverity(*parts).fit(X, np.column_stack([number, total]))

    new = counts.policies(rng, 5000).assign(exposure=1.0)
    (rate, size), thin = truth(new), counts.thinnest_tenth(new)
    found = {"rows": n_rows}
    checked = {
        "frequency": (model.frequency_, rate),
        "severity": (model.severity_, size),
        "premium": (model, rate * size),
    }
    for name, (own, means) in checked.items():
        inside = holds(*own.predict_confidence(new), means)
        found |= {name: inside.mean(), f"{name}, thinnest tenth": inside[thin].mean()}
    segments = {
        "region": new["region"],
        "age": new["age"] // 10,
        "a and c": (new["a"] * 3 // 1) * 3 + new["c"] * 3 // 1,
    }
    for name, by in segments.items():
        table = model.segment_totals(new, by)
        means = pd.Series(rate * size).groupby(np.asarray(by)).sum()
        found[f"totals by {name}"] = holds(table["lower"], table["upper"], means).mean()
    for name, grid in {"age": [20, 30, 45, 65], "b": [0.1, 0.4, 0.6, 0.9]}.items():
        table = model.frequency_.partial_dependence(new[:1000], name, grid=grid, level=0.9)
        means = [truth(new[:1000].assign(**{name: value}))[0].mean() for value in grid]
        found[f"partial dependence on {name}"] = holds(table["lower"], table["upper"], means).mean()

    for share in BOOKS:
        size_of_book = int(share * n_rows)
        book = counts.policies(rng, min(size_of_book, DISTINCT_POLICIES))
        book["exposure"] = size_of_book / len(book)
        rate, size = truth(book)
        for label, risk in {"": True, ", known parameters": False}.items():
            at_risk = model.portfolio(book, parameter_risk=risk).ppf([[0.95], [0.995]]).ravel()
            chances = exceeded(at_risk, rate * book["exposure"].to_numpy(), size)
            found[f"95% VaR, book {share:g}{label}"] = chances[0]
            found[f"99.5% VaR, book {share:g}{label}"] = chances[1]
    return found


def holds(lower, upper, means):
    means = np.asarray(means)
    return (np.asarray(lower) <= means) & (means <= np.asarray(upper))


def exceeded(amounts, rates, sizes):
    """The true chance of a total above each amount, from the gamma with its first three moments."""
    moments = [rates @ sizes**k * special.poch(CLAIM_SHAPE, k) / CLAIM_SHAPE**k for k in (1, 2, 3)]
    scale = moments[2] / moments[1] / 2
    shape = moments[1] / scale**2
    return special.gammaincc(shape, ((amounts - moments[0]) / scale + shape).clip(0))


def coverage(arguments):
    fits = [one_fit([arguments.seed, k], SIZES[k % len(SIZES)]) for k in range(arguments.fits)]
    table = 100 * pd.DataFrame(fits).set_index("rows")
    overall = pd.DataFrame({"all": table.mean(), "standard error": table.sem()})
    print(overall.join(table.groupby("rows").mean().T).round(2).to_string())


def reach(prices):
    """Half the width of a bootstrap's 90% band, on the log scale."""
    return special.ndtri(0.95) * np.log(prices).std(axis=0, ddof=1)


def bootstrap_coverage(_):
    found = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        truth, model = Truth(rng), cg.CGBMRegressor("poisson")
        X, new = truth.policies(rng, 5000), truth.policies(rng, 5000)
        y, means = (
            rng.poisson(0.1 * np.exp(truth.log_relativity(X))),
            0.1 * np.exp(truth.log_relativity(new)),
        )
        (lower, upper), errors = (
            model.fit(X, y).predict_confidence(new),
            np.log(model.predict(new) / means),
        )
        draws = rng.integers(len(X), size=(12, len(X)))
        own = reach([model.fit(X.iloc[rows], y[rows]).predict(new) for rows in draws])
        found.append(
            {
                "ours holds": holds(lower, upper, means).mean(),
                "the bootstrap's holds": np.mean(np.abs(errors) <= own),
                "ratio of widths": np.median(np.log(upper / lower) / (2 * own)),
            }
        )
    print(pd.DataFrame(found).agg(["mean", "sem"]).round(3))


def bootstrap(arguments):
    ratios = {}
    for problem in map(Problem, sorted(Path(arguments.folder).glob("*.parquet"))):
        if arguments.only and problem.name not in arguments.only:
            continue
        learn = problem.rows[problem.rows["fold"] != 0]
        test = problem.rows[problem.rows["fold"] == 0].assign(exposure=1.0)
        lower, upper = problem.fit(learn, {}).predict_confidence(test)
        prices = [
            problem.fit(learn.sample(frac=1, replace=True, random_state=k), {}).predict(test)
            for k in range(arguments.refits)
        ]
        ratios[problem.name] = np.median(np.log(upper / lower) / (2 * reach(prices)))
        print(f"{problem.name:30} {ratios[problem.name]:.2f}", flush=True)
    print(f"{'median':30} {np.median([*ratios.values()]):.2f}")


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def timed(owner, name, spent):
    """A patch that adds a function's CPU time to a list."""
    function = getattr(owner, name)

    def wrapper(*arguments):
        start, result = time.process_time(), function(*arguments)
        spent.append(time.process_time() - start)
        return result

    return mock.patch.object(owner, name, wrapper)


def times(_):
    rng = np.random.default_rng(0)
    for n_rows in (5_000, 5_000, 50_000, 500_000):
        truth, spent = Truth(rng), []
        X, new = truth.policies(rng, n_rows), truth.policies(rng, 100_000)
        y = rng.poisson(0.1 * np.exp(truth.log_relativity(X)) * rng.gamma(2, 0.5, n_rows))
        model = cg.CGBMRegressor("negative_binomial")
        with ExitStack() as patches:
            patches.enter_context(timed(ParameterFit, "error", spent))
            patches.enter_context(timed(uncertainty, "estimate", spent))
            patches.enter_context(timed(uncertainty, "move_between_fits", spent))
            whole = seconds(model.fit, X, y)
        prices, bands = (
            min(seconds(method, new) for _ in range(3))
            for method in (model.predict, model.predict_confidence)
        )
        print(
            f"{n_rows:>9,} rows: {sum(spent) / (whole - sum(spent)):.1%} more time to fit; "
            f"bands take {bands / prices:.1f} times as long as predictions"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    own = commands.add_parser("coverage")
    own.add_argument("--fits", type=int, default=200)
    own.add_argument("--seed", type=int, default=0)
    own.set_defaults(run=coverage)
    own = commands.add_parser("bootstrap")
    own.add_argument("folder")
    own.add_argument("--refits", type=int, default=12)
    own.add_argument("--only", nargs="+")
    own.set_defaults(run=bootstrap)
    commands.add_parser("bootstrap-coverage").set_defaults(run=bootstrap_coverage)
    commands.add_parser("time").set_defaults(run=times)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    arguments.run(arguments)


if __name__ == "__main__":
    main()
