"""The first screen: the totals, the ranking, the largest findings and the scores."""

from contextlib import suppress

import numpy as np
import pandas as pd

from cgbm_lgb._report import perils
from cgbm_lgb._report.figures import LEFT_OUT
from cgbm_lgb._report.formats import gini, numbers
from cgbm_lgb._report.page import Page, scaled
from cgbm_lgb._utils import status
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.diagnostics import _models
from cgbm_lgb.diagnostics._backtest import Backtest, Z
from cgbm_lgb.pricing._observed import PAYMENTS

_SCORES = {"log_likelihood": "Log-likelihood", "deviance": "Deviance", "crps": "CRPS"}
#: The most rows for the CRPS, which takes an integral for each of them.
_SAMPLE = 25_000
#: The most findings on the first screen.
_LEADING = 4


def facts(page: Page) -> dict[str, str]:
    data, rows = page.data, page.data.rows
    found = {"Family": data.ground_up.family.name} if not data.means_only else {}
    if page.has_perils:
        found = {"Perils": str(len(page.parts) // 2)}
    found["Rows"] = f"{len(rows):,}"
    if page.rows_left_out:
        found["Rows without exposure or weight"] = f"{page.rows_left_out:,}"
    weighted = "" if rows.weight is None else ", weighted"
    found[f"Exposure{weighted}"] = numbers(data.volume.sum())
    actual = rows.weights @ rows.y
    found[f"Actual total{weighted}"] = numbers(actual)
    with suppress(NotImplementedError):
        expected = rows.weights @ data.mean
        found[f"Expected total{weighted}"] = numbers(expected)
        if rows.y.ndim == 1 and not data.is_signed and 0 < expected < np.inf:
            found["Actual / expected"] = f"{actual / expected:.3f}"
    if own := gini(data):
        found["Gini"] = own
        if page.has_baseline:
            found["Baseline's Gini"] = gini(page.baseline, data) or "n/a"
    return found


def findings(page: Page) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The headings and messages of the largest findings, and those of the rest."""
    whole = [] if isinstance(page.findings, str) else page.findings
    found = [*((own.kind.capitalize(), own) for own in whole), *perils.findings(page)]
    # Rounded, so that the order of a sum's terms does not break a tie.
    found.sort(key=lambda pair: -np.float32(pair[1].amount))
    listed = [(name, own.message) for name, own in found]
    return listed[:_LEADING], listed[_LEADING:]


@status.step("scores")
def scores(page: Page) -> list[list[str]]:
    def row(name: str, data: Backtest, baseline: Backtest, note: str = "") -> list[list[str]]:
        if name != "deviance" and data.means_only and baseline.means_only:
            return []
        try:
            table = _models.scores({"baseline": baseline, "model": data}, data, (name,))
        except LEFT_OUT:
            return []
        return [[_SCORES[name] + note, *_verdict(table, name)]]

    both = page.data, page.baseline
    rows = row("log_likelihood", *both) + row("deviance", *both)
    if page.baseline.means_only and page.totals_differ and page.data.rows.y.any():
        # Current premiums carry expenses, for which any model of the claims would beat them.
        actual = float(page.data.rows.weights @ page.data.rows.y)
        model, baseline = (scaled(own, page.data, actual) for own in both)
        rows += row("deviance", model, baseline, ", both scaled to the actual total")
    # The masses at a limit, or several perils, make each row's integral tens of times as slow.
    most = _SAMPLE // 10 if page.data.note == PAYMENTS or page.has_perils else _SAMPLE
    if len(page.data.rows) <= most:
        return rows + row("crps", *both)
    sampled = page.sample(most), page.baseline[page.shuffled[:most]]
    return rows + row("crps", *sampled, f", on {count_rows(most)}")


def _verdict(table: pd.DataFrame, name: str) -> list[str]:
    """One score of the model and a baseline, and whether they differ by more than noise."""
    baseline, model = table[name]
    difference, error = table[[f"{name}_difference", f"{name}_standard_error"]].iloc[1]
    better = (difference > 0) == (name == "log_likelihood")
    verdict = "within noise"
    if abs(difference) > Z * error:
        verdict = "model is better" if better else "model is worse"
    elif np.isnan(error):
        verdict = "not comparable"
    figures = (model, 6), (baseline, 6), (difference, 3), (error, 2)
    return [*(numbers(*figure) for figure in figures), verdict]
