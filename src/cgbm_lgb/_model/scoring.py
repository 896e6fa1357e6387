"""Scoring fitted trees, with LightGBM's results at many times its speed.

Walking a tree row by row stalls at every branch. Here each split is instead a few operations on the
``masks`` of a block of rows, which hold one bit for each row and so vectorise well.

Number a tree's leaves from left to right, and let ``beyond[m]`` be the mask of the rows that end in
leaf ``m`` or a later one. A split of the leaves from ``first`` up to ``end`` at ``middle`` gives

    beyond[middle] = beyond[end] | (beyond[first] & goes_right).

The Gray codes of the leaves ``middle - 1`` and ``middle`` differ in one bit. So flipping that bit
in those rows, at every split, leaves each row with the Gray code of its leaf.

Most of the time then goes into looking up the leaves' values. So the codes of a *group* of trees
stand side by side, and one look-up gives their sum. Six groups share a word of 64 bits.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cgbm_lgb._model.masks import Masks, Steps, aligned
from cgbm_lgb._model.trees import Tree, stacked
from cgbm_lgb._utils.arrays import Array, IntArray

#: Rows scored together. Their masks stay in the processor's caches.
_BLOCK = 8192


class Forest:
    """Several sums of trees and of step functions, which share the work of binning."""

    def __init__(
        self, sums: Sequence[Sequence[Tree]], steps: Sequence[Sequence[Steps]] | None = None
    ) -> None:
        trees = [tree for own in sums for tree in own]
        self._masks = Masks(trees, steps or [()] * len(sums))
        sizes = np.array([len(tree.threshold) for tree in trees], dtype=np.int64)
        bits = np.frexp(sizes)[1].astype(np.int64)
        self._first_trees = np.cumsum([0, *map(len, sums)]).tolist()
        self._groups, shifts = _grouped(bits.tolist(), self._first_trees)
        self._most_leaves = int(sizes.max(initial=0)) + 1
        # For each tree, and for the end: its first split, its first value and its first bit.
        self._trees = np.zeros((len(trees) + 1, 3), np.int64)
        self._trees[1:, 0], self._trees[1:, 1] = sizes.cumsum(), np.cumsum(1 << bits)
        self._trees[:-1, 2] = shifts

        first, middle, end, places = _leaf_ranges(trees, sizes)
        end[end > sizes.repeat(sizes)] = self._most_leaves
        flipped = self._trees[:-1, 2].repeat(sizes) + np.bitwise_count(middle ^ (middle - 1)) - 1
        columns = self._masks.of_split, first, middle, end, flipped
        self._splits = np.stack(columns, axis=1, dtype=np.uint32, casting="unsafe")
        self._leaf_values = np.zeros(self._trees[-1, 1])
        codes = self._trees[:-1, 1].repeat(sizes + 1) + (places ^ (places >> 1))
        self._leaf_values[codes] = stacked(trees, "leaf_value")

    def score(
        self, matrix: Array, n_trees: Sequence[int] | None = None, n_jobs: int | None = None
    ) -> Array:
        """An array of shape (sums, rows), from all trees of each sum or from its first few."""
        from cgbm_lgb._model import kernels

        groups, out = list(self._groups), np.empty((len(self._groups), len(matrix)))
        for j, count in enumerate(n_trees or ()):
            if (end := self._first_trees[j] + count) < self._first_trees[j + 1]:
                groups[j] = np.minimum(groups[j][groups[j][:, 0] < end], end)
        trees = self._splits, self._trees, self._leaf_values

        def add_trees(rows: slice, masks: IntArray, totals: Array) -> None:
            room = aligned(64 + self._most_leaves + 1, masks.shape[1])
            words, beyond = room[:64].ravel(), room[64:]
            tables = np.empty(kernels.GROUPS << kernels.GROUP_BITS)
            beyond[0], beyond[-1] = -1, 0
            for own, total in zip(groups, totals, strict=True):
                kernels.add_trees(masks, *trees, own, beyond, words, tables, total)
            out[:, rows] = totals

        self._masks.for_each_block(matrix, _BLOCK, n_jobs, add_trees)
        return out


def _grouped(bits: Sequence[int], first_trees: Sequence[int]) -> tuple[list[IntArray], list[int]]:
    """For each sum, the bounds of the groups in each word. And each tree's first bit there.

    A tree with too many leaves for a group has a word to itself.
    """
    from cgbm_lgb._model.kernels import GROUP_BITS, GROUPS

    groups, shifts = [], []
    for first, end in pairwise(first_trees):
        starts: list[int] = []
        used = GROUP_BITS
        for tree in range(first, end):
            if max(bits[tree], used) > GROUP_BITS:
                starts += [tree] * (-len(starts) % GROUPS)
            if used + bits[tree] > GROUP_BITS:
                starts.append(tree)
                used = 0
            shifts.append((len(starts) - 1) % GROUPS * GROUP_BITS + used)
            used += bits[tree]
        bounds = np.array(starts + [end] * (-len(starts) % GROUPS + 1), dtype=np.int64)
        groups.append(bounds[np.arange(0, len(starts), GROUPS)[:, None] + np.arange(GROUPS + 1)])
    return groups, shifts


def _leaf_ranges(
    trees: Sequence[Tree], sizes: IntArray
) -> tuple[IntArray, IntArray, IntArray, IntArray]:
    """With leaves counted from the left: each split's first, middle and end, and each leaf's place.

    All trees are walked at once, one depth at a time. Their splits come first, then their leaves.
    """
    n_splits, roots = sizes.sum(), sizes.cumsum() - sizes
    first_split = roots.repeat(sizes)
    first_leaf = (n_splits + roots + np.arange(len(trees))).repeat(sizes)
    left = stacked(trees, "left_child")
    right = stacked(trees, "right_child")
    left, right = (np.where(own < 0, first_leaf + ~own, first_split + own) for own in (left, right))
    depths = [roots]
    while len(depths[-1]):
        children = np.concatenate([left[depths[-1]], right[depths[-1]]])
        depths.append(children[children < n_splits])
    counts = np.ones(2 * n_splits + len(trees), np.int64)
    for nodes in depths[-2::-1]:
        counts[nodes] = counts[left[nodes]] + counts[right[nodes]]
    first = np.zeros_like(counts)
    for nodes in depths[:-1]:
        first[left[nodes]], first[right[nodes]] = first[nodes], first[nodes] + counts[left[nodes]]
    return first[:n_splits], first[right], (first + counts)[:n_splits], first[n_splits:]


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
