"""The distribution of a claim under ``cap``, which keeps the large-loss load above the cap.

The severity is fitted to capped claims, so it knows nothing of the amounts above the cap. A claim
is therefore spliced from two pieces. Up to the cap it has the severity's shape. Above the cap it
follows a mixture of exponentials, fitted to the large claims. Each row's chance of a large claim
and the mean of its excess are set so that, with ``m`` the severity's mean,

    E[Y] = m    and    E[min(Y, cap)] = m / (1 + load).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import Family, PredictedDistribution, Support

#: Enough exponentials to follow excesses over three or four orders of magnitude.
_COMPONENTS = 4
_EM_STEPS = 200
#: Even a row whose mean is above the cap keeps some ordinary claims.
_MOST_LARGE = 0.999
#: Steps towards the scale of the body. The means are exact after any number of them.
_SCALE_STEPS = 6
#: The points that stand for the large claims within one total, and the most within all totals.
_POINTS, _MOST_POINTS = 16, 1000

#: Each row's values beside the severity's parameters. No parameter can have such a name.
_DERIVED = _MEAN, _SCALE, _BEYOND, _CHANCE, _EXCESS = (
    "the mean",
    "the scale of the body",
    "the body beyond the cap",
    "the chance of a large claim",
    "the mean excess",
)


@dataclass(frozen=True)
class LargeClaims:
    """What a fit has learnt about the claims above its cap."""

    #: By how much such a claim exceeds the cap, on average.
    mean_excess: float
    #: The exponentials that make up an excess: their shares, and their means over the overall mean.
    shares: tuple[float, ...]
    means: tuple[float, ...]

    def to_entry(self) -> dict[str, Any]:
        return {"mean_excess": self.mean_excess, "shares": [*self.shares], "means": [*self.means]}

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any]) -> LargeClaims:
        excess = float(entry["mean_excess"])
        shares, means = (tuple(map(float, entry[key])) for key in ("shares", "means"))
        positive = all(0 < value < np.inf for value in (excess, *shares, *means))
        if not (positive and np.allclose([sum(shares), np.dot(shares, means)], 1)):
            raise ValueError("large_claims does not describe a distribution")
        return cls(excess, shares, means)

    def spliced(
        self, claim: PredictedDistribution, cap: float, load: float
    ) -> PredictedDistribution:
        """From the severity's own distribution, load included, to that of a claim."""
        return WithLargeClaims(claim.family, cap, load, self).distribution(**claim.parameters)


def check_cap(cap: float, amounts: Array, numbers: Array) -> None:
    """A cap is for the few large claims. Each of the ``amounts`` is the average of so many."""
    share, likely_quantile = np.average(amounts > cap, weights=numbers), 0.9 <= cap < 1
    message = (
        f"cap={cap:g} is below {share:.0%} of the claims. It is an amount, in the unit of the "
        f"claims, and not a quantile. To cap the largest 1%, give {np.quantile(amounts, 0.99):.6g}."
    )
    if share > 0.9:
        raise ValueError(message)
    if share > (0.2 if likely_quantile else 0.5):
        warn(message)


def within_totals(
    cap: float, totals: Array, numbers: Array, weights: Array, means: Array
) -> tuple[Array, Array]:
    """The claims above the cap that these totals hold: amounts, and how many to expect of each.

    An average hides them. But among ``n`` gamma claims of shape ``a``, one claim's share of the
    total is beta with ``a`` and ``(n - 1) a``, whatever the total. ``means`` are those of a claim.
    """
    large = (totals > cap) & (weights > 0)
    single, several = large & (numbers <= 1), large & (numbers > 1)
    if not several.any():
        return totals[single], weights[single]
    paid = (totals > 0) & (weights > 0)
    a = _gamma_shape((totals / numbers / means)[paid], numbers[paid], weights[paid])
    total, n, weight = (own[several, None] for own in (totals, numbers, weights))
    # One minus the share is beta too, and its small quantiles are the more accurate.
    chance = special.betainc((n - 1) * a, a, 1 - cap / total)
    nodes, spans = np.polynomial.legendre.leggauss(_POINTS)
    amounts = total * (1 - special.betaincinv((n - 1) * a, a, chance * (nodes + 1) / 2))
    amounts, expected = amounts.clip(cap).ravel(), (weight * n * chance * spans / 2).ravel()
    # Close amounts are pooled at their mean, so that the tail is fitted quickly.
    bands = np.geomspace(cap, total.max(), _MOST_POINTS).searchsorted(amounts)
    sums, counts = np.bincount(bands, expected * amounts), np.bincount(bands, expected)
    pooled = sums[counts > 0] / counts[counts > 0]
    return np.append(totals[single], pooled), np.append(weights[single], counts[counts > 0])


