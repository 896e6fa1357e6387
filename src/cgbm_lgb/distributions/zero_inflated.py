"""The zero-inflated Poisson and negative binomial families."""

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.jit import fused
from cgbm_lgb.distributions._base import Gradient, share
from cgbm_lgb.distributions._links import LOG, LOGIT
from cgbm_lgb.distributions._numerics import take
from cgbm_lgb.distributions._zero_modified import ZeroModifiedCount
from cgbm_lgb.distributions.negative_binomial import NegativeBinomial
from cgbm_lgb.distributions.poisson import Poisson


class ZeroInflated(ZeroModifiedCount):
    """0 with ``zero_probability``, and otherwise a count from the base family.

    ``mean`` is that of the whole response. The exposure scales the count part.
    """

    base: Poisson | NegativeBinomial

    def parts(self, zero_probability: Array, **values: Array) -> tuple[Array, dict[str, Array]]:
        factor = 1 - zero_probability
        return factor, values | {"mean": values["mean"] / factor}

    def logpdf(self, y: Array, **values: Array) -> Array:
        factor, base = self.parts(**values)
        counted = np.log(factor) + self.base.logpdf(y, **base)
        return np.where(y > 0, counted, np.log(values["zero_probability"] + np.exp(counted)))

    def gradient(self, parameter: str, y: Array, **values: Array) -> Gradient:
        extra = values["zero_probability"]
        factor, base = self.parts(**values)
        # The mean is held fixed, so more extra zeros mean a higher mean of the count part.
        moved = "mean" if parameter == "zero_probability" else parameter
        loss, at_zero, information = self.base.at_zero(moved, **base)
        zero = np.exp(-loss)
        counted = _counted(extra, zero)
        if parameter == "size":
            gradient, claims = counted * at_zero, np.flatnonzero(y > 0)
            gradient[claims] = self.base.gradient(moved, y[claims], **take(base, claims))[0]
            return gradient, factor * information
        gradient = _mean_gradient(y, base["mean"], counted, at_zero)
        if parameter == "mean":
            return gradient, _mean_information(extra, counted, at_zero)
        information = _zero_information(extra, counted, zero, at_zero)
        return _zero_gradient(extra, counted, gradient, y), information

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        return self.base.guess(y, exposure, weight) | {
            "zero_probability": share(y == 0, weight) / 3
        }

    def sample(self, rng: np.random.Generator, **values: Array) -> Array:
        factor, base = self.parts(**values)
        return self.base.sample(rng, **base) * (rng.random(len(factor)) < factor)


class ZeroInflatedPoisson(ZeroInflated):
    """The zero-inflated Poisson family, for counts with extra zeros.

    The count is 0 with ``zero_probability``, and otherwise Poisson with mean
    ``w mean / (1 - zero_probability)`` at exposure ``w``. So ``mean`` is that of the whole
    response.

    :Support: 0, 1, 2, ...
    :Links: ``mean`` log, ``zero_probability`` logit
    :Exposure: scales the Poisson part

    Examples
    --------
    >>> from cgbm_lgb.distributions import ZeroInflatedPoisson
    >>> dist = ZeroInflatedPoisson().distribution(mean=0.2, zero_probability=0.5)
    >>> dist.mean(), dist.var()
    (array([0.2]), array([0.24]))
    """

    name = "zero_inflated_poisson"
    base = Poisson()
    links = {"mean": LOG, "zero_probability": LOGIT}
    exposure_powers = {"mean": 1}


class ZeroInflatedNegativeBinomial(ZeroInflated):
    """The zero-inflated negative binomial family, for overdispersed counts with extra zeros.

    The count is 0 with ``zero_probability``, and otherwise negative binomial with mean
    ``w mean / (1 - zero_probability)`` and size ``w size`` at exposure ``w``. So ``mean`` is that
    of the whole response.

    :Support: 0, 1, 2, ...
    :Links: ``mean`` log, ``size`` log, ``zero_probability`` logit
    :Exposure: scales the mean and the size of the negative binomial part

    Examples
    --------
    >>> from cgbm_lgb.distributions import ZeroInflatedNegativeBinomial
    >>> dist = ZeroInflatedNegativeBinomial().distribution(mean=1, size=2, zero_probability=0.5)
    >>> dist.cdf(0)
    array([0.625])
    """

    name = "zero_inflated_negative_binomial"
    base = NegativeBinomial()
    links = {"mean": LOG, "size": LOG, "zero_probability": LOGIT}
    exposure_powers = {"mean": 1, "size": 1}


# Below, ``zero`` is the count part's chance of 0, and ``slope`` its gradient there. For the mean,
# that is also its information.


@fused
def _counted(extra: Array, zero: Array) -> Array:
    """The chance that a 0 came from the count part."""
    return (1 - extra) * zero / (extra + (1 - extra) * zero)


@fused
def _mean_gradient(y: Array, mean: Array, counted: Array, slope: Array) -> Array:
    return slope * ((y == 0) * counted + (y > 0) * (1 - y / mean))


@fused
def _mean_information(extra: Array, counted: Array, slope: Array) -> Array:
    return slope * (1 - extra - extra * counted * slope)


@fused
def _zero_gradient(extra: Array, counted: Array, mean_gradient: Array, y: Array) -> Array:
    return extra * (1 + mean_gradient) - (y == 0) * (1 - counted)


@fused
def _zero_information(extra: Array, counted: Array, zero: Array, slope: Array) -> Array:
    rest = extra * (1 - extra) * np.abs(1 - zero * (1 + slope))  # Rounding could give it a sign.
    return rest * (extra * (1 + slope) + (1 - extra) * (1 - counted) * (1 - zero * (1 + slope)))
