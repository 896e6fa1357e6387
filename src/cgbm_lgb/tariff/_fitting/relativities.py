"""From fitted coefficients to the tables that a tariff shows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import ndtri

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.tariff._axes import MISSING, Axis, Bands, Groups
from cgbm_lgb.tariff._fitting.factors import Factor, with_missing
from cgbm_lgb.tariff._fitting.layout import Layout, Table
from cgbm_lgb.tariff._fitting.reference import Reference
from cgbm_lgb.tariff._fitting.shapes import ROUNDING, Evidence
from cgbm_lgb.tariff._table import RatingTable


class Relativities:
    """Makes the tables of a fitted layout, each with its confidence bands."""

    def __init__(self, layout: Layout, fit: Evidence, reference: Reference, level: float) -> None:
        self.layout, self.fit, self.reference, self.level = layout, fit, reference, level

    def tables(self, named: Collection[Label]) -> list[RatingTable]:
        """A table that has become flat is left out, unless the user has named its factor."""
        tables = []
        for factor, table in self.layout.one_way.items():
            own = self._one_way(factor, self.layout.positions(table))
            needed = self.layout.crossings(factor) or any(own in named for own in factor.labels)
            if needed or np.ptp(np.log(own.selected)) > ROUNDING:
                tables.append(own)
        return [*tables, *map(self._two_way, self.layout.two_way)]

    def _one_way(self, factor: Factor, positions: IntArray) -> RatingTable:
        """Its relativities average 1, by exposure, and so 1 is the neutral one."""
        runs: IntArray = np.arange(factor.n_bands)
        if factor.is_ordered and not factor.is_given:
            differs = np.abs(np.diff(self.fit.coefficients[positions[:-1]])) > 10 * ROUNDING
            runs = with_missing(np.cumsum([0, *(differs | self.layout.shared_edges(factor))]))
        # A row for each run of bands, and a last one that is neutral.
        shares = factor.by_band(factor.exposure)
        means = np.eye(runs[-1] + 1)[runs].T * (shares + 1e-300)
        means /= means.sum(axis=1, keepdims=True)
        shares[-1] *= factor.prices_missing
        shares /= shares.sum()
        logs = self.fit.coefficients[positions]
        logs = np.append(means @ logs - np.log(shares @ np.exp(logs)), 0.0)
        contrasts = np.vstack([means - shares, np.zeros(len(shares))])

        neutral, rates = len(logs) - 1, runs[factor.bands]
        missing = rates[-1] if factor.prices_missing else neutral
        feature, zones = factor.features[0], None
        if factor.is_map:
            pairs = zip(factor.features, (own.tolist() for own in factor.edges), strict=True)
            axes: list[Axis] = [Bands(own.label, edges, own.had_missing) for own, edges in pairs]
            grid = rates[:-1].reshape([len(axis) - 1 for axis in axes])
            rows = np.pad(grid, (0, 1), constant_values=missing)
            zones = _zones(rows, logs[:-2], (), 1)
        elif feature.kind == "numeric":
            axes, rows = [_axis(factor, rates)], np.append(np.arange(rates[-1]), missing)
        else:
            axes = [_axis(factor, np.arange(len(rates)))]
            rows = np.append(rates[: len(axes[0]) - 1], neutral)
            if (sizes := np.bincount(rates[:-1])).max() > 1:
                # Among a few levels, only those that share a relativity need a zone.
                smallest = 1 if sizes.mean() >= 2 else 2
                order = np.arange(len(sizes), dtype=float) if factor.is_ordered else logs[:-2]
                zones = _zones(rows, order, feature.levels, smallest)
        # X says nothing of the error of a row that none of its policies is in.
        contrasts[:-1][np.bincount(rates, factor.exposure) == 0] = np.nan
        return self._table(axes, rows, logs, contrasts, positions, zones)

    def _two_way(self, table: Table) -> RatingTable:
        positions = self.layout.positions(table)
        axes = [_axis(side.factor, side.groups[side.factor.bands]) for side in table.sides]
        # The coefficients are numbered from 0, and a last one is neutral.
        rows = np.arange(positions.size).reshape(positions.shape)
        added = [(0, len(axis) - len(side)) for axis, side in zip(axes, table.sides, strict=True)]
        rows = np.pad(rows, added, constant_values=positions.size)
        logs = np.append(self.fit.coefficients[positions.ravel()], 0.0)
        contrasts = np.eye(positions.size + 1, positions.size)
        for number, side in enumerate(table.sides):
            if not side.factor.prices_missing:
                np.moveaxis(rows, number, 0)[-1] = positions.size
        return self._table(axes, rows, logs, contrasts, positions.ravel(), None)

    def _table(
        self,
        axes: Sequence[Axis],
        rows: IntArray,
        logs: Array,
        contrasts: Array,
        positions: IntArray,
        zones: Any,
    ) -> RatingTable:
        """``rows`` has each cell's place in ``logs``, which are contrasts of some coefficients."""
        if (cell := self.reference.cell(axes)) is not None:
            logs, contrasts = logs - logs[rows[cell]], contrasts - contrasts[rows[cell]]
        values, lower, upper = np.exp(logs)[rows], None, None
        if self.fit.covariance is not None:
            covariance = self.fit.covariance[np.ix_(positions, positions)]
            errors = np.sqrt((contrasts @ covariance * contrasts).sum(axis=1).clip(0))
            spread = np.exp(ndtri(0.5 + self.level / 2) * errors)[rows]
            lower, upper = values / spread, values * spread
        return RatingTable(axes, values, values, lower, upper, zones=zones)


def _axis(factor: Factor, rows: IntArray) -> Axis:
    """The side of a table that puts a factor's cells in these rows."""
    feature = factor.features[0]
    if feature.kind == "numeric":
        return Bands(feature.label, factor.edges[0][np.diff(rows[:-1]) != 0], feature.had_missing)
    members: list[list[str]] = [[] for _ in range(rows[-1])]
    for level, row in zip(feature.levels, rows.tolist(), strict=False):
        members[row].append(level)
    members += [[MISSING]] if factor.prices_missing else []
    return Groups(feature.label, members, had_missing=feature.had_missing)


def _zones(rows: IntArray, order: Array, levels: Sequence[str], smallest: int) -> Any:
    """A name for each cell whose row has enough cells. The names rise with ``order``."""
    large = np.bincount(rows.ravel(), minlength=len(order) + 2)[: len(order)] >= smallest
    prefix = "Zone "
    while any(level.startswith(prefix) for level in levels):
        prefix = f"Rating {prefix.lower()}"
    names = np.full(len(order) + 2, "", dtype=object)
    ranked = np.argsort(order, kind="stable")
    for number, row in enumerate(compress(ranked, large[ranked]), 1):
        names[row] = f"{prefix}{number}"
    return names[rows]
