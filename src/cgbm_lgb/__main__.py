"""``python -m cgbm_lgb``: the paper's insurance model, against two simpler ones."""

import argparse
from collections.abc import Sequence
from typing import Any

import pandas as pd

from cgbm_lgb import datasets
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._report import report
from cgbm_lgb.distributions import get_family


def compare(
    policies: pd.DataFrame, distribution: str, response: str, exposure: str
) -> dict[str, CGBMRegressor]:
    """Fit the intercept, mean-only and cyclic models, and print stopping times and losses."""
    policies = policies[policies[exposure] > 0]
    learn, test = (policies[policies["LearnTest"] == part] for part in "LT")
    mean, spread = get_family(distribution).parameters
    variants: dict[str, dict[str, Any]] = {
        "intercept": {"n_estimators": 0},
        "mean-only": {"per_parameter": {spread: {"n_estimators": 0}}},
        "cyclic": {},
    }
    table, models = {}, {}
    for name, settings in variants.items():
        model = models[name] = CGBMRegressor(
            distribution, exposure=exposure, features=datasets.FEATURES, **settings
        ).fit(learn, learn[response])
        table[name] = {
            f"{mean} trees": model.n_trees_[mean],
            f"{spread} trees": model.n_trees_[spread],
            "train loss": f"{-model.score(learn, learn[response]):.5f}",
            "test loss": f"{-model.score(test, test[response]):.5f}",
        }
    title = f"{distribution}, {len(learn):,} rows to learn from and {len(test):,} to test on"
    print(f"{title}\n{pd.DataFrame(table).T.to_string()}", flush=True)
    return models


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m cgbm_lgb",
        description="Fit claim counts and amounts, print stopping times and losses, and write a "
        "report.",
    )
    parser.add_argument(
        "folder",
        nargs="?",
        help="a folder with freMTPL2freq and freMTPL2sev, or freMTPL2clean, as Parquet or CSV "
        "(default: a simulated portfolio)",
    )
    parser.add_argument(
        "--report",
        default="cgbm-lgb-report.html",
        metavar="FILE",
        help="where to write the report on the claim amounts (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    folder = options.folder
    try:
        policies = datasets.load_fremtpl2(folder) if folder else datasets.simulate_motor().policies
    except (OSError, ValueError) as error:
        parser.error(str(error))
    source = "freMTPL2" if folder else "A simulated motor portfolio"
    print(f"{source}. Losses are mean negative log-likelihoods: lower is better.", flush=True)
    print("\nClaim counts: ", end="")
    compare(policies, "negative_binomial", "ClaimNb", "Exposure")
    print("\nClaim amounts: ", end="")
    models = compare(policies, "gamma", "ClaimTotal", "ClaimNb")
    test = policies[(policies["LearnTest"] == "T") & (policies["ClaimNb"] > 0)]
    try:
        path = report(
            models["cyclic"],
            test,
            test["ClaimTotal"],
            options.report,
            models["mean-only"],
            title=f"{source}: claim amounts, against a constant dispersion",
        )
    except ModuleNotFoundError as error:
        print(f"\nNo report was written. {error}")
    except OSError as error:
        parser.error(f"The report cannot be written: {error}")
    else:
        print(f"\nThe report on the amounts of the test rows is in {path}")


if __name__ == "__main__":
    main()
