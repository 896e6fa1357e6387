"""What each feature does to a frequency times a severity."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._model.explain import ShapValues, default_grid, statistic_of
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import LOG
from cgbm_lgb.pricing._model import FrequencySeverityModel
from cgbm_lgb.pricing._totals import Compound


def shap_values(
    model: FrequencySeverityModel, frame: pd.DataFrame, parameter: str | None
) -> ShapValues:
    """Of one parameter, or else of the sum of both log means."""
    if parameter is not None:
        part, name = model.parameter(parameter)
        return ShapValues.of(part.model_, part.model_.schema.encode(frame), name)
    for part in model.parts.values():
        if part.family_.links.get("mean") is not LOG:
            raise ValueError(
                f"The log of the mean of {part.family_.name!r} is no sum of trees. Name one of "
                f"{list(model.parameters)}, or explain the premium with cgbm_lgb.pricing.drivers."
            )
    matrix, labels = model.schema.encode(frame), model.schema.labels
    # A column that one model reads as levels, and the other as numbers, is shown once.
    shown = [labels.index(label) for label in dict.fromkeys(labels)]
    place = {labels[position]: k for k, position in enumerate(shown)}
    values, base = np.zeros((len(frame), len(shown)), order="F"), 0.0
    for part, own in zip(model.parts.values(), model.split(matrix), strict=True):
        term = ShapValues.of(part.model_, own, "mean")
        values[:, [place[feature.label] for feature in term.features]] += term.values
        base += term.base
    return ShapValues([model.schema.features[k] for k in shown], matrix[:, shown], values, base)


def sweep(
    model: FrequencySeverityModel,
    frame: pd.DataFrame,
    label: Label,
    of: str | float,
    grid: Iterable[Any] | None,
) -> tuple[pd.Index, Iterator[Array]]:
    statistic = statistic_of(of, model.parameters)
    matrix = model.schema.encode(frame)
    values = grid_of(model.schema, matrix, label, grid)
    return pd.Index(values, name=label), map(statistic, along(model, frame, matrix, label, values))


def grid_of(schema: Schema, matrix: Array, label: Label, grid: Iterable[Any] | None) -> list[Any]:
    first = schema.position(label)
    return default_grid(schema.features[first], matrix[:, first]) if grid is None else list(grid)


def along(
    model: FrequencySeverityModel,
    frame: pd.DataFrame,
    matrix: Array,
    label: Label,
    values: list[Any],
) -> Iterator[Compound]:
    """All rows' totals per unit, with one feature at each of some values. ``matrix`` is changed."""
    # One model may read a column as levels, and the other as numbers.
    features = model.schema.features
    codes = {k: own.encode_values(values) for k, own in enumerate(features) if own.label == label}

    def at(point: int) -> Compound:
        for position, own in codes.items():
            matrix[:, position] = own[point]
        return Compound(*model.predict(frame, matrix, per_unit=True))

    return map(at, range(len(values)))
