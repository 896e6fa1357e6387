"""The level of the spread on new rows.

Trees fit their training rows a little too well, so a spread from those residuals is too narrow.
The folds show by how much.
"""

from collections.abc import Sequence

import numpy as np

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.ties import Floor


def loss(runs: Sequence[CyclicBooster]) -> float:
    """The validation loss, with all but the first parameter at their best level in training."""
    names = [name for name in runs[0].recipe.free if name != runs[0].recipe.family.parameters[0]]
    total = 0.0
    for run in runs:
        validation = run.parts[1].subset(slice(None))
        for name, shift in _best_shifts(run.train, run, names).items():
            validation.move(name, validation.scores[name] + shift)
        total += validation.loss() * validation.rows.total_weight
    return total / sum(run.parts[1].rows.total_weight for run in runs)


def widening(runs: Sequence[CyclicBooster]) -> dict[str, float]:
    """How much further each spread's intercept lies on validation rows than on training rows."""
    spreads = runs[0].recipe.family.spreads
    if not (names := [name for name in runs[0].recipe.free if name in spreads]):
        return {}
    train, validation = (
        [list(_best_shifts(run.parts[side], run, names).values()) for run in runs]
        for side in (0, 1)
    )
    gaps = np.mean(validation, axis=0) - np.mean(train, axis=0)
    return {
        name: float(gap) for name, gap in zip(names, gaps, strict=True) if gap * spreads[name] > 0
    }


def _best_shifts(part: Objective, run: CyclicBooster, names: Sequence[str]) -> dict[str, float]:
    copy = part.subset(Floor(part, run.start).clear_rows())
    return intercepts.maximise(copy, dict.fromkeys(names, 0.0), names)
