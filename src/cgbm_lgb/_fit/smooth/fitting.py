"""Fitting the terms of all parameters, in turn and on the same gradients as the trees.

That is the RS algorithm of GAMLSS (Rigby and Stasinopoulos 2005). The penalties are chosen once, on
all rows. Each fold then estimates the coefficients again without its validation rows.
"""

from collections.abc import Mapping

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import InitialValues, SmoothTerms, Split, TrainingData
from cgbm_lgb._fit.smooth.parameter_fit import MOST_STEPS, ParameterFit
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._utils import blas, status
from cgbm_lgb._utils.arrays import Array

#: The most further turns that each parameter gets, once all of them have terms.
_SWEEPS = 2


@blas.one_thread()
@status.step("smooth terms")
def fit_terms(
    data: TrainingData, config: FitConfig, initial: InitialValues
) -> tuple[SmoothTerms, Objective]:
    """The terms, and the training rows at the scores that they give."""
    objective = Objective(initial.family, data.train.rows, initial.intercepts)
    floor = SpreadFloor(objective, intercepts.maximise(objective, initial.intercepts, initial.free))
    fits = {
        name: ParameterFit(name, objective, floor, data.train.cells, own)
        for name, own in config.parameters.items()
        # Rows that are too few for two leaves are too few for a curve or for levels.
        if own.smooth and objective.rows.count >= 2 * own.trees.get("min_data_in_leaf", 20)
    }
    for fit in fits.values():
        # The other parameters' constants weight the rows, and move a lot with the first steps.
        for most_steps in (2, MOST_STEPS):
            fit.converge(most_steps)
            intercepts.maximise(objective, initial.intercepts, initial.free)
    # The earlier parameters have had constants in place of the later ones' terms.
    for _ in range(_SWEEPS if any(fit.bases for fit in [*fits.values()][1:]) else 0):
        if sum(fit.converge() for fit in fits.values()) < 1:
            break
    # A later parameter without any term is taken as a constant.
    errors = {j: fit.error() for j, fit in fits.items() if fit.bases or j == next(iter(fits))}
    fits = {name: fit for name, fit in fits.items() if fit.bases}
    each = status.counted(data.folds, "fold")
    folds = [_values_in_fold(fits, objective, splits[0]) for splits in each]
    tables = {name: fit.tables() for name, fit in fits.items()}
    return SmoothTerms(tables, folds, errors), objective


def _values_in_fold(
    fits: Mapping[str, ParameterFit], objective: Objective, train: Split
) -> dict[str, dict[Basis, Array]]:
    """By parameter and term, the values by cell that a fold's training rows give."""
    if train.positions is None:
        return {name: fit.values() for name, fit in fits.items()}
    scores, repeats = dict(objective.scores), train.repeats(len(objective.rows))
    values = {name: fit.on_part(repeats).values() for name, fit in fits.items()}
    for name, own in scores.items():
        objective.set_scores(name, own)
    return values
