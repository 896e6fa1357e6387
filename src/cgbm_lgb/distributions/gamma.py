"""The gamma family."""

from typing import Any

import numpy as np
from scipy import stats

from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions.base import Family, unit_moments
from cgbm_lgb.distributions.links import LOG
from cgbm_lgb.distributions.special import HALF_LOG_2PI, digamma_gap, stirling_error, trigamma_gap
from cgbm_lgb.distributions.support import POSITIVE


class Gamma(Family):
    """Amounts with mean ``w mean`` and variance ``w mean^2 dispersion`` for ``w`` claims."""

    name = "gamma"
    links = {"mean": LOG, "dispersion": LOG}
    support = POSITIVE
    exposure_powers = {"mean": 1, "dispersion": -1}

    def logpdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        shape = 1 / dispersion
        normaliser = 0.5 * np.log(shape) - HALF_LOG_2PI - stirling_error(shape)
        return normaliser - shape * _half_deviance(y, mean) - np.log(y)

    def gradient(
        self, parameter: str, y: Array, mean: Array, dispersion: Array
    ) -> tuple[Array, Array]:
        shape = 1 / dispersion
        if parameter == "mean":
            return shape * (1 - y / mean), shape
        gradient = shape * (digamma_gap(shape) - _half_deviance(y, mean))
        return gradient, shape * shape * trigamma_gap(shape)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        # Unlike the variance, the deviance is not ruled by the one largest claim.
        mean = unit_moments(y, exposure, weight)[0]
        deviance = 2 * exposure * _half_deviance(y, exposure * mean)
        return {"mean": mean, "dispersion": np.average(deviance, weights=weight)}

    def scipy(self, mean: Array, dispersion: Array) -> Any:
        return stats.gamma(1 / dispersion, scale=mean * dispersion)

    def mean(self, mean: Array, dispersion: Array) -> Array:
        return mean


def _half_deviance(y: Array, mean: Array) -> Array:
    # A tiny response over a large mean can round to 0.
    ratio = np.maximum(y / mean, 5e-324)
    return ratio - 1 - np.log(ratio)
