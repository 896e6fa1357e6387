"""Reading a deductible or a limit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._data import frames

#: A deductible or a limit: a column of X, one amount, or one for each row, or a dict by peril.
Term = str | ArrayLike | Mapping[Any, Any] | None


def read_term(frame: pd.DataFrame, term: Term, name: str) -> ArrayLike | None:
    if isinstance(term, Mapping):
        raise TypeError(f"This model has one peril, so give the {name} itself, and not a dict.")
    if isinstance(term, str):
        return frames.numbers(frames.column(frame, term, f"the {name}"), f"The {name} {term!r}")
    if term is None or np.ndim(term) == 0:
        return term
    return frames.numbers(frames.beside(term, frame, name)[0], name)
