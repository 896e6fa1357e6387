"""The estimator that ``train`` returns."""

import pickle

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cgbm_lgb as cg

from .problems import COUNTS, frequencies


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
