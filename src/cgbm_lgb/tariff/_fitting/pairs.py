"""Choosing two-way tables, one at a time, in what the tables so far leave of the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.tariff._fitting.design import cross_table
from cgbm_lgb.tariff._fitting.factors import Factor, with_missing
from cgbm_lgb.tariff._fitting.layout import Layout, Side, Table
from cgbm_lgb.tariff._fitting.segments import best_runs

#: The most rows on a side of a two-way table, and the least share of the portfolio in one.
MOST_ROWS, SMALLEST_ROW = 8, 0.01

Pair = tuple[Factor, Factor]


class Found(NamedTuple):
    """A two-way table, and the fall in the sum of squares that it brings beyond its cost."""

    gain: float
    table: Table | None


def add_pairs(
    layout: Layout, pairs: Sequence[Pair], most: int, cell_cost: float, least_gain: float
) -> Layout:
    """Add up to ``most`` tables, each for the pair that gains the most."""
    weights = layout.design.weights
    left = {pair: _by_bands(pair, weights) for pair in pairs}
    for _ in status.counted(range(min(most, len(left))), "two-way table"):
        design = layout.design
        residuals = weights * (design.target - design.predict(design.least_squares()))
        # On few policies, a cell also gains by chance from interactions that it does not stand for.
        cost = cell_cost + 2 * float(residuals @ residuals)
        sums = {pair: _by_bands(pair, residuals) for pair in left}
        bounds = {pair: _gain(sums[pair], left[pair]) for pair in left}
        best, chosen = Found(least_gain, None), None
        for pair in sorted(left, key=bounds.__getitem__, reverse=True):
            if bounds[pair] <= best.gain:
                break
            if (found := _grouped(pair, sums[pair], left[pair], cost)).gain > best.gain:
                best, chosen = found, pair
        if chosen is None or best.table is None:
            break
        del left[chosen]
        layout = layout.with_pair(best.table)
    return layout


def _by_bands(pair: Pair, values: Array) -> Array:
    first, second = pair
    return cross_table(first.rows, second.rows, (first.n_bands, second.n_bands), values)


def _gain(sums: Array, weights: Array) -> float:
    return float((sums**2 / weights.clip(1e-300)).sum())


def _grouped(pair: Pair, sums: Array, weights: Array, cost: float) -> Found:
    """The best grouping of both sides' bands. Each is chosen in turn, given the other."""
    sums = sums.copy()
    sums[-1, :] *= pair[0].prices_missing
    sums[:, -1] *= pair[1].prices_missing
    groups: list[IntArray] = [np.arange(factor.n_bands) for factor in pair]
    for turn, side in enumerate((0, 1, 0, 1)):
        other = np.eye(groups[1 - side][-1] + 1)[groups[1 - side]]
        own_sums, own_weights = ((t.T if side else t)[:-1] @ other for t in (sums, weights))
        # The first grouping only shows the other side where to look.
        row_cost = cost * max(other.shape[1] - 2, 1) if turn else 0.0
        groups[side] = _rows(pair[side], own_sums, own_weights, row_cost)
    first, second = (np.eye(own[-1] + 1)[own] for own in groups)
    n_free = np.prod([own[-1] - 1 + f.prices_missing for own, f in zip(groups, pair, strict=True)])
    gain = _gain(first.T @ sums @ second, first.T @ weights @ second) - cost * n_free
    return Found(gain, Table([Side(*own) for own in zip(pair, groups, strict=True)]))


def _rows(factor: Factor, sums: Array, weights: Array, cost: float) -> IntArray:
    """Each band's row. Levels without an order are sorted by the strongest pattern."""
    order = np.arange(len(sums))
    if not factor.is_ordered:
        scale = np.sqrt(weights.sum(axis=1)).clip(1e-150)
        scaled = sums / scale[:, None] / np.sqrt(weights.sum(axis=0)).clip(1e-150)
        order = np.argsort(np.linalg.svd(scaled, full_matrices=False)[0][:, 0] / scale)
    values, sizes = sums / weights.clip(1e-300), factor.by_band(factor.sizes)[:-1]
    arguments = values[order], weights[order]
    runs = best_runs(
        *arguments, min(MOST_ROWS, factor.most_bands), cost, sizes[order], SMALLEST_ROW
    )
    if not runs.any():
        runs = best_runs(*arguments, 2, 0.0, sizes[order], SMALLEST_ROW)
    rows = runs[np.argsort(order)]
    # Rows are numbered by their first cell, so levels come in their own order.
    firsts = np.unique(rows[factor.bands[:-1]], return_index=True)[1]
    return with_missing(np.argsort(np.argsort(firsts))[rows])
