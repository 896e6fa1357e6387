"""Whether the predicted means and variances rank the rows, and are at the right level."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize

from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.distributions._base import weighted_quantile
from cgbm_lgb.pricing._means_only import NotApplicable
from cgbm_lgb.pricing._progress import shows_progress


@shows_progress
def concentration_curve(
    model: Any,
    X: Any = None,
    y: Any = None,
    of: str = "mean",
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The cumulative share of the response against that of the exposure.

    Rows are sorted by the predicted mean per unit of exposure, and ties are pooled.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution or an array, it may be left out.
    y : array-like
        The observed responses.
    of : {"mean", "variance"}, default "mean"
        With ``"variance"``, rows are sorted by the predicted variance, and the share is of the
        squared residuals.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        The points of the curve, from the origin: the ``predicted`` value, and the shares of the
        ``exposure`` and of the response (``share``) up to it.

    References
    ----------
    Denuit, Sznajder and Trufin (2019). Model selection based on Lorenz and concentration curves,
    Gini indices and convex order. Insurance: Mathematics and Economics 89, 128-139.
    """
    data = Backtest.of(model, Source(X, y, sample_weight, exposure, claims))
    if _is_mean(of):
        amounts, segments = data.y, data.by_mean
    else:
        amounts, segments = (data.y - data.expected) ** 2, data.by_variance
    if amounts.min() < 0 or not amounts.any():
        raise NotApplicable("A concentration curve needs a y that is never below 0, nor always 0.")
    table = pd.DataFrame({"predicted": np.r_[np.nan, segments.first]})
    for name, values in (("exposure", data.volume), ("share", data.rows.weights * amounts)):
        totals = np.r_[0, segments.sum(values)[:-1].cumsum()]
        table[name] = totals / totals[-1]
    table.attrs["of"] = of
    return table


