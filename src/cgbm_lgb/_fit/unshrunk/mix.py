"""How the mix of business drifts: a regression of the time on the other columns.

Only the rest of the time can tell a trend from that drift.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import InitialValues, Mix, TrainingData
from cgbm_lgb._fit.unshrunk import side_fit
from cgbm_lgb._model.tables import Table
from cgbm_lgb._model.trend import Slope, Trend
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import Normal

#: The share of the time's variance that other columns may explain: without a warning, and at all.
_CONFOUNDED, _UNIDENTIFIED = 0.9, 0.995
#: A feature drifts if its term, which is shrunk already, has a chi-squared above this.
_CLEAR_DRIFT = 20.0
#: The least share of the unexplained time that must be left within the levels of a factor.
_LEAST_WITHIN = 0.5


def of_time(
    data: TrainingData,
    config: FitConfig,
    objective: Objective,
    position: int,
    controls: Mapping[Basis, IntArray],
) -> tuple[Trend, Mix]:
    """A trend without a slope yet, and the mix. The objective is at the first estimates."""
    name, times = objective.family.parameters[0], data.train.columns[position]
    weights = objective.row_derivatives(name)[1]
    centre = workers.mean(times, weights)
    rows = Observations(times - centre, None, {}, weights, {}, groups=data.train.rows.groups)
    initial = InitialValues(Normal(), {"mean": 0.0, "sigma": 0.0}, ["mean"])
    fitted = side_fit.terms(data, config, initial, rows, controls, monotone=False)[0]
    tables, rest, cells = {}, rows.y, {**data.train.cells, **controls}
    for basis, table in fitted.items():
        mean = workers.mean(values := table.values.take(cells[basis]), weights)
        tables[basis], rest = replace(table, values=table.values - mean), rest - (values - mean)
    noise = workers.mean(rest**2, weights)
    explained = 1 - noise / workers.mean(rows.y**2, weights)
    if is_confounded := explained > _CONFOUNDED:
        _name_the_rival(data, position, tables, explained)

    clear = [b for b, own in tables.items() if b.is_shrunk and own.gain > _CLEAR_DRIFT * noise]
    clear = [] if is_confounded else clear
    for basis in (own for own in clear if own.functions is None):
        # Credibility leaves much of the drift of thin levels in the rest. None is left within them.
        within = rest - _level_means(rest, weights, cells[basis], basis.size)
        rest = within if workers.mean(within**2, weights) > _LEAST_WITHIN * noise else rest
    signs = config.parameters[name].monotone_signs
    drifting = {b: tables[b] for b in clear if not any(map(signs.get, tables[b].features))}
    drift = sum((own.values.take(cells[b]) for b, own in drifting.items()), np.zeros(len(rest)))
    return (
        Trend(position, Slope(0.0, 0.0), centre, 0.0, [*tables.values()]),
        Mix(rest, is_confounded, [*drifting.values()], drift, objective.scores[name]),
    )


def _level_means(values: Array, weights: Array, cells: IntArray, size: int) -> Array:
    sums = [np.bincount(cells, own, size) for own in (weights * values, weights)]
    totals, sizes = workers.allreduce_sum(np.array(sums, dtype=float))
    return np.asarray(totals / sizes.clip(1e-300))[cells]


def _name_the_rival(
    data: TrainingData, position: int, tables: Mapping[Basis, Table], explained: float
) -> None:
    strongest = max(tables.values(), key=lambda own: own.gain)
    label, rival = (data.schema.labels[k] for k in (position, strongest.axes[-1].feature))
    message = (
        f"Other columns, above all {rival!r}, explain {explained:.0%} of the variance of "
        f"{label!r}, so the trend can hardly be told from their effect. Leave {rival!r} out. "
        f"To balance each period too, name {label!r} itself in controls=."
    )
    if explained > _UNIDENTIFIED:
        raise ValueError(message)
    warn(message)
