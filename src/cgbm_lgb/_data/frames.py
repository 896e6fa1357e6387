"""Reading tables and columns as users pass them, with errors that say where the fault is."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from scipy import sparse

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb._utils.messages import count_rows, listing, suggestion, warn

#: A column's name, or its position in an array.
Label = str | int

#: What pandas calls a column that has no name in its file.
UNNAMED = re.compile(r"Unnamed: \d+")

#: What Arrow calls a pandas index that had no name.
_SAVED_INDEX = re.compile(r"__index_level_\d+__")
_NUMBER_KINDS = {"boolean", "decimal", "empty", "floating", "integer"}
_BOOLEAN_TEXT = {"False": 0, "FALSE": 0, "false": 0, "True": 1, "TRUE": 1, "true": 1}
#: Marks a frame made from a table without an index, so that there is none to compare y's with.
_NO_INDEX = "cgbm_lgb.no_index"


def as_frame(X: Any) -> pd.DataFrame:
    """Any table as a pandas frame. An array's columns are labelled by their positions."""
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        raise TypeError("X is sparse, which is not supported. Pass X.toarray().")
    if is_dask(X) or isinstance(table := nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            "X is a lazy table. Compute it first, as with X.collect() or X.compute(). "
            "DaskCGBMRegressor takes a Dask DataFrame in fit, predict, predict_params and score."
        )
    if isinstance(table, nw.DataFrame) and nw.maybe_get_index(table) is not None:
        return table.to_pandas()
    frame = _from_table(table) if isinstance(table, nw.DataFrame) else _from_array(X)
    if len(frame) > 1:  # pandas copies attrs for each column, which shows in the time for one row.
        frame.attrs = {_NO_INDEX: True}
    return frame


def is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")


def _from_table(table: "nw.DataFrame[Any]") -> pd.DataFrame:
    """A Polars or Arrow table, as its own schema describes it."""
    if not isinstance(native := table.to_native(), pa.Table):
        return _to_pandas(table)
    # What pandas noted about the table is out of date once a column is cast or replaced.
    frame = _to_pandas(nw.from_native(native.replace_schema_metadata()))
    index = [name for name in table.columns if _SAVED_INDEX.fullmatch(name)]
    return frame.set_index(index).rename_axis([None] * len(index)) if index else frame


def _to_pandas(table: "nw.DataFrame[Any]") -> pd.DataFrame:
    schema = table.schema
    try:
        frame = table.to_pandas()
    except Exception:
        # The column at fault may be one that the model never reads.
        frame = pd.DataFrame({name: _column_to_pandas(table[name]) for name in schema})
    for name, dtype in schema.items():
        if dtype == nw.Enum:
            # Polars 1 forgets on the way that the levels of an Enum have an order.
            frame[name] = frame[name].cat.as_ordered()
        elif len(frame) > 1 and dtype.is_integer() and _may_be_rounded(frame[name]):
            frame[name] = _nullable_integers(table[name].to_arrow())
    return frame


def _column_to_pandas(values: "nw.Series[Any]") -> pd.Series:
    """A column in the best form that it converts to. The errors vary by library and type."""
    with suppress(Exception):
        return values.to_frame().to_pandas().iloc[:, 0]
    with suppress(Exception):
        return pd.Series(values.to_list(), dtype=object)
    return pd.Series([_Unreadable()] * len(values))


class _Unreadable:
    """Fills a column whose values Python cannot hold, such as times in an unknown zone."""


def _may_be_rounded(integers: pd.Series) -> bool:
    """Integers beside a null become floats, which are exact only up to 2^53. Hashes are larger."""
    return integers.dtype.kind == "f" and bool((np.abs(integers.to_numpy()) >= 2**53).any())


def _nullable_integers(values: Any) -> pd.Series:
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return values.to_pandas(types_mapper=nullable.get)


def _from_array(X: Any) -> pd.DataFrame:
    # Rows that mix numbers with text would otherwise all become text.
    array = np.asanyarray(X, dtype=object if isinstance(X, list | tuple) else None)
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
    """Give a frame the fitted column names by position, if either side has no names."""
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
        hint = _missing_column_hint(label, frame.columns)
        raise ValueError(f"X has no column {label!r} ({role}). {hint}") from None
    if values.ndim != 1:
        raise ValueError(f"X has {values.shape[1]} columns named {label!r}. Rename or drop one.")
    if values.dtype == object and len(values) and isinstance(values.iloc[0], _Unreadable):
        raise TypeError(
            f"Column {label!r} ({role}) has a type or values that pandas cannot hold. "
            "Cast it to numbers or text."
        )
    return values


def _missing_column_hint(absent: Label, columns: pd.Index) -> str:
    """Why a column may be absent. pandas reads a file in the wrong layout without complaint."""
    names = [*map(str, columns)]
    for name in names:
        if str(absent) in (parts := re.split(r"[;,|\t]", name)) and len(parts) > 1:
            return f"It is part of the column {name!r}: read the file with the right sep=."
    hint = suggestion(absent, columns)
    if any(map(UNNAMED.fullmatch, names[1:])):
        return f"{hint} If the file's header is on a later line, read it with header=."
    return hint


