"""The trend and the controls estimated again, once the trees and the intercepts are final."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cgbm_lgb._fit import winsorise
from cgbm_lgb._fit.balance import Calibrated
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import TrainingData, Unshrunk
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._fit.unshrunk import controls, trend
from cgbm_lgb._utils import workers


def with_terms(
    data: TrainingData, final: Calibrated, start: Mapping[str, float], balance: bool
) -> Calibrated:
    """``start`` has the intercepts on which the trees were grown."""
    if (found := data.unshrunk) is None:
        return final
    family, rows, columns = final.objective.family, data.train.rows, data.train.columns
    name, level, restored = family.parameters[0], 0.0, []
    others = final.objective.scores[name] - found.sum_on(columns)

    def at(terms: Unshrunk, level: float, in_full: bool = False) -> Objective:
        scores = {**final.objective.scores, name: others + level + terms.sum_on(columns)}
        return Objective.at(family, winsorise.for_totals(rows) if in_full else rows, scores)

    if (line := found.trend) is not None and (mix := found.mix) is not None:
        times, periods, before = columns[line.feature], None, at(found, 0.0, True)
        # The line goes through the periods' levels, so their departures from it start afresh.
        on_line = list(found.controls)
        for k, own in enumerate(on_line):
            if line.feature in own.features:
                on_line[k], periods = (
                    replace(own, values=0 * own.values),
                    own.axes[0].cells_in(times),
                )
        found = found._replace(controls=on_line)
        objective = at(found, 0.0)
        floor = SpreadFloor(objective, start)
        line, factor = trend.refitted(line, times, mix, objective, floor, periods)
        found, others = found._replace(trend=line), others + factor * mix.drift
        restored = [
            replace(own.scaled(factor), gain=factor**2 * own.gain, degrees_of_freedom=0.0)
            for own in mix.drifting
        ]
        level = _level_as(before, at(found, 0.0, True))
    if found.controls:
        # Where a second parameter scales the tail, the first alone would have to move far.
        sets_mean = name == "mean" or len(family.rescaled(1.0)[1]) == 1
        in_full = at(found, level, True) if balance and sets_mean and not rows.bounds else None
        fitted = controls.refitted(found.controls, columns, data.schema, at(found, level), in_full)
        found = found._replace(controls=fitted)
    return Calibrated(
        Objective.at(family, final.objective.rows, at(found, level).scores),
        {
            **final.terms,
            name: [*filter(None, [found.trend]), *found.controls, *restored, *final.terms[name]],
        },
        {**final.intercepts, name: final.intercepts[name] + level},
        {**final.choices, **_choices(data, found)},
    )


def _level_as(before: Objective, after: Objective) -> float:
    """The shift that restores the total of the first parameter, to which the mean is tied."""
    name = before.family.parameters[0]
    with np.errstate(all="ignore"):
        try:
            means = before.distribution().mean()
        except NotImplementedError:
            means = np.full(len(before.rows), np.nan)
    if workers.anywhere(not np.isfinite(means).all()):
        means = np.exp(before.scores[name])
    factors = np.exp(after.scores[name] - before.scores[name])
    return -float(np.log(workers.mean(factors, means * before.rows.weights)))


def _choices(data: TrainingData, found: Unshrunk) -> dict[str, object]:
    labels = data.schema.labels
    choices: dict[str, object] = {}
    if found.trend is not None and found.mix is not None:
        drifting = sorted({k for table in found.mix.drifting for k in table.features})
        choices["trend"] = {
            "column": labels[found.trend.feature],
            **found.trend.estimate.as_rate(),
            "drifting_features": [labels[k] for k in drifting],
        }
    if found.controls:
        choices["controls"] = {
            labels[own.axes[0].feature]: int(own.degrees_of_freedom) + 1 for own in found.controls
        }
    return choices
