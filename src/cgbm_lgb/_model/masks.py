"""The answers of a block of rows to all the splits of some trees, with one bit for each row.

Splits that ask the same question share one *test*, and a test's *mask* has a bit set for each row
that goes right. A *source* is a feature with its bins. A table gives, for each bin, a word with the
answers to 64 tests. Transposing the words of 64 rows turns them into 64 masks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._model.trees import (
    CATEGORICAL,
    DEFAULT_LEFT,
    NAN_IS_MISSING,
    ZERO_IS_MISSING,
    Tree,
    stacked,
)
from cgbm_lgb._utils import threads
from cgbm_lgb._utils.arrays import Array, IntArray, Mask

#: The tables of tests that share their bins grow with the square of their number.
_MOST_SHARING = 2**12
#: Fewer blocks of rows than this do not pay for starting threads.
_FEW_BLOCKS = 4


class Steps(NamedTuple):
    """A step function of one feature. It is looked up in the bins that the splits need anyway."""

    feature: int
    #: Step ``i`` holds ``edges[i - 1] < x <= edges[i]``. Without edges, each level has a step.
    edges: Array | None
    #: The last is for a missing value.
    values: Array


class _Source(NamedTuple):
    feature: int
    categorical: bool
    zero_is_missing: bool
    #: Its splits, and the number of each one's test.
    splits: IntArray
    tests: IntArray
    #: For each test: its threshold, or the words of the bit set of the levels that go left.
    cuts: Any
    missing_goes_right: Mask

    def bins(self, steps: Sequence[Steps]) -> Any:
        """The upper end of each bin but the last, which is for a missing value. Or its level."""
        if self.categorical:
            sizes = [32 * self.cuts.shape[1], *(len(own.values) - 1 for own in steps)]
            return np.arange(max(sizes))
        edges: list[Any] = [self.cuts, *(own.edges for own in steps)]
        return np.append(np.unique(np.concatenate(edges)), np.inf)

    def answers(self, n_bins: int, ends: Array) -> Iterator[IntArray]:
        """For each 64 tests, the word of each bin."""
        for start in range(0, len(self.cuts), 64):
            cuts, right = self.cuts[start : start + 64], np.ones((n_bins + 1, 64), dtype=bool)
            if self.categorical:
                left = np.unpackbits(cuts.view(np.uint8), axis=1, bitorder="little")
                right[: left.shape[1], : len(cuts)] = left.T == 0
            else:
                right[:-1, : len(cuts)] = ends[:, None] > cuts
                right[-1, : len(cuts)] = self.missing_goes_right[start : start + 64]
            yield np.packbits(right, bitorder="little").view("<i8")


class Masks:
    """Makes the masks of some trees, and beside them several sums of step functions."""

    def __init__(self, trees: Sequence[Tree], sums: Sequence[Sequence[Steps]] = ()) -> None:
        waiting = defaultdict(list)
        for number, steps in enumerate(sums):
            for own in steps:
                waiting[own.feature, own.edges is None, False].append((number, own))
        sources = [*_sources(trees)]
        sources += [_without_tests(*key) for key in waiting.keys() - {own[:3] for own in sources}]
        #: The mask of each split, through all trees.
        self.of_split = np.empty(sum(len(source.splits) for source in sources), np.uint32)
        rows, edges, step_sums, step_values = [], [], [], []
        answers: list[IntArray] = []
        # In order, so that a sum is rounded in the same way whatever the other sums are.
        for source in sorted(sources, key=lambda own: own[:3]):
            shared, first = waiting.pop(source[:3], []), len(answers)
            bins = source.bins([own for _, own in shared])
            self.of_split[source.splits] = 64 * first + source.tests
            answers += source.answers(len(bins), bins)
            edges.append(np.empty(0) if source.categorical else padded_edges(bins[:-1]))
            for number, own in shared:
                found = bins if own.edges is None else own.edges.searchsorted(bins)
                step_sums.append(number)
                step_values += [own.values.take(found, mode="clip"), own.values[-1:]]
            rows.append([*source[:3], len(bins), len(edges[-1]), len(answers) - first, len(shared)])
        self._plan = (
            np.array(rows, dtype=np.int64).reshape(-1, 7),
            _joined(edges, float),
            _joined(answers, np.int64),
            np.array(step_sums, dtype=np.int64),
            _joined(step_values, float),
        )
        self._n_words, self._n_sums = len(answers), len(sums)
        self._n_columns = max((source.feature + 1 for source in sources), default=0)

    def for_each_block(
        self,
        matrix: Array,
        block: int,
        n_jobs: int | None,
        use: Callable[[slice, IntArray, Array], None],
    ) -> None:
        """Call ``use``, in threads, with a block's rows, its masks and its sums of step functions.

        A mask of ``w`` words has the block's row ``b * w + i`` in bit ``b`` of word ``i``.
        """
        from cgbm_lgb._model import kernels

        if matrix.shape[1] < self._n_columns:
            raise ValueError(f"The trees need {self._n_columns} columns, not {matrix.shape[1]}.")

        def run(rows: slice) -> None:
            columns = np.array(matrix[rows].T, dtype=float, order="C")
            width = -(-(n := columns.shape[1]) // 64)
            masks = aligned(self._n_words, 64 * width)
            totals, room = np.zeros((self._n_sums, n)), (np.empty(2 * n, np.uint32), np.empty(n))
            kernels.fill_masks(columns, *self._plan, *room, masks, totals)
            use(rows, masks.reshape(-1, width), totals)

        in_blocks(run, len(matrix), block, n_jobs)


def in_blocks(run: Callable[[slice], None], n_rows: int, block: int, n_jobs: int | None) -> None:
    """Call ``run`` on each block of rows, in threads if there are enough."""
    blocks = [slice(start, start + block) for start in range(0, n_rows, block)]
    if len(blocks) < _FEW_BLOCKS or (count := threads.thread_count(n_jobs)) == 1:
        list(map(run, blocks))
    else:
        with threads.pool(count):
            threads.each(run, blocks)


def aligned(n_rows: int, width: int) -> IntArray:
    """Words that start on a cache line. A vector that straddles two lines takes twice as long."""
    words = np.empty(n_rows * width + 7, np.int64)
    return words[-words.ctypes.data // 8 % 8 :][: n_rows * width].reshape(n_rows, width)


def _joined(arrays: Sequence[Any], dtype: Any) -> Any:
    """As ``np.concatenate``, which refuses an empty list."""
    return np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype)


def padded_edges(edges: Array) -> Array:
    """For the binary search in ``kernels``, which takes ``2^k - 1`` of them."""
    return np.append(edges, np.full(2 ** len(edges).bit_length() - 1 - len(edges), np.inf))


def _sources(trees: Sequence[Tree]) -> Iterator[_Source]:
    """All splits, in groups that share their bins."""
    features = stacked(trees, "split_feature")
    decisions = stacked(trees, "decision_type")
    thresholds = stacked(trees, "threshold")
    words, starts, lengths = _bit_sets(trees, decisions, thresholds)
    knows_missing = decisions & (ZERO_IS_MISSING | NAN_IS_MISSING) > 0
    missing_goes_right = np.where(knows_missing, decisions & DEFAULT_LEFT == 0, thresholds < 0)
    # One long set of levels must not lengthen the tables of many short ones.
    sizes = np.frexp(lengths)[1] // 4
    keys = (features * 16 + sizes) * 8 + (decisions & (CATEGORICAL | ZERO_IS_MISSING))
    order = keys.argsort()
    for splits in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if trees else ():
        decision = decisions[splits[0]]
        categorical, zero_is_missing = decision & CATEGORICAL > 0, decision & ZERO_IS_MISSING > 0
        if categorical:
            places = np.arange(lengths[splits].max())
            cuts = words.take(starts[splits, None] + places, mode="clip")
            cuts[places >= lengths[splits, None]] = 0
            tests = pd.factorize(cuts.view(f"V{4 * len(places)}").ravel().astype(object))[0]
        else:
            cuts = thresholds[splits]
            tests = pd.factorize(2 * pd.factorize(cuts)[0] + missing_goes_right[splits])[0]
        examples = np.empty(tests.max() + 1, np.intp)
        examples[tests] = np.arange(len(tests))
        for first in range(0, len(examples), _MOST_SHARING):
            own, chosen = tests // _MOST_SHARING == first // _MOST_SHARING, examples[first:]
            chosen = chosen[:_MOST_SHARING]
            yield _Source(
                int(features[splits[0]]),
                bool(categorical),
                bool(zero_is_missing),
                splits[own],
                tests[own] - first,
                cuts[chosen],
                missing_goes_right[splits[chosen]],
            )


def _bit_sets(
    trees: Sequence[Tree], decisions: IntArray, thresholds: Array
) -> tuple[IntArray, IntArray, IntArray]:
    """The words of all sets of levels, and for each split where its own start and their number."""
    by_level = np.flatnonzero(decisions & CATEGORICAL)
    starts, lengths = np.zeros((2, len(decisions)), np.int64)
    if not len(by_level):
        return np.empty(0, "<u4"), starts, lengths
    ends = stacked(trees, "cat_boundaries")
    counts = np.array([len(tree.cat_boundaries) for tree in trees])
    last_ends = counts.cumsum() - 1
    owners = np.repeat(np.arange(len(trees)), [len(tree.threshold) for tree in trees])[by_level]
    sets = (last_ends + 1 - counts)[owners] + thresholds[by_level].astype(np.int64)
    starts[by_level] = (ends[last_ends].cumsum() - ends[last_ends])[owners] + ends[sets]
    lengths[by_level] = ends[sets + 1] - ends[sets]
    return stacked(trees, "cat_threshold").astype("<u4"), starts, lengths


def _without_tests(feature: int, categorical: bool, zero_is_missing: bool) -> _Source:
    none, cuts = np.empty(0, np.intp), np.empty((0, 0) if categorical else 0)
    return _Source(feature, categorical, zero_is_missing, none, none, cuts, none > 0)
