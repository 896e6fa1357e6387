import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lightgbm as lgb
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import cgbm_lgb as cg


@parametrize_with_checks(
    [cg.CGBMRegressor(), cg.CGBMRegressor("gamma", n_estimators=8, min_child_samples=2, cv=0.3)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Bins, leaf sizes, shrinkage and folds "
        "count rows, so a weight of 2 differs from a repeated row, as it does in LightGBM."
    },
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_lightgbm_estimators_arguments_carry_over(X, y):
    theirs = lgb.LGBMRegressor(n_estimators=5, importance_type="gain", min_child_samples=500)
    model = cg.CGBMRegressor("poisson", early_stopping_rounds=None, **theirs.get_params())
    assert clone(model).min_child_samples == 500
    model.fit(X, y)
    assert_array_equal(model.feature_importances_, model.importance("gain")["mean"])


def test_predictions_and_score_against_scipy(fitted, X, y):
    params = fitted.predict_params(X.drop(columns="Exposure"))
    assert list(params) == ["mean", "size"]
    oracle = stats.nbinom(X["Exposure"] * params["size"], params["size"] / params.sum(axis=1))
    assert_allclose(fitted.predict(X), oracle.mean())
    assert_array_equal(fitted.predict_dist(X).ppf(0.99), oracle.ppf(0.99))
    weighted = np.average(oracle.logpmf(y), weights=X["VehPower"])
    assert_allclose(fitted.score(X, y, X["VehPower"]), weighted)


def test_boosters_hold_the_trees_without_the_intercept(fitted, X):
    for name, (booster,) in fitted.boosters_.items():
        assert isinstance(booster, lgb.Booster)
        assert booster.num_trees() == fitted.n_trees_[name] == 12
        eta = fitted.intercepts_[name] + booster.predict(fitted.lightgbm_frame(X))
        assert_allclose(fitted.predict_params(X)[name], np.exp(eta), rtol=1e-12)


def test_an_earlier_stage_is_a_shorter_fit_without_the_last_step(quick, fitted, X, y):
    shorter = quick(n_estimators=5, balance=False).fit(X, y)
    assert_allclose(fitted.predict(X, n_trees={"mean": 5, "size": 5}), shorter.predict(X))
    with pytest.raises(ValueError, match="n_trees for 'mean' must be a whole number from 0 to 12"):
        fitted.predict(X, n_trees={"mean": 13})


def test_clone_pickle_and_a_second_fit(quick, X, y):
    model = quick(min_child_samples=300, per_parameter={"size": {"eta": 0.3}})
    expected = model.fit(X, y).predict(X)
    assert_array_equal(clone(model).fit(X, y).predict(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
    assert_array_equal(model.fit(X[:900], y[:900]).fit(X, y).predict(X), expected)


def test_a_grid_search_reaches_keywords_and_single_parameters(quick, X, y):
    own = {"size": {"learning_rate": 0.2}}
    grid = {"size__max_depth": [1, 3], "reg_lambda": [1, 1000]}
    search = GridSearchCV(quick(per_parameter=own), grid, cv=2).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert own == {"size": {"learning_rate": 0.2}}


def test_an_interrupted_fit_leaves_the_earlier_one(monkeypatch, quick, X, y):
    model = quick().fit(X, y)
    expected = model.predict(X)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(lgb.Booster, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X.drop(columns="Area"), y)
    assert_array_equal(model.predict(X), expected)


def test_fit_and_predict_leave_the_callers_data_alone(quick, X, y):
    X, y = X.assign(o=0.1), y.astype(float)
    before = X.copy(), y.copy()
    quick(offset="o").fit(X, y).predict_params(X)
    assert X.equals(before[0])
    assert y.equals(before[1])


def test_predict_from_several_threads(quick, fitted, X, y):
    with ThreadPoolExecutor(4) as pool:
        for predicted in pool.map(quick().fit(X, y).predict, [X] * 8):
            assert_array_equal(predicted, fitted.predict(X))


def test_before_a_fit(X):
    with pytest.raises(NotFittedError):
        cg.CGBMRegressor().predict(X)
    assert not hasattr(cg.CGBMRegressor(), "n_trees_")
    assert "CGBMRegressor" in cg.CGBMRegressor()._repr_html_()


def test_progress_shows_when_asked_for_and_not_in_a_log(capfd, quick, X, y):
    quick().fit(X, y)
    assert capfd.readouterr() == ("", "")
    quick(verbose=True).fit(X, y)
    assert "mean=12, size=12" in capfd.readouterr().err


def test_the_summary_keeps_names_as_text(quick, X, y):
    X = X.rename(columns={"BonusMalus": "<b>", "Exposure": "<i>"})
    page = quick(exposure="<i>").fit(X, y)._repr_mimebundle_()["text/html"]
    assert all(
        text in page for text in ("negative_binomial", "<td>12</td>", "&lt;b&gt;", "&lt;i&gt;")
    )
    assert "<b>" not in page


def test_numba_is_not_imported_before_it_is_needed():
    code = "import sys, cgbm_lgb; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
