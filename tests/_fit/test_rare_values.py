import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg

ROWS = 30_000
STUMPS = {"n_estimators": 6, "learning_rate": 0.5, "max_depth": 1, "early_stopping_rounds": None}
# A sample of 1,000 rows misses the first row, and one of all rows cannot.
SAMPLES = pytest.mark.parametrize("sample", [1000, ROWS])


def exported(model, X):
    return model.to_lightgbm("mean").predict(model.lightgbm_frame(X))


def ages():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, ROWS).astype(float)
    y = rng.poisson(np.where(age < 25, 1.0, 0.1))
    age[0], y[0] = np.nan, 3
    return pd.DataFrame({"age": age}), y


@SAMPLES
def test_a_single_missing_number_is_priced_as_most_rows(sample):
    model = cg.CGBMRegressor("poisson", **STUMPS, subsample_for_bin=sample).fit(*ages())
    new = pd.DataFrame({"age": [np.nan, 55, 20]})
    missing, usual, young = model.predict(new)
    assert missing == pytest.approx(usual)
    assert young > 5 * usual
    assert_allclose(exported(model, new), [missing, usual, young])


def test_an_objective_does_not_read_a_missing_number_as_zero():
    params = {"objective": "poisson", "num_leaves": 2, "subsample_for_bin": 1000, "verbosity": -1}
    new = pd.DataFrame({"age": [np.nan, 0, 55]})
    theirs = lgb.train(params, lgb.Dataset(*ages()), 10).predict(new)
    assert theirs[0] == theirs[1] > theirs[2]
    assert_allclose(cg.train(params, lgb.Dataset(*ages()), 10).predict(new), theirs[[2, 1, 2]])


@SAMPLES
@pytest.mark.parametrize("rare", ["other", None])
@pytest.mark.parametrize("often_missing", [False, True])
def test_a_single_row_of_a_level_is_priced_as_most_rows(sample, rare, often_missing):
    rng = np.random.default_rng(0)
    # The common level goes left, so LightGBM sends all that it does not know to the dear ones.
    small = ["b", "c", "d", "e", None if often_missing and rare else "f"]
    zone = rng.choice(np.array(["a", *small], object), ROWS, p=[0.9, *[0.02] * 5])
    y = rng.poisson(np.where(zone == "a", 0.1, 1.0))
    zone[0] = rare
    model = cg.CGBMRegressor("poisson", **STUMPS, subsample_for_bin=sample, min_data_per_group=50)
    model.fit(pd.DataFrame({"zone": zone}), y)
    new = pd.DataFrame({"zone": [rare, "a", *small]})
    prices = model.predict(new)
    assert prices[0] == pytest.approx(prices[1])
    assert (prices[2:] > 5 * prices[1]).all()
    assert_allclose(exported(model, new), prices)


def test_missing_values_that_fill_a_leaf_keep_their_own_price():
    X, y = ages()
    X.loc[:300, "age"], y[:301] = np.nan, 2
    model = cg.CGBMRegressor("poisson", **STUMPS | {"n_estimators": 30}).fit(X, y)
    assert model.predict(X[:1])[0] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("settings", [{}, {"average": 2}])
def test_predictions_add_up_although_rare_values_hold_many_claims(settings):
    rng, n = np.random.default_rng(0), 60_000
    level = np.append(8 + np.arange(50) // 5, rng.choice(8, n - 50))
    X = pd.DataFrame({"level": pd.Categorical(level), "x": rng.normal(size=n)})
    y = rng.poisson(0.1 * np.exp(X["x"] + level % 2) * np.where(level > 7, 100, 1))
    X.loc[100:104, "x"], y[100:105] = np.nan, 30
    model = cg.CGBMRegressor("poisson", n_estimators=15, early_stopping_rounds=None, **settings)
    assert model.fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=1e-9)
