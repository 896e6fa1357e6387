from itertools import product

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cgbm_lgb.distributions import _special
from cgbm_lgb.distributions._gamma_tails import log_gamma_tail, log_gamma_tail_slope

X = np.concatenate([np.logspace(-40, 14, 55), np.linspace(0.1, 12, 40)])


@pytest.mark.parametrize("copies", [1, 50], ids=["NumPy", "compiled"])
@pytest.mark.parametrize(
    ("function", "exact", "tolerance"),
    [
        (
            _special.stirling_error,
            lambda x: mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2,
            {"rtol": 1e-11, "atol": 1e-12},
        ),
        (_special.digamma_gap, lambda x: mp.log(x) - mp.psi(0, x), {"rtol": 1e-11}),
        (_special.gamma_information, lambda x: x * x * mp.psi(1, x) - x, {"rtol": 2e-3}),
    ],
)
def test_against_mpmath(function, exact, tolerance, copies):
    with mp.workdps(60):
        expected = [float(exact(mp.mpf(x))) for x in X]
    assert_allclose(function(np.tile(X, copies)), np.tile(expected, copies), **tolerance)


@pytest.mark.parametrize("copies", [1, 10], ids=["SciPy", "series"])
@pytest.mark.parametrize("upper", [False, True])
def test_gamma_tails_against_mpmath(upper, copies):
    def exact(a, x, in_a=0, in_x=0):
        a, x = a * mp.exp(in_a), x * mp.exp(in_x)
        return mp.log(mp.gammainc(a, *((x, mp.inf) if upper else (0, x)), regularized=True))

    points = list(product([0.01, 0.7, 3, 30, 900], [1e-9, 0.3, 2, 11, 39, 41, 3000]))
    a, x = np.tile(np.transpose(points), copies)
    step = mp.mpf("1e-20")
    with mp.workdps(60), np.errstate(all="ignore"):
        expected = [float(exact(*point)) for point in points]
        assert_allclose(log_gamma_tail(a, x, upper), np.tile(expected, copies), 1e-9, 1e-12)
        for both in (False, True):
            slopes = [float((exact(*p, both * step, step) - exact(*p)) / step) for p in points]
            assert_allclose(
                log_gamma_tail_slope(a, x, upper, both), np.tile(slopes, copies), 1e-6, 1e-9
            )
