import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg
from cgbm_lgb._fit import leaf_limits

ZONES = {"a": 1.3, "b": 0.5, "c": 2.2, "d": 0.8, "e": 1.0, "f": 1.7, "g": 0.6}
CARS = {"small": 0.7, "family": 1.0, "van": 1.2, "suv": 0.9, "sport": 1.6}


def cells():
    """70 cells and their true rates. The dearest zone holds less than half an average cell."""
    index = pd.MultiIndex.from_product([ZONES, CARS, [0, 1]], names=["zone", "car", "young"])
    X = index.to_frame(index=False)
    X["volume"] = np.where(X["zone"] == "c", 20_000, 1_000_000) + np.arange(70)
    return X, (0.04 * X["zone"].map(ZONES) * X["car"].map(CARS) * 1.4 ** X["young"]).to_numpy()


KINDS = {
    "counts": ("poisson", "exposure", lambda rng, n, rate: rng.poisson(n * rate)),
    "amounts": ("gamma", "exposure", lambda rng, n, rate: rng.gamma(n, rate)),
    "averages": ("gamma", "weight", lambda rng, n, rate: rng.gamma(n, rate) / n),
    "premiums": ("tweedie", "exposure", lambda rng, n, rate: rng.gamma(rng.poisson(n * rate))),
    "trials": ("binomial", "exposure", lambda rng, n, rate: rng.binomial(n, rate)),
    "frequencies": ("poisson", "weight", lambda rng, n, rate: rng.poisson(n * rate) / n),
}


@pytest.mark.parametrize(
    "settings", [{"max_depth": 3, "learning_rate": 0.4}, {"early_stopping_rounds": None}]
)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:y varies less where its weight is large")
def test_the_rates_of_rating_cells_are_found(kind, settings):
    (X, rate), (family, role, draw) = cells(), KINDS[kind]
    y = draw(np.random.default_rng(0), X["volume"], rate)
    model = cg.CGBMRegressor(family, **{role: "volume"}, **settings).fit(X, y)
    assert_allclose(model.predict(X.assign(volume=1)), rate, rtol=0.15)
    assert model.fit_summary_["claims_per_row"] > 20


@pytest.mark.parametrize("binned", [False, True])
def test_train_finds_them_with_a_distribution_and_is_lightgbm_with_an_objective(binned):
    X, rate = cells()
    volume, X = X.pop("volume"), X.astype({"zone": "category", "car": "category"})
    y = np.random.default_rng(0).poisson(volume * rate) / volume

    def rows():
        dataset = lgb.Dataset(X, y, weight=volume, params={"verbosity": -1})
        return dataset.construct() if binned else dataset

    assert_allclose(cg.train({"distribution": "poisson"}, rows()).predict(X), rate, rtol=0.15)
    params = {"objective": "poisson", "verbosity": -1}
    assert_allclose(cg.train(params, rows()).predict(X), lgb.train(params, rows()).predict(X))


def test_a_limit_that_is_given_stays():
    X, rate = cells()
    y = np.random.default_rng(0).poisson(X["volume"] * rate)
    model = cg.CGBMRegressor(
        "poisson", exposure="volume", early_stopping_rounds=None, min_child_samples=12, cat_l2=3
    ).fit(X, y)
    assert {"min_data_in_leaf", "cat_l2"}.isdisjoint(model.fit_summary_["leaf_limits"]["mean"])
    nodes = model.to_lightgbm().trees_to_dataframe()
    # LightGBM estimates the rows from the Hessian, so a leaf may hold fewer.
    assert nodes["weight"].min() > 6


@pytest.mark.parametrize("role", ["exposure", "weight"])
@pytest.mark.parametrize("n_rows", [600, 3000])
@pytest.mark.parametrize("family", ["poisson", "tweedie"])
@pytest.mark.filterwarnings("ignore:y varies less where its weight is large")
def test_policies_are_fitted_as_ever_though_their_exposure_is_in_days(
    monkeypatch, family, n_rows, role
):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, n_rows), "days": rng.integers(30, 366, n_rows)})
    y = rng.poisson(X["days"] / 365 * 20 / X["age"]) / (X["days"] if role == "weight" else 1)

    def prices():
        model = cg.CGBMRegressor(family, n_estimators=5, early_stopping_rounds=None)
        return model.set_params(**{role: "days"}).fit(X, y).predict(X)

    ours = prices()
    monkeypatch.setattr(leaf_limits, "by_information", lambda config, *_: config)
    assert_array_equal(ours, prices())
