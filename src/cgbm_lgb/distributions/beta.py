"""The beta family."""

from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused
from cgbm_lgb.distributions._base import Family, Gradient, unit_moments
from cgbm_lgb.distributions._links import LOG, LOGIT
from cgbm_lgb.distributions._special import (
    HALF_LOG_2PI,
    digamma_difference,
    gamma_information,
    stirling_error,
)
from cgbm_lgb.distributions._support import OPEN_UNIT


class Beta(Family):
    """The beta family, for ratios.

    The shapes are ``mean precision`` and ``(1 - mean) precision``, so the variance is
    ``mean (1 - mean) / (1 + precision)``.

    :Support: ``0 < y < 1``
    :Links: ``mean`` logit, ``precision`` log
    :Exposure: not accepted

    References
    ----------
    Ferrari and Cribari-Neto (2004). Beta regression for modelling rates and proportions. Journal of
    Applied Statistics 31(7), 799-815.

    Examples
    --------
    >>> from cgbm_lgb.distributions import Beta
    >>> dist = Beta().distribution(mean=0.2, precision=3)
    >>> dist.var()
    array([0.04])
    """

    name = "beta"
    links = {"mean": LOGIT, "precision": LOG}
    spreads = {"precision": -0.5}
    support = OPEN_UNIT

    def logpdf(self, y: Array, mean: Array, precision: Array) -> Array:
        a, b = mean * precision, (1 - mean) * precision
        return log_beta_kernel(a, b, y, 1 - y) - np.log(y * (1 - y))

    def gradient(self, parameter: str, y: Array, mean: Array, precision: Array) -> Gradient:
        a, b = mean * precision, (1 - mean) * precision
        a_minus_b = digamma_difference(np.log(_shifted_odds(y, a, b)), a, b)
        if parameter == "mean":
            return mean * b * a_minus_b, _mean_information(mean, a, b)
        in_b = digamma_difference(np.log(_shifted_rest(y, b, precision)), b, precision)
        return a * a_minus_b + precision * in_b, _precision_information(a, b)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean, variance = unit_moments(y, exposure, weight)
        return {"mean": mean, "precision": mean * (1 - mean) / variance - 1}

    def scipy(self, mean: Array, precision: Array) -> Any:
        return stats.beta(mean * precision, (1 - mean) * precision)

    def var(self, mean: Array, precision: Array) -> Array:
        return mean * (1 - mean) / (1 + precision)

    def logsf(self, y: Array, mean: Array, precision: Array) -> Array:
        return np.log(special.betainc((1 - mean) * precision, mean * precision, 1 - y))

    def sample(self, rng: np.random.Generator, mean: Array, precision: Array) -> Array:
        # A draw can round to 0 or 1, which are outside the support.
        draws = rng.beta(mean * precision, (1 - mean) * precision)
        return draws.clip(np.finfo(float).tiny, np.nextafter(1, 0))

    def limited_mean(self, x: Array, mean: Array, precision: Array) -> Array:
        a, b = mean * precision, (1 - mean) * precision
        return mean * special.betainc(a + 1, b, x) + x * special.betaincc(a, b, x)

    def excess(self, x: Array, mean: Array, precision: Array) -> Array:
        a, b = mean * precision, (1 - mean) * precision
        return mean * special.betaincc(a + 1, b, x) - x * special.betaincc(a, b, x)

    def mean_of_minimum(self, mean: Array, precision: Array) -> Array:
        return mean - 2 * duplication(mean * precision, (1 - mean) * precision) / precision


# With shapes a and b, the derivative in a is digamma(a) - digamma(a + b) - log y, and likewise
# for b. Each digamma is log(x + 6) and a rest, and those logs are gathered into two.


@fused
def _shifted_odds(y: Array, a: Array, b: Array) -> Array:
    return (a + 6) * (1 - y) / ((b + 6) * y)


@fused
def _shifted_rest(y: Array, b: Array, precision: Array) -> Array:
    return (b + 6) / ((precision + 6) * (1 - y))


@fused
def _mean_information(mean: Array, a: Array, b: Array) -> Array:
    return mean * b + (1 - mean) ** 2 * gamma_information(a) + mean**2 * gamma_information(b)


@fused
def _precision_information(a: Array, b: Array) -> Array:
    return gamma_information(a) + gamma_information(b) - gamma_information(a + b)


def log_beta_kernel(a: Array, b: Array, x: Array, rest: Array) -> Array:
    """``log(x^a rest^b / B(a, b))``, where ``rest`` is ``1 - x``."""
    n = a + b
    errors = stirling_error(n) - stirling_error(a) - stirling_error(b)
    powers = a * np.log(x * n / a) + b * np.log(rest * n / b)
    return powers + 0.5 * np.log(a * b / n) - HALF_LOG_2PI + errors


def duplication(a: Array, b: Array) -> Array:
    """``B(2a, 2b) / B(a, b)^2``, on which the mean difference of two draws rests."""
    x, rest = a / (a + b), b / (a + b)
    return np.exp(2 * log_beta_kernel(a, b, x, rest) - log_beta_kernel(2 * a, 2 * b, x, rest))
