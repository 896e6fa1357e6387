"""The best way to cut a sequence into a few runs, by dynamic programming (Fisher 1958)."""

import numpy as np

from cgbm_lgb._utils.arrays import Array, IntArray, Mask


def best_runs(
    values: Array,
    weights: Array,
    most: int,
    cost: float,
    sizes: Array,
    smallest: float,
    must_cut: Mask | None = None,
) -> IntArray:
    """For each item, the number of its run, such that runs lose the least when they are averaged.

    Values and weights have a row for each item, and may have several columns. The loss is the
    weighted sum of squares, plus ``cost`` for each of at most ``most`` runs. A run's ``sizes`` add
    up to ``smallest`` or more. ``must_cut`` marks the gaps between items that no run may cross.
    """
    n = len(values)
    totals, weight, size = (
        _sums_of_runs(own.reshape(n, -1)) for own in (values * weights, weights, sizes)
    )
    gains = (totals**2 / weight.clip(1e-300)).sum(axis=2) - cost
    first, end = np.indices(gains.shape)
    piece = np.cumsum([0, *(np.zeros(n - 1) if must_cut is None else must_cut), 1])
    is_start = np.diff(piece, prepend=-1) > 0
    # A run between two cuts that must be made is allowed, however small.
    large = (size[..., 0] >= smallest) | (is_start[first] & is_start[end])
    gains[~((end > first) & (piece[first] == piece[end - 1]) & large)] = -np.inf

    best, starts, scores = gains[0], [np.zeros(n + 1, dtype=np.intp)], [gains[0, n]]
    for _ in range(1, min(most, n)):
        options = best[:, None] + gains
        starts.append(options.argmax(axis=0))
        best = options.max(axis=0)
        scores.append(best[n])
    runs, position = np.zeros(n, dtype=np.intp), n
    for number in reversed(range(int(np.argmax(scores)) + 1)):
        start = starts[number][position]
        runs[start:position], position = number, start
    return runs


def _sums_of_runs(values: Array) -> Array:
    """At ``[i, j]``, the sum of the rows from ``i`` up to but without ``j``."""
    running = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
    return running[None] - running[:, None]


def sums_by(groups: IntArray, values: Array, n_groups: int = 0) -> Array:
    return np.bincount(groups, values, n_groups).astype(float, copy=False)


def means_by(groups: IntArray, values: Array, weights: Array) -> Array:
    """Each group's weighted mean, or its plain mean if it has no weight."""
    weights = np.where(np.bincount(groups, weights)[groups] > 0, weights, 1.0)
    return np.bincount(groups, weights * values) / np.bincount(groups, weights)
