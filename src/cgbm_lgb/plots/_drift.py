"""Plots of what has changed from one period to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cgbm_lgb._utils import checks
from cgbm_lgb.plots import _canvas
from cgbm_lgb.plots._canvas import ACTUAL, BASELINE, GUIDE, MODEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TESTS = 10
#: Smaller p-values are drawn as this one.
_SMALLEST = 1e-12
_VERDICTS = {"keep": "keep the model", "recalibrate": "recalibrating is enough", "refit": "refit"}
_COLOURS = {"keep": GUIDE, "recalibrate": MODEL, "refit": BASELINE}


def drift(table: pd.DataFrame, ax: Axes | None = None, show: str = "cost") -> Axes:
    """Draw the steps from the old cost to the new, or the evidence of each test.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.drift``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.
    show : {"cost", "tests"}, default "cost"
        A waterfall of mix, frequency and severity, or the smallest p-values.

    Returns
    -------
    matplotlib Axes
    """
    checks.one_of("cost", "tests").check("show", show)
    ax = _canvas.axes_for(table, "drift", ("part", "change", "p_value", "action"), ax)
    return _waterfall(table, ax) if show == "cost" else _tests(table, ax)


def _waterfall(table: pd.DataFrame, ax: Axes) -> Axes:
    steps, total = table.loc[:"total"], table.loc["total"]
    changes = steps["change"].to_numpy()
    starts = table.attrs["old_cost"] + np.r_[0, changes[:-1].cumsum()[:-1], 0]
    ends, x = starts + changes, np.arange(len(steps))
    colours = [*(BASELINE if change > 0 else MODEL for change in changes[:-1]), ACTUAL]
    ax.bar(x, changes, 0.6, starts, color=colours)
    ax.hlines(ends[:-1], x[:-1] - 0.3, x[1:] + 0.3, color=GUIDE, linewidth=1)
    ax.axhline(starts[0], color=GUIDE, linestyle=":", linewidth=1)
    for at, top, share in zip(x, np.maximum(starts, ends), steps["relative_change"], strict=True):
        label = "" if np.isnan(share) else f"{share:+z.1%}"
        ax.annotate(label, (at, top), (0, 2), textcoords="offset points", ha="center", size="small")
    ax.use_sticky_edges = False
    ax.margins(y=0.15)
    _canvas.name_ticks(ax, steps.index)
    _canvas.as_numbers(ax.yaxis)
    verdict = f"from the old period to the new: {_VERDICTS[total['action']]}"
    return _canvas.finish(ax, verdict, "cost per unit of exposure", None)


def _tests(table: pd.DataFrame, ax: Axes) -> Axes:
    tests = table.drop("total") if table["p_value"].count() > 1 else table
    tests = tests.dropna(subset="p_value").nsmallest(_MOST_TESTS, "p_value")
    evidence = -np.log10(tests["p_value"].clip(_SMALLEST).to_numpy())
    for action, colour in _COLOURS.items():
        if len(rows := np.flatnonzero(tests["action"] == action)):
            ax.barh(rows, evidence[rows], color=colour, label=action)
    _canvas.name_ticks(ax, tests.index, "y", longest=34)
    ax.set(xlim=(0, max(4, 1.05 * evidence.max())), ylim=(max(len(tests), 4) - 0.4, -0.6))
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.xaxis.set_major_formatter(lambda value, _: f"{10.0**-value:.0g}")
    return _canvas.finish(ax, "p-value", "", "above")
