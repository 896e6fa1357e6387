"""From payments and recoveries to claims, with an account of every row and every amount."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, rounding
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.pricing._claims import periods
from cgbm_lgb.pricing._claims.linking import Linked

COUNTED, NIL, NEGATIVE, TOTAL = "counted", "nil", "negative", "total"
NO_COVER = "without cover"
_UNPLACED = {
    periods.NO_POLICY: "without a policy",
    periods.NO_PERIOD: "outside the policy's periods",
    periods.OTHER_TIME: "before or after all periods",
    periods.VALIDATION: "in the validation rows",
}
#: The lines of a reconciliation. Each row of the claims is in exactly one, and in the total.
LINES = (COUNTED, NIL, NEGATIVE, *_UNPLACED.values(), NO_COVER, TOTAL)
_COLUMNS = {
    "rows": "int64",
    "claims": "int64",
    **dict.fromkeys(["payments", "recoveries", "amount"], "float64"),
}
_CHECK = "If that is not meant, check key=, date= and period=."
#: Payments and recoveries that cancel to within this share of them leave nothing.
_CANCELLED = 1e-9
#: A larger share of a peril's claims without cover points to a wrong column of exposure.
_MOST_WITHOUT_COVER = 0.25


class Counted(NamedTuple):
    """The claims that a fit learns from."""

    #: For each: its first row in the table, its row of X, and its net amount.
    first: IntArray
    owner: IntArray
    amounts: Array
    #: The row of X of each claim that was left out as nil, negative or without cover.
    left_out: IntArray
    reconciliation: pd.DataFrame
    #: The line of each row of the table, as a position in ``LINES``.
    lines: IntArray


def count(linked: Linked, owner: IntArray, keep_nil: bool, uncovered: Mask | None) -> Counted:
    """Net each claim's rows. ``keep_nil`` says that the severity has a mass at 0.

    The claims of the rows of X that are ``uncovered`` are left out.
    """
    values = frames.numbers(linked.amounts, "The amount of a claim")
    unknown, placed = ~np.isfinite(values), owner >= 0
    frames.refuse_rows(unknown & placed, linked.amounts, "The amount of a claim is NaN or infinite")
    values = rounding.without_residues(np.where(unknown, 0.0, values))
    paid, recovered = values.clip(0), values.clip(None, 0)
    if linked.claim is None:
        claim, is_claim = np.arange(len(values)), values >= 0
        # Nothing says which claim a recovery is for, so all those of its row of X share it.
        group = np.where(placed, owner, owner.max(initial=0) + 1 + claim)
    else:
        claim = group = pd.factorize(linked.claim)[0]
        is_claim = ~pd.Index(claim).duplicated()
    gross, back = np.bincount(group, paid)[group], np.bincount(group, recovered)[group]
    net = np.where(np.abs(gross + back) <= _CANCELLED * gross, 0.0, gross + back)
    share = np.divide(net, gross, out=np.zeros(len(net)), where=gross > 0)
    amounts = net if linked.claim is not None else np.where(back < 0, paid * share, paid)

    nil = (net == 0) | ((values == 0) & (linked.claim is None))
    line = np.select(
        [owner == reason for reason in _UNPLACED] + [nil, net < 0],
        [
            LINES.index(name)
            for name in (*_UNPLACED.values(), COUNTED if keep_nil else NIL, NEGATIVE)
        ],
        LINES.index(COUNTED),
    )
    if uncovered is not None:
        lost = (line == LINES.index(COUNTED)) & np.isin(owner, np.flatnonzero(uncovered))
        line[lost] = LINES.index(NO_COVER)
    kept = is_claim & (line == LINES.index(COUNTED))
    table = _table(line, is_claim, paid, recovered)
    left_out = owner[is_claim & placed & ~kept]
    return Counted(np.flatnonzero(kept), owner[kept], amounts[kept].clip(0), left_out, table, line)


def of_totals(counts: Array, totals: Array, nil: Any) -> pd.DataFrame:
    """The reconciliation of some rows that each hold a number of claims and their total."""
    line = np.where(nil, LINES.index(NIL), LINES.index(COUNTED))[counts > 0]
    return _table(line, counts[counts > 0], totals[counts > 0], np.zeros(len(line)))


def _table(line: IntArray, claims: Any, paid: Array, recovered: Array) -> pd.DataFrame:
    weights = None, claims, paid, recovered, paid + recovered
    sums = np.transpose([np.bincount(line, own, len(LINES) - 1) for own in weights])
    return from_entry([*sums, sums.sum(axis=0)])


def to_entry(reconciliation: pd.DataFrame) -> list[list[float]]:
    """Only an optional cover has claims without cover, so that line is written only if used."""
    written = (reconciliation.index != NO_COVER) | (reconciliation["rows"] > 0)
    return reconciliation[written].to_numpy(float).tolist()


def from_entry(rows: Iterable[Any]) -> pd.DataFrame:
    values, index = np.array(rows, float), pd.Index(LINES, name="line")
    written = index if len(values) == len(LINES) else index.drop(NO_COVER)
    table = pd.DataFrame(values, written, list(_COLUMNS))
    return table.reindex(index, fill_value=0.0).astype(_COLUMNS)


def check_cover(reconciliation: pd.DataFrame) -> None:
    """Refuse to set a price from claims of which many lie on rows without the cover."""
    lost, kept = reconciliation["claims"][[NO_COVER, COUNTED]]
    if lost > _MOST_WITHOUT_COVER * (lost + kept):
        raise ValueError(
            f"{lost:,} of {lost + kept:,} claims are on rows of X where this peril's exposure is "
            "zero. That is too many to leave out. Correct that column, or remove those claims."
        )


def warn_of_losses(reconciliation: pd.DataFrame) -> None:
    """Tell of claims that a fit leaves out, unless they are nil, or of another time or table."""
    table = reconciliation[reconciliation["rows"] > 0]
    names = [_UNPLACED[periods.NO_POLICY], _UNPLACED[periods.NO_PERIOD], NEGATIVE, NO_COVER]
    if len(lost := table[table.index.isin(names)]):
        lines = [f"{own.Index} ({own.rows:,} for {own.amount:,.2f})" for own in lost.itertuples()]
        advice = [_CHECK] * (lost.index[0] != NO_COVER)
        advice += ["Without cover, a row's exposure to the peril is 0."] * (NO_COVER in lost.index)
        warn(
            f"Of {table['rows'][TOTAL]:,} rows of claims for {table['amount'][TOTAL]:,.2f}, these "
            f"are left out: {', '.join(lines)}. {' '.join(advice)} reconciliation_ accounts for "
            "all rows, and reconcile(X, claims=claims, by='claim') gives the line of each."
        )


def warn_if_none_is_placed(linked: Linked) -> None:
    """Rows to be scored are often a part of the book, so only a complete miss is told."""
    if linked.owner is not None and len(linked.owner) and (linked.owner < 0).all():
        warn(f"None of the {len(linked.owner):,} rows of claims belongs to a row of X. {_CHECK}")


def warn_of_payments(linked: Linked, policies: pd.DataFrame, peril: Any = None) -> None:
    """Tell of a column that looks like the number of a claim with several rows."""
    if linked.claim is not None or linked.owner is None:
        return
    table, owner = linked.table[linked.owner >= 0], linked.owner[linked.owner >= 0]
    by = {"row": owner} | ({"peril": table[peril].array} if peril in table.columns else {})
    for label, values in table.items():
        if label in policies.columns or label in linked.reserved or values.dtype.kind in "Mb":
            continue
        try:
            codes = pd.factorize(values)[0]
        except TypeError:  # Lists, for example, which are no numbers of claims.
            continue
        rows = pd.DataFrame(by | {"value": codes})[codes >= 0]
        again, strays = rows.duplicated(), rows.drop_duplicates(["row", "value"])["value"]
        if again.any() and 10 * strays.duplicated().sum() <= again.sum() and len(strays) > 10:
            warn(
                f"{label!r} looks like the number of a claim, and {again.sum():,} rows of claims "
                f"repeat it. Each row counts as a claim. To add them up, give claim_id={label!r}."
            )
            return
