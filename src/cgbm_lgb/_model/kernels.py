"""Compiled loops over trees. ``scoring`` and ``tree_shap`` explain them and build the tables.

Importing this module imports numba, so that is put off until the first prediction.
"""

from typing import Any

import numpy as np

from cgbm_lgb._model.trees import ZERO
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.jit import compiled

#: Rows scored together. Their bytes stay in the processor's nearest caches.
_BLOCK = 2048

#: How features become planes: the sources, their edges, and the tables with their starts.
Binning = tuple[IntArray, Array, IntArray, IntArray]


@compiled
def _bin_levels(x: Array, missing: int, bins: IntArray) -> None:
    for i in range(len(x)):
        bins[i] = int(x[i]) if -1 < x[i] < missing else missing


@compiled
def _bin_numbers(
    x: Array, edges: Array, zero_is_missing: bool, missing: int, bins: IntArray, values: Array
) -> None:
    """Count the edges below each value. There are ``2^k - 1`` edges, padded with infinity."""
    for i in range(len(x)):
        values[i] = 0.0 if abs(x[i]) <= ZERO else x[i]
        bins[i] = 0
    # All rows take one step of the binary search together, so that none waits for another.
    step = (len(edges) + 1) // 2
    while step:
        ahead = edges[step - 1 :]
        for i in range(len(x)):
            bins[i] += step * (ahead[bins[i]] < values[i])
        step //= 2
    for i in range(len(x)):
        is_missing = np.isnan(values[i]) | (zero_is_missing & (values[i] == 0))
        bins[i] = missing if is_missing else bins[i]


@compiled
def bin_column(column: Array, categorical: bool, edges: Array, missing: int, out: IntArray) -> None:
    bins, scratch = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK)
    for start in range(0, len(column), _BLOCK):
        x, own = column[start : start + _BLOCK], out[start : start + _BLOCK]
        if categorical:
            _bin_levels(x, missing, bins)
        else:
            _bin_numbers(x, edges, False, missing, bins, scratch)
        for i in range(len(x)):
            own[i] = bins[i]


@compiled
def _fill_planes(columns: Array, start: int, n: int, binning: Binning, planes: IntArray) -> None:
    sources, edges, table_starts, tables = binning
    bins, values = np.empty(n, np.uint32), np.empty(n)
    for s in range(len(sources)):
        feature, categorical, zero_is_missing, missing = sources[s, :4]
        first_edge, end_edge, first_plane, end_plane = sources[s, 4:]
        x = columns[feature, start : start + n]
        if categorical:
            _bin_levels(x, missing, bins)
        else:
            _bin_numbers(x, edges[first_edge:end_edge], zero_is_missing != 0, missing, bins, values)
        for p in range(first_plane, end_plane):
            table, plane = tables[table_starts[p] :], planes[p]
            for i in range(n):
                plane[i] = table[bins[i]]


@compiled
def find_leaves(planes: IntArray, splits: IntArray, leaf: IntArray) -> None:
    for i in range(len(leaf)):
        leaf[i] = 0
    for k in range(len(splits)):
        plane = planes[splits[k, 0]]
        # Narrow types let the compiler treat 32 or 64 rows in one instruction.
        mask, cut = np.uint8(splits[k, 1]), np.uint8(splits[k, 2])
        parent, child = leaf.dtype.type(splits[k, 3]), leaf.dtype.type(k + 1)
        for i in range(len(leaf)):
            moves = (leaf[i] == parent) & (np.uint8(plane[i] & mask) > cut)
            leaf[i] = child if moves else leaf[i]


@compiled
def add_trees(
    columns: Array,
    first_row: int,
    end_row: int,
    binning: Binning,
    splits: IntArray,
    tree_starts: IntArray,
    leaf_values: Array,
    tree_ranges: IntArray,
    root: Any,
    out: Array,
) -> None:
    """Add the trees in ``tree_ranges[j]`` to ``out[j]``. ``root`` is 0 in the type of a leaf."""
    leaves = np.full((4, min(end_row - first_row + 1, _BLOCK)), root)
    planes = np.empty((len(binning[2]), leaves.shape[1]), np.uint8)
    for start in range(first_row, end_row, leaves.shape[1]):
        n = min(leaves.shape[1], end_row - start)
        _fill_planes(columns, start - first_row, n, binning, planes)
        for j in range(len(tree_ranges)):
            total, (first, end) = out[j, start : start + n], tree_ranges[j]
            for tree in range(first, end):
                own = splits[tree_starts[tree] : tree_starts[tree + 1]]
                find_leaves(planes, own, leaves[(tree - first) % 4, :n])
                if (tree - first) % 4 == 3:
                    # Four trees in one pass over the totals, and still added in their order.
                    a, b, c, d = [
                        leaf_values[tree_starts[t] + t :] for t in range(tree - 3, tree + 1)
                    ]
                    p, q, r, s = leaves[0], leaves[1], leaves[2], leaves[3]
                    for i in range(n):
                        total[i] = total[i] + a[p[i]] + b[q[i]] + c[r[i]] + d[s[i]]
            for tree in range(end - (end - first) % 4, end):
                values, leaf = leaf_values[tree_starts[tree] + tree :], leaves[(tree - first) % 4]
                for i in range(n):
                    total[i] += values[leaf[i]]


@compiled
def add_contributions(
    columns: Array,
    first_row: int,
    end_row: int,
    binning: Binning,
    splits: IntArray,
    leaves: tuple[IntArray, Array],
    conditions: tuple[IntArray, IntArray, Array],
    turns: IntArray,
    rules: Array,
    out: Array,
) -> None:
    """Add each leaf's SHAP values to ``out[feature]``. ``rules[m]`` integrates with m + 1 nodes."""
    (condition_starts, values), (turn_starts, features, shares) = leaves, conditions
    block = min(end_row - first_row + 1, _BLOCK // 4)
    planes = np.empty((len(binning[2]), block), np.uint8)
    met, product = np.empty((2 * len(rules), block), np.uint8), np.empty(block)
    for start in range(first_row, end_row, block):
        n = min(block, end_row - start)
        _fill_planes(columns, start - first_row, n, binning, planes)
        for leaf in range(len(values)):
            first = condition_starts[leaf]
            depth = condition_starts[leaf + 1] - first
            for j in range(depth):
                own = met[j]
                for i in range(n):
                    own[i] = 1
                for turn in range(turn_starts[first + j], turn_starts[first + j + 1]):
                    k, right = turns[turn, 0], turns[turn, 1] == 1
                    plane = planes[splits[k, 0]]
                    mask, cut = np.uint8(splits[k, 1]), np.uint8(splits[k, 2])
                    for i in range(n):
                        own[i] &= (np.uint8(plane[i] & mask) > cut) == right
            rule = (depth - 1) // 2
            for node in range(rule + 1):
                t, weight = rules[rule, 0, node], rules[rule, 1, node] * values[leaf]
                for i in range(n):
                    product[i] = weight
                for j in range(depth):
                    own, without = met[j], shares[first + j] * (1 - t)
                    for i in range(n):
                        product[i] *= without + t * own[i]
                for j in range(depth):
                    own, share = met[j], shares[first + j]
                    gain, loss = (1 - share) / (share * (1 - t) + t), -1 / (1 - t)
                    total = out[features[first + j], start : start + n]
                    for i in range(n):
                        total[i] += product[i] * (gain if own[i] else loss)
