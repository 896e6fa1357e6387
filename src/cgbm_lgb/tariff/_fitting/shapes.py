"""The direction that prices must take along a factor: by a constraint, or by the evidence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.tariff._fitting.factors import Factor
from cgbm_lgb.tariff._fitting.layout import Layout

#: The data support a difference of this many standard errors: its 90% band then leaves out 0.
SUPPORTED = 1.645
#: Where the errors are unknown, a difference of 5% counts as supported.
_ASSUMED_ERROR = 0.05 / SUPPORTED
#: Where bands cannot be pooled, a step stays this far on its side of 0, to be safe from rounding.
MARGIN = 1e-9
ROUNDING = 1e-11


@dataclass(frozen=True)
class Evidence:
    """The least-squares coefficients, and their covariance if it is known."""

    coefficients: Array
    covariance: Array | None

    def score(self, positions: IntArray, contrast: Array) -> float:
        """A weighted sum of some coefficients, in its standard errors."""
        error = _ASSUMED_ERROR
        if self.covariance is not None:
            variance = contrast @ self.covariance[np.ix_(positions, positions)] @ contrast
            error = np.sqrt(max(variance, 1e-20))
        return float(contrast @ self.coefficients[positions] / error)


@dataclass(frozen=True)
class Step:
    """At one edge of a factor, the price must not fall, whichever rows the other factors have."""

    #: For each table with that edge: the positions of its cells that must be lower, and higher.
    tables: Sequence[tuple[IntArray, IntArray]]
    margin: float = 0.0


def broken_steps(steps: Sequence[Step], coefficients: Array) -> tuple[Array, Array]:
    """For each step that some policy would take the wrong way, the limit that it breaks most."""
    rows, bounds = [], []
    for step in steps:
        row = np.zeros(len(coefficients))
        for number, (lower, higher) in enumerate(step.tables):
            rises = coefficients[higher] - coefficients[lower]
            # The first table must keep the direction on its own too.
            if rises[worst := rises.argmin()] < 0 or not number:
                row[higher[worst]] += 1
                row[lower[worst]] -= 1
        if row @ coefficients < step.margin - ROUNDING:
            rows.append(row)
            bounds.append(step.margin)
    return np.array(rows), np.array(bounds)


def steps_of(layout: Layout, evidence: Evidence, signs: Mapping[Label, int]) -> list[Step]:
    """The steps of all ordered factors. ``signs`` are the model's monotone constraints."""
    steps = []
    for factor, table in layout.one_way.items():
        if not factor.is_ordered:
            continue
        own, sign = layout.positions(table)[:-1], signs.get(factor.labels[0], 0)
        directions = np.full(len(own) - 1, sign) if sign else _directions(factor, own, evidence)
        crossings = layout.crossings(factor)
        for edge, direction in enumerate(directions.tolist()):
            tables = [(own[[edge]], own[[edge + 1]])]
            for groups, positions in crossings:
                if (row := groups[edge]) != groups[edge + 1]:
                    cells = positions[row : row + 2].T
                    if not sign:
                        between = _between_rows(factor, groups, row)
                        scores = [
                            evidence.score(np.append(own, pair), np.append(between, [-1, 1]))
                            for pair in cells
                        ]
                        cells = cells[direction * np.array(scores) > -SUPPORTED]
                    tables += [(cells[:, 0], cells[:, 1])] if len(cells) else []
            stays = factor.is_given or layout.shared_edges(factor)[edge]
            steps.append(
                Step([(a, b) if direction > 0 else (b, a) for a, b in tables], MARGIN * stays)
            )
    return steps


def _between_rows(factor: Factor, groups: IntArray, row: int) -> Array:
    """The contrast of a factor's bands between two neighbouring rows of a two-way table."""
    weights = factor.by_band(factor.weights)[:-1] + 1e-12
    below, above = (weights * (groups[:-1] == own) for own in (row, row + 1))
    return above / above.sum() - below / below.sum()


def _directions(factor: Factor, positions: IntArray, evidence: Evidence) -> IntArray:
    """For each edge, 1 or -1. The least supported rise or fall goes, until all are supported."""
    values, weights = evidence.coefficients[positions], factor.by_band(factor.weights)[:-1] + 1e-12
    directions = np.where(np.diff(values) < 0, -1, 1)

    def support(first: int, last: int) -> float:
        """The better of the difference between the ends, and the slope through all bands."""
        own = weights[first : last + 1]
        place = np.cumsum(own) - own / 2
        slope, ends = own * (place - np.average(place, weights=own)), np.zeros(len(own))
        ends[[0, -1]] = -1, 1
        contrasts = ends, slope / slope.clip(0).sum()
        return max(
            directions[first] * evidence.score(positions[first : last + 1], contrast)
            for contrast in contrasts
        )

    while len(turns := np.flatnonzero(np.diff(directions)) + 1):
        runs = list(pairwise([0, *turns, len(directions)]))
        supports = [support(*run) for run in runs]
        if min(supports) >= SUPPORTED:
            break
        first, last = runs[int(np.argmin(supports))]
        directions[first:last] *= -1
    return directions
