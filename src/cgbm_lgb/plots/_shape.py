"""Plots of the whole distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cgbm_lgb.plots import _canvas
from cgbm_lgb.plots._canvas import ACTUAL, GUIDE, MODEL, PALE
from cgbm_lgb.plots._means import by_segment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BANDED = ("actual", "expected", "lower", "upper")


def pit_histogram(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the histogram of the probability integral transform.

    It is flat if the model is right, a U if it is too narrow, and a hump if it is too wide.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.pit_histogram``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(table, "pit_histogram", ("start", "stop", "density"), ax)
    start, stop, density = table[["start", "stop", "density"]].to_numpy().T
    ax.bar(start, density, stop - start, align="edge", color="#9cc5de", edgecolor="white")
    low, high = table[["lower", "upper"]].to_numpy()[0]
    ax.axhspan(low, high, color=ACTUAL, alpha=0.15, linewidth=0, label="95% band")
    ax.axhline(1, color=ACTUAL, linewidth=1, label="true model")
    ax.set_xlim(0, 1)
    return _canvas.finish(ax, "predicted cdf at the response", "density", "above")


def quantile_residuals(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a QQ plot of the quantile residuals.

    Points above the line at its right end mean that the model's tail is too light.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.quantile_residuals``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(table, "quantile_residuals", _BANDED, ax)
    actual, expected, lower, upper = table[list(_BANDED)].to_numpy().T
    ax.fill_between(expected, lower, upper, color=PALE, label="95% band")
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=MODEL, linewidth=1, label="true model")
    ax.plot(expected, actual, ".", color=ACTUAL, markersize=3.5, label="actual")
    return _canvas.finish(ax, "normal quantile", "quantile residual", "above")


def coverage(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the coverage of the prediction intervals in each segment.

    Below the line, a segment's intervals are too narrow.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.coverage``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(table, "coverage", (*_BANDED, "exposure"), ax)
    by_segment(table, ax, f"within the {100 * table['expected'].iloc[0]:.4g}% interval")
    _canvas.as_percent(ax.yaxis)
    return ax


def rootogram(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a hanging rootogram.

    Square roots of the actual numbers hang from those of the expected, and should end at 0. If most
    rows have no claim, the scale is logarithmic away from 0, or they would hide the rest.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.rootogram``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(table, "rootogram", _BANDED, ax)
    actual, expected, lower, upper = np.sqrt(table[list(_BANDED)].to_numpy().T)
    x = np.arange(len(table))
    ax.bar(x, actual, bottom=expected - actual, color="#c3ccd4", label="actual")
    ax.vlines(x, expected - upper, expected - lower, color=ACTUAL, linewidth=1, label="95% band")
    ax.plot(x, expected, ".-", color=MODEL, label="expected")
    ax.axhline(0, color=GUIDE, linewidth=1)
    ax.use_sticky_edges = False
    if table["expected"].iloc[0] > 0.8 * table["expected"].sum():
        linear = 10 ** np.floor(np.log10(expected[0]) - 1)
        ax.set_yscale("symlog", linthresh=linear)
        ax.set_ylim(min(1.5 * (expected - upper).min(), -linear / 3), 1.5 * expected[0])
    _canvas.as_numbers(ax.yaxis)
    _canvas.name_ticks(ax, table.index)
    return _canvas.finish(ax, "response", "root of the number of rows", "above")
