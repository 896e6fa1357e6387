"""Terms that are look-up tables: smooth curves, credibility-weighted levels and surfaces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cgbm_lgb._data.schema import Feature
from cgbm_lgb._model.masks import Steps, padded_edges
from cgbm_lgb._model.terms import Term
from cgbm_lgb._model.trees import DEFAULT_LEFT, NAN_IS_MISSING, Tree
from cgbm_lgb._utils.arrays import Array, IntArray

#: From this many rows on, the compiled search for their cells is worth starting numba.
_LONG = 100_000


@dataclass(frozen=True, eq=False)
class Axis:
    """One feature, cut into cells. The last cell is for a missing value or an unknown level."""

    #: The feature's position in the schema.
    feature: int
    n_cells: int
    #: Cell ``i`` holds ``edges[i - 1] < x <= edges[i]``. Without edges, each level has a cell.
    edges: Array | None = None

    def cells(self, matrix: Array) -> IntArray:
        return self.cells_in(matrix[:, self.feature])

    def cells_in(self, column: Array) -> IntArray:
        if self.edges is not None and len(column) >= _LONG:
            from cgbm_lgb._model import kernels

            cells = np.empty(len(column), np.intp)
            column, edges = np.require(column, float, ["C", "W"]), padded_edges(self.edges)
            kernels.bin_column(column, False, edges, self.n_cells - 1, cells)
            return cells
        found = column if self.edges is None else self.edges.searchsorted(column)
        return np.where(np.isnan(column), self.n_cells - 1, found).astype(np.intp, copy=False)


def cells_of(axes: Sequence[Axis], matrix: Array) -> IntArray:
    """Each row's cell in a table with these axes, once that is flattened."""
    cells = axes[0].cells(matrix)
    for axis in axes[1:]:
        cells = cells * axis.n_cells + axis.cells(matrix)
    return cells


def axes_entry(axes: Sequence[Axis]) -> dict[str, Any]:
    """For a model file."""
    return {
        "features": [axis.feature for axis in axes],
        "edges": [None if axis.edges is None else axis.edges.tolist() for axis in axes],
    }


def axes_from_entry(entry: Mapping[str, Any], features: Sequence[Feature]) -> list[Axis]:
    """Raise ValueError unless the axes in a model file are safe to use on those features."""
    axes = []
    for position, given in zip(entry["features"], entry["edges"], strict=True):
        feature = features[position]
        if position < 0 or (feature.kind == "categorical") != (given is None):
            raise ValueError("a table does not suit its feature")
        edges = None if given is None else np.array(given, dtype=float)
        if not len(feature.levels if edges is None else edges):
            raise ValueError("a table has too few cells")
        if edges is None:
            axes.append(Axis(position, len(feature.levels) + 1))
        elif edges.ndim == 1 and np.isfinite(edges).all() and (edges[1:] >= edges[:-1]).all():
            axes.append(Axis(position, len(edges) + 2, edges))
        else:
            raise ValueError("a table's edges do not rise")
    if not len(axes) == len({axis.feature for axis in axes}) in (1, 2):
        raise ValueError("a table has neither one feature nor two")
    return axes


