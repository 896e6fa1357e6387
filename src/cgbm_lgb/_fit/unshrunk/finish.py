"""The trend and the controls estimated again, once the trees and the intercepts are final."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cgbm_lgb._fit import winsorise
from cgbm_lgb._fit.balance import Calibrated
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Mix, TrainingData, Unshrunk
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._fit.unshrunk import controls, trend
from cgbm_lgb._model.trend import Trend
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import Family


class _Scored(NamedTuple):
    """The trend and the controls, and all else that makes up the training rows' scores."""

    data: TrainingData
    family: Family
    terms: Unshrunk
    #: By parameter. The first is without those terms.
    others: Mapping[str, Array]

    def plus(self, change: Array | float) -> "_Scored":
        name = self.family.parameters[0]
        return self._replace(others={**self.others, name: self.others[name] + change})

    def objective(self, in_full: bool = False) -> Objective:
        """On the winsorised rows, or on the rows as the balance counts them."""
        rows, columns = self.data.train.rows, self.data.train.columns
        scores = self.plus(self.terms.sum_on(columns)).others
        return Objective.at(self.family, winsorise.for_totals(rows) if in_full else rows, scores)


def with_terms(
    data: TrainingData, final: Calibrated, start: Mapping[str, float], balance: bool
) -> Calibrated:
    """``start`` has the intercepts on which the trees were grown."""
    if (found := data.unshrunk) is None:
        return final
    family, columns = final.objective.family, data.train.columns
    scored = _Scored(data, family, found, final.objective.scores).plus(-found.sum_on(columns))
    name, level, restored = family.parameters[0], 0.0, []
    if found.trend and (mix := found.mix):
        before = scored.objective(in_full=True)
        scored, factor = _with_trend(scored, found.trend, mix, final.objective.scores[name], start)
        scored = scored.plus(level := _level_as(before, scored.objective(in_full=True)))
        restored = [
            replace(own.scaled(factor), gain=factor**2 * own.gain, degrees_of_freedom=0.0)
            for own in mix.drifting
        ]
    if (found := scored.terms).controls:
        in_full = scored.objective(True) if balance and not data.train.rows.bounds else None
        tables = controls.refitted(
            found.controls, columns, data.schema, scored.objective(), in_full
        )
        scored = scored._replace(terms=(found := found._replace(controls=tables)))
    terms = [*filter(None, [found.trend]), *found.controls, *restored, *final.terms[name]]
    return Calibrated(
        Objective.at(family, final.objective.rows, scored.objective().scores),
        {**final.terms, name: terms},
        {**final.intercepts, name: final.intercepts[name] + level},
        {**final.choices, **_choices(data, found)},
    )


def _with_trend(
    scored: _Scored, line: Trend, mix: Mix, final: Array, start: Mapping[str, float]
) -> tuple[_Scored, float]:
    """With the last slope and some multiple of the mix's drift, and that multiple."""
    times, periods = scored.data.train.columns[line.feature], None
    # The line goes through the periods' levels, so their departures from it start afresh.
    tables = list(scored.terms.controls)
    for k, own in enumerate(tables):
        if line.feature in own.features:
            tables[k], periods = own.scaled(0.0), own.axes[0].cells_in(times)
    scored = scored._replace(terms=scored.terms._replace(controls=tables))
    # A few trees may have learnt less of the features than the first estimate's smooth terms.
    fits = [scored.objective(), scored.plus(mix.scores - final).objective()]
    name = scored.family.parameters[0]
    caps = SpreadFloor(fits[0], start).weight_caps(name, fits[0].row_derivatives(name)[1])
    line = trend.refitted(line, times, mix, fits, caps, periods)
    scored = scored._replace(terms=scored.terms._replace(trend=line))
    factor = trend.left_by_shrinkage(mix, scored.objective(), caps)
    return scored.plus(factor * mix.drift), factor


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
