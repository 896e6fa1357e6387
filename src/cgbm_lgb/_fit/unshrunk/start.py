"""The first estimate of the trend and the controls, together with smooth terms for the features.

Alone, they would take up any change in the mix of business. So even a fit without smooth terms
fits some here, and then discards them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit import first_guess
from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import InitialValues, Mix, Split, TrainingData, Unshrunk
from cgbm_lgb._fit.smooth.fitting import fit_terms
from cgbm_lgb._fit.unshrunk import controls
from cgbm_lgb._fit.unshrunk.arguments import Columns
from cgbm_lgb._model.tables import Axis, Table
from cgbm_lgb._model.trend import Slope, Trend
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import Normal

#: The first estimate takes time in this many steps.
_TIME_STEPS = 250
#: The share of the time's variance that other columns may explain: without a warning, and at all.
_CONFOUNDED, _UNIDENTIFIED = 0.9, 0.995
#: A feature drifts if its chi-squared is this far above twice its degrees of freedom.
_CLEAR_DRIFT = 10.0


def with_offsets(data: TrainingData, config: FitConfig, columns: Columns) -> TrainingData:
    """The data, which has one fold so far, with the first estimates as a further offset."""
    if not columns.roles:
        return data
    found, name = _estimate(data, config, columns), data.family.parameters[0]

    def shifted(split: Split) -> Split:
        total = found.sum_on(split.columns) + split.rows.offsets.get(name, 0.0)
        offsets = {**split.rows.offsets, name: total}
        given = split.rows.given and replace(split.rows.given, offsets=offsets)
        return split._replace(rows=replace(split.rows, offsets=offsets, given=given))

    splits = [shifted(split) for split in data.folds[0]]
    return replace(data, train=splits[0], folds=[splits], unshrunk=found)


def _estimate(data: TrainingData, config: FitConfig, columns: Columns) -> Unshrunk:
    schema, train = data.schema, data.train
    empty = [controls.empty(schema, schema.position(c), train.columns) for c in columns.controls]
    levels = {
        _basis(own.axes[0].feature, cells, len(own.values)): cells
        for own in empty
        for cells in [controls.cells_of(own, train.columns)]
    }
    line = dict(_line(data, schema.position(columns.trend))) if columns.trend is not None else {}
    initial = first_guess.of(data, config, data.family.pilot() or data.family)
    tables, objective = _smooth_fit(data, config, initial, train.rows, levels | line)
    fitted = [
        controls.with_average(own, tables[basis].values, basis.counts > 0, objective, levels[basis])
        if basis in tables
        else own
        for own, basis in zip(empty, levels, strict=True)
    ]
    for basis in line:
        position = basis.axes[0].feature
        shape = basis.values(np.ones(1))
        slope = float(tables[basis].values @ shape / (shape @ shape)) if basis in tables else 0.0
        others = {b: own for b, own in levels.items() if b.axes[0].feature != position}
        return _with_mix(data, config, objective, position, slope, others, fitted)
    return Unshrunk(None, fitted)


def _basis(position: int, cells: IntArray, size: int, function: Array | None = None) -> Basis:
    """A coefficient for each cell, or else one for a function of them."""
    counts = workers.allreduce_sum(np.bincount(cells, minlength=size).astype(float))
    functions = None if function is None else function[:, None]
    penalties = np.ones((1, size if function is None else 1))
    return Basis("", [Axis(position, size)], counts, penalties, functions, is_shrunk=False)


def _line(data: TrainingData, position: int) -> Iterator[tuple[Basis, IntArray]]:
    times, label = data.train.columns[position], data.schema.labels[position]
    first, last = -workers.largest(-times), workers.largest(times)
    if first == last:
        raise ValueError(f"A trend needs at least two dates, but {label!r} has only one.")
    claimed = times[data.train.rows.y > 0]
    if not (workers.anywhere((claimed > first).any()) and workers.anywhere((claimed < last).any())):
        raise ValueError(
            f"No trend can be estimated, since there is no claim after the first date in {label!r},"
            " or none before the last. Fit without trend=."
        )
    cells = np.round((times - first) / (last - first) * (_TIME_STEPS - 1)).astype(np.intp)
    sums = [np.bincount(cells, own, _TIME_STEPS) for own in (None, times - workers.mean(times))]
    counts, totals = workers.allreduce_sum(np.array(sums, dtype=float))
    yield _basis(position, cells, _TIME_STEPS, totals / counts.clip(1)), cells


def _with_mix(
    data: TrainingData,
    config: FitConfig,
    objective: Objective,
    position: int,
    slope: float,
    levels: Mapping[Basis, IntArray],
    fitted: Sequence[Table],
) -> Unshrunk:
    """Regress the time on the other columns. Only the rest of it can tell a trend from the mix."""
    times, label = data.train.columns[position], data.schema.labels[position]
    weights = objective.row_derivatives(objective.family.parameters[0])[1]
    centre = workers.mean(times, weights)
    rows = Observations(times - centre, None, {}, weights, {}, groups=data.train.rows.groups)
    initial = InitialValues(Normal(), {"mean": 0.0, "sigma": 0.0}, ["mean"])
    tables = _smooth_fit(data, config, initial, rows, levels, monotone=False)[0]
    mix, rest, cells = {}, rows.y, {**data.train.cells, **levels}
    for basis, table in tables.items():
        values = table.values.take(cells[basis])
        mix[basis] = replace(table, values=table.values - (mean := workers.mean(values, weights)))
        rest = rest - (values - mean)
    explained = 1 - workers.mean(rest**2, weights) / workers.mean(rows.y**2, weights)
    if explained > _CONFOUNDED:
        rival = data.schema.labels[max(mix.values(), key=lambda own: own.gain).axes[-1].feature]
        message = (
            f"Other columns, above all {rival!r}, explain {explained:.0%} of the variance of "
            f"{label!r}, so the trend can hardly be told from their effect. Leave {rival!r} out. "
            f"To balance each period too, name {label!r} itself in controls=."
        )
        if explained > _UNIDENTIFIED:
            raise ValueError(message)
        warn(message)
    trend = Trend(position, Slope(slope, 0.0), centre, 0.0, list(mix.values()))
    signs = config.parameters[data.family.parameters[0]].monotone_signs
    noise, is_confounded = workers.mean(rest**2, weights), explained > _CONFOUNDED
    drifting = {
        basis: table
        for basis, table in mix.items()
        if basis.is_shrunk
        and table.gain / noise > _CLEAR_DRIFT + 2 * table.degrees_of_freedom
        and not (is_confounded or any(map(signs.get, table.features)))
    }
    drift = sum((own.values.take(cells[b]) for b, own in drifting.items()), np.zeros(len(rest)))
    return Unshrunk(trend, fitted, Mix(rest, is_confounded, list(drifting.values()), drift))


def _smooth_fit(
    data: TrainingData,
    config: FitConfig,
    initial: InitialValues,
    rows: Observations,
    unshrunk: Mapping[Basis, IntArray],
    monotone: bool = True,
) -> tuple[Mapping[Basis, Table], Objective]:
    """The first parameter's terms, on the features that the model's first parameter learns from."""
    own, name = config.parameters[data.family.parameters[0]], initial.family.parameters[0]
    learns = own.max_rounds and rows.count >= 2 * own.trees.get("min_data_in_leaf", 20)
    cells = {
        basis: found
        for basis, found in data.train.cells.items()
        if learns and own.allows([axis.feature for axis in basis.axes])
    }
    signs = own.trees.get("monotone_constraints", []) if monotone else []
    only = replace(
        own,
        features=(*own.features, *data.train.columns),
        smooth=True,
        trees={"min_data_in_leaf": 0, "monotone_constraints": signs},
    )
    train = data.train._replace(rows=rows, cells={**unshrunk, **cells})
    smooth, objective = fit_terms(
        replace(data, train=train, folds=[]), replace(config, parameters={name: only}), initial
    )
    return smooth.tables.get(name, {}), objective
