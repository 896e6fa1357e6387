"""The levels of the controls, and the values with which each of them balances."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cgbm_lgb._data.schema import Feature, Schema
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import TrainingData
from cgbm_lgb._fit.smooth import penalties
from cgbm_lgb._model.tables import Axis, Table
from cgbm_lgb._model.trend import Trend
from cgbm_lgb._model.uncertainty import TermEstimate
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import listing, warn
from cgbm_lgb.distributions import IDENTITY, LOG, LOGIT

#: With more levels than this, most would be noise. A trend's dates are then taken by year.
_MOST_LEVELS = 200
#: In years: well under a day, and well over the rounding of a year to float32.
_SAME_TIME = 5e-4
#: A level without a claim is priced as if it had had this many, after as many expected.
_PRIOR_CLAIMS = 0.5
_MOST_SWEEPS, _TOLERANCE = 200, 1e-10
#: From the rows at their scores, a way to sum them by level, to each level's step and its size.
Steps = Callable[[Objective, Callable[[Array], Array]], tuple[Array, Array]]


def empty(schema: Schema, position: int, columns: Mapping[int, Array]) -> Table:
    """A control with its cells, and no effect yet."""
    feature = schema.features[position]
    if len(feature.levels) > _MOST_LEVELS:
        raise ValueError(
            f"The control {feature.label!r} has {len(feature.levels):,} levels, and at most "
            f"{_MOST_LEVELS} can be fitted without shrinkage. Group them, as dates into years, or "
            "make the column an ordinary feature."
        )
    axis = Axis(position, len(feature.levels) + 1)
    if feature.role == "trend":
        edges = _periods(columns[position])
        axis = Axis(position, len(edges) + 2, edges)
    cells = axis.cells_in(columns[position])
    counts = workers.allreduce_sum(np.bincount(cells, minlength=axis.n_cells))
    freedom = np.count_nonzero(counts) - 1.0
    return Table([axis], np.zeros(axis.n_cells), counts.clip(1), 0.0, freedom)


def cells_of(control: Table, columns: Mapping[int, Array]) -> IntArray:
    return control.axes[0].cells_in(columns[control.axes[0].feature])


def _periods(times: Array) -> Array:
    """Edges around each training date, or around each year's. The cells between have no rows."""
    distinct = np.unique(workers.pooled(times, np.ones(len(times)), exactly=True)[0])
    ends = np.diff(distinct) > 2 * _SAME_TIME
    if ends.sum() >= _MOST_LEVELS:
        ends &= np.diff(np.floor(distinct)) > 0
    first, last = distinct[np.append(True, ends)], distinct[np.append(ends, True)]
    return np.column_stack([first - _SAME_TIME, last + _SAME_TIME]).ravel()


def with_average(
    control: Table, values: Array, known: Mask, objective: Objective, cells: IntArray
) -> Table:
    """With these values in the ``known`` cells. The others get the average, or the trend's line."""
    average, rows = 0.0, objective.rows
    if control.axes[0].edges is None:
        sizes = known * _sums(cells, rows.units * rows.weights, len(values))
        if objective.family.links[objective.family.parameters[0]] is LOG:
            average = np.log(np.average(np.exp(values), weights=sizes))
        else:
            average = np.average(values, weights=sizes)
    return replace(control, values=np.where(known, values, average))


def refitted(
    controls: Sequence[Table],
    columns: Mapping[int, Array],
    schema: Schema,
    objective: Objective,
    in_full: Objective | None,
) -> list[Table]:
    """Each level balanced on the rows ``in_full``, or without those at its maximum likelihood.

    Both objectives come at scores that include the controls, and are changed.
    """
    name, sizes = objective.family.parameters[0], [len(own.values) for own in controls]
    cells = [cells_of(own, columns) for own in controls]
    values, usable = [], np.ones(len(objective.rows), dtype=bool)
    for control, own in zip(controls, cells, strict=True):
        found, at_edge = _with_levels_at_edge(control, own, objective, schema)
        values.append(found)
        usable &= ~at_edge[own]
    shifts = None
    if in_full is not None:
        in_full.set_scores(name, objective.scores[name])
        with suppress(NotImplementedError):
            shifts, settled = _solve(in_full, _to_balance, cells, sizes, usable)
            shifts = shifts if settled else None
    if shifts is None:
        shifts = _solve(objective.subset(slice(None)), _to_peak, cells, sizes, usable)[0]
    objective.plus({name: sum(shift[own] for shift, own in zip(shifts, cells, strict=True))})
    result = []
    for k, (control, own) in enumerate(zip(controls, cells, strict=True)):
        seen = _sums(own, objective.rows.weights, sizes[k]) > 0
        control = with_average(control, values[k] + shifts[k], seen, objective, own)
        result.append(_with_gain(control, own, objective))
    return result


def _with_levels_at_edge(
    control: Table, cells: IntArray, objective: Objective, schema: Schema
) -> tuple[Array, Mask]:
    """The values, and the levels that would balance only at 0, or on a logit link at 1."""
    name, rows, size = objective.family.parameters[0], objective.rows, len(control.values)
    link, seen = objective.family.links[name], _sums(cells, rows.weights, size) > 0
    signs = np.zeros(size)
    if link is not IDENTITY:
        signs[seen & (_sums(cells, np.abs(rows.y), size) == 0)] = -1
    if link is LOGIT:
        signs[seen & (_sums(cells, np.abs(rows.units - rows.y), size) == 0)] = 1
    if not (at_edge := signs != 0).any() or not (seen & ~at_edge).any():
        return control.values, np.zeros(size, dtype=bool)
    values = with_average(control, control.values, seen & ~at_edge, objective, cells).values
    objective.plus({name: (values - control.values)[cells]})
    # For a count, the information is about the expected number of claims.
    expected = _sums(cells, objective.row_derivatives(name)[1], size)
    shifts = signs * np.log1p(expected / _PRIOR_CLAIMS)
    objective.plus({name: shifts[cells]})
    feature = schema.features[control.axes[0].feature]
    warn(
        f"The control {feature.label!r} has no claim{', or only claims,' if link is LOGIT else ''} "
        f"at {listing(_names(control, feature, at_edge))}. Such a level cannot balance, and is "
        "priced as if it had had half a claim. Merge it with another, and do not hold it."
    )
    return values + shifts, at_edge


