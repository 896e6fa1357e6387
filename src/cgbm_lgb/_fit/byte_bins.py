"""Bins that we find ourselves, so that we can tell every row's leaf without LightGBM.

LightGBM does not say which bin a row is in. So on a large table each value becomes one byte, the
number of its bin or of its level, and LightGBM gets those numbers as the features. Beside a factor
with too many levels for that, each value takes two bytes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cgbm_lgb._data.schema import Schema
from cgbm_lgb._model.masks import padded_edges
from cgbm_lgb._model.trees import ZERO, Tree
from cgbm_lgb._utils import threads
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray

#: The most bins of a feature, which leaves LightGBM room for its own, and the most levels.
MOST_BINS, MOST_LEVELS = 253, 65_000
#: The edges come from this many rows, as LightGBM's do.
_ROWS_FOR_EDGES = 200_000
#: Rows that are sorted together, within the processor's cache.
_RUN = 65_536
#: The first and the last bin span the widest values, so they are cut again at these shares.
_TAILS = 0.5 ** np.arange(1, 6)
#: Larger values share the outermost bins, so that the middle between two values is finite.
_HIGHEST = 5e299


class ByteBins(NamedTuple):
    #: By numeric feature: bin ``k`` ends at edge ``k``, and the last edge is infinity.
    edges: Mapping[int, Array]
    #: With shape (features, rows).
    values: IntArray
    #: How many values there are at most, the missing one included.
    width: int

    @classmethod
    def of(
        cls, matrix: Array, schema: Schema, like: ByteBins | None = None, n_jobs: int | None = 1
    ) -> ByteBins:
        from cgbm_lgb._model import kernels

        levels = [len(own.levels) for own in schema.features if own.kind == "categorical"]
        most = max([MOST_BINS, *levels])
        values = np.empty(matrix.shape[::-1], np.uint8 if most == MOST_BINS else np.uint16)
        chosen, missing = _sample(len(matrix), _ROWS_FOR_EDGES), np.iinfo(values.dtype).max

        def fill(k: int) -> Array | None:
            column, edges = np.ascontiguousarray(matrix[:, k]), None
            if schema.features[k].kind != "categorical":
                edges = _edges(column.take(chosen)) if like is None else like.edges[k]
            searched = padded_edges(np.empty(0) if edges is None else edges[:-1])
            kernels.bin_column(column, edges is None, searched, missing, values[k])
            return edges

        with threads.pool(threads.thread_count(n_jobs)):
            found = threads.each(fill, range(len(values)))
        return cls({k: own for k, own in enumerate(found) if own is not None}, values, most + 1)

    @property
    def missing(self) -> int:
        """The number that stands for a missing value."""
        return int(np.iinfo(self.values.dtype).max)

    def subset(self, rows: IntArray) -> ByteBins:
        return self._replace(values=self.values.take(rows, axis=1))

    def for_lightgbm(
        self, features: Sequence[int], spent: Array, n_jobs: int | None
    ) -> sparse.csc_matrix:
        """Some features, with each number's rows listed in runs of rising bins.

        LightGBM searches for the bin of every value that it reads, and in this order it does so
        four times as fast. It takes rows in any order unless one bin fills 70% of its specimen.
        The result takes over the memory of the ``spent`` matrix that the bytes were made from.
        """
        n_rows = self.values.shape[1]
        halves = spent.ravel("K").view(np.int32).reshape(2, *self.values.shape)[:, : len(features)]
        rows, values = halves[0], halves[1].view(np.float32)

        def fill(i: int) -> None:
            for start in range(0, n_rows, _RUN):
                part = slice(start, start + _RUN)
                own = self.values[features[i], part]
                order = (
                    own.argsort(kind="stable") if features[i] in self.edges else np.arange(len(own))
                )
                np.add(order, start, out=rows[i, part], casting="unsafe")
                values[i, part] = self._floats(own.take(order))

        with threads.pool(threads.thread_count(n_jobs)):
            threads.each(fill, range(len(features)))
        starts = n_rows * np.arange(len(features) + 1)
        return sparse.csc_matrix((values.ravel(), rows.ravel(), starts), rows.shape[::-1])

    def specimen(self, schema: Schema) -> Float32Array:
        """Rows for LightGBM to find its bins in, with every byte equally often.

        Of a larger factor only the common levels get a bin, so that is a sample of the rows.
        """
        n_rows = self.values.shape[1]
        chosen = _sample(n_rows, _ROWS_FOR_EDGES if self.width > MOST_BINS + 1 else MOST_BINS + 1)
        columns = []
        for position, feature in enumerate(schema.features):
            size = len(self.edges.get(position, feature.levels))
            every = np.array([*range(size), *[self.missing] * feature.had_missing])
            own = self.values[position].take(chosen) if size > MOST_BINS else every
            columns.append(self._floats(np.resize(own, max(len(chosen), MOST_BINS + 1))))
        return np.column_stack(columns)

    def _floats(self, column: IntArray) -> Float32Array:
        floats = column.astype(np.float32)
        floats[column == self.missing] = np.nan
        return floats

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
    known = sample[~np.isnan(sample)].clip(-_HIGHEST, _HIGHEST)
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
    return np.append(np.unique(middles), np.inf)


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
