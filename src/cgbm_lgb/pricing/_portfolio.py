"""The method that adds up the policies of any model of total claims."""

from typing import Any

import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb.pricing._terms import Term
from cgbm_lgb.pricing._totals import Portfolio


class MakesPortfolios:
    """A part of every model of total claims."""

    def portfolio(
        self: Any, X: Any, by: Any = None, *, deductible: Term = None, limit: Term = None
    ) -> Portfolio:
        """The distribution of the total over all rows, or over each segment.

        The policies are taken as independent, and their parameters as known.

        Parameters
        ----------
        X, deductible, limit
            As for ``predict_dist``.
        by : column, list of columns, or array
            Each row's segment.

        Returns
        -------
        Portfolio
        """
        frame = self.model_.frame(X)
        policies = self.predict_dist(frame, deductible=deductible, limit=limit)
        return policies.total(None if by is None else _segments(frame, by))


def _segments(frame: pd.DataFrame, by: Any) -> pd.Series | pd.Index:
    if isinstance(by, Label):
        return frames.column(frame, by, "the segments")
    named = isinstance(by, list) and all(isinstance(c, Label) and c in frame.columns for c in by)
    # Beside an array, labels such as 0 and 1 are also columns, but those would not repeat.
    if named and len(set(by)) == len(by):
        return pd.MultiIndex.from_arrays([frames.column(frame, c, "the segments") for c in by])
    return frames.beside(by, frame, "by")[0].rename(getattr(by, "name", None))
