"""Putting similar rows next to each other, which makes LightGBM's trees grow faster.

The rows of a leaf then lie in runs, so the processor predicts its branches and fetches its
memory ahead. The order of the rows has no bearing on which split is best.
"""

import numpy as np

from cgbm_lgb._utils.arrays import Array, IntArray

#: It pays from this many rows on, or from the second number if many folds and members follow.
_LEAST_ROWS, _LEAST_IF_MANY_FITS = 100_000, 10_000
#: NumPy sorts 16-bit keys in linear time.
_KEY_BITS = 16


def gather_similar_rows(matrix: Array, many_fits: bool = False) -> IntArray | slice:
    """Reorder a matrix in place along a Z-curve through its quantiles, and return the order."""
    n_rows, n_features = matrix.shape
    least = _LEAST_IF_MANY_FITS if many_fits else _LEAST_ROWS
    if n_rows < least or not 0 < n_features <= 2 * _KEY_BITS:
        return slice(None)
    depth = min(-(-_KEY_BITS // n_features), 3)
    sample = np.sort(matrix[:: n_rows // 1000], axis=0)
    cuts = sample[np.arange(1, 2**depth) * len(sample) // 2**depth]
    ranks = [
        sum((column > cut).view(np.uint8) for cut in own)
        for column, own in zip(matrix.T, cuts.T, strict=True)
    ]
    bits = [(rank, place) for place in reversed(range(depth)) for rank in ranks]
    key = np.zeros(n_rows, dtype=np.uint16)
    for rank, place in bits[:_KEY_BITS]:
        key += key + (rank >> place & 1)
    order = np.argsort(key, kind="stable")
    for column in matrix.T:
        column[:] = column.take(order)
    return order
