"""What the families on 0, 1, 2, ... share."""

from typing import Any

import numpy as np

from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions._base import Family, unit_moments
from cgbm_lgb.distributions._numerics import half_mean_difference, series, take
from cgbm_lgb.distributions._support import COUNTS

#: The midpoint rule on these angles is exact for counts up to twice their number.
_ANGLES = np.pi * (np.arange(16) + 0.5) / 16


class CountFamily(Family):
    """The base class for a family on 0, 1, 2, ...

    A subclass gives ``links``, ``logpdf``, ``mean`` and ``var``. Probabilities, quantiles and
    limited means then come from summing its masses.
    """

    support = COUNTS
    discrete = True

    def cdf(self, y: Array, *args: Any, **values: Any) -> Array:
        upwards, total = self._sum_one_tail(y, 0, values)
        return np.where(upwards, 1 - total, total)

    def sf(self, y: Array, *args: Any, **values: Any) -> Array:
        upwards, total = self._sum_one_tail(y, 0, values)
        return np.where(upwards, total, 1 - total)

    def excess(self, x: Array, *args: Any, **values: Any) -> Array:
        upwards, total = self._sum_one_tail(x, 1, values)
        return np.where(upwards, total, self.mean(**values) - x + total)

    def limited_mean(self, x: Array, *args: Any, **values: Any) -> Array:
        return np.where(
            x <= 1, x * self.sf(0 * x, **values), self.mean(**values) - self.excess(x, **values)
        )

    def log_pgf(self, d: Any, *args: Any, **values: Any) -> Any:
        """The log of the probability generating function at ``1 - d``: ``log E[(1 - d)^Y]``.

        A frequency needs it for totals of claims. It also makes the CRPS of a large count quick.

        Parameters
        ----------
        d : ndarray of complex
            The arguments, which broadcast against the parameters.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray of complex
        """
        raise NotImplementedError

    def mean_of_minimum(self, *args: Any, **values: Any) -> Array:
        mean = self.mean(**values)
        if type(self).log_pgf is CountFamily.log_pgf:
            return series(
                lambda k, rows: self.sf(k, **take(values, rows)) ** 2, 0 * mean, 1, np.inf
            )
        variance = self.var(**values)
        beyond = self.logpdf(np.full(len(mean), 2.0 * len(_ANGLES)), **values)
        small = (mean + variance < 8) & (beyond < 2 * np.log(np.minimum(mean, 1)) - 25)
        result, few, many = mean.copy(), take(values, small), take(values, ~small)
        # |k| is the mean of (1 - cos(k a)) / (1 - cos(a)) over all angles a.
        for angle in _ANGLES:
            log_cf = self.log_pgf(np.full(small.sum(), 1 - np.exp(1j * angle)), **few)
            result[small] += np.expm1(2 * log_cf.real) / (2 * len(_ANGLES) * (1 - np.cos(angle)))
        # On whole numbers the integral runs over one period, which 2 atan(t / 2) maps onto it.
        result[~small] -= half_mean_difference(
            lambda t: self.log_pgf(2 * t / (t + 2j), **many), np.sqrt(variance[~small]) + 1
        )
        return result

    def _sum_one_tail(self, x: Array, power: int, values: dict[str, Array]) -> tuple[Mask, Array]:
        """Sum ``|k - x|^power P(k)`` up to ``x``, or beyond it where so little is left there."""
        first = np.floor(x)
        following = self.logpdf(first + 1, **values)
        decay = -np.expm1(self.logpdf(first + 2, **values) - following)
        upwards = (x >= self.mean(**values)) & ~(np.exp(following) > 1e-5 * decay)

        def term(k: Array, rows: IntArray) -> Array:
            return np.abs(k - x[rows]) ** power * np.exp(self.logpdf(k, **take(values, rows)))

        last = np.where(upwards, np.inf, 0)
        return upwards, series(term, first + upwards, np.where(upwards, 1, -1), last)

    def ppf(self, q: Array, *args: Any, **values: Any) -> Array:
        # Throughout, cdf(below) < q <= cdf(above).
        below, above = np.full(q.shape, -1.0), np.full(q.shape, np.inf)
        trial = np.floor(self.mean(**values))
        stride = np.ceil(np.sqrt(self.var(**values))).clip(1, trial + 1)
        rows = np.flatnonzero(q < 1)
        while rows.size:
            k = trial[rows]
            reached = self.cdf(k, **take(values, rows)) >= q[rows]
            low = below[rows] = np.where(reached, below[rows], k)
            high = above[rows] = np.where(reached, k, above[rows])
            # Stride away from the mean until the quantile is passed, and bisect from then on.
            middle, step = np.floor((low + high) / 2), stride[rows]
            k = np.where(reached, np.maximum(middle, high - step), np.minimum(middle, low + step))
            trial[rows], stride[rows] = k, 2 * step
            rows = rows[(low < k) & (k < high)]
        return above


def guess_mean_and_size(y: Array, exposure: Array, weight: Array) -> dict[str, float]:
    """By moments, for a variance of ``w mean (1 + mean / size)``."""
    mean = unit_moments(y, exposure, weight)[0]
    extra = (weight * ((y - exposure * mean) ** 2 - y)).sum() / (weight * exposure).sum()
    return {"mean": mean, "size": mean**2 / max(extra, 1e-3 * mean)}
