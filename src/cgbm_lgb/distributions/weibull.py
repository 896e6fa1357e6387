"""The Weibull family."""

from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, unit_moments
from cgbm_lgb.distributions._gamma_tails import log_gamma_tail
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._support import POSITIVE


class Weibull(Family):
    """The Weibull family, for claim amounts and durations.

    The survival function is ``exp(-(y / scale)^shape)``, and the mean
    ``scale Gamma(1 + 1 / shape)``.

    :Support: ``y > 0``
    :Links: ``scale`` log, ``shape`` log
    :Exposure: not accepted

    Examples
    --------
    >>> from cgbm_lgb.distributions import Weibull
    >>> dist = Weibull().distribution(scale=1000, shape=0.5)
    >>> dist.mean()
    array([2000.])
    """

    name = "weibull"
    links = {"scale": LOG, "shape": LOG}
    spreads = {"shape": -1}
    support = POSITIVE

    def logpdf(self, y: Array, scale: Array, shape: Array) -> Array:
        log_hazard, hazard = _cumulative_hazard(y, scale, shape)
        return np.log(shape / y) + log_hazard - hazard

    def gradient(self, parameter: str, y: Array, scale: Array, shape: Array) -> Gradient:
        log_hazard, hazard = _cumulative_hazard(y, scale, shape)
        if parameter == "scale":
            return shape * (1 - hazard), shape**2
        information = np.pi**2 / 6 + (1 - np.euler_gamma) ** 2
        return log_hazard * (hazard - 1) - 1, np.full_like(y, information)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean, variance = unit_moments(np.log(y), exposure, weight)
        shape = np.pi / np.sqrt(6 * variance)
        return {"scale": np.exp(mean + np.euler_gamma / shape), "shape": shape}

    def scipy(self, scale: Array, shape: Array) -> Any:
        return stats.weibull_min(shape, scale=scale)

    def mean_directions(self) -> dict[str, int | None]:
        # The mean is smallest at a shape of 2.17.
        return {"scale": 1, "shape": None}

    def mean(self, scale: Array, shape: Array) -> Array:
        return scale * special.gamma(1 + 1 / shape)

    def var(self, scale: Array, shape: Array) -> Array:
        log_ratio = special.gammaln(1 + 2 / shape) - 2 * special.gammaln(1 + 1 / shape)
        return self.mean(scale, shape) ** 2 * np.expm1(log_ratio)

    def logsf(self, y: Array, scale: Array, shape: Array) -> Array:
        return -_cumulative_hazard(y, scale, shape)[1]

    def limited_mean(self, x: Array, scale: Array, shape: Array) -> Array:
        hazard = _cumulative_hazard(x, scale, shape)[1]
        log_below = special.gammaln(1 + 1 / shape) + log_gamma_tail(1 + 1 / shape, hazard, False)
        return scale * np.exp(log_below) + x * np.exp(-hazard)

    def excess(self, x: Array, scale: Array, shape: Array) -> Array:
        hazard = _cumulative_hazard(x, scale, shape)[1]
        above = special.gammaincc(1 + 1 / shape, hazard)
        return self.mean(scale, shape) * above - x * np.exp(-hazard)

    def mean_of_minimum(self, scale: Array, shape: Array) -> Array:
        return scale * np.exp(special.gammaln(1 + 1 / shape) - np.log(2) / shape)


def _cumulative_hazard(y: Array, scale: Array, shape: Array) -> tuple[Array, Array]:
    """Its log, and itself, held where the survival function has long been 0."""
    log_hazard = shape * np.log(y / scale)
    return log_hazard, np.exp(np.minimum(log_hazard, 300))