def _gamma_shape(ratios: Array, numbers: Array, weights: Array) -> float:
    """By maximum likelihood, from averages over their means. The severity's is of capped ones."""

    def loss(log_shape: float) -> float:
        shapes = numbers * np.exp(log_shape)
        return -weights @ (shapes * (np.log(shapes * ratios) - ratios) - special.gammaln(shapes))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-5, 10), method="bounded").x))


def fit(cap: float, amounts: Array, weights: Array) -> LargeClaims | None:
    """None if no claim is above the cap."""
    if not (large := (amounts > cap) & (weights > 0)).any():
        return None
    excess, weights = amounts[large] - cap, weights[large] / weights[large].sum()
    mean = float(weights @ excess)
    return LargeClaims(mean, *_exponentials(excess / mean, weights))


def _exponentials(excess: Array, weights: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The shares and means of a mixture, by the EM algorithm, which keeps the mean."""
    excess = excess[:, None]
    means = np.geomspace(np.quantile(excess, 0.25), excess.max(), _COMPONENTS)
    shares = np.full(_COMPONENTS, 1 / _COMPONENTS)
    for _ in range(_EM_STEPS):
        owned = weights[:, None] * special.softmax(np.log(shares / means) - excess / means, axis=1)
        shares = owned.sum(axis=0).clip(1e-100)
        # A claim just above the cap would otherwise get a spike of its own.
        means = ((owned * excess).sum(axis=0) / shares).clip(1e-3)
    return tuple(shares.tolist()), tuple((means / (shares @ means)).tolist())


class WithLargeClaims(Family):
    """A claim under a cap. It has the severity's parameters, and only serves for predictions."""

    def __init__(self, body: Family, cap: float, load: float, large: LargeClaims) -> None:
        self.body, self.cap, self.load, self.large = body, cap, load, large
        self.name = f"{body.name} up to {cap:g}"
        self.links, self.atoms = body.links, body.atoms
        self.support = Support("an amount", lower=0.0, includes_lower=body.support.includes_lower)

    def totals(self, values: Mapping[str, Array], exposure: Array) -> dict[str, Array]:
        own = self.body.totals(values, exposure)
        with np.errstate(all="ignore"):
            mean, cap = self.body.mean(**own), np.full(len(exposure), float(self.cap))
            capped = mean / (1 + self.load)
            # The chance of a large claim is in proportion to the mean. The body gets the rest.
            chance = (capped * self.load / self.large.mean_excess).clip(max=_MOST_LARGE)
            target = ((capped - chance * cap) / (1 - chance)).clip(0.01 * capped, 0.9 * cap)
            own[_SCALE] = target / mean
            beyond, below = self._cut_off(cap, own)
            # Cutting the body off lowers its mean, so these steps approach the target from below.
            for _ in range(_SCALE_STEPS):
                own[_SCALE] = own[_SCALE] * target / below
                beyond, below = self._cut_off(cap, own)
            chance = ((capped - below) / (cap - below)).clip(1e-100, _MOST_LARGE)
            excess = (mean - (1 - chance) * below - chance * cap) / chance
        return own | {_MEAN: mean, _BEYOND: beyond, _CHANCE: chance, _EXCESS: excess}

    def mean(self, **values: Array) -> Array:
        return values[_MEAN]

    def var(self, **values: Array) -> Array:
        mean = values[_MEAN]
        return self.limited_square(np.full(len(mean), np.inf), **values) - mean**2

    def logpdf(self, y: Array, **values: Array) -> Array:
        body = self._of_body(self.body.logpdf, y, values) + np.log(self._body_weight(values))
        # A mass at 0 is not spread out by the scale, as a density is.
        body -= np.where(y > 0, np.log(values[_SCALE]), 0.0)
        means, z = self._above(y, values)
        tail = special.logsumexp(-z, b=self.large.shares / means, axis=1)
        return np.where(y <= self.cap, body, np.log(values[_CHANCE]) + tail)

    def cdf(self, y: Array, **values: Array) -> Array:
        body = self._body_weight(values) * self._of_body(self.body.cdf, y, values)
        return body - values[_CHANCE] * (np.expm1(-self._above(y, values)[1]) @ self.large.shares)

    def sf(self, y: Array, **values: Array) -> Array:
        body = self._of_body(self.body.sf, y, values) - values[_BEYOND]
        tail = np.exp(-self._above(y, values)[1]) @ self.large.shares
        return self._body_weight(values) * body.clip(0) + values[_CHANCE] * tail

    def ppf(self, q: Array, **values: Array) -> Array:
        within = np.minimum(q / self._body_weight(values), 1 - values[_BEYOND])
        result = values[_SCALE] * self.body.ppf(within, **_parameters(values))
        large = q > 1 - values[_CHANCE]
        excess = self._relative_excess((1 - q[large]) / values[_CHANCE][large])
        result[large] = self.cap + values[_EXCESS][large] * excess
        return result

    def isf(self, q: Array, **values: Array) -> Array:
        return self.ppf(1 - q, **values)

    def limited_mean(self, x: Array, **values: Array) -> Array:
        means, z = self._above(x, values)
        tail = -(means * np.expm1(-z)) @ self.large.shares
        return self._up_to_cap(self.body.limited_mean, 1, x, values) + values[_CHANCE] * tail

    def limited_square(self, x: Array, **values: Array) -> Array:
        means, z = self._above(x, values)
        each = 2 * means * (means * special.gammainc(2, z) - self.cap * np.expm1(-z))
        body = self._up_to_cap(self.body.limited_square, 2, x, values)
        return body + values[_CHANCE] * (each @ self.large.shares)

    def excess(self, x: Array, **values: Array) -> Array:
        means, z = self._above(x, values)
        tail = values[_CHANCE] * ((means * np.exp(-z)) @ self.large.shares)
        return np.where(x < self.cap, super().excess(x, **values), tail)

    def mean_of_minimum(self, **values: Array) -> Array:
        nodes, weights = np.polynomial.legendre.leggauss(200)
        # The fourth power crowds the points near 0, where the survival function falls fastest.
        u, rows = (nodes + 1) / 2, np.ones(len(values[_MEAN]))
        body = sum(
            2 * self.cap * weight * at**3 * self.sf(self.cap * at**4 * rows, **values) ** 2
            for at, weight in zip(u, weights, strict=True)
        )
        rates, shares = 1 / np.array(self.large.means), np.array(self.large.shares)
        tail = shares @ (1 / (rates[:, None] + rates)) @ shares
        return body + values[_CHANCE] ** 2 * values[_EXCESS] * tail

    def _of_body(
        self, method: Callable[..., Array], x: Array, values: Mapping[str, Array]
    ) -> Array:
        """A method of the severity at an amount, or at the cap if that is lower."""
        unscaled = np.minimum(x, self.cap) / values[_SCALE]
        inside = unscaled.clip(max=np.nextafter(self.body.support.upper, 0))
        return method(inside, **_parameters(values))

    def _cut_off(self, cap: Array, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """The body's chance of exceeding the cap, and its mean if it does not."""
        beyond = self._of_body(self.body.sf, cap, values)
        limited = values[_SCALE] * self._of_body(self.body.limited_mean, cap, values)
        return beyond, (limited - cap * beyond) / (1 - beyond)

    def _body_weight(self, values: Mapping[str, Array]) -> Array:
        return (1 - values[_CHANCE]) / (1 - values[_BEYOND])

    def _up_to_cap(
        self, moment: Callable[..., Array], power: int, x: Array, values: Mapping[str, Array]
    ) -> Array:
        """``E[min(Y, x, cap) ** power]``, from that limited moment of the severity."""
        top = np.minimum(x, self.cap) ** power
        body = values[_SCALE] ** power * self._of_body(moment, x, values) - top * values[_BEYOND]
        return self._body_weight(values) * body + values[_CHANCE] * top

    def _above(self, x: Array, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """By row and exponential: its mean, and how many of those ``x`` lies above the cap."""
        means = values[_EXCESS][:, None] * self.large.means
        return means, np.maximum(x - self.cap, 0)[:, None] / means

    def _relative_excess(self, tail: Array) -> Array:
        """The excess, over its mean, that this share of the large claims exceeds."""
        rates, x = 1 / np.array(self.large.means), np.zeros(len(tail))
        target = np.log(tail.clip(1e-200))
        # The log of the survival function is convex, so Newton's steps from 0 never overshoot.
        for _ in range(100):
            parts = self.large.shares * np.exp(-x[:, None] * rates)
            survival = parts.sum(axis=1)
            x += (step := (np.log(survival) - target) * survival / (parts @ rates))
            if (step <= 1e-13 * (1 + x)).all():
                break
        return np.where(tail > 0, x.clip(0), np.inf)


def _parameters(values: Mapping[str, Array]) -> dict[str, Array]:
    return {name: value for name, value in values.items() if name not in _DERIVED}
