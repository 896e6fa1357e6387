"""Diagnostics that could point at the wrong column, round or dislocation."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg
from cgbm_lgb import diagnostics
from cgbm_lgb.distributions import Poisson

QUICK = {"n_estimators": 20, "max_depth": 1, "early_stopping_rounds": None}


@pytest.mark.parametrize("seed", range(6))
def test_a_wrong_level_is_not_blamed_on_a_column_of_noise(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(size=(20_000, 3)), columns=[*"abc"])
    predicted = Poisson().distribution(mean=np.full(20_000, 8.9))
    found = diagnostics.findings(predicted, X, rng.poisson(10, 20_000), significance=0.001)
    assert found.query("kind == 'mean'")["segment"].tolist() == ["all"]
    assert found["ratio"][0] == pytest.approx(1 / 0.89, rel=0.01)


def test_a_wrong_level_comes_before_a_missed_factor():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"young": rng.choice(["no", "yes"], 20_000, p=[0.8, 0.2])})
    y = rng.poisson(np.where(X["young"] == "yes", 1.6, 1.0))
    found = diagnostics.findings(Poisson().distribution(mean=np.ones(20_000)), X, y)
    assert found.query("kind == 'mean'")["feature"].tolist() == [None, "young"]


def book(years):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 2000), "years": years(rng)})
    rate = 0.2 + 20 / X["age"]
    y = rng.poisson(rate * X["years"])
    model = cg.CGBMRegressor("poisson", exposure="years", **QUICK).fit(X, y)
    return model, X, y, rate * rng.lognormal(0, 0.2, 2000)


def some_part_years(rng):
    return np.minimum(rng.uniform(0.02, 5, 2000), 1)


TAKERS = {
    "premium_change": lambda model, X, y, other: diagnostics.premium_change(model, X, other),
    "lift": lambda model, X, y, other: diagnostics.lift(model, X, y, baseline=other),
    "double_lift": diagnostics.double_lift,
    "compare": lambda model, X, y, other: diagnostics.compare_models(
        {"a": model, "b": other}, X, y
    ),
}


@pytest.mark.parametrize("years", [some_part_years, lambda _: 1 / 4, lambda _: 12])
@pytest.mark.parametrize("taker", TAKERS)
def test_a_baseline_of_rates_is_noticed(taker, years):
    model, X, y, rates = book(years)
    with pytest.warns(UserWarning, match="Multiply it by the exposure 'years'"):
        TAKERS[taker](model, X, y, rates)
    # Warnings are errors here. This has a loading, and a minimum premium.
    TAKERS[taker](model, X, y, 1.4 * rates * X["years"].clip(0.25))


@pytest.mark.parametrize("taker", TAKERS)
def test_a_model_of_rates_is_noticed_as_a_baseline(taker):
    model, X, y, _ = book(some_part_years)
    of_rates = cg.CGBMRegressor("poisson", features=["age"], **QUICK)
    of_rates.fit(X, y / X["years"], sample_weight=X["years"])
    with pytest.warns(UserWarning, match="exposure 'years'"):
        TAKERS[taker](model, X, y, of_rates)


def test_the_stopping_time_is_a_round_though_some_rounds_grew_no_tree():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 3))
    y = rng.poisson(np.exp(2 * X[:, 0]))
    # A round that draws a column of noise finds no split with this gain.
    model = cg.CGBMRegressor(
        "poisson", max_depth=1, colsample_bytree=0.34, min_split_gain=10, early_stopping_rounds=20
    )
    model.fit(X[:1500], y[:1500], X_val=X[1500:], y_val=y[1500:])
    table = diagnostics.loss_changes(model)
    best = table["round"][table["cumulative_validation"].idxmin()]
    assert table["stopping_time"][0] == best > model.n_trees_["mean"] > 0
    plt.switch_backend("agg")
    ax = cg.plots.loss_changes(table)
    assert ax.lines[1].get_label() == f"mean: {model.n_trees_['mean']} trees"
    assert ax.lines[2].get_xdata() == best
    plt.close()
