"""``python -m cgbm_lgb``: the paper's insurance model, against two simpler ones."""

import argparse
from collections.abc import Sequence
from typing import Any

import pandas as pd

from cgbm_lgb import datasets
from cgbm_lgb.distributions import get_family
from cgbm_lgb.estimator import CGBMRegressor


def compare(policies: pd.DataFrame, distribution: str, response: str, exposure: str) -> str:
    """A table of stopping times and losses for the intercept, mean-only and cyclic models."""
    policies = policies[policies[exposure] > 0]
    learn, test = (policies[policies["LearnTest"] == part] for part in "LT")
    mean, spread = get_family(distribution).parameters
    variants: dict[str, dict[str, Any]] = {
        "intercept": {"n_estimators": 0},
        "mean-only": {"per_parameter": {spread: {"n_estimators": 0}}},
        "cyclic": {},
    }
    table = {}
    for name, settings in variants.items():
        model = CGBMRegressor(
            distribution, exposure=exposure, features=datasets.FEATURES, **settings
        ).fit(learn, learn[response])
        table[name] = {
            f"{mean} trees": model.n_trees_[mean],
            f"{spread} trees": model.n_trees_[spread],
            "train loss": f"{-model.score(learn, learn[response]):.5f}",
            "test loss": f"{-model.score(test, test[response]):.5f}",
        }
    title = f"{distribution}, {len(learn):,} rows to learn from and {len(test):,} to test on"
    return f"{title}\n{pd.DataFrame(table).T.to_string()}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m cgbm_lgb",
        description="Fit claim counts and amounts, and print stopping times and losses.",
    )
    parser.add_argument(
        "folder",
        nargs="?",
        help="a folder with freMTPL2freq and freMTPL2sev, or freMTPL2clean, as Parquet or CSV "
        "(default: a simulated portfolio)",
    )
    folder = parser.parse_args(arguments).folder
    try:
        policies = datasets.load_fremtpl2(folder) if folder else datasets.simulate_motor().policies
    except (OSError, ValueError) as error:
        parser.error(str(error))
    source = "freMTPL2" if folder else "A simulated motor portfolio"
    print(f"{source}. Losses are mean negative log-likelihoods: lower is better.", flush=True)
    print(
        "\nClaim counts:", compare(policies, "negative_binomial", "ClaimNb", "Exposure"), flush=True
    )
    print("\nClaim amounts:", compare(policies, "gamma", "ClaimTotal", "ClaimNb"))


if __name__ == "__main__":
    main()
