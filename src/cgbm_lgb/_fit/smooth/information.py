"""Sums over the rows by coefficient: all that a Newton step needs. They add up across workers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.smooth.apart import Shared, shared_with
from cgbm_lgb._fit.smooth.design import Cells, Design, sums_by_cell
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array


@dataclass(frozen=True)
class Information:
    """The information matrix of the coefficients, less the blocks between two factors apart."""

    #: The intercept comes first.
    dense: Array
    #: By factor apart.
    shared: Mapping[Basis, Shared]

    @classmethod
    def of(cls, design: Design, weights: Array) -> Information:
        dense = np.zeros((design.blocks.size, design.blocks.size))
        dense[0, 0] = weights.sum()
        for bundle, places in design.dense.items():
            own = bundle.sums(weights)
            dense[0, places] = dense[places, 0] = bundle.project(own)
            dense[np.ix_(places, places)] = (
                np.diag(own)
                if bundle.functions is None
                else bundle.project(bundle.functions.T * own)
            )
        # The bundle with fewer coefficients comes second, and is projected first.
        by_size = sorted(design.dense.items(), key=lambda own: -len(own[1]))
        for (first, rows), (second, columns) in combinations(by_size, 2):
            block = first.project(second.project(first.sums_with(second, weights)).T)
            dense[np.ix_(columns, rows)], dense[np.ix_(rows, columns)] = block, block.T
        shared = {b: shared_with(own, design.dense, weights) for b, own in design.apart.items()}
        return cls(workers.allreduce_sum(dense), shared)

    def plus(self, other: Information) -> Information:
        theirs: Mapping[Basis, Any] = other.shared
        shared = {factor: own.plus(theirs[factor]) for factor, own in self.shared.items()}
        return Information(self.dense + other.dense, shared)


def own_information(basis: Basis, cells: Cells, weights: Array) -> Array:
    """The diagonal of one term's block."""
    sums = workers.allreduce_sum(sums_by_cell(cells[basis], weights, len(basis.counts)))
    return sums if basis.functions is None else sums @ basis.functions**2
