"""Sums over the rows by coefficient: all that a Newton step needs. They add up across workers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

#: By basis: each row's cell.
Cells = Mapping[Basis, IntArray]

#: Above so many levels, the largest factor is solved for apart, and so is any other.
_LARGEST_APART, _OTHERS_APART = 60, 500


@dataclass(frozen=True)
class Blocks:
    """The terms of one parameter, by how they are solved for.

    The ``dense`` terms follow the intercept in one matrix. Each ``apart`` is a factor with many
    levels, whose own block of the information is diagonal, so that it is eliminated cheaply.
    """

    dense: Sequence[Basis]
    apart: Sequence[Basis]

    @classmethod
    def of(cls, bases: Sequence[Basis]) -> Blocks:
        factors = sorted((b for b in bases if b.functions is None), key=lambda b: -b.size)
        apart = [
            b for k, b in enumerate(factors) if b.size > (_OTHERS_APART if k else _LARGEST_APART)
        ]
        return cls([basis for basis in bases if basis not in apart], apart)

    @property
    def places(self) -> dict[Basis, slice]:
        ends = np.cumsum([1, *(basis.size for basis in self.dense)]).tolist()
        return {basis: slice(ends[k], ends[k + 1]) for k, basis in enumerate(self.dense)}

    @property
    def size(self) -> int:
        return 1 + sum(basis.size for basis in self.dense)


@dataclass(frozen=True)
class Information:
    """The information matrix of the coefficients, less the blocks between two factors apart."""

    dense: Array
    #: By factor apart: a row for each level, with its information shared with each dense
    #: coefficient. The first of those is the intercept, so that column is also the level's own.
    shared: Mapping[Basis, Array]

    @classmethod
    def of(cls, blocks: Blocks, cells: Cells, weights: Array) -> Information:
        places, dense = blocks.places, np.zeros((blocks.size, blocks.size))
        cells = {basis: cells[basis].astype(np.intp) for basis in (*blocks.dense, *blocks.apart)}
        own = {b: _sums(cells[b], weights, len(b.counts)) for b in cells}
        dense[0, 0] = weights.sum()
        for basis, place in places.items():
            dense[0, place] = dense[place, 0] = basis.project(own[basis])
            if basis.functions is None:
                dense[place, place] = np.diag(own[basis])
            else:
                dense[place, place] = basis.project(own[basis][:, None] * basis.functions)
        for first, second in combinations(places, 2):
            block = _between(first, second, cells, weights)
            dense[places[first], places[second]] = block
            dense[places[second], places[first]] = block.T
        shared = {
            factor: np.column_stack(
                [own[factor], *(_between(factor, b, cells, weights) for b in places)]
            )
            for factor in blocks.apart
        }
        total = workers.allreduce_sum
        return cls(total(dense), {factor: total(own) for factor, own in shared.items()})

    def plus(self, other: Information) -> Information:
        shared = {factor: own + other.shared[factor] for factor, own in self.shared.items()}
        return Information(self.dense + other.dense, shared)

    def times(self, factor: float) -> Information:
        return Information(factor * self.dense, {b: factor * own for b, own in self.shared.items()})


def _between(first: Basis, second: Basis, cells: Cells, weights: Array) -> Array:
    """The block of the information between two terms, from the sums by pair of cells."""
    if second.size > first.size:
        return _between(second, first, cells, weights).T
    shape = len(first.counts), len(second.counts)
    if shape[0] * shape[1] <= 4 * len(weights) or second.functions is None:
        pairs = cells[first] * shape[1] + cells[second]
        sums = _sums(pairs, weights, shape[0] * shape[1]).reshape(shape)
    else:
        sums = sparse.coo_array((weights, (cells[first], cells[second])), shape)
    return first.project(sums if second.functions is None else sums @ second.functions)


def _sums(cells: IntArray, values: Array, n_cells: int) -> Array:
    return np.asarray(np.bincount(cells, values, n_cells), dtype=float)


def own_information(basis: Basis, cells: Cells, weights: Array) -> Array:
    """The diagonal of one term's block."""
    sums = workers.allreduce_sum(_sums(cells[basis], weights, len(basis.counts)))
    return sums if basis.functions is None else sums @ basis.functions**2


def sums_by_coefficient(bases: Sequence[Basis], cells: Cells, values: Array) -> dict[Basis, Array]:
    own = [basis.project(_sums(cells[basis], values, len(basis.counts))) for basis in bases]
    total = workers.allreduce_sum(np.concatenate([np.empty(0), *own]))
    return dict(zip(bases, np.split(total, np.cumsum([b.size for b in bases])), strict=False))
