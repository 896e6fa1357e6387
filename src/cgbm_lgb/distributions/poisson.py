"""The Poisson family."""

from typing import Any

import numpy as np
from scipy import special, stats

from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions.base import unit_moments
from cgbm_lgb.distributions.counts import CountFamily
from cgbm_lgb.distributions.links import LOG
from cgbm_lgb.distributions.support import NON_NEGATIVE


class Poisson(CountFamily):
    """Counts with mean and variance ``w mean`` at exposure ``w``.

    It can be fitted to fractions too, since frequencies weighted by their exposure have the
    same likelihood as the counts, up to a constant.
    """

    name = "poisson"
    links = {"mean": LOG}
    support = NON_NEGATIVE
    exposure_powers = {"mean": 1}

    def logpdf(self, y: Array, mean: Array) -> Array:
        return y * np.log(mean) - mean - special.gammaln(y + 1)

    def gradient(self, parameter: str, y: Array, mean: Array) -> tuple[Array, Array]:
        return mean - y, mean

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        return {"mean": unit_moments(y, exposure, weight)[0]}

    def scipy(self, mean: Array) -> Any:
        return stats.poisson(mean)

    def mean(self, mean: Array) -> Array:
        return mean
