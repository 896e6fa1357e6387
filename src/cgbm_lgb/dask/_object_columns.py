"""Numbers that Dask has turned into text.

``dd.from_pandas`` converts every column of Python objects to strings, whatever it holds. Databases
give amounts as such columns of Decimals, and booleans become one beside a missing value. The
pandas table is still part of the collection, so we can tell those columns from the user's text.
"""

from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils.messages import extra

#: A dtype that selecting, renaming and joining pass on, and that arithmetic and casts do not.
_MARKER = pd.CategoricalDtype(["numbers that became text"])
_BOOLEANS = {"False": False, "True": True}


def restore_numbers(values: Any) -> Any:
    """A Dask frame or series in which those columns are numbers again. Anything else as it is."""
    if not (frames.is_dask(values) and hasattr(values, "map_partitions")):
        return values
    text = {label for label, dtype in _dtypes(values).items() if isinstance(dtype, pd.StringDtype)}
    labels = sorted(text.intersection(_were_numbers(values)), key=str)
    if not labels:
        return values
    empty = extra("dask.dataframe.utils", "dask").make_meta(values)
    return values.map_partitions(_parse_columns, labels, meta=_parse_columns(empty, labels))


def _were_numbers(values: Any) -> Iterator[Hashable]:
    """Follow each object column of numbers through the user's operations, without computing."""
    expressions = extra("dask.dataframe.dask_expr", "dask")
    for source in values.expr.find_operations(expressions.io.FromPandas):
        given, lazy = source.frame.copy(deep=False), expressions.new_collection(source)
        for label, column in pd.DataFrame(given).items():
            if column.dtype == object and frames.holds_numbers(column):
                # If an operation fails on the marker, the user has worked on the column as text.
                with suppress(Exception):
                    marked = lazy.astype(_MARKER if lazy.ndim == 1 else {label: _MARKER})
                    result = expressions.new_collection(values.expr.substitute(source, marked.expr))
                    yield from (name for name, dtype in _dtypes(result).items() if dtype == _MARKER)


def _dtypes(values: Any) -> dict[Hashable, Any]:
    return {values.name: values.dtype} if values.ndim == 1 else dict(values.dtypes.items())


def _parse_columns(part: Any, labels: Collection[Hashable]) -> Any:
    if part.ndim == 1:
        return _parse(part)
    part = part.copy(deep=False)
    for label in labels:
        part[label] = _parse(part[label])
    return part


def _parse(texts: pd.Series) -> pd.Series:
    """Decimals keep every digit, which matters where the numbers are levels."""
    positions, distinct = texts.factorize()
    numbers = [_BOOLEANS[text] if text in _BOOLEANS else Decimal(text) for text in distinct]
    # Position -1, a missing value, takes the last entry.
    parsed = np.array([*numbers, None], dtype=object)[positions]
    return pd.Series(parsed, texts.index, dtype=object, name=texts.name)
