"""The record of the fit: its data, its settings, its choices, and where it stopped."""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb import diagnostics, plots
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._report import figures
from cgbm_lgb._report.figures import Panel
from cgbm_lgb._report.formats import Table, numbers, part_name
from cgbm_lgb._report.page import Page
from cgbm_lgb.diagnostics._backtest import Backtest
from cgbm_lgb.diagnostics._evaluation import parts
from cgbm_lgb.diagnostics._segments import text


def reconciliations(page: Page) -> Iterator[Table]:
    """What became of each row of the claims: for the rows of this page, and in the fit."""
    titles = "claims given for this page", "claims given to the fit"
    for title, table in zip(titles, page.reconciliations, strict=True):
        if table is not None:
            yield _reconciliation(title, table)


def _reconciliation(title: str, table: pd.DataFrame) -> Table:
    """Of perils: all lines of their total, and then what was counted of each."""
    if table.index.nlevels > 1:
        perils = table.index.get_level_values(0)
        counted = table[perils != perils[0]].xs(table.index[0][1], level=1)
        whole = table[perils == perils[0]].droplevel(0)
        table = pd.concat([whole[:1], counted.rename(lambda name: f"of which {name}"), whole[1:]])
    rows = [
        [str(line), *(f"{value:z,.0f}" for value in own)]
        for line, *own in table.itertuples()
        if own[0]
    ]
    return Table([title, *table.columns], rows)


def stopping(page: Page) -> Iterator[Panel]:
    for prefix, part in page.parts.items():
        table, of = diagnostics.loss_changes(part), f": {part_name(prefix)}" if prefix else ""
        yield Panel(f"Loss by round{of}", figures.svg(plots.loss_changes, table))
        if len(table):
            plot = partial(plots.loss_changes, cumulative=False)
            yield Panel(f"Change in loss from each tree{of}", figures.svg(plot, table))


def settings(model: Any) -> dict[str, str]:
    """The arguments of the fit that were not left at their defaults, and a family's constants."""
    defaults = inspect.signature(CGBMRegressor).parameters
    found = {}
    for prefix, part in parts(model).items():
        given = {**part.model_.arguments} | {"distribution": part.family_.name} | vars(part.family_)
        for name, value in given.items():
            default = defaults[name].default if name in defaults else None
            if name == "distribution" or repr(value) != repr(default):
                listed = isinstance(value, list | tuple)
                found[prefix + name] = ", ".join(map(str, value)) if listed else str(value)
        found[f"{prefix}training rows"] = f"{part.model_.n_rows:,}"
    return found


def choices(summary: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """The entries of ``fit_summary_``, with one row for each dict of plain values."""
    for key, value in summary.items():
        name = prefix + str(key).replace("_", " ")
        if isinstance(value, dict) and any(isinstance(own, dict) for own in value.values()):
            yield from choices(value, f"{name}: ")
        elif value not in (None, [], {}):
            yield name, _in_words(value)


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key} {_in_words(own)}" for key, own in value.items())
    if isinstance(value, list):
        return ", ".join(map(_in_words, value))
    return text(float(f"{value:.4g}"), 4) if isinstance(value, float) else str(value)


def parameters(model: Any) -> list[list[str]]:
    """Each parameter's link, trees, and the change in validation loss from those trees."""
    rows = []
    for prefix, part in parts(model).items():
        history = part.history_
        for name, trees in part.n_trees_.items():
            changes = history.loc[history["parameter"] == name, "validation"].head(trees)
            link = part.family_.links[name].name
            rows.append([prefix + name, link, f"{trees:,}", numbers(changes.sum(min_count=1), 3)])
    return rows


def columns(data: Backtest) -> list[list[str]]:
    """Each feature's range or levels, and its share of missing values."""
    rows = []
    for label in data.features:
        values = data.by(label)
        count = len(values)
        span = f"{count:,} level{'s' * (count != 1)}"
        if values.ordered and count:
            span = " to ".join(dict.fromkeys(text(v) for v in (values.first[0], values.last[-1])))
        missing = np.mean(values.codes == count)
        rows.append([str(label), span, f"{text(100 * missing, 2)}%" if missing else "none"])
    return rows
