"""The lognormal family."""

from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, unit_moments
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._special import HALF_LOG_2PI
from cgbm_lgb.distributions._support import POSITIVE


class LogNormal(Family):
    """The lognormal family, for claim amounts.

    ``log Y`` is normal with mean ``log(median)`` and standard deviation ``sigma``. The mean of Y is
    ``median exp(sigma^2 / 2)``.

    :Support: ``y > 0``
    :Links: ``median`` log, ``sigma`` log
    :Exposure: not accepted

    Examples
    --------
    >>> from cgbm_lgb.distributions import LogNormal
    >>> dist = LogNormal().distribution(median=1000, sigma=1)
    >>> dist.mean().round(1)
    array([1648.7])
    """

    name = "lognormal"
    links = {"median": LOG, "sigma": LOG}
    spreads = {"sigma": 1}
    support = POSITIVE

    def logpdf(self, y: Array, median: Array, sigma: Array) -> Array:
        return -0.5 * (np.log(y / median) / sigma) ** 2 - np.log(sigma * y) - HALF_LOG_2PI

    def gradient(self, parameter: str, y: Array, median: Array, sigma: Array) -> Gradient:
        z = np.log(y / median) / sigma
        if parameter == "median":
            return -z / sigma, 1 / sigma**2
        return 1 - z * z, np.full_like(y, 2.0)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean, variance = unit_moments(np.log(y), exposure, weight)
        return {"median": np.exp(mean), "sigma": np.sqrt(variance)}

    def scipy(self, median: Array, sigma: Array) -> Any:
        return stats.lognorm(sigma, scale=median)

    def mean_directions(self) -> dict[str, int | None]:
        return {"median": 1, "sigma": 1}

    def mean(self, median: Array, sigma: Array) -> Array:
        return median * np.exp(sigma**2 / 2)

    def var(self, median: Array, sigma: Array) -> Array:
        return self.mean(median, sigma) ** 2 * np.expm1(sigma**2)

    def log_moment_below(self, x: Array, order: int, median: Array, sigma: Array) -> Array:
        """The log partial moment ``log E[Y^order; Y <= x]``, finite where the whole overflows.

        Parameters
        ----------
        x : ndarray
            The limit for each row.
        order : int
            0, 1 or 2.
        median, sigma : ndarray
            The parameters.

        Returns
        -------
        ndarray
        """
        below = special.log_ndtr(np.log(x / median) / sigma - order * sigma)
        return below + order * (np.log(median) + order * sigma**2 / 2) if order else below

    def logsf(self, y: Array, median: Array, sigma: Array) -> Array:
        return special.log_ndtr(np.log(median / y) / sigma)

    def tail_gradient(
        self, parameter: str, x: Array, upper: bool, median: Array, sigma: Array
    ) -> Array:
        sign, z = 1 if upper else -1, np.log(x / median) / sigma
        hazard = -sign * np.sqrt(2 / np.pi) / special.erfcx(z * (sign / np.sqrt(2)))
        return hazard / sigma if parameter == "median" else hazard * z

    def limited_mean(self, x: Array, **values: Array) -> Array:
        return np.exp(self.log_moment_below(x, 1, **values)) + x * np.exp(self.logsf(x, **values))

    def limited_square(self, x: Array, **values: Array) -> Array:
        return np.exp(self.log_moment_below(x, 2, **values)) + x * x * self.sf(x, **values)

    def excess(self, x: Array, median: Array, sigma: Array) -> Array:
        z = np.log(x / median) / sigma
        return self.mean(median, sigma) * special.ndtr(sigma - z) - x * special.ndtr(-z)

    def mean_of_minimum(self, median: Array, sigma: Array) -> Array:
        return median * np.exp(sigma**2 / 4) * special.erfcx(sigma / 2)
