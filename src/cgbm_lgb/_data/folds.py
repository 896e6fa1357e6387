"""Which rows choose the stopping times."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, ShuffleSplit

from cgbm_lgb._data import frames, levels
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray, Mask

#: From this many rows on, one holdout is precise enough, at a third of the cost of folds.
LARGE = 100_000
FOLDS = 5
HOLDOUT = 0.2
#: A rare level or a missing value that one fold has not seen is no news to the user.
UNSEEN = "Column .* (not seen|no missing value) in training"

Fold = tuple[IntArray, IntArray]


def read_groups(frame: pd.DataFrame, label: Label | None) -> IntArray | None:
    if label is None:
        return None
    values = frames.column(frame, label, "the groups")
    frames.refuse_rows(values.isna().to_numpy(), values, f"{label!r} names no group")
    if workers.member():
        positions, texts = levels.factorize(values)
        hashes = pd.util.hash_array(np.array(texts, dtype=object), categorize=False)
        return (hashes % workers.GROUP_NUMBERS).astype(np.intp)[positions]
    plain = values.astype(object) if values.dtype == "category" else values
    return pd.factorize(plain, sort=True)[0]


def split(
    cv: Any, frame: pd.DataFrame, y: Array, groups: IntArray | None, kept: Mask, seed: int
) -> list[Fold]:
    """Training and validation rows for each fold, as positions among the ``kept`` rows."""
    n_rows = int(kept.sum())
    if cv is None or isinstance(cv, Real):
        return _random_splits(cv, n_rows, None if groups is None else groups[kept], seed)
    if workers.member():
        raise TypeError(
            "On a cluster, cv must be a number of folds or a fraction to hold out, since rows "
            "have no positions there. For a split of your own, give X_val and y_val."
        )
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            "cv must be a number of folds, a fraction to hold out, a scikit-learn splitter or a "
            f"list of (train, validation) positions, not {cv!r}. A loaded model keeps only the "
            "description of a splitter, so set cv again before fitting it."
        )
    if groups is None and "Group" in type(cv).__name__:
        raise ValueError(f"{cv!r} needs groups: name a column of X with CGBMRegressor(groups=...).")
    position = np.cumsum(kept) - 1
    splits = []
    for pair in cv.split(frame, y, groups) if hasattr(cv, "split") else cv:
        train, held_out = (np.arange(len(frame))[rows] for rows in pair)
        if groups is not None and np.isin(groups[held_out], groups[train]).any():
            raise ValueError(
                "cv puts rows of one group on both sides of a split. Use a splitter that "
                "respects groups, such as GroupKFold, or give cv as a number."
            )
        splits.append((position[train[kept[train]]], position[held_out[kept[held_out]]]))
    if not splits or not all(len(rows) for pair in splits for rows in pair):
        raise ValueError("cv must give at least one split, each with rows on both of its sides.")
    return splits


def _random_splits(cv: Any, n_rows: int, groups: IntArray | None, seed: int) -> list[Fold]:
    all_rows = workers.allreduce_sum(n_rows)
    n_units = all_rows
    if groups is not None:
        # From here on, the groups of all workers are numbered without gaps.
        known = np.flatnonzero(workers.bincount(groups))
        n_units, groups = len(known), np.searchsorted(known, groups)
    if cv is None:
        cv = HOLDOUT if all_rows >= LARGE else max(min(FOLDS, n_units), 2)
    if isinstance(cv, Integral) and int(cv) >= 2:
        needed = int(cv)
        splitter = (KFold if groups is None else GroupKFold)(cv, shuffle=True, random_state=seed)
    elif 0 < cv < 1:
        needed = int(np.ceil(1 / (1 - cv)))
        kind = ShuffleSplit if groups is None else GroupShuffleSplit
        splitter = kind(n_splits=1, test_size=cv, random_state=seed)
    else:
        raise ValueError(f"cv must be 2 or more folds, or a fraction between 0 and 1, not {cv!r}.")
    if n_units < needed:
        units = "rows" if groups is None else "groups"
        raise ValueError(f"cv={cv} needs at least {needed} {units}, but got n_samples={n_units}.")
    if member := workers.member():
        rng = np.random.default_rng([seed, member.rank if groups is None else 0])
        if groups is None:
            return _own_share(cv, rng.permutation(n_rows) / n_rows)
        # The same draw on all workers puts a group on the same side everywhere.
        return _own_share(cv, (rng.permutation(n_units) / n_units)[groups])
    return list(splitter.split(np.empty((n_rows, 0)), groups=groups))


def _own_share(cv: float, places: Array) -> list[Fold]:
    """One worker's part of each split, from its rows' places between 0 and 1."""
    edges = np.arange(cv + 1) / cv if cv > 1 else [0, cv]
    held_out = [(low <= places) & (places < high) for low, high in pairwise(edges)]
    if not all(workers.anywhere(own.any()) and workers.anywhere(not own.all()) for own in held_out):
        raise ValueError(f"The workers hold too few rows for cv={cv}.")
    return [(np.flatnonzero(~own), np.flatnonzero(own)) for own in held_out]
