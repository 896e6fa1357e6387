"""The series in the Tweedie density, tabulated once for each power.

With ``j`` gamma claims of shape ``alpha``, the density sums over ``j``. That sum is Wright's Bessel
function, and depends on the row only through ``peak``, the most likely ``j`` given the amount. A
cubic spline of how far it is from its saddlepoint approximation is good to 1e-8 or better, and a
hundred times as fast as summing.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special
from scipy.interpolate import CubicHermiteSpline

from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions._numerics import series
from cgbm_lgb.distributions._special import HALF_LOG_2PI, stirling_error

# The table's range in log(peak). Below it one claim is certain, and above it the distance from
# the saddlepoint falls as 1 / peak.
_LOW, _HIGH = -24.0, 9.0


def log_correction(log_peak: Array, alpha: float, derivative: bool = False) -> Array:
    """The exact log-density minus the saddlepoint's, or the derivative of that in ``log_peak``."""
    density, coefficients = _table(alpha)
    inside = log_peak.clip(_LOW, _HIGH)
    # The knots are evenly spaced, so there is no need to search for the piece.
    piece = np.minimum((inside - _LOW) * density, coefficients.shape[1] - 1).astype(np.intp)
    t = inside - _LOW - piece / density
    a, b, c, d = coefficients.take(piece, axis=1, mode="clip")
    decay = np.exp(np.minimum(inside - log_peak, 0))
    if derivative:
        return ((3 * a * t + 2 * b) * t + c) * decay
    return (((a * t + b) * t + c) * t + d) * decay + (alpha + 0.5) * np.minimum(
        log_peak - inside, 0
    )


def sum_around(term: Callable[[Array, IntArray], Array], peak: Array, alpha: float) -> Array:
    """The sum of ``term(j, row)`` over ``j = 1, 2, ...``, for terms that are largest near ``peak``.

    Where the terms form a wide smooth hump, every few of them give the same sum as all.
    """
    start = np.maximum(np.round(peak), 1)
    stride = np.maximum(np.floor(np.sqrt(peak / (1 + alpha)) / 2), 1)
    return stride * (series(term, start, stride, np.inf) + series(term, start - stride, -stride, 1))


def log_poisson(j: Array, mean: Array) -> Array:
    """The log-mass at ``j`` above 0, in a form that keeps its digits at a large mean."""
    deviance = special.xlog1py(j, (j - mean) / mean) - (j - mean)
    deviance = np.where(j < mean / 2, j * np.log(j / mean) - (j - mean), deviance)
    return -deviance - 0.5 * np.log(j) - HALF_LOG_2PI - stirling_error(j)


@lru_cache(maxsize=8)
def _table(alpha: float) -> tuple[int, Array]:
    # As the power nears 1, the density gets a bump for each number of claims.
    density = 64 * int(np.ceil(np.sqrt(1 + alpha)))
    knots = np.linspace(_LOW, _HIGH, round((_HIGH - _LOW) * density) + 1)
    peak = np.exp(knots)

    def log_term(j: Array, peak: Array) -> Array:
        return log_poisson(j, peak) + log_poisson(alpha * j, alpha * peak) + np.log(alpha * j)

    largest = log_term(np.maximum(np.round(peak), 1), peak)

    def term(j: Array, rows: IntArray) -> Array:
        return np.exp(log_term(j, peak[rows]) - largest[rows])

    total = sum_around(term, peak, alpha)
    mean_count = sum_around(lambda j, rows: j * term(j, rows), peak, alpha) / total
    saddlepoint = 0.5 * (np.log(alpha / (1 + alpha)) + knots) - HALF_LOG_2PI
    values = largest + np.log(total) - saddlepoint
    slopes = (1 + alpha) * (mean_count - peak) - 0.5
    return density, CubicHermiteSpline(knots, values, slopes).c
