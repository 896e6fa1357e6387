"""Which rows choose the stopping times."""

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import fingerprints, frames, levels
from cgbm_lgb._data.fingerprints import Hashes
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray, Mask

#: From this many rows on, fewer folds are precise enough, at half the cost.
LARGE = 100_000
FOLDS, FOLDS_IF_LARGE = 5, 3
#: Between this many rows and a large table, an average draws its folds twice, to steady prices.
SMALL = 1000
HOLDOUT = 0.2
#: A rare level or a missing value that one fold has not seen is no news to the user.
UNSEEN = "Column .* (not seen|no missing value) in training"

Fold = tuple[IntArray, IntArray]


def read_groups(frame: pd.DataFrame, label: Label | None) -> IntArray | None:
    if label is None:
        return None
    values = frames.column(frame, label, "the groups")
    frames.refuse_rows(values.isna().to_numpy(), values, f"{label!r} names no group")
    return group_numbers(values)


def group_numbers(values: pd.Series) -> IntArray:
    if workers.member():
        positions, texts = levels.factorize(values)
        hashes = pd.util.hash_array(np.array(texts, dtype=object), categorize=False)
        return (hashes % workers.GROUP_NUMBERS).astype(np.intp)[positions]
    plain = values.astype(object) if values.dtype == "category" else values
    return pd.factorize(plain, sort=True)[0]


def is_random(cv: Any) -> bool:
    """Whether the folds are ours to draw."""
    return cv is None or isinstance(cv, Real)


def split(
    cv: Any,
    frame: pd.DataFrame,
    rows: Observations,
    features: Collection[Label],
    kept: Mask,
    seed: int,
    n_splits: int | None = None,
) -> list[Fold]:
    """Training and validation rows for each fold, as positions among the ``kept`` rows.

    Random folds follow from what the rows hold, and not from their order. With ``n_splits``,
    independent partitions or holdouts are drawn until there are exactly that many splits.
    """
    if not is_random(cv):
        return _given_splits(cv, frame, rows.y, rows.groups, kept)
    columns = (frames.column(frame, label, "a feature") for label in features)
    if not kept.all():
        rows, columns = rows[kept], (values[kept] for values in columns)
    others = [
        rows.groups,
        rows.weight,
        *rows.offsets.values(),
        *rows.bounds.values(),
        rows.exposure,
    ]
    hashes = fingerprints.of_rows(columns, rows.y, [own for own in others if own is not None])
    return _random_splits(cv, hashes, rows.groups, seed, n_splits)


def _given_splits(
    cv: Any, frame: pd.DataFrame, y: Array, groups: IntArray | None, kept: Mask
) -> list[Fold]:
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


def _random_splits(
    cv: Any, hashes: Hashes, groups: IntArray | None, seed: int, n_splits: int | None
) -> list[Fold]:
    """Put the units, which are groups or else rows, in a seeded order, and cut that evenly."""
    n_units = all_rows = workers.allreduce_sum(len(hashes))
    if groups is not None:
        # From here on, the groups of all workers are numbered without gaps.
        known = np.flatnonzero(workers.bincount(groups))
        n_units, groups = len(known), np.searchsorted(known, groups)
        if workers.member():
            # No worker sees all rows of a group, but they all know its number.
            hashes = fingerprints.mixed(known)
        else:
            hashes = fingerprints.of_groups(hashes, groups, n_units)
    if cv is None:
        cv = max(min(FOLDS_IF_LARGE if all_rows >= LARGE else FOLDS, n_units), 2)
    _check_units(cv, n_units, "rows" if groups is None else "groups")
    member, n_own = workers.member(), len(hashes)
    rng = np.random.default_rng([seed, member.rank if member and groups is None else 0])
    edges = -(-np.arange(cv + 1) * n_own // cv) if cv > 1 else [0, np.ceil(cv * n_own)]
    n_splits = n_splits or len(edges) - 1
    held_out: list[Mask] = []
    while len(held_out) < n_splits:
        places = np.empty(n_own, dtype=np.intp)
        keys = fingerprints.mixed(hashes + rng.integers(2**64, dtype=np.uint64))
        places[np.argsort(keys)] = np.arange(n_own)
        places = places if groups is None else places[groups]
        held_out += [(low <= places) & (places < high) for low, high in pairwise(edges)]
    if not all(workers.anywhere(own.any()) and workers.anywhere(not own.all()) for own in held_out):
        raise ValueError(f"The workers hold too few rows for cv={cv}.")
    return [(np.flatnonzero(~own), np.flatnonzero(own)) for own in held_out[:n_splits]]


def _check_units(cv: Any, n_units: int, units: str) -> None:
    if isinstance(cv, Integral) and int(cv) >= 2:
        needed = int(cv)
    elif 0 < cv < 1:
        needed = int(np.ceil(1 / (1 - cv)))
    else:
        raise ValueError(f"cv must be 2 or more folds, or a fraction between 0 and 1, not {cv!r}.")
    if n_units < needed:
        raise ValueError(f"cv={cv} needs at least {needed} {units}, but got n_samples={n_units}.")


def described(cv: Any, splits: Sequence[Fold]) -> dict[str, Any]:
    """The kind of validation, for ``fit_summary_``."""
    kind = "given splits"
    if is_random(cv):
        kind = "random holdout" if cv is not None and cv < 1 else "random folds"
    return {"validation": kind, "folds": len(splits)}
