"""The negative binomial family."""

import numpy as np
from scipy import special

from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions.base import unit_moments
from cgbm_lgb.distributions.counts import CountFamily
from cgbm_lgb.distributions.links import LOG
from cgbm_lgb.distributions.special import digamma_gap, stirling_error


class NegativeBinomial(CountFamily):
    """Counts with mean ``w mean`` and variance ``w mean (1 + mean / size)`` at exposure ``w``.

    It tends to the Poisson as ``size`` grows, and every formula here stays accurate on the way.
    The gamma functions cancel on rows with at most one claim, which are nearly all rows.
    """

    name = "negative_binomial"
    links = {"mean": LOG, "size": LOG}
    exposure_powers = {"mean": 1, "size": 1}

    def logpdf(self, y: Array, mean: Array, size: Array) -> Array:
        result = y * np.log(mean) - (size + y) * np.log1p(mean / size)
        several = np.flatnonzero(y > 1)
        k, r = y[several], size[several]
        before, after = stirling_error(np.array([r, r + k]))
        log_rising = (r + k - 0.5) * np.log1p(k / r) - k + after - before
        result[several] += log_rising - special.gammaln(k + 1)
        return result

    def gradient(self, parameter: str, y: Array, mean: Array, size: Array) -> tuple[Array, Array]:
        if parameter == "mean":
            p = size / (size + mean)
            return (mean - y) * p, mean * p
        odds = mean / size
        gradient = np.log1p(odds)
        gradient *= size
        q = np.divide(odds, odds + 1, out=odds)
        gradient -= (size + y) * q
        several = np.flatnonzero(y > 1)
        k, r = y[several], size[several]
        before, after = digamma_gap(np.array([r, r + k]))
        gradient[several] += k - r * (np.log1p(k / r) + before - after)
        # The information is an infinite series. This is its limit for a small mean or a large size.
        q *= q
        q *= size
        q /= 2 * size + 2
        return gradient, q

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean = unit_moments(y, exposure, weight)[0]
        excess = np.average((y - exposure * mean) ** 2 - y, weights=weight)
        excess /= np.average(exposure, weights=weight)
        return {"mean": mean, "size": mean**2 / max(excess, 1e-3 * mean)}

    def mean(self, mean: Array, size: Array) -> Array:
        return mean

    def var(self, mean: Array, size: Array) -> Array:
        return mean * (1 + mean / size)

    def cdf(self, y: Array, mean: Array, size: Array) -> Array:
        return _beta_cdf(size, np.floor(y) + 1, size, mean)

    def sf(self, y: Array, mean: Array, size: Array) -> Array:
        return _beta_cdf(np.floor(y) + 1, size, mean, size)

    def sample(self, rng: np.random.Generator, mean: Array, size: Array) -> Array:
        return rng.poisson(rng.gamma(size, mean / size)).astype(float)


def _beta_cdf(a: Array, b: Array, part: Array, rest: Array) -> Array:
    """The beta cdf at ``part / (part + rest)``, without forming a ratio that rounds to 1."""
    result = np.empty_like(a)
    ratio = np.minimum(part, rest) / (part + rest)
    low = part < rest
    result[low] = special.betainc(a[low], b[low], ratio[low])
    result[~low] = special.betaincc(b[~low], a[~low], ratio[~low])
    return result
