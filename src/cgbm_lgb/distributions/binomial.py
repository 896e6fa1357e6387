"""The binomial family."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.distributions._base import Gradient, unit_moments
from cgbm_lgb.distributions._counts import CountFamily
from cgbm_lgb.distributions._links import LOGIT


class Binomial(CountFamily):
    """The binomial family: successes in ``w`` trials, each with probability ``mean``.

    The mean is ``w mean`` and the variance ``w mean (1 - mean)``. Without an exposure, it is the
    Bernoulli family.

    :Support: 0, 1, ..., ``w``
    :Links: ``mean`` logit
    :Exposure: the whole number of trials ``w``, by default 1

    Examples
    --------
    >>> from cgbm_lgb.distributions import Binomial
    >>> dist = Binomial().distribution(mean=0.25, exposure=8)
    >>> dist.mean(), dist.var()
    (array([2.]), array([1.5]))
    """

    name = "binomial"
    links = {"mean": LOGIT}
    exposure_powers: Mapping[str, float] = {}
    balances = True

    def known(self, exposure: Array) -> dict[str, Array]:
        return {"trials": exposure}

    def impossible(self, y: Array, exposure: Array) -> tuple[Mask, str]:
        rule = "The exposure is the number of trials (by default 1): a whole number, and at least y"
        return (y > exposure) | (exposure != np.floor(exposure)), rule

    def logpdf(self, y: Array, mean: Array, trials: Array) -> Array:
        result = y * np.log(mean) + (trials - y) * np.log1p(-mean)
        mixed = np.flatnonzero((y > 0) & (y < trials))
        k, n = y[mixed], trials[mixed]
        result[mixed] -= np.log1p(n) + special.betaln(k + 1, n - k + 1)
        return np.where(y > trials, -np.inf, result)

    def gradient(self, parameter: str, y: Array, mean: Array, trials: Array) -> Gradient:
        expected = trials * mean
        return expected - y, expected * (1 - mean)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        return {"mean": unit_moments(y, exposure, weight)[0]}

    def mean(self, mean: Array, trials: Array) -> Array:
        return trials * mean

    def var(self, mean: Array, trials: Array) -> Array:
        return trials * mean * (1 - mean)

    def cdf(self, y: Array, mean: Array, trials: Array) -> Array:
        return stats.binom.cdf(y, trials, mean)

    def sf(self, y: Array, mean: Array, trials: Array) -> Array:
        return stats.binom.sf(y, trials, mean)

    def ppf(self, q: Array, mean: Array, trials: Array) -> Array:
        return np.minimum(super().ppf(q, mean=mean, trials=trials), trials)

    def sample(self, rng: np.random.Generator, mean: Array, trials: Array) -> Array:
        return rng.binomial(trials.astype(np.int64), mean).astype(float)

    def excess(self, x: Array, mean: Array, trials: Array) -> Array:
        return trials * mean * self.sf(x - 1, mean, trials - 1) - x * self.sf(x, mean, trials)

    def log_pgf(self, d: Any, mean: Array, trials: Array) -> Any:
        return trials * special.log1p(-mean * d)
