"""``train`` with an objective, against LightGBM's own."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgbm_lgb as cg

from .problems import NEW, OFFSET, QUIET, WEIGHT, N, X, both, labels, with_validation

OBJECTIVES = ["poisson", "gamma", "tweedie", "regression", "binary"]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    "fields", [{}, {"weight": WEIGHT}, {"weight": WEIGHT * (OFFSET < 0.4), "init_score": OFFSET}]
)
def test_an_objective_gives_lightgbms_predictions(objective, fields):
    y = labels(objective, X)
    theirs, ours = both(
        {"objective": objective}, lambda: {"train_set": lgb.Dataset(X, y, **fields)}
    )
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-9)
    assert_allclose(ours.predict(NEW, raw_score=True), theirs.predict(NEW, raw_score=True))
    assert_allclose(ours.predict(NEW, num_iteration=7), theirs.predict(NEW, num_iteration=7))
    assert_array_equal(ours.feature_importance(), theirs.feature_importance())
    assert_allclose(ours.feature_importance("gain"), theirs.feature_importance("gain"), rtol=1e-5)
    assert ours.best_iteration == theirs.best_iteration == 0


@pytest.mark.parametrize(
    "params",
    [
        {"app": "poisson", "eta": 0.3, "poisson_max_delta_step": 0.1, "reg_alpha": 2, "n_iter": 9},
        {"objective": "poisson", "subsample": 0.7, "subsample_freq": 2, "colsample_bynode": 0.6},
        {"objective": "poisson", "feature_fraction": 0.5, "seed": 5, "min_data_in_leaf": 200},
        {"objective": "poisson", "data_sample_strategy": "goss", "learning_rate": 0.2},
        {"objective": "poisson", "monotone_constraints": [-1, 1, 0, 0, 0], "max_bin": 15},
        {"objective": "tweedie", "tweedie_variance_power": 1.2, "boost_from_average": False},
        {"objective": "l2", "max_depth": 4, "zero_as_missing": True, "enable_bundle": True},
        {},
    ],
)
def test_settings_mean_what_they_do_in_lightgbm(params):
    y = labels("poisson", X)
    theirs, ours = both(params, lambda: {"train_set": lgb.Dataset(X, y, weight=WEIGHT)})
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-9)


@pytest.mark.parametrize("objective", ["poisson", "binary"])
def test_callbacks_and_metrics_see_what_they_see_in_lightgbm(objective, capsys):
    def feval(predictions, dataset):
        return "bias", abs(np.mean(predictions - dataset.get_label())), False

    records, printed, models = [], [], []
    for train in (lgb.train, cg.train):
        records.append({})
        callbacks = [
            lgb.early_stopping(4, first_metric_only=True),
            lgb.log_evaluation(2),
            lgb.record_evaluation(records[-1]),
            lgb.reset_parameter(learning_rate=lambda k: 0.3 * 0.95**k),
        ]
        params = {"objective": objective, "metric": ["l2", "auc"], **QUIET}
        sets = with_validation(objective)()
        models.append(train(params, **sets, feval=feval, callbacks=callbacks))
        printed.append(capsys.readouterr().out)
    theirs, ours = models
    assert 1 < ours.best_iteration == theirs.best_iteration == ours.n_trees_["mean"] < 50
    assert printed[0] == printed[1] != ""
    for name in ("old", "new"):
        assert_allclose(pd.DataFrame(records[1][name]), pd.DataFrame(records[0][name]), atol=1e-12)
        assert ours.best_score[name] == pytest.approx(dict(theirs.best_score[name]), abs=1e-12)
    assert_allclose(ours.predict(NEW, num_iteration=ours.best_iteration), theirs.predict(NEW))


def test_the_dispersion_is_that_of_the_rounds_that_were_kept():
    params = {"objective": "regression", "early_stopping_round": 30, "learning_rate": 0.5}
    theirs, ours = both(params, with_validation("regression"), 100)
    residuals = labels("regression", X) - theirs.predict(X)
    assert_allclose(ours.predict_params(NEW)["sigma"], np.sqrt(np.mean(residuals**2)), rtol=1e-6)


def test_going_on_from_a_model_counts_rounds_as_lightgbm_does():
    start = lgb.train({"objective": "gamma", **QUIET}, lgb.Dataset(X, labels("gamma", X)), 5)
    params = {"objective": "gamma", "early_stopping_rounds": 3}
    theirs, ours = both(params, with_validation("gamma", free_raw_data=False), init_model=start)
    assert ours.best_iteration == theirs.best_iteration > 5
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), rtol=1e-6)


def test_constant_features_give_the_average():
    y = labels("gamma", X)
    model = cg.train({"objective": "gamma"}, lgb.Dataset(np.ones((N, 1)), y))
    assert model.n_trees_ == {"mean": 0, "dispersion": 0}
    assert_allclose(model.predict(np.ones((1, 1))), y.mean())
