"""The smooth terms on the rows of a fold, for the cycle to start from."""

from collections.abc import Mapping

import numpy as np

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.results import SmoothTerms, Split, TrainingData
from cgbm_lgb._utils.arrays import Array


def values_in(
    smooth: SmoothTerms, fold: int | None, config: FitConfig
) -> dict[str, dict[Basis, Array]]:
    """By parameter, the terms that a member starts from: a fold's, or else those of all rows."""
    return {
        name: {
            basis: table.values.ravel() if fold is None else smooth.folds[fold][name][basis]
            for basis, table in tables.items()
            if config.parameters[name].curves or not basis.is_curve
        }
        for name, tables in smooth.tables.items()
    }


def sums_on(
    data: TrainingData, split: Split, values: Mapping[str, Mapping[Basis, Array]]
) -> dict[str, Array]:
    """By parameter, the sum of its terms on each row of a split."""
    owner = split if split.positions is None else data.train
    cells, sums = owner.cells, {}
    for name, terms in values.items():
        total = sum(
            (own.take(cells[basis]) for basis, own in terms.items()), np.zeros(len(owner.rows))
        )
        sums[name] = total if split.positions is None else total[split.positions]
    return sums
