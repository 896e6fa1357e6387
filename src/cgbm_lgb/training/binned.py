"""A Dataset that has only its bins, as it does once LightGBM has trained on it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from cgbm_lgb import catalogue, foreign, model_text
from cgbm_lgb.arrays import IntArray
from cgbm_lgb.booster import can_split
from cgbm_lgb.fitting import Task
from cgbm_lgb.model import Model
from cgbm_lgb.schema import Schema
from cgbm_lgb.settings import Plan
from cgbm_lgb.training.params import Request, by_main_name
from cgbm_lgb.trees import NAN_IS_MISSING

_AFRESH = "Make the Dataset afresh from its table, or with free_raw_data=False."


def describe(dataset: lgb.Dataset) -> tuple[Schema, dict[int, IntArray]]:
    """The features and their levels' codes, from the header of a model without trees."""
    if dataset.construct()._predictor is not None or not can_split(dataset):
        raise ValueError(f"This Dataset has gone on from a model, or has no feature. {_AFRESH}")
    probe = lgb.Booster({"verbosity": -1, "force_col_wise": True}, dataset)
    header = model_text.parse(probe.model_to_string())
    labels = foreign.labels(dataset.get_feature_name())
    try:
        known = foreign.features(header, labels, [])
    except ValueError:
        raise ValueError(
            "This Dataset has freed its table, and no longer tells which of its columns had which "
            f"categories. {_AFRESH}"
        ) from None
    # Only the trees will tell which features had missing values.
    features = tuple(replace(feature, had_missing=True) for feature, _ in known)
    codes: dict[int, IntArray] = {
        position: np.array([*own.values()], dtype=np.int64)
        for position, (feature, own) in enumerate(known)
        if feature.kind == "categorical"
    }
    return Schema(tuple(labels), features, renamed=True), codes


def blank_table(dataset: lgb.Dataset) -> pd.DataFrame:
    """A stand-in for the freed table. A subset reads its label, weight and init_score only now."""
    dataset.get_label(), dataset.get_weight(), dataset.get_init_score()
    labels = foreign.labels(dataset.get_feature_name())
    nothing = np.broadcast_to(1.0, (dataset.num_data(), len(labels)))
    return pd.DataFrame(nothing, columns=labels, copy=False)


def check_bins_suffice(
    dataset: lgb.Dataset, request: Request, task: Task, plans: Mapping[str, Plan], init: Any
) -> None:
    frozen = by_main_name(dataset.get_params())
    own = map(by_main_name, (request.arguments["per_parameter"] or {}).values())
    needs = {
        name: value != frozen.get(name)
        for given in (request.keywords, *own)
        for name, value in given.items()
        if name in catalogue.BINNING or name == "categorical_feature"
    }
    widths = [len(plan.features) for plan in plans.values() if plan.rounds]
    needs |= {
        "init_model": init is not None,
        "features": any(width < dataset.num_feature() for width in widths),
        "update='line_search'": task.settings.method.update == "line_search",
        "A column with a role": bool(task.roles.labels),
    }
    for name in filter(needs.get, needs):
        raise ValueError(f"{name} needs the raw data, which this Dataset has freed. {_AFRESH}")


def with_missing_values_learnt(model: Model) -> Model:
    """The model with our rule for the features that, by its trees, had no missing value."""
    complete = {
        position
        for trees in model.trees.values()
        for tree in trees
        for position in tree.split_feature[tree.decision_type & NAN_IS_MISSING == 0].tolist()
    }
    features = tuple(
        replace(feature, had_missing=position not in complete)
        for position, feature in enumerate(model.schema.features)
    )
    ruled = {
        name: [tree.with_missing_to_larger_child(features) for tree in trees]
        for name, trees in model.trees.items()
    }
    return replace(model, schema=replace(model.schema, features=features), trees=ruled)
