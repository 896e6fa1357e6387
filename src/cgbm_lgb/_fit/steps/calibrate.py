"""Step 5: estimate the intercepts again, so that predictions add up, and make the model."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from cgbm_lgb._fit.balance import Calibrated, final_intercepts
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.results import Boosted, CVResult, InitialValues, TrainingData
from cgbm_lgb._model.file_format import storable
from cgbm_lgb._model.model import LossChange, Model, history_table
from cgbm_lgb._model.terms import BoostedTrees, Terms


def calibrate(
    data: TrainingData,
    config: FitConfig,
    initial: InitialValues,
    selected: CVResult,
    boosted: Boosted,
) -> Model:
    config = config.with_schedules(selected.schedules)
    final = final_intercepts(data, config, initial, boosted, selected.dispersion_correction)
    history = sorted(chain.from_iterable(selected.history.values()), key=lambda row: row[0])
    choices = {**data.choices, **config.choices, **final.choices}
    return make_model(data, final, boosted.intercepts, history, choices)


def make_model(
    data: TrainingData,
    final: Calibrated,
    initial: Mapping[str, float],
    history: Sequence[LossChange],
    choices: Mapping[str, Any],
) -> Model:
    objective, trees, intercepts, _ = final
    terms = {j: [*data.init_model.terms.get(j, ()), BoostedTrees(trees[j])] for j in trees}
    record = (
        history_table(history),
        objective.balance_ratio(),
        objective.rows.count,
        storable(choices),
    )
    return Model(
        objective.family, data.schema, data.roles, Terms(terms), initial, intercepts, *record
    )
