"""The generalised Pareto family."""

from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, weighted_quantile
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._support import NON_NEGATIVE


class GeneralizedPareto(Family):
    """The generalised Pareto family, for excesses over a threshold.

    The survival function is ``(1 + shape y / scale)^(-1 / shape)``, with ``shape > 0``. The mean is
    ``scale / (1 - shape)``. It is infinite from a shape of 1, and the variance from 1/2.

    :Support: ``y >= 0``
    :Links: ``scale`` log, ``shape`` log
    :Exposure: not accepted

    Examples
    --------
    >>> from cgbm_lgb.distributions import GeneralizedPareto
    >>> dist = GeneralizedPareto().distribution(scale=1000, shape=0.5)
    >>> dist.mean(), dist.var()
    (array([2000.]), array([inf]))
    """

    name = "generalized_pareto"
    links = {"scale": LOG, "shape": LOG}
    spreads = {"scale": 1}
    heavy_tailed = True
    support = NON_NEGATIVE
    tail_parameters = ("shape",)

    def logpdf(self, y: Array, scale: Array, shape: Array) -> Array:
        return (1 + shape) * self.logsf(y, scale, shape) - np.log(scale)

    def gradient(self, parameter: str, y: Array, scale: Array, shape: Array) -> Gradient:
        score = (1 + shape) * y / (scale + shape * y)
        if parameter == "scale":
            return 1 - score, 1 / (1 + 2 * shape)
        return score + self.logsf(y, scale, shape), 2 * shape**2 / ((1 + shape) * (1 + 2 * shape))

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        return {"scale": 1.2 * weighted_quantile(y, weight * (y > 0) + 1e-12, 0.5), "shape": 0.5}

    def scipy(self, scale: Array, shape: Array) -> Any:
        return stats.genpareto(shape, scale=scale)

    def mean_directions(self) -> dict[str, int | None]:
        return {"scale": 1, "shape": 1}

    def mean(self, scale: Array, shape: Array) -> Array:
        return np.where(shape < 1, scale / (1 - shape), np.inf)

    def var(self, scale: Array, shape: Array) -> Array:
        return np.where(shape < 0.5, self.mean(scale, shape) ** 2 / (1 - 2 * shape), np.inf)

    def logsf(self, y: Array, scale: Array, shape: Array) -> Array:
        return -np.log1p(shape * y / scale) / shape

    def limited_mean(self, x: Array, scale: Array, shape: Array) -> Array:
        hazard = -self.logsf(x, scale, shape)
        return scale * hazard * special.exprel((shape - 1) * hazard)

    def limited_square(self, x: Array, scale: Array, shape: Array) -> Array:
        # Two forms of one integral, which lose their digits at the shapes 1/2 and 0.
        hazard, first = -self.logsf(x, scale, shape), self.limited_mean(x, scale, shape)
        light = (scale * first - x * (scale + shape * x) * np.exp(-hazard)) / (1 - 2 * shape)
        heavy = scale * (scale * hazard * special.exprel((2 * shape - 1) * hazard) - first) / shape
        return 2 * np.where(shape < 0.25, light, heavy)

    def excess(self, x: Array, scale: Array, shape: Array) -> Array:
        return self.mean(scale, shape) * np.exp((1 - shape) * self.logsf(x, scale, shape))

    def mean_of_minimum(self, scale: Array, shape: Array) -> Array:
        return self.mean(scale / 2, shape / 2)
