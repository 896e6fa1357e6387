"""A Dataset that has only its bins, as it does once LightGBM has trained on it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from cgbm_lgb._data.roles import finite
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit import lightgbm_params
from cgbm_lgb._fit.bins import can_split
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.steps.prepare import Inputs
from cgbm_lgb._model import lightgbm_features, lightgbm_format
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.terms import Terms
from cgbm_lgb._model.trees import NAN_IS_MISSING, ZERO_IS_MISSING
from cgbm_lgb._utils.arrays import IntArray
from cgbm_lgb.training._params import Request, by_main_name

AFRESH = "Make the Dataset afresh from its table, or with free_raw_data=False."
_DEFAULTS = {"max_bin": 255, "min_data_in_bin": 3, "bin_construct_sample_cnt": 200_000}
_ALONE = {"verbosity": -1, "num_threads": 1}
#: How a file from ``save_binary`` begins.
_BINARY = b"______LightGBM_Binary_File_Token"
_LEVELS_ARE_LOST = (
    "This Dataset is from save_binary, which keeps the codes of a categorical feature but not the "
    "levels that they stand for. Make it from its table, or first set its pandas_categorical: to "
    "that of the Dataset that was saved, or to [] if no column had the dtype 'category'."
)


def give_threads(dataset: lgb.Dataset, request: Request) -> None:
    """As ``lightgbm.train`` does, before LightGBM constructs a Dataset or subsets of it."""
    for own in dataset.get_ref_chain():
        own.params = {**(own.params or {}), **request.threads}


def check_declared_levels(dataset: lgb.Dataset) -> None:
    """Refuse a binary file with declared categorical features, while it still has its path."""
    root = _root(dataset)
    if root.pandas_categorical is None and _declares_levels(root) and _is_binary(root.data):
        raise ValueError(_LEVELS_ARE_LOST)


def _declares_levels(dataset: lgb.Dataset) -> bool:
    in_params = by_main_name(dataset.get_params()).get("categorical_feature", "auto")
    return any(own != "auto" and own != [] for own in (dataset.categorical_feature, in_params))


def _is_binary(data: object) -> bool:
    if not (isinstance(data, str | Path) and Path(data).is_file()):
        return False
    with Path(data).open("rb") as file:
        return file.read(len(_BINARY)) == _BINARY


def constructed(dataset: lgb.Dataset) -> list[int] | None:
    """Construct a Dataset, and tell which columns are of the dtype ``category``, if it shows.

    LightGBM turns a NaN in a label or a weight into 0, so those are checked first.
    """
    root, rows = (
        _root(dataset),
        slice(None) if dataset.used_indices is None else dataset.used_indices,
    )
    if root is dataset or root is dataset.reference:
        fields = {name: getattr(root, name) for name in ("weight", "init_score", "label")}
        counts: Any = slice(None)
        for name, values in fields.items():
            if values is not None:
                own = pd.Series(np.ravel(values)).iloc[rows][counts]
                checked = finite(own, f"The Dataset's {name}")
                counts = checked != 0 if name == "weight" else counts
    table = root.data
    dataset.construct()
    if not isinstance(table, pd.DataFrame):
        return None
    return np.flatnonzero([dtype == "category" for dtype in table.dtypes]).tolist()


def _root(dataset: lgb.Dataset) -> lgb.Dataset:
    """The Dataset of which this one is a subset, or itself."""
    parent = dataset.reference
    return dataset if dataset.used_indices is None or parent is None else _root(parent)


def check_same_categories(dataset: lgb.Dataset, train_set: lgb.Dataset) -> None:
    """A Dataset that is constructed before its reference codes its categories in its own order."""
    own, known = _root(dataset).pandas_categorical, _root(train_set).pandas_categorical
    if own and known and any(a[: len(b)] != b[: len(a)] for a, b in zip(own, known, strict=False)):
        raise ValueError(
            "This Dataset was constructed before train_set, with other categories, so its codes "
            f"stand for other levels. {AFRESH}"
        )


def has_continued_a_model(dataset: lgb.Dataset) -> bool:
    """Whether ``lightgbm.train`` has overwritten its init_score with an init_model's scores.

    LightGBM has no call that says so. But a validation set inherits that model, and a Dataset
    without raw data refuses a reference that has one.
    """
    heir = dataset.create_valid(np.zeros((1, 1)))
    heir.reference = lgb.Dataset(np.zeros((1, 1)), params=_ALONE).construct()
    try:
        heir.reference.set_reference(heir)
    except lgb.basic.LightGBMError:
        return True
    return False


def describe(dataset: lgb.Dataset, certain: list[int] | None) -> tuple[Schema, dict[int, IntArray]]:
    """The features and their levels' codes, from the header of a model without trees."""
    if has_continued_a_model(dataset) or not can_split(dataset):
        raise ValueError(f"This Dataset has gone on from a model, or has no feature. {AFRESH}")
    probe = lgb.Booster({**_ALONE, "force_col_wise": True}, dataset)
    header, root = lightgbm_format.parse(probe.model_to_string()), _root(dataset)
    # Only a binary file can have categorical features that nothing has declared.
    if header.binned and root.pandas_categorical is None and not _declares_levels(root):
        raise ValueError(_LEVELS_ARE_LOST)
    header = replace(header, categories=root.pandas_categorical or [])
    labels = lightgbm_features.labels(dataset.get_feature_name())
    if certain is None:
        automatic = root.categorical_feature == "auto" and header.categories
        certain = sorted(lightgbm_features.codes_in_use(header)) if automatic else []
    try:
        known = lightgbm_features.features(header, labels, certain)
    except ValueError:
        raise ValueError(
            "This Dataset has freed its table, and no longer tells which of its columns had which "
            f"categories. {AFRESH}"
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
    labels = lightgbm_features.labels(dataset.get_feature_name())
    nothing = np.broadcast_to(1.0, (dataset.num_data(), len(labels)))
    return pd.DataFrame(nothing, columns=labels, copy=False)


def check_bins_suffice(
    dataset: lgb.Dataset, request: Request, inputs: Inputs, config: FitConfig
) -> None:
    frozen = by_main_name(dataset.get_params())
    own = map(by_main_name, (request.arguments["per_parameter"] or {}).values())
    needs = {
        name: value != frozen.get(name, _DEFAULTS.get(name))
        for given in (request.keywords, *own)
        for name, value in given.items()
        if name in lightgbm_params.BINNING - {"feature_pre_filter"} or name == "categorical_feature"
    }
    widths = [len(own.features) for own in config.parameters.values() if own.max_rounds]
    needs |= {
        "smooth": any(own.smooth for own in config.parameters.values()),
        "interactions": config.structure.interactions is not None,
        "init_model": inputs.init_model is not None,
        "features": any(width < dataset.num_feature() for width in widths),
        "update='line_search'": config.update == "line_search",
        "A column with a role": bool(inputs.roles.labels),
    }
    for name in filter(needs.get, needs):
        raise ValueError(f"{name} needs a table, and this Dataset has only bins. {AFRESH}")


def with_missing_values_learnt(model: Model) -> Model:
    """The model with our rule for the features that, by its trees, had no missing value."""
    has_rule = NAN_IS_MISSING | ZERO_IS_MISSING
    complete = {
        position
        for trees in model.terms.trees.values()
        for tree in trees
        for position in tree.split_feature[tree.decision_type & has_rule == 0].tolist()
    }
    features = tuple(
        replace(feature, had_missing=position not in complete)
        for position, feature in enumerate(model.schema.features)
    )
    ruled = {
        name: [replace(own, trees=[t.with_missing_to_larger_child(features) for t in own.trees])]
        for name, own in model.terms.boosted.items()
    }
    return replace(model, schema=replace(model.schema, features=features), terms=Terms(ruled))
