"""Compiled loops over all rows of a large table, for ``sampled_booster``.

Importing this module imports numba, so that is put off until such a table is fitted.
"""

import numpy as np

from cgbm_lgb._model.kernels import find_leaves
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray
from cgbm_lgb._utils.jit import compiled, compiled_sums

#: Rows that are worked on together. Their bytes stay in the processor's nearest caches.
_RUN = 4096


@compiled
def place_rows(
    values: IntArray, sources: IntArray, tables: IntArray, splits: IntArray, leaves: IntArray
) -> None:
    """Find each row's leaf. A source makes one plane: from a feature, by a table or by a shift."""
    planes = np.empty((len(sources), _RUN), np.uint8)
    last = values.dtype.type(tables.shape[1] - 1)
    for start in range(0, len(leaves), _RUN):
        for p in range(len(sources)):
            own, plane = values[sources[p, 0], start : start + _RUN], planes[p]
            table, shift = tables[p], np.uint8(sources[p, 2])
            if sources[p, 1]:
                for i in range(len(own)):
                    plane[i] = table[min(own[i], last)]
            else:
                for i in range(len(own)):
                    plane[i] = own[i] + shift
        find_leaves(planes, splits, leaves[start : start + _RUN])


def sum_by_group(
    groups: IntArray, n_groups: int, gradient: Float32Array, hessian: Float32Array
) -> Array:
    """By group: the gradient, the Hessian and the number of rows."""
    loop = _sum_each_group if n_groups <= 16 else _add_each_row
    return loop(groups, n_groups, gradient, hessian)


@compiled_sums
def _sum_each_group(
    groups: IntArray, n_groups: int, gradient: Float32Array, hessian: Float32Array
) -> Array:
    """A pass for each group, which vectorises."""
    sums = np.zeros((n_groups, 3))
    for start in range(0, len(groups), _RUN):
        part = slice(start, start + _RUN)
        own, gradients, hessians = groups[part], gradient[part], hessian[part]
        for group in range(n_groups):
            first = second = rows = np.float32(0)
            wanted = groups.dtype.type(group)
            for i in range(len(own)):
                if own[i] == wanted:
                    first += gradients[i]
                    second += hessians[i]
                    rows += np.float32(1)
            sums[group, 0] += first
            sums[group, 1] += second
            sums[group, 2] += rows
    return sums


@compiled
def _add_each_row(
    groups: IntArray, n_groups: int, gradient: Float32Array, hessian: Float32Array
) -> Array:
    """Neighbouring rows add to different lanes, so that none waits for the one before it."""
    lanes = np.zeros(32 * n_groups)
    for i in range(len(groups)):
        at = np.uint64(32 * groups[i] + 4 * (i & 7))
        lanes[at] += gradient[i]
        lanes[at + np.uint64(1)] += hessian[i]
        lanes[at + np.uint64(2)] += 1.0
    sums = np.zeros((n_groups, 3))
    for group in range(n_groups):
        for lane in range(8):
            for k in range(3):
                sums[group, k] += lanes[32 * group + 4 * lane + k]
    return sums


@compiled
def add_steps(leaves: IntArray, steps: Array, scores: Array) -> None:
    for i in range(len(leaves)):
        scores[i] += steps[leaves[i]]


@compiled
def take(groups: IntArray, rows: IntArray) -> IntArray:
    """Twice as fast as NumPy's."""
    taken = np.empty(len(rows), groups.dtype)
    for i in range(len(rows)):
        taken[i] = groups[rows[i]]
    return taken


@compiled
def gather(
    rows: IntArray,
    weights: Float32Array,
    corrections: Float32Array,
    gradient: Float32Array,
    hessian: Float32Array,
) -> tuple[Float32Array, Float32Array]:
    """Some rows' derivatives, corrected and weighted."""
    own_gradient, own_hessian = np.empty_like(weights), np.empty_like(weights)
    for i in range(len(rows)):
        row = rows[i]
        own_gradient[i] = weights[i] * (gradient[row] + corrections[i] * hessian[row])
        own_hessian[i] = weights[i] * hessian[row]
    return own_gradient, own_hessian


@compiled
def shift(
    groups: IntArray,
    gaps: Float32Array,
    moves: Float32Array,
    corrections: Float32Array,
    gradient: Float32Array,
    hessian: Float32Array,
) -> None:
    """Add each group's gap to the corrections, and its move times the Hessian to the gradient."""
    for i in range(len(groups)):
        corrections[i] += gaps[groups[i]]
        gradient[i] += moves[groups[i]] * hessian[i]
