"""Plots of the ranking and the level of means and variances."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cgbm_lgb.diagnostics._means import gini_of
from cgbm_lgb.plots import _canvas
from cgbm_lgb.plots._canvas import BASELINE, GUIDE, MODEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BANDED = ("exposure", "actual", "expected", "lower", "upper")
_CURVE_POINTS = 400


def concentration_curve(table: pd.DataFrame, ax: Axes | None = None, label: str = "") -> Axes:
    """Draw a concentration curve, with its Gini index in the legend.

    Draw on the same axes again to compare models.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.concentration_curve``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.
    label : str, optional
        The model's name in the legend.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(table, "concentration_curve", ("exposure", "share"), ax)
    of = table.attrs.get("of", "mean")
    x, y = table["exposure"].to_numpy(), table["share"].to_numpy()
    # Evenly along the curve, with both ends of every long step.
    after = np.searchsorted(x + y, np.linspace(0, 2, _CURVE_POINTS))
    shown = np.unique(np.r_[after - 1, after].clip(0, len(x) - 1))
    if not ax.lines:
        ax.plot([0, 1], [0, 1], ":", color=GUIDE)
    colour = {1: MODEL, 2: BASELINE}.get(len(ax.lines), f"C{len(ax.lines) - 1}")
    name = f"{label}: Gini" if label else "Gini"
    ax.plot(x[shown], y[shown], color=colour, label=f"{name} {gini_of(table):z.3f}")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        _canvas.as_percent(axis)
    what = "response" if of == "mean" else "squared residuals"
    return _canvas.finish(ax, f"exposure, by rising predicted {of}", what, "upper left")


def actual_vs_expected(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw actual values with their 95% bands against the expected, over bars of the exposure.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.actual_vs_expected``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    return by_segment(table, _canvas.axes_for(table, "actual_vs_expected", _BANDED, ax))


def lift(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a lift chart.

    The steeper the actual values rise, the better the model tells risks apart.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.lift``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> dist = cg.distributions.Poisson().distribution(mean=[0.5, 0.5, 2, 2])
    >>> from matplotlib.figure import Figure
    >>> ax = cg.plots.lift(cg.diagnostics.lift(dist, [0, 1, 1, 2]), Figure().subplots())
    >>> ax.get_xlabel()
    'predicted mean'
    """
    return by_segment(table, _canvas.axes_for(table, "lift", _BANDED, ax))


def double_lift(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a double lift chart.

    The actual values follow the better of the two lines.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.double_lift``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    return by_segment(table, _canvas.axes_for(table, "double_lift", (*_BANDED, "baseline"), ax))


def reliability(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a reliability diagram of actual against predicted means.

    The points lie on the diagonal if the model is calibrated.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.reliability``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(table, "reliability", (*_BANDED, "isotonic"), ax)
    x = table["expected"].to_numpy()
    ax.plot(x[[0, -1]], x[[0, -1]], ":", color=GUIDE, label="calibrated")
    ax.plot(x, table["isotonic"].to_numpy(), color=MODEL, label="isotonic fit")
    _canvas.points_with_band(ax, x, table)
    for axis in (ax.xaxis, ax.yaxis):
        _canvas.as_numbers(axis)
    return _canvas.finish(ax, "predicted mean", "actual mean", "above")


def limited_means(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw actual against expected limited means, by threshold.

    Where the actual values leave the line, the model misprices a limit or a deductible.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.limited_means``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(table, "limited_means", _BANDED, ax)
    x = np.arange(len(table))
    ax.plot(x, table["expected"].to_numpy(), ".-", color=MODEL, label="expected")
    _canvas.points_with_band(ax, x, table)
    _canvas.name_ticks(ax, (_canvas.short(threshold, 3) for threshold in table.index))
    _canvas.as_numbers(ax.yaxis)
    return _canvas.finish(ax, "threshold", "limited mean", "above")


def by_segment(
    table: pd.DataFrame, ax: Axes, what: str | None = None, model: str = "expected"
) -> Axes:
    x = np.arange(len(table))
    levels = table[["actual", "expected"]].to_numpy()
    if 0 < 100 * levels.min() < levels.max():
        ax.set_yscale("log")
    # A line between unordered levels would suggest a trend.
    style = ".-" if table.attrs.get("ordered", True) and len(x) > 1 else "_"
    size = 6 if style == ".-" else min(14, 200 / len(x))
    for name, colour in (("expected", MODEL), ("baseline", BASELINE)):
        if name in table:
            values, label = table[name].to_numpy(), model if name == "expected" else name
            ax.plot(x, values, style, color=colour, ms=size, mew=1 + (style == "_"), label=label)
    _canvas.points_with_band(ax, x, table)
    _canvas.exposure_bars(ax, table["exposure"])
    _canvas.name_ticks(ax, table.index)
    _canvas.as_numbers(ax.yaxis)
    return _canvas.finish(ax, table.index.name, what or table.attrs.get("of", "mean"), "above")
