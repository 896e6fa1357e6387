"""What a fit knows about its own error.

On its link scale, the error of a parameter has three independent parts: that of its level, that of
its smooth terms and that of its trees. Each is a sum of independent standard normal variables,
times *loadings* that depend on the row. Rows that load on the same variable are wrong together.
The level alone sets the total over the training rows, so the other two average to 0 there.
A control's levels count among the smooth terms. A trend keeps its own error.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from cgbm_lgb._model.masks import in_blocks
from cgbm_lgb._model.scoring import Forest
from cgbm_lgb._model.tables import Axis, cells_of
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array, Float32Array

#: The rows that a thread takes at a time.
_BLOCK = 8192


@dataclass(frozen=True, eq=False)
class TermEstimate:
    """One smooth term as it was fitted before the trees. Its arrays have a row for each cell."""

    name: str
    axes: Sequence[Axis]
    values: Float32Array
    exposure: Float32Array
    #: The share of each level's estimate that comes from its own rows. Empty for a curve.
    credibility: Float32Array
    #: The cell's weight in the average over the training rows.
    shares: Float32Array
    #: The variance that a cell has in common with no other.
    own_variance: Float32Array
    #: The rest of its error, in terms of this term's rows of ``SmoothErrors.root``. None if each
    #: cell has one of those rows.
    functions: Float32Array | None

    @property
    def n_coefficients(self) -> int:
        return len(self.values) if self.functions is None else self.functions.shape[1]


@dataclass(frozen=True, eq=False)
class SmoothErrors:
    """The joint posterior of one parameter's smooth terms."""

    terms: Sequence[TermEstimate]
    #: A row for each coefficient of each term. Times its transpose, it is their covariance.
    root: Float32Array

    def cells(self, matrix: Array, values: Array) -> sparse.csr_array:
        """For each row, its value in its cell of each term."""
        starts = np.cumsum([0, *(len(term.values) for term in self.terms)])
        found = np.empty((len(self.terms), len(matrix)), dtype=np.int32)
        for own, term, start in zip(found, self.terms, starts, strict=False):
            np.add(cells_of(term.axes, matrix), start, out=own, casting="unsafe")
        # With wider ends than it needs, SciPy would copy the cells into that type too.
        ends = np.arange(0, found.size + 1, len(found)).astype(
            sparse.get_index_dtype(maxval=found.size)
        )
        repeated = np.repeat(values, len(self.terms))
        return sparse.csr_array((repeated, found.T.ravel(), ends), (len(matrix), starts[-1]))

    def shared_variance(self, by_cell: sparse.csr_array, n_jobs: int | None) -> Array:
        """The sum of squares in each row of ``by_cell @ loadings``."""
        from cgbm_lgb._model import kernels

        total = np.zeros(by_cell.shape[0])
        ends, cells = by_cell.indptr.astype(np.int64), by_cell.indices.astype(np.int32, copy=False)
        panels = self._panels

        def add(rows: slice) -> None:
            own = ends[rows.start : rows.stop + 1]
            most = np.diff(own).max() + 3
            room = np.empty(kernels.PANEL), np.empty(most), np.empty(most, np.uint32)
            for first, panel in panels:
                kernels.add_squares(own, cells, by_cell.data, first, panel, *room, total[rows])

        in_blocks(add, len(total), _BLOCK, n_jobs)
        return total

    def only(self, terms: Sequence[TermEstimate]) -> SmoothErrors:
        """The error of some of the terms."""
        return SmoothErrors(terms, np.vstack([self._roots[term] for term in terms]))

    @cached_property
    def _roots(self) -> dict[TermEstimate, Float32Array]:
        ends = np.cumsum([term.n_coefficients for term in self.terms])
        return dict(zip(self.terms, np.split(self.root, ends), strict=False))

    @cached_property
    def loadings(self) -> Float32Array:
        """A row for each cell of each term."""
        parts = []
        for term, root in self._roots.items():
            by_cell = root if term.functions is None else term.functions @ root
            parts.append(by_cell - term.shares @ by_cell)
        return np.vstack(parts, dtype=np.float32)

    @cached_property
    def _panels(self) -> list[tuple[int, Float32Array]]:
        """The loadings in strips of columns that fit in the processor's cache.

        The root is triangular, so each strip starts at the first cell where it is not 0.
        """
        from cgbm_lgb._model.kernels import PANEL

        panels = []
        for start in range(0, self.loadings.shape[1], PANEL):
            strip = self.loadings[:, start : start + PANEL]
            first = int(strip.any(axis=1).argmax())
            panel = np.zeros((len(strip) - first, PANEL), np.float32)
            panel[:, : strip.shape[1]] = strip[first:]
            panels.append((first, panel))
        return panels

    @cached_property
    def own_variance(self) -> Array:
        return np.concatenate([term.own_variance for term in self.terms], dtype=float)

    @cached_property
    def shares(self) -> Array:
        return np.concatenate([term.shares for term in self.terms], dtype=float)


@dataclass(frozen=True, eq=False)
class TreeErrors:
    """The error of one parameter's trees, from how those of the folds differ."""

    #: The fold that grew each of the boosted trees.
    folds: Sequence[int]
    #: By fold: the average of its trees over the training rows.
    means: Array
    #: What turns the differences between the folds into loadings.
    scale: float
    #: The variance that every row has besides, for the effects that no fold has found.
    row_variance: float
    trees: Sequence[Tree]

    def loadings(self, matrix: Array, n_jobs: int | None) -> Array:
        """With shape (rows, folds)."""
        sums = self._forest.score(matrix, n_jobs=n_jobs) - self.means[:, None]
        return (self.scale * (sums - sums.mean(axis=0))).T

    @cached_property
    def _forest(self) -> Forest:
        by_fold: list[list[Tree]] = [[] for _ in self.means]
        for fold, tree in zip(self.folds, self.trees, strict=False):
            by_fold[fold].append(tree)
        return Forest(by_fold)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """All three parts, for all parameters."""

    #: The covariance of the intercepts. None if the model does not know it.
    levels: Array | None = None
    smooth: Mapping[str, SmoothErrors] = field(default_factory=dict)
    trees: Mapping[str, TreeErrors] = field(default_factory=dict)
    #: After a recalibration: the average ``Trend.distances`` of the rows that set the level.
    trend_origin: float = 0.0
