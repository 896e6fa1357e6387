"""Keeping a spread from collapsing where many responses are the same, as fixed settlements are.

On such rows the likelihood grows without end as the spread shrinks. Left alone, they would
outweigh all other rows in the mean's trees, and decide the spread's intercept for everyone.
"""

from collections.abc import Mapping

import numpy as np

from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray, Mask

#: Tied rows stop pulling once their spread is this many times narrower than the average one.
NARROWEST = 30.0
#: Near the floor, a row counts as at most this many others in the trees of other parameters.
_HEAVIEST = 10.0
#: A response is tied if at least this many rows have it, on one worker.
_LEAST_TIES = 5
#: A spike has this share of the rows, and this many times as many as either value next to it.
_SPIKE_SHARE, _SPIKE_HEIGHT = 0.05, 10


def tied_rows(objective: Objective) -> IntArray:
    """The rows whose response many others have too, if the family has a spread to collapse."""
    if not objective.family.spreads:
        return np.empty(0, dtype=np.intp)
    rates = objective.rows.y.T / objective.rows.units
    ordered = np.sort(rates, axis=None)
    later, earlier = ordered[_LEAST_TIES - 1 :], ordered[: 1 - _LEAST_TIES]
    # Where a family has a mass of its own, ties are what it expects.
    common = np.setdiff1d(later[later == earlier], objective.family.atoms)
    return np.flatnonzero(np.atleast_2d(np.isin(rates, common)).any(axis=0))


def spike_rows(objective: Objective) -> Mask:
    """The rows at a fixed amount that stands out, if the family would take them for a heavy tail.

    Beside a spike, every other response looks like an outlier. Rounding makes ties, but no spike.
    """
    family, rows = objective.family, objective.rows
    if not (family.tail_parameters and family.spreads) or family.response_shape:
        return np.zeros(len(rows), dtype=bool)
    rates, exact = rows.y / rows.units, rows.y < rows.bounds.get("censoring", np.inf)
    values, counts = np.unique(rates[exact], return_counts=True)
    beside = np.pad(counts, 1, constant_values=1)
    least = np.maximum(
        _SPIKE_HEIGHT * np.maximum(beside[:-2], beside[2:]), _SPIKE_SHARE * len(rows)
    )
    return exact & np.isin(rates, np.setdiff1d(values[counts >= least], family.atoms))


class SpreadFloor:
    """Watches the spread of the tied training rows."""

    def __init__(self, objective: Objective, start: Mapping[str, float]) -> None:
        self._objective = objective
        self._tied = tied_rows(objective)
        names = objective.family.spreads if workers.anywhere(self._tied.size) else ()
        self._starts = {name: objective.constant_scores(name, start[name]) for name in names}
        has_spike = bool(names) and workers.anywhere(spike_rows(objective).any())
        self._held = objective.family.tail_parameters if has_spike else ()

    def stop_narrowing(self, name: str, gradient: Float32Array | Array) -> None:
        """Zero the gradient of the rows that would take the spread below its floor.

        Beside a spike, that is every row for a parameter of the tail.
        """
        if name in self._held:
            gradient[:] = 0
        if name in self._starts:
            rows = self._below(name, NARROWEST)
            narrowing = gradient[rows] * self._objective.family.spreads[name] > 0
            gradient[rows[narrowing]] = 0

    def weight_caps(self, name: str, hessian: Float32Array | Array) -> Array | None:
        """Factors that keep rows near the floor from taking all of another parameter's weight."""
        if not self._starts or name in self._starts:
            return None
        above = self.rows_above()
        if not (workers.anywhere(not above.all()) and (usual := workers.mean(hessian[above]))):
            return None
        return np.where(above, 1, np.minimum(1, _HEAVIEST * usual / np.maximum(hessian, 1e-30)))

    def cap_weights(self, name: str, gradient: Float32Array, hessian: Float32Array) -> None:
        """Apply those factors in place, and keep the mean Hessian at 1."""
        if (share := self.weight_caps(name, hessian)) is not None:
            share /= workers.mean(share * hessian)
            gradient *= share
            hessian *= share

    def rows_above(self) -> Mask:
        """The rows that are not at the floor, or close to it."""
        above = np.ones(len(self._objective.rows), dtype=bool)
        for name in self._starts:
            above[self._below(name, NARROWEST / 3)] = False
        return above

    def _below(self, name: str, factor: float) -> IntArray:
        trees = self._objective.scores[name] - self._starts[name]
        width = np.exp(self._objective.family.spreads[name] * trees)
        return self._tied[width[self._tied] < workers.mean(width) / factor]
