"""Student's t family."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, weighted_quantile
from cgbm_lgb.distributions._links import IDENTITY, LOG
from cgbm_lgb.distributions._special import HALF_LOG_2PI, digamma_gap, stirling_error


class StudentT(Family):
    """Student's t family, for a real response with power tails.

    ``(Y - location) / scale`` is Student's t with ``df`` degrees of freedom. The mean needs ``df``
    above 1. The variance is ``scale^2 df / (df - 2)``, and needs ``df`` above 2.

    :Support: any real number
    :Links: ``location`` identity, ``scale`` log, ``df`` log
    :Exposure: not accepted

    Examples
    --------
    >>> from cgbm_lgb.distributions import StudentT
    >>> dist = StudentT().distribution(location=0, scale=1, df=4)
    >>> dist.var()
    array([2.])
    """

    name = "student_t"
    links = {"location": IDENTITY, "scale": LOG, "df": LOG}
    spreads = {"scale": 1}
    heavy_tailed = True
    tail_parameters = ("df",)

    def logpdf(self, y: Array, location: Array, scale: Array, df: Array) -> Array:
        square = ((y - location) / scale) ** 2
        return _log_peak(df) - (df + 1) / 2 * np.log1p(square / df) - np.log(scale)

    def gradient(
        self, parameter: str, y: Array, location: Array, scale: Array, df: Array
    ) -> Gradient:
        z = (y - location) / scale
        square = z * z
        weight = (df + 1) / (df + square)
        if parameter == "location":
            return -weight * z / scale, (df + 1) / ((df + 3) * scale**2)
        if parameter == "scale":
            return 1 - weight * square, 2 * df / (df + 3)
        half = df / 2
        gaps = digamma_gap(half + 0.5) - digamma_gap(half)
        gradient = half * (np.log1p((square - 1) / (df + 1)) + gaps) + (1 - weight * square) / 2
        # Within 5% of the information, whose exact form cancels at a large df.
        return gradient, 3.5 / (df * (df + 3.6) + 3.5)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        centre = weighted_quantile(y, weight, 0.5)
        spread = weighted_quantile(np.abs(y - centre), weight * (y != centre) + 1e-12, 0.5)
        return {"location": centre, "scale": 1.35 * spread, "df": 4.0}

    def scipy(self, location: Array, scale: Array, df: Array) -> Any:
        return stats.t(df, location, scale)

    def mean(self, location: Array, scale: Array, df: Array) -> Array:
        return np.where(df > 1, location, np.nan)

    def var(self, location: Array, scale: Array, df: Array) -> Array:
        return np.select([df > 2, df > 1], [scale**2 * df / (df - 2), np.inf], np.nan)

    def logsf(self, y: Array, location: Array, scale: Array, df: Array) -> Array:
        return np.log(special.stdtr(df, (location - y) / scale))

    def sample(self, rng: np.random.Generator, location: Array, scale: Array, df: Array) -> Array:
        return location + scale * rng.standard_t(df)

    def limited_mean(self, x: Array, location: Array, scale: Array, df: Array) -> Array:
        beyond = self.excess(np.abs(x - location), 0 * location, scale, df)
        return np.minimum(x, location) - beyond

    def excess(self, x: Array, location: Array, scale: Array, df: Array) -> Array:
        return np.where(df > 1, scale * _excess((x - location) / scale, df), np.inf)

    def layer(self, x: Array, top: Array, location: Array, scale: Array, df: Array) -> Array:
        low, high = (x - location) / scale, (top - location) / scale
        return scale * _across_cauchy(lambda df: _excess(low, df) - _excess(high, df), df)

    def crps(self, y: Array, location: Array, scale: Array, df: Array) -> Array:
        z = np.abs(y - location) / scale

        def standard(df: Array) -> Array:
            log_ratio = 2 * _log_peak(df) - _log_peak(2 * df - 1)
            half_difference = 2 * np.exp(log_ratio) * df / (df - 1) * np.sqrt(df / (2 * df - 1))
            return z + 2 * _excess(z, df) - half_difference

        return np.where(df > 0.5, scale * _across_cauchy(standard, df), np.inf)


def _log_peak(df: Array) -> Array:
    """The standard log-density at 0."""
    half = df / 2
    errors = stirling_error(half + 0.5) - stirling_error(half)
    return half * np.log1p(1 / df) - 0.5 + errors - HALF_LOG_2PI


def _excess(z: Array, df: Array) -> Array:
    """``E[max(T - z, 0)]`` for ``df`` above 1. Below 1, it is still an antiderivative of -sf."""
    power = np.exp(_log_peak(df) - (df - 1) / 2 * np.log1p(z * z / df))
    return df / (df - 1) * power - z * special.stdtr(df, -z)


def _across_cauchy(function: Callable[[Array], Array], df: Array) -> Array:
    """Evaluate a formula that is 0 / 0 at ``df = 1``, by interpolating over that point."""
    gap = 1e-5
    near = np.abs(df - 1) < gap
    result = function(np.where(near, 1 - gap, df))
    if near.any():
        above = function(np.where(near, 1 + gap, df))
        result = np.where(near, result + (above - result) * (df - 1 + gap) / (2 * gap), result)
    return result
