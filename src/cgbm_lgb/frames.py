"""Reading tables and columns as users pass them, with errors that say where the fault is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from cgbm_lgb.arrays import Array, Mask
from cgbm_lgb.messages import count_rows, listing, suggestion, warn

#: A column's name, or its position in an array.
Label = str | int

_NUMBER_KINDS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}


def as_frame(X: Any) -> pd.DataFrame:
    """Any table as a pandas frame. An array's columns are labelled by their positions."""
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        raise TypeError("X is sparse, which is not supported. Pass X.toarray().")
    table = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return table.to_pandas()
    # Rows that mix numbers with text would otherwise all become text.
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table with rows and columns, but has the shape {array.shape}. Reshape "
            "your data: X.iloc[[i]] is one row of a frame, and X[[name]] is one column."
        )
    return pd.DataFrame(array, copy=False)


def labels_of(frame: pd.DataFrame) -> list[Label]:
    labels = [c.item() if isinstance(c, np.generic) else c for c in frame.columns]
    if odd := [label for label in labels if not isinstance(label, Label)]:
        raise TypeError(f"Column names must be strings or integers, but X has {listing(odd)}.")
    return labels


def lightgbm_name(label: Label) -> str:
    return str(label).replace(" ", "_")


def align(frame: pd.DataFrame, fitted: Sequence[Label]) -> pd.DataFrame:
    """Give a frame the fitted labels where only positions can match it to them."""
    labels = frame.columns.tolist()
    named, fitted_named = labels != [*range(len(labels))], list(fitted) != [*range(len(fitted))]
    if named and (fitted_named or all(isinstance(label, int) for label in labels)):
        return frame
    if len(labels) != len(fitted):
        raise ValueError(
            f"X has {len(labels)} features, but CGBMRegressor is expecting {len(fitted)} "
            "features as input. Without names, columns are matched by position."
        )
    if set(labels) == set(fitted):
        return frame
    had = "had column names, but X has none" if fitted_named else "had no column names"
    warn(f"The training data {had}, so the columns are matched by position.")
    return frame.set_axis(fitted, axis=1)


@contextmanager
def located(where: str) -> Iterator[None]:
    """Say in which of several tables a fault was found."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {where}: {error}") from None


def column(frame: pd.DataFrame, label: Label, role: str) -> pd.Series:
    try:
        values = frame[label]
    except KeyError:
        hint = suggestion(label, frame.columns)
        raise ValueError(f"X has no column {label!r} ({role}). {hint}") from None
    if values.ndim != 1:
        raise ValueError(f"X has {values.shape[1]} columns named {label!r}. Rename or drop one.")
    return values


def beside(values: Any, frame: pd.DataFrame, name: str, width: int = 1) -> list[pd.Series]:
    """A per-row input from outside X, such as y, as columns with X's index."""
    if values is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} is None."
        )
    if not isinstance(values, pd.Series | pd.DataFrame):
        values = np.asarray(values)
    elif (
        not values.index.equals(frame.index)
        and len(values) == len(frame)
        and values.index.isin(frame.index).all()
        and frame.index.isin(values.index).all()
    ):
        raise ValueError(
            f"{name} has the index of X in another order. Pass {name}.loc[X.index] to match rows "
            f"by label, or {name}.to_numpy() to match them by position."
        )
    if values.shape != (len(frame), width) and (width > 1 or values.shape != (len(frame),)):
        raise ValueError(
            f"{name} must have {'one value' if width == 1 else f'{width} columns'} for each of "
            f"the {count_rows(len(frame))} of X, but has the shape {values.shape}."
        )
    return [column.set_axis(frame.index) for _, column in pd.DataFrame(values).items()]


def holds_numbers(values: pd.Series) -> bool:
    """Whether a column holds real numbers or booleans, whatever container they are in."""
    if values.dtype.kind in "biuf":
        return True
    if isinstance(values.dtype, pd.CategoricalDtype):
        return holds_numbers(values.cat.categories.to_series())
    return types.infer_dtype(values, skipna=True) in _NUMBER_KINDS or bool(values.isna().all())


def numbers(values: pd.Series, name: str) -> Array:
    """A column as floats, with NaN where a value is missing."""
    if isinstance(array := values.values, np.ndarray) and array.dtype.kind in "biuf":
        return array.astype(float, copy=False)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {name}.")
    if not holds_numbers(values):
        present = values.dropna()
        unreadable = present[pd.to_numeric(present.astype(str), errors="coerce").isna()]
        example = (unreadable if len(unreadable) else present).iloc[0]
        raise ValueError(
            f"{name} must hold numbers, but has values such as {example!r}. If it was read from a "
            "file as text, look for decimal commas, thousands separators or a code for missing."
        )
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    return values.to_numpy(dtype=float, na_value=np.nan)


def refuse_rows(bad: Mask, values: pd.Series, fault: str, advice: str = "") -> None:
    """Raise an error with the count of bad rows and the first of them, if there is any."""
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(
            f"{fault} in {count_rows(int(bad.sum()))}, first at index {values.index[first]} "
            f"with the value {values.iloc[first]}. {advice}".rstrip()
        )
