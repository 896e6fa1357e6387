"""Searching many segments for those where actual and expected differ by more than noise.

The significance level is divided by Bonferroni's rule: a third for all rows together, and the
rest evenly among the columns, and then among each column's segments.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.diagnostics._backtest import Comparison
from cgbm_lgb.diagnostics._segments import Segments

SIGNIFICANCE = checks.real("between 0 and 1", lambda v: 0 < v < 1)

#: A column is cut into this many cells. A range to either end may stop at any of them, and an
#: inner range runs between two of a few edges.
_CELLS, _INNER_EDGES = 100, 11
_MAX_FLAGS = 5
#: Stands in for an infinite variance, which times 0 would be NaN.
_HUGE = 1e300


class Flag(NamedTuple):
    """A flagged segment, its weighted totals, and their difference in standard errors."""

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

    def rows(self, segment: int) -> Mask:
        start, stop = self.ranges[segment]
        return (start <= self.cells.codes) & (self.cells.codes < stop)

    def errors(self, comparison: Comparison) -> Array:
        variance = np.maximum(self.sum(comparison.squares), self.sum(comparison.variances))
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
    comparison: Comparison,
    scans: Sequence[Scan],
    level: float,
    signed: bool = False,
    causes: Sequence[Flag] = (),
    material: float = np.inf,
) -> Iterator[Flag]:
    """The significant segments, strongest first. The first scan is of all rows together.

    A fault of all rows comes first, since a large segment shares it and may show it a little more
    strongly by chance. It is left out only if a smaller segment accounts for all of it, and it is
    less than the share ``material`` of the expected total.

    The effect of each is removed from the residuals before the next is sought, so that one fault is
    not found again in every correlated column. So is that of a stronger one among ``causes``.
    """
    residuals = comparison.actual - comparison.expected
    errors = [scan.errors(comparison) for scan in scans]
    scores = [scan.sum(residuals) / error for scan, error in zip(scans, errors, strict=True)]
    parts = [3 if scans[1:] else 1] + [1.5 * (len(scans) - 1) * len(e) for e in errors[1:]]
    needed = special.ndtri(level / 2 / np.array(parts)) ** 2
    basis = np.sqrt(np.minimum(comparison.variances, _HUGE)) if signed else comparison.expected

    def remove_effect(rows: Mask) -> None:
        if total := basis @ rows:
            residuals[rows] -= basis[rows] * (residuals @ rows / total)

    for cause in causes:
        noise = max(comparison.squares @ cause.rows, comparison.variances @ cause.rows)
        # A gross fault swells its own standard error, which this undoes.
        chi_square = cause.z**2 / max(1 - cause.z**2 / cause.rows.sum(), 1e-9)
        if (residuals @ cause.rows) ** 2 < chi_square * noise:
            remove_effect(cause.rows)
    left = scores
    flagged: list[tuple[int, int]] = []
    for found in range(_MAX_FLAGS):
        if found or causes:
            left = [scan.sum(residuals) / error for scan, error in zip(scans, errors, strict=True)]
        # A segment must stand out both as it is, and after the earlier ones. The rounding keeps
        # the order of a sum's terms from choosing between two segments with the same rows.
        margins = [
            (np.minimum(z * z, now * now) * (z * now > 0) - least).round(6)
            for z, now, least in zip(scores, left, needed, strict=True)
        ]
        # Taking out later segments can unbalance an earlier one again.
        for scan, segment_index in flagged:
            margins[scan][segment_index] = 0
        best = int(np.argmax([margin.max() for margin in margins]))
        if margins[best].max() <= 0:
            return
        if best and margins[0].max() > 0:
            matters = abs(residuals.sum() / material) >= comparison.expected.sum() > 0
            rows = scans[best].rows(int(margins[best].argmax()))
            best = 0 if matters or not _is_whole_fault(comparison, residuals, rows) else best
        cells, i = scans[best].cells, int(margins[best].argmax())
        rows = scans[best].rows(i)
        segment = cells.condition(*scans[best].ranges[i]) if best else "all"
        totals = float(comparison.actual @ rows), float(comparison.expected @ rows)
        flagged.append((best, i))
        yield Flag(cells.name, segment, rows, *totals, scores[best][i])
        remove_effect(rows)


def _is_whole_fault(comparison: Comparison, residuals: Array, rows: Mask) -> bool:
    """Whether the other rows are the larger part, and within 2.5 standard errors of prediction."""
    variances = np.minimum(comparison.variances, _HUGE)
    noise = max(comparison.squares @ ~rows, variances @ ~rows)
    return bool(rows.mean() < 0.5 and abs(residuals @ ~rows) < 2.5 * np.sqrt(noise))
