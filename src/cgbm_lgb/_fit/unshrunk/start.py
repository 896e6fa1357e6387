"""The first estimate of the trend and the controls, together with smooth terms for the features.

Alone, they would take up any change in the mix of business. So even a fit without smooth terms
fits some here, and then discards them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cgbm_lgb._fit import first_guess
from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.results import Split, TrainingData, Unshrunk
from cgbm_lgb._fit.unshrunk import controls, mix, side_fit
from cgbm_lgb._fit.unshrunk.arguments import Columns
from cgbm_lgb._model.tables import Axis
from cgbm_lgb._model.trend import Slope
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

#: The first estimate takes time in this many steps.
_TIME_STEPS = 250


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
    tables, objective = side_fit.terms(data, config, initial, train.rows, levels | line)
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
        trend, found = mix.of_time(data, config, objective, position, others)
        return Unshrunk(replace(trend, estimate=Slope(slope, 0.0)), fitted, found)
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
        raise ValueError(
            f"A trend needs at least two dates, but {label!r} has only one. Add the rows of "
            "another period, or fit without trend=. An assumed rate can then be given as an offset."
        )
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
