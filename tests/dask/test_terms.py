"""Smooth terms, nested factors, a map and chosen interactions, in a default fit on workers."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg
from cgbm_lgb.dask import DaskCGBMRegressor

pytestmark = pytest.mark.slow_cluster

STRUCTURE = {"nested": {"trim": "make"}, "spatial": ("east", "north")}


def portfolio(n, seed):
    """Sorted by make, so that no worker sees all levels. Also gives the true log of the rate."""
    rng = np.random.default_rng(seed)
    make, trim = np.sort(rng.integers(4, size=n)), rng.integers(3, size=n)
    X = pd.DataFrame(
        {
            "age": rng.integers(10, size=n),
            "make": np.array([*"abcd"])[make],
            "trim": np.array(["base", "estate", "sport"])[trim],
            "east": rng.integers(8, size=n),
            "north": rng.integers(8, size=n),
        }
    )
    hot_spot = np.exp(-((X["east"] - 2) ** 2 + (X["north"] - 5) ** 2) / 6)
    log_rate = 0.3 * make + 0.5 * ((make + trim) % 2) + hot_spot - X["age"] / 10
    return X, log_rate


def test_nested_levels_and_a_surface_are_those_of_one_machine(spread):
    (X, log_rate), (new, new_log_rate) = portfolio(2400, 0), portfolio(800, 1)
    rng = np.random.default_rng(0)
    learn, held_out = (
        table.assign(y=rng.poisson(np.exp(own)))
        for table, own in ((X, log_rate), (new, new_log_rate))
    )
    arguments = STRUCTURE | {"features": list(X), "max_depth": 1, "extra_trees": False}
    arguments |= {"learning_rate": 0.5, "early_stopping_rounds": 2}
    lazy, own = spread(learn), spread(held_out)
    ours = DaskCGBMRegressor("poisson", **arguments).fit(lazy, lazy["y"], X_val=own, y_val=own["y"])
    local = cg.CGBMRegressor("poisson", **arguments)
    local.fit(learn, learn["y"], X_val=held_out, y_val=held_out["y"])
    tables = ours.fit_summary_["degrees_of_freedom"]["mean"]
    assert {"age", "trim in make", "east and north"} <= set(tables)
    assert tables == pytest.approx(local.fit_summary_["degrees_of_freedom"]["mean"], abs=0.011)
    assert_allclose(ours.predict(new), local.predict(new), rtol=2e-5)
    assert np.std(np.log(ours.predict(new)) - new_log_rate) < 0.12


@pytest.mark.parametrize("interactions", [[("a", "b")], 1], ids=["given", "found"])
def test_the_model_has_only_the_allowed_pairs(spread, interactions):
    """A second pair interacts too, though less, so free trees would take it up."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(1500, 3)), columns=[*"abc"])
    y = rng.poisson(np.exp(1.5 * X["a"] * X["b"] + 0.6 * X["b"] * X["c"] + X["c"] / 2))
    lazy = spread(X.assign(y=y).sort_values("a"))
    model = DaskCGBMRegressor("poisson", features=[*X], interactions=interactions, cv=2)
    model.set_params(learning_rate=0.7, early_stopping_rounds=2).fit(lazy, lazy["y"])
    assert model.fit_summary_["interactions"] == [["a", "b"]]

    def contrast(first, second):
        corners = [X[:2].assign(**{first: i, second: j}) for i in (0, 1) for j in (0, 1)]
        return np.array([1, -1, -1, 1]) @ np.log([model.predict(own) for own in corners])

    for pair in combinations(X, 2):
        expected, tolerance = (1.5, 0.25) if pair == ("a", "b") else (0, 1e-12)
        assert_allclose(contrast(*pair), expected, atol=tolerance)


@pytest.mark.filterwarnings("ignore:Column 'postcode' has .* levels")
def test_a_factor_with_very_many_levels_is_that_of_one_machine(spread):
    """Its sums are sparse, and no worker has all of its levels."""
    rng = np.random.default_rng(0)
    postcode, age = np.sort(rng.integers(1500, size=9000)), rng.integers(10, size=9000)
    y = rng.poisson(np.exp(rng.normal(0, 0.5, 1500)[postcode] - age / 10))
    learn = pd.DataFrame({"postcode": pd.Categorical(postcode), "age": age, "y": y})
    arguments = {"features": ["postcode", "age"], "smooth": True, "early_stopping_rounds": None}
    arguments |= {"n_estimators": 1, "learning_rate": 1e-9}
    lazy = spread(learn)
    ours = DaskCGBMRegressor("poisson", **arguments).fit(lazy, lazy["y"])
    local = cg.CGBMRegressor("poisson", **arguments).fit(learn, y)
    assert ours.fit_summary_["degrees_of_freedom"]["mean"]["postcode"] > 500
    assert_allclose(ours.predict(learn), local.predict(learn), rtol=1e-6)
