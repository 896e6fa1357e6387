import numpy as np
import pytest

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES


@pytest.fixture
def Y(_policies):
    """The number of claims and their total, beside X."""
    return _policies[["ClaimNb", "ClaimTotal"]].copy()


@pytest.fixture(scope="session")
def pair(quick):
    """Makes a frequency times a severity, each with a few fixed rounds."""

    def make(severity="gamma", frequency="negative_binomial", amounts=None, **arguments):
        amounts = {"exposure": None} | (amounts or {})
        return cg.FrequencySeverity(quick(frequency), quick(severity, **amounts), **arguments)

    return make


@pytest.fixture(scope="session")
def priced(pair, _policies):
    """A model of X and Y, which no test may change."""
    return pair().fit(_policies[[*FEATURES, "Exposure"]], _policies[["ClaimNb", "ClaimTotal"]])


@pytest.fixture
def claims(X, y):
    """A lognormal amount for each claim that y counts, under its policy's index label."""
    owners = X.loc[X.index.repeat(y)]
    noise = np.random.default_rng(2).lognormal(7, 0.9, len(owners))
    return (noise * np.exp(0.1 * (owners["VehPower"] - 7))).rename("Amount")
