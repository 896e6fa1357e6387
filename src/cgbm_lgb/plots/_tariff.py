"""The tables of a tariff."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cgbm_lgb.plots import _canvas
from cgbm_lgb.plots._canvas import BASELINE, GUIDE, MODEL
from cgbm_lgb.plots._interactions import _colour_cells, _ratio_ticks
from cgbm_lgb.tariff import Tariff, _rows
from cgbm_lgb.tariff._axes import Axis, Bands, number_text
from cgbm_lgb.tariff._table import Key, RatingTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: With more levels than this, a table that has zones is drawn by zone.
_MOST_LEVELS = 30
#: With more rows on a side than this, cells show only their colour.
_MOST_WRITTEN = 9


def tariff(tariff: Tariff, table: Key | None = None, ax: Axes | None = None) -> Any:
    """Draw a tariff's relativities.

    A one-way table shows the indicated relativities with their confidence bands, any others that
    were selected, and the exposure. A two-way table is a heat map, in which a cell without
    exposure is pale.

    Parameters
    ----------
    tariff : Tariff
    table : column, or pair of columns
        The table's key in ``tariff.tables``. By default all tables, in a new figure.
    ax : matplotlib Axes, optional
        Where to draw one table. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
        Or for all tables, their Figure.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> from matplotlib.figure import Figure
    >>> own = cg.Tariff.from_tables(200, {"Area": {"Town": 1.25, "Rural": 1.0}})
    >>> cg.plots.tariff(own, "Area", Figure().subplots()).get_xlabel()
    'Area'
    """
    if not isinstance(tariff, Tariff):
        raise TypeError("plots.tariff draws a Tariff, such as model.tariff(X=policies) returns.")
    tables = tariff.rating_tables
    if table is not None:
        chosen = tables[_rows.position(tables, table)]
        return _draw(chosen, _canvas.axes_for(pd.DataFrame(), "tariff", (), ax))
    if ax is not None:
        raise ValueError(
            "One axes holds one table. Name it, as in plots.tariff(tariff, 'Age', ax)."
        )
    if not tables:
        raise ValueError("This tariff is only a base rate, so it has no table to draw.")
    width = min(len(tables), 3)
    height = -(-len(tables) // width)
    figure = _canvas.require("matplotlib.pyplot").figure(
        figsize=(5.2 * width, 3.6 * height), layout="constrained"
    )
    # In a panel of its own, a table's labels and colour bar take no room from its neighbours.
    for own, panel in zip(
        tables, figure.subfigures(height, width, squeeze=False).flat, strict=False
    ):
        _draw(own, _canvas.plain(panel.subplots()))
    return figure


def _draw(table: RatingTable, ax: Axes) -> Axes:
    return _one_way(table, ax) if len(table.axes) == 1 else _two_way(table, ax)


def _one_way(table: RatingTable, ax: Axes) -> Axes:
    (axis,) = table.axes
    names, shown, exposure = np.array(_names(axis)), np.arange(len(axis)), table.exposure
    if table.zones is not None and len(axis) > _MOST_LEVELS:
        firsts, rates = table.rates()
        names = np.where(table.zones == "", names, table.zones)
        order = np.append(np.argsort(table.selected[firsts[:-1]], kind="stable"), -1)
        shown = firsts[order]
        exposure = None if exposure is None else np.bincount(rates, exposure)[order]
    selected, x = table.selected[shown], np.arange(len(shown))
    indicated = selected if table.indicated is None else table.indicated[shown]
    ax.axhline(1, color=GUIDE, linewidth=1, linestyle=":")
    if isinstance(axis, Bands):
        ax.plot(x[:-1], indicated[:-1], color=MODEL, linewidth=1)
    label = "selected" if table.indicated is None else "indicated"
    ax.plot(x, indicated, "o", color=MODEL, markersize=4 if len(x) <= 60 else 1, label=label)
    if table.lower is not None and table.upper is not None:
        ends = table.lower[shown], table.upper[shown]
        ax.vlines(x, *ends, color=MODEL, linewidth=3, alpha=0.3, label="confidence band")
    if (changed := ~np.isclose(selected, indicated, rtol=1e-9)).any():
        ax.plot(x[changed], selected[changed], "D", color=BASELINE, markersize=5, label="selected")
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, 0.95), max(high, 1.05))
    ax.yaxis.set_major_locator(_ratio_ticks(*ax.get_ylim()))
    if exposure is not None and exposure.any():
        _canvas.exposure_bars(ax, pd.Series(exposure))
    _canvas.as_numbers(ax.yaxis)
    _canvas.name_ticks(ax, names[shown])
    return _canvas.finish(ax, axis.column, "relativity", "above")


def _two_way(table: RatingTable, ax: Axes) -> Axes:
    exposure = np.ones(table.shape) if table.exposure is None else table.exposure
    # The last row of a side is left out where it says nothing.
    sizes = [len(axis) - _is_idle(table, number) for number, axis in enumerate(table.axes)]
    values, exposure = (own[: sizes[0], : sizes[1]] for own in (table.selected, exposure))
    _colour_cells(ax, pd.DataFrame(values), True, "relativity")
    ax.images[-1].set_alpha(np.where(exposure.T > 0, 1.0, 0.35))
    if max(sizes) <= _MOST_WRITTEN:
        for (x, y), value in np.ndenumerate(values):
            is_dark = abs(np.log(value)) > 0.75 * max(np.abs(np.log(values)).max(), 1e-3)
            colour = GUIDE if not exposure[x, y] else "white" if is_dark else _canvas.ACTUAL
            ax.text(x, y, f"{value:.2f}", color=colour, ha="center", va="center", fontsize="small")
    for axis, size, side in zip(table.axes, sizes, "xy", strict=True):
        _canvas.name_ticks(ax, _names(axis)[:size], side)
    return _canvas.finish(ax, table.axes[0].column, table.axes[1].column, None)


def _is_idle(table: RatingTable, side: int) -> bool:
    last = np.ravel(table.selected.take(-1, side))
    is_empty = table.exposure is not None and not table.exposure.take(-1, side).any()
    return bool(np.ptp(last) == 0 and (is_empty or last[0] == 1))


def _names(axis: Axis) -> list[str]:
    """Shorter than an axis's labels. A band goes by its upper end, and a group by its levels."""
    if isinstance(axis, Bands):
        up_to, above = ("≤", ">") if axis.closed == "right" else ("<", "≥")
        edges = [number_text(float(f"{edge:.7g}")) for edge in axis.edges]
        last = f"{above} {edges[-1]}" if edges else "any"
        return [*(f"{up_to} {edge}" for edge in edges), last, "missing"]
    names = [
        own[0]
        if len(own) == 1
        else ", ".join(own)
        if len(own) < 4
        else f"{own[0]} and {len(own) - 1} more"
        for own in axis.members
    ]
    return [*names, "unknown"]