def _names(control: Table, feature: Feature, chosen: Mask) -> list[str]:
    cells = np.flatnonzero(chosen)
    if (edges := control.axes[0].edges) is None:
        return [(*feature.levels, "(missing)")[cell] for cell in cells]
    return [feature.time_text(edges[cell - 1] + _SAME_TIME) for cell in cells]


def _solve(
    objective: Objective,
    steps_of: Steps,
    cells: Sequence[IntArray],
    sizes: Sequence[int],
    usable: Mask,
) -> tuple[list[Array], bool]:
    """The controls take turns. Each level's shift, and whether they have all settled."""
    name, shifts = objective.family.parameters[0], [np.zeros(size) for size in sizes]
    longest = np.inf if objective.family.links[name] is IDENTITY else 2.0
    for _ in range(_MOST_SWEEPS):
        gap = 0.0
        for own, shift in zip(cells, shifts, strict=True):

            def sums(values: Array, own: IntArray = own, size: int = len(shift)) -> Array:
                return _sums(own, np.where(usable, values, 0.0), size)

            with np.errstate(all="ignore"):
                steps, gaps = steps_of(objective, sums)
            present = sums(objective.rows.weights) > 0
            if not np.isfinite(steps[present]).all():
                return shifts, False
            steps = np.where(present, steps.clip(-longest, longest), 0.0)
            shift += steps
            objective.plus({name: steps[own]})
            gap = max(gap, np.nan_to_num(gaps[present]).max(initial=0))
        if gap < _TOLERANCE:
            break
    return shifts, gap < _TOLERANCE**0.5


def _to_balance(objective: Objective, sums: Callable[[Array], Array]) -> tuple[Array, Array]:
    name, rows = objective.family.parameters[0], objective.rows
    means, link = objective.distribution().mean(), objective.family.links[name]
    observed, expected = sums(rows.weights * rows.y), sums(rows.weights * means)
    # On the identity link the mean is linear, so a long difference is exact in any currency.
    step = 1 + workers.largest(np.abs(objective.scores[name])) if link is IDENTITY else 1e-5
    moved = sums(
        rows.weights * objective.subset(slice(None)).plus({name: step}).distribution().mean()
    )
    if link is LOG:
        steps = step * np.log(observed / expected) / np.log(moved / expected)
    else:
        steps = step * (observed - expected) / (moved - expected)
    return steps, np.abs(observed - expected) / sums(
        rows.weights * (np.abs(rows.y) + np.abs(means))
    )


def _to_peak(objective: Objective, sums: Callable[[Array], Array]) -> tuple[Array, Array]:
    gradient, information = map(sums, objective.row_derivatives(objective.family.parameters[0]))
    return -gradient / information, gradient**2 / information


def _with_gain(control: Table, cells: IntArray, objective: Objective) -> Table:
    hessian, values = objective.row_derivatives(objective.family.parameters[0])[1], control.values
    squares = (values - workers.mean(values[cells], hessian))[cells] ** 2
    return replace(control, gain=objective.rows.count * workers.mean(squares, hessian))


def estimate(
    control: Table, data: TrainingData, objective: Objective, trend: Trend | None, shares: Array
) -> TermEstimate:
    """A control's error. A cell without rows is as uncertain as the levels truly differ."""
    (axis,), cells, rows = control.axes, cells_of(control, data.train.columns), objective.rows
    gradient, hessian = objective.row_derivatives(objective.family.parameters[0])
    noise = penalties.dispersion(gradient, hessian, None, control.degrees_of_freedom)
    information = _sums(cells, hessian.clip(1e-300), axis.n_cells)
    seen, weights, values = information > 0, information / information.sum(), control.values
    # The moment estimate of Buhlmann and Straub. A trend's line uses up one more level.
    freedom = seen.sum() - 1 - (axis.edges is not None)
    excess = weights @ (values - weights @ values) ** 2 - freedom * noise / information.sum()
    between = max(excess, 0) / (1 - weights @ weights) if freedom > 0 else 0.0
    variances = np.where(seen, noise / np.where(seen, information, 1), between)
    exposure = _sums(cells, rows.units * rows.weights, axis.n_cells)
    if trend and trend.feature == axis.feature:
        # A reader is shown each period's whole level.
        line = rows.units * rows.weights * trend.at(data.train.columns[axis.feature])
        values = values + _sums(cells, line, axis.n_cells) / np.where(seen, exposure, 1)
    none = np.empty((axis.n_cells, 0))
    arrays = (
        values,
        exposure,
        seen,
        _sums(cells, shares, axis.n_cells),
        variances.clip(max=1e30),
        none,
    )
    name = str(data.schema.labels[axis.feature])
    return TermEstimate(name, [axis], *(own.astype(np.float32) for own in arrays))


def _sums(cells: IntArray, values: Array, size: int) -> Array:
    return workers.allreduce_sum(np.bincount(cells, values, size).astype(float))
