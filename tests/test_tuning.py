import numpy as np
import optuna
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score

import cgbm_lgb as cg

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(5000, 3)), columns=list("abc"))
# The mean needs deep trees, and sigma needs stumps.
y = rng.normal(2 * np.sign(X["a"] * X["b"]) + X["a"], np.where(X["c"] > 0, 1, 0.5))
LEARN, TEST = (X[:3000], y[:3000]), (X[3000:], y[3000:])


def test_a_search_finds_each_parameters_own_setting():
    estimator = cg.CGBMRegressor(max_depth=1, learning_rate=0.3, cv=0.3)
    space = {
        "mean__max_depth": [1, 4],
        "sigma__lambda_l2": optuna.distributions.FloatDistribution(1, 99, log=True),
    }
    model, trials = cg.tuning.tune(estimator, *LEARN, n_trials=6, space=space)
    assert len(trials) == 6
    assert model.per_parameter["mean"] == {"max_depth": 4}
    assert (
        trials.loc[trials["loss"].idxmin(), "sigma__lambda_l2"]
        == model.per_parameter["sigma"]["lambda_l2"]
    )
    assert model.score(*TEST) > clone(estimator).fit(*LEARN).score(*TEST) + 0.3
    assert_array_equal(model.predict(X), clone(model).fit(*LEARN).predict(X))
    assert estimator.per_parameter is None


@pytest.mark.parametrize("average", ["auto", 2, False])
def test_the_loss_of_a_trial_is_the_score_on_its_validation_rows(average):
    validation = {"X_val": TEST[0], "y_val": TEST[1]}
    estimator = cg.CGBMRegressor(learning_rate=0.3, per_parameter={"mean": {"num_leaves": 9}})
    estimator.set_params(average=average, early_stopping_rounds=5)
    model, trials = cg.tuning.tune(estimator, *LEARN, n_trials=3, **validation)
    assert len(trials) == 3
    assert trials["loss"].min() == pytest.approx(-model.score(*TEST), rel=1e-10)
    assert {"mean__lambda_l2", "sigma__max_depth"} <= set(trials)
    assert not {"mean__max_depth", "sigma__learning_rate"} & set(trials)


@pytest.mark.parametrize("n_folds", [1, 2])
def test_on_folds_it_is_the_score_of_each_folds_balanced_model(n_folds):
    features = X.round(1)[:2000]  # Few enough values that every fold has the same bins.
    amounts = np.random.default_rng(0).gamma(1, np.exp(2.0 * (features["a"] > 0)))
    folds = list(KFold(2).split(features))[:n_folds]
    estimator = cg.CGBMRegressor("gamma", n_estimators=3, early_stopping_rounds=None)
    estimator.set_params(min_data_in_bin=1, max_depth=1)
    scores = cross_val_score(estimator, features, amounts, cv=folds)
    trials = cg.tuning.tune(estimator.set_params(cv=folds), features, amounts, n_trials=1).trials
    assert trials["loss"][0] == pytest.approx(-scores.mean())


def test_hopeless_trials_are_pruned():
    estimator = cg.CGBMRegressor(max_depth=4, learning_rate=0.3, cv=0.3)
    _, trials = cg.tuning.tune(estimator, *LEARN, n_trials=3, space={"learning_rate": [0.001]})
    assert trials["state"].tolist() == ["complete", "pruned", "pruned"]


def test_the_time_budget_ends_the_search():
    model, trials = cg.tuning.tune(
        cg.CGBMRegressor(cv=0.3, learning_rate=0.5), *LEARN, timeout=1e-6
    )
    assert len(trials) == 1
    assert model.per_parameter is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_trials": 0}, "n_trials must be"),
        ({"space": {"sigma__max_dept": [1]}}, "Did you mean 'max_depth'"),
        ({"space": {"max_depth": (1, 5)}}, "list of choices or an Optuna distribution"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cg.tuning.tune(cg.CGBMRegressor(n_estimators=2), *LEARN, **arguments)


def test_trials_share_their_rows_but_not_their_family():
    estimator = cg.CGBMRegressor(n_estimators=30, cv=ShuffleSplit(1, test_size=0.3))
    space = {"distribution": ["normal", "laplace"]}
    with pytest.warns(ConvergenceWarning):
        _, trials = cg.tuning.tune(estimator, *LEARN, n_trials=7, space=space)
    losses = trials.fillna({"distribution": "normal"}).groupby("distribution")["loss"]
    assert losses.nunique().tolist() == [1, 1]
    assert trials["loss"].nunique() == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_trial_is_not_pruned_for_its_later_members():
    """Those start without the curve, so at a low learning rate they are far behind for long."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = X[:, 0] + rng.normal(size=1000)
    model = cg.CGBMRegressor(cv=0.3, n_estimators=60, per_parameter={"sigma": {"n_estimators": 0}})
    trials = cg.tuning.tune(model, X, y, n_trials=2, space={"learning_rate": [0.005]}).trials
    assert trials["state"].tolist() == ["complete", "complete"]
