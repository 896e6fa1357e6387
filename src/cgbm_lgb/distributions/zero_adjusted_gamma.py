"""The zero-adjusted gamma family."""

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._numerics import take
from cgbm_lgb.distributions._support import NON_NEGATIVE
from cgbm_lgb.distributions._zero_modified import (
    ZeroModified,
    claim_rate_gradient,
    guess_claim_rate,
    log_any_claim,
    on_rows,
)
from cgbm_lgb.distributions.gamma import Gamma


class ZeroAdjustedGamma(ZeroModified):
    """The zero-adjusted gamma family, for total claims with a point mass at 0.

    At exposure ``w``, ``P(Y > 0) = 1 - exp(-w claim_rate)``. A total above 0 is gamma with mean
    ``severity`` and variance ``severity^2 dispersion``, whatever the exposure.

    :Support: ``y >= 0``
    :Links: ``claim_rate`` log, ``severity`` log, ``dispersion`` log
    :Exposure: scales ``claim_rate``

    Examples
    --------
    >>> from cgbm_lgb.distributions import ZeroAdjustedGamma
    >>> dist = ZeroAdjustedGamma().distribution(claim_rate=0.1, severity=1000, dispersion=1)
    >>> dist.mean().round(2)
    array([95.16])
    """

    name = "zero_adjusted_gamma"
    base = Gamma()
    links = {"claim_rate": LOG, "severity": LOG, "dispersion": LOG}
    spreads = {"dispersion": 0.5}
    support = NON_NEGATIVE
    atoms = (0.0,)
    exposure_powers = {"claim_rate": 1}

    def parts(
        self, claim_rate: Array, severity: Array, dispersion: Array
    ) -> tuple[Array, dict[str, Array]]:
        return -np.expm1(-claim_rate), {"mean": severity, "dispersion": dispersion}

    def logpdf(self, y: Array, claim_rate: Array, severity: Array, dispersion: Array) -> Array:
        result, claims = -claim_rate, np.flatnonzero(y > 0)
        amount = self.base.logpdf(y[claims], severity[claims], dispersion[claims])
        result[claims] = log_any_claim(claim_rate[claims]) + amount
        return result

    def gradient(
        self, parameter: str, y: Array, claim_rate: Array, severity: Array, dispersion: Array
    ) -> Gradient:
        if parameter == "claim_rate":
            return claim_rate_gradient(y, claim_rate)
        claims = np.flatnonzero(y > 0)
        name = "mean" if parameter == "severity" else parameter
        amount = self.base.gradient(name, y[claims], severity[claims], dispersion[claims])
        return on_rows(claims, len(y), amount)

    def rescaled(self, factor: float) -> tuple[Family, tuple[str, ...]]:
        return self, ("severity",)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        claims = y > 0
        amount = self.base.guess(y[claims], np.ones(claims.sum()), weight[claims])
        rate = guess_claim_rate(y, exposure, weight)
        return {"claim_rate": rate, "severity": amount["mean"], "dispersion": amount["dispersion"]}

    def ppf(self, q: Array, **values: Array) -> Array:
        factor, base = self.parts(**values)
        result, above = np.zeros_like(q), (q > 1 - factor) | (q == 1)
        result[above] = self.base.isf(((1 - q) / factor)[above].clip(0, 1), **take(base, above))
        return result
