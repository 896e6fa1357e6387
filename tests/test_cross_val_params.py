import numpy as np
from numpy.testing import assert_allclose

import cgbm_lgb as cg


def test_a_numpy_integer_seeds_the_folds(quick, X, y):
    found, same, other = (
        cg.cross_val_params(quick("poisson", n_estimators=0, random_state=seed), X, y, cv=2)["mean"]
        for seed in (np.int64(7), 7, 0)
    )
    assert found.equals(same)
    assert not found.equals(other)
    assert found.value_counts().tolist() == [len(X) // 2] * 2
    for rate in found.unique():
        train = found != rate
        assert_allclose(rate, y[train].sum() / X["Exposure"][train].sum(), 1e-6)
