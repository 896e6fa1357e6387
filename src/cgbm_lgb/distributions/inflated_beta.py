"""The beta family with masses at 0 and 1."""

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, share
from cgbm_lgb.distributions._links import LOG, LOGIT
from cgbm_lgb.distributions._numerics import take
from cgbm_lgb.distributions._support import CLOSED_UNIT
from cgbm_lgb.distributions._zero_modified import on_rows
from cgbm_lgb.distributions.beta import Beta


class InflatedBeta(Family):
    """The zero-and-one-inflated beta family, for ratios such as a loss given default.

    The ratio is 0 with ``zero_probability``. If it is not, it is 1 with ``one_probability``, and
    otherwise beta with ``partial_mean`` and ``precision``.

    :Support: ``0 <= y <= 1``
    :Links: ``partial_mean`` logit, ``precision`` log, ``zero_probability`` logit,
        ``one_probability`` logit
    :Exposure: not accepted

    Examples
    --------
    >>> from cgbm_lgb.distributions import InflatedBeta
    >>> dist = InflatedBeta().distribution(
    ...     partial_mean=0.5, precision=2, zero_probability=0.5, one_probability=0.2
    ... )
    >>> dist.mean()
    array([0.3])
    """

    name = "inflated_beta"
    links = {
        "partial_mean": LOGIT,
        "precision": LOG,
        "zero_probability": LOGIT,
        "one_probability": LOGIT,
    }
    spreads = {"precision": -0.5}
    support = CLOSED_UNIT
    atoms = (0.0, 1.0)
    base = Beta()

    def logpdf(self, y: Array, **values: Array) -> Array:
        zero, partial, one, beta = _parts(**values)
        result = np.log(np.select([y == 0, y == 1], [zero, one], partial))
        inside = np.flatnonzero((y > 0) & (y < 1))
        result[inside] += self.base.logpdf(y[inside], **take(beta, inside))
        return result

    def gradient(self, parameter: str, y: Array, **values: Array) -> Gradient:
        p = values[parameter]
        if parameter == "zero_probability":
            return p - (y == 0), p * (1 - p)
        if parameter == "one_probability":
            counted = p * (y > 0)
            return counted - (y == 1), counted * (1 - p)
        inside = np.flatnonzero((y > 0) & (y < 1))
        mean, precision = values["partial_mean"][inside], values["precision"][inside]
        name = parameter.removeprefix("partial_")
        return on_rows(inside, len(y), self.base.gradient(name, y[inside], mean, precision))

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        inside = (y > 0) & (y < 1)
        beta = self.base.guess(y[inside], exposure[inside], weight[inside])
        shares = share(y == 0, weight), share(y == 1, weight * (y > 0))
        return dict(zip(self.links, (*beta.values(), *shares), strict=True))

    def mean_directions(self) -> dict[str, int | None]:
        return dict(zip(self.links, (1, 0, -1, 1), strict=True))

    def mean(self, **values: Array) -> Array:
        _, partial, one, beta = _parts(**values)
        return partial * beta["mean"] + one

    def var(self, **values: Array) -> Array:
        zero, partial, one, beta = _parts(**values)
        mean = self.mean(**values)
        inside = self.base.var(**beta) + (beta["mean"] - mean) ** 2
        return zero * mean**2 + partial * inside + one * (1 - mean) ** 2

    def cdf(self, y: Array, **values: Array) -> Array:
        zero, partial, _, beta = _parts(**values)
        return zero + partial * self.base.cdf(y, **beta)

    def sf(self, y: Array, **values: Array) -> Array:
        _, partial, one, beta = _parts(**values)
        return one + partial * self.base.sf(y, **beta)

    def ppf(self, q: Array, **values: Array) -> Array:
        zero, partial, _, beta = _parts(**values)
        return self.base.ppf(((q - zero) / partial).clip(0, 1), **beta)

    def limited_mean(self, x: Array, **values: Array) -> Array:
        _, partial, one, beta = _parts(**values)
        return one * x + partial * self.base.limited_mean(x, **beta)

    def excess(self, x: Array, **values: Array) -> Array:
        _, partial, one, beta = _parts(**values)
        return one * (1 - x) + partial * self.base.excess(x, **beta)

    def mean_of_minimum(self, **values: Array) -> Array:
        _, partial, one, beta = _parts(**values)
        both_partial = partial**2 * self.base.mean_of_minimum(**beta)
        return both_partial + 2 * partial * one * beta["mean"] + one**2


def _parts(
    partial_mean: Array, precision: Array, zero_probability: Array, one_probability: Array
) -> tuple[Array, Array, Array, dict[str, Array]]:
    """The chances of 0, of a ratio in between, and of 1; and the parameters of the beta."""
    any_loss, beta = 1 - zero_probability, {"mean": partial_mean, "precision": precision}
    return zero_probability, any_loss * (1 - one_probability), any_loss * one_probability, beta
