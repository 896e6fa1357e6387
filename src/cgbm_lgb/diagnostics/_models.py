"""One model against others: its rounds, its scores, and the premiums that it would change."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.diagnostics._backtest import Backtest, NotApplicable, column, totals_of
from cgbm_lgb.diagnostics._evaluation import is_ours, parts, quote
from cgbm_lgb.diagnostics._evaluation.comparing import mean_and_error
from cgbm_lgb.diagnostics._rates import warn_of_rates
from cgbm_lgb.diagnostics._segments import Segments

SCORES = ("log_likelihood", "deviance", "crps")
_BANDS = (-0.2, -0.1, -0.05, 0.05, 0.1, 0.2)


def loss_changes(model: Any) -> pd.DataFrame:
    """The change in loss from each tree, and its running sum for each parameter.

    Parameters
    ----------
    model : fitted model
        A Pipeline or a search that ends in a model will do too.

    Returns
    -------
    DataFrame
        The model's ``history_``, with ``cumulative_train``, ``cumulative_validation``, and each
        parameter's ``n_trees`` and ``stopping_time``, the round of its last tree.
    """
    tables = []
    for prefix, part in parts(model).items():
        table = part.history_
        for name in ("train", "validation"):
            table[f"cumulative_{name}"] = table.groupby("parameter")[name].cumsum()
        table["n_trees"] = table["parameter"].map(part.n_trees_).astype("int64")
        # A round that found no split grew no tree, and changed no loss.
        grew = (table[["train", "validation"]].fillna(0) != 0).any(axis=1)
        kept = grew & (grew.groupby(table["parameter"]).cumsum() <= table["n_trees"])
        rounds = table["round"].where(kept, 0)
        table["stopping_time"] = rounds.groupby(table["parameter"]).transform("max")
        tables.append(table.assign(parameter=prefix + table["parameter"]))
    return pd.concat(tables, ignore_index=True)


def compare_models(
    models: Mapping[str, Any], X: Any = None, y: Any = None, *, sample_weight: Any = None
) -> pd.DataFrame:
    """The scores of several models on the same rows, with standard errors of their differences.

    The first model's exposure, weights and kind of deviance hold for all. The rows of one group
    count as one observation.

    Parameters
    ----------
    models : dict
        From a name to a fitted model or a predicted distribution. Any but the first may be the
        expected totals alone, and then has only a deviance.
    X : table
        The rows. With a predicted distribution, it may be left out.
    y : array-like
        The observed responses.
    sample_weight : array-like, optional
        Each row's weight.

    Returns
    -------
    DataFrame
        For each model: the mean ``log_likelihood``, ``deviance`` and ``crps``. Each has its
        ``_difference`` from the first model, and the ``_standard_error`` of that from paired rows.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> dist = cg.distributions.Poisson().distribution(mean=[0.5, 0.5, 2, 2])
    >>> table = cg.diagnostics.compare_models({"model": dist, "flat": [1, 1, 1, 1]}, y=[0, 1, 1, 2])
    >>> table["deviance"].round(3).to_dict()
    {'model': 0.5, 'flat': 0.693}
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError("models must be a dict from a name to a model, with at least one.")
    name, first = next(iter(models.items()))
    data = Backtest.of(first, X, y, sample_weight)
    return scores({**models, name: data}, data, X, y, sample_weight, SCORES)


def scores(
    models: Mapping[str, Any], data: Backtest, X: Any, y: Any, weight: Any, names: tuple[str, ...]
) -> pd.DataFrame:
    """Some of the scores, on the rows of a backtest."""
    per_row = [_per_row(data, model, X, y, weight, names) for model in models.values()]
    table = pd.DataFrame(index=pd.Index(models, name="model"))
    for name in names:
        weight = data.volume if name == "deviance" else data.rows.weights
        own = [each.get(name, np.full(len(weight), np.nan)) for each in per_row]
        with np.errstate(invalid="ignore"):
            table[name] = [np.average(values, weights=weight) for values in own]
            gaps = [mean_and_error(values - own[0], weight, data.groups) for values in own]
        table[[f"{name}_difference", f"{name}_standard_error"]] = gaps
    return table


