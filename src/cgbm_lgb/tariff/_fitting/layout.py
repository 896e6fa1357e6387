"""Which tables a tariff has, and how their rows follow from the bands of its factors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.tariff._fitting.design import Design, Term
from cgbm_lgb.tariff._fitting.factors import Factor
from cgbm_lgb.tariff._fitting.policies import Policies
from cgbm_lgb.tariff._fitting.segments import means_by, sums_by


@dataclass(frozen=True, eq=False)
class Side:
    """One side of a table. Its rows are groups of a factor's bands, with the missing one last."""

    factor: Factor
    #: Each band's row.
    groups: IntArray

    def __len__(self) -> int:
        return int(self.groups[-1]) + 1

    @property
    def exposure(self) -> Array:
        return sums_by(self.groups, self.factor.by_band(self.factor.exposure))


@dataclass(frozen=True, eq=False)
class Table:
    """A factor's own table, or a two-way table, before it has relativities."""

    sides: Sequence[Side]

    @classmethod
    def of(cls, factor: Factor) -> Table:
        return cls([Side(factor, np.arange(factor.n_bands))])

    @cached_property
    def term(self) -> Term:
        margins, factor = [side.exposure for side in self.sides], self.sides[0].factor
        if len(self.sides) == 1:
            start = means_by(factor.bands, factor.effects, factor.weights)
            return Term(
                factor.rows, margins, start - margins[0] @ start, np.zeros(len(start), bool)
            )
        first, second = self.sides
        cells = (first.groups * len(second))[factor.rows] + second.groups[second.factor.rows]
        held = np.zeros((len(first), len(second)), dtype=bool)
        held[-1, :] |= not first.factor.prices_missing
        held[:, -1] |= not second.factor.prices_missing
        return Term(cells.astype(np.int32), margins, np.zeros(held.size), held.ravel())


class Layout:
    """A table for each factor, some two-way tables, and the linear model that they make."""

    def __init__(
        self,
        policies: Policies,
        one_way: Sequence[Table],
        two_way: Sequence[Table] = (),
        like: Layout | None = None,
    ) -> None:
        self.policies, self.two_way = policies, list(two_way)
        self.one_way = {table.sides[0].factor: table for table in one_way}
        terms = [table.term for table in (*one_way, *two_way)]
        self.design: Design = Design(policies, terms, like.design if like else None)

    def with_pair(self, table: Table) -> Layout:
        return Layout(self.policies, [*self.one_way.values()], [*self.two_way, table], self)

    def with_factors(self, changed: Mapping[Factor, Factor]) -> Layout:
        """With some factors replaced. Ordered bands may be pooled only within a two-way row."""
        by_label = {old.labels[0]: new for old, new in changed.items()}

        def moved(side: Side) -> Side:
            new = by_label.get(side.factor.labels[0], side.factor)
            if not new.is_ordered:
                return Side(replace(side.factor, prices_missing=new.prices_missing), side.groups)
            groups = np.empty(new.n_bands, dtype=np.intp)
            groups[new.bands] = side.groups[side.factor.bands]
            return Side(new, groups)

        one_way = [Table.of(changed[f]) if f in changed else t for f, t in self.one_way.items()]
        two_way = [
            Table([*map(moved, table.sides)])
            if any(side.factor.labels[0] in by_label for side in table.sides)
            else table
            for table in self.two_way
        ]
        return Layout(self.policies, one_way, two_way, self)

    def positions(self, table: Table) -> IntArray:
        """Those of a table's coefficients, in its shape."""
        place = self.design.places[table.term]
        return np.arange(place.start, place.stop).reshape(table.term.shape)

    def crossings(self, factor: Factor) -> list[tuple[IntArray, IntArray]]:
        """For each two-way table of a factor: each band's row, and the positions by those rows."""
        return [
            (side.groups, np.moveaxis(self.positions(table), number, 0))
            for table in self.two_way
            for number, side in enumerate(table.sides)
            if side.factor.labels == factor.labels
        ]

    def shared_edges(self, factor: Factor) -> Mask:
        """For each gap between a factor's bands, whether a two-way table has it too."""
        shared = np.zeros(factor.n_bands - 2, dtype=bool)
        for groups, _ in self.crossings(factor):
            shared |= np.diff(groups[:-1]) != 0
        return shared
