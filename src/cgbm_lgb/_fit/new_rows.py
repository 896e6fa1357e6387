"""A fitted model on new rows: its likelihood there, and the intercepts that they call for."""

from dataclasses import replace
from typing import Any

import numpy as np

from cgbm_lgb._data.observations import informative_rows, read_observations
from cgbm_lgb._fit import add_up, intercepts, uncertainty
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array


def objective_on(model: Model, X: Any, y: Any, sample_weight: Any = None) -> Objective:
    return _scored(model, X, y, sample_weight)[0]


def _scored(model: Model, X: Any, y: Any, sample_weight: Any) -> tuple[Objective, Array]:
    """The rows that count, at the model's scores, and their encoded features."""
    frame, names = model.frame(X), model.family.parameters
    rows = read_observations(model.family, model.roles, frame, y, sample_weight)
    frame, rows = informative_rows(frame, rows)
    objective = Objective(model.family, rows, dict.fromkeys(names, 0.0))
    sums = model.link_scale(matrix := model.schema.encode(frame), {}, names)
    for name, total in zip(names, sums, strict=True):
        objective.set_scores(name, objective.scores[name] + total)
    return objective, matrix


def recalibrated(model: Model, X: Any, y: Any, sample_weight: Any = None) -> Model:
    objective, matrix = _scored(model, X, y, sample_weight)
    fixed = {name: model.intercepts[name] for name in model.fixed_parameters}
    # Rows that could not start a fit, such as counts without a claim, cannot set a level either.
    intercepts.guess(model.family, objective.rows.uncensored(), fixed)
    free = [name for name in model.family.parameters if name not in fixed]
    balance, every_row = model.arguments.get("balance", True), np.full(len(objective.rows), True)
    moved = intercepts.reestimate(objective, model.intercepts, free, balance, every_row)
    moved, choices = add_up.balanced(objective, moved, free, balance)
    summary = {key: own for key, own in model.fit_summary.items() if key not in add_up.CHOICES}
    ratio = objective.balance_ratio()
    error = replace(model.uncertainty, levels=uncertainty.of_levels(objective, free))
    if trend := model.trend:
        information = objective.row_derivatives(model.family.parameters[0])[1]
        error = replace(error, trend_origin=workers.mean(trend.distances(matrix), information))
    return replace(
        model,
        intercepts=moved,
        balance_ratio=ratio,
        fit_summary=summary | choices,
        uncertainty=error,
    )
