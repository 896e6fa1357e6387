"""The normal family."""

from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused_if_at_hand
from cgbm_lgb.distributions._base import Family, unit_moments
from cgbm_lgb.distributions._links import IDENTITY, LOG
from cgbm_lgb.distributions._special import HALF_LOG_2PI


class Normal(Family):
    """The normal family.

    At exposure ``w``, the mean is ``w mean`` and the variance ``w sigma^2``.

    :Support: any real number
    :Links: ``mean`` identity, ``sigma`` log
    :Exposure: y is the total of ``w`` independent units

    Examples
    --------
    >>> from cgbm_lgb.distributions import Normal
    >>> dist = Normal().distribution(mean=1, sigma=3, exposure=4)
    >>> dist.mean(), dist.std()
    (array([4.]), array([6.]))
    """

    name = "normal"
    links = {"mean": IDENTITY, "sigma": LOG}
    spreads = {"sigma": 1}
    exposure_powers = {"mean": 1, "sigma": 0.5}
    balances = True

    def logpdf(self, y: Array, mean: Array, sigma: Array) -> Array:
        return -0.5 * ((y - mean) / sigma) ** 2 - np.log(sigma) - HALF_LOG_2PI

    def gradient(self, parameter: str, y: Array, mean: Array, sigma: Array) -> tuple[Array, Array]:
        if parameter == "mean":
            precision = _precision(sigma)
            return _mean_gradient(y, mean, precision), precision
        return _sigma_gradient(y, mean, sigma), np.full_like(y, 2.0)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean, variance = unit_moments(y, exposure, weight)
        return {"mean": mean, "sigma": np.sqrt(variance)}

    def scipy(self, mean: Array, sigma: Array) -> Any:
        return stats.norm(mean, sigma)

    def var(self, mean: Array, sigma: Array) -> Array:
        return sigma**2

    def logsf(self, y: Array, mean: Array, sigma: Array) -> Array:
        return special.log_ndtr((mean - y) / sigma)

    def sample(self, rng: np.random.Generator, mean: Array, sigma: Array) -> Array:
        return rng.normal(mean, sigma)

    def limited_mean(self, x: Array, mean: Array, sigma: Array) -> Array:
        return np.minimum(x, mean) - sigma * _standard_excess(np.abs(x - mean) / sigma)

    def excess(self, x: Array, mean: Array, sigma: Array) -> Array:
        return sigma * _standard_excess((x - mean) / sigma)

    def mean_of_minimum(self, mean: Array, sigma: Array) -> Array:
        return mean - sigma / np.sqrt(np.pi)


@fused_if_at_hand
def _precision(sigma: Array) -> Array:
    return 1 / (sigma * sigma)


@fused_if_at_hand
def _mean_gradient(y: Array, mean: Array, precision: Array) -> Array:
    return (mean - y) * precision


@fused_if_at_hand
def _sigma_gradient(y: Array, mean: Array, sigma: Array) -> Array:
    z = (y - mean) / sigma
    return 1 - z * z


def _standard_excess(z: Array) -> Array:
    return np.exp(-0.5 * z * z - HALF_LOG_2PI) - z * special.ndtr(-z)
