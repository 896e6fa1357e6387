"""The distribution of a loss as it is observed, under a deductible and a limit."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions import PredictedDistribution, _numerics
from cgbm_lgb.distributions._incomplete import Incomplete


class AsObserved:
    """Continuous losses, given that they reached ``truncation``, and capped at ``censoring``."""

    def __init__(self, losses: PredictedDistribution, truncation: Array, censoring: Array) -> None:
        self._losses, self._family = losses, losses.family
        self._values = losses.family.totals(losses.parameters, losses.exposure)
        self._truncation, self._censoring = truncation, censoring
        self._least = np.maximum(truncation, losses.family.support.lower)
        self._log_seen = self._logsf(truncation, slice(None))

    def sf(self, x: Array | float) -> Array:
        return np.where(x < self._censoring, self.reaches(x), 0.0)

    def reaches(self, x: Array | float, rows: IntArray | slice = slice(None)) -> Array:
        """The chance of ``x`` or more, up to the censoring."""
        return np.exp(self._logsf(np.maximum(x, self._least[rows]), rows) - self._log_seen[rows])

    def mean(self) -> Array:
        return self.limited_mean(np.inf)

    @np.errstate(all="ignore")
    def limited_mean(self, limit: Array | float) -> Array:
        cap = np.minimum(limit, self._censoring)
        least = self._truncation
        mean = Incomplete(self._family).mean(least, np.maximum(cap, least), **self._values)
        return np.where(cap <= least, cap, mean)

    @np.errstate(all="ignore")
    def var(self) -> Array:
        square = self._integral(-1, lambda d, s: 2 * d * (1 - s))
        square += self._integral(1, lambda d, s: 2 * d * s)
        heavy = np.isinf(self._censoring - self._least) & ~np.isfinite(self._losses.var())
        return np.where(heavy, np.inf, np.maximum(square - (self.mean() - self._median) ** 2, 0))

    def crps(self, y: Array) -> Array:
        mean_of_minimum = self._median - self._integral(-1, lambda _, s: 1 - s**2)
        mean_of_minimum += self._integral(1, lambda _, s: s**2)
        return y - 2 * self.limited_mean(y) + mean_of_minimum

    @cached_property
    def _median(self) -> Array:
        median = self._losses.ppf(1 - np.exp(self._log_seen) / 2)
        return np.where(median < np.inf, median, self._least).clip(self._least, self._censoring)

    @np.errstate(all="ignore")
    def _logsf(self, x: Array, rows: IntArray | slice) -> Array:
        support = self._family.support
        inside = self._family.logsf(x, **_numerics.take(self._values, rows))
        return np.select([x <= support.lower, x >= support.upper], [0.0, -np.inf], inside)

    @np.errstate(all="ignore")
    def _integral(self, side: int, integrand: Callable[[Array, Array], Array]) -> Array:
        """Of a function of the distance from the median and of ``sf``, down to or up to the end.

        It runs over the log of that distance, piece by piece, until a row's tail has died out.
        """
        median, top = self._median, np.minimum(self._censoring, self._family.support.upper)
        width = top - median if side > 0 else median - self._least
        scale = np.exp(self._logsf(median, slice(None)) - self._losses.logpdf(median))
        scale = np.fmin(scale, width).clip(1e-200, 1e200)
        end, total = np.log1p(width / scale), np.zeros(len(median))
        rows = np.flatnonzero(end > 0)
        for start, stop in pairwise((0, 3, 9, 27, 100)):

            def at(u: Array, rows: IntArray = rows, start: int = start) -> Array:
                distance = scale[rows] * np.expm1(start + u)
                survival = self.reaches(median[rows] + side * distance, rows)
                return integrand(distance, np.nan_to_num(survival)) * (scale[rows] + distance)

            length = np.minimum(end[rows], stop) - start
            total[rows] += _numerics.integral(at, length)
            rows = rows[(end[rows] > stop) & (at(length) > 1e-12 * total[rows])]
        return total
