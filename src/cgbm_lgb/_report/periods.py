"""Results over time: the trend, each period, and the rows that lie beyond the training data."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pandas as pd

from cgbm_lgb import plots
from cgbm_lgb._report.figures import LEFT_OUT, Panel, try_panel
from cgbm_lgb._report.formats import Table, gini, numbers, part_name, percent, ratio
from cgbm_lgb._report.page import Page
from cgbm_lgb._utils.arrays import Mask
from cgbm_lgb.diagnostics._backtest import Z
from cgbm_lgb.diagnostics._drift import drift_table
from cgbm_lgb.diagnostics._segments import Segments

_OUT_OF_TIME = "out of time"


class Periods:
    """By the column that the user named, or else by the years of the model's trend."""

    def __init__(self, page: Page) -> None:
        self.page, data = page, page.data
        self.segments = None if page.periods is None else page.periods.pooled(None)
        if self.segments is None and data.trend is not None:
            years = np.floor(data.years) if data.trend.has_dates else data.years
            self.segments = Segments.of(
                pd.Series(years, name=data.trend.label), data.volume
            ).pooled(None)
        if data.rows.y.ndim > 1:
            self.segments = None

    @cached_property
    def later(self) -> Mask:
        """The rows that are known to come after all of the training data."""
        data = self.page.data
        if data.trend is None or data.trend.span is None:
            return np.zeros(len(data.rows), dtype=bool)
        return data.years > data.trend.span[1]

    @cached_property
    def trends(self) -> Table:
        rows = []
        for prefix, part in self.page.parts.items():
            if (trend := getattr(part, "trend_", None)) is not None:
                summary, margin = part.fit_summary_, Z * trend["standard_error"]
                estimate = percent(summary["trend"]["rate"], "+") if "trend" in summary else "n/a"
                figures = percent(trend["rate"], "+"), f"± {percent(margin)}", estimate
                borrowed = " (that of the other perils)" * ("borrowed" in summary.get("trend", {}))
                rows.append([(part_name(prefix) or "mean") + borrowed, *figures])
        return Table(["trend of", "yearly rate in use", "95% band", "estimate"], rows)

    def results(self) -> Table:
        """A row for each period, and one for all rows that are out of time."""
        assert self.segments is not None
        segments, page, chosen = self.segments, self.page, {}
        for code in np.unique(segments.codes):
            rows = segments.codes == code
            chosen[
                segments.span(code, code + 1) + f" ({_OUT_OF_TIME})" * self.later[rows].all().item()
            ] = rows
        if self.later.any() and not any(np.array_equal(self.later, own) for own in chosen.values()):
            chosen[f"all rows {_OUT_OF_TIME}"] = self.later
        table = Table([str(segments.name), "exposure", "actual", "actual / expected", "Gini"], [])
        table.head.extend(["baseline's Gini"] * page.has_baseline)
        for name, rows in chosen.items():
            data = page.data[positions := np.flatnonzero(rows)]
            sums = data.volume.sum(), data.rows.weights @ data.y
            table.rows.append([name, *map(numbers, sums), ratio(data), gini(data) or "n/a"])
            if page.has_baseline:
                table.rows[-1].append(gini(page.baseline[positions], data) or "n/a")
        return table

    @cached_property
    def drift(self) -> tuple[str, pd.DataFrame] | None:
        """What is set against what, and the table of ``diagnostics.drift``."""
        segments, new, what = self.segments, self.later, "Out of time"
        if segments is None:
            return None
        known = segments.codes < len(segments)
        if self.page.data.trend is None or new.all():
            new = segments.codes == (last := segments.codes[known].max(initial=0))
            what = f"{segments.name} {segments.span(last, last + 1)} against the earlier periods"
        old = known & ~new
        if not (new.any() and old.any()):
            return None
        try:
            before, after = (self.page.book.among(np.flatnonzero(rows)) for rows in (old, new))
            return what, drift_table(before, after, by=None, significance=0.05)
        except LEFT_OUT:
            return None

    def panels(self) -> Iterator[Panel]:
        data, segments = self.page.data, self.segments
        assert segments is not None
        yield try_panel(
            f"Mean by {segments.name}",
            lambda ax: plots.actual_vs_expected(data.table(data.mean_comparison, segments), ax),
        )
        if self.drift is not None:
            yield try_panel("Change in cost", partial(plots.drift, self.drift[1]))
