import numpy as np
import pytest
from numpy.testing import assert_allclose

from cgbm_lgb.dask import DaskCGBMRegressor
from tests._fit.test_leaf_limits import cells

pytestmark = pytest.mark.slow_cluster


def test_the_rates_of_rating_cells_are_found(spread):
    X, rate = cells()
    X["volume"] = 500_000
    rows = spread(X.assign(y=np.random.default_rng(0).poisson(X["volume"] * rate)))
    model = DaskCGBMRegressor(
        "poisson", exposure="volume", early_stopping_rounds=None, n_estimators=25, learning_rate=0.6
    )
    model.fit(rows[list(X)], rows["y"])
    assert_allclose(model.to_local().predict(X.assign(volume=1)), rate, rtol=0.1)
