"""The Laplace family."""

from typing import Any

import numpy as np
from scipy import stats

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, weighted_quantile
from cgbm_lgb.distributions._links import IDENTITY, LOG


class Laplace(Family):
    """The Laplace family, for a real response with exponential tails.

    The density is ``exp(-abs(y - location) / scale) / (2 scale)``. ``location`` is both the median
    and the mean.

    :Support: any real number
    :Links: ``location`` identity, ``scale`` log
    :Exposure: not accepted

    Examples
    --------
    >>> from cgbm_lgb.distributions import Laplace
    >>> dist = Laplace().distribution(location=0, scale=3)
    >>> dist.var()
    array([18.])
    """

    name = "laplace"
    links = {"location": IDENTITY, "scale": LOG}
    spreads = {"scale": 1}
    balances = True

    def logpdf(self, y: Array, location: Array, scale: Array) -> Array:
        return -np.abs(y - location) / scale - np.log(2 * scale)

    def gradient(self, parameter: str, y: Array, location: Array, scale: Array) -> Gradient:
        if parameter == "location":
            return np.sign(location - y) / scale, 1 / scale**2
        return 1 - np.abs(y - location) / scale, np.ones_like(y)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        median = weighted_quantile(y, weight, 0.5)
        return {"location": median, "scale": np.average(np.abs(y - median), weights=weight)}

    def scipy(self, location: Array, scale: Array) -> Any:
        return stats.laplace(location, scale)

    def mean(self, location: Array, scale: Array) -> Array:
        return location

    def var(self, location: Array, scale: Array) -> Array:
        return 2 * scale**2

    def logsf(self, y: Array, location: Array, scale: Array) -> Array:
        z = (y - location) / scale
        return np.where(z > 0, -z - np.log(2), np.log1p(-np.exp(-np.abs(z)) / 2))

    def limited_mean(self, x: Array, location: Array, scale: Array) -> Array:
        return np.minimum(x, location) - scale / 2 * np.exp(-np.abs(x - location) / scale)

    def excess(self, x: Array, location: Array, scale: Array) -> Array:
        return np.maximum(location - x, 0) + scale / 2 * np.exp(-np.abs(x - location) / scale)

    def mean_of_minimum(self, location: Array, scale: Array) -> Array:
        return location - 0.75 * scale
