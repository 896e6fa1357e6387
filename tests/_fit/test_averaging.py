"""The default fit, which averages folds and kinds of tree, on simulations with known truth."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import KFold, TimeSeriesSplit

import cgbm_lgb as cg
from cgbm_lgb._fit import stacking
from cgbm_lgb.datasets import FEATURES


def wavy(x):
    return x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] / 2


def stepped(x):
    return 3.0 * ((x[:, 0] > 0) & (x[:, 1] > 0) & (x[:, 2] > -0.5))


def simulate(mean, n, seed, sigma=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, rng.normal(mean(X), sigma)


@pytest.mark.parametrize(("mean", "share"), [(wavy, 0.7), (stepped, 2)])
def test_the_default_finds_the_kind_of_tree_that_suits_the_effect(mean, share):
    """The step is exactly one plain tree of depth 3, so there the plain algorithm is the ideal."""
    (X, y), (new, y_new) = simulate(mean, 3000, 0), simulate(mean, 20_000, 1)
    truth = stats.norm.logpdf(y_new, mean(new)).mean()
    plain = {"smooth": False, "average": False, "max_depth": 3, "extra_trees": False}
    ours, theirs = (cg.CGBMRegressor(cv=3, **own).fit(X, y) for own in ({}, plain))
    assert 0 < truth - ours.score(new, y_new) < share * (truth - theirs.score(new, y_new))
    greedy = ours.fit_summary_["members"]["greedy trees"]["mean"]["weight"]
    assert greedy > 0.8 if mean is stepped else greedy < 0.4
    assert list(theirs.fit_summary_["members"]) == ["trees"]


def test_prices_hardly_move_with_the_seed_and_not_with_the_order_of_rows():
    policies = cg.datasets.simulate_motor(12_000).policies

    def prices(rows, seed):
        model = cg.CGBMRegressor(
            "poisson", exposure="Exposure", features=FEATURES, random_state=seed
        )
        return model.fit(rows, rows["ClaimNb"]).predict(policies)

    first = prices(policies, 1)
    assert 0 < np.quantile(np.abs(prices(policies, 2) / first - 1), 0.95) < 0.06
    assert_allclose(prices(policies[::-1], 1), first, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_depth": 3},
        {"num_leaves": 31},
        {"average": False, "smooth": False},
        {"balance": False},
    ],
    ids=str,
)
def test_intervals_hold_on_new_rows_where_trees_overfit(settings):
    (X, y), (new, y_new) = simulate(wavy, 1500, 0, 0.3), simulate(wavy, 20_000, 1, 0.3)
    model = cg.CGBMRegressor(learning_rate=0.3, **settings).fit(X, y)
    low, high = model.predict_dist(new).interval(0.9)
    assert 0.88 < np.mean((low < y_new) & (y_new < high)) < 0.92
    assert model.fit_summary_["dispersion_correction"]["sigma"] > 0


@pytest.mark.parametrize("same", [{"early_stopping_rounds": 20}, {"n_estimators": 900}], ids=str)
def test_a_setting_that_does_not_bind_changes_nothing(same):
    X, y = simulate(wavy, 600, 0)
    default, given = (
        cg.CGBMRegressor(cv=2, learning_rate=0.3, **own).fit(X, y) for own in ({}, same)
    )
    assert given.predict_params(X).equals(default.predict_params(X))


@pytest.mark.parametrize(
    "given", [{"max_depth": 2}, {"extra_trees": False}, {"lambda_l2": 5.0}], ids=str
)
def test_a_setting_changes_only_what_it_names(given):
    X, y = simulate(wavy, 600, 0)
    default, own = (
        cg.CGBMRegressor(cv=2, learning_rate=0.3, **k).fit(X, y).fit_summary_ for k in ({}, given)
    )
    assert own["degrees_of_freedom"]["mean"] == default["degrees_of_freedom"]["mean"]
    assert len(own["members"]) > 1
    for name, member in own["members"].items():
        expected = default["members"][name]["mean"] | given
        assert all(
            member["mean"][k] == expected[k] for k in ("max_depth", "extra_trees", "lambda_l2")
        )


@pytest.mark.parametrize(
    ("arguments", "averaged"),
    [
        ({}, 5),
        ({"average": 3}, 3),
        ({"average": 4, "cv": 0.3}, 4),
        ({"average": 2, "early_stopping_rounds": None, "n_estimators": 5}, 2),
        ({"cv": KFold(3)}, 3),
        ({"cv": TimeSeriesSplit(3)}, 1),
        ({"cv": 0.3}, 1),
        ({"average": False}, 1),
    ],
    ids=str,
)
def test_folds_are_averaged_only_if_that_uses_all_rows(arguments, averaged):
    X, y = simulate(stepped, 400, 0)
    model = cg.CGBMRegressor(learning_rate=0.5, **arguments).fit(X, y)
    summary = model.fit_summary_
    assert (summary["averaged_folds"], summary["refitted"]) == (averaged, averaged == 1)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-9)
    weights = [member["mean"]["weight"] for member in summary["members"].values()]
    assert sum(weights) == pytest.approx(1, abs=0.002)
    assert arguments != {"average": False} or max(weights) == 1


def test_splits_that_cannot_be_averaged_are_refused():
    with pytest.raises(ValueError, match="average=3 needs random folds"):
        cg.CGBMRegressor(average=3, cv=TimeSeriesSplit(3)).fit(*simulate(stepped, 100, 0))


def test_the_history_is_that_of_the_longest_fit():
    X, y = simulate(wavy, 2000, 0)
    model = cg.CGBMRegressor().fit(X[:1500], y[:1500], X_val=X[1500:], y_val=y[1500:])
    history, kept = model.history_.query("parameter == 'mean'"), model.n_trees_["mean"]
    assert history["round"].tolist() == [*range(1, len(history) + 1)]
    members = model.fit_summary_["members"].values()
    (rate,) = (own["mean"]["learning_rate"] for own in members if own["mean"]["rounds"] == kept)
    cost = 0.4 * rate / 500
    assert kept == 1 + (history["validation"] + cost).cumsum().argmin() == len(history) - 20


@pytest.mark.parametrize(
    ("family", "index"), [("generalized_pareto", 1.6), ("burr", 1.8), ("spliced", 2.2)]
)
def test_a_tail_that_is_the_same_for_all_rows_is_fitted_so(family, index):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.uniform(size=(2000, 4)))
        scale = 1000 * np.exp(X[0])
        model = cg.CGBMRegressor(family, cv=2).fit(X, scale * rng.pareto(index, 2000))
        # A Burr's tail also moves its body, so it may take up a little of the scale's effect.
        tail = model.predict_params(X).iloc[:, -1]
        assert tail.std() / tail.mean() < (0.1 if family == "burr" else 1e-12)
        assert_allclose(np.log(model.predict(X) * (index - 1) / scale), 0, atol=np.log(2))


def test_a_tail_that_clearly_varies_is_learnt():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heavy": rng.random(6000) < 0.5})
    true = np.where(X["heavy"], 0.6, 0.1)
    model = cg.CGBMRegressor("generalized_pareto", cv=2).fit(
        X, stats.genpareto(true).rvs(random_state=rng)
    )
    assert_allclose(model.predict_params(X)["shape"], true, atol=0.08)


@pytest.mark.parametrize(
    ("settings", "wait"), [({}, 10), ({"early_stopping_rounds": 20}, 20), ({"cv": 2}, 20)]
)
def test_only_a_default_fit_on_several_folds_waits_less_after_an_early_minimum(settings, wait):
    X, y = simulate(lambda x: x[:, 0], 1000, 0)
    model = cg.CGBMRegressor(**{"cv": 3} | settings).fit(X, y)
    assert model.n_trees_["sigma"] == 0
    assert (model.history_["parameter"] == "sigma").sum() == wait


def test_later_members_leave_a_constant_spread_alone_but_learn_one_that_varies():
    X, y = simulate(lambda x: x[:, 0], 1000, 0)
    wider = X[:, 0] + (y - X[:, 0]) * np.exp(1.5 * (X[:, 1] > 0) * (X[:, 2] > 0))
    with mock.patch.object(stacking, "stack", wraps=stacking.stack) as stack:
        for response in (y, wider):
            cg.CGBMRegressor(cv=3).fit(X, response)
    selected = [call.args[-1] for call in stack.call_args_list]
    grown = [[bool(own.history["sigma"]) for own in members] for members in selected]
    assert grown == [[True, False, False], [True, True, True]]
