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


def tied_rows(likelihood: Objective) -> IntArray:
    """The rows whose response many others have too, if the family has a spread to collapse."""
    if not likelihood.family.spreads:
        return np.empty(0, dtype=np.intp)
    rates = likelihood.rows.y.T / likelihood.rows.units
    ordered = np.sort(rates, axis=None)
    later, earlier = ordered[_LEAST_TIES - 1 :], ordered[: 1 - _LEAST_TIES]
    # Where a family has a mass of its own, ties are what it expects.
    common = np.setdiff1d(later[later == earlier], likelihood.family.atoms)
    return np.flatnonzero(np.atleast_2d(np.isin(rates, common)).any(axis=0))


class Floor:
    """Watches the spread of the tied training rows."""

    def __init__(self, likelihood: Objective, start: Mapping[str, float]) -> None:
        self._likelihood = likelihood
        self._tied = tied_rows(likelihood)
        names = likelihood.family.spreads if workers.anywhere(self._tied.size) else ()
        self._starts = {name: likelihood.without_trees(name, start[name]) for name in names}

    def hold(self, name: str, gradient: Float32Array | Array) -> None:
        """Zero the gradient of the rows that would take the spread below its floor."""
        if name in self._starts:
            rows = self._below(name, NARROWEST)
            narrowing = gradient[rows] * self._likelihood.family.spreads[name] > 0
            gradient[rows[narrowing]] = 0

    def temper(self, name: str, gradient: Float32Array, curvature: Float32Array) -> None:
        """Keep rows near the floor from taking all the weight in another parameter's trees."""
        if not self._starts or name in self._starts:
            return
        clear = self.clear_rows()
        if workers.anywhere(not clear.all()) and (usual := workers.mean(curvature[clear])):
            share = np.where(
                clear, 1, np.minimum(1, _HEAVIEST * usual / np.maximum(curvature, 1e-30))
            )
            share /= workers.mean(share * curvature)
            gradient *= share
            curvature *= share

    def clear_rows(self) -> Mask:
        """The rows that are not at the floor, or close to it."""
        clear = np.ones(len(self._likelihood.rows), dtype=bool)
        for name in self._starts:
            clear[self._below(name, NARROWEST / 3)] = False
        return clear

    def _below(self, name: str, factor: float) -> IntArray:
        trees = self._likelihood.scores[name] - self._starts[name]
        width = np.exp(self._likelihood.family.spreads[name] * trees)
        return self._tied[width[self._tied] < workers.mean(width) / factor]
