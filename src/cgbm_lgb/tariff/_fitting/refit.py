"""Fitting a tariff's relativities again, around those that are held."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.tariff import _rows
from cgbm_lgb.tariff._axes import Axis, Bands
from cgbm_lgb.tariff._fitting.balance import balanced
from cgbm_lgb.tariff._fitting.design import Design, Term
from cgbm_lgb.tariff._fitting.policies import Policies
from cgbm_lgb.tariff._fitting.reference import rows_of
from cgbm_lgb.tariff._fitting.segments import sums_by
from cgbm_lgb.tariff._fitting.shapes import MARGIN, ROUNDING, Step, broken_steps
from cgbm_lgb.tariff._plan import BASE_RATE, Change
from cgbm_lgb.tariff._table import RatingTable
from cgbm_lgb.tariff._tariff import Tariff

#: The work grows with the cube of the number of relativities.
_MOST_RELATIVITIES = 5000


def refitted(tariff: Tariff, policies: Policies, fixed: Any) -> Tariff:
    """The same tables and rows, with the relativities that are not held fitted to the model."""
    _check(tariff, policies)
    for key, values in chosen_values(fixed).items():
        tariff = tariff.override(key, values, reason="fixed")
    tables, held = tariff.rating_tables, _held(tariff.rating_tables, fixed)
    with collected():  # The model has already warned of these rows.
        cells = tariff.cells(policies.frame)
    terms = [_term(*own, policies.exposure) for own in zip(tables, held, cells, strict=True)]
    design = Design(policies, terms)
    positions = [
        (design.places[term].start + table.rates()[1]).reshape(table.shape)
        for table, term in zip(tables, terms, strict=True)
    ]
    steps = _steps(tariff, policies, positions, held, design.start)
    fitted = design.fit(design.least_squares(), partial(broken_steps, steps))
    moves = np.exp(fitted - design.start)
    tables = [_moved(t, moves[at], own) for t, at, own in zip(tables, positions, held, strict=True)]
    result = balanced(replace(tariff, rating_tables=tables), policies)
    change = Change("refit", BASE_RATE, "", tariff.base, result.base)
    return replace(result, change_log=[*tariff.change_log, change])


def chosen_values(fixed: Any) -> dict[Any, Any]:
    """The tables for which ``fixed`` gives relativities, and not only names rows."""
    tables = fixed.items() if isinstance(fixed, Mapping) else ()
    return {key: dict(own) for key, own in tables if isinstance(own, Mapping | pd.Series)}


def _check(tariff: Any, policies: Policies) -> None:
    if not isinstance(tariff, Tariff):
        raise TypeError(f"refit must be a Tariff, not {type(tariff).__name__}.")
    quantity = policies.quantity
    own = tariff.parameter, tariff.exposure, sorted(tariff.offsets, key=str)
    wanted = quantity.name, quantity.exposure, sorted(policies.offsets, key=str)
    if own != wanted:
        raise ValueError(
            f"The tariff's parameter, exposure and offsets are {own}, and the model's {wanted}. "
            "A refit needs the same."
        )
    if (size := sum(len(table.rates()[0]) for table in tariff.rating_tables)) > _MOST_RELATIVITIES:
        raise ValueError(
            f"This tariff has {size:,} relativities, and a refit takes {_MOST_RELATIVITIES:,}. "
            "Start from a banded one, as tariff(X=policies) makes it."
        )


def _held(tables: Sequence[RatingTable], fixed: Any) -> list[Mask]:
    """For each table: the cells that were overridden or are named, and its last rows."""
    held = [np.zeros(table.shape, dtype=bool) for table in tables]
    for table, own in zip(tables, held, strict=True):
        if table.indicated is not None:
            own |= np.abs(table.selected / table.indicated - 1) > 1e-12
        own[-1] = own[..., -1] = True
    if fixed is not None and not is_list_like(fixed):
        raise TypeError(f"fixed must be a list of tables, or a dict from table to rows: {fixed!r}.")
    for key in () if fixed is None else fixed:
        number = _rows.position(tables, key)
        if not isinstance(fixed, Mapping):
            held[number][:] = True
            continue
        rows: Any = chosen_values(fixed).get(key, fixed[key])
        is_cell = isinstance(rows, tuple) and len(tables[number].axes) > 1
        for row in rows if is_list_like(rows) and not is_cell else [rows]:
            held[number].flat[_rows.select(tables[number], row)] = True
    for table, own in zip(tables, held, strict=True):
        rates = table.rates()[1]
        own.flat[:] = np.isin(rates, rates[own.ravel()])
    return held


def _term(table: RatingTable, held: Mask, cells: IntArray, exposure: Array) -> Term:
    """Were the free rows to move together, they and the base rate would undo any override.

    So a table keeps its average, or else its reference row. A two-way table keeps its margins.
    """
    firsts, rates = table.rates()
    start, held = np.log(table.selected.ravel()[firsts]), held.ravel()[firsts]
    shares = sums_by(rates[cells], exposure, len(start)) / exposure.sum()
    cells = rates[cells].astype(np.int32)
    if len(table.axes) > 1 and table.zones is None:
        shares = shares.reshape(table.shape)
        return Term(cells, [shares.sum(axis=1), shares.sum(axis=0)], start, held)
    if (is_reference := ~held & (start == 0)).sum() == 1:
        return Term(cells, [shares], start, held | is_reference, is_centred=False)
    return Term(cells, [shares], start, held)


def _steps(
    tariff: Tariff,
    policies: Policies,
    positions: Sequence[IntArray],
    held: Sequence[Mask],
    start: Array,
) -> list[Step]:
    """The model's monotone constraints, and the direction of each step between two free rows."""
    steps, signs = [], policies.quantity.signs()
    for label, feature in policies.features.items():
        sides = [
            (axis, np.moveaxis(at, number, 0).reshape(len(axis), -1), own)
            for table, at, own in zip(tariff.rating_tables, positions, held, strict=True)
            for number, axis in enumerate(table.axes)
            if axis.column == label and (table.zones is None or len(table.axes) == 1)
        ]
        sides.sort(key=lambda side: side[1].shape[1])
        if feature.kind == "categorical" or not sides:
            continue
        rows = _rows_along(label, [axis for axis, *_ in sides], feature.levels)
        for edge in range(len(rows[0]) - 1):
            ends = (at[own[edge : edge + 2]] for (_, at, _), own in zip(sides, rows, strict=True))
            tables = [(low, high) for low, high in ends if (low != high).any()]
            if tables and label in signs:
                steps.append(_step(tables, signs[label], start))
            elif (
                tables
                and tables[0][0].size == 1
                and not sides[0][2][rows[0][edge : edge + 2]].any()
            ):
                direction = 1 if start[tables[0][1][0]] >= start[tables[0][0][0]] else -1
                steps.append(_as_far_as_kept(_step(tables, direction, start), start))
    return steps