@dataclass(frozen=True, eq=False)
class Table(Term):
    """A value on the link scale for each cell of one feature, or of two."""

    axes: Sequence[Axis]
    values: Array
    #: The training rows in each cell, and at least 1.
    counts: IntArray
    #: The fall in loss that it brings, in the unit of a tree's gain.
    gain: float
    degrees_of_freedom: float

    @property
    def features(self) -> set[int]:
        return {axis.feature for axis in self.axes}

    def as_steps(self) -> Steps | None:
        axis = self.axes[0]
        return Steps(axis.feature, axis.edges, self.values) if len(self.axes) == 1 else None

    def predict(self, matrix: Array) -> Array:
        return self.values.take(cells_of(self.axes, matrix))

    def shap_values(self, matrix: Array, n_jobs: int | None) -> tuple[Array, float]:
        if len(self.axes) > 1:
            return super().shap_values(matrix, n_jobs)
        # As in its tree, where each further leaf of a cell has one row.
        rows = self.counts + np.bincount(_leaf_order(self.axes[0])[0]) - 1
        mean, values = np.average(self.values, weights=rows), np.zeros(matrix.shape[::-1])
        values[self.axes[0].feature] = self.predict(matrix) - mean
        return values, float(mean)

    def importance(self, kind: str, n_features: int) -> Array:
        """A degree of freedom counts as a split, and two features share both equally."""
        total, each = np.zeros(n_features), 1 / len(self.axes)
        own = each * self.gain if kind == "gain" else np.ceil(each * self.degrees_of_freedom)
        total[[axis.feature for axis in self.axes]] = own
        return total

    def scaled(self, factor: float) -> Table:
        return replace(self, values=factor * self.values, gain=factor * self.gain)

    def recoded(self, positions: IntArray, codes: Mapping[int, IntArray]) -> Table:
        axes, values, counts = [], self.values, self.counts
        for number, axis in enumerate(self.axes):
            moved = replace(axis, feature=int(positions[axis.feature]))
            if axis.edges is None and (old := codes.get(moved.feature)) is not None:
                # The code -1 takes the last cell, which is that of an unknown level.
                cells, moved = np.append(old, -1), replace(moved, n_cells=len(old) + 1)
                values, counts = values.take(cells, number), counts.take(cells, number)
                counts[(slice(None),) * number + (np.flatnonzero(old < 0),)] = 1
            axes.append(moved)
        return replace(self, axes=axes, values=values, counts=counts)

    def check(self) -> None:
        """Raise ValueError unless this table is safe to use."""
        numbers = np.append(self.values, [self.gain, self.degrees_of_freedom])
        counts = self.counts.min() >= 1 and self.counts.sum(dtype=float) < 2**31
        if not (counts and np.isfinite(numbers).all()):
            raise ValueError("a table's values or counts are out of range")

    def as_trees(self) -> Sequence[Tree]:
        return [self._tree]

    @cached_property
    def _tree(self) -> Tree:
        """A balanced tree with a leaf for each cell. It splits levels by their codes."""
        orders, thresholds = zip(*map(_leaf_order, self.axes), strict=True)
        values = self.values[np.ix_(*orders)].ravel()
        # A cell with several leaves keeps its rows in the first. SHAP needs a row in each other.
        firsts = [np.isin(np.arange(len(o)), np.unique(o, return_index=True)[1]) for o in orders]
        counts = self.counts[np.ix_(*orders)]
        counts[~np.logical_and.outer(firsts[0], firsts[-1]) if firsts[1:] else ~firsts[0]] = 1
        rows, sums = (np.cumsum([0, *own.ravel()]) for own in (counts, counts.ravel() * values))
        strides = [len(values) // len(orders[0]), 1][: len(orders)]
        splits: list[list[Any]] = []

        def grow(first: int, end: int) -> int:
            """The node for a range of leaves."""
            if end - first == 1:
                return ~first
            number = 0 if end - first > strides[0] else 1
            stride, size = strides[number], len(orders[number])
            middle = first + (end - first) // stride // 2 * stride
            place = middle // stride % size
            decision = NAN_IS_MISSING | (DEFAULT_LEFT if place > _MISSING_LEAF else 0)
            node, count = len(splits), rows[end] - rows[first]
            mean = (sums[end] - sums[first]) / max(count, 1)
            splits.append([self.axes[number].feature, thresholds[number][place - 1], decision])
            splits[node] += [count, mean, grow(first, middle), grow(middle, end)]
            return node

        grow(0, len(values))
        feature, threshold, decision, count, mean, left, right = zip(*splits, strict=True)
        return Tree.from_lists(
            {
                "split_feature": feature,
                "split_gain": [self.gain / len(splits)] * len(splits),
                "threshold": threshold,
                "decision_type": decision,
                "left_child": left,
                "right_child": right,
                "leaf_value": values.tolist(),
                **dict.fromkeys(["leaf_weight", "leaf_count"], counts.ravel().tolist()),
                "internal_value": mean,
                **dict.fromkeys(["internal_weight", "internal_count"], count),
                "cat_boundaries": [0],
                "cat_threshold": [],
            }
        )


#: A missing value gets a leaf of its own between two splits at the same threshold.
_MISSING_LEAF = 1


def _leaf_order(axis: Axis) -> tuple[IntArray, Array]:
    """The cells in the order of their leaves, and the thresholds between those."""
    missing = axis.n_cells - 1
    if axis.edges is None:
        # A code below or above those of the levels is an unknown level.
        cells, edges = np.array([missing, *range(missing), missing]), np.arange(missing + 1) - 0.5
    else:
        cells, edges = np.arange(missing), axis.edges
    return np.insert(cells, _MISSING_LEAF, missing), np.insert(edges, 0, edges[0])
