"""Whether the predicted means and variances rank the rows, and are at the right level."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.diagnostics._study import NotApplicable, Study
from cgbm_lgb.distributions._base import weighted_quantile


def concentration_curve(
    model: Any, X: Any = None, y: Any = None, of: str = "mean", *, sample_weight: Any = None
) -> pd.DataFrame:
    """The cumulative ``share`` of the response, against that of the ``exposure``.

    Rows are sorted by the ``predicted`` mean per unit of exposure, and ties are pooled. With
    ``of="variance"`` they are sorted by that, and the share is of the squared residuals.
    """
    study = Study.of(model, X, y, sample_weight)
    if _is_mean(of):
        amounts, segments = study.y, study.by_mean
    else:
        amounts, segments = (study.y - study.expected) ** 2, study.by_variance
    if amounts.min() < 0 or not amounts.any():
        raise NotApplicable("A concentration curve needs a y that is never below 0, nor always 0.")
    table = pd.DataFrame({"predicted": np.r_[np.nan, segments.first]})
    for name, values in (("exposure", study.volume), ("share", study.rows.weights * amounts)):
        totals = np.r_[0, segments.sum(values)[:-1].cumsum()]
        table[name] = totals / totals[-1]
    table.attrs["of"] = of
    return table


def gini(
    model: Any, X: Any = None, y: Any = None, of: str = "mean", *, sample_weight: Any = None
) -> float:
    """One less twice the area under the concentration curve. Higher ranks better."""
    return gini_of(concentration_curve(model, X, y, of, sample_weight=sample_weight))


def gini_of(curve: pd.DataFrame) -> float:
    return float(1 - 2 * np.trapezoid(curve["share"].to_numpy(), curve["exposure"].to_numpy()))


def actual_vs_expected(
    model: Any,
    X: Any = None,
    y: Any = None,
    by: Any = None,
    of: str = "mean",
    *,
    bins: int | None = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """The ``actual`` and ``expected`` response per unit of exposure, in each segment.

    With ``of="variance"``, squared residuals against the predicted variance. Numbers are pooled
    into at most ``bins`` bands of about equal exposure, and of levels the smallest are pooled.
    """
    study = Study.of(model, X, y, sample_weight)
    check = study.of_mean if _is_mean(of) else study.of_variance
    table = study.table(check, study.whole if by is None else study.by(by).pooled(bins))
    table.attrs["of"] = of
    return table


def lift(
    model: Any,
    X: Any = None,
    y: Any = None,
    baseline: Any = None,
    *,
    bins: int = 10,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Actual against expected, and any ``baseline``, in bands of the predicted mean."""
    study = Study.of(model, X, y, sample_weight)
    rival = None if baseline is None else study.rival(baseline, X, y, sample_weight)
    return _with_baseline(study, study.by_mean.pooled(bins), rival)


def double_lift(
    model: Any, X: Any, y: Any, baseline: Any, *, bins: int = 10, sample_weight: Any = None
) -> pd.DataFrame:
    """The same in bands of the model over the baseline. ``actual`` follows the better of them.

    If either is not always above 0, the bands are of their difference per unit of exposure.
    """
    study = Study.of(model, X, y, sample_weight)
    rival = study.rival(baseline, X, y, sample_weight)
    if min(rival.min(), study.expected.min()) > 0:
        segments = study.split(study.expected / rival, "model / baseline")
    else:
        segments = study.split((study.expected - rival) / study.rows.units, "model - baseline")
    return _with_baseline(study, segments.pooled(bins), rival)


def reliability(
    model: Any, X: Any = None, y: Any = None, *, bins: int = 20, sample_weight: Any = None
) -> pd.DataFrame:
    """As ``lift``, with the ``isotonic`` regression of actual on expected across the bands."""
    table = lift(model, X, y, bins=bins, sample_weight=sample_weight)
    table["isotonic"] = optimize.isotonic_regression(table["actual"], weights=table["exposure"]).x
    return table


def limited_means(
    model: Any,
    X: Any = None,
    y: Any = None,
    thresholds: ArrayLike | None = None,
    *,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Actual against expected per unit of exposure, with each row capped at a threshold.

    By default the thresholds run from the lower quartile of the claims to the largest.
    """
    study = Study.of(model, X, y, sample_weight)
    y = study.need_totals()
    limits = _thresholds(study) if thresholds is None else np.array(thresholds, float, ndmin=1)
    if limits.ndim != 1 or not limits.size or not (limits > -np.inf).all():
        raise ValueError(f"thresholds must be one or more amounts, not {thresholds!r}.")
    checks = (study.check(np.minimum(y, x), study.limited_mean(x), 0) for x in limits)
    with np.errstate(invalid="ignore"):
        table = pd.concat([study.table(check, study.whole) for check in checks])
    return table.set_axis(pd.Index(limits, name="threshold"))


def _thresholds(study: Study) -> Array:
    claims = study.y != 0
    if not claims.any():
        raise NotApplicable("There is no claim from which to choose thresholds.")
    y, weight = study.y[claims], study.rows.weights[claims]
    # Levels that no share of equal weights meets exactly, where rounding would decide.
    levels = np.array([0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 0.999]) - 1e-9
    return np.unique([*(weighted_quantile(y, weight, q) for q in levels), y.max()])


def _with_baseline(study: Study, segments: Segments, rival: Array | None) -> pd.DataFrame:
    table = study.table(study.of_mean, segments)
    if rival is not None:
        table["baseline"] = segments.sum(study.rows.weights * rival)[:-1] / table["exposure"]
    return table


def _is_mean(of: str) -> bool:
    if of not in ("mean", "variance"):
        raise ValueError(f"of must be 'mean' or 'variance', not {of!r}.")
    return of == "mean"
