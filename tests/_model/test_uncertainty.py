"""The compiled variance of the smooth terms, against the plain product of matrices."""

import numpy as np
from scipy import sparse

from cgbm_lgb._model.tables import Axis
from cgbm_lgb._model.uncertainty import SmoothErrors, TermEstimate


def test_the_variance_of_rows_and_of_sums_with_a_wide_root():
    rng = np.random.default_rng(0)
    even, none = np.full(30, 1 / 30, np.float32), np.zeros(30, np.float32)
    terms = [TermEstimate("", [Axis(k, 30)], none, even, even, even, none, None) for k in range(5)]
    errors = SmoothErrors(terms, np.tril(rng.normal(size=(150, 150))).astype(np.float32))
    rows = errors.cells(rng.integers(30, size=(33_000, 5)).astype(float), rng.normal(size=33_000))
    sums = sparse.random_array((40, 33_000), density=1e-4, rng=rng, format="csr") @ rows
    for by_cell in (rows, sums):
        expected = np.sum((by_cell @ errors.loadings) ** 2, axis=1)
        np.testing.assert_allclose(errors.shared_variance(by_cell, 2), expected, rtol=1e-12)
