import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg

RATE = 0.05


def drifting_book(size, seed=0):
    """Five years of 5% trend, in which the risk rises by a further 12% a year through the mix."""
    rng = np.random.default_rng(seed)
    year = rng.integers(2020, 2025, size)
    X = pd.DataFrame(
        {
            "year": year,
            "risk": rng.normal(0.3 * (year - 2022), 1).round(1),
            "area": rng.choice(["north", "south", "west"], size),
            "exposure": rng.uniform(0.5, 1, size),
        }
    )
    rate = 0.5 * np.exp(0.4 * X["risk"] + 0.3 * (X["area"] == "west")) * (1 + RATE) ** (year - 2022)
    return X, pd.Series(rng.poisson(rate * X["exposure"])), rate


@pytest.fixture(scope="session")
def book():
    return drifting_book(3000)[:2]


@pytest.fixture(scope="session")
def counts():
    """Makes an estimator of the counts that has far too few trees to learn the mix."""

    def make(distribution="poisson", **arguments):
        defaults = {"exposure": "exposure", "n_estimators": 3, "early_stopping_rounds": None}
        return cg.CGBMRegressor(distribution, **defaults | arguments)

    return make


@pytest.fixture(scope="session")
def trended(counts, book):
    return counts(trend="year").fit(*book)
