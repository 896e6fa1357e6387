"""Compiled loops over all rows of a large table, for ``blocks``.

Importing this module imports numba, so that is put off until such a table is fitted.
"""

import numpy as np

from cgbm_lgb._model.kernels import find_leaves
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray
from cgbm_lgb._utils.jit import compiled

#: Rows that are worked on together. Their bytes stay in the processor's nearest caches.
_RUN = 4096


@compiled
def place_rows(
    values: IntArray, sources: IntArray, tables: IntArray, splits: IntArray, leaves: IntArray
) -> None:
    """Find each row's leaf. A source makes one plane: from a feature, by a table or by a shift."""
    planes = np.empty((len(sources), _RUN), np.uint8)
    for start in range(0, len(leaves), _RUN):
        for p in range(len(sources)):
            own, plane = values[sources[p, 0], start : start + _RUN], planes[p]
            table, shift = tables[p], np.uint8(sources[p, 2])
            if sources[p, 1]:
                for i in range(len(own)):
                    plane[i] = table[own[i]]
            else:
                for i in range(len(own)):
                    plane[i] = own[i] + shift
        find_leaves(planes, splits, leaves[start : start + _RUN])


@compiled
def sum_by_leaf(
    leaves: IntArray, n_leaves: int, gradient: Float32Array, hessian: Float32Array
) -> Array:
    """By lane and leaf: the gradient, the Hessian and the number of rows.

    Neighbouring rows add to different lanes, so that none waits for the one before it.
    """
    sums = np.zeros((8, n_leaves, 4))
    for i in range(len(leaves)):
        lane, leaf = i & 7, leaves[i]
        sums[lane, leaf, 0] += gradient[i]
        sums[lane, leaf, 1] += hessian[i]
        sums[lane, leaf, 2] += 1.0
    return sums


@compiled
def add_steps(leaves: IntArray, steps: Array, scores: Array) -> None:
    for i in range(len(leaves)):
        scores[i] += steps[leaves[i]]
