"""A model for an environment that has LightGBM, and not this package."""

import json
from collections.abc import Sequence
from itertools import groupby
from math import isnan
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import Booster as Booster

from cgbm_lgb._data.schema import Feature, Schema, translate_codes
from cgbm_lgb._model import lightgbm_format
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.terms import Term, Trees
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import extra

#: The objective under which LightGBM, and the tools that read its files, undo a link.
_OBJECTIVES = {"log": "poisson", "logit": "binary sigmoid:1"}
#: The ONNX operator that does the same.
_OPERATORS = {"log": "Exp", "logit": "Sigmoid"}
#: A split takes a bit for every code up to the largest.
_LARGEST_CODE = 9999


def to_lightgbm(model: Model, parameter: str | None) -> Booster:
    name = model.parameter(parameter)
    model.schema.check_date_is_stated("A LightGBM model")
    objective = _OBJECTIVES.get(model.family.links[name].name, "regression")
    return _booster(model.terms.by_parameter[name], model.schema, model.intercept(name), objective)


def to_onnx(model: Model, parameter: str | None) -> Any:
    """An ONNX model whose only output is the plain prediction of ``to_lightgbm``.

    onnxmltools makes a classifier of a Booster with a logit link, and its first output is then
    0 or 1. So it converts the raw score, and we undo the link.
    """
    model.schema.check_date_is_stated("An ONNX model")
    tools, onnx = extra("onnxmltools", "onnx"), extra("onnx", "onnx")
    name = model.parameter(parameter)
    raw = _booster(
        model.terms.by_parameter[name], model.schema, model.intercept(name), "regression"
    )
    shape = tools.convert.common.data_types.FloatTensorType([None, raw.num_feature()])
    result = tools.convert_lightgbm(raw, initial_types=[("features", shape)])
    (output,) = result.graph.output
    operator = _OPERATORS.get(model.family.links[name].name, "Identity")
    result.graph.node.append(onnx.helper.make_node(operator, [output.name], ["prediction"]))
    output.name = "prediction"
    return result


def boosters(model: Model) -> dict[str, list[Booster]]:
    """By parameter, a Booster for each fit's smooth terms and one for its trees."""
    model.schema.check_date_is_stated("A LightGBM model")
    result: dict[str, list[Booster]] = {}
    for name, terms in model.terms.by_parameter.items():
        groups: list[list[Term]] = []
        for are_trees, run in groupby(terms, key=lambda term: isinstance(term, Trees)):
            own = list(run)
            groups += [[term] for term in own if term.as_trees()] if are_trees else [own]
        result[name] = [_booster(group, model.schema) for group in groups or [[]]]
    return result


def frame(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    matrix = model.schema.encode(table)
    for feature, column in zip(model.schema.features, matrix.T, strict=True):
        column[:] = _exported(feature, column)
    return pd.DataFrame(matrix, table.index, model.schema.safe_names)


def recipe(model: Model) -> str:
    schema, roles = model.schema, model.roles
    schema.check_date_is_stated("A recipe")
    document = {
        "features": list(map(_entry, schema.features, schema.safe_names)),
        "family": model.family.name,
        "constants": {
            k: np.asarray(v).item() for k, v in vars(model.family).items() if np.isscalar(v)
        },
        "exposure": roles.exposure,
        "parameters": {
            name: {"link": link.name, "offset": roles.offsets.get(name)}
            for name, link in model.family.links.items()
        },
    }
    return json.dumps(document, indent=2)


def _codes(feature: Feature) -> list[int]:
    """Levels that are whole numbers are their own codes, as a LightGBM deployment passes them."""
    if feature.kind == "categorical" and all(
        len(own) < 9 and own.isdecimal() for own in feature.levels
    ):
        numbers = [int(level) for level in feature.levels]
        if len(set(numbers)) == len(numbers) and max(numbers, default=0) <= _LARGEST_CODE:
            return numbers
    return [*range(len(feature.levels))]


def _exported(feature: Feature, values: Array) -> Array:
    return translate_codes(values, _codes(feature)) if feature.kind == "categorical" else values


def _booster(
    terms: Sequence[Term],
    schema: Schema,
    intercept: float | None = None,
    objective: str | None = None,
) -> Booster:
    ours = {}
    for position, codes in enumerate(map(_codes, schema.features)):
        if codes != [*range(len(codes))]:
            ours[position] = np.full(max(codes) + 1, -1)
            ours[position][codes] = range(len(codes))
    positions = np.arange(len(schema.features))
    recoded = [tree for term in terms for tree in term.recoded(positions, ours).as_trees()]
    result = Booster(
        model_str=lightgbm_format.write(recoded, schema.safe_names, intercept, objective)
    )
    # So LightGBM refuses a frame with categories, and does not take their order for our codes.
    result.pandas_categorical = []
    return result


def _entry(feature: Feature, name: str) -> dict[str, Any]:
    if feature.held is not None:
        (code,) = _exported(feature, np.array([feature.held])).tolist()
        return {"name": name, "constant": None if isnan(code) else code}
    entry = {"name": name, "column": feature.label}
    if feature.kind == "numeric":
        return entry
    return entry | {"codes": dict(zip(feature.levels, _codes(feature), strict=True))}
