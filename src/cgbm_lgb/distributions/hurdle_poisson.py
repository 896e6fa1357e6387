"""The hurdle Poisson family."""

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Gradient, unit_moments
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._zero_modified import (
    ZeroModifiedCount,
    claim_rate_gradient,
    guess_claim_rate,
    log_any_claim,
    on_rows,
)
from cgbm_lgb.distributions.poisson import Poisson


class HurdlePoisson(ZeroModifiedCount):
    """The hurdle Poisson family, for counts with too many or too few zeros.

    At exposure ``w``, ``P(Y > 0) = 1 - exp(-w claim_rate)``. A count above 0 is Poisson with mean
    ``w count_rate``, truncated at 0. With both rates equal, this is the Poisson.

    :Support: 0, 1, 2, ...
    :Links: ``claim_rate`` log, ``count_rate`` log
    :Exposure: scales both rates

    Examples
    --------
    >>> from cgbm_lgb.distributions import HurdlePoisson
    >>> dist = HurdlePoisson().distribution(claim_rate=0.1, count_rate=0.5)
    >>> dist.cdf(0).round(4)
    array([0.9048])
    """

    name = "hurdle_poisson"
    base = Poisson()
    links = {"claim_rate": LOG, "count_rate": LOG}
    exposure_powers = {"claim_rate": 1, "count_rate": 1}

    def parts(self, claim_rate: Array, count_rate: Array) -> tuple[Array, dict[str, Array]]:
        return np.expm1(-claim_rate) / np.expm1(-count_rate), {"mean": count_rate}

    def logpdf(self, y: Array, claim_rate: Array, count_rate: Array) -> Array:
        result, claims = -claim_rate, np.flatnonzero(y > 0)
        rate = count_rate[claims]
        given_claim = self.base.logpdf(y[claims], rate) - log_any_claim(rate)
        result[claims] = log_any_claim(claim_rate[claims]) + given_claim
        return result

    def gradient(self, parameter: str, y: Array, claim_rate: Array, count_rate: Array) -> Gradient:
        if parameter == "claim_rate":
            return claim_rate_gradient(y, claim_rate)
        claims = np.flatnonzero(y > 0)
        rate = count_rate[claims]
        mean = -rate / np.expm1(-rate)
        variance = np.where(rate < 1e-6, rate / 2, mean * (1 + rate - mean))
        return on_rows(claims, len(y), (mean - y[claims], variance))

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        claims = y > 0
        further = unit_moments(y[claims] - 1, exposure[claims], weight[claims])[0]
        return {
            "claim_rate": guess_claim_rate(y, exposure, weight),
            "count_rate": 1.5 * further + 1e-6,
        }
