"""Hashes of what rows hold, which do not depend on where they stand in their table."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cgbm_lgb._data import frames, levels
from cgbm_lgb._utils.arrays import Array, IntArray

Hashes = NDArray[np.uint64]

#: Among more values than this, a few may merge when they are stored as float32.
_FEW_VALUES = 256


def mixed(numbers: ArrayLike) -> Hashes:
    """Numbers, each scrambled to 64 bits that look random."""
    return pd.util.hash_array(np.atleast_1d(numbers) + 1)


def of_rows(features: Iterable[pd.Series], y: Array, others: Sequence[Array | IntArray]) -> Hashes:
    """Another hash for each row, from its features, its response and the ``others``.

    Only the order of each column's values counts, so names, types and units do not.
    """
    responses = np.atleast_2d(y.T)
    side = np.sign(responses[0] - np.median(responses[0])) if len(y) else responses[0]
    hashes = np.zeros(len(y), dtype=np.uint64)
    for values in features:
        codes = ordered_codes(values)
        counts = np.bincount(codes)
        if (n_values := np.count_nonzero(counts)) > 1:
            below = np.cumsum(counts) - counts
            # Without a salt, the cells (1, 2) and (2, 1) of two similar factors would be alike.
            salt = below @ np.bincount(codes, side) / len(y) ** 2
            salt = salt if n_values <= _FEW_VALUES else np.round(salt, 3)
            hashes += mixed(mixed(below / len(y)) + mixed(salt))[codes]
    # Rows with the same features are numbered in the order of their other values.
    tied = np.flatnonzero(pd.Index(hashes).duplicated(keep=False))
    tied = tied[np.lexsort([key[tied] for key in (*others, *responses, hashes)])]
    first = np.searchsorted(hashes[tied], hashes[tied])
    hashes[tied] += (np.arange(len(tied)) - first).astype(np.uint64)
    return hashes


def of_groups(hashes: Hashes, groups: IntArray, n_groups: int) -> Hashes:
    """Each group's smallest hash, which further copies of its rows do not change."""
    smallest = np.full(n_groups, np.iinfo(np.uint64).max, dtype=np.uint64)
    np.minimum.at(smallest, groups, hashes)
    return smallest


def ranks(values: Array) -> IntArray:
    """Each row's place among the distinct values, with NaN as the last of them."""
    # Hashing is faster for few values, and sorting for many.
    some = values[:: len(values) // 1000 + 1]
    if len(pd.unique(some)) > 0.9 * len(some):
        return np.unique(values, return_inverse=True)[1]
    return pd.factorize(values, sort=True, use_na_sentinel=False)[0]


def ordered_codes(values: pd.Series) -> IntArray:
    """Each row's value as a number that rises with it, from 1, or 0 where it is missing."""
    values = frames.without_arrow(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.cat.ordered:
            return values.cat.codes.to_numpy(dtype=np.intp) + 1
    elif frames.holds_numbers(values):
        numbers = frames.numbers(values, f"Column {values.name!r}")
        places = ranks(numbers) + 1
        places[np.isnan(numbers)] = 0
        return places
    positions, texts = levels.factorize(values)
    codes = {text: code for code, text in enumerate(levels.in_order(set(texts)), 1)}
    return np.array([*map(codes.get, texts), 0], dtype=np.intp)[positions]
