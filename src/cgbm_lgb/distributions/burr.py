"""The Burr family."""

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused
from cgbm_lgb.distributions._base import Family, Gradient, unit_moments
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._numerics import take
from cgbm_lgb.distributions._special import beta_cdf, digamma_rest, gamma_information, softplus
from cgbm_lgb.distributions._support import POSITIVE


class Burr(Family):
    """The Burr type XII family, for claim amounts with a power tail.

    The survival function is ``(1 + (y / scale)^shape)^-tail``. Moments exist below the order
    ``shape * tail``.

    :Support: ``y > 0``
    :Links: ``scale`` log, ``shape`` log, ``tail`` log
    :Exposure: not accepted

    Examples
    --------
    >>> from cgbm_lgb.distributions import Burr
    >>> dist = Burr().distribution(scale=1000, shape=2, tail=1)
    >>> dist.sf(3000)
    array([0.1])
    """

    name = "burr"
    links = {"scale": LOG, "shape": LOG, "tail": LOG}
    spreads = {"shape": -1}
    heavy_tailed = True
    support = POSITIVE
    tail_parameters = ("shape", "tail")

    def logpdf(self, y: Array, scale: Array, shape: Array, tail: Array) -> Array:
        logit = shape * np.log(y / scale)
        return np.log(shape * tail / y) - softplus(-logit) - tail * softplus(logit)

    def gradient(
        self, parameter: str, y: Array, scale: Array, shape: Array, tail: Array
    ) -> Gradient:
        logit = shape * np.log(y / scale)
        if parameter == "tail":
            return tail * softplus(logit) - 1, np.ones_like(y)
        score = 1 - (tail + 1) / (1 + np.exp(-logit))
        if parameter == "scale":
            return shape * score, shape**2 * tail / (tail + 2)
        return -1 - logit * score, _shape_information(tail, np.log(tail + 7))

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean, variance = unit_moments(np.log(y), exposure, weight)
        return {"scale": np.exp(mean), "shape": np.pi / np.sqrt(3 * variance), "tail": 1.0}

    def mean_directions(self) -> dict[str, int | None]:
        return {"scale": 1, "shape": None, "tail": -1}

    def mean(self, scale: Array, shape: Array, tail: Array) -> Array:
        return scale * np.exp(_log_moment(1 / shape, tail))

    def var(self, scale: Array, shape: Array, tail: Array) -> Array:
        log_ratio = _log_moment(2 / shape, tail) - 2 * _log_moment(1 / shape, tail)
        variance = self.mean(scale, shape, tail) ** 2 * np.expm1(log_ratio)
        return np.where(shape * tail > 2, variance, np.inf)

    def logsf(self, y: Array, scale: Array, shape: Array, tail: Array) -> Array:
        return -tail * softplus(shape * np.log(y / scale))

    def cdf(self, y: Array, **values: Array) -> Array:
        return -np.expm1(self.logsf(y, **values))

    def sf(self, y: Array, **values: Array) -> Array:
        return np.exp(self.logsf(y, **values))

    def ppf(self, q: Array, **values: Array) -> Array:
        return _at_hazard(-np.log1p(-q), **values)

    def isf(self, q: Array, **values: Array) -> Array:
        return _at_hazard(-np.log(q), **values)

    def limited_mean(self, x: Array, **values: Array) -> Array:
        result = self.mean(**values) * _biased_tail(x, False, **values) + x * self.sf(x, **values)
        heavy = np.flatnonzero(values["shape"] * values["tail"] < 1.001)
        if heavy.size:
            result[heavy] = super().limited_mean(x[heavy], **take(values, heavy))
        return result

    def excess(self, x: Array, **values: Array) -> Array:
        mean = self.mean(**values)
        finite = mean * _biased_tail(x, True, **values) - x * self.sf(x, **values)
        return np.where(mean < np.inf, finite, np.inf)

    def mean_of_minimum(self, scale: Array, shape: Array, tail: Array) -> Array:
        return self.mean(scale, shape, 2 * tail)


@fused
def _shape_information(tail: Array, log_shifted: Array) -> Array:
    """It rests on the second moment of the logit of a beta(2, tail + 1) variable."""
    b = tail + 1
    centre = 1 - np.euler_gamma - log_shifted + digamma_rest(b)
    variance = np.pi**2 / 6 - 1 + (b + gamma_information(b)) / (b * b)
    return 1 + tail / (tail + 2) * (centre * centre + variance)


def _log_moment(power: Array, tail: Array) -> Array:
    return np.where(tail > power, np.log(tail) + special.betaln(1 + power, tail - power), np.inf)


def _at_hazard(hazard: Array, scale: Array, shape: Array, tail: Array) -> Array:
    return scale * np.exp((hazard / tail + np.log(-np.expm1(-hazard / tail))) / shape)


def _biased_tail(x: Array, upper: bool, scale: Array, shape: Array, tail: Array) -> Array:
    """The share of the mean that comes from above ``x``, or from below it."""
    a, b = 1 + 1 / shape, tail - 1 / shape
    logit = shape * np.log(x / scale)
    odds, ones = np.exp(np.minimum(logit, 600)), np.ones_like(x)
    # Where the odds would overflow, the upper share is a power of them.
    decay = np.exp(-b * np.maximum(logit - 600, 0))
    above = beta_cdf(b, a, ones, odds) * decay
    return above if upper else np.where(logit > 600, 1 - above, beta_cdf(a, b, odds, ones))
