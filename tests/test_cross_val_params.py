import numpy as np
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import cgbm_lgb as cg


def test_a_numpy_integer_seeds_the_folds(quick, X, y):
    found = cg.cross_val_params(
        quick("poisson", n_estimators=0, random_state=np.int64(7)), X, y, cv=2
    )
    for train, held_out in KFold(2, shuffle=True, random_state=7).split(X):
        assert_allclose(found["mean"][held_out], y[train].sum() / X["Exposure"][train].sum(), 1e-6)
