import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

import cgbm_lgb as cg

PLAIN = {"smooth": False, "average": False}


def heteroscedastic(n, seed=0, slope=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, rng.normal(slope * X[:, 1], np.exp(1 - 2 * (X[:, 0] > -0.2)))


def changes(model, name, column="validation"):
    return model.history_.query("parameter == @name")[column].to_numpy()


def widening(model):
    return np.exp(model.fit_summary_["dispersion_correction"]["sigma"])


@pytest.mark.parametrize(
    ("n", "arguments"), [(50_000, PLAIN), (6000, {})], ids=["plain", "default"]
)
def test_a_constant_mean_gets_few_trees_and_a_varying_sigma_many(n, arguments):
    n_trees = cg.CGBMRegressor(cv=2, **arguments).fit(*heteroscedastic(n, slope=0)).n_trees_
    assert n_trees["mean"] <= 10
    assert n_trees["sigma"] >= 40


def test_trees_that_only_follow_a_shift_in_level_are_dropped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = rng.normal(10 * (X[:, 0] > 0))
    model = cg.CGBMRegressor(lambda_l2=0, **PLAIN).fit(X, y)
    assert changes(model, "sigma").cumsum().min() < -0.5
    assert model.n_trees_["sigma"] == 0
    assert_allclose(model.predict_params(X)["sigma"], 1, rtol=0.05)
    model = cg.CGBMRegressor(cv=2, learning_rate=0.3).fit(X, y)
    assert model.n_trees_["sigma"] == 0
    assert_allclose(model.predict_params(X)["sigma"], 1, rtol=0.05)


@pytest.mark.parametrize("patience", [1, 7])
@pytest.mark.parametrize("cv", [3, 0.3])
def test_each_parameter_stops_at_its_own_minimum(cv, patience):
    model = cg.CGBMRegressor(cv=cv, early_stopping_rounds=patience, **PLAIN)
    model.fit(*heteroscedastic(3000))
    for name, kept in model.n_trees_.items():
        assert kept == 1 + changes(model, name).cumsum().argmin()
        assert len(changes(model, name)) == kept + patience


def test_history_holds_the_weighted_loss_change_of_each_tree():
    X, y = heteroscedastic(3000)
    rng = np.random.default_rng(1)
    X = pd.DataFrame(X).add_prefix("x")
    X = X.assign(e=rng.uniform(0.5, 2, 3000), o=rng.normal(size=3000), w=rng.random(3000))
    model = cg.CGBMRegressor(
        exposure="e", offset="o", weight="w", n_estimators=4, early_stopping_rounds=None
    ).fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:])
    stages = [{"mean": (k + 1) // 2, "sigma": k // 2} for k in range(9)]
    for column, rows in (("train", slice(2000)), ("validation", slice(2000, None))):
        dists = (model.predict_dist(X[rows], n_trees=stage) for stage in stages)
        losses = [-np.average(d.logpdf(y[rows]), weights=X["w"][rows]) for d in dists]
        assert_allclose(model.history_[column], np.diff(losses), rtol=1e-8)


def test_folds_advance_in_step_and_are_followed_by_a_refit():
    X, y = heteroscedastic(3000)
    X = X.round(1)  # Few enough values that every fold has the same bins.
    fixed = {"early_stopping_rounds": None, "min_data_in_bin": 1}
    model = cg.CGBMRegressor(cv=KFold(3), max_depth=3, min_data_in_bin=1, **PLAIN).fit(X, y)
    apart = [
        cg.CGBMRegressor(n_estimators=3, **fixed).fit(X[a], y[a], X_val=X[b], y_val=y[b]).history_
        for a, b in KFold(3).split(X)
    ]
    assert_allclose(model.history_["validation"][:6], sum(h["validation"] for h in apart) / 3, 0.01)
    rounds = {name: {"n_estimators": k} for name, k in model.n_trees_.items()}
    refit = cg.CGBMRegressor(per_parameter=rounds, **fixed).fit(X, y)
    assert_array_equal(model.predict(X), refit.predict(X))
    widened = refit.predict_params(X)["sigma"] * widening(model)
    assert_allclose(model.predict_params(X)["sigma"], widened, rtol=1e-12)


def test_with_x_val_there_is_no_refit():
    X, y = heteroscedastic(4000)
    model = cg.CGBMRegressor(**PLAIN).fit(X[:3000], y[:3000], X_val=X[3000:], y_val=y[3000:])
    assert (
        model.boosters_["mean"][0].dump_model()["tree_info"][0]["tree_structure"]["internal_count"]
        == 3000
    )
    assert model.n_trees_["mean"] == 1 + changes(model, "mean").cumsum().argmin()
    assert_allclose(model.predict(X[:3000]).sum(), y[:3000].sum())
    z = (y[:3000] - model.predict(X[:3000])) / model.predict_dist(X[:3000]).std()
    assert_allclose(np.mean(z**2), widening(model) ** -2)


@pytest.mark.parametrize("arguments", [PLAIN, {}], ids=["plain", "default"])
def test_a_warning_when_the_rounds_run_out(arguments):
    rng = np.random.default_rng(0)
    X = rng.random(size=(2000, 2))
    # No sum of curves gives this sigma, so the trees of every member have much to learn.
    y = rng.normal(0, np.exp(2 * (X.min(axis=1) > 0.5)))
    with pytest.warns(ConvergenceWarning, match="'sigma' reached n_estimators=5") as caught:
        model = cg.CGBMRegressor(per_parameter={"sigma": {"n_estimators": 5}}, **arguments).fit(
            X, y
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert model.n_trees_["sigma"] == 5


@pytest.mark.parametrize(
    "cv", [StratifiedKFold(2), TimeSeriesSplit(2), [(np.arange(3000), np.arange(3000, 6000))]]
)
def test_any_splitter(X, y, cv):
    X.loc[y.index[y == 0][:50], "Exposure"] = 0.0
    model = cg.CGBMRegressor("poisson", exposure="Exposure", cv=cv).fit(X, y.clip(0, 2))
    assert model.n_trees_["mean"] > 0


@pytest.mark.parametrize("cv", [None, 3, 0.3, GroupKFold(3)])
def test_groups_keep_twin_rows_from_validating_each_other(cv):
    rng = np.random.default_rng(0)
    twins = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcy")).reset_index()
    twins = twins.loc[twins.index.repeat(4)]
    model = cg.CGBMRegressor(groups="index", features=list("abc"), cv=cv)
    assert model.fit(twins, twins["y"]).n_trees_["mean"] < 10
    assert model.set_params(groups=None, cv=3).fit(twins, twins["y"]).n_trees_["mean"] < 10
    apart = [(np.arange(0, 1200, 2), np.arange(1, 1200, 2))]
    with pytest.warns(ConvergenceWarning):
        model.set_params(cv=apart, n_estimators=50).fit(twins, twins["y"])


def test_a_splitter_that_ignores_groups_is_refused(X, y):
    halves = [(np.arange(3000), np.arange(3000, 6000))]
    with pytest.raises(ValueError, match="one group on both sides"):
        cg.CGBMRegressor(groups="Region", cv=halves).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n", "cv", "other"), [(1000, 5, 3), (100_000, 3, 2)])
def test_five_folds_on_small_data_and_three_on_large(n, cv, other):
    def losses(**stopping):
        model = cg.CGBMRegressor(n_estimators=1, **PLAIN, **stopping).fit(*heteroscedastic(n))
        return model.history_["validation"].tolist()

    assert losses() == losses(cv=cv) != losses(cv=other)


def test_three_rows_are_enough_for_the_default_folds():
    model = cg.CGBMRegressor("poisson").fit([[0.0], [1.0], [2.0]], [1, 2, 6])
    assert_allclose(model.predict([[1.0]]), 3)


@pytest.mark.parametrize("cv", [1, 0.0, 2.5, "5", True, []])
def test_a_bad_cv(X, y, cv):
    with pytest.raises((ValueError, TypeError), match="cv must"):
        cg.CGBMRegressor(cv=cv).fit(X, y)


def test_ten_rows_constant_features_and_a_fold_without_a_claim():
    y = np.eye(10)[0]
    for X in (np.ones((10, 2)), np.arange(20.0).reshape(10, 2)):
        for name in ("poisson", "negative_binomial"):
            assert_allclose(cg.CGBMRegressor(name).fit(X, y).predict(X), 0.1)
    X, y = np.arange(500.0)[:, None], np.eye(500)[0]
    assert cg.CGBMRegressor("negative_binomial").fit(X, y).predict(X).sum() == pytest.approx(1)