def _rows_along(label: Label, axes: Sequence[Axis], levels: Sequence[str]) -> list[IntArray]:
    """Each axis's row for every stretch of an ordered feature, from low to high."""
    bands = [axis for axis in axes if isinstance(axis, Bands)]
    if bool(bands) == bool(levels):
        raise ValueError(f"{label!r} is a number in the tariff or in the model, but not in both.")
    values = np.unique(np.concatenate([[np.inf], *(axis.highest_values for axis in bands)]))
    return [
        rows_of(axis, values if bands else np.arange(len(levels) * 1.0), levels) for axis in axes
    ]


def _step(tables: Sequence[tuple[IntArray, IntArray]], direction: int, start: Array) -> Step:
    """It keeps a margin, unless it starts without one: its rows may both be held."""
    step = Step([(low, high) if direction > 0 else (high, low) for low, high in tables])
    low, high = step.tables[0]
    is_tied = abs((start[high] - start[low]).min()) < MARGIN - ROUNDING
    return step if is_tied else replace(step, margin=MARGIN)


def _as_far_as_kept(step: Step, start: Array) -> Step:
    """Without the cells of two-way tables in which the tariff already goes the other way."""
    own, *others = step.tables
    while others and len(broken_steps([replace(step, tables=[own, *others])], start)[1]):
        others.sort(key=lambda table: (start[table[1]] - start[table[0]]).min())
        low, high = others.pop(0)
        if (kept := (rises := start[high] - start[low]) > rises.min()).any():
            others.append((low[kept], high[kept]))
    return replace(step, tables=[own, *others])


def _moved(table: RatingTable, moves: Array, held: Mask) -> RatingTable:
    """A held cell keeps what was indicated, and the others' bands move with them."""
    moves = np.where(held, 1.0, moves)
    selected = table.selected * moves
    lower, upper = (None if own is None else own * moves for own in (table.lower, table.upper))
    indicated = selected if table.indicated is None else np.where(held, table.indicated, selected)
    return replace(table, selected=selected, indicated=indicated, lower=lower, upper=upper)
