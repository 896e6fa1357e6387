"""The panels that set the claims against the predictions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cgbm_lgb import diagnostics, plots
from cgbm_lgb._report.figures import Panel, try_panel
from cgbm_lgb._report.page import Page
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.diagnostics._backtest import Backtest, GivenAClaim
from cgbm_lgb.diagnostics._models import premium_table

#: The most rows for what takes an integral for each of them.
_SAMPLE = 25_000
_SCALED = ", with the baseline at the model's total"


def panel(title: str, name: str, data: Backtest, **arguments: Any) -> Panel:
    """The plot of the diagnostic of that name."""
    table = partial(getattr(diagnostics, name), data, **arguments)
    return try_panel(title, lambda ax: getattr(plots, name)(table(), ax))


def ranking(page: Page) -> Iterator[Panel]:
    baseline = page.level_baseline if page.has_baseline else None
    yield panel("Lift" + _SCALED * page.totals_differ, "lift", page.data, baseline=baseline)
    yield panel("Reliability", "reliability", page.data)
    for of in ("mean",) if page.data.means_only else ("mean", "variance"):
        yield try_panel(f"Concentration of the {of}", partial(_concentration, page, of))


def comparison(page: Page) -> Iterator[Panel]:
    """At the same total first: a loading for expenses would hide who pays more and who less."""
    rebase = page.totals_differ
    yield panel(
        "Double lift" + _SCALED * rebase, "double_lift", page.data, baseline=page.level_baseline
    )
    for by in [None, *page.shown_columns[: 2 + rebase]]:
        title = (
            "Premium change"
            + ("" if by is None else f" by {by}")
            + ", at the baseline's total" * rebase
        )
        yield try_panel(title, partial(_premium_change, page, by, rebase))
    if rebase:
        yield try_panel("Premium change, unscaled", partial(_premium_change, page, None, False))


def segments(page: Page) -> Iterator[Panel]:
    spread = [] if page.data.means_only else page.spread_columns
    for of, columns in (("mean", page.shown_columns), ("variance", spread)):
        for by in columns:
            yield panel(f"{of.title()} by {by}", "actual_vs_expected", page.data, by=by, of=of)


def shape(page: Page) -> Iterator[Panel]:
    yield panel("PIT histogram", "pit_histogram", page.data)
    yield panel("Quantile residuals", "quantile_residuals", page.data)
    data, note = _at_thresholds(page)
    yield panel(f"Rootogram{note}", "rootogram", data, bins=12)
    yield panel(f"Limited means{note}", "limited_means", data)
    for by in page.spread_columns or [None]:
        yield panel("Coverage" + ("" if by is None else f" by {by}"), "coverage", page.data, by=by)


def _at_thresholds(page: Page) -> tuple[Backtest, str]:
    """The rows for the figures that take many probabilities of each, and a note on them."""
    data, family = page.data, page.data.ground_up.family
    if 0 in family.atoms and data.rows.y.any():
        # Of mostly zeros, a sample would hold few claims.
        most = _SAMPLE // 10 if page.has_perils else _SAMPLE
        claims = data[page.shuffled[data.rows.y[page.shuffled] > 0][:most]]
        return GivenAClaim.among(claims), f", on {count_rows(len(claims.rows))} with a claim"
    # Counts have few thresholds, and quick probabilities.
    if family.discrete or len(data.rows) <= 4 * _SAMPLE:
        return data, ""
    return page.sample(4 * _SAMPLE), f", on {count_rows(4 * _SAMPLE)}"


def _concentration(page: Page, of: str, ax: Any) -> Any:
    plots.concentration_curve(diagnostics.concentration_curve(page.data, of=of), ax, "model")
    other = page.baseline
    if (
        page.has_baseline
        and np.isfinite(other.mean).all()
        and (of == "mean" or not other.means_only)
    ):
        # By the model's exposure and weights, which the baseline may not share.
        other = replace(other, rows=page.data.rows)
        plots.concentration_curve(diagnostics.concentration_curve(other, of=of), ax, "baseline")
    return ax


def _premium_change(page: Page, by: Any, rebase: bool, ax: Any) -> Any:
    data, by = page.data, None if by is None else page.data.by(by).pooled(None)
    premiums = data.ground_up.mean(), page.baseline.ground_up.mean()
    table = premium_table(*premiums, data.rows.weights, data.volume, by, rebase=rebase)
    return plots.premium_change(table, ax)
