"""One parameter's terms on the rows: from coefficients to scores, and from rows to sums.

Each pass over the rows costs about the same, however many cells it has. So terms with few cells
are bundled, and a row's cell in a bundle stands for its cells in all of them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from scipy import sparse

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._model.tables import Axis
from cgbm_lgb._utils.arrays import Array, IntArray

#: By basis: each row's cell.
Cells = Mapping[Basis, IntArray]

#: Above so many levels, the largest factor is solved for apart, and so is any other.
_LARGEST_APART, _OTHERS_APART = 60, 500
#: The sums by pair of cells of two such bundles still fit in the processor's cache.
_BUNDLE_CELLS = 400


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

    @cached_property
    def places(self) -> dict[Basis, slice]:
        ends = np.cumsum([1, *(basis.size for basis in self.dense)]).tolist()
        return {basis: slice(ends[k], ends[k + 1]) for k, basis in enumerate(self.dense)}

    @property
    def size(self) -> int:
        return 1 + sum(basis.size for basis in self.dense)


@dataclass(frozen=True, eq=False)
class Bundle:
    """Some terms, taken as one."""

    bases: Sequence[Basis]
    #: Each row's cell.
    cells: IntArray
    n_cells: int
    #: By cell, the basis functions of all its terms in turn. None for a factor on its own.
    functions: Array | None

    @classmethod
    def of(cls, bases: Sequence[Basis], cells: Cells) -> Bundle:
        # A curve and the effects of its single values have the same cells.
        sides = {tuple(basis.axes): basis for basis in bases}
        shape = [len(basis.counts) for basis in sides.values()]
        first, *others = sides.values()
        joint = cells[first].astype(np.intp)
        for basis in others:
            joint *= len(basis.counts)
            joint += cells[basis]
        if len(bases) == 1:
            return cls(bases, joint, shape[0], first.functions)
        within = dict(zip(sides, np.indices(shape).reshape(len(shape), -1), strict=True))
        functions = np.hstack([b.values(np.eye(b.size))[within[tuple(b.axes)]] for b in bases])
        return cls(bases, joint, prod(shape), functions)

    def sums(self, values: Array) -> Array:
        """By cell."""
        return sums_by_cell(self.cells, values, self.n_cells)

    def sums_with(self, other: Bundle, values: Array) -> Array | sparse.coo_array:
        """By pair of cells."""
        shape = self.n_cells, other.n_cells
        if prod(shape) > 4 * len(values):
            return sparse.coo_array((values, (self.cells, other.cells)), shape)
        pairs = self.cells * other.n_cells
        pairs += other.cells
        return sums_by_cell(pairs, values, prod(shape)).reshape(shape)

    def values(self, coefficients: Array) -> Array:
        """By cell."""
        return coefficients if self.functions is None else self.functions @ coefficients

    def project(self, sums: Array | sparse.sparray) -> Array:
        """From sums by cell, along the last axis, to sums by coefficient."""
        if self.functions is not None:
            return sums @ self.functions
        return sums if isinstance(sums, np.ndarray) else sums.toarray()


@dataclass(frozen=True)
class Design:
    """The design matrix of some terms, without its zeros."""

    blocks: Blocks
    #: By bundle of dense terms: the places of its coefficients among all the dense ones.
    dense: Mapping[Bundle, IntArray]
    apart: Mapping[Basis, Bundle]

    @classmethod
    def of(cls, bases: Sequence[Basis], cells: Cells) -> Design:
        blocks = Blocks.of(bases)
        dense = {
            Bundle.of(own, cells): np.r_[tuple(blocks.places[basis] for basis in own)]
            for own in _bundled(blocks.dense)
        }
        return cls(blocks, dense, {factor: Bundle.of([factor], cells) for factor in blocks.apart})

    def on(self, rows: IntArray) -> Design:
        dense = {replace(own, cells=own.cells[rows]): at for own, at in self.dense.items()}
        apart = {b: replace(own, cells=own.cells[rows]) for b, own in self.apart.items()}
        return Design(self.blocks, dense, apart)

    def add(self, coefficients: Mapping[Basis, Array], scores: Array) -> None:
        """Add the terms to each row's score, in place. A factor apart may be left out."""
        for bundle in (*self.dense, *(own for b, own in self.apart.items() if b in coefficients)):
            own = np.concatenate([coefficients[basis] for basis in bundle.bases])
            scores += bundle.values(own).take(bundle.cells)

    def sums(self, values: Array) -> Array:
        """This worker's sums by coefficient: the dense ones, and then each factor's apart."""
        dense = np.full(self.blocks.size, values.sum())
        for bundle, places in self.dense.items():
            dense[places] = bundle.project(bundle.sums(values))
        return np.concatenate([dense, *(own.sums(values) for own in self.apart.values())])

    def by_basis(self, sums: Array) -> dict[Basis, Array]:
        bases = [*self.blocks.dense, *self.apart]
        parts = np.split(sums[1:], np.cumsum([basis.size for basis in bases], dtype=int))
        return dict(zip(bases, parts, strict=False))


def _bundled(bases: Sequence[Basis]) -> list[list[Basis]]:
    """Each term joins the first bundle with room for it. That is the same on all workers."""
    by_axes: dict[tuple[Axis, ...], list[Basis]] = {}
    for basis in sorted(bases, key=lambda basis: -len(basis.counts)):
        by_axes.setdefault(tuple(basis.axes), []).append(basis)
    bundles: list[tuple[int, list[Basis]]] = []
    for own in by_axes.values():
        size = len(own[0].counts)
        # Sums by pair of cells only save work while there are fewer of them than rows.
        most = min(_BUNDLE_CELLS, np.sqrt(own[0].counts.sum() / 2))
        for k, (n_cells, members) in enumerate(bundles):
            if n_cells * size <= most:
                bundles[k] = n_cells * size, members + own
                break
        else:
            bundles.append((size, own))
    return [members for _, members in bundles]


def sums_by_cell(cells: IntArray, values: Array, n_cells: int) -> Array:
    return np.asarray(np.bincount(cells, values, n_cells), dtype=float)
