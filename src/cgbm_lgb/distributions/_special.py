"""Special functions, in forms that keep their digits and cost less than growing a tree.

Likelihoods need what is left of log-gamma and digamma once their leading terms are taken out.
Subtracting those from SciPy's functions loses every digit at a large argument. So the argument is
moved up by six with the recurrence of the gamma function, and the asymptotic series is summed
there, which is good to about 1e-11.
"""

from typing import Any

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused

HALF_LOG_2PI = 0.5 * float(np.log(2 * np.pi))


def stirling_error(x: Array) -> Array:
    """``log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2``."""
    return _stirling_error(x, np.log1p(6 / x), np.log(_rising_ratio(x)))


@fused
def _rising_ratio(x: Array) -> Array:
    u = 1 / x
    return (1 + u) * (1 + 2 * u) * (1 + 3 * u) * (1 + 4 * u) * (1 + 5 * u)


@fused
def _stirling_error(x: Array, log_shift: Array, log_rising: Array) -> Array:
    u = 1 / (x + 6)
    v = u * u
    series = 1 / 12 - v * (
        1 / 360 - v * (1 / 1260 - v * (1 / 1680 - v * (1 / 1188 - v * 0.00191753)))
    )
    return (x + 5.5) * log_shift - 6 - log_rising + u * series


def digamma_gap(x: Array) -> Array:
    """``log x - digamma(x)``."""
    return digamma_rest(x) - np.log1p(6 / x)


@fused
def digamma_rest(x: Array) -> Array:
    """``log(x + 6) - digamma(x)``, which has no logarithm in it."""
    u, a = 1 / (x + 6), x * (x + 5)
    v, b = u * u, (a + 4) * (a + 6)
    series = 1 / 12 - v * (1 / 120 - v * (1 / 252 - v * (1 / 240 - v * (1 / 132 - v * 0.0210928))))
    return (2 * x + 5) * (b + a * (2 * a + 10)) / (a * b) + 0.5 * u + v * series


@fused
def digamma_difference(log_ratio: Array, a: Array, b: Array) -> Array:
    """``digamma(a) - digamma(b) + c``, given ``log((a + 6) / (b + 6)) + c``."""
    return log_ratio - digamma_rest(a) + digamma_rest(b)


@fused
def gamma_information(x: Array) -> Array:
    """``x^2 trigamma(x) - x``, which falls from 1 to 1/2. It sets steps only, so 0.2% will do."""
    a, b = (x + 1) * (x + 1), (x + 2) * (x + 5 / 3)
    return ((x + 1) * b + x * x * (x + 5 / 3 + 0.5 * a)) / (a * b)


def softplus(x: Array) -> Array:
    """``log(1 + exp(x))``, several times as fast as ``np.logaddexp``."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log1p(z: Any) -> Any:
    """``log(1 + z)`` for real or complex ``z``. NumPy's loses digits, and SciPy's is slower."""
    if not np.iscomplexobj(z):
        return np.log1p(z)
    x, y, result = z.real, z.imag, np.empty_like(z)
    result.real = 0.5 * np.log1p(np.maximum(x * (2 + x) + y * y, -1 + 2e-16))
    result.imag = np.arctan2(y, 1 + x)
    return result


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
