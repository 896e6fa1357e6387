"""The zero-inflated Poisson and negative binomial families."""

import numpy as np

from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions.base import Gradient, share
from cgbm_lgb.distributions.counts import CountFamily
from cgbm_lgb.distributions.links import LOG, LOGIT
from cgbm_lgb.distributions.negative_binomial import NegativeBinomial
from cgbm_lgb.distributions.numerics import (
    take,
)
from cgbm_lgb.distributions.poisson import Poisson
from cgbm_lgb.distributions.zero_modified import ZeroModified


class ZeroInflated(ZeroModified, CountFamily):
    """0 with ``zero_probability``, and otherwise a count from the base family.

    ``mean`` is that of the whole response. The exposure scales the count part.
    """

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
        zeros, claims = np.zeros_like(y), np.flatnonzero(y > 0)
        at_zero, information = self.base.gradient(moved, zeros, **base)
        at_claims = self.base.gradient(moved, y[claims], **take(base, claims))[0]
        assert information is not None
        counted_zero = factor * np.exp(self.base.logpdf(zeros, **base))
        any_zero = extra + counted_zero
        # The chance that a zero came from the count part.
        posterior = counted_zero / any_zero
        gradient = posterior * at_zero
        if parameter == "zero_probability":
            gradient = extra * (1 + gradient - 1 / any_zero)
            at_claims = extra[claims] * (1 + at_claims)
            among_claims = factor * (1 + information) - counted_zero * (1 + at_zero) ** 2
            information = extra**2 * np.maximum(among_claims, 0) + any_zero * gradient**2
        elif parameter == "mean":
            information = factor * information - extra * gradient * at_zero
        else:
            information = factor * information
        gradient[claims] = at_claims
        return gradient, information

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        return self.base.guess(y, exposure, weight) | {
            "zero_probability": share(y == 0, weight) / 3
        }

    def sample(self, rng: np.random.Generator, **values: Array) -> Array:
        factor, base = self.parts(**values)
        return self.base.sample(rng, **base) * (rng.random(len(factor)) < factor)


class ZeroInflatedPoisson(ZeroInflated):
    """Poisson counts with extra zeros."""

    name = "zero_inflated_poisson"
    base = Poisson()
    links = {"mean": LOG, "zero_probability": LOGIT}
    exposure_powers = {"mean": 1}


class ZeroInflatedNegativeBinomial(ZeroInflated):
    """Negative binomial counts with extra zeros."""

    name = "zero_inflated_negative_binomial"
    base = NegativeBinomial()
    links = {"mean": LOG, "size": LOG, "zero_probability": LOGIT}
    exposure_powers = {"mean": 1, "size": 1}
