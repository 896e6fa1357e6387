"""How much whole years differ, beyond what independent claims explain."""

from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._estimator.base import Estimator
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.diagnostics._apart import Book
from cgbm_lgb.diagnostics._backtest import Source
from cgbm_lgb.pricing._progress import shows_progress
from cgbm_lgb.pricing._random_effects import variance_between

#: A column with more values than this holds dates, or something other than years.
_MOST_YEARS = 100


@shows_progress
def common_shock(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None, *, year: Label, claims: Any = None
) -> pd.Series:
    """Estimate the shock that all policies of a year share, for ``portfolio(X, shock=...)``.

    Parameters
    ----------
    model : FrequencySeverity or Perils
        If it has learnt the years as a feature or a control, that is undone here. A trend that it
        has learnt is no shock.
    X, y, sample_weight, claims
        Several years, as for its ``fit``. Usually they are the training rows.
    year : column
        Each row's year.

    Returns
    -------
    Series
        ``frequency`` and ``severity`` are the standard deviations of a year's factors. The fitted
        level rests on these years' shocks, so next year's has ``leverage`` times their variance.

    References
    ----------
    DerSimonian and Laird (1986), Meta-Analysis in Clinical Trials, for the estimate by moments.
    """
    if not (isinstance(model, Estimator) and model.takes_claim_counts):
        raise TypeError(f"model must be a fitted FrequencySeverity or Perils, not {model!r}.")
    schema, values = model.model_.schema, frames.column(model.model_.frame(X), year, "the year")
    frames.refuse_rows(values.isna().to_numpy(), values, f"The year {year!r} is missing")
    codes, years = pd.factorize(values, sort=True)
    has_trend, is_learnt = schema.trend is not None, year in schema.labels
    if not 2 + has_trend <= len(years) <= _MOST_YEARS:
        raise ValueError(
            f"{year!r} has {len(years):,} different values. It must hold each row's year, and a "
            f"shock takes at least {2 + has_trend} of those{' beside a trend' * has_trend}."
        )
    book = Book.of(
        model.hold({year: years[-1]}) if is_learnt else model,
        Source(X, y, sample_weight, claims=claims),
    )
    # Actual, expected and the variance of their difference, by part and year.
    sums, codes = np.zeros((2, 3, len(years))), codes[book.whole.kept]
    for own in book.perils.values():
        if own.frequency is None or own.severity is None:
            raise ValueError("A shock needs both the number of claims and their amounts.")
        rows = codes[own.covered]
        parts = (own.frequency, rows), (own.severity, rows[own.frequency.y > 0])
        for total, (part, its_year) in zip(sums, parts, strict=True):
            actual, expected, squares, variances = (
                np.bincount(its_year, values, len(years)) for values in part.mean_comparison
            )
            total += actual, expected, np.maximum(squares, variances)

    times = pd.Series(years).astype(float) if frames.holds_numbers(values) else range(len(years))
    design = np.vander(np.subtract(times, np.mean(times)), 1 + has_trend)
    following = 2 * design[-1] - design[-2]
    leverage = following @ np.linalg.solve(design.T @ design, following)
    return pd.Series(
        {
            "frequency": _between_years(sums[0], design),
            "severity": _between_years(sums[1], design),
            # A model that is held at one year rests on that year alone.
            "leverage": 1.0 if is_learnt and not has_trend else leverage,
        }
    )


def _between_years(sums: Array, design: Array) -> float:
    """The standard deviation of the log of actual over expected around a fit, less its noise."""
    actual, _, variances = sums
    used = (actual > 0) & (variances > 0)
    if used.sum() <= design.shape[1]:
        raise ValueError("Too few of the years have a claim to estimate a shock.")
    actual, expected, variances = sums[:, used]
    logs, weights = np.log(actual / expected), actual * expected / variances
    return float(np.sqrt(variance_between(logs, weights, design[used])))
