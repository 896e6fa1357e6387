"""The sums and the Newton step, against the whole design matrix and NumPy's solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.smooth.design import Design
from cgbm_lgb._fit.smooth.information import Information
from cgbm_lgb._fit.smooth.newton import Prior, Quadratic
from cgbm_lgb._model.tables import Axis

N_ROWS = 8000


def terms(n_levels, rng):
    """Two small factors, two curves, the single values of one, and a large factor."""
    cells = {}
    for feature, (n_cells, sizes) in enumerate(
        [(3, [None]), (7, [None]), (20, [4, None]), (250, [6]), (n_levels, [None])]
    ):
        axes, own = [Axis(feature, n_cells)], (n_cells * rng.random(N_ROWS) ** 2).astype(int)
        for size in sizes:
            functions = rng.normal(size=(n_cells, size)) if size else None
            counts, penalties = np.bincount(own, minlength=n_cells), np.ones((1, size or n_cells))
            cells[Basis("", axes, counts, penalties, functions)] = own
    return cells


def design_matrix(cells):
    columns = [
        (sparse.eye_array(b.size, format="csr") if b.functions is None else b.functions)[own]
        for b, own in cells.items()
    ]
    return sparse.hstack([np.ones((N_ROWS, 1)), *columns], format="csr")


@pytest.mark.parametrize(("n_levels", "tolerance"), [(100, 1e-6), (1100, 0.02)])
@pytest.mark.parametrize("in_fold", [False, True])
def test_a_step_solves_the_penalised_equations(n_levels, tolerance, in_fold):
    rng = np.random.default_rng(0)
    cells = terms(n_levels, rng)
    gradient, hessian = rng.normal(size=N_ROWS), rng.gamma(2, size=N_ROWS)
    design, X, scale = Design.of([*cells], cells), design_matrix(cells), 0.7
    assert any(len(bundle.bases) > 2 for bundle in design.dense)
    information = Information.of(design, hessian)
    if in_fold:
        left_out = np.arange(0, N_ROWS, 3)
        information = information.plus(Information.of(design.on(left_out), -hessian[left_out]))
        gradient[left_out] = hessian[left_out] = 0
    slopes, zeros = design.sums(gradient), {basis: np.zeros(basis.size) for basis in cells}
    gradients, factor = design.by_basis(slopes), [*cells][-1]
    quadratic = Quadratic(
        design.blocks, factor, information, scale, zeros, slopes[0], gradients, np.inf
    )
    # Many levels are put in bands under the first penalty, and keep those under the second.
    for strength in (10.0, 2.0):
        prior = Prior(dict.fromkeys(cells, np.array([strength])), False, {})
        posterior = quadratic.minimum(prior)
        penalty = np.r_[0, np.full(X.shape[1] - 1, strength)]
        covariance = np.linalg.inv(scale * (X.T * hessian @ X).toarray() + np.diag(penalty))
        exact = X @ (-covariance @ (X.T @ gradient))
        scores = np.full(N_ROWS, posterior.shift)
        design.add(posterior.coefficients, scores)
        assert_allclose(scores, exact, atol=tolerance * exact.std())
        freedom = design.by_basis(1 - penalty * np.diagonal(covariance))
        for basis, own in freedom.items():
            assert posterior.freedom(basis) == pytest.approx(own.sum(), rel=tolerance / 4)
