import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cgbm_lgb as cg


def leaves(model, name):
    return [tree["num_leaves"] for tree in model.boosters_[name][0].dump_model()["tree_info"]]


def used(model, name):
    (booster,) = model.boosters_[name]
    return {
        f for f, n in zip(booster.feature_name(), booster.feature_importance(), strict=True) if n
    }


def test_settings_for_all_parameters_or_for_one(quick, X, y):
    own = {"size": {"max_leaf_nodes": 2, "num_iterations": 5}}
    model = quick(num_leaves=20, per_parameter=own).fit(X, y)
    assert leaves(model, "mean") == [20] * 12
    assert leaves(model, "size") == [2] * 5


def test_a_depth_is_not_held_back_by_the_default_number_of_leaves(quick, X, y):
    assert max(leaves(quick(max_depth=7, lambda_l2=0).fit(X, y), "mean")) > 31


def test_a_feature_list_for_one_parameter(quick, X, y):
    own = {"size": {"features": ["Region", "VehAge"], "feature_fraction": 0.5, "max_bin": 4}}
    model = quick(features=["BonusMalus", "DrivAge"], per_parameter=own).fit(X, y)
    assert used(model, "mean") == {"BonusMalus", "DrivAge"}
    assert used(model, "size") == {"Region", "VehAge"}
    assert model.n_trees_["size"] == 12
    assert model.predict(X.drop(columns="Area")).sum() == pytest.approx(y.sum())


def test_no_features_means_no_trees(quick, X, y):
    assert quick(per_parameter={"size": {"features": []}}).fit(X, y).n_trees_["size"] == 0
    assert quick().fit(X[["Exposure"]], y).predict(X).sum() == pytest.approx(y.sum())


@pytest.mark.parametrize("constraint", [{"VehAge": -1}, [0, -1]])
def test_a_monotone_constraint_holds_for_the_parameter_that_it_names(quick, X, y, constraint):
    own = {"mean": {"monotone_constraints": constraint}}
    model = quick(features=["Density", "VehAge"], per_parameter=own, n_estimators=40).fit(X, y)
    grid = X.loc[X.index[:30].repeat(25)].assign(VehAge=np.tile(np.arange(25), 30))
    mean, size = (np.diff(v.reshape(30, 25)) for v in model.predict_params(grid).to_numpy().T)
    assert mean.min() < 0 == mean.max()
    assert size.max() > 0


def test_interaction_constraints_by_name(quick, X, y):
    model = quick(interaction_constraints=[["DrivAge"], ["Region", "VehAge"]]).fit(X, y)
    assert used(model, "size") <= {"DrivAge", "Region", "VehAge"}


@pytest.mark.parametrize(
    "setting",
    [
        {"subsample": 0.5, "subsample_freq": 1},
        {"colsample_bytree": 0.3},
        {"boosting": "goss", "learning_rate": 0.5},
        {"extra_trees": True},
    ],
)
def test_sampling_follows_the_seed(quick, X, y, setting):
    first, again, other = (quick(seed=s, **setting).fit(X, y).predict(X) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "setting",
    [
        {"reg_lambda": 5000},
        {"reg_alpha": 30},
        {"min_child_samples": 900},
        {"min_split_gain": 200},
        {"max_bin": 3},
        {"max_bin_by_feature": {"BonusMalus": 2}},
        {"feature_contri": {"BonusMalus": 0}},
        {"path_smooth": 500},
        {"use_quantized_grad": True},
        {"zero_as_missing": True},
    ],
)
def test_a_setting_takes_effect_and_the_model_still_balances(quick, fitted, X, y, setting):
    predicted = quick(**setting).fit(X, y).predict(X)
    assert not np.allclose(predicted, fitted.predict(X))
    assert predicted.sum() == pytest.approx(y.sum(), rel=1e-10)


@pytest.mark.parametrize(
    ("common", "setting"),
    [
        ({}, {"bagging_fraction": 0.5, "bagging_freq": 1}),
        ({"learning_rate": 0.5}, {"data_sample_strategy": "goss"}),
        ({"learning_rate": 0.5, "boosting": "goss"}, {"top_rate": 0.5}),
        ({}, {"feature_fraction": 0.3}),
        ({}, {"feature_fraction_bynode": 0.3}),
        ({}, {"lambda_l1": 200}),
        ({}, {"min_sum_hessian_in_leaf": 2000}),
        ({}, {"cegb_penalty_feature_lazy": {"Region": 100}}),
        ({}, {"cegb_penalty_feature_coupled": {"Region": 1e9}}),
        ({}, {"max_bin": 3}),
        ({}, {"cat_l2": 1e4}),
        ({}, {"cat_smooth": 1e3}),
        ({}, {"max_cat_to_onehot": 50}),
        ({}, {"max_cat_threshold": 1}),
        ({}, {"min_data_per_group": 2000}),
        ({}, {"monotone_constraints": {"BonusMalus": 1, "DrivAge": 1}, "monotone_penalty": 3}),
    ],
)
def test_a_setting_for_one_parameter_leaves_the_others_trees_alone(quick, X, y, common, setting):
    """The mean's first tree comes before any of the size."""

    def fit(own):
        return quick(**common, per_parameter={"size": own}).fit(X, y)

    plain, changed = fit({}), fit(setting)
    assert not np.allclose(changed.predict_params(X)["size"], plain.predict_params(X)["size"])
    first = {"mean": 1, "size": 0}
    assert_array_equal(changed.predict(X, n_trees=first), plain.predict(X, n_trees=first))


