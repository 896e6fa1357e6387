"""``cv``, against LightGBM's own and against the estimator."""

import lightgbm as lgb
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import cgbm_lgb as cg

from .problems import COUNTS, NEW, QUIET, WEIGHT, X, frequencies, labels


@pytest.mark.parametrize("objective", ["gamma", "binary"])
@pytest.mark.parametrize("how", [{}, {"folds": KFold(4), "eval_train_metric": True}])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_cv_gives_lightgbms_results(objective, how):
    params, y = {"objective": objective, **QUIET}, labels(objective, X)
    theirs, ours = (
        cv(
            params,
            lgb.Dataset(X, y, weight=WEIGHT),
            nfold=3,
            stratified=objective == "binary",
            seed=4,
            callbacks=[lgb.early_stopping(3, verbose=False)],
            return_cvbooster=True,
            **how,
        )
        for cv in (lgb.cv, cg.cv)
    )
    folds = theirs.pop("cvbooster"), ours.pop("cvbooster")
    assert list(ours) == list(theirs)
    assert_allclose(pd.DataFrame(ours), pd.DataFrame(theirs), rtol=1e-6)
    assert folds[0].best_iteration == folds[1].best_iteration > 1
    assert_allclose(folds[1].predict(NEW), folds[0].predict(NEW), rtol=1e-9)


def test_cv_of_a_distribution_ends_at_the_estimators_stopping_times(X, y):
    folds = KFold(3)
    results = cg.cv(COUNTS | {"early_stopping": 5}, frequencies(X, y), 500, folds=folds)
    estimator = cg.CGBMRegressor(
        "negative_binomial", exposure="Exposure", early_stopping_rounds=5, cv=folds
    )
    estimator.set_params(smooth=False, average=False).fit(X, y)
    last = pd.DataFrame(results).iloc[-1]
    assert {name: last[f"rounds {name}"] for name in ("mean", "size")} == estimator.n_trees_
    assert last["valid nll-mean"] < results["valid nll-mean"][0]
    assert len(cg.cv(COUNTS, frequencies(X, y), 4, metrics="poisson")["valid poisson-stdv"]) == 4
