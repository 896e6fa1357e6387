"""One policy's rows are found and kept together when they lie on different workers."""

import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg
from cgbm_lgb.dask import DaskCGBMRegressor

pytestmark = pytest.mark.slow_cluster


@pytest.fixture
def once():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((500, 3)), columns=[*"abc"])
    return X.assign(fuel=rng.choice(["D", "P"], 500), y=rng.gamma(2, size=500))


def test_copies_on_other_workers_add_no_precision(once, place):
    lazy = place([once], [once[:0]], [once[::-1]])
    arguments = {"n_estimators": 0, "features": [*"abc", "fuel"]}
    twice = cg.compare_families(["gamma"], lazy, lazy["y"], **arguments)
    local = cg.compare_families(["gamma"], once, once["y"], **arguments)
    assert twice["standard_error"].item() == pytest.approx(local["standard_error"].item(), rel=0.05)


def test_a_policy_number_with_one_year_on_each_worker(once, place):
    once["z"] = [f"P{number}" for number in range(500)]
    lazy = place(*([once.assign(year=year)] for year in range(3)))
    model = DaskCGBMRegressor("gamma", cv=2, early_stopping_rounds=3, max_depth=2)
    with pytest.warns(UserWarning, match="'z' looks like a policy number"):
        model.fit(lazy.drop(columns="y"), lazy["y"])
    assert model.fit_summary_["groups"] == "column 'z'"
    # The response is noise, which only a fold that had seen a policy could predict.
    assert model.predict(once.assign(year=0)).std() < 0.1 * once["y"].std()
