"""What the default tariff keeps of its model, and what it costs.

    python -m benchmarks.tariff [LEAGUE] [--fremtpl2 FOLDER] [--simulations N]

LEAGUE is a folder as for benchmarks.league, of which the count problems are used. A tariff is
fitted on the model's learning rows. It keeps a share of the model's gain in test deviance over a
flat rate. The simulations have a known rate, against which bands and reversals are counted.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance

import cgbm_lgb as cg

from .league import Problem
from .peers.page import table


def timed(call, *arguments, **keywords):
    start = time.process_time()
    return call(*arguments, **keywords), time.process_time() - start


def pairs_of(tariff):
    return sum(isinstance(key, tuple) for key in tariff.tables)


def on_problem(problem):
    prices = pd.DataFrame(np.nan, problem.test.index, ["flat", "model", "tariff"])
    seconds, pairs = np.zeros(2), 0
    for fold in problem.folds:
        learn = problem.rows[problem.rows["fold"] != fold]
        test = problem.test[problem.test["fold"] == fold].assign(exposure=1.0)
        model, to_fit = timed(problem.fit, learn, {})
        tariff, to_make = timed(model.tariff, X=learn)
        flat = np.full(len(test), learn["y"].sum() / learn["exposure"].sum())
        prices.loc[test.index] = np.c_[flat, model.predict(test), tariff.predict(test)]
        seconds, pairs = seconds + np.array([to_fit, to_make]), max(pairs, pairs_of(tariff))
    flat, model, tariff = (problem.deviances(prices[own].to_numpy()).sum() for own in prices)
    return (flat - tariff) / (flat - model), pairs, seconds


def league(folder):
    shares, rows = [], []
    for problem in map(Problem, sorted(folder.glob("*_counts.parquet"))):
        share, pairs, (to_fit, to_make) = on_problem(problem)
        shares.append(share)
        row = {"problem": f"`{problem.name}`", "gain kept": f"{share:.1%}"}
        row["two-way tables"] = str(pairs)
        rows.append(row | {"fit, s": f"{to_fit:.1f}", "tariff, s": f"{to_make:.1f}"})
    print(f"{table(rows)}\n\nThe median is {np.median(shares):.1%}.\n", flush=True)


def fremtpl2(folder):
    policies = cg.datasets.load_fremtpl2(folder)
    learn, test = (policies[policies["LearnTest"] == part] for part in "LT")
    million, rows = policies.sample(1_000_000, replace=True, random_state=0), []

    def add(name, own, seconds):
        deviance = 100 * mean_poisson_deviance(test["ClaimNb"], own.predict(test))
        row = {"": name, "test deviance": f"{deviance:.3f}", "to make, s": f"{seconds:.1f}"}
        rows.append(row | {"to price a million, s": f"{timed(own.predict, million)[1]:.2f}"})

    settings = {"exposure": "Exposure", "features": cg.datasets.FEATURES, "verbose": False}
    for kind, constraints in {"": None, ", rising in `BonusMalus`": {"BonusMalus": 1}}.items():
        model = cg.CGBMRegressor("negative_binomial", monotone_constraints=constraints, **settings)
        add(f"the model{kind}", *timed(model.fit, learn, learn["ClaimNb"]))
        for pairs in (None, 0):
            tariff, seconds = timed(model.tariff, X=learn, pairs=pairs)
            add(f"its tariff, with {pairs_of(tariff)} two-way tables", tariff, seconds)
    print(f"{table(rows)}\n", flush=True)


def simulated(seed, n_rows=20_000):
    """Age has one turn, and the value and the density have none."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "Age": rng.integers(18, 80, n_rows),
            "Value": rng.lognormal(9.6, 0.5, n_rows),
            "Density": rng.lognormal(6, 1.5, n_rows),
            "Region": pd.Categorical(rng.integers(10, size=n_rows)),
        }
    )
    effects = {
        "Age": np.exp(0.7 * ((X["Age"] - 52) / 30) ** 2),
        "Value": (X["Value"] / 15_000) ** 0.3,
        "Density": np.where(X["Density"] > 1000, 1.3, 1.0),
        "Region": rng.lognormal(0, 0.2, 10)[X["Region"].cat.codes],
    }
    return X, rng.poisson(0.1 * np.prod([*effects.values()], axis=0)), effects


def simulations(count):
    covered, turns = [], []
    for seed in range(count):
        X, y, effects = simulated(seed)
        tariff = cg.CGBMRegressor("poisson", verbose=False).fit(X, y).tariff(X=X)
        for own, cells in zip(tariff.rating_tables, tariff.cells(X), strict=True):
            if own.key in effects:
                effect = pd.Series(effects[own.key] / effects[own.key].mean())
                truth = effect.groupby(cells).mean()
                covered += [*truth.between(own.lower[truth.index], own.upper[truth.index])]
        for name, true_turns in {"Age": 1, "Value": 0, "Density": 0}.items():
            grid = X.iloc[[0] * 500].assign(
                **{name: X[name].quantile(np.linspace(0, 1, 500)).array}
            )
            steps = np.diff(np.log(tariff.predict(grid)))
            turns.append(np.count_nonzero(np.diff(np.sign(steps[abs(steps) > 1e-7]))) - true_turns)
    print(
        f"The 90% bands cover {np.mean(covered):.1%} of {len(covered):,} true relativities. Of "
        f"{len(turns)} curves, {np.sum(np.array(turns) > 0)} have a false reversal and "
        f"{np.sum(np.array(turns) < 0)} lack a true one."
    )


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.tariff",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("league", type=Path, nargs="?")
    parser.add_argument("--fremtpl2", type=Path, help="as for cgbm_lgb.datasets.load_fremtpl2")
    parser.add_argument("--simulations", type=int, default=0, help="how many portfolios")
    arguments = parser.parse_args()
    if not (arguments.league or arguments.fremtpl2 or arguments.simulations):
        parser.error("give LEAGUE, --fremtpl2 or --simulations")
    if arguments.league and not any(arguments.league.glob("*_counts.parquet")):
        parser.error(f"{arguments.league} has no *_counts.parquet")

    # Some test rows have a level that the learning rows lack, as new business does.
    warnings.filterwarnings("ignore", "Column .* in training")
    if arguments.league:
        league(arguments.league)
    if arguments.fremtpl2:
        fremtpl2(arguments.fremtpl2)
    if arguments.simulations:
        simulations(arguments.simulations)


if __name__ == "__main__":
    main()