@pytest.mark.parametrize("setting", ["top_rate", "monotone_penalty", "num_grad_quant_bins"])
def test_what_lightgbm_would_ignore_is_ignored_with_a_warning(quick, fitted, X, y, setting):
    value = 0.5 if setting == "top_rate" else 8
    with pytest.warns(UserWarning, match=f"{setting} has no effect on 'mean', 'size' without"):
        assert_array_equal(quick(**{setting: value}).fit(X, y).predict(X), fitted.predict(X))


def test_an_alias_of_the_patience(X, y):
    model = cg.CGBMRegressor("poisson", exposure="Exposure", n_iter_no_change=3).fit(X, y)
    assert len(model.history_) == model.n_trees_["mean"] + 3


def test_subsample_without_a_frequency_is_ignored_with_a_warning(quick, fitted, X, y):
    with pytest.warns(UserWarning, match="without bagging_freq"):
        assert_array_equal(quick(subsample=0.5).fit(X, y).predict(X), fitted.predict(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distribution": "gama"}, "Did you mean 'gamma'"),
        ({"learning_rat": 0.1}, "no setting 'learning_rat'. Did you mean 'learning_rate'"),
        ({"exposur": "Exposure"}, "Did you mean 'exposure'"),
        ({"per_parameter": {"sise": {}}}, "Did you mean 'size'"),
        ({"per_parameter": {"size": {"max_dept": 2}}}, "Did you mean 'max_depth'"),
        ({"per_parameter": {"size": {"n_jobs": 2}}}, "whole fit"),
        ({"features": ["DrivAg"]}, "Did you mean 'DrivAge'"),
        ({"features": "DrivAge"}, "features must be a list"),
        ({"features": ["Exposure"]}, "both as a feature and as the exposure"),
        ({"learning_rate": 0.1, "eta": 0.2}, "learning_rate=0.1 and eta=0.2 disagree"),
        ({"learning_rate": 0}, "learning_rate must be above 0"),
        ({"num_leaves": 7.5}, "num_leaves must be a whole number"),
        ({"early_stopping_rounds": 0}, "or None to grow all"),
        ({"boosting_type": "dart"}, "reweight earlier trees"),
        ({"objective": "poisson"}, "choose it with distribution="),
        ({"linear_tree": True}, "leaves are constants"),
        ({"monotone_constraints": {"Region": 1}}, "'Region', whose levels have no order"),
        ({"monotone_constraints": {"BonusMalu": 1}}, "Did you mean 'BonusMalus'"),
        ({"monotone_constraints": [1, 0]}, "2 values for 9 features"),
        ({"interaction_constraints": [[]]}, "allows none of the features"),
        ({"size__max_depth": 1}, "write per_parameter={'size': {'max_depth'"),
        ({"enable_bundle": True}, "training scores differ"),
        ({"balance": "no"}, "balance must be True or False"),
    ],
)
def test_bad_settings(quick, X, y, settings, message):
    model = quick(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_settings_as_lightgbm_users_write_them(quick, fitted, X, y):
    usual = {"categorical_feature": "auto", "objective": None, "extra_trees": 0, "deterministic": 1}
    assert_array_equal(quick(**usual).fit(X, y).predict(X), fitted.predict(X))
    loose = quick(min_child_weight=0, min_child_samples=1, max_depth=8, n_estimators=60)
    assert np.isfinite(loose.fit(X[:3000], y[:3000]).predict(X)).all()


def test_a_setting_assigned_as_an_attribute(quick, X, y):
    model = quick(min_child_samples=20)
    model.min_child_samples, model.reg_lambda = 500, 7
    expected = quick(min_child_samples=500, reg_lambda=7).fit(X, y).predict(X)
    assert_array_equal(model.fit(X, y).predict(X), expected)


def test_a_generator_is_refused(quick, X, y):
    with pytest.raises(TypeError, match="cannot be a generator"):
        quick(features=iter(["Area"])).fit(X, y)
