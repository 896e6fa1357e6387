"""Plots of one feature's effect, with its confidence band."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cgbm_lgb.plots import _canvas
from cgbm_lgb.plots._canvas import GUIDE, MODEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Of more levels than this, those with the most exposure are drawn.
_MOST_LEVELS = 30


def partial_dependence(table: pd.DataFrame | pd.Series, ax: Axes | None = None) -> Axes:
    """Draw the average prediction along one feature, with any band.

    Parameters
    ----------
    table : DataFrame or Series
        From a model's ``partial_dependence``. It has a band if that was given a ``level``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    if isinstance(table, pd.Series):
        table = table.to_frame().assign(lower=table, upper=table)
    ax = _axes_for(table, "partial_dependence", ax)
    if pd.api.types.is_any_real_numeric_dtype(table.index) or table.index.dtype.kind == "M":
        table = table.sort_index()
        _curve(ax, table.index, table, table.columns[0])
    else:
        _levels(ax, table, table.columns[0])
    _canvas.as_numbers(ax.yaxis)
    what = table.columns[0]
    return _canvas.finish(
        ax, table.index.name, what if isinstance(what, str) else f"quantile {what}"
    )


def relativities(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a smooth term's curve or levels, with their band and their exposure.

    Parameters
    ----------
    table : DataFrame
        From a model's ``relativities``, for one feature. Of over 30 levels, the largest are drawn.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax, label = _axes_for(table, "relativities", ax), table.index.name
    what = "relativity" if "relativity" in table else "effect"
    if table.index.nlevels > 1 and "credibility" not in table:
        raise ValueError("A surface has two features. Draw it with diagnostics.two_way.")
    ax.axhline(what == "relativity", color=GUIDE, linewidth=1)
    if (of_number := np.array([isinstance(own, pd.Interval) for own in table.index])).any():
        cells, table = pd.IntervalIndex(table.index[of_number]), table[of_number]
        _curve(ax, cells.mid, table, what)
        _exposure_below(ax, cells, table["exposure"])
    else:
        if len(table) > _MOST_LEVELS:
            label = f"{label or 'level'}: the {_MOST_LEVELS} largest of {len(table):,}"
            table = table.iloc[np.sort(np.argsort(-table["exposure"].to_numpy())[:_MOST_LEVELS])]
        _levels(ax, table, what)
        _canvas.exposure_bars(ax, table["exposure"])
    return _canvas.finish(ax, label, what, "above")


def _axes_for(table: pd.DataFrame, name: str, ax: Axes | None) -> Axes:
    if not (isinstance(table, pd.DataFrame) and {"lower", "upper"} <= set(table.columns)):
        raise TypeError(f"plots.{name} draws the table that a model's {name} returns.")
    return _canvas.axes_for(table, name, (), ax)


def _curve(ax: Axes, x: pd.Index | range, table: pd.DataFrame, what: object) -> None:
    ax.fill_between(x, table["lower"], table["upper"], color=MODEL, alpha=0.2, linewidth=0)
    ax.plot(x, table[what].to_numpy(), color=MODEL)


def _levels(ax: Axes, table: pd.DataFrame, what: object) -> None:
    ax.vlines(range(len(table)), table["lower"], table["upper"], color=MODEL, alpha=0.5)
    ax.plot(table[what].to_numpy(), "o", color=MODEL, markersize=4)
    _canvas.name_ticks(ax, table.index)


def _exposure_below(ax: Axes, cells: pd.IntervalIndex, exposure: pd.Series) -> None:
    """As a histogram along the foot of the axes."""
    low, high = ax.get_ylim()
    bins = min(len(cells), 40)
    sums, edges = np.histogram(cells.mid, bins, weights=exposure.to_numpy())
    if len(cells) <= 120 and np.ptp(cells.length[1:-1] if len(cells) > 2 else 0) == 0:
        sums, edges = exposure.to_numpy(), np.append(cells.left, cells.right[-1])
    style: dict[str, Any] = {
        "color": _canvas.PALE,
        "transform": ax.get_xaxis_transform(),
        "zorder": 0,
    }
    ax.stairs(0.2 * sums / sums.max(), edges, fill=True, label="exposure", **style)
    ax.set_ylim(low - (high - low) / 4, high)
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
