"""Rows that belong together although no ``groups`` say so: copies, and one policy's years.

On both sides of a split, they would reward a model for remembering single policies.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import fingerprints, folds, frames, levels, matching
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.learn_schema import holds_levels
from cgbm_lgb._data.matching import LEAST_REPEATS, MOST_ROWS, Column
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._utils import messages, workers
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import warn

#: The most rows that are searched. Their ranks must fit in a signed 16-bit number.
_SAMPLE = 20_000
#: Fewer repeated values than this in a column make fewer than ``LEAST_REPEATS`` pairs of rows.
_NO_REPEATS = 6
_HOLDER = "(pol|policy|police|policyholder|contract|customer|client|member|account)"
_NUMBER = "(id|no|nr|nb|num|number|ref|key|code)"
_POLICY_NUMBER = re.compile(rf"(?i)id|{_HOLDER}[\W_]*{_NUMBER}?\.?|{_NUMBER}[\W_]*{_HOLDER}")


class Repeats(NamedTuple):
    #: As in ``Observations``, and in words where they come from.
    groups: IntArray | None
    source: str | None
    #: Columns that number the policies, and so are no features.
    identifiers: Sequence[Label] = ()

    @property
    def choices(self) -> dict[str, Any]:
        """For ``fit_summary_``."""
        dropped = {"identifiers": list(self.identifiers)} if self.identifiers else {}
        return {"groups": self.source, **dropped}


class _Values(NamedTuple):
    """A column as floats that mean the same on all workers."""

    labels: tuple[Label, ...]
    values: Array
    ordered: bool
    #: On a cluster, a value counts once for each worker that has it.
    n_distinct: int
    median: float = np.nan


def given(rows: Observations, label: Label | None) -> Repeats:
    """The groups that the user has named, if any."""
    return Repeats(rows.groups, None if label is None else f"column {label!r}")


def find(
    frame: pd.DataFrame,
    rows: Observations,
    features: Collection[Label],
    categorical: Collection[Label],
    named: Repeats,
    unshrunk: Collection[Label] = (),
) -> Repeats:
    """The groups: the ``named`` ones, or those of a policy number, or of matching features.

    Features that are declared ``categorical``, or have that dtype, are never taken for identifiers.
    Nor are the ``unshrunk`` columns of a trend and of controls.
    """
    workers.agreed(tuple(frames.labels_of(frame)), "their columns, or their order")
    columns = [_comparable(frame, label, label in categorical) for label in features]
    identifiers = [
        own.labels[0]
        # A customer's number comes before those of their policies.
        for own in sorted(columns, key=lambda own: own.n_distinct)
        if own.labels[0] not in {*categorical, *unshrunk}
        and _is_identifier(frame, own, columns, rows.count)
    ]
    for label in identifiers:
        warn(
            f"Column {label!r} looks like a policy number that repeats, so it is taken for an "
            "identifier and is no feature. Name it in groups= to confirm that. If it is a rating "
            "factor, name it in categorical_feature."
        )
    serial = [
        own.labels[0]
        for own in columns
        if own.labels[0] not in identifiers and _is_serial_number(frame, own, rows.count)
    ]
    for label in serial:
        warn(
            f"Column {label!r} has another whole number in each of "
            f"{messages.count_rows(rows.count)}, or nearly, and the name of a policy number. So it "
            "is taken for an identifier and is no feature. If it is a rating factor, rename it."
        )
    if identifiers or serial:
        named = named._replace(identifiers=[*identifiers, *serial])
    if named.groups is not None:
        return named
    if identifiers:
        groups = _by_column(frame, identifiers[0])
        return named._replace(groups=groups, source=f"column {identifiers[0]!r}")
    columns = [own for own in columns if own.labels[0] not in serial]
    outcomes = [
        _Values((), values, True, 0)
        for values in (*np.atleast_2d(rows.y.T), rows.exposure)
        if values is not None
    ]
    if key := _find_key(columns, outcomes, rows.count):
        source = _described(key, [own.labels[0] for own in columns])
        return named._replace(groups=_by_key(key, columns, outcomes), source=source)
    return named


def for_folds(
    cv: Any,
    frame: pd.DataFrame,
    rows: Observations,
    features: Collection[Label],
    categorical: Collection[Label],
) -> tuple[Observations, list[Label]]:
    """For folds around whole fits: the rows with their groups, and the true features."""
    if not folds.is_random(cv):
        return rows, list(features)
    # Each of those fits gives its own warnings.
    with messages.collected():
        found = find(frame, rows, features, categorical, Repeats(rows.groups, None))
    return replace(rows, groups=found.groups), [c for c in features if c not in found.identifiers]


def _comparable(frame: pd.DataFrame, label: Label, categorical: bool) -> _Values:
    values = frames.without_arrow(frames.column(frame, label, "a feature"))
    if not (categorical or holds_levels(values)):
        numbers = frames.numbers(values, f"Column {label!r}")
        return _with_summary(label, numbers)
    positions, texts = levels.factorize(values)
    # Position -1 is a missing value.
    counts = np.bincount(np.add(positions, 1, dtype=np.intp), minlength=len(texts) + 1)
    typed = isinstance(values.dtype, pd.CategoricalDtype)
    ordered = not categorical and not workers.anywhere(not (typed and values.cat.ordered))
    if ordered:
        codes = pd.Index(values.cat.categories.map(levels.level_text)).get_indexer_for(texts)
    else:
        codes = pd.util.hash_array(np.array(texts, dtype=object), categorize=False) >> 11
    order, numbers = np.argsort(codes), np.append(codes, np.nan)
    reached = np.cumsum(counts[1:][order])
    middle = order[reached.searchsorted(_middle(len(positions) - counts[0]), "right")]
    n_distinct, median = workers.allreduce_sum(np.count_nonzero(counts)), _median(numbers[middle])
    return _Values((label,), numbers.take(positions), ordered, int(n_distinct), median)


def _with_summary(label: Label, values: Array) -> _Values:
    """NumPy sorts a column several times faster than pandas hashes it."""
    rising = np.sort(values)
    known = rising[: rising.searchsorted(np.nan)]
    n_distinct = np.count_nonzero(known[1:] != known[:-1]) + bool(len(known))
    n_distinct += len(known) < len(values)
    n_distinct, median = workers.allreduce_sum(n_distinct), _median(known[_middle(len(known))])
    return _Values((label,), values, True, int(n_distinct), median)


def _middle(count: int) -> IntArray:
    """The places of the one or two values that give a median."""
    return np.arange(max(count - 1, 0) // 2, min(count // 2 + 1, count))


def _is_identifier(
    frame: pd.DataFrame, column: _Values, columns: Sequence[_Values], n_rows: int
) -> bool:
    """Whether a column repeats as a policy number does: in a few rows that are alike."""
    label = column.labels[0]
    if column.n_distinct < max(n_rows / MOST_ROWS, LEAST_REPEATS):
        return False
    dtype, by_name = frames.without_arrow(frame[label]).dtype, _POLICY_NUMBER.fullmatch(str(label))
    if workers.anywhere(isinstance(dtype, pd.CategoricalDtype)):
        return False
    if column.ordered and workers.anywhere((column.values > np.floor(column.values)).any()):
        return False
    sample = _sample(columns, [column], ~np.isnan(column.values))
    own = next(other for other in sample if other.labels == column.labels)
    if (found := matching.match([own], own.codes, sample)) is None:
        return False
    if by_name:
        return True
    if not matching.is_a_policy(own, sample):
        return False
    if not column.ordered:
        return True
    # A sum insured repeats with its policy too. But where amounts lie so close that they often
    # differ by 1, different policies also share them, and serial numbers are never shared.
    close = np.mean(np.diff(np.unique(own.values)) == 1)
    likeness = [*found.likeness.values(), *[1.0] * (len(found.key) - 1)]
    return bool(close > 0.1 and 1 - np.quantile(likeness, 0.75) < close / 10)


def _is_serial_number(frame: pd.DataFrame, column: _Values, n_rows: int) -> bool:
    """Whether a column is a policy number that hardly repeats. New business lies beyond its range.

    Only the name tells it from a day's number. As text it is harmless: a new level has no effect.
    """
    label = column.labels[0]
    if not (column.ordered and _POLICY_NUMBER.fullmatch(str(label))):
        return False
    if column.n_distinct < max(0.9 * n_rows, LEAST_REPEATS):
        return False
    if holds_levels(frames.without_arrow(frame[label])):
        return False
    return not workers.anywhere((column.values > np.floor(column.values)).any())


def _find_key(
    columns: Sequence[_Values], outcomes: Sequence[_Values], n_rows: int
) -> Sequence[Column]:
    if not columns or n_rows <= LEAST_REPEATS:
        return []
    # A worker cannot see the values that it shares with another.
    if not workers.member() and all(own.n_distinct > n_rows - _NO_REPEATS for own in columns):
        return []
    finest = sorted(columns, key=lambda own: (-own.n_distinct, own.median))
    # Halving by a coarse feature, such as the year, would part too many rows of one policy.
    fine = [own for own in finest if own.n_distinct > MOST_ROWS] or finest
    sample = _sample([*columns, *outcomes], fine, np.ones(len(finest[0].values), dtype=bool))
    return matching.find_key(sample[: len(columns)], sample[len(columns) :])


def _median(values: Array) -> float:
    known = values[~missing] if (missing := np.isnan(values)).any() else values
    with np.errstate(invalid="ignore"):
        return workers.median(known) if workers.anywhere(len(known)) else np.nan


def _sample(columns: Sequence[_Values], cuts: Sequence[_Values], chosen: Mask) -> list[Column]:
    """The same rows on all workers, in a random order that follows from what they hold.

    A random sample would lose the repeats. Halving the rows at the medians of the ``cuts`` keeps
    similar rows together.
    """
    rows, idle, n_rows = np.flatnonzero(chosen), 0, workers.allreduce_sum(len(chosen))
    for turn, cut in enumerate(cycle(cuts)):
        if (count := workers.allreduce_sum(len(rows))) <= _SAMPLE or idle > len(cuts):
            break
        values = cut.values if len(rows) == len(chosen) else cut.values.take(rows)
        middle = cut.median if count == n_rows else _median(values)
        halves = [values <= middle, ~(values < middle), values < middle, ~(values <= middle)]
        sizes = workers.allreduce_sum(np.array([*map(np.count_nonzero, halves)]))
        # Ties can put most rows on one side. Otherwise the sides take turns.
        best = np.argmin(np.abs(sizes / count - 0.5) + 0.01 * (np.arange(4) % 2 == turn % 2))
        useful = count / 10 < sizes[best] < count * 0.9
        rows, idle = (rows.compress(halves[best]), 0) if useful else (rows, idle + 1)
    # What cannot be halved is mostly one large cell, in which no policy could be found.
    rows = rows[: _SAMPLE * len(rows) // max(count, 1)]
    table = np.hstack(workers.allreduce_sum([np.array([own.values[rows] for own in columns])]))
    ranks = (pd.Series(values) for values in table)
    hashes = fingerprints.of_rows(ranks, np.zeros(table.shape[1]), [])
    table = table[:, np.argsort(fingerprints.mixed(hashes))]
    return [
        Column(own.labels, values, own.ordered) for own, values in zip(columns, table, strict=True)
    ]


def _by_column(frame: pd.DataFrame, label: Label) -> IntArray:
    known = frame[label].notna().to_numpy()
    groups = np.zeros(len(frame), dtype=np.intp)
    groups[known] = folds.group_numbers(frame[label][known])
    return _without_classes(groups, ~known)


def _by_key(
    key: Sequence[Column], columns: Sequence[_Values], outcomes: Sequence[_Values]
) -> IntArray:
    values = {own.labels[0]: own.values for own in columns}
    parts = [own.formula(*map(values.get, own.labels)) for own in key if own.labels]
    if len(parts) < len(key):
        parts += [own.values for own in outcomes]
    hashes = np.zeros(len(parts[0]), dtype=np.uint64)
    for part in parts:
        # Zero and NaN each have several patterns of bits.
        plain = np.where(np.isnan(part), np.nan, part + 0.0)
        hashes = fingerprints.mixed(hashes + pd.util.hash_array(plain))
    groups = hashes % workers.GROUP_NUMBERS if workers.member() else pd.factorize(hashes)[0]
    return _without_classes(groups.astype(np.intp), np.zeros(len(groups), dtype=bool))


def _without_classes(groups: IntArray, alone: Mask) -> IntArray:
    """Give a group of their own to these rows, and to those of a placeholder such as 'unknown'."""
    sizes = workers.bincount(groups)
    alone = alone | (sizes[groups] > max(sizes.sum() / 100, 2 * MOST_ROWS))
    numbers = len(sizes) + np.cumsum(alone) - 1
    return np.where(alone, numbers % workers.GROUP_NUMBERS if workers.member() else numbers, groups)


def _described(key: Sequence[Column], features: Collection[Label]) -> str:
    named = [own.labels for own in key]
    if () in named:
        return "rows with the same features and response"
    parts = [repr(label) for label in features if (label,) in named]
    if len(parts) == len(features):
        return "rows with the same features"
    parts += [f"{own[0]!r} net of {own[1]!r}" for own in named if len(own) > 1]
    return f"rows with the same {', '.join(parts)}"
