"""A total times a lognormal factor with mean 1, for the risks that all its policies share."""

import numpy as np

from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.pricing._totals.base import Total
from cgbm_lgb.pricing._totals.window import DENSITY, LIMITED_MEAN, MASS, SF

#: The factor is followed for this many standard deviations to each side.
_REACH = 6.5
#: The integral of the squared survival function leaves out this much probability at each end.
_ENDS = 1e-5


class WithRandomFactor(Total):
    """A mixture, over values of the factor, of the total with known parameters."""

    def __init__(self, known: Total, variances: Array) -> None:
        """``variances`` are those of each total's factor."""
        self._known, self._variances, self._sigmas = known, variances, np.sqrt(np.log1p(variances))
        self.name, self.payments = known.name, known.payments

    @property
    def log_zero(self) -> Array:  # type: ignore[override]
        return self._known.log_zero

    @property
    def typical(self) -> Array:  # type: ignore[override]
        return self._known.typical

    @property
    def greatest(self) -> Array:  # type: ignore[override]
        return np.where(self._variances > 0, np.inf, self._known.greatest)

    @property
    def width(self) -> Array:  # type: ignore[override]
        return np.where(self._variances > 0, np.inf, self._known.width)

    def mean(self, row: IntArray) -> Array:
        return self._known.mean(row=row)

    def var(self, row: IntArray) -> Array:
        known, own = self._known.var(row=row), self._variances[row]
        return known + np.where(own > 0, own * (known + self.mean(row) ** 2), 0.0)

    def max_payments(self, row: IntArray) -> Array:
        return self._known.max_payments(row)

    def sample(self, rng: np.random.Generator, row: IntArray) -> Array:
        sigmas = self._sigmas[row]
        return (
            self._known.sample(rng, row=row)
            * rng.lognormal(-(sigmas**2) / 2, sigmas)
            * self._mean_factor(row)
        )

    def on_grid(self, x: Array, row: IntArray, level: int) -> Array:
        result = np.empty((4, len(x)))
        for k in status.counted(np.unique(row).tolist(), "segment"):
            own, (factors, chances) = row == k, self._factors(k)
            amounts = (x[own, None] / factors).ravel()
            rows = np.full(len(amounts), k)
            most = self._known.width[k] * self._known.max_payments(rows[:1])
            found = self._known.on_grid(np.minimum(amounts, most), rows, level)
            found = found.reshape(4, -1, len(factors))
            result[SF, own] = found[SF] @ chances
            result[DENSITY, own] = found[DENSITY] @ (chances / factors)
            result[LIMITED_MEAN, own] = found[LIMITED_MEAN] @ (chances * factors)
            result[MASS, own] = found[MASS, :, 0] * (len(factors) == 1)
        return result

    def square_on_grid(self, row: IntArray, level: int) -> Array:
        chance = self._any_payment(row)
        low, high = (np.log(self._isf(share * chance, row)) for share in (1 - _ENDS, _ENDS))
        places, weights = np.polynomial.legendre.leggauss(32 * 2**level)
        x = np.exp(low[:, None] + np.outer(high - low, (places + 1) / 2))
        sf = self.on_grid(x.ravel(), np.repeat(row, len(places)), level)[SF].reshape(x.shape)
        return chance**2 * np.exp(low) + (high - low) / 2 * ((x * sf**2) @ weights)

    def _factors(self, k: int) -> tuple[Array, Array]:
        """Values and their chances, closer together than the known total is wide."""
        if not (sigma := self._sigmas[k]):
            return np.ones(1), np.ones(1)
        step = min(0.8, 1 / np.sqrt(1 + 2 * sigma**2 * (1 + self.payments[k])))
        z = step * np.arange(-(count := np.ceil((_REACH + sigma) / step)), count + 1)
        chances = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
        factors = np.exp(sigma * z) / (chances @ np.exp(sigma * z))
        return factors * self._mean_factor(np.array([k])), chances

    def _mean_factor(self, row: IntArray) -> Array:
        """Without a mean to keep, the median is 1. A mean of 1 would make such a tail lighter."""
        return np.where(np.isfinite(self.mean(row)), 1.0, np.sqrt(1 + self._variances[row]))
