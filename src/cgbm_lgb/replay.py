"""The compiled loops that score trees. ``scoring`` explains the method and builds their tables.

Importing this module imports numba, so that is put off until the first prediction.
"""

import numpy as np

from cgbm_lgb.arrays import Array, IntArray
from cgbm_lgb.compiling import compiled

#: Rows scored together. Their bytes stay in the processor's nearest caches.
BLOCK = 2048
#: LightGBM reads anything this small as 0.
_ZERO = float(np.float32(1e-35))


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
        values[i] = 0.0 if abs(x[i]) <= _ZERO else x[i]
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
def add_trees(
    columns: Array,
    first_row: int,
    end_row: int,
    sources: IntArray,
    edges: Array,
    table_starts: IntArray,
    tables: IntArray,
    splits: IntArray,
    tree_starts: IntArray,
    leaf_values: Array,
    tree_ranges: IntArray,
    leaf: IntArray,
    out: Array,
) -> None:
    """Add the trees in ``tree_ranges[j]`` to ``out[j]``. ``leaf`` is room for one block."""
    bins = np.empty(len(leaf), np.uint32)
    values = np.empty(len(leaf))
    planes = np.empty((len(table_starts), len(leaf)), np.uint8)
    for start in range(first_row, end_row, len(leaf)):
        n = min(len(leaf), end_row - start)

        for s in range(len(sources)):
            feature, categorical, zero_is_missing, missing = sources[s, :4]
            first_edge, end_edge, first_plane, end_plane = sources[s, 4:]
            x = columns[feature, start : start + n]
            if categorical:
                _bin_levels(x, missing, bins)
            else:
                own_edges = edges[first_edge:end_edge]
                _bin_numbers(x, own_edges, zero_is_missing != 0, missing, bins, values)
            for p in range(first_plane, end_plane):
                table, plane = tables[table_starts[p] :], planes[p]
                for i in range(n):
                    plane[i] = table[bins[i]]

        for j in range(len(tree_ranges)):
            total = out[j, start : start + n]
            for tree in range(tree_ranges[j, 0], tree_ranges[j, 1]):
                for i in range(n):
                    leaf[i] = 0
                first = tree_starts[tree]
                for k in range(first, tree_starts[tree + 1]):
                    plane = planes[splits[k, 0]]
                    # Narrow types let the compiler treat 32 or 64 rows in one instruction.
                    mask, cut = np.uint8(splits[k, 1]), np.uint8(splits[k, 2])
                    parent = leaf.dtype.type(splits[k, 3])
                    child = leaf.dtype.type(k - first + 1)
                    for i in range(n):
                        moves = (leaf[i] == parent) & (np.uint8(plane[i] & mask) > cut)
                        leaf[i] = child if moves else leaf[i]
                own_values = leaf_values[first + tree :]
                for i in range(n):
                    total[i] += own_values[leaf[i]]
