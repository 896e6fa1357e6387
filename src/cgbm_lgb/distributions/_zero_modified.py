"""What the families with a mass at 0 of their own share."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions._base import Family, Gradient, share
from cgbm_lgb.distributions._counts import CountFamily


class ZeroModified(Family):
    """A family whose ``sf`` is that of a ``base`` family times a factor, from 0 upwards."""

    base: Family

    @abstractmethod
    def parts(self, *args: Any, **kwargs: Any) -> tuple[Array, dict[str, Array]]:
        """Split the parameters into the factor on ``sf`` and those of the base family.

        Parameters
        ----------
        **kwargs : ndarray
            The parameters, by name.

        Returns
        -------
        factor : ndarray
        base : dict of ndarray
        """

    def mean(self, *args: Any, **values: Any) -> Array:
        factor, base = self.parts(**values)
        return values["mean"] if "mean" in values else factor * self.base.mean(**base)

    def var(self, *args: Any, **values: Any) -> Array:
        factor, base = self.parts(**values)
        return factor * (self.base.var(**base) + (1 - factor) * self.base.mean(**base) ** 2)

    def cdf(self, y: Array, *args: Any, **values: Any) -> Array:
        return 1 - self.sf(y, **values)

    def sf(self, y: Array, *args: Any, **values: Any) -> Array:
        factor, base = self.parts(**values)
        return np.minimum(factor * self.base.sf(y, **base), 1)

    def limited_mean(self, x: Array, *args: Any, **values: Any) -> Array:
        factor, base = self.parts(**values)
        return factor * self.base.limited_mean(x, **base)

    def excess(self, x: Array, *args: Any, **values: Any) -> Array:
        factor, base = self.parts(**values)
        return factor * self.base.excess(x, **base)

    def mean_of_minimum(self, *args: Any, **values: Any) -> Array:
        factor, base = self.parts(**values)
        return factor**2 * self.base.mean_of_minimum(**base)


class ZeroModifiedCount(ZeroModified, CountFamily):
    """The same for counts."""

    base: CountFamily

    def log_pgf(self, d: Any, *args: Any, **values: Any) -> Any:
        factor, base = self.parts(**values)
        change = factor * special.expm1(self.base.log_pgf(d, **base))
        # Where a claim is certain, this can round to -1.
        return special.log1p(np.where(change == -1, -1 + 2e-16, change))


def log_any_claim(rate: Array) -> Array:
    """The log of the chance that a Poisson count is above 0."""
    return np.log(-np.expm1(-rate))


def claim_rate_gradient(y: Array, claim_rate: Array) -> Gradient:
    """For a response that is above 0 with probability ``1 - exp(-claim_rate)``."""
    ratio = claim_rate / np.expm1(np.minimum(claim_rate, 500))
    return np.where(y > 0, -ratio, claim_rate), claim_rate * ratio


def guess_claim_rate(y: Array, exposure: Array, weight: Array) -> float:
    return float(-np.log1p(-share(y > 0, weight)) / np.average(exposure, weights=weight))


def on_rows(rows: IntArray, n_rows: int, gradient: Gradient) -> Gradient:
    """The gradient of a parameter about which only some rows say anything."""
    derivative, information = np.zeros((2, n_rows))
    derivative[rows], information[rows] = gradient
    return derivative, information
