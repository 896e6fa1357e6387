"""What each feature does to the sum of several perils."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cgbm_lgb._data.frames import Label
from cgbm_lgb._model.explain import ShapValues, statistic_of
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.pricing import _explaining
from cgbm_lgb.pricing._frequency_severity import FrequencySeverity
from cgbm_lgb.pricing._perils_model import PerilsModel, for_each
from cgbm_lgb.pricing._totals import Compound, CompoundSum


def shap_values(model: PerilsModel, frame: pd.DataFrame, parameter: str | None) -> ShapValues:
    """Of one parameter, or else of the log of the premium over all perils.

    Each peril's values are weighted by a ratio of logarithmic means, which is about its share of
    the premium, and makes them add up exactly.
    """
    if parameter is not None:
        if parameter not in (known := _parameters(model)):
            raise ValueError(f"There is no parameter {parameter!r}. {suggestion(parameter, known)}")
        peril, name = known[parameter]
        return _explaining.shap_values(model.models[peril], frame, name)
    each = for_each(model.perils, lambda _, own: _explaining.shap_values(own.model_, frame, None))
    bases = np.array([[own.base] for own in each.values()])
    changes = np.array([own.values.sum(axis=1) for own in each.values()])
    base = float(special.logsumexp(bases))
    change = special.logsumexp(bases + changes, axis=0) - base
    weights = np.exp(bases - base) * special.exprel(changes) / special.exprel(change)
    shown: dict[Label, tuple[Any, Array]] = {}
    values: dict[Label, Array] = {}
    for own, weight in zip(each.values(), weights, strict=True):
        for k, feature in enumerate(own.features):
            shown.setdefault(feature.label, (feature, own.matrix[:, k]))
            values[feature.label] = values.get(feature.label, 0.0) + weight * own.values[:, k]
    features, columns = zip(*shown.values(), strict=True)
    return ShapValues(features, np.column_stack(columns), np.column_stack([*values.values()]), base)


def sweep(
    model: PerilsModel,
    frame: pd.DataFrame,
    label: Label,
    of: str | float,
    grid: Iterable[Any] | None,
) -> tuple[pd.Index, Iterator[Array]]:
    statistic = statistic_of(of, _parameters(model))
    model.schema.position(label)
    matrices = for_each(model.perils, lambda _, own: own.model_.schema.encode(frame))
    first = next(name for name, own in model.models.items() if label in own.schema.labels)
    values = _explaining.grid_of(model.models[first].schema, matrices[first], label, grid)

    def along(name: Label, own: FrequencySeverity) -> Iterator[Compound]:
        return _explaining.along(own.model_, frame, matrices[name], label, values)

    points = zip(*for_each(model.perils, along).values(), strict=True)
    totals = (CompoundSum(dict(zip(model.perils, each, strict=True))) for each in points)
    return pd.Index(values, name=label), map(statistic, totals)


def _parameters(model: PerilsModel) -> dict[str, tuple[Label, str]]:
    """Under names such as ``Theft__frequency__mean``: the peril, and the name there."""
    models = model.models
    return {f"{k}__{name}": (k, name) for k, own in models.items() for name in own.parameters}
