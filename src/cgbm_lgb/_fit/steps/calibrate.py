"""Step 5: estimate the intercepts again, so that predictions add up, and make the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cgbm_lgb._fit import dispersion_correction, summary, uncertainty
from cgbm_lgb._fit.balance import Calibrated, final_intercepts
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.results import Boosted, CVResult, InitialValues, TrainingData
from cgbm_lgb._fit.unshrunk import finish as unshrunk
from cgbm_lgb._model.model import LossChange, Model, history_table
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._model.terms import Terms


def calibrate(
    data: TrainingData,
    config: FitConfig,
    initial: InitialValues,
    selected: CVResult,
    boosted: Boosted,
) -> Model:
    shifts = selected.validation_shifts if config.stops_early else {}
    correction = dispersion_correction.estimate(data, initial.family, boosted, shifts)
    final = final_intercepts(data, config, initial, boosted, correction)
    final = unshrunk.with_terms(data, final, boosted.intercepts, config.balance)
    changes = [row for name, member in selected.longest.items() for row in member.history[name]]
    chosen = summary.of_fit(data, initial, selected, boosted)
    choices = {**data.choices, **chosen, **config.choices, **final.choices}
    choices["move_between_fits"] = uncertainty.move_between_fits(final.objective, boosted)
    model = make_model(
        data, final, boosted.intercepts, sorted(changes, key=lambda c: c[0]), choices
    )
    return replace(model, uncertainty=uncertainty.estimate(data, initial, boosted, final))


def make_model(
    data: TrainingData,
    final: Calibrated,
    initial: Mapping[str, float],
    history: Sequence[LossChange],
    choices: Mapping[str, Any],
) -> Model:
    terms = {j: [*data.init_model.terms.get(j, ()), *own] for j, own in final.terms.items()}
    return Model(
        family=final.objective.family,
        schema=data.schema,
        roles=data.roles,
        terms=Terms(terms),
        initial_intercepts=initial,
        intercepts=final.intercepts,
        history=history_table(history),
        balance_ratio=final.objective.balance_ratio(),
        n_rows=final.objective.rows.count,
        fit_summary=storable(choices),
    )
