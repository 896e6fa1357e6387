"""Monitoring: what has changed from an old period to a new one, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils import status
from cgbm_lgb.diagnostics import _left_out
from cgbm_lgb.diagnostics._apart import Apart, Book
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.diagnostics._drift_steps import only_part, steps_between
from cgbm_lgb.diagnostics._drift_tests import Check, Grids, by_factor, checks_of, grids_of
from cgbm_lgb.diagnostics._factors import rating_factors
from cgbm_lgb.diagnostics._scan import SIGNIFICANCE
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.pricing._means_only import NotApplicable
from cgbm_lgb.pricing._progress import shows_progress

_COLUMNS = ["peril", "part", "factor", "change", "relative_change", "segment", "ratio", "p_value"]
_MOST_NAMED = 3

Row = dict[str, Any]


@shows_progress
def drift(
    model: Any,
    X: Any,
    y: Any = None,
    X_new: Any = None,
    y_new: Any = None,
    by: Any = None,
    *,
    significance: float = 0.05,
    sample_weight: Any = None,
    sample_weight_new: Any = None,
    exposure: Any = None,
    claims: Any = None,
    claims_new: Any = None,
) -> pd.DataFrame:
    """Set a new period beside the old: why the cost has changed, and whether the model still holds.

    Parameters
    ----------
    model : fitted model, Tariff, or a pair of arrays
        A pair holds the premiums of the old rows and of the new. A Pipeline or a search that ends
        in a model will do too.
    X, y : table, array-like
        The old period, such as the rows that the model was fitted to.
    X_new, y_new : table, array-like
        The new period, which the model has not learnt from.
    by : column label or list, optional
        The factors to test. By default the model's features and its own prediction.
    significance : float, default 0.05
        An upper bound on the probability of any verdict but ``"keep"`` if nothing has changed.
    sample_weight, sample_weight_new : array-like, optional
        Each row's weight.
    exposure : column label, optional
        For a pair of arrays. Without this, each row counts as 1.
    claims, claims_new : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y and y_new may be left out. By
        default ``claims`` holds those of both periods.

    Returns
    -------
    DataFrame
        The rows ``mix``, ``frequency`` and ``severity`` have their ``change`` in the cost per unit
        of exposure, which adds up to that of ``total``, and their ``relative_change``. Further rows
        are for each peril and each factor. A test has the ``ratio`` of actual to expected in the
        new period, for a factor that of its most deviant ``segment``, and a ``p_value``. Where that
        is significant, ``action`` is ``"recalibrate"`` or ``"refit"``, and else ``"keep"``. The
        action of ``total`` is the verdict. ``attrs`` has it as ``"verdict"``, in words as
        ``"message"``, and the ``"old_cost"`` and ``"new_cost"``.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> import pandas as pd
    >>> X = pd.DataFrame({"Region": ["East", "West"] * 300})
    >>> premiums = [1.0, 2.0] * 300
    >>> table = cg.diagnostics.drift((premiums, premiums), X, [1, 2] * 300, X, [2, 4] * 300)
    >>> table["change"].dropna().to_dict(), table.attrs["verdict"]
    ({'mix': 0.0, 'frequency': 1.5, 'severity': 0.0, 'total': 1.5}, 'recalibrate')
    """
    SIGNIFICANCE.check("significance", significance)
    if X_new is None:
        raise TypeError("Give both periods: drift(model, X, y, X_new, y_new).")
    is_pair = isinstance(model, tuple | list) and len(model) == 2
    if not (is_pair or hasattr(model, "predict")):
        raise TypeError(
            "model must be a fitted model or a Tariff, or a pair with the premiums of the old rows "
            "and of the new."
        )
    before, after = model if is_pair else (model, model)
    claims_new = claims if claims_new is None and y_new is None else claims_new
    old_rows = Source(X, y, sample_weight, exposure, claims)
    new_rows = Source(X_new, y_new, sample_weight_new, exposure, claims_new)
    with frames.located("the old period"):
        old = Book.of(before, old_rows)
    with frames.located("the new period"):
        new = Book.of(after, new_rows)
    table = drift_table(old, new, by, significance)
    accounts = _left_out.reconcile(before, old_rows), _left_out.reconcile(after, new_rows)
    if note := _left_out.of_periods(*accounts, claims is not None and claims is claims_new):
        table.attrs["message"] += f" {note}"
    return table


@status.step("testing for drift")
def drift_table(before: Book, after: Book, by: Any, significance: float) -> pd.DataFrame:
    old, new = before.perils, after.perils
    if None not in {*old, *new} and (alone := [k for k in old | new if (k in old) != (k in new)]):
        raise NotApplicable(
            f"Only one of the periods has any exposure to {alone[0]!r}. Check the other perils one "
            "by one, as model[name]."
        )
    kinds = [{k: own.total.ground_up.family.discrete for k, own in p.items()} for p in (old, new)]
    if kinds[0] != kinds[1]:
        raise ValueError("The two periods have different kinds of y. Give both in the same form.")
    volumes = before.whole.volume.sum(), after.whole.volume.sum()
    steps = {peril: steps_between(old[peril], new[peril], *volumes) for peril in new}
    grids = grids_of(_columns(after.whole, by))
    checks = {
        peril: _named(checks_of(new[peril], old[peril], grids), new[peril])
        for peril in status.counted(new, "peril")
    }
    whole = {name: sum(own[name] for own in steps.values()) for name in next(iter(steps.values()))}
    rows = [] if None in new else list(_split(None, whole, [*checks.values()]))
    for peril in new:
        rows += _split(peril, steps[peril], [checks[peril]])
    rows += _factors(checks, grids)
    table = pd.DataFrame(rows, [_name(row) for row in rows], _COLUMNS, dtype=object)
    table = table.astype(dict.fromkeys(["change", "relative_change", "ratio", "p_value"], float))
    table["action"] = _actions(table, significance)
    verdict = next(
        (action for action in ("refit", "recalibrate") if action in set(table["action"])), "keep"
    )
    costs = {"old_cost": whole["old"], "new_cost": whole["total"]}
    table.attrs = {"verdict": verdict, "message": _message(table, verdict), **costs}
    table.loc["total", "action"] = verdict
    return table.drop(columns="peril") if None in new else table


def _named(checks: dict[str, Check], own: Apart) -> dict[str, Check]:
    """A response that is a frequency or a severity alone is checked under that name too."""
    part = only_part(own.total)
    return checks if part is None else checks | {part: checks["total"]}


def _split(
    peril: Any, steps: dict[str, float], checks: Sequence[Mapping[str, Check]]
) -> Iterator[Row]:
    """A row for each step, with a test of its level over the perils that these checks are of."""
    names = list(steps)
    for previous, part in zip([*names[:-2], "old"], names[1:], strict=True):
        start, end = steps[previous], steps[part]
        row = {"peril": peril, "part": part, "factor": None, "change": end - start}
        row["relative_change"] = end / start - 1 if start else np.nan
        if sums := [own[part].overall for own in checks if part in own]:
            row |= sum(sums[1:], sums[0]).level()._asdict()
        yield row


def _columns(data: Backtest, by: Any) -> dict[Any, Segments]:
    if by is not None:
        return {
            own.name: own for own in map(data.by, by if isinstance(by, list | pd.Index) else [by])
        }
    columns = {label: data.by(label) for label in data.features or rating_factors(data)}
    return columns | {data.by_mean.name: data.by_mean}


def _factors(checks: Mapping[Any, Mapping[str, Check]], grids: Grids) -> list[Row]:
    """A total is tested only where its two parts cannot be. Perils are also tested together."""
    rows = []
    for part in sorted({name for own in checks.values() for name in own} - {"total"}) or ["total"]:
        having = {peril: own[part] for peril, own in checks.items() if part in own}
        *each, together = by_factor(list(having.values()), grids)
        found = dict(zip(having, each, strict=True)) | {None: together}
        rows += [
            {"peril": peril, "part": part, "factor": label, **outcome._asdict()}
            for peril, outcomes in found.items()
            for label, outcome in outcomes.items()
        ]
    return sorted(rows, key=lambda row: row["p_value"])


def _name(row: Row) -> str:
    peril = "" if row["peril"] is None else f"{row['peril']}: "
    return peril + row["part"] + ("" if row["factor"] is None else f" by {row['factor']}")


def _actions(table: pd.DataFrame, significance: float) -> pd.Series:
    """Levels and factors, of the whole and by peril, get equal shares of the significance."""
    p_values, of_factor = table["p_value"], table["factor"].notna()
    kinds = p_values.groupby([of_factor, table["peril"].notna()])
    significant = p_values * kinds.transform("count") < significance / kinds.ngroups
    actions = of_factor.map({True: "refit", False: "recalibrate"}).where(significant, "keep")
    return actions.where(p_values.notna(), "")


def _message(table: pd.DataFrame, verdict: str) -> str:
    if verdict == "keep":
        return (
            f"Keep the model. Actual over expected is {table.loc['total', 'ratio']:.3f}, and "
            "nothing is off by more than the noise of the claims and of the fit."
        )
    found = table[table["action"] == verdict]
    if verdict == "refit":
        name, worst = next(found.iterrows())
        others = ", ".join(found.index[1 : 1 + _MOST_NAMED])
        also = f" It also shows in {others}." if others else ""
        return (
            f"Recalibrating is not enough, so refit. The clearest change is in {name}: once the "
            f"level is put right, actual over expected is {worst['ratio']:.2f} for "
            f"{worst['factor']} {worst['segment']}.{also}"
        )
    found = found.drop("total", errors="ignore") if len(found) > 1 else found
    levels = ", ".join(f"{ratio:.3f} for {name}" for name, ratio in found["ratio"].items())
    return (
        f"Recalibrating is enough. Actual over expected is {levels}, and no factor shows a change "
        "beyond that."
    )
