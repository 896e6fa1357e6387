"""The columns that a diagnostic searches when it is not told which."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb.diagnostics._backtest import Backtest
from cgbm_lgb.diagnostics._segments import Segments

#: A policy number has more values than this, and each has a row for up to so many years.
_MANY_VALUES, _MOST_YEARS = 100, 10
#: A correlation or a share above this is too close a tie to the claims for a rating factor.
_GIVES_AWAY = 0.9


def rating_factors(data: Backtest) -> list[Any]:
    """The features, and the other columns of X in which a rating factor may have been missed."""
    labels = data.given.columns.drop_duplicates(keep=False)
    y, claims = data.split(data.y, "y"), data.split(data.y > 0, "y")

    def is_factor(label: Any) -> bool:
        try:
            values, segments = data.given[label], data.by(label)
        except TypeError:  # Lists and the like, which cannot be told apart.
            return False
        if _identifies(data, label) or _marks_claims(data, segments):
            return False
        if not frames.holds_numbers(values):
            return True
        # With many claims, their number and their total rank differently, but are 0 together.
        positive = data.split(frames.numbers(values, repr(label))[data.kept] > 0, "")
        ties = abs(_correlation(segments, y)), _correlation(positive, claims)
        return not any(tie > _GIVES_AWAY for tie in ties)

    known = [*data.features, *data.response_columns]
    return [*data.features, *(c for c in labels if c not in known and is_factor(c))]


def _identifies(data: Backtest, label: Any) -> bool:
    """Whether a column numbers the rows, or policies that have a row for each year."""
    segments, rows = data.by(label), len(data.y)
    if label in data.key_columns and len(segments) > _MANY_VALUES:
        return True
    if segments.ordered and data.given[label].dtype.kind not in "iu":
        return False
    if len(segments) > max(0.9 * rows, 20):
        return True
    if len(segments) < max(rows / _MOST_YEARS, _MANY_VALUES):
        return False
    # A postcode may have as few rows, but it also repeats within a year.
    repeats = rows - len(segments)
    return any(
        rows - len(pd.unique(segments.codes * (len(years) + 1) + years.codes)) < repeats / 100
        for years in _possible_years(data)
    )


def _possible_years(data: Backtest) -> Iterator[Segments]:
    for label in data.given.columns.drop_duplicates(keep=False):
        with suppress(TypeError):  # Lists and the like.
            if len(segments := data.by(label)) <= _MOST_YEARS:
                yield segments


def _marks_claims(data: Backtest, segments: Segments) -> bool:
    """Whether a column leaves its usual value only where there is a claim.

    So do one peril's claims, and a claim's cause or date, none of which need follow the total.
    """
    has_claim = data.y != 0
    if has_claim.mean() > 0.5:
        return False
    unusual = segments.codes != segments.sum(1.0 - has_claim).argmax()
    return bool(unusual.any() and has_claim[unusual].mean() > _GIVES_AWAY)


@np.errstate(divide="ignore", invalid="ignore")
def _correlation(*columns: Segments) -> float:
    """Spearman's, which is near 1 between the response and any other measure of the claims."""
    counts = (column.sum(None) for column in columns)
    ranks = [(n.cumsum() - n / 2)[c.codes] for n, c in zip(counts, columns, strict=True)]
    first, second = (rank - rank.mean() for rank in ranks)
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
