"""The beta prime family."""

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused
from cgbm_lgb.distributions._base import Family, Gradient, unit_moments
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._special import beta_cdf, digamma_difference, gamma_information
from cgbm_lgb.distributions._support import POSITIVE
from cgbm_lgb.distributions.beta import duplication, log_beta_kernel


class BetaPrime(Family):
    """The beta prime family, for amounts with a Pareto-like tail.

    ``Y / (1 + Y)`` is beta with shapes ``mean (1 + precision)`` and ``precision + 2``, so the
    variance is ``mean (1 + mean) / precision``. There is no scale parameter, so unlike the other
    families this one depends on the unit of y.

    :Support: ``y > 0``
    :Links: ``mean`` log, ``precision`` log
    :Exposure: not accepted

    Examples
    --------
    >>> from cgbm_lgb.distributions import BetaPrime
    >>> dist = BetaPrime().distribution(mean=2, precision=3)
    >>> dist.var()
    array([2.])
    """

    name = "beta_prime"
    links = {"mean": LOG, "precision": LOG}
    spreads = {"precision": -0.5}
    support = POSITIVE

    def logpdf(self, y: Array, mean: Array, precision: Array) -> Array:
        return log_beta_kernel(*_shapes(mean, precision), y / (1 + y), 1 / (1 + y)) - np.log(y)

    def gradient(self, parameter: str, y: Array, mean: Array, precision: Array) -> Gradient:
        a, b = _shapes(mean, precision)
        n = a + b
        in_a = digamma_difference(np.log(_shifted_ratio(a, n, y)), a, n)
        if parameter == "mean":
            return a * in_a, _mean_information(a, b)
        in_b = digamma_difference(np.log(_shifted_ratio(b, n, 1 / y)), b, n)
        return precision * (mean * in_a + in_b), _precision_information(a, b, mean, precision)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean, variance = unit_moments(y, exposure, weight)
        return {"mean": mean, "precision": mean * (1 + mean) / variance}

    def var(self, mean: Array, precision: Array) -> Array:
        return mean * (1 + mean) / precision

    def cdf(self, y: Array, mean: Array, precision: Array) -> Array:
        return beta_cdf(*_shapes(mean, precision), y, np.ones_like(y))

    def sf(self, y: Array, mean: Array, precision: Array) -> Array:
        a, b = _shapes(mean, precision)
        return beta_cdf(b, a, np.ones_like(y), y)

    def ppf(self, q: Array, mean: Array, precision: Array) -> Array:
        a, b = _shapes(mean, precision)
        return special.betaincinv(a, b, q) / special.betainccinv(b, a, q)

    def limited_mean(self, x: Array, mean: Array, precision: Array) -> Array:
        a, b = _shapes(mean, precision)
        return mean * beta_cdf(a + 1, b - 1, x, np.ones_like(x)) + x * self.sf(x, mean, precision)

    def excess(self, x: Array, mean: Array, precision: Array) -> Array:
        a, b = _shapes(mean, precision)
        return mean * beta_cdf(b - 1, a + 1, np.ones_like(x), x) - x * self.sf(x, mean, precision)

    def mean_of_minimum(self, mean: Array, precision: Array) -> Array:
        a, b = _shapes(mean, precision)
        return mean - 2 * duplication(a, b) * (2 * a + 2 * b - 1) / ((2 * b - 1) * (b - 1))


def _shapes(mean: Array, precision: Array) -> tuple[Array, Array]:
    return mean * (1 + precision), precision + 2


@fused
def _shifted_ratio(a: Array, n: Array, y: Array) -> Array:
    return (a + 6) * (1 + y) / ((n + 6) * y)


@fused
def _mean_information(a: Array, b: Array) -> Array:
    share = a / (a + b)
    return share * (b - share * gamma_information(a + b)) + gamma_information(a)


@fused
def _precision_information(a: Array, b: Array, mean: Array, precision: Array) -> Array:
    # Each trigamma(x) is 1 / x + gamma_information(x) / x^2. The first parts nearly cancel.
    u, v, w = mean / a, 1 / b, 1 / (a + b)
    own = u * u * gamma_information(a) + v * v * gamma_information(b)
    return precision**2 * (u * v * w * mean + own - (w + mean * w) ** 2 * gamma_information(a + b))
