"""A Dataset that still has its table, read as LightGBM would read it."""

from typing import Any

import lightgbm as lgb
import narwhals as nw
import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.levels import level_text
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._model import lightgbm_features
from cgbm_lgb._utils.arrays import IntArray


def has_table(dataset: lgb.Dataset) -> bool:
    table = isinstance(dataset.data, np.ndarray) or nw.dependencies.is_into_dataframe(dataset.data)
    return table and dataset.used_indices is None


def training_table(dataset: lgb.Dataset) -> tuple[pd.DataFrame, list[Any]]:
    """The table, and the columns that the Dataset declares categorical."""
    frame = frames.as_frame(dataset.data)
    names = frame.columns.tolist() if dataset.feature_name == "auto" else dataset.feature_name
    if len(names) != frame.shape[1]:
        raise ValueError(f"feature_name has {len(names)} names for {frame.shape[1]} columns.")
    if isinstance(dataset.data, np.ndarray):
        frame = frame.set_axis(lightgbm_features.labels(names), axis=1)
    if dataset.categorical_feature == "auto":
        return frame, []
    column_of = dict(zip(names, frame, strict=True)) | dict(enumerate(frame))
    declared = [column_of.get(name, name) for name in dataset.categorical_feature]
    # LightGBM reads the codes of any other category column as numbers.
    others = {
        label: pd.CategoricalDtype(dtype.categories, ordered=True)
        for label, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and label not in declared
    }
    return frame.astype(others) if others else frame, declared


def validation_table(dataset: lgb.Dataset, like: pd.DataFrame) -> pd.DataFrame:
    return Schema(tuple(like), (), renamed=True).align(frames.as_frame(dataset.data))


def lightgbm_codes(schema: Schema, frame: pd.DataFrame) -> dict[int, IntArray]:
    """The codes that LightGBM would give the levels. They decide ties between equal splits."""
    codes: dict[int, IntArray] = {}
    for position, feature in enumerate(schema.features):
        values = frame[feature.label]
        if feature.kind == "categorical" and isinstance(values.dtype, pd.CategoricalDtype):
            declared = {level_text(own): code for code, own in enumerate(values.cat.categories)}
            codes[position] = np.array([declared.get(own, -1) for own in feature.levels], np.int64)
        elif feature.kind == "categorical" and frames.holds_numbers(values):
            numbers = pd.to_numeric(pd.Series(feature.levels), errors="coerce")
            if numbers.notna().all() and numbers.max() < 2**31:
                codes[position] = numbers.clip(lower=-1).to_numpy().astype(np.int64)
    return {key: own for key, own in codes.items() if (own != np.arange(len(own))).any()}
