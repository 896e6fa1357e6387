"""Searching many segments for those where actual and expected differ by more than noise.

The chance of a false hit is divided by Bonferroni's rule: a third for all rows together, and the
rest evenly among the columns, and then among each column's segments.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.diagnostics._study import Check

#: A column is cut into this many cells. A range to either end may stop at any of them, and an
#: inner range runs between two of a few edges.
_CELLS, _INNER_EDGES = 100, 11
_MOST_HITS = 5
#: Stands in for an infinite variance, which times 0 would be NaN.
_HUGE = 1e300


class Hit(NamedTuple):
    """A segment, its weighted totals, and their difference in standard errors."""

    feature: Any
    segment: str
    rows: Mask
    actual: float
    expected: float
    z: float


class Scan:
    """The segments of one column that are tested: each level, or ranges of ordered values."""

    def __init__(self, column: Segments) -> None:
        self.cells = column.pooled(_CELLS)
        self.ranges, self._members = _ranges(len(self.cells), bool(column.ordered))

    def sum(self, values: Array) -> Array:
        return self._members @ np.minimum(self.cells.sum(values), _HUGE)

    def errors(self, check: Check) -> Array:
        variance = np.maximum(self.sum(check.squares), self.sum(check.variances))
        return np.where(variance > 0, np.sqrt(variance), np.inf)


@lru_cache(maxsize=16)
def _ranges(n: int, ordered: bool) -> tuple[list[tuple[int, int]], Array]:
    """The ranges of ``n`` cells, with the missing values last, and which cells each one holds."""
    ranges = {(i, i + 1) for i in range(n)}
    if ordered:
        edges = np.unique(np.linspace(0, n, _INNER_EDGES).round().astype(int)).tolist()
        ranges = ranges if n <= 2 * _INNER_EDGES else set()
        ranges |= {*combinations(edges, 2), *((0, i) for i in range(1, n))}
        ranges |= {(i, n) for i in range(1, n)}
        ranges.discard((0, n))
    listed, cells = [*sorted(ranges), (n, n + 1)], np.arange(n + 1)
    start, stop = np.array(listed).T[:, :, None]
    return listed, ((start <= cells) & (cells < stop)).astype(float)


def search(
    check: Check,
    scans: Sequence[Scan],
    level: float,
    signed: bool = False,
    causes: Sequence[Hit] = (),
) -> Iterator[Hit]:
    """The segments beyond noise, clearest first. The first scan is of all rows together.

    Each hit is taken out of the residuals before the next is sought, so that one fault is not
    found again in every correlated column. So is the echo of a clearer hit among ``causes``.
    """
    residuals = check.actual - check.expected
    errors = [scan.errors(check) for scan in scans]
    scores = [scan.sum(residuals) / error for scan, error in zip(scans, errors, strict=True)]
    parts = [3 if scans[1:] else 1] + [1.5 * (len(scans) - 1) * len(e) for e in errors[1:]]
    needed = special.ndtri(level / 2 / np.array(parts)) ** 2
    basis = np.sqrt(np.minimum(check.variances, _HUGE)) if signed else check.expected

    def take_out(rows: Mask) -> None:
        if total := basis @ rows:
            residuals[rows] -= basis[rows] * (residuals @ rows / total)

    for cause in causes:
        noise = max(check.squares @ cause.rows, check.variances @ cause.rows)
        # A gross fault swells its own standard error, which this undoes.
        clarity = cause.z**2 / max(1 - cause.z**2 / cause.rows.sum(), 1e-9)
        if (residuals @ cause.rows) ** 2 < clarity * noise:
            take_out(cause.rows)
    left = scores
    for found in range(_MOST_HITS):
        if found or causes:
            left = [scan.sum(residuals) / error for scan, error in zip(scans, errors, strict=True)]
        # A segment must stand out both as it is, and after the earlier hits. The rounding keeps
        # the order of a sum's terms from choosing between two segments with the same rows.
        margins = [
            (np.minimum(z * z, now * now) * (z * now > 0) - least).round(6)
            for z, now, least in zip(scores, left, needed, strict=True)
        ]
        best = int(np.argmax([margin.max() for margin in margins]))
        if margins[best].max() <= 0:
            return
        cells, i = scans[best].cells, int(margins[best].argmax())
        start, stop = scans[best].ranges[i]
        rows = (start <= cells.codes) & (cells.codes < stop)
        segment = cells.condition(start, stop) if best else "all"
        totals = float(check.actual @ rows), float(check.expected @ rows)
        yield Hit(cells.name, segment, rows, *totals, scores[best][i])
        take_out(rows)
