"""The training and validation loss of folds that are being boosted."""

from collections.abc import Sequence

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._utils.arrays import IntArray

#: The training loss decides nothing, and on all rows of a large table it would cost as much as
#: the gradients. So from the first number of rows in a fold, it is reported on a sample, which in
#: all folds together has the second number.
SAMPLED_FROM, REPORTED_ROWS = 16_384, 8192


def pooled_loss(objectives: Sequence[Objective]) -> float:
    if not objectives:
        return np.nan
    weights = [objective.rows.total_weight for objective in objectives]
    losses = [objective.loss() for objective in objectives]
    return float(np.average(losses, weights=weights))


def validation_loss(folds: Sequence[CyclicBooster]) -> float:
    """The loss that chooses the stopping times, as it stands."""
    return pooled_loss([objective for fold in folds for objective in fold.objectives[1:2]])


class LossChanges:
    """Follows the mean training and validation loss, pooled over the folds."""

    def __init__(self, folds: Sequence[CyclicBooster]) -> None:
        train = [(fold.train, _reported(fold.train.rows, len(folds))) for fold in folds]
        validation = [(own, slice(None)) for fold in folds for own in fold.objectives[1:2]]
        self._sides = [_Pooled(side) for side in (train, validation) if side]
        self._last = self._losses(())

    def since_last(self, moved: Sequence[str]) -> tuple[float, float]:
        """How both losses have changed since the last call, through the parameters that moved."""
        before, self._last = self._last, self._losses(moved)
        return self._last[0] - before[0], self._last[1] - before[1]

    def _losses(self, moved: Sequence[str]) -> list[float]:
        return [*(side.loss(moved) for side in self._sides), np.nan]


def _reported(rows: Observations, n_folds: int) -> IntArray | slice:
    if rows.count < SAMPLED_FROM:
        return slice(None)
    size = REPORTED_ROWS * len(rows) // (rows.count * n_folds)
    return np.sort(np.random.default_rng(0).choice(len(rows), size, False))


class _Pooled:
    """Some rows of each fold as one table, whose loss takes one call."""

    def __init__(self, parts: Sequence[tuple[Objective, IntArray | slice]]) -> None:
        self._parts, first = parts, parts[0][0]
        rows = Observations.joined([own.rows[chosen] for own, chosen in parts])
        self._objective = Objective(first.family, rows, dict.fromkeys(first.scores, 0.0))
        self._update([*first.scores])

    def loss(self, moved: Sequence[str]) -> float:
        self._update(moved)
        return self._objective.loss()

    def _update(self, names: Sequence[str]) -> None:
        for j in names:
            scores = [own.scores[j][chosen] for own, chosen in self._parts]
            self._objective.set_scores(j, np.concatenate(scores, out=self._objective.scores[j]))
