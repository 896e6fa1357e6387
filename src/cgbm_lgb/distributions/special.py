"""Special functions, in forms that keep their digits and cost less than growing a tree.

Likelihoods need what is left of log-gamma and digamma once their leading terms are taken out.
Subtracting those from SciPy's functions loses every digit at a large argument. So the argument is
moved up by six with the recurrence of the gamma function, and the asymptotic series is summed
there, which is good to about 1e-11.
"""

import numpy as np
from scipy import special

from cgbm_lgb.arrays import Array

HALF_LOG_2PI = 0.5 * float(np.log(2 * np.pi))

# The Bernoulli numbers B(2k), with 2k.
_BERNOULLI = ((1 / 6, 2), (-1 / 30, 4), (1 / 42, 6), (-1 / 30, 8), (5 / 66, 10), (-691 / 2730, 12))
_LOG_GAMMA_SERIES = [b / (k * (k - 1)) for b, k in _BERNOULLI]
_DIGAMMA_SERIES = [b / k for b, k in _BERNOULLI]


def _polynomial(x: Array, coefficients: list[float]) -> Array:
    """Horner's rule in place, which is twice as fast as ``np.polyval``."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


def _paired_factors(x: Array) -> tuple[Array, Array, Array]:
    """``x (x + 5)``, ``(x + 1) (x + 4)`` and ``(x + 2) (x + 3)``."""
    outer = x * (x + 5)
    return outer, outer + 4, outer + 6


def stirling_error(x: Array) -> Array:
    """``log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2``."""
    u = 1 / (x + 6)
    a, b, c = _paired_factors(x)
    cube = x * x * x
    recurrence = (x + 5.5) * np.log1p(6 / x) - 6 - np.log(a * b * c / (cube * cube))
    return recurrence + u * _polynomial(u * u, _LOG_GAMMA_SERIES)


def digamma_gap(x: Array) -> Array:
    """``log x - digamma(x)``."""
    u = 1 / (x + 6)
    a, b, c = _paired_factors(x)
    recurrence = (2 * x + 5) * (1 / a + (b + c) / (b * c)) - np.log1p(6 / x)
    return recurrence + u * (0.5 + u * _polynomial(u * u, _DIGAMMA_SERIES))


def gamma_information(x: Array) -> Array:
    """``x^2 trigamma(x) - x``, which falls from 1 to 1/2. It sets steps only, so 0.2% will do."""
    u = 1 / (x + 1)
    return u + x * x / (x + 2) * (u * u + 0.5 / (x + 5 / 3))


def softplus(x: Array) -> Array:
    """``log(1 + exp(x))``, several times as fast as ``np.logaddexp``."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def beta_cdf(a: Array, b: Array, part: Array, rest: Array) -> Array:
    """The beta cdf at ``part / (part + rest)``, without forming a ratio that rounds to 1."""
    a, b, part, rest = np.broadcast_arrays(a, b, part, rest)
    low, ratio = part < rest, np.minimum(part, rest) / (part + rest)
    result = special.betainc(np.where(low, a, b), np.where(low, b, a), ratio)
    result = np.where(low, result, 1 - result)
    # SciPy's own complement is many times slower, so it is kept for where digits were lost.
    lost = ~low & (result < 1e-3)
    result[lost] = special.betaincc(b[lost], a[lost], ratio[lost])
    return result


def log_gamma_cdf(a: Array, x: Array) -> Array:
    """``log P(a, x)``, the regularised lower incomplete gamma function, even where P underflows."""
    result = np.log(np.maximum(special.gammainc(a, x), 1e-300))
    far = np.flatnonzero(result < -600)
    a, x = a[far], x[far]
    result[far] = (
        special.xlogy(a, x) - x - special.gammaln(a + 1) + np.log(special.hyp1f1(1, a + 1, x))
    )
    return result


def log_gamma_sf(a: Array, x: Array) -> Array:
    """``log(1 - P(a, x))``, even where that underflows."""
    result = np.log(np.maximum(special.gammaincc(a, x), 1e-300))
    far = np.flatnonzero(result < -600)
    a, x = a[far], x[far]
    # This far out, a few levels of Legendre's continued fraction are exact.
    fraction = x - a + 13
    for k in range(6, 0, -1):
        fraction = x - a + 2 * k - 1 - k * (k - a) / fraction
    result[far] = a * np.log(x) - x - special.gammaln(a) - np.log(fraction)
    return result