@shows_progress
def gini(
    model: Any,
    X: Any = None,
    y: Any = None,
    of: str = "mean",
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> float:
    """The Gini index: one minus twice the area under the concentration curve.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution or an array, it may be left out.
    y : array-like
        The observed responses.
    of : {"mean", "variance"}, default "mean"
        With ``"variance"``, rows are sorted by the predicted variance, and the share is of the
        squared residuals.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    float
        Higher means a better ranking. It is not normalised by that of a perfect one.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> dist = cg.distributions.Poisson().distribution(mean=[0.5, 0.5, 2, 2])
    >>> cg.diagnostics.gini(dist, [0, 1, 1, 2])
    0.25
    """
    return gini_of(
        concentration_curve(
            model, X, y, of, sample_weight=sample_weight, exposure=exposure, claims=claims
        )
    )


def gini_of(curve: pd.DataFrame) -> float:
    return float(1 - 2 * np.trapezoid(curve["share"].to_numpy(), curve["exposure"].to_numpy()))


@shows_progress
def actual_vs_expected(
    model: Any,
    X: Any = None,
    y: Any = None,
    by: Any = None,
    of: str = "mean",
    *,
    bins: int | None = None,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The actual and the expected response in each segment.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution or an array, it may be left out.
    y : array-like
        The observed responses.
    by : column label or array-like, optional
        A column of X, or each row's segment. By default all rows form one segment.
    of : {"mean", "variance"}, default "mean"
        With ``"variance"``, it compares the squared residuals with the predicted variance.
    bins : int, optional
        The most segments. By default more than 15 ordered values form 10 bands of about equal
        exposure, and of more than 30 levels the smallest are pooled.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        For each segment: ``rows``, ``exposure``, ``actual`` and ``expected`` per unit of exposure,
        their ``ratio``, and a 95% band around ``actual`` from ``lower`` to ``upper``.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> dist = cg.distributions.Poisson().distribution(mean=[0.5, 0.5, 2, 2])
    >>> table = cg.diagnostics.actual_vs_expected(dist, [0, 1, 1, 2], by=list("aabb"))
    >>> table["ratio"].to_dict()
    {'a': 1.0, 'b': 0.75}
    """
    data = Backtest.of(model, Source(X, y, sample_weight, exposure, claims))
    comparison = data.mean_comparison if _is_mean(of) else data.variance_comparison
    table = data.table(comparison, data.overall if by is None else data.by(by).pooled(bins))
    table.attrs["of"] = of
    return table


@shows_progress
def lift(
    model: Any,
    X: Any = None,
    y: Any = None,
    baseline: Any = None,
    *,
    bins: int = 10,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """Actual against expected in bands of the predicted mean.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution or an array, it may be left out.
    y : array-like
        The observed responses.
    baseline : model, Tariff or array-like, optional
        Another model, or the expected total of each row.
    bins : int, default 10
        The most bands. They have about equal exposure.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        The columns of ``actual_vs_expected`` for each band, and the mean of any ``baseline``.
    """
    data = Backtest.of(model, Source(X, y, sample_weight, exposure, claims), baseline)
    totals = None if baseline is None else data.beside(baseline).expected
    return _with_baseline(data, data.by_mean.pooled(bins), totals)


@shows_progress
def double_lift(
    model: Any,
    X: Any = None,
    y: Any = None,
    baseline: Any = None,
    *,
    bins: int = 10,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """Actual against two models, in bands of the ratio of their predictions.

    The actual values follow the better model. If either prediction is not always above 0, the bands
    are of their difference per unit of exposure.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows.
    y : array-like
        The observed responses.
    baseline : model, Tariff or array-like
        Another model, or the expected total of each row.
    bins : int, default 10
        The most bands. They have about equal exposure.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        The columns of ``actual_vs_expected`` for each band, and the mean of the ``baseline``.
    """
    data = Backtest.of(model, Source(X, y, sample_weight, exposure, claims), baseline)
    totals = data.beside(baseline).expected
    if min(totals.min(), data.expected.min()) > 0:
        segments = data.split(data.expected / totals, "model / baseline")
    else:
        segments = data.split((data.expected - totals) / data.rows.units, "model - baseline")
    return _with_baseline(data, segments.pooled(bins), totals)


@shows_progress
def reliability(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    bins: int = 20,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The table of a reliability diagram, which checks that the mean is calibrated.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution or an array, it may be left out.
    y : array-like
        The observed responses.
    bins : int, default 20
        The most bands. They have about equal exposure.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        The columns of ``lift``, and the ``isotonic`` regression of actual on expected across the
        bands.
    """
    table = lift(
        model, X, y, bins=bins, sample_weight=sample_weight, exposure=exposure, claims=claims
    )
    table["isotonic"] = optimize.isotonic_regression(table["actual"], weights=table["exposure"]).x
    return table


@shows_progress
def limited_means(
    model: Any,
    X: Any = None,
    y: Any = None,
    thresholds: ArrayLike | None = None,
    *,
    sample_weight: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """Actual against expected limited means, with each row's total capped at a threshold.

    Parameters
    ----------
    model : fitted model or PredictedDistribution
        A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution, it may be left out.
    y : array-like
        The observed responses.
    thresholds : float or array-like, optional
        By default they run from the lower quartile of the claims to the largest claim.
    sample_weight : array-like, optional
        Each row's weight.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        The columns of ``actual_vs_expected`` for each threshold.
    """
    data = Backtest.of(model, Source(X, y, sample_weight, claims=claims))
    y = data.require_totals()
    limits = _thresholds(data) if thresholds is None else np.array(thresholds, float, ndmin=1)
    if limits.ndim != 1 or not limits.size or not (limits > -np.inf).all():
        raise ValueError(f"thresholds must be one or more amounts, not {thresholds!r}.")
    each = status.counted(limits, "threshold")
    comparisons = (data.compare(np.minimum(y, x), data.limited_mean(x), 0) for x in each)
    with np.errstate(invalid="ignore"):
        table = pd.concat([data.table(comparison, data.overall) for comparison in comparisons])
    return table.set_axis(pd.Index(limits, name="threshold"))


def _thresholds(data: Backtest) -> Array:
    claims = data.y != 0
    if not claims.any():
        raise NotApplicable("There is no claim from which to choose thresholds.")
    y, weight = data.y[claims], data.rows.weights[claims]
    # Levels that no share of equal weights meets exactly, where rounding would decide.
    levels = np.array([0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 0.999]) - 1e-9
    return np.unique([*(weighted_quantile(y, weight, q) for q in levels), y.max()])


def _with_baseline(data: Backtest, segments: Segments, totals: Array | None) -> pd.DataFrame:
    table = data.table(data.mean_comparison, segments)
    if totals is not None:
        table["baseline"] = segments.sum(data.rows.weights * totals)[:-1] / table["exposure"]
    return table


def _is_mean(of: str) -> bool:
    if of not in ("mean", "variance"):
        raise ValueError(f"of must be 'mean' or 'variance', not {of!r}.")
    return of == "mean"
