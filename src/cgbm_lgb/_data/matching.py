"""Finding a key: the features on which the rows of one policy agree, and other rows do not.

A key must pass two tests. Rows that share it are alike in most other features too, which the rows
of one postcode are not. And far more pairs of rows share it than chance explains, which is not so
for rating cells.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import minimum_spanning_tree

from cgbm_lgb._data import fingerprints
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array, IntArray

#: Fewer repeats than this cannot be told from chance.
LEAST_REPEATS = 20
#: Rows that typically come in larger sets than this are classes of policies.
MOST_ROWS = 24
#: A key matches at least this many times as many pairs as chance does.
_EXCESS = 2
#: The rows of a policy differ in at most this share of the features' information.
_MOST_FREE = 0.4
#: No feature counts for more than a factor of 20 equal levels, lest a fine one outvote the rest.
_MOST_INFORMATION = np.log(20)
#: How many rows look for how many of their nearest, and how many pairs are compared for each key.
_PROBES, _NEIGHBOURS, _PAIRS = 256, 10, 2000
#: An amount has more values than an age has.
_LEAST_AMOUNTS = 120
#: In a table of nothing but places or cars, only the name tells their codes from policy numbers.
_RATING_FACTOR = re.compile(
    r"(?i)post|zip|plz|area|zone|region|district|town|city|commun|territ|geo|model|make|veh"
)


class Column:
    """One feature in the sample. Levels come as hashes, whose order means nothing."""

    def __init__(
        self,
        labels: tuple[Label, ...],
        values: Array,
        ordered: bool,
        formula: Callable[..., Array] = np.asarray,
    ) -> None:
        #: The columns of X that the formula takes: usually one, and none for an outcome.
        self.labels, self.formula = labels, formula
        self.values, self.ordered = values, ordered
        self.codes: IntArray = fingerprints.ranks(values)
        self.counts = np.bincount(self.codes)
        self.pairs = count_pairs(self.codes)
        #: The chance that two rows agree.
        self.chance = float(self.counts @ self.counts) / len(values) ** 2
        self.information = min(-np.log(self.chance), _MOST_INFORMATION)

    @cached_property
    def whole(self) -> bool:
        return bool(np.all(np.isfinite(self.values) & (self.values == self.values.round())))

    @cached_property
    def _ranks(self) -> tuple[IntArray, IntArray]:
        """For each row, how many rows lie below its value, and how many up to it."""
        up_to = np.cumsum(self.counts).astype(np.int16)
        return (up_to - self.counts).astype(np.int16)[self.codes], up_to[self.codes]

    def between(self, rows: IntArray) -> IntArray:
        """How many rows lie from each of these to each other one. All do for different levels."""
        below, up_to = self._ranks
        own_below, own_up_to = below[rows, None], up_to[rows, None]
        if self.ordered:
            return np.maximum(up_to - own_below, own_up_to - below)
        return len(below) - (own_below == below) * (len(below) - own_up_to + own_below)

    def likeness(self, first: IntArray, second: IntArray) -> float:
        """1 if these pairs agree, nearly 1 if they are close, and 0 for unrelated rows."""
        if not self.ordered:
            return 1 - np.mean(self.codes[first] != self.codes[second]) / (1 - self.chance)
        middles = np.add(*self._ranks, dtype=np.int32)
        gaps = np.abs(middles[first] - middles[second]).mean()
        return 1 - gaps / self._usual_gap

    @cached_property
    def _usual_gap(self) -> float:
        shares = self.counts / len(self.codes)
        return 2 * len(self.codes) * (1 - np.sum(shares**3)) / 3

    def numbers_the_rows(self, first: IntArray, second: IntArray) -> bool:
        """Whether pairs differ as a policy's years or claim numbers do, which is no unlikeness."""
        if not self.ordered and self.pairs < LEAST_REPEATS:
            return True
        agreeing = np.mean(self.codes[first] == self.codes[second])
        return len(self.counts) <= MOST_ROWS and agreeing < self.chance / 2


class Match(NamedTuple):
    """The rows that share a key."""

    key: Sequence[Column]
    pairs: int
    #: How many rows repeat an earlier one.
    repeats: int
    #: Outside the key: the likeness of matching rows in each feature that says anything.
    likeness: dict[Column, float]

    @property
    def free_share(self) -> float:
        """The share of the features' information in which matching rows are not alike."""
        # Features that each identify the rows alone may all describe one thing, such as a place.
        alone = [own.information for own in self.key if own.pairs <= 2 * self.pairs]
        total = sum(own.information for own in (*self.key, *self.likeness))
        free = sum(own.information * (1 - alike) for own, alike in self.likeness.items())
        return free and free / (total - sum(alone) + max(alone, default=0))

    def alike_throughout(self) -> int:
        """The number of features in which matching rows are alike, or 0 if any varies freely."""
        if min(self.likeness.values(), default=1) < 0.25 or self.free_share > _MOST_FREE / 2:
            return 0
        return len(self.key) + len(self.likeness)


def count_pairs(cells: IntArray) -> int:
    counts = np.bincount(cells)
    return int(counts @ (counts - 1)) // 2


