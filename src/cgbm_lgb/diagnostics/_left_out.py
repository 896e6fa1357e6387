"""The claims that a check leaves out, although they are of the time that it covers."""

from typing import Any

import pandas as pd

from cgbm_lgb._estimator.pipelines import unwrap
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.diagnostics._backtest import Source
from cgbm_lgb.pricing._claims.counting import COUNTED, NEGATIVE, NIL, TOTAL
from cgbm_lgb.pricing._discrimination_free import DiscriminationFree

_PLACED, _OTHER_TIME = [COUNTED, NIL, NEGATIVE], "before or after all periods"
_SUMS = ["rows", "claims", "amount"]


def reconcile(model: Any, source: Source) -> pd.DataFrame | None:
    """What became of the rows of any table of claims."""
    if source.claims is None:
        return None
    estimator: Any
    estimator, X = unwrap(model, source.X)
    if isinstance(estimator, DiscriminationFree):
        averaged = estimator.model_
        estimator, X = averaged.estimator, next(averaged.groups.variants(averaged.frame(X)))
    with collected():  # The backtest has warned of the same rows.
        return estimator.reconcile(X, source.y, claims=source.claims)


def of_rows(table: pd.DataFrame | None, of_fit: pd.DataFrame | None) -> str:
    """A sentence, or "". Beside held-out rows, the claims of the training rows are no loss."""
    if table is None:
        return ""
    placed, lost = _sums(table)
    if of_fit is not None and ((_sums(of_fit)[0] - lost).abs() < 0.5).all():
        return ""
    return _in_words({"the period checked": (placed, lost)})


def of_periods(old: pd.DataFrame | None, new: pd.DataFrame | None, shared: bool) -> str:
    """The same for two periods. ``shared`` says that one table holds the claims of both."""
    tables = {"the new period": new, "the old period": old}
    sums = {name: _sums(table) for name, table in tables.items() if table is not None}
    if shared and not any(_total(table)["rows"][_OTHER_TIME] for table in tables.values()):
        # No date tells the periods apart, so each takes the other's claims for lost.
        (placed, lost), (elsewhere, _) = sums.values()
        if lost["rows"] >= elsewhere["rows"]:
            sums = {"both periods": (placed + elsewhere, lost - elsewhere)}
    return _in_words(sums)


def _total(table: Any) -> pd.DataFrame:
    """The lines of all perils together."""
    return table.loc[TOTAL] if table.index.nlevels > 1 else table


def _sums(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Of the claims that found a row, and of those of the same time that did not."""
    lines = _total(table)[_SUMS]
    return lines.loc[_PLACED].sum(), lines.drop([*_PLACED, _OTHER_TIME, TOTAL]).sum()


def _in_words(sums: dict[str, tuple[pd.Series, pd.Series]]) -> str:
    found = []
    for name, (placed, lost) in sums.items():
        if lost["claims"] and lost["amount"] > 0:
            share = lost["amount"] / (lost["amount"] + max(placed["amount"], 0))
            count = f"{lost['claims']:,.0f} claim{'s' * int(lost['claims'] != 1)}"
            found.append(f"{count} for {lost['amount']:,.0f}, {share:.1%} of the amount in {name}")
    if not found:
        return ""
    return (
        f"Left out, as no policy row covers them: {'; '.join(found)}. That is right if these "
        "policies are only a part of the book. Otherwise the actual claims are understated, or "
        "rows of policies are missing."
    )
