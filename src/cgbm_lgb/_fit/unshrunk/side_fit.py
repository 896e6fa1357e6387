"""A fit of smooth terms beside some unshrunk ones, whatever the model's own settings are."""

from collections.abc import Mapping
from dataclasses import replace

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import InitialValues, TrainingData
from cgbm_lgb._fit.smooth.fitting import fit_terms
from cgbm_lgb._model.tables import Table
from cgbm_lgb._utils.arrays import IntArray


def terms(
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
