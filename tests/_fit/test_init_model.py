"""``init_model``, against the starting model's own predictions."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict

import cgbm_lgb as cg

FROZEN = {"mean": {"n_estimators": 0}}
POISSON = {"objective": "poisson", "verbosity": -1, "num_leaves": 8, "min_data_per_group": 20}
THEIRS = ["Region", "Vehicle age", "Area", "BonusMalus", "VehPower"]
OURS = ["DrivAge", "BonusMalus", "Region"]
BRISK = {"cv": 2, "learning_rate": 0.3, "early_stopping_rounds": 5}


@pytest.fixture
def X(X):
    X = X.rename(columns={"VehAge": "Vehicle age"})
    X["Region"] = X["Region"].cat.reorder_categories(X["Region"].cat.categories[::-1])
    X["Area"] = X["Area"].cat.as_ordered()
    X.loc[X.index[::9], "Vehicle age"] = np.nan
    return X


def booster(X, y, rounds=15, columns=THEIRS, params=None, **fields):
    dataset = lgb.Dataset(X[columns], y / X["Exposure"], weight=X["Exposure"], **fields)
    return lgb.train(POISSON | (params or {}), dataset, rounds)


@pytest.mark.parametrize("form", ["booster", "file", "windows file", "estimator"])
def test_a_frozen_mean_is_the_users_model(quick, X, y, form, tmp_path):
    start = theirs = booster(X, y, categorical_feature=["Region", "VehPower"])
    if form == "estimator":
        start = theirs = lgb.LGBMRegressor(**POISSON, n_estimators=9)
        theirs.fit(X[THEIRS], y / X["Exposure"], X["Exposure"])
    elif form != "booster":
        start = tmp_path / "model.txt"
        start.write_text(theirs.model_to_string(), newline="\r\n" if "windows" in form else "\n")
    as_read_from_csv = X.iloc[:, ::-1].astype({"Region": str, "Area": str})
    model = quick(features=["DrivAge", "Region"], per_parameter=FROZEN)
    model.fit(as_read_from_csv, y, init_model=start).save(tmp_path / "ours")
    for own in (model, cg.load(tmp_path / "ours")):
        assert_allclose(own.predict_params(X)["mean"], theirs.predict(X[THEIRS]), rtol=1e-12)
        assert own.n_trees_ == {"mean": 0, "size": 12}
        assert own.balance_ratio_ == pytest.approx(y.sum() / own.predict(X).sum())
    assert set(model.importance().query("size > 0").index) <= {"DrivAge", "Region"}


def test_going_on_is_a_fit_with_the_starting_model_as_its_offset(quick, X, y):
    start = booster(X, y, columns=["BonusMalus", "Region", "Area"])
    raw = X.assign(raw=start.predict(X[start.feature_name()], raw_score=True))
    model, by_offset = quick().fit(X, y, init_model=start), quick(offset="raw").fit(raw, y)
    assert_allclose(model.predict_params(X), by_offset.predict_params(raw), rtol=1e-9)
    assert_allclose(
        model.predict(X, n_trees={"mean": 3}), by_offset.predict(raw, n_trees={"mean": 3})
    )
    assert model.predict(X).sum() == pytest.approx(y.sum())
    assert [own.num_trees() for own in model.boosters_["mean"]] == [15, 12]


def test_validation_rows_start_from_the_model_too(X, y):
    start = booster(X[:2000], y[:2000], 5, ["BonusMalus"])
    raw = X.assign(raw=start.predict(X[["BonusMalus"]], raw_score=True))
    model = cg.CGBMRegressor("poisson", exposure="Exposure", early_stopping_rounds=3)
    history = model.fit(
        X[:4000], y[:4000], X_val=X[4000:], y_val=y[4000:], init_model=start
    ).history_
    model.set_params(offset="raw").fit(raw[:4000], y[:4000], X_val=raw[4000:], y_val=y[4000:])
    assert_allclose(history["validation"], model.history_["validation"], atol=1e-12)


@pytest.mark.parametrize(
    ("family", "params"),
    [
        ("binomial", {"objective": "binary", "sigmoid": 0.5}),
        ("normal", {"objective": "huber"}),
        ("poisson", {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}),
        ("poisson", {"boosting": "dart", "drop_rate": 0.01}),
        ("poisson", {"min_gain_to_split": 1e9}),
    ],
)
@pytest.mark.filterwarnings("ignore:The responses add up")
def test_other_kinds_of_lightgbm_model(quick, X, y, family, params):
    features, label = X[["BonusMalus", "DrivAge"]].to_numpy(), (y > 0).to_numpy(float)
    start = lgb.train(POISSON | params, lgb.Dataset(features, label), 10)
    model = quick(family, exposure=None, per_parameter=FROZEN).fit(
        features, label, init_model=start
    )
    assert_allclose(model.predict(features), start.predict(features), rtol=1e-12)


def test_new_levels_are_missing_to_the_starting_model(quick, X, y):
    new = X["Region"] == X["Region"].mode()[0]
    known = X[~new].assign(Region=lambda t: t["Region"].cat.remove_unused_categories())
    start = booster(known, y[~new], columns=["Region"])
    with pytest.warns(UserWarning, match="'Region' has levels that init_model has not learnt"):
        model = quick(per_parameter=FROZEN).fit(X, y, init_model=start)
    assert_allclose(model.predict_params(X)["mean"], start.predict(X[["Region"]]), rtol=1e-12)


@pytest.mark.parametrize("saved", [False, True])
def test_our_own_model_goes_on_as_if_it_had_not_stopped(quick, X, y, saved, tmp_path):
    settings = {"balance": False, "lambda_l2": 5.0}
    first = quick(**settings, n_estimators=60).fit(X, y)
    first.save(tmp_path / "first")
    start = tmp_path / "first" if saved else first
    second = quick(**settings).fit(X, y, init_model=start)
    whole = quick(**settings, n_estimators=72).fit(X, y)
    gain = whole.score(X, y) - first.score(X, y)
    assert second.score(X, y) - first.score(X, y) == pytest.approx(gain, rel=0.3)
    third = quick(n_estimators=0).fit(X, y, init_model=second)
    assert_allclose(third.predict_params(X), second.predict_params(X), rtol=1e-12)
    assert [len(boosters) for boosters in third.boosters_.values()] == [2, 2]


@pytest.fixture(scope="module")
def averaged(_policies):
    """A default fit, with curves, levels and averaged trees."""
    model = cg.CGBMRegressor("poisson", exposure="Exposure", features=OURS, **BRISK)
    model.fit(_policies, _policies["ClaimNb"])
    assert {"Region", "DrivAge"} <= set(model.fit_summary_["degrees_of_freedom"]["mean"])
    assert model.n_trees_["mean"]
    return model


@pytest.mark.parametrize("saved", [False, True])
def test_a_default_fit_is_inherited_whole(quick, averaged, X, y, saved, tmp_path):
    """The new fit numbers its columns and its levels in another order."""
    averaged.save(tmp_path / "first")
    model = quick(features=["Area", "Region"], per_parameter=FROZEN)
    model.fit(X.iloc[:, ::-1], y, init_model=tmp_path / "first" if saved else averaged)
    model.save(tmp_path / "second")
    for own in (model, cg.load(tmp_path / "second")):
        assert_allclose(own.predict(X), averaged.predict(X), rtol=1e-12)
    assert_allclose(model.contributions(X)[OURS], averaged.contributions(X)[OURS], atol=1e-12)


def test_a_default_fit_goes_on_from_another_as_from_an_offset(averaged, X, y):
    y = y + np.random.default_rng(0).poisson(X["Exposure"] * X["VehPower"] / 20)
    raw = X.assign(raw=np.log(averaged.predict_params(X)["mean"]))
    features = [*OURS, "VehPower"]
    model = cg.CGBMRegressor("poisson", exposure="Exposure", features=features, **BRISK)
    model.set_params(cv=KFold(2))
    by_offset = clone(model).set_params(offset="raw").fit(raw, y)
    model.fit(X, y, init_model=averaged)
    assert "VehPower" in model.fit_summary_["degrees_of_freedom"]["mean"]
    assert_allclose(model.predict(X), by_offset.predict(raw), rtol=1e-6)

    # Both the inherited terms and the new ones depend on these.
    held = {"DrivAge": 19, "Region": "North"}
    expected = model.predict(X.assign(**held))
    assert_allclose(model.hold(held).predict(X.drop(columns=list(held))), expected, rtol=1e-12)


def test_from_another_family_only_the_mean_goes_on(quick, X, y):
    start = quick("poisson").fit(X, y)
    model = quick(per_parameter=FROZEN).fit(X, y, init_model=start)
    assert_allclose(model.predict(X), start.predict(X), rtol=1e-12)


def test_an_estimated_tweedie_power_is_inherited(quick, X, y):
    amounts = np.random.default_rng(0).gamma(2 * y, 100)
    start = quick("tweedie", n_estimators=3).fit(X[:3000], amounts[:3000])
    assert quick("tweedie").fit(X, amounts, init_model=start).family_ == start.family_


def test_a_frozen_mean_on_another_level_warns(quick, X, y):
    of_counts = lgb.train(POISSON, lgb.Dataset(X[THEIRS], y), 5)
    with pytest.warns(UserWarning, match="times what the frozen mean predicts"):
        quick(per_parameter=FROZEN).fit(X, y, init_model=of_counts)


def test_models_that_cannot_start_this_fit(quick, X, y, tmp_path):
    def fails(start, message, table=X, **arguments):
        with pytest.raises((TypeError, ValueError), match=message):
            quick(**arguments).fit(
                table, y + (arguments.get("distribution") == "lognormal"), init_model=start
            )

    start = booster(X, y)
    fails(booster(X, y, params={"objective": "l2"}), "identity scale.*log scale")
    fails(booster(X, y, params={"linear_tree": True}), "linear trees")
    fails(start, "does not have", distribution="lognormal", exposure=None)
    fails(start, "no column 'BonusMalus'", X.drop(columns="BonusMalus"))
    fails(start, "reads as a number", categorical_feature=["BonusMalus"])
    fails(start, "X has none of them", X.assign(Region=X["Region"].cat.codes.astype("category")))
    fails(start, "dtype that it had", X.astype({"BonusMalus": str}))
    fails(start, "is fixed", per_parameter={"mean": {"fixed": 0.1}})
    fails(np.ones(len(X)), "Give a GLM as an offset")
    fails(quick(offset="VehPower").fit(X, y), "rests on the offset 'VehPower'")
    text = start.model_to_string()
    for damaged in (text[: len(text) // 2], text.replace("left_child=1", "left_child=99"), "a,b"):
        (tmp_path / "model").write_text(damaged)
        fails(tmp_path / "model", "init_model cannot be used")


def test_out_of_fold_parameters_are_those_of_cross_val_predict(quick, X, y):
    X.index = y.index = np.arange(len(X))[::-1]
    folds = KFold(3, shuffle=True, random_state=0)
    held_out = cg.cross_val_params(quick(), X, y, cv=folds)
    assert_array_equal(held_out.index, X.index)
    assert_allclose(held_out["mean"] * X["Exposure"], cross_val_predict(quick(), X, y, cv=folds))
    with pytest.raises(ValueError, match="exactly once"):
        cg.cross_val_params(quick(), X, y, cv=0.2)


def test_out_of_fold_means_give_an_overfitted_model_its_true_spread():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 4)), columns=list("abcd"))
    y = rng.normal(X["a"])
    start = cg.train({"learning_rate": 0.3}, lgb.Dataset(X[:2000], y[:2000]), 60)
    shift = cg.cross_val_params(start, X[:2000], y[:2000])["mean"] - start.predict(X[:2000])
    naive = cg.CGBMRegressor(per_parameter=FROZEN, **BRISK).fit(
        X[:2000], y[:2000], init_model=start
    )
    honest = cg.CGBMRegressor(per_parameter=FROZEN, offset="shift", **BRISK)
    honest = honest.fit(X[:2000].assign(shift=shift), y[:2000], init_model=start).hold({"shift": 0})
    assert_allclose(honest.predict(X), start.predict(X))

    def coverage(model):
        low, high = model.predict_dist(X[2000:]).interval(0.9)
        return np.mean((low < y[2000:]) & (y[2000:] < high))

    assert coverage(naive) < 0.6
    assert coverage(honest) == pytest.approx(0.9, abs=0.025)
