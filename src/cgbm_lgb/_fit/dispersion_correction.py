"""The level of the spread on new rows.

Trees fit their training rows a little too well, so a spread from those residuals is too narrow.
The folds show by how much.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Boosted, InitialValues, TrainingData
from cgbm_lgb._fit.ties import SpreadFloor


def validation_loss(data: TrainingData, initial: InitialValues, folds: Sequence[Boosted]) -> float:
    """The pooled loss, with all but the first parameter at their best level in training."""
    names = [name for name in initial.free if name != initial.family.parameters[0]]
    total = 0.0
    for fold, train, validation in _objectives(data, initial, folds):
        for name, shift in _best_shifts(train, fold, names).items():
            validation.set_scores(name, validation.scores[name] + shift)
        total += validation.loss() * validation.rows.total_weight
    return total / sum(splits[1].rows.total_weight for splits in data.folds)


def estimate(
    data: TrainingData, initial: InitialValues, folds: Sequence[Boosted]
) -> dict[str, float]:
    """How much further each spread's intercept lies on validation rows than on training rows."""
    spreads = initial.family.spreads
    if not (names := [name for name in initial.free if name in spreads]):
        return {}
    shifts = [
        [list(_best_shifts(side, fold, names).values()) for side in sides]
        for fold, *sides in _objectives(data, initial, folds)
    ]
    train, validation = np.mean(shifts, axis=0)
    gaps = dict(zip(names, (validation - train).tolist(), strict=True))
    return {name: gap for name, gap in gaps.items() if gap * spreads[name] > 0}


def _objectives(
    data: TrainingData, initial: InitialValues, folds: Sequence[Boosted]
) -> Iterator[tuple[Boosted, Objective, Objective]]:
    """Each fold, with its training rows and its validation rows at their final scores."""
    for splits, fold in zip(data.folds, folds, strict=True):
        sides = (Objective.at(initial.family, splits[k].rows, fold.scores[k]) for k in (0, 1))
        yield fold, next(sides), next(sides)


def _best_shifts(objective: Objective, fold: Boosted, names: Sequence[str]) -> dict[str, float]:
    copy = objective.subset(SpreadFloor(objective, fold.intercepts).rows_above())
    return intercepts.maximise(copy, dict.fromkeys(names, 0.0), names)