def _per_row(
    data: Backtest, model: Any, X: Any, y: Any, sample_weight: Any, names: tuple[str, ...]
) -> dict[str, Array]:
    if not is_ours(model):
        return {"deviance": data.deviance(data.baseline_totals(model, X, y, sample_weight))}
    (other, rows), result = data.align(model, X, y, sample_weight), {}
    if "deviance" in names:
        result["deviance"] = data.deviance(other.mean[rows])
    if "crps" in names:
        result["crps"] = other.crps()[rows]
    # A probability and a density are on different scales, so no number is the right one.
    if "log_likelihood" in names and np.array_equal(data.has_mass, other.has_mass[rows]):
        result["log_likelihood"] = other.log_likelihood()[rows]
    return result


def premium_change(
    model: Any,
    X: Any,
    baseline: Any,
    by: Any = None,
    *,
    bands: ArrayLike = _BANDS,
    bins: int | None = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """The dislocation: how premiums move if the model replaces the baseline.

    Parameters
    ----------
    model : fitted model or PredictedDistribution
        Its expected totals are the proposed premiums.
    X : table
        The policies.
    baseline : model or array-like
        The current premiums: another model, or the total of each row.
    by : column label or array-like, optional
        A column of X, or each row's segment.
    bands : array-like, default (-0.2, -0.1, -0.05, 0.05, 0.1, 0.2)
        The rising edges of the bands of relative change.
    bins : int, optional
        The most segments. By default more than 15 ordered values form 10 bands of about equal
        exposure, and of more than 30 levels the smallest are pooled.
    sample_weight : array-like, optional
        Each row's weight.

    Returns
    -------
    DataFrame
        For each band of the change: ``rows``, ``exposure``, the ``current`` and ``proposed``
        premium per unit of exposure, and the relative ``change``. With ``by`` a row is a segment,
        and further columns have the share of its exposure in each band.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> dist = cg.distributions.Poisson().distribution(mean=[0.5, 0.5, 2, 2])
    >>> cg.diagnostics.premium_change(dist, None, [1, 1, 1, 1])["change"].to_dict()
    {'under -20%': -0.5, 'from +20%': 1.0}
    """
    given, dist, weight = quote(model, X, sample_weight)
    ours, kept = is_ours(baseline), (volume := weight * dist.exposure) > 0
    current = quote(baseline, X, sample_weight)[1].mean() if ours else totals_of(baseline, X, given)
    proposed = dist.mean()
    if by is not None:
        by = Segments.of(column(given, by)[kept], volume[kept]).pooled(bins)
    table = premium_table(proposed[kept], current[kept], weight[kept], volume[kept], by, bands)
    warn_of_rates(current, proposed, np.broadcast_to(dist.exposure, len(kept)), given)
    return table


@np.errstate(invalid="ignore")
def premium_table(
    proposed: Array,
    current: Array,
    weight: Array,
    volume: Array,
    by: Segments | None,
    bands: ArrayLike = _BANDS,
) -> pd.DataFrame:
    edges = np.array(bands, float, ndmin=1)
    if edges.ndim != 1 or not edges.size or not (np.diff(edges, prepend=-np.inf) > 0).all():
        raise ValueError(f"bands must be rising relative changes, such as 0.05, not {bands!r}.")
    if proposed.ndim > 1 or not (np.isfinite(proposed + current).all() and (current > 0).all()):
        raise NotApplicable(
            "A premium change needs one finite premium for each row, and a current one above 0."
        )
    labels = pd.Index(_band_names(edges))
    codes = np.searchsorted(edges, (proposed / current - 1).round(12), side="right")
    segments = Segments("change", codes, labels, labels, True, volume) if by is None else by
    units = segments.sum(volume)
    before, after = (segments.sum(weight * premium) / units for premium in (current, proposed))
    columns = {"current": before, "proposed": after, "change": after / before - 1}
    for code, label in enumerate(() if by is None else labels):
        columns[label] = segments.sum(volume * (codes == code)) / units
    return segments.table(columns)


def _band_names(edges: Array) -> list[str]:
    names = [f"{100 * edge:+g}%" for edge in edges]
    return [f"under {names[0]}", *(f"{a} to {b}" for a, b in pairwise(names)), f"from {names[-1]}"]