def beside(values: Any, frame: pd.DataFrame, name: str, width: int = 1) -> list[pd.Series]:
    """An input with a value for each row of X, such as y, as columns with X's index."""
    if values is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} is None."
        )
    if not (indexed := isinstance(values, pd.Series | pd.DataFrame)):
        values = _without_index(values)
    if values.shape != (len(frame), width) and (width > 1 or values.shape != (len(frame),)):
        raise ValueError(
            f"{name} must have {'one value' if width == 1 else f'{width} columns'} for each of "
            f"the {count_rows(len(frame))} of X, but has the shape {values.shape}."
        )
    if indexed and len(frame) > 1 and _NO_INDEX not in frame.attrs:
        _check_index(values.index, frame.index, name)
    return [column.set_axis(frame.index) for _, column in pd.DataFrame(values).items()]


def _without_index(values: Any) -> Any:
    """An array, or a Series for the integers of Polars and Arrow, which NumPy could round."""
    whole = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    series = nw.from_native(whole, pass_through=True, series_only=True)
    if isinstance(series, nw.Series) and series.dtype.is_integer():
        return _to_pandas(series.to_frame()).iloc[:, 0]
    return np.asanyarray(values)


def _check_index(own: pd.Index, index: pd.Index, name: str) -> None:
    """Rows are matched by position, which their labels must not contradict."""
    # equals is also False for the same labels in another dtype.
    if own.equals(index) or (labels := own.tolist()) == (expected := index.tolist()):
        return
    reordered = set(labels) == set(expected)
    # After reset_index on one side, the labels say nothing.
    if not reordered and [*range(len(labels))] in (labels, expected):
        return
    raise ValueError(
        f"{name} has {'the index of X in another order' if reordered else 'another index than X'}. "
        f"Pass {name}.loc[X.index] to match rows by label, or {name}.to_numpy() to match them by "
        "position."
    )


def without_arrow(values: pd.Series) -> pd.Series:
    """A column in pandas' own types. Arrow's hide the order of levels, and NaN from ``isna``."""
    if not isinstance(values.dtype, pd.ArrowDtype):
        return values
    array = values.array.__arrow_array__()
    if pa.types.is_dictionary(array.type) and any(c.dictionary.null_count for c in array.chunks):
        # pandas allows no null among its categories.
        array = array.cast(array.type.value_type)
    converted = array.to_pandas()
    if pa.types.is_integer(array.type) and _may_be_rounded(converted):
        converted = _nullable_integers(array)
    return converted.rename(values.name)


def has_missing(values: pd.Series) -> bool:
    # A nullable float can hold NaN beside NA, and isna sees only the latter.
    return bool(pd.isna(numbers(values, "") if values.dtype.kind == "f" else values).any())


def holds_numbers(values: pd.Series) -> bool:
    """Whether a column holds real numbers or booleans, whatever container they are in."""
    if values.dtype.kind in "biuf":
        return True
    if isinstance(values.dtype, pd.CategoricalDtype):
        return holds_numbers(values.cat.categories.to_series())
    kind = types.infer_dtype(values, skipna=True)
    if kind.startswith("mixed"):
        # Decimals mix with other numbers after fillna(0), for example.
        return all(isinstance(value, Real | Decimal) for value in values.dropna())
    return kind in _NUMBER_KINDS or bool(values.isna().all())


def numbers(values: pd.Series, name: str) -> Array:
    """A column as floats, with NaN where a value is missing."""
    if isinstance(array := values.values, np.ndarray) and array.dtype.kind in "biuf":
        return array.astype(float, copy=False)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {name}.")
    if not holds_numbers(values):
        present = values.dropna()
        if present.astype(str).isin(_BOOLEAN_TEXT).all():
            return values.astype(str).map(_BOOLEAN_TEXT).to_numpy(dtype=float)
        raise ValueError(f"{name} must hold numbers, but has {_text_fault(present)}")
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    return values.to_numpy(dtype=float, na_value=np.nan)


def _text_fault(present: pd.Series) -> str:
    """An example of what is not a number in a column, and advice that fits it."""
    unreadable = present[pd.to_numeric(present.astype(str), errors="coerce").isna()]
    if not len(unreadable):
        example = next((value for value in present if isinstance(value, str)), present.iloc[0])
        return (
            f"numbers as text, such as {example!r}. Convert them with pd.to_numeric, or in JSON "
            "write them without quotes."
        )
    example = unreadable.iloc[0]
    if not isinstance(example, str):
        advice = "Derive a number from them."
    elif re.search(r"\d[,\s'\u2019]\d|,\d|\.\d{3}\.", example):
        advice = (
            "If those are decimal commas or thousands separators, read the file with decimal= or "
            "thousands=."
        )
    elif re.search(r"\d", example):
        advice = "Remove any units or signs, and convert the rest with pd.to_numeric."
    else:
        advice = (
            "If that is a code for missing, replace it with NaN (null in JSON), or read the file "
            "with na_values=."
        )
    return f"values such as {example!r}. {advice}"


def refuse_rows(bad: Mask, values: pd.Series, fault: str, advice: str = "") -> None:
    """Raise an error with the count of bad rows and the first of them, if there is any."""
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(
            f"{fault} in {count_rows(int(bad.sum()))}, first at index {values.index[first]} "
            f"with the value {values.iloc[first]}. {advice}".rstrip()
        )
