"""The segments into which a user divides the rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import IntArray


def read(frame: pd.DataFrame, by: Any) -> pd.Series | pd.Index | None:
    """Each row's segment, from a column, a list of columns, an array, or None."""
    if by is None:
        return None
    if isinstance(by, Label):
        return frames.column(frame, by, "the segments")
    named = isinstance(by, list) and all(isinstance(c, Label) and c in frame.columns for c in by)
    # Beside an array, labels such as 0 and 1 are also columns, but those would not repeat.
    if named and len(set(by)) == len(by):
        return pd.MultiIndex.from_arrays([frames.column(frame, c, "the segments") for c in by])
    return frames.beside(by, frame, "by")[0].rename(getattr(by, "name", None))


def numbered(by: Any, n_rows: int) -> tuple[IntArray, pd.Index]:
    """Each row's number among the sorted segments, and their labels. None is one segment."""
    if by is None:
        return np.zeros(n_rows, dtype=np.intp), pd.Index(["total"])
    labels = by if isinstance(by, pd.Series | pd.Index) else pd.Series(by)
    if len(labels) != n_rows:
        raise ValueError(f"by has {len(labels):,} values for {n_rows:,} policies.")
    codes, found = labels.factorize(sort=True, use_na_sentinel=False)
    return codes, found.set_names(labels.names if found.nlevels > 1 else [labels.name])


def membership(codes: IntArray, n_segments: int) -> sparse.csr_array:
    """The matrix that adds up each segment's rows."""
    rows = np.arange(len(codes))
    return sparse.csr_array((np.ones(len(codes)), (codes, rows)), (n_segments, len(codes)))
