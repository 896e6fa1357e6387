"""What each protected group pays, whether that matches its claims, and through which features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.diagnostics._factors import rating_factors
from cgbm_lgb.diagnostics._proxies import proxies
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.pricing._means_only import NotApplicable
from cgbm_lgb.pricing._progress import shows_progress

#: A group's row names so many proxies, of those with at least this association.
_NAMED, _WEAKEST = 3, 0.1
_PRICE_BANDS = 5
#: A calibration slope is sought within this distance of 1.
_REACH = 20.0


@shows_progress
def fairness(
    model: Any,
    X: Any,
    y: Any = None,
    protected: Any = None,
    show: str = "groups",
    *,
    bins: int | None = None,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """Price, actual over expected and calibration by protected group, and the group's proxies.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows.
    y : array-like
        The observed responses.
    protected : column label, list of them, or array-like
        Such as ``"Gender"``, or each row's group. It need not be a feature. Of several columns,
        each combination is a group.
    show : {"groups", "calibration", "proxies"}, default "groups"
        Which table to return.
    bins : int, optional
        The most groups from one column. By default more than 15 ordered values form 10 bands of
        about equal exposure, and of more than 30 levels the smallest are pooled.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        ``"groups"`` has, for each group: the ``price`` per unit of exposure, and that over the
        portfolio's as ``relative_price``; ``actual`` with a 95% band from ``lower`` to ``upper``;
        their ``ratio`` and its ``standard_error``; the ``calibration_slope`` and its
        ``slope_standard_error``; and the leading ``proxies``, as text.

        ``"calibration"`` has actual against expected, by group and band of the price.

        ``"proxies"`` has, by feature and group, their ``association`` from 0 to 1, and the
        ``price_effect``: by what share that feature raises the group's price above the average.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> table = cg.diagnostics.fairness([1, 1, 2, 2], None, [1, 2, 1, 2], list("ffmm"))
    >>> table["ratio"].to_dict()
    {'f': 1.5, 'm': 0.75}
    """
    checks.one_of("groups", "calibration", "proxies").check("show", show)
    if protected is None:
        raise TypeError("Name the protected column, as in fairness(model, X, y, 'Gender').")
    data = Backtest.of(model, Source(X, y, sample_weight, exposure, claims))
    if data.expected.min() <= 0:
        raise NotApplicable("To compare groups, every row with an exposure needs a price above 0.")
    columns = protected if _are_labels(protected, data) else [protected]
    groups = _joint([data.by(own).pooled(bins) for own in columns])
    if show == "calibration":
        return _calibration(data, groups)
    named = [own for own in columns if isinstance(own, Label)] + [groups.name]
    others = [label for label in data.features or rating_factors(data) if label not in named]
    # What a model does not read has no effect of its own. An array may have read anything.
    direct = not data.features or any(label in data.features for label in named)
    found = proxies(data, groups, others, direct)
    return found if show == "proxies" else _by_group(data, groups, found)


def _are_labels(protected: Any, data: Backtest) -> bool:
    """Whether this is a list of columns, and not each row's group."""
    return isinstance(protected, list | tuple) and 0 < len(protected) != len(data.given)


def _joint(columns: Sequence[Segments]) -> Segments:
    if len(columns) == 1:
        return columns[0]
    found, codes = np.unique([own.codes for own in columns], axis=1, return_inverse=True)
    labels = pd.Index(
        ", ".join(own.span(code, code + 1) for own, code in zip(columns, group, strict=True))
        for group in found.T
    )
    name = ", ".join(str(own.name) for own in columns)
    return Segments(name, codes, labels, labels, False, columns[0].volume)


def _by_group(data: Backtest, groups: Segments, found: pd.DataFrame) -> pd.DataFrame:
    comparison, present = data.mean_comparison, np.unique(groups.codes)
    table = data.table(comparison, groups).rename(columns={"expected": "price"})
    table["relative_price"] = table["price"] * data.volume.sum() / comparison.expected.sum()
    table["standard_error"] = (
        comparison.errors(groups)[present] / table["exposure"] / table["price"]
    )
    slopes = [_slope(data, groups.codes == code) for code in present]
    table[["calibration_slope", "slope_standard_error"]] = slopes
    clear = found[found["association"] >= _WEAKEST].drop(groups.name, level=0, errors="ignore")
    names: dict[str, list[str]] = {group: [] for group in table.index}
    for (feature, group), own in clear.sort_values("association", ascending=False).iterrows():
        names[group].append(f"{feature} ({own['price_effect']:+z.1%})")
    table["proxies"] = [", ".join(names[group][:_NAMED]) for group in table.index]
    first = ["rows", "exposure", "price", "relative_price", "actual", "lower", "upper", "ratio"]
    return table[[*first, *table.columns.drop(first)]]


def _slope(data: Backtest, rows: Mask) -> tuple[float, float]:
    """The slope of a quasi-Poisson regression on the log of the price, and its robust error."""
    actual, expected, squares, variances = (values[rows] for values in data.mean_comparison)
    x = np.log(expected / data.volume[rows])
    if np.ptp(x) < 1e-9 or actual.sum() <= 0:
        return np.nan, np.nan

    def shares(tilt: float) -> Array:
        return special.softmax(np.log(expected) + tilt * x)

    def gap(tilt: float) -> float:
        return float(shares(tilt) @ x - actual @ x / actual.sum())

    if gap(-_REACH) * gap(_REACH) >= 0:
        return np.nan, np.nan
    own = shares(tilt := optimize.brentq(gap, -_REACH, _REACH))
    leverage = (x - own @ x) ** 2
    noise = np.sqrt(max(leverage @ squares, leverage @ variances))
    return 1 + tilt, noise / (actual.sum() * own @ leverage)


def _calibration(data: Backtest, groups: Segments) -> pd.DataFrame:
    """All groups have the same bands, so that like prices are compared."""
    bands, tables = replace(data.by_mean.pooled(_PRICE_BANDS), name="price"), {}
    for code in np.unique(groups.codes):
        # The other groups' rows go to the segment for missing values, which no price has.
        own = replace(bands, codes=np.where(groups.codes == code, bands.codes, len(bands)))
        table = data.table(data.mean_comparison, own)
        tables[groups.span(code, code + 1)] = table.drop("(missing)", errors="ignore")
    return pd.concat(tables, names=[groups.name])
