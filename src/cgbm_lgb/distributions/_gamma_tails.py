"""The logs of the incomplete gamma functions, and their derivatives.

A fit under deductibles needs them for every row and tree, and SciPy's take as long as several
trees. Where it is short, the power series of ``P(a, x)`` is summed here for many rows at once.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import compiled
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._numerics import slope
from cgbm_lgb.distributions._special import HALF_LOG_2PI, digamma_rest, stirling_error

#: On fewer rows than this, SciPy is fast enough to spare the import of numba.
_FEW = 256
#: The series takes some 3 x terms, so SciPy is quicker beyond this.
_SHORT = 40.0
#: Below this, 1 - P has lost too many digits.
_MIN_COMPLEMENT = 1e-4


def log_gamma_tail(a: Array, x: Array, upper: bool) -> Array:
    """``log P(a, x)``, or ``log(1 - P(a, x))`` if ``upper``, even where those underflow."""
    if len(a) < _FEW:
        return _by_scipy(x, a, upper)
    result = _log_lower(a, x, _sums(a, x)[0])
    rest = x > _SHORT
    if upper:
        rest |= result > -_MIN_COMPLEMENT
        result = np.log1p(-np.exp(result))
    result[rest] = _by_scipy(x[rest], a[rest], upper)
    return result


def log_gamma_tail_slope(a: Array, x: Array, upper: bool, with_shape: bool) -> Array:
    """The derivative of that in ``log x``, or in ``log x`` and ``log a`` as they grow together."""

    def by_differences(x: Array, a: Array) -> Array:
        def tail(x: Array, factor: Array) -> Array:
            return _by_scipy(x * factor, a * factor if with_shape else a, upper)

        return slope(tail, "factor", LOG, 1e-5, x, {"factor": np.ones_like(x)})

    if len(a) < _FEW:
        return by_differences(x, a)
    total, harmonic = _sums(a, x)
    result = a / total
    if with_shape:
        result += a * (np.log(x / (a + 7)) + digamma_rest(a + 1) - harmonic / total)
    rest = x > _SHORT
    if upper:
        lower = np.exp(_log_lower(a, x, total))
        rest |= lower > 1 - _MIN_COMPLEMENT
        result *= lower / (lower - 1)
    result[rest] = by_differences(x[rest], a[rest])
    return result


def _log_lower(a: Array, x: Array, total: Array) -> Array:
    return a * np.log(x / a) + a - x + np.log(total / np.sqrt(a)) - stirling_error(a) - HALF_LOG_2PI


def _sums(a: Array, x: Array) -> tuple[Array, Array]:
    return _compiled_series()(np.ascontiguousarray(a), np.where(x > _SHORT, 0, x))


@cache
def _compiled_series() -> Callable[[Array, Array], tuple[Array, Array]]:
    return compiled(_series)


def _series(a: Array, x: Array) -> tuple[Array, Array]:
    """The sum over n of ``x^n / ((a + 1) ... (a + n))``, and minus its derivative in ``a``."""
    totals, derivatives = np.ones(len(a)), np.zeros(len(a))
    terms, harmonics = np.empty(256), np.empty(256)
    for start in range(0, len(a), 256):
        own_a, own_x = a[start : start + 256], x[start : start + 256]
        total, derivative = totals[start : start + 256], derivatives[start : start + 256]
        terms[:], harmonics[:] = 1.0, 0.0
        n, unfinished = 1.0, 1
        while unfinished:
            unfinished = 0
            for i in range(len(own_a)):
                term, harmonic = terms[i], harmonics[i]
                sum_so_far, slope_so_far = total[i], derivative[i]
                # Four terms at a time, with one division between them.
                b = own_a[i] + n
                first, second = b * (b + 1), (b + 2) * (b + 3)
                both = 1 / (first * second)
                first, second = both * second, both * first
                for inverse in (first * (b + 1), first * b, second * (b + 3), second * (b + 2)):
                    term *= own_x[i] * inverse
                    harmonic += inverse
                    sum_so_far += term
                    slope_so_far += term * harmonic
                terms[i], harmonics[i] = term, harmonic
                total[i], derivative[i] = sum_so_far, slope_so_far
                unfinished += term > 1e-16 * sum_so_far
            n += 4
    return totals, derivatives


def _by_scipy(x: Array, a: Array, upper: bool) -> Array:
    # Under one deductible, the search for the intercepts asks the same of every row.
    if len(a) > 1 and (a == a[0]).all() and (x == x[0]).all():
        return np.repeat(_by_scipy(x[:1], a[:1], upper), len(a))
    tail = special.gammaincc(a, x) if upper else special.gammainc(a, x)
    result = np.log(np.maximum(tail, 1e-300))
    far = np.flatnonzero(result < -600)
    a, x = a[far], x[far]
    if upper:
        # This far out, a few levels of Legendre's continued fraction are exact.
        divisor = x - a + 13
        for k in range(6, 0, -1):
            divisor = x - a + 2 * k - 1 - k * (k - a) / divisor
    else:
        divisor = a / special.hyp1f1(1, a + 1, x)
    result[far] = special.xlogy(a, x) - x - special.gammaln(a) - np.log(divisor)
    return result
