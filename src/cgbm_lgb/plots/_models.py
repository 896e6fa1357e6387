"""Plots of a model's rounds, and of how it compares with others."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.diagnostics._backtest import Z
from cgbm_lgb.diagnostics._models import SCORES
from cgbm_lgb.plots import _canvas
from cgbm_lgb.plots._canvas import GUIDE, MODEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def loss_changes(table: pd.DataFrame, ax: Axes | None = None, cumulative: bool = True) -> Axes:
    """Draw the learning curves.

    Each parameter has its validation loss, its training loss dashed, and a dot where it stops.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.loss_changes``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.
    cumulative : bool, default True
        Whether to draw the running sum, or else the change from each tree.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(
        table, "loss_changes", ("parameter", "round", "n_trees", "stopping_time"), ax
    )
    prefix = "cumulative_" if cumulative else ""
    for i, (name, own) in enumerate(table.groupby("parameter", sort=False)):
        rounds, stop = np.r_[0, own["round"]], own["stopping_time"].iloc[0]
        train, validation = (np.r_[0, own[prefix + part]] for part in ("train", "validation"))
        n_trees = own["n_trees"].iloc[0]
        label = f"{name}: {n_trees} tree{'s' * int(n_trees != 1)}"
        validated = not np.isnan(validation[1:]).all()
        (line,) = ax.plot(rounds, train, "--", color=f"C{i}", linewidth=1)
        if validated:
            (line,) = ax.plot(rounds, validation, color=f"C{i}")
        line.set_label(label)
        ax.plot(stop, np.interp(stop, rounds, validation if validated else train), "o", c=f"C{i}")
    if table.empty:
        ax.text(0.5, 0.5, "No tree was grown.", ha="center", transform=ax.transAxes)
    else:
        ax.plot([], "--", color=GUIDE, linewidth=1, label="on training rows")
    _canvas.as_numbers(ax.yaxis)
    what = "change in loss, summed" if cumulative else "change in loss"
    return _canvas.finish(ax, "round", what, "best")


def compare_models(table: pd.DataFrame, ax: Axes | None = None, score: str | None = None) -> Axes:
    """Draw each model's difference from the first in one score, with its 95% band.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.compare_models``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.
    score : {"log_likelihood", "deviance", "crps"}, optional
        The score to draw. By default the log-likelihood, or the deviance if a model has none.

    Returns
    -------
    matplotlib Axes
    """
    if score is None:
        complete = isinstance(table, pd.DataFrame) and table.filter(SCORES[:1]).notna().all(
            axis=None
        )
        score = "log_likelihood" if complete else "deviance"
    if score not in SCORES:
        raise ValueError(f"There is no score {score!r}. {suggestion(score, SCORES)}")
    columns = [f"{score}_difference", f"{score}_standard_error"]
    ax = _canvas.axes_for(table, "compare_models", columns, ax)
    difference, error = table[columns].to_numpy().T
    ax.axvline(0, color=GUIDE, linewidth=1)
    ax.errorbar(difference, range(len(table)), xerr=Z * error, fmt="o", color=MODEL)
    _canvas.name_ticks(ax, table.index, "y")
    ax.set_ylim(len(table) - 0.5, -0.5)
    better = "higher" if score == "log_likelihood" else "lower"
    name = {"log_likelihood": "log-likelihood", "crps": "CRPS"}.get(score, score)
    label = f"{name} minus that of {table.index[0]} ({better} is better)"
    return _canvas.finish(ax, label, "", None)


def premium_change(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the share of exposure in each band of premium change.

    A table by segment gives stacked bars, with each segment's mean change above them.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.premium_change``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax = _canvas.axes_for(table, "premium_change", ("exposure", "change"), ax)
    x, shares = np.arange(len(table)), table.iloc[:, table.columns.get_loc("change") + 1 :]
    _canvas.as_percent(ax.yaxis)
    if shares.columns.empty:
        ax.bar(x, table["exposure"] / table["exposure"].sum(), color=MODEL)
        _canvas.name_ticks(ax, table.index)
        return _canvas.finish(ax, "change in premium", "share of exposure", None)
    colormap = _canvas.require("matplotlib").colormaps["coolwarm"]
    colours = colormap(np.linspace(0, 1, shares.shape[1]))
    bottoms = shares.cumsum(axis=1) - shares
    for band, colour in zip(shares, colours, strict=True):
        ax.bar(x, shares[band], bottom=bottoms[band], color=colour, label=band)
    for position, change in enumerate(table["change"]):
        turn = 90 if len(x) > 10 else 0
        ax.text(position, 1.02, f"{change:+z.0%}", ha="center", size="x-small", rotation=turn)
    ax.set(ylim=(0, 1.16), yticks=np.linspace(0, 1, 5))
    _canvas.name_ticks(ax, table.index)
    return _canvas.finish(ax, table.index.name, "share of exposure", "above")
