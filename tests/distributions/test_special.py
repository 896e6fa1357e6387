import mpmath as mp
import numpy as np
import pytest

from cgbm_lgb.distributions import special

X = np.concatenate([np.logspace(-40, 14, 55), np.linspace(0.1, 12, 40)])


@pytest.mark.parametrize(
    ("function", "exact", "absolute"),
    [
        (
            special.stirling_error,
            lambda x: mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2,
            1e-12,
        ),
        (special.digamma_gap, lambda x: mp.log(x) - mp.psi(0, x), 0),
    ],
)
def test_against_mpmath(function, exact, absolute):
    with mp.workdps(60):
        expected = [float(exact(mp.mpf(x))) for x in X]
    np.testing.assert_allclose(function(X), expected, rtol=1e-11, atol=absolute)
