"""The Poisson family."""

from typing import Any

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import unit_moments
from cgbm_lgb.distributions._counts import CountFamily
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._support import NON_NEGATIVE


class Poisson(CountFamily):
    """The Poisson family, for counts.

    At exposure ``w``, mean and variance are both ``w mean``. It can be fitted to fractions too,
    since frequencies weighted by their exposure have the same likelihood as the counts, up to a
    constant.

    :Support: 0, 1, 2, ...
    :Links: ``mean`` log
    :Exposure: y is the total of ``w`` independent units

    Examples
    --------
    >>> from cgbm_lgb.distributions import Poisson
    >>> dist = Poisson().distribution(mean=0.2, exposure=0.5)
    >>> dist.cdf(0).round(4)
    array([0.9048])
    """

    name = "poisson"
    links = {"mean": LOG}
    support = NON_NEGATIVE
    exposure_powers = {"mean": 1}
    balances = True

    def logpdf(self, y: Array, mean: Array) -> Array:
        result = y * np.log(mean) - mean
        claims = np.flatnonzero(y > 0)
        result[claims] -= special.gammaln(y[claims] + 1)
        return result

    def gradient(self, parameter: str, y: Array, mean: Array) -> tuple[Array, Array]:
        return mean - y, mean

    def at_zero(self, parameter: str, mean: Array) -> tuple[Array, Array, Array]:
        """``-logpdf`` and ``gradient`` at ``y = 0``, for the zero-inflated family.

        Parameters
        ----------
        parameter : str
            The parameter to differentiate by.
        mean : ndarray
            The parameters.

        Returns
        -------
        loss, gradient, information : ndarray
        """
        return mean, mean, mean

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        return {"mean": unit_moments(y, exposure, weight)[0]}

    def var(self, mean: Array) -> Array:
        return mean

    def cdf(self, y: Array, mean: Array) -> Array:
        return special.gammaincc(np.floor(y) + 1, mean)

    def sf(self, y: Array, mean: Array) -> Array:
        return special.gammainc(np.floor(y) + 1, mean)

    def sample(self, rng: np.random.Generator, mean: Array) -> Array:
        return rng.poisson(mean).astype(float)

    def excess(self, x: Array, mean: Array) -> Array:
        return mean * np.where(x < 1, 1, self.sf(x - 1, mean)) - x * self.sf(x, mean)

    def log_pgf(self, d: Any, mean: Array) -> Any:
        return -mean * d

    def mean_of_minimum(self, mean: Array) -> Array:
        closed_form = mean * (1 - special.i0e(2 * mean) - special.i1e(2 * mean))
        return np.where(
            mean < 1e-3, sum(self.sf(k + 0 * mean, mean) ** 2 for k in range(3)), closed_form
        )
