"""``train`` with a distribution, against the estimator."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cgbm_lgb as cg

from .problems import COUNTS, QUIET, frequencies


def test_a_distribution_gives_the_estimators_model(X, y):
    X.loc[y.eq(0).idxmax(), "Exposure"] = 0.0
    own = {"size": {"max_depth": 1, "features": ["VehAge", "Region"]}}
    settings = {"per_parameter": own, "subsample": 0.8, "bagging_freq": 1}
    with pytest.warns(UserWarning, match="poisson_max_delta_step=0.1 .* no effect"):
        ours = cg.train(COUNTS | settings | {"poisson_max_delta_step": 0.1}, frequencies(X, y), 15)
    estimator = cg.CGBMRegressor(
        "negative_binomial", exposure="Exposure", n_estimators=15, early_stopping_rounds=None
    )
    estimator.set_params(**settings).fit(X, y)
    assert_allclose(ours.predict_params(X), estimator.predict_params(X), rtol=1e-12)
    assert_allclose(ours.predict(X) * X["Exposure"], estimator.predict(X))


@pytest.mark.parametrize("freed", [False, True])
def test_early_stopping_stops_each_parameter_alone(X, y, freed):
    X = X.drop(columns="Area")
    learn, valid = frequencies(X[:4000], y[:4000]), frequencies(X[4000:], y[4000:])
    if freed:
        lgb.train({"objective": "poisson", **QUIET}, learn, 1, valid_sets=[valid])
    record = {}
    callbacks = [lgb.early_stopping(10), lgb.record_evaluation(record)]
    params = COUNTS | {"metric": "l2", "balance": False}
    ours = cg.train(params, learn, 500, valid_sets=[learn, valid], callbacks=callbacks)
    estimator = cg.CGBMRegressor(
        "negative_binomial", exposure="Exposure", early_stopping_rounds=10, balance=False
    ).set_params(smooth=False, average=False)
    estimator.fit(X[:4000], y[:4000], X_val=X[4000:], y_val=y[4000:])
    assert ours.n_trees_ == estimator.n_trees_
    assert ours.best_iteration == max(ours.n_trees_.values()) > min(ours.n_trees_.values())
    assert_allclose(ours.predict_params(X), estimator.predict_params(X), rtol=1e-5)

    new, exposure = X[4000:], X["Exposure"][4000:]
    early = ours.predict_params(new, n_trees={"mean": 1, "size": 0})["mean"]
    error = np.average((y[4000:] / exposure - early) ** 2, weights=exposure)
    assert record["valid_1"]["l2"][0] == pytest.approx(error, rel=1e-6)
    final = -estimator.predict_dist(new, n_trees={}).logpdf(y[4000:]).mean()
    assert ours.best_score["valid_1"]["nll"] == pytest.approx(final, rel=1e-6)


@pytest.mark.parametrize("freed", [False, True])
def test_the_spread_is_judged_on_the_validation_rows_whatever_their_number(X, y, freed):
    """They outnumber the training rows here, and one of each has no exposure."""
    X = X.drop(columns="Area")
    X.loc[y.index[y == 0][[0, -1]], "Exposure"] = 0.0
    learn, valid = frequencies(X[:2000], y[:2000]), frequencies(X[2000:], y[2000:])
    if freed:
        lgb.train({"objective": "poisson", **QUIET}, learn, 1, valid_sets=[valid])
    stopping = {"learning_rate": 0.3, "early_stopping_rounds": 3}
    ours = cg.train(COUNTS | stopping, learn, 500, valid_sets=[valid])
    estimator = cg.CGBMRegressor("negative_binomial", exposure="Exposure", **stopping)
    estimator.set_params(smooth=False, average=False)
    estimator.fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:])
    assert_allclose(ours.predict_params(X), estimator.predict_params(X), rtol=1e-4)


def test_a_callback_can_stop_a_distribution_at_an_earlier_round(X, y):
    def stop(env):
        if env.iteration == 9:
            raise lgb.EarlyStopException(3, env.evaluation_result_list)

    stopped = cg.train(COUNTS, frequencies(X, y), 50, callbacks=[stop])
    assert stopped.best_iteration == 4
    assert_allclose(
        stopped.predict_params(X),
        cg.train(COUNTS, frequencies(X, y), 4).predict_params(X),
        rtol=1e-5,
    )


def test_feval_gets_the_rows_in_the_datasets_order(X, y):
    # A table of this size is reordered for speed while it is fitted.
    X, y = (pd.concat([own] * 25, ignore_index=True) for own in (X, y))
    seen = {}

    def feval(predictions, dataset):
        seen.update(mean=predictions.copy(), label=dataset.get_label(), weight=dataset.get_weight())
        return "total", predictions.sum(), False

    dataset = frequencies(X, y)
    model = cg.train(COUNTS | {"balance": False}, dataset, 3, valid_sets=[dataset], feval=feval)
    assert_allclose(seen["mean"], model.predict(X))
    assert_allclose(seen["label"] * seen["weight"], y, rtol=1e-6)
