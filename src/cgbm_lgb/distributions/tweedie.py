"""The Tweedie family."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import optimize, special

from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions._base import Average, Family, Gradient, unit_moments
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.distributions._numerics import expm1, half_mean_difference, positive_quantile
from cgbm_lgb.distributions._predicted import PredictedDistribution
from cgbm_lgb.distributions._special import HALF_LOG_2PI, log1p
from cgbm_lgb.distributions._support import NON_NEGATIVE
from cgbm_lgb.distributions._tweedie_series import log_correction, log_poisson, sum_around

#: The range in which a power is estimated, and the power of the pilot fit.
_POWERS = (1.02, 1.98)
_PILOT_POWER = 1.5


class Tweedie(Family):
    """A Poisson number of gamma claims: mean ``w mean``, variance ``w mean^power dispersion``.

    The support is ``y >= 0``, with a mass at 0, and ``w`` is the exposure. ``mean`` and
    ``dispersion`` have log links.

    Parameters
    ----------
    power : float
        Between 1 and 2, and the same for all rows. Without one, a fit estimates it.

    Examples
    --------
    >>> from cgbm_lgb.distributions import Tweedie
    >>> Tweedie(power=1.5).distribution(mean=4.0, dispersion=2.0).var()
    array([16.])
    """

    name = "tweedie"
    links = {"mean": LOG, "dispersion": LOG}
    spreads = {"dispersion": 0.5}
    support = NON_NEGATIVE
    atoms = (0.0,)
    balances = True

    def __init__(self, power: float | None = None) -> None:
        if power is not None and not 1.001 <= power <= 1.999:
            raise ValueError(
                f"power must be from 1.001 to 1.999, not {power!r}. "
                "For 1 use 'poisson', for 2 'gamma', and for 3 'inverse_gaussian'."
            )
        self.power = None if power is None else float(power)

    @property
    def exposure_powers(self) -> Mapping[str, float]:  # type: ignore[override]
        return {"mean": 1, "dispersion": 1 - (self.power or _PILOT_POWER)}

    def pilot(self) -> Family | None:
        return Tweedie(_PILOT_POWER) if self.power is None else None

    def after_pilot(
        self,
        y: Array,
        weight: Array,
        pilot: PredictedDistribution,
        boosted: Collection[str],
        average: Average = np.average,
    ) -> Family:
        """Maximise the likelihood over the power and the dispersion's level, given the means."""
        mean, dispersion = pilot.parameters["mean"], pilot.parameters["dispersion"]
        # Trees for the dispersion have learnt the variance, so that is what a new power keeps.
        log_mean = np.log(mean) if "dispersion" in boosted else average(np.log(mean))

        def loss(point: Array) -> float:
            family = Tweedie(point[0])
            scaled = dispersion * np.exp(point[1] + (_PILOT_POWER - point[0]) * log_mean)
            totals = family.totals({"mean": mean, "dispersion": scaled}, pilot.exposure)
            return -float(average(family.logpdf(y, **totals), weights=weight))

        best = optimize.minimize(
            loss,
            [_PILOT_POWER, 0.0],
            bounds=[_POWERS, (-5, 5)],
            options={"eps": 1e-6, "gtol": 1e-6},
        )
        return Tweedie(round(best.x[0], 3))

    def logpdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        result = -self._rate(mean, dispersion)
        claims, peak, deviance = self._at_claims(y, mean, -result)
        log_peak, alpha = np.log(peak), self._alpha
        saddlepoint = 0.5 * (np.log(alpha / (1 + alpha)) + log_peak) - HALF_LOG_2PI - deviance
        result[claims] = saddlepoint + log_correction(log_peak, alpha) - np.log(y[claims])
        return result

    def gradient(self, parameter: str, y: Array, mean: Array, dispersion: Array) -> Gradient:
        rate = self._rate(mean, dispersion)
        if parameter == "mean":
            information = (2 - self._power) * rate
            return information * (1 - y / mean), information
        claims, peak, deviance = self._at_claims(y, mean, rate)
        gradient = -rate
        gradient[claims] = 0.5 - deviance + log_correction(np.log(peak), self._alpha, True)
        # The information has no closed form. This has its limits for few and for many claims, and
        # stays near the first for as long as the total gives away the number of claims.
        few = (1 + self._alpha) * rate
        smooth = few / (1 + 2 * few)
        return gradient, smooth + (few - smooth) * np.exp(rate * (-15 / (1 + self._alpha)))

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        mean, variance = unit_moments(y, exposure, weight)
        return {"mean": mean, "dispersion": variance / mean**self._power}

    def var(self, mean: Array, dispersion: Array) -> Array:
        return dispersion * mean**self._power

    def cdf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        tail = self._nearer_tail(y, mean, dispersion, weighted=False)
        return np.where(y < mean, np.exp(-self._rate(mean, dispersion)) + tail, 1 - tail)

    def sf(self, y: Array, mean: Array, dispersion: Array) -> Array:
        tail = self._nearer_tail(y, mean, dispersion, weighted=False)
        return np.where(y < mean, -np.expm1(-self._rate(mean, dispersion)) - tail, tail)

    def ppf(self, q: Array, **values: Array) -> Array:
        no_claim = np.exp(-self._rate(**values))
        return positive_quantile(self.cdf, self.sf, q * ((q > no_claim) | (q == 1)), values)

    def sample(self, rng: np.random.Generator, mean: Array, dispersion: Array) -> Array:
        rate = self._rate(mean, dispersion)
        return rng.gamma(self._alpha * rng.poisson(rate), mean / (self._alpha * rate))

    def limited_mean(self, x: Array, mean: Array, dispersion: Array) -> Array:
        tail = self._nearer_tail(x, mean, dispersion, weighted=True)
        return np.where(x < mean, tail, mean - tail) + x * self.sf(x, mean, dispersion)

    def excess(self, x: Array, mean: Array, dispersion: Array) -> Array:
        tail = self._nearer_tail(x, mean, dispersion, weighted=True)
        return np.where(x < mean, mean - tail, tail) - x * self.sf(x, mean, dispersion)

    def log_laplace(self, s: Any, mean: Array, dispersion: Array) -> Any:
        rate, alpha = self._rate(mean, dispersion), self._alpha
        return rate * expm1(-alpha * log1p(mean / (alpha * rate) * s))

    def mean_of_minimum(self, mean: Array, dispersion: Array) -> Array:
        rate, alpha = self._rate(mean, dispersion), self._alpha
        scale = mean / (alpha * rate)
        return mean - half_mean_difference(
            lambda t: self.log_laplace(-1j * t, mean, dispersion),
            scale * np.sqrt(alpha * (1 + alpha) * (1 + rate)),
            step=0.3 / np.sqrt(1 + alpha),
        )

    @property
    def _power(self) -> float:
        if self.power is None:
            raise ValueError("Outside a fit, this family needs Tweedie(power=...).")
        return self.power

    @property
    def _alpha(self) -> float:
        """The shape of one claim."""
        return (2 - self._power) / (self._power - 1)

    def _rate(self, mean: Array, dispersion: Array) -> Array:
        """The expected number of claims."""
        return mean ** (2 - self._power) / ((2 - self._power) * dispersion)

    def _at_claims(self, y: Array, mean: Array, rate: Array) -> tuple[IntArray, Array, Array]:
        """The rows above 0, their most likely number of claims, and half their scaled deviance."""
        claims = np.flatnonzero(y > 0)
        log_ratio, rate = np.log(y[claims] / mean[claims]), rate[claims]
        growth = (2 - self._power) * log_ratio
        deviance = self._alpha * np.expm1(log_ratio) - (1 + self._alpha) * np.expm1(growth)
        return claims, rate * np.exp(growth), rate * deviance

    def _nearer_tail(self, y: Array, mean: Array, dispersion: Array, weighted: bool) -> Array:
        """The probability of ``(0, y]`` below the mean, and else of ``(y, inf)``.

        If ``weighted``, it is the part of the mean that comes from there.
        """
        rate, alpha = self._rate(mean, dispersion), self._alpha
        scale = mean / (alpha * rate)

        def term(j: Array, rows: IntArray) -> Array:
            shape, x, low = alpha * j + weighted, y[rows] / scale[rows], y[rows] < mean[rows]
            tail = np.empty_like(x)
            tail[low] = special.gammainc(shape[low], x[low])
            tail[~low] = special.gammaincc(shape[~low], x[~low])
            size = alpha * j * scale[rows] if weighted else 1
            return np.exp(log_poisson(j, rate[rows])) * size * tail

        return sum_around(term, rate * (y / mean) ** (2 - self._power), alpha)