def _refined(cells: IntArray, column: Column) -> IntArray:
    return pd.factorize(cells * len(column.counts) + column.codes)[0]


def match(key: Sequence[Column], cells: IntArray, columns: Sequence[Column]) -> Match | None:
    """None if the key's cells hold too few repeats, or too many rows, to be policies."""
    counts = np.bincount(cells)
    repeats = len(cells) - len(counts)
    if repeats < LEAST_REPEATS or 2 * counts[counts > MOST_ROWS].sum() > counts[counts > 1].sum():
        return None
    # The sample is in random order, so each row is paired with a random row of its cell.
    order = np.argsort(cells.astype(np.uint16), kind="stable")
    linked = np.flatnonzero((np.diff(cells[order]) == 0) & (counts[cells[order[1:]]] <= MOST_ROWS))
    linked = linked[:: -(-len(linked) // _PAIRS)]
    first, second = order[linked], order[linked + 1]
    likeness = {
        own: max(own.likeness(first, second), 0.0)
        for own in columns
        if own not in key and own.information and not own.numbers_the_rows(first, second)
    }
    implied = [own for own, alike in likeness.items() if alike == 1]
    rest = {own: alike for own, alike in likeness.items() if alike < 1}
    return Match([*key, *implied], count_pairs(cells), repeats, rest)


def find_key(columns: Sequence[Column], outcomes: Sequence[Column]) -> Sequence[Column]:
    """The best key, or none. Where features are coarse, the ``outcomes`` can show copies."""
    joint: dict[tuple[Column, Column], int] = {}
    # In an order of their own, so that the order of X's columns decides no tie.
    columns = sorted(columns, key=lambda own: (own.pairs, own.codes[:20].tolist()))
    # An amount and its logarithm are one feature.
    columns = [*{own.codes.tobytes(): own for own in columns}.values()]
    found = [own for own in _candidates(columns, outcomes) if own and own.free_share <= _MOST_FREE]
    # A shorter key finds more repeats, and is better as long as its rows stay as alike.
    for own in sorted(found, key=lambda own: -own.repeats * (1 - own.free_share) ** 4):
        alone = [column for column in own.key if column.pairs <= 2 * own.pairs]
        if any(not column.ordered and not is_a_policy(column, columns) for column in alone):
            # With a factor's levels as the groups, validation could not see its effect.
            continue
        if _beats_chance(own, joint) or any(_fixes_the_rest(one, columns) for one in alone):
            return own.key
    return ()


def is_a_policy(column: Column, columns: Sequence[Column]) -> bool:
    """Whether a column's values fix so many features that they cannot be a rating factor's."""
    found = match([column], column.codes, columns)
    enough = found is not None and found.alike_throughout() > 3
    return enough and not _RATING_FACTOR.search(str(column.labels[0]))


def _fixes_the_rest(column: Column, columns: Sequence[Column]) -> bool:
    """Whether rows with the same number are alike throughout, and those with the next are not."""
    found = match([column], column.codes, columns)
    if not (column.ordered and found and found.alike_throughout()):
        return False
    rows = np.unique(column.codes, return_index=True)[1]
    gains = (alike - own.likeness(rows[:-1], rows[1:]) for own, alike in found.likeness.items())
    return any(gain > 0.5 for gain in gains)


def _candidates(columns: Sequence[Column], outcomes: Sequence[Column]) -> Iterator[Match | None]:
    """All features, and the leading ones by how often a row's nearest row agrees on them."""
    if all(own.pairs < LEAST_REPEATS for own in columns):
        return
    probes, neighbours = _nearest_rows(columns)
    # If only some policies repeat, theirs are the closest pairs.
    for count in (len(probes), len(probes) // 8):
        a, b = probes[:count], neighbours[:count, 0]
        agreeing = {own: np.mean(own.codes[a] == own.codes[b]) for own in columns}
        # Where features are coarse, a policy's next year is near, but seldom the nearest.
        around = np.repeat(a, _NEIGHBOURS), neighbours[:count].ravel()
        for steady in (*_in_step(columns, a, b), *_indexed(columns, *around)):
            # What stays the same takes the place of its two parts.
            agreeing |= {own: 0 for own in columns if own.labels[0] in steady.labels}
            agreeing[steady] = max(np.mean(steady.codes[a] == steady.codes[b]), 0.75)
        order = sorted(agreeing, key=lambda own: -agreeing[own])
        cells: IntArray = np.zeros(len(columns[0].codes), dtype=np.intp)
        for size, column in enumerate(order, 1):
            cells = _refined(cells, column)
            if len(cells) - cells.max() <= LEAST_REPEATS:
                break
            if size == len(order) or agreeing[order[size]] < 1:
                yield match(order[:size], cells, columns)
    cells = reduce(_refined, columns, columns[0].codes)
    copies = reduce(_refined, outcomes, cells)
    # A premium follows from the features, so there an equal response shows nothing.
    if count_pairs(cells) > 1.5 * count_pairs(copies):
        yield match([*columns, *outcomes], copies, columns)


def _nearest_rows(columns: Sequence[Column]) -> tuple[IntArray, IntArray]:
    """Some rows, and for each the rows whose closeness is least likely. The closest come first."""
    n_rows = len(columns[0].codes)
    probes = np.arange(min(_PROBES, n_rows))
    nearest, distances = np.empty((len(probes), _NEIGHBOURS), dtype=np.intp), []
    for rows in np.array_split(probes, max(len(probes) * n_rows // 100_000, 1)):
        distance = np.zeros((len(rows), n_rows), dtype=np.float32)
        # One logarithm serves several features, whose product still fits in a float32.
        for start in range(0, len(columns), 8):
            product = np.ones_like(distance)
            for own in columns[start : start + 8]:
                product *= own.between(rows)
            distance += np.log(product, out=product)
        distance[np.arange(len(rows)), rows] = np.inf
        distances.append(distance.min(axis=1))
        for place in range(_NEIGHBOURS):
            nearest[rows, place] = distance.argmin(axis=1)
            distance[np.arange(len(rows)), nearest[rows, place]] = np.inf
    order = np.argsort(np.concatenate(distances), kind="stable")
    return probes[order], nearest[order]


def _in_step(columns: Sequence[Column], first: IntArray, second: IntArray) -> list[Column]:
    """The differences of whole numbers that rise together, such as a year and an age."""
    whole = [own for own in columns if own.ordered and own.whole]
    steps = {own: own.values[first] - own.values[second] for own in whole}
    differences = []
    while whole:
        a, *whole = whole
        for b in whole:
            moved = steps[a] != 0
            along, against = (np.sum(moved & (steps[a] == sign * steps[b])) for sign in (1, -1))
            if along - against > max(3 * np.sqrt(along + against), len(first) / 16):
                differences.append(_derived(np.subtract, a, b))
                break
    return differences


def _indexed(columns: Sequence[Column], first: IntArray, second: IntArray) -> Iterator[Column]:
    """Amounts that change at one rate with a year or an age, with that change taken out."""
    numbers = [own for own in columns if own.ordered]
    clocks = {own: own.values[first] - own.values[second] for own in numbers if own.whole}
    for amount in (own for own in numbers if clocks and len(own.counts) > _LEAST_AMOUNTS):
        logs = _logarithm(amount.values)
        growth = logs[first] - logs[second]
        rates = {
            clock: _common_rate(growth, years)
            for clock, years in clocks.items()
            if clock is not amount
        }
        clock = max(rates, key=rates.__getitem__, default=None)
        if clock is not None and rates[clock][0] > 4:
            yield _derived(partial(_deflated, rate=rates[clock][1]), amount, clock)


def _common_rate(growth: Array, years: Array) -> tuple[float, float]:
    """How far the commonest rate of growth stands out, in standard errors, and that rate."""
    moved = (years != 0) & (np.abs(years) <= MOST_ROWS) & (np.abs(growth) > np.abs(years) * 0.004)
    if not moved.any():
        return 0, 0
    rates = np.sort(growth[moved] / years[moved])
    low, high, lower, higher = (
        np.searchsorted(rates, rates + width * np.abs(rates))
        for width in (-0.015, 0.015, -0.045, 0.045)
    )
    inside, beside = high - low, (higher - high + low - lower) / 2
    errors = (inside - beside) / np.sqrt(inside + beside / 2 + 1)
    best = errors.argmax()
    return errors[best], float(np.median(rates[low[best] : high[best]]))


def _deflated(amounts: Array, years: Array, rate: float) -> Array:
    """In bands of 1%, which hide how the amounts were rounded."""
    return np.floor((_logarithm(amounts) - rate * years) / 0.01)


def _logarithm(values: Array) -> Array:
    return np.log(np.where(np.isfinite(values) & (values > 0), values, np.nan))


def _derived(formula: Callable[[Array, Array], Array], a: Column, b: Column) -> Column:
    return Column(a.labels + b.labels, formula(a.values, b.values), True, formula)


def _beats_chance(found: Match, joint: dict[tuple[Column, Column], int]) -> bool:
    """Whether many more pairs share the key than the pairs that do not share it would suggest.

    Features depend on each other, as a town and its density do. So chance is a tree of the
    strongest dependences between two features (Chow and Liu's), in how often pairs agree.
    """
    key, n_rows = found.key, len(found.key[0].codes)
    if sum(own.information > 0 for own in key) < 2:
        return False
    others = n_rows * (n_rows - 1) / 2 - found.pairs + 1
    alone = np.log([(own.pairs - found.pairs + 1) / others for own in key])
    room = np.log(found.pairs / _EXCESS / others) - alone.sum()
    independent = n_rows**2 / 2 * np.prod([own.chance for own in key])
    if room < 0 or found.pairs < _EXCESS * independent:
        return False
    lifts = np.zeros((len(key), len(key)))
    for (i, a), (j, b) in combinations(enumerate(key), 2):
        if (a, b) not in joint:
            joint[a, b] = count_pairs(_refined(a.codes, b))
        lifts[i, j] = np.log((joint[a, b] - found.pairs + 1) / others) - alone[i] - alone[j]
    return bool(-minimum_spanning_tree(-np.maximum(lifts, 0)).sum() <= room)
