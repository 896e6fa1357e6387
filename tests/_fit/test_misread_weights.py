"""Averages with their exposure as weight, and the honest weights that are most like them."""

import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg

N = 2000
FAMILIES = {"gamma": "gamma", "normal": "normal", "tweedie": cg.distributions.Tweedie(1.5)}


def fit(name, X, y, weight):
    model = cg.CGBMRegressor(FAMILIES[name], n_estimators=5, early_stopping_rounds=None)
    return model.fit(X, y, weight)


def averages(name, units):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"power": rng.random(N)})
    mean = np.exp(X["power"].to_numpy())
    if name == "normal":
        return X, rng.normal(mean, units**-0.5)
    if name == "gamma":
        return X, rng.gamma(units, mean / units)
    return X, rng.gamma(rng.poisson(0.1 * mean * units), 100) / units


@pytest.fixture
def weight():
    return np.random.default_rng(1).integers(1, 11, N)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("unit", [1, 1e-3])
def test_exposures_as_weights_are_warned_of(name, weight, unit):
    with pytest.warns(UserWarning, match="varies less where its weight is large.*exposure="):
        fit(name, *averages(name, weight), unit * weight)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FAMILIES)
def test_weights_that_count_rows_pass(name, weight):
    X, y = averages(name, np.ones(N))
    for own in (weight, 1 + 9 * X["power"], np.where(y > np.median(y), 5, 1), 1 + 4 * (y < 1)):
        fit(name, X, y, own)


def test_a_spread_that_a_feature_explains_is_told_from_one_that_the_weight_does():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"region": rng.integers(0, 4, N)})
    typical = 4.0 ** X["region"].to_numpy()
    weight = typical * rng.lognormal(0, 0.7, N)
    model = cg.CGBMRegressor("gamma", n_estimators=60, early_stopping_rounds=None)
    model.fit(X, rng.gamma(typical, 1 / typical), weight)
    with pytest.warns(UserWarning, match="exposure="):
        model.fit(X, rng.gamma(weight, 1 / weight), weight)
