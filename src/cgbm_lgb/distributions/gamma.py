"""The gamma family."""

from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused
from cgbm_lgb.distributions._base import Family, unit_moments
from cgbm_lgb.distributions._gamma_tails import log_gamma_tail, log_gamma_tail_slope
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._special import (
    HALF_LOG_2PI,
    digamma_rest,
    gamma_information,
    log1p,
    stirling_error,
)
from cgbm_lgb.distributions._support import POSITIVE


class Gamma(Family):
    """The gamma family, for claim amounts.

    For ``w`` claims, the mean is ``w mean`` and the variance ``w mean^2 dispersion``. One claim has
    the shape ``1 / dispersion``.

    :Support: ``y > 0``
    :Links: ``mean`` log, ``dispersion`` log
    :Exposure: y is the total of ``w`` independent claims

    Examples
    --------
    >>> from cgbm_lgb.distributions import Gamma
    >>> dist = Gamma().distribution(mean=1000, dispersion=0.25, exposure=4)
    >>> dist.mean(), dist.std()
    (array([4000.]), array([1000.]))
    """

    name = "gamma"
    links = {"mean": LOG, "dispersion": LOG}
    spreads = {"dispersion": 0.5}
    support = POSITIVE
    exposure_powers = {"mean": 1, "dispersion": -1}
    balances = True

    def logpdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        shape = 1 / dispersion
        normaliser = 0.5 * np.log(shape) - HALF_LOG_2PI - stirling_error(shape)
        return normaliser - shape * _half_deviance(y, mean) - np.log(y)

    def gradient(
        self, parameter: str, y: Array, mean: Array, dispersion: Array
    ) -> tuple[Array, Array]:
        shape = 1 / dispersion
        if parameter == "mean":
            return _mean_gradient(y, mean, shape), shape
        logs = np.log(_shrunk_ratio(y, mean, shape))
        return _dispersion_gradient(y, mean, shape, logs), gamma_information(shape)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        # Unlike the variance, the deviance is not ruled by the one largest claim.
        mean = unit_moments(y, exposure, weight)[0]
        deviance = 2 * exposure * _half_deviance(y, exposure * mean)
        return {"mean": mean, "dispersion": np.average(deviance, weights=weight)}

    def scipy(self, mean: Array, dispersion: Array) -> Any:
        return stats.gamma(1 / dispersion, scale=mean * dispersion)

    def log_moment_below(self, x: Array, order: int, mean: Array, dispersion: Array) -> Array:
        """The log partial moment ``log E[Y^order; Y <= x]``, finite where the whole overflows.

        Parameters
        ----------
        x : ndarray
            The limit for each row.
        order : int
            0, 1 or 2.
        mean, dispersion : ndarray
            The parameters.

        Returns
        -------
        ndarray
        """
        whole = sum(np.log(mean * (1 + k * dispersion)) for k in range(order))
        return whole + log_gamma_tail(1 / dispersion + order, x / (mean * dispersion), False)

    def var(self, mean: Array, dispersion: Array) -> Array:
        return mean**2 * dispersion

    def sf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        return special.gammaincc(1 / dispersion, y / (mean * dispersion))

    def logsf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        return log_gamma_tail(1 / dispersion, y / (mean * dispersion), True)

    def tail_gradient(
        self, parameter: str, x: Array, upper: bool, mean: Array, dispersion: Array
    ) -> Array:
        shape = 1 / dispersion
        return log_gamma_tail_slope(shape, shape * x / mean, upper, parameter == "dispersion")

    def sample(self, rng: np.random.Generator, mean: Array, dispersion: Array) -> Array:
        # At a large dispersion a draw can round to 0, which is outside the support.
        return np.maximum(rng.gamma(1 / dispersion, mean * dispersion), np.finfo(float).tiny)

    def limited_mean(self, x: Array, **values: Array) -> Array:
        return np.exp(self.log_moment_below(x, 1, **values)) + x * np.exp(self.logsf(x, **values))

    def limited_square(self, x: Array, **values: Array) -> Array:
        return np.exp(self.log_moment_below(x, 2, **values)) + x * x * self.sf(x, **values)

    def log_laplace(self, s: Any, mean: Array, dispersion: Array) -> Any:
        return -log1p(mean * dispersion * s) / dispersion

    def excess(self, x: Array, mean: Array, dispersion: Array) -> Array:
        edge = np.where(x > 0, x * np.exp(self.logpdf(x, mean, dispersion)), 0)
        return (mean - x) * np.exp(self.logsf(x, mean, dispersion)) + mean * dispersion * edge

    def mean_of_minimum(self, mean: Array, dispersion: Array) -> Array:
        return 2 * mean * special.betainc(1 / dispersion + 1, 1 / dispersion, 0.5)


@fused
def _mean_gradient(y: Array, mean: Array, shape: Array) -> Array:
    return shape * (1 - y / mean)


@fused
def _shrunk_ratio(y: Array, mean: Array, shape: Array) -> Array:
    """The arguments of the deviance's logarithm and of digamma's, so that one serves both."""
    return np.maximum(y / mean * (shape / (shape + 6)), 5e-324)


@fused
def _dispersion_gradient(y: Array, mean: Array, shape: Array, logs: Array) -> Array:
    """``shape (log shape - digamma(shape) - half the deviance)``."""
    return shape * (digamma_rest(shape) + (1 - y / mean + logs))


def _half_deviance(y: Array, mean: Array) -> Array:
    # A tiny response over a large mean can round to 0.
    ratio = np.maximum(y / mean, 5e-324)
    return ratio - 1 - np.log(ratio)
