"""One model against others: its rounds, its scores, and the premiums that it would change."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.diagnostics._backtest import Backtest, Source, column
from cgbm_lgb.diagnostics._evaluation import is_ours, lead_of, parts, quote
from cgbm_lgb.diagnostics._evaluation.comparing import mean_and_error
from cgbm_lgb.diagnostics._evaluation.premiums import totals_of
from cgbm_lgb.diagnostics._rates import warn_of_rates
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.pricing._means_only import NotApplicable
from cgbm_lgb.pricing._progress import shows_progress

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


@shows_progress
def compare_models(
    models: Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The scores of several models on the same rows, with standard errors of their differences.

    The exposure, weights and kind of deviance of the first fitted model hold for all. The rows of
    one group count as one observation.

    Parameters
    ----------
    models : dict
        From a name to a fitted model, a predicted distribution, a Tariff, or each row's premium.
        The last two have only a deviance.
    X : table
        The rows. With a predicted distribution, it may be left out.
    y : array-like
        The observed responses.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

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
    lead = lead_of(*models.values())
    data = Backtest.of(lead, Source(X, y, sample_weight, exposure, claims))
    backtests = {name: data if own is lead else data.beside(own) for name, own in models.items()}
    return scores(backtests, data, SCORES)


def scores(models: Mapping[str, Backtest], data: Backtest, names: tuple[str, ...]) -> pd.DataFrame:
    """Some of the scores of backtests on the same rows, with the weights and groups of ``data``."""
    first = next((own for own in (data, *models.values()) if not own.means_only), data)
    per_row = [_per_row(data, first, own, names) for own in models.values()]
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
    data: Backtest, first: Backtest, own: Backtest, names: tuple[str, ...]
) -> dict[str, Array]:
    result = {"deviance": data.deviance(own.mean)} if "deviance" in names else {}
    if own.means_only:
        return result
    if "crps" in names:
        result["crps"] = own.crps()
    # A probability and a density are on different scales, so no number is the right one.
    if "log_likelihood" in names and np.array_equal(first.has_mass, own.has_mass):
        result["log_likelihood"] = own.log_likelihood()
    return result


@shows_progress
def premium_change(
    model: Any,
    X: Any,
    baseline: Any,
    by: Any = None,
    *,
    bands: ArrayLike = _BANDS,
    bins: int | None = None,
    rebase: bool = False,
    sample_weight: Any = None,
    exposure: Any = None,
) -> pd.DataFrame:
    """The dislocation: how premiums move if the model replaces the baseline.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        The proposed premiums: a model's expected totals, or the total of each row.
    X : table
        The policies.
    baseline : model, Tariff or array-like
        The current premiums, in the same way.
    by : column label or array-like, optional
        A column of X, or each row's segment.
    bands : array-like, default (-0.2, -0.1, -0.05, 0.05, 0.1, 0.2)
        The rising edges of the bands of relative change.
    bins : int, optional
        The most segments. By default more than 15 ordered values form 10 bands of about equal
        exposure, and of more than 30 levels the smallest are pooled.
    rebase : bool, default False
        Scale the proposed premiums to the current total first, so that the table shows only how
        premiums move between policies. The factor is in ``attrs["rebased_by"]``.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.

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
    checks.FLAG.check("rebase", rebase)
    lead = lead_of(model, baseline)
    given, dist, weight = quote(lead, X, sample_weight, exposure)

    def premiums(own: Any, name: str) -> Array:
        if is_ours(own):
            return (dist if own is lead else quote(own, X, sample_weight)[1]).mean()
        return totals_of(own, X, given, name)

    proposed, current = premiums(model, "model"), premiums(baseline, "baseline")
    kept = (volume := weight * dist.exposure) > 0
    if by is not None:
        by = Segments.of(column(given, by)[kept], volume[kept]).pooled(bins)
    rows = proposed[kept], current[kept], weight[kept], volume[kept]
    table = premium_table(*rows, by, bands, rebase)
    other, own = (current, proposed) if lead is model else (proposed, current)
    warn_of_rates(other, own, np.broadcast_to(dist.exposure, len(kept)), given)
    return table


@np.errstate(invalid="ignore")
def premium_table(
    proposed: Array,
    current: Array,
    weight: Array,
    volume: Array,
    by: Segments | None,
    bands: ArrayLike = _BANDS,
    rebase: bool = False,
) -> pd.DataFrame:
    edges = np.array(bands, float, ndmin=1)
    if edges.ndim != 1 or not edges.size or not (np.diff(edges, prepend=-np.inf) > 0).all():
        raise ValueError(f"bands must be rising relative changes, such as 0.05, not {bands!r}.")
    if proposed.ndim > 1 or not (np.isfinite(proposed + current).all() and (current > 0).all()):
        raise NotApplicable(
            "A premium change needs one finite premium for each row, and a current one above 0."
        )
    factor = float(weight @ current / (weight @ proposed)) if rebase else 1.0
    labels, proposed = pd.Index(_band_names(edges)), factor * proposed
    codes = np.searchsorted(edges, (proposed / current - 1).round(12), side="right")
    segments = Segments("change", codes, labels, labels, True, volume) if by is None else by
    units = segments.sum(volume)
    before, after = (segments.sum(weight * premium) / units for premium in (current, proposed))
    columns = {"current": before, "proposed": after, "change": after / before - 1}
    for code, label in enumerate(() if by is None else labels):
        columns[label] = segments.sum(volume * (codes == code)) / units
    table = segments.table(columns)
    table.attrs["rebased_by"] = factor
    return table


def _band_names(edges: Array) -> list[str]:
    names = [f"{100 * edge:+g}%" for edge in edges]
    return [f"under {names[0]}", *(f"{a} to {b}" for a, b in pairwise(names)), f"from {names[-1]}"]
