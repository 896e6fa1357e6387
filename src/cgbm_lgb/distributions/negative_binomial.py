"""The negative binomial family."""

from typing import Any

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused_if_at_hand
from cgbm_lgb.distributions._counts import CountFamily, guess_mean_and_size
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._special import beta_cdf, digamma_gap, log1p, stirling_error


class NegativeBinomial(CountFamily):
    """The negative binomial family, for overdispersed counts: a Poisson with a gamma rate.

    At exposure ``w``, the mean is ``w mean`` and the variance ``w mean (1 + mean / size)``. It
    tends to the Poisson as ``size`` grows, and every formula here stays accurate on the way.

    :Support: 0, 1, 2, ...
    :Links: ``mean`` log, ``size`` log
    :Exposure: y is the total of ``w`` independent units

    Examples
    --------
    >>> from cgbm_lgb.distributions import NegativeBinomial
    >>> dist = NegativeBinomial().distribution(mean=0.2, size=2)
    >>> dist.var()
    array([0.22])
    """

    name = "negative_binomial"
    links = {"mean": LOG, "size": LOG}
    exposure_powers = {"mean": 1, "size": 1}
    balances = True

    def logpdf(self, y: Array, mean: Array, size: Array) -> Array:
        result = y * np.log(mean) - (size + y) * np.log1p(mean / size)
        # The gamma functions cancel on rows with at most one claim, which are nearly all rows.
        several = np.flatnonzero(y > 1)
        k, r = y[several], size[several]
        before, after = stirling_error(np.array([r, r + k]))
        log_rising = (r + k - 0.5) * np.log1p(k / r) - k + after - before
        result[several] += log_rising - special.gammaln(k + 1)
        return result

    def gradient(self, parameter: str, y: Array, mean: Array, size: Array) -> tuple[Array, Array]:
        if parameter == "mean":
            return _mean_gradient(y, mean, size), _mean_information(mean, size)
        gradient = _size_gradient(y, mean, size, np.log1p(mean / size))
        several = np.flatnonzero(y > 1)
        k, r = y[several], size[several]
        before, after = digamma_gap(np.array([r, r + k]))
        gradient[several] += k - r * (np.log1p(k / r) + before - after)
        return gradient, _size_information(mean, size)

    def at_zero(self, parameter: str, mean: Array, size: Array) -> tuple[Array, Array, Array]:
        """``-logpdf`` and ``gradient`` at ``y = 0``, for the zero-inflated family.

        Parameters
        ----------
        parameter : str
            The parameter to differentiate by.
        mean, size : ndarray
            The parameters.

        Returns
        -------
        loss, gradient, information : ndarray
        """
        if parameter == "mean":
            slope = _mean_information(mean, size)
            return size * np.log1p(mean / size), slope, slope
        logs = np.log1p(mean / size)
        slope = _size_gradient(np.zeros_like(mean), mean, size, logs)
        return size * logs, slope, _size_information(mean, size)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        return guess_mean_and_size(y, exposure, weight)

    def var(self, mean: Array, size: Array) -> Array:
        return mean * (1 + mean / size)

    def cdf(self, y: Array, mean: Array, size: Array) -> Array:
        return beta_cdf(size, np.floor(y) + 1, size, mean)

    def sf(self, y: Array, mean: Array, size: Array) -> Array:
        return beta_cdf(np.floor(y) + 1, size, mean, size)

    def sample(self, rng: np.random.Generator, mean: Array, size: Array) -> Array:
        return rng.poisson(rng.gamma(size, mean / size)).astype(float)

    def excess(self, x: Array, mean: Array, size: Array) -> Array:
        beyond = np.where(x < 1, 1, beta_cdf(np.floor(x), size + 1, mean, size))
        return mean * beyond - x * self.sf(x, mean, size)

    def log_pgf(self, d: Any, mean: Array, size: Array) -> Any:
        return -size * log1p(mean / size * d)


@fused_if_at_hand
def _mean_gradient(y: Array, mean: Array, size: Array) -> Array:
    return (mean - y) * (size / (size + mean))


@fused_if_at_hand
def _mean_information(mean: Array, size: Array) -> Array:
    return mean * (size / (size + mean))


@fused_if_at_hand
def _size_gradient(y: Array, mean: Array, size: Array, logs: Array) -> Array:
    """The gradient without the gamma functions, given ``log(1 + mean / size)``."""
    return size * logs - (size + y) * (mean / (mean + size))


@fused_if_at_hand
def _size_information(mean: Array, size: Array) -> Array:
    """The information is an infinite series. This is its limit for a small mean or a large size."""
    q = mean / (mean + size)
    return q * q * size / (2 * size + 2)
