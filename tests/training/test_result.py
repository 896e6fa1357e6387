"""The estimator that ``train`` returns."""

import pickle

import lightgbm as lgb
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cgbm_lgb as cg

from .problems import COUNTS, OFFSET, QUIET, X, frequencies, labels


@pytest.mark.parametrize("params", [COUNTS, {"objective": "tweedie", "weight_is": "exposure"}])
def test_the_result_saves_pickles_and_clones(X, y, params, tmp_path):
    learn, valid = frequencies(X[:4000], y[:4000]), frequencies(X[4000:], y[4000:])
    stops = {"early_stopping_round": 5, "verbose": -1, "balance": None, "max_depth": 2}
    model = cg.train(params | stops, learn, valid_sets=valid)
    model.save(tmp_path / "model")
    refitted = clone(model).fit(learn.data, learn.label, learn.weight)
    for other in (cg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (other.best_iteration, other.best_score) == (model.best_iteration, model.best_score)
        assert_array_equal(other.predict_params(X), model.predict_params(X))
    assert refitted.n_trees_ == model.n_trees_
    assert_allclose(refitted.predict(X), model.predict(X), rtol=0.02)


def test_the_rounds_of_a_result_can_be_searched(X, y):
    dataset = frequencies(X, y)
    model = clone(cg.train(COUNTS | {"num_class": 1}, dataset, 5)).set_params(n_estimators=2)
    assert model.fit(dataset.data, dataset.label, dataset.weight).n_trees_ == {"mean": 2, "size": 2}
    onwards = cg.train(COUNTS, dataset, 3, init_model=model)
    assert_array_equal(
        onwards.predict(X, num_iteration=4), onwards.predict(X, n_trees=model.n_trees_)
    )


@pytest.mark.parametrize("loss", ["objective", "distribution"])
def test_the_tweedie_power_of_a_result_can_be_searched(loss):
    y = labels("tweedie", X)

    def trained(power):
        return cg.train({loss: "tweedie", "tweedie_variance_power": power}, lgb.Dataset(X, y), 3)

    model = clone(trained(1.3))
    assert model.fit(X, y).family_.power == 1.3
    model.set_params(tweedie_variance_power=1.7).fit(X, y)
    assert model.family_.power == 1.7
    assert_allclose(model.predict_params(X), trained(1.7).predict_params(X))


def test_the_family_of_a_result_follows_its_objective():
    y = labels("gamma", X)
    model = cg.train({"objective": "gamma"}, lgb.Dataset(X, y), 2)
    assert clone(model).set_params(objective="l2").fit(X, y).family_.name == "normal"
    with pytest.raises(ValueError, match="not both"):
        clone(model).set_params(distribution="weibull").fit(X, y)


def test_a_result_from_a_freed_dataset_refits_on_names_with_spaces():
    table, y = X.rename(columns={"region": "home region"}), labels("gamma", X)
    model = cg.train({"objective": "gamma"}, lgb.Dataset(table, y, params=QUIET).construct(), 3)
    assert_allclose(clone(model).fit(table, y).predict(table), model.predict(table))


def test_a_result_refuses_arguments_of_which_it_would_drop_one():
    y = labels("gamma", X)
    model = cg.train({"objective": "gamma"}, lgb.Dataset(X, y), 3)
    with pytest.raises(ValueError, match="n_trees or num_iteration"):
        model.predict(X, n_trees={"mean": 1}, num_iteration=2)
    with pytest.raises(ValueError, match="X_val has no init_score"):
        model.fit(X, y, X_val=X, y_val=y, init_score=OFFSET)
