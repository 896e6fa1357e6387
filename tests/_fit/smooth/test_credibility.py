"""Factors with thin levels, against the exact credibility of the Poisson-gamma model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg

RATE = 0.2


def portfolio(n_levels, n_rows, shape, seed):
    rng = np.random.default_rng(seed)
    true = RATE * rng.gamma(shape, 1 / shape, n_levels)
    level, years = rng.integers(n_levels, size=n_rows), rng.uniform(0.2, 1, n_rows)
    X = pd.DataFrame({"area": pd.Categorical(level), "years": years})
    return X, rng.poisson(true[level] * years), true


@pytest.mark.filterwarnings("ignore:Column 'area' has .* levels")
@pytest.mark.parametrize(
    ("n_levels", "n_rows", "shape"), [(300, 9000, 1.5), (2000, 16_000, 4), (50_000, 150_000, 2)]
)
def test_one_factor_is_as_good_as_exact_credibility(n_levels, n_rows, shape):
    X, y, true = portfolio(n_levels, n_rows, shape, 0)
    model = cg.CGBMRegressor("poisson", exposure="years", cv=2).fit(X, y)
    level = X["area"].to_numpy(int)
    exact = (shape + np.bincount(level, y)) / (shape / RATE + np.bincount(level, X["years"]))
    ours = model.predict_params(X)["mean"]
    assert np.mean((ours - true[level]) ** 2) < 1.05 * np.mean(
        (exact - true[: len(exact)])[level] ** 2
    )

    with pytest.warns(UserWarning, match="not seen in training"):
        unseen = model.predict(pd.DataFrame({"area": ["new"], "years": 1.0}))
    assert unseen == pytest.approx(y.sum() / X["years"].sum(), rel=0.03)


def test_a_factor_of_pure_noise_costs_next_to_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(18, 80, 8000), "noise": rng.integers(400, size=8000)})
    true = 0.5 * np.exp(np.sin(X["age"] / 12))
    y = rng.poisson(true)

    def excess(features):
        model = cg.CGBMRegressor("poisson", features=features, categorical_feature=["noise"])
        return np.sum(true * np.log(model.fit(X, y).predict(X) / true) ** 2) / 2

    # In total log-likelihood. Levels without shrinkage would cost 200.
    assert excess(["age", "noise"]) < excess(["age"]) + 3


@pytest.mark.parametrize("names_recur", [False, True])
def test_a_thin_or_unseen_level_leans_on_its_parent(names_recur):
    rng = np.random.default_rng(1)
    of_make, make, own = (
        np.exp(np.linspace(-0.8, 0.8, 8)),
        *rng.integers([[8], [40]], size=(2, 8000)),
    )
    of_model = rng.gamma(10, 0.1, (8, 40))
    X = pd.DataFrame({"make": make, "model": own if names_recur else 40 * make + own})
    true = of_make[make] * of_model[make, own]
    model = cg.CGBMRegressor("poisson", nested={"model": "make"}, cv=3).fit(X, rng.poisson(true))
    error = np.std(np.log(model.predict(X) / true))
    assert error < 0.62 * np.std(np.log(of_make[make] / true))
    with pytest.warns(UserWarning, match="not seen in training"):
        unseen = model.predict(pd.DataFrame({"make": range(8), "model": 999}))
    assert_allclose(unseen, of_make * of_model.mean(axis=1), rtol=0.12)


def test_two_large_factors_are_both_learnt():
    rng = np.random.default_rng(2)
    effects, levels = rng.normal(0, 0.5, (2, 600)), rng.integers(600, size=(2, 12_000))
    true = effects[0][levels[0]] + effects[1][levels[1]]
    X = pd.DataFrame(levels.T, columns=["agent", "town"]).astype("category")
    model = cg.CGBMRegressor(cv=2).fit(X, rng.normal(true))
    # With 20 rows a level, each effect has the posterior variance 1 / (4 + 20).
    assert np.mean((model.predict(X) - true) ** 2) < 1.15 * 2 / 24


def test_rating_cells_get_their_rates():
    cells = pd.MultiIndex.from_product([[*"ABCDEFG"], [*"vwxyz"], ["a", "b"]]).to_frame(index=False)
    true = 0.05 * 1.3 ** cells[0].factorize()[0] * 0.85 ** cells[1].factorize()[0]
    claims = np.random.default_rng(0).poisson(20_000 * true)
    model = cg.CGBMRegressor("poisson", exposure=3).fit(
        cells.assign(e=2e4).set_axis(range(4), axis=1), claims
    )
    assert_allclose(
        model.predict_params(cells.assign(e=1.0).set_axis(range(4), axis=1))["mean"],
        true,
        rtol=0.05,
    )


def test_an_unseen_level_gets_the_portfolios_rate_where_one_level_is_large():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.choice([*"abcd"], 4000, p=[0.55, 0.15, 0.15, 0.15])})
    y = rng.poisson(np.where(X["area"] == "a", 0.2, 1.0))
    model = cg.CGBMRegressor("poisson", cv=2).fit(X, y)
    with pytest.warns(UserWarning, match="not seen in training"):
        assert model.predict(pd.DataFrame({"area": ["new"]})) == pytest.approx(y.mean(), rel=0.03)


@pytest.mark.parametrize(("n_levels", "interactions"), [(30, None), (120, [("area", "x")])])
def test_a_factor_without_a_main_effect_may_still_interact(n_levels, interactions):
    rng = np.random.default_rng(0)
    level, x = rng.integers(n_levels, size=8000), rng.choice([-1.0, 1.0], 8000)
    X, true = pd.DataFrame({"area": pd.Categorical(level), "x": x}), 0.6 * x * (-1) ** level
    model = cg.CGBMRegressor("poisson", cv=2, learning_rate=0.3, interactions=interactions)
    error = np.log(model.fit(X, rng.poisson(np.exp(true))).predict(X)) - true
    assert np.sqrt(np.mean(error**2)) < 0.35
