"""The inverse Gaussian family."""

from typing import Any

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, unit_moments
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._numerics import half_mean_difference, positive_quantile
from cgbm_lgb.distributions._special import HALF_LOG_2PI
from cgbm_lgb.distributions._support import POSITIVE


class InverseGaussian(Family):
    """The inverse Gaussian family, for claim amounts with a longer tail than the gamma's.

    For ``w`` claims, the mean is ``w mean`` and the variance ``w mean^3 dispersion``.

    :Support: ``y > 0``
    :Links: ``mean`` log, ``dispersion`` log
    :Exposure: y is the total of ``w`` independent claims

    Examples
    --------
    >>> from cgbm_lgb.distributions import InverseGaussian
    >>> dist = InverseGaussian().distribution(mean=100, dispersion=0.04)
    >>> dist.std()
    array([200.])
    """

    name = "inverse_gaussian"
    links = {"mean": LOG, "dispersion": LOG}
    spreads = {"dispersion": 0.5}
    support = POSITIVE
    exposure_powers = {"mean": 1, "dispersion": -2}
    balances = True

    def logpdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        deviance = (y / mean - 1) ** 2 / y
        return -0.5 * (deviance / dispersion + np.log(dispersion)) - 1.5 * np.log(y) - HALF_LOG_2PI

    def gradient(self, parameter: str, y: Array, mean: Array, dispersion: Array) -> Gradient:
        if parameter == "mean":
            information = 1 / (mean * dispersion)
            return (1 - y / mean) * information, information
        return 0.5 - (y / mean - 1) ** 2 / (2 * y * dispersion), np.full_like(y, 0.5)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean = unit_moments(y, exposure, weight)[0]
        return {
            "mean": mean,
            "dispersion": np.average((y / mean - exposure) ** 2 / y, weights=weight),
        }

    def var(self, mean: Array, dispersion: Array) -> Array:
        return mean**3 * dispersion

    def cdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        z, reflected = _terms(y, mean, dispersion)
        return special.ndtr(z) + reflected * np.exp(-z * z / 2)

    def sf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        return np.exp(self.logsf(y, mean, dispersion))

    def logsf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        z, reflected = _terms(y, mean, dispersion)
        tail = np.log(np.maximum(special.erfcx(z / np.sqrt(2)) / 2 - reflected, 0)) - z * z / 2
        return np.where(z > 0, tail, np.log1p(-self.cdf(y, mean, dispersion)))

    def ppf(self, q: Array, **values: Array) -> Array:
        return positive_quantile(self.cdf, self.sf, q, values)

    def sample(self, rng: np.random.Generator, mean: Array, dispersion: Array) -> Array:
        return rng.wald(mean, 1 / dispersion)

    def limited_mean(self, x: Array, mean: Array, dispersion: Array) -> Array:
        z, reflected = _terms(x, mean, dispersion)
        correction = (mean + x) * reflected * np.exp(-z * z / 2)
        return mean * special.ndtr(z) + x * special.ndtr(-z) - correction

    def limited_square(self, x: Array, mean: Array, dispersion: Array) -> Array:
        survival = self.sf(x, mean, dispersion)
        first = self.limited_mean(x, mean, dispersion) - x * survival
        edge = 2 * x * x * np.exp(self.logpdf(x, mean, dispersion))
        below = mean**2 * (self.cdf(x, mean, dispersion) + dispersion * (first - edge))
        return below + x * x * survival

    def log_laplace(self, s: Any, mean: Array, dispersion: Array) -> Any:
        return -2 * mean * s / (1 + np.sqrt(1 + 2 * dispersion * mean**2 * s))

    def excess(self, x: Array, mean: Array, dispersion: Array) -> Array:
        z, reflected = _terms(x, mean, dispersion)
        return (mean - x) * special.ndtr(-z) + (mean + x) * reflected * np.exp(-z * z / 2)

    def mean_of_minimum(self, mean: Array, dispersion: Array) -> Array:
        return mean - half_mean_difference(
            lambda t: self.log_laplace(-1j * t, mean, dispersion),
            np.sqrt(self.var(mean, dispersion)),
        )


def _terms(y: Array, mean: Array, dispersion: Array) -> tuple[Array, Array]:
    """``z`` and ``r`` such that the cdf is ``Phi(z) + r exp(-z^2 / 2)``, without overflow."""
    root = np.sqrt(dispersion * y)
    return (y / mean - 1) / root, special.erfcx((y / mean + 1) / (root * np.sqrt(2))) / 2
