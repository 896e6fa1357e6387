"""Bins that we find ourselves, so that we can tell every row's leaf without LightGBM.

LightGBM does not say which bin a row is in. So on a large table each value becomes one byte, the
number of its bin or of its level, and LightGBM gets those numbers as the features.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cgbm_lgb._data.schema import Schema
from cgbm_lgb._model.scoring import padded_edges
from cgbm_lgb._model.trees import ZERO, Tree
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray

#: The most bins or levels of a feature, which leaves LightGBM room for its own, and the byte of a
#: missing value.
MOST_BINS, MISSING_BYTE = 253, 255
#: The edges come from this many rows, as LightGBM's do. It ranks the levels in the smaller sample.
_ROWS_FOR_EDGES, _ROWS_FOR_LIGHTGBM = 200_000, 20_000
#: The first and the last bin span the widest values, so they are cut again at these shares.
_TAILS = 0.5 ** np.arange(1, 6)
#: LightGBM's threshold for a split that parts the missing values from all others.
_HIGHEST = 1e300


class ByteBins(NamedTuple):
    #: By numeric feature: bin ``k`` ends at edge ``k``, and the last edge is above all values.
    edges: Mapping[int, Array]
    #: With shape (features, rows).
    values: IntArray

    @classmethod
    def of(cls, matrix: Array, schema: Schema, like: ByteBins | None = None) -> ByteBins:
        from cgbm_lgb._model import kernels

        if like is None:
            chosen = _sample(len(matrix), _ROWS_FOR_EDGES)
            numeric = [k for k, own in enumerate(schema.features) if own.kind != "categorical"]
            edges: Mapping[int, Array] = {k: _edges(matrix[:, k].take(chosen)) for k in numeric}
        else:
            edges = like.edges
        values = np.empty(matrix.shape[::-1], np.uint8)
        for position, (column, out) in enumerate(zip(matrix.T, values, strict=True)):
            own = padded_edges(edges[position][:-1] if position in edges else np.empty(0))
            by_level = position not in edges
            kernels.bin_column(np.ascontiguousarray(column), by_level, own, MISSING_BYTE, out)
        return cls(edges, values)

    def subset(self, rows: IntArray) -> ByteBins:
        return self._replace(values=self.values.take(rows, axis=1))

    def as_features(self) -> Float32Array:
        """The table for LightGBM."""
        table = self.values.astype(np.float32)
        for floats, own in zip(table, self.values, strict=True):
            if own.max(initial=0) == MISSING_BYTE:
                floats[own == MISSING_BYTE] = np.nan
        return table.T

    def specimen(self, schema: Schema) -> Float32Array:
        """Rows for LightGBM to find its bins in: a sample, and every byte, however rare."""
        columns = []
        for position, feature in enumerate(schema.features):
            size = len(self.edges.get(position, feature.levels))
            own = [*range(size), *[MISSING_BYTE] * feature.had_missing]
            columns.append(np.resize(np.array(own, np.uint8), MOST_BINS + 1))
        sample = self.subset(_sample(self.values.shape[1], _ROWS_FOR_LIGHTGBM))
        return self._replace(values=np.hstack([columns, sample.values])).as_features()

    def in_units(self, tree: Tree) -> Tree:
        """A tree that was grown on the bytes, with thresholds on the features themselves."""
        thresholds = tree.threshold.tolist()
        for split, position in enumerate(tree.split_feature.tolist()):
            if (own := self.edges.get(position)) is not None:
                thresholds[split] = own[int(min(thresholds[split], len(own) - 1))]
        return replace(tree, threshold=np.array(thresholds))


def _sample(n_rows: int, size: int) -> IntArray:
    """One row at random from each of so many stretches of the table."""
    if n_rows <= size:
        return np.arange(n_rows)
    starts = np.arange(size + 1) * n_rows // size
    return starts[:-1] + (np.random.default_rng(0).random(size) * np.diff(starts)).astype(int)


def _edges(sample: Array) -> Array:
    """Midway between neighbouring values, such that bins have about equal numbers of rows."""
    known = sample[~np.isnan(sample)].clip(-_HIGHEST / 2, _HIGHEST / 2)
    known[np.abs(known) <= ZERO] = 0
    values, counts = np.unique(known, return_counts=True)
    if len(values) <= MOST_BINS:
        ends: IntArray = np.arange(len(values) - 1)
    else:
        # As in LightGBM, no bin spans 0: a gain and a loss often differ in kind.
        zero = [int(values.searchsorted(0, side)) - 1 for side in ("left", "right")]
        ends = _ends_of_bins(counts, zero)
    middles = np.where(
        values[ends] * np.sign(values[ends + 1]) < 0, 0, (values[ends] + values[ends + 1]) / 2
    )
    return np.append(np.unique(middles), _HIGHEST)


def _ends_of_bins(counts: IntArray, required: list[int]) -> IntArray:
    """The last value of all bins but one. A value that fills over two bins has one to itself."""
    # At most 120 values are that common, so some bins are always spare.
    common = counts >= 2.1 * counts.sum() / MOST_BINS
    own = np.flatnonzero(common)
    around = np.unique([*own - 1, *own, *required])
    running = np.cumsum(np.where(common, 0, counts))
    spare = MOST_BINS - len(around) - 2 * len(_TAILS)
    shares = np.concatenate([_TAILS, np.arange(1, spare), spare - _TAILS]) / spare
    ends = np.union1d(around, np.searchsorted(running, shares * running[-1]))
    return ends[(ends >= 0) & (ends < len(counts) - 1)]
