"""Scoring fitted trees, with LightGBM's results at many times its speed.

Walking a tree row by row stalls at every branch. Here a block of rows is first turned into
*planes*, each with one byte per row, such that every split becomes ``plane & mask > cut``. A
number's plane holds its rank among up to 255 thresholds, and a categorical's holds one bit for
each of eight splits. A tree then replays its splits in order over the block: rows in the split
leaf that pass the test move to a new leaf. No step branches, so all of them vectorise.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, count, pairwise
from typing import Any, NamedTuple

import numpy as np

from cgbm_lgb._model.trees import CATEGORICAL, DEFAULT_LEFT, NAN_IS_MISSING, ZERO_IS_MISSING, Tree
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.threads import thread_count

#: Fewer rows than this do not pay for starting a thread.
_ROWS_PER_THREAD = 16_384
#: The tables of splits that share their bins grow with the square of their number.
_MOST_SHARING = 2**15


class _Split(NamedTuple):
    number: int
    tree: Tree
    node: int


class Forest:
    """Several sums of trees, one for each parameter, that share the work of binning."""

    def __init__(self, sums: Sequence[Sequence[Tree]]) -> None:
        trees = [tree for terms in sums for tree in terms]
        sizes = [len(tree.threshold) for tree in trees]
        self._ranges = np.array([*pairwise(accumulate(map(len, sums), initial=0))], dtype=np.int64)
        self._tree_starts = np.cumsum([0, *sizes], dtype=np.int64)
        self._leaf_type = np.uint8 if max(sizes, default=0) < 256 else np.uint32
        # Each row: plane, mask, cut, and the leaf that is split.
        self._splits = np.zeros((sum(sizes), 4), dtype=np.int64)

        leaf_values = []
        for tree, first in zip(trees, self._tree_starts.tolist(), strict=False):
            parents, leaves = replay_order(tree)
            self._splits[first : first + len(parents), 3] = parents
            leaf_values += tree.leaf_value[leaves].tolist()
        self._leaf_values = np.array(leaf_values, dtype=float)

        sources = []
        edges: list[float] = []
        tables: list[IntArray] = []
        for source, splits in _by_source(trees):
            first_edge, first_plane = len(edges), len(tables)
            if source[1]:
                self._plan_levels(splits, tables)
            else:
                edges += self._plan_numbers(splits, tables)
            missing_bin = len(tables[-1]) - 1
            sources.append([*source, missing_bin, first_edge, len(edges), first_plane, len(tables)])
        self._sources = np.array(sources, dtype=np.int64).reshape(-1, 8)
        self._edges = np.array(edges, dtype=float)
        self._table_starts = np.cumsum([0, *map(len, tables)], dtype=np.int64)[:-1]
        self._tables = np.concatenate([np.empty(0, np.uint8), *tables], dtype=np.uint8)
        self._n_columns = int(self._sources[:, 0].max(initial=-1)) + 1

    def _plan_numbers(self, splits: list[_Split], tables: list[IntArray]) -> list[float]:
        """Add the tables from bin to plane for one numeric feature, and return the bins' edges."""
        numbers = np.array([split.number for split in splits])
        thresholds = np.array([tree.threshold[node] for _, tree, node in splits])
        decisions = np.array([tree.decision_type[node] for _, tree, node in splits])
        knows_missing = decisions & (ZERO_IS_MISSING | NAN_IS_MISSING) > 0
        missing_goes_right = np.where(knows_missing, decisions & DEFAULT_LEFT == 0, thresholds < 0)
        edges, edge_of = np.unique(thresholds, return_inverse=True)
        for right in (False, True):
            group = missing_goes_right == right
            used, rank = np.unique(edge_of[group], return_inverse=True)
            self._splits[numbers[group], 0] = len(tables) + rank // 255
            self._splits[numbers[group], 1] = 255
            self._splits[numbers[group], 2] = rank % 255
            for start in range(0, len(used), 255):
                passed = np.searchsorted(used[start : start + 255], np.arange(len(edges) + 1))
                tables.append(np.append(passed, 255 * right).astype(np.uint8))
        return list(padded_edges(edges).tolist())

    def _plan_levels(self, splits: list[_Split], tables: list[IntArray]) -> None:
        """Add the tables from level to plane for one categorical feature."""
        n_levels = max(len(tree.left_levels(node)) for _, tree, node in splits)
        tests: dict[bytes, tuple[int, int]] = {}
        for number, tree, node in splits:
            left = tree.left_levels(node)
            key = np.packbits(left).tobytes()
            if key not in tests:
                bit = len(tests) % 8
                if bit == 0:
                    tables.append(np.full(n_levels + 1, 255, dtype=np.uint8))
                tables[-1][: len(left)] -= left.view(np.uint8) << bit
                tests[key] = len(tables) - 1, 1 << bit
            self._splits[number, :2] = tests[key]

    def score(
        self, matrix: Array, n_trees: Sequence[int] | None = None, n_jobs: int | None = None
    ) -> Array:
        """An array of shape (sums, rows), from all trees of each sum or from its first few."""
        from cgbm_lgb._model import kernels

        ranges = self._ranges.copy()
        if n_trees is not None:
            ranges[:, 1] = np.minimum(ranges[:, 1], ranges[:, 0] + n_trees)
        out = np.zeros((len(ranges), len(matrix)))
        trees = self._tree_starts, self._leaf_values, ranges, self._leaf_type(0)
        self.run(kernels.add_trees, matrix, n_jobs, _ROWS_PER_THREAD, *trees, out)
        return out

    def run(
        self, loop: Callable[..., None], matrix: Array, n_jobs: int | None, share: int, *rest: Any
    ) -> None:
        """Run a loop of ``kernels`` over all rows, in threads that take ``share`` at a time."""
        n_rows = len(matrix)
        if matrix.shape[1] < self._n_columns:
            raise ValueError(f"The trees need {self._n_columns} columns, not {matrix.shape[1]}.")
        binning = self._sources, self._edges, self._table_starts, self._tables

        def run_rows(rows: tuple[int, int]) -> None:
            # Each thread turns its own rows into columns, while they are in its cache.
            columns = np.ascontiguousarray(matrix[slice(*rows)].T, dtype=float)
            loop(columns, *rows, binning, self._splits, *rest)

        if (parts := n_rows // share) < 2:
            run_rows((0, n_rows))
        else:
            bounds = [n_rows * part // parts for part in range(parts + 1)]
            with ThreadPoolExecutor(thread_count(n_jobs)) as pool:
                list(pool.map(run_rows, pairwise(bounds)))


def padded_edges(edges: Array) -> Array:
    """For the binary search in ``kernels``, which takes ``2^k - 1`` of them."""
    return np.append(edges, np.full(2 ** len(edges).bit_length() - 1 - len(edges), np.inf))


def _by_source(trees: Sequence[Tree]) -> Iterator[tuple[list[int], list[_Split]]]:
    """Groups of splits that share their bins, each with its feature and its kind of decision."""
    groups, numbers = defaultdict(list), count()
    for tree in trees:
        decisions, ends = tree.decision_type.tolist(), tree.cat_boundaries.tolist()
        for node, feature in enumerate(tree.split_feature.tolist()):
            by_level, size = decisions[node] & CATEGORICAL, 0
            if by_level:
                # One long set of levels must not lengthen the tables of many short ones.
                own = int(tree.threshold[node])
                size = (ends[own + 1] - ends[own]).bit_length() // 4
            source = feature, by_level, decisions[node] & ZERO_IS_MISSING
            groups[*source, size].append(_Split(next(numbers), tree, node))
    for (*key, _), splits in groups.items():
        for start in range(0, len(splits), _MOST_SHARING):
            yield key, splits[start : start + _MOST_SHARING]


def replay_order(tree: Tree) -> tuple[list[int], list[int]]:
    """As the replay numbers leaves: the one that each split divides, and the tree's own numbers.

    At split ``k`` the rows that go left keep their leaf's number, and the others get ``k + 1``.
    """
    parents = [0] * len(tree.threshold)
    leaves = [0] * len(tree.leaf_value)
    children = zip(tree.left_child.tolist(), tree.right_child.tolist(), strict=True)
    for node, (left, right) in enumerate(children):
        for child, leaf in ((left, parents[node]), (right, node + 1)):
            if child >= 0:
                parents[child] = leaf
            else:
                leaves[leaf] = ~child
    return parents, leaves


def leaves_of(tree: Tree, matrices: Sequence[Array]) -> list[IntArray]:
    """The leaf into which each row of each matrix falls."""
    numbered = Forest([[replace(tree, leaf_value=np.arange(float(len(tree.leaf_value))))]])
    return [numbered.score(matrix, n_jobs=1)[0].astype(np.intp) for matrix in matrices]
