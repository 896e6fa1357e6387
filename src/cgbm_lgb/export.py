"""A model for an environment that has LightGBM, and not this package."""

import json
from math import isnan
from typing import Any

from cgbm_lgb.booster import Booster, to_booster
from cgbm_lgb.model import Model
from cgbm_lgb.schema import Feature

#: The objective under which LightGBM, and the tools that read its files, undo a link.
_OBJECTIVES = {"log": "poisson", "logit": "binary sigmoid:1"}


def to_lightgbm(model: Model, parameter: str | None) -> Booster:
    name = model.parameter(parameter)
    objective = _OBJECTIVES.get(model.family.links[name].name, "regression")
    return to_booster(model.all_trees[name], model.schema, model.intercept(name), objective)


def recipe(model: Model) -> str:
    schema, roles = model.schema, model.roles
    document = {
        "features": list(map(_entry, schema.features, schema.safe_names)),
        "family": model.family.name,
        "exposure": roles.exposure,
        "parameters": {
            name: {"link": link.name, "offset": roles.offsets.get(name)}
            for name, link in model.family.links.items()
        },
    }
    return json.dumps(document, indent=2)


def _entry(feature: Feature, name: str) -> dict[str, Any]:
    if feature.held is not None:
        return {"name": name, "constant": None if isnan(feature.held) else feature.held}
    levels = {} if feature.kind == "numeric" else {"levels": feature.levels}
    return {"name": name, "column": feature.label, **levels}
