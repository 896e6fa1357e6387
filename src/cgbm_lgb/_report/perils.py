"""Frequency and severity apart, for each peril."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cgbm_lgb._report.checks import panel
from cgbm_lgb._report.figures import LEFT_OUT, Panel
from cgbm_lgb._report.formats import Table, gini, numbers, part_name, ratio
from cgbm_lgb._report.page import SIGNIFICANCE, Page
from cgbm_lgb.diagnostics._apart import Book
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.diagnostics._findings import Finding, find

#: The most columns by which each part is shown, without perils.
_COLUMNS = 2


def are_apart(page: Page) -> bool:
    return any(own.frequency is not None for own in page.book.perils.values())


def overview(page: Page) -> Table:
    rows = []
    for name, own in page.book.perils.items():
        total, weights = own.total, own.total.rows.weights
        assert own.frequency is not None
        sums = weights @ own.frequency.y, weights @ total.y, weights @ total.mean
        ratios = map(ratio, (own.frequency, own.severity, total))
        rows.append(
            [
                "all claims" if name is None else str(name),
                *map(numbers, sums),
                *ratios,
                gini(total) or "n/a",
            ]
        )
    ratios_of = [f"{part}, actual / expected" for part in ("frequency", "severity", "total")]
    return Table(
        ["peril" if page.has_perils else "", "claims", "actual", "expected", *ratios_of, "Gini"],
        rows,
    )


def simple_parts(page: Page) -> list[str]:
    """Those that the fit kept simple, for want of claims."""
    return [part_name(k) for k, part in page.parts.items() if "few_claims" in part.fit_summary_]


def findings(page: Page) -> Iterator[tuple[str, Finding]]:
    """The faults in the mean of each part. All parts share one chance of a false finding."""
    parts = list(_parts(page))
    for name, data, worth in parts:
        try:
            found = find(Book.of(data, Source()), _searched(page, data), SIGNIFICANCE / len(parts))
        except LEFT_OUT:
            continue
        yield from ((name, own._replace(amount=own.amount and own.amount * worth)) for own in found)


def panels(page: Page) -> Iterator[Panel]:
    columns = [] if page.has_perils else page.shown_columns[:_COLUMNS]
    parts = list(_parts(page))
    for name, data, _ in parts:
        rates = data.mean / data.rows.units
        if np.isfinite(rates).all() and np.allclose(rates, rates[0], atol=0):
            yield Panel(f"{name}: lift", reason="All rows have the same prediction.")
        else:
            yield panel(f"{name}: lift", "lift", data, bins=10 if len(data.rows) >= 1000 else 5)
    for by in columns:
        for name, data, _ in parts:
            yield panel(f"{name} by {by}", "actual_vs_expected", data, by=by)


def _searched(page: Page, data: Backtest) -> list[Any]:
    return [label for label in page.searched if label in data.given or label in data.frame]


def _parts(page: Page) -> Iterator[tuple[str, Backtest, float]]:
    """Each part's name, its backtest, and the amount that one unit of its response stands for."""
    for peril, own in page.book.perils.items():
        if own.frequency is None:
            continue
        weights = own.total.rows.weights
        claim = float(weights @ own.total.mean / (weights @ own.frequency.mean))
        for part, data, worth in ("frequency", own.frequency, claim), ("severity", own.severity, 1):
            if data is not None:
                yield part.title() if peril is None else f"{peril} {part}", data, worth
