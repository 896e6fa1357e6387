"""A single claim that is large enough to set prices, in a model without a cap."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from cgbm_lgb.diagnostics._apart import Apart, Book
from cgbm_lgb.diagnostics._scan import Flag
from cgbm_lgb.diagnostics._segments import text
from cgbm_lgb.pricing._totals import Compound

#: The least share of its peril's total for which a claim is named.
_SHARE = 0.05


def dominant_claims(book: Book, level: float) -> Iterator[tuple[Flag, str]]:
    """Each peril's largest claim, if the chance of so large a one in all rows is below a level."""
    uncapped = {name: own for name, own in book.perils.items() if _could_be_capped(own)}
    for name, own in uncapped.items():
        data, dist = own.total, own.total.ground_up
        assert own.frequency is not None
        assert isinstance(dist, Compound)
        counts, weights = own.frequency.y, data.rows.weights
        # Of several claims on one row, the largest is at least their average.
        sizes = data.y / np.maximum(counts, 1)
        row = int(np.lexsort((weights, counts, sizes))[-1])
        if not sizes[row] or (share := weights[row] * data.y[row] / (weights @ data.y)) < _SHARE:
            continue
        # The expected number of such claims, which bounds the chance of any.
        chance = float(dist.counts.mean() @ dist.amounts.sf(sizes[row]))
        if not chance < level / len(uncapped):
            continue
        totals = weights[row] * np.array([data.y[row], counts[row] * dist.amounts.mean()[row]])
        z = -float(special.ndtri(max(chance, 1e-300)))
        flag = Flag(None, "all", np.arange(len(sizes)) == row, totals[0], totals[1], z)
        yield flag, _in_words(name, counts[row], data.y[row], share)


def _could_be_capped(own: Apart) -> bool:
    """Under a deductible or a limit, which a note tells of, there can be no cap."""
    if own.estimator is None or own.frequency is None or own.total.note:
        return False
    summary = own.estimator.fit_summary_
    return "cap" in summary and summary["cap"] is None


def _in_words(peril: Any, count: float, amount: float, share: float) -> str:
    what = "One claim of" if count == 1 else f"One policy's {count:.0f} claims, of"
    whole = "all claims" if peril is None else f"the total of {peril}"
    verb = " is" if count == 1 else " together, are"
    return (
        f"{what} {text(amount, 4)}{verb} {share:.0%} of {whole}, and far beyond the fitted "
        "severity. In a fit, such a claim can multiply the prices of its segments. Give the "
        "FrequencySeverity a cap=, which spreads the excess over all policies."
    )
