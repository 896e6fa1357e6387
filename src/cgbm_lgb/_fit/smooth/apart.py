"""What a factor apart shares with the dense terms: a row of the information for each level.

A Newton step eliminates the levels. That takes the product of each row with itself, over the
level's own information plus its penalty, and is done again for every penalty that is tried.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cgbm_lgb._fit.smooth.design import Bundle
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

#: Above so many levels, those of about the same credibility are eliminated together.
MANY_LEVELS = 1000
#: The number of such bands is in this range, and as high as their matrices' entries allow.
_BANDS, _MOST_ENTRIES = (6, 24), 2**24
#: Levels whose rows are held as a matrix at one time.
_CHUNK = 2048


@dataclass(eq=False)
class FewLevels:
    """The rows as a matrix."""

    matrix: Array

    @property
    def own(self) -> Array:
        """Each level's own information, which is also what it shares with the intercept."""
        return self.matrix[:, 0]

    def plus(self, other: FewLevels) -> FewLevels:
        return FewLevels(self.matrix + other.matrix)

    def rows(self) -> Array:
        return self.matrix.copy()

    def weighted_sum(self, weights: Array) -> Array:
        return weights @ self.matrix

    def dot(self, step: Array) -> Array:
        return self.matrix @ step

    def absorbed(self, penalty: Array) -> Array:
        """The information that the levels take from the dense terms, under this penalty."""
        scaled = self.matrix / np.sqrt(self.own + penalty)[:, None]
        return scaled.T @ scaled

    def variances(self, covariance: Array) -> Array:
        """Of each row's product with dense coefficients that have this covariance."""
        return np.einsum("ij,ij->i", self.matrix @ covariance, self.matrix)


class _Bands(NamedTuple):
    #: Each level's band.
    numbers: IntArray
    #: By band: the information that its levels would absorb without a penalty.
    absorbed: Array


@dataclass(eq=False)
class ManyLevels:
    """The rows as sparse sums by level and cell, with the methods of ``FewLevels``.

    A level absorbs its credibility times what it would without a penalty. So the products are
    summed only once, in bands of credibility, and each penalty then reweights the bands. That
    changes the steps a little, but not where they lead.
    """

    own: Array
    #: For each bundle of dense terms: the sums, the bundle, and the places of its coefficients.
    tables: Sequence[sparse.csr_array]
    bundles: Mapping[Bundle, IntArray]
    _bands: _Bands | None = None

    @property
    def _size(self) -> int:
        return 1 + sum(map(len, self.bundles.values()))

    def plus(self, other: ManyLevels) -> ManyLevels:
        tables = [a + b for a, b in zip(self.tables, other.tables, strict=True)]
        return replace(self, own=self.own + other.own, tables=tables, _bands=None)

    def rows(self, levels: IntArray | slice = slice(None)) -> Array:
        rows = np.empty((len(own := self.own[levels]), self._size), order="F")
        rows[:, 0] = own
        for table, (bundle, places) in zip(self.tables, self.bundles.items(), strict=True):
            rows[:, places] = bundle.project(table[levels])
        return rows

    def weighted_sum(self, weights: Array) -> Array:
        total = np.full(self._size, weights @ self.own)
        for table, (bundle, places) in zip(self.tables, self.bundles.items(), strict=True):
            total[places] = bundle.project(table.T @ weights)
        return total

    def dot(self, step: Array) -> Array:
        total = self.own * step[0]
        for table, (bundle, places) in zip(self.tables, self.bundles.items(), strict=True):
            total += table @ bundle.values(step[places])
        return total

    def absorbed(self, penalty: Array) -> Array:
        numbers, absorbed = self._bands = self._bands or self._in_bands(penalty)
        credible = np.bincount(numbers, self.own**2 / (self.own + penalty), len(absorbed))
        return np.tensordot(credible / absorbed[:, 0, 0].clip(1e-300), absorbed, 1)

    def variances(self, covariance: Array) -> Array:
        assert self._bands, "The covariance comes from what the levels have absorbed."
        numbers, absorbed = self._bands
        n_levels = np.bincount(numbers, self.own > 0, len(absorbed)).clip(1)
        return self.own * (np.tensordot(absorbed, covariance) / n_levels)[numbers]

    def _in_bands(self, penalty: Array) -> _Bands:
        # Where a fold has none of a level's rows, only rounding is left of its information.
        present = self.own > 1e-12 * self.own.mean()
        # Below a credibility of 1%, it hardly matters to the dense terms what it is.
        odds = np.log(self.own.clip(0) / penalty + 0.01)
        places = (odds - odds.min()) / (np.ptp(odds) or 1)
        n_bands = np.clip(_MOST_ENTRIES // self._size**2, *_BANDS)
        numbers = np.minimum(places * n_bands, n_bands - 1).astype(np.intp)
        absorbed = np.zeros((n_bands, self._size, self._size))
        for band, total in enumerate(absorbed):
            levels = np.flatnonzero(present & (numbers == band))
            for start in range(0, len(levels), _CHUNK):
                scaled = self.rows(chunk := levels[start : start + _CHUNK])
                scaled /= np.sqrt(self.own[chunk])[:, None]
                total += scaled.T @ scaled
        return _Bands(numbers, absorbed)


Shared = FewLevels | ManyLevels


def shared_with(factor: Bundle, dense: Mapping[Bundle, IntArray], weights: Array) -> Shared:
    """From each row's information, on all workers."""
    own, tables = factor.sums(weights), (factor.sums_with(bundle, weights) for bundle in dense)
    if factor.n_cells > MANY_LEVELS:
        totals = [workers.allreduce_sum(sparse.csr_array(table)) for table in tables]
        return ManyLevels(workers.allreduce_sum(own), totals, dense)
    matrix = np.empty((len(own), 1 + sum(map(len, dense.values()))))
    matrix[:, 0] = own
    for table, (bundle, places) in zip(tables, dense.items(), strict=True):
        matrix[:, places] = bundle.project(table)
    return FewLevels(workers.allreduce_sum(matrix))
