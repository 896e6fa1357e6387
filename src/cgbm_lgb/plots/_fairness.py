"""Plots of prices and claims by protected group."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cgbm_lgb.plots import _canvas
from cgbm_lgb.plots._canvas import GUIDE
from cgbm_lgb.plots._means import by_segment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FEATURES = 12
_MARKERS = "osD^vP"


def fairness(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each group's price against its claims, its calibration, or its proxies.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.fairness``, with any ``show``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes
    """
    columns = getattr(table, "columns", ())
    if "price_effect" in columns:
        return _proxies(table, _canvas.axes_for(table, "fairness", ["association"], ax))
    if "expected" in columns and table.index.nlevels == 2:
        return _calibration(table, _canvas.axes_for(table, "fairness", ["actual", "lower"], ax))
    ax = _canvas.axes_for(table, "fairness", ["price", "actual", "lower", "upper"], ax)
    return by_segment(
        table.rename(columns={"price": "expected"}), ax, "per unit of exposure", "price"
    )


def _calibration(table: pd.DataFrame, ax: Axes) -> Axes:
    for k, (group, own) in enumerate(table.groupby(level=0, sort=False)):
        ratio, lower, upper = (own[name] / own["expected"] for name in ("actual", "lower", "upper"))
        style: dict[str, Any] = {
            "color": f"C{k}",
            "marker": _MARKERS[k % len(_MARKERS)],
            "markersize": 4,
        }
        ax.plot(own["expected"].to_numpy(), ratio.to_numpy(), label=f" {group}", **style)
        ax.vlines(own["expected"], lower, upper, color=f"C{k}", linewidth=1, alpha=0.6)
    ax.axhline(1, color=GUIDE, linestyle=":")
    for axis in (ax.xaxis, ax.yaxis):
        _canvas.as_numbers(axis)
    return _canvas.finish(ax, "price per unit of exposure", "actual / expected", "above")


def _proxies(table: pd.DataFrame, ax: Axes) -> Axes:
    features, groups = (table.index.unique(level) for level in (0, 1))
    features, height = features[:_MOST_FEATURES], 0.8 / max(len(groups), 1)
    effects, strength = table["price_effect"].to_dict(), table["association"].to_dict()
    for k, group in enumerate(groups):
        y = np.arange(len(features)) - 0.4 + (k + 0.5) * height
        ax.barh(y, [effects[own, group] for own in features], height, label=f" {group}")
    largest = [max(strength[own, group] for group in groups) for own in features]
    _canvas.name_ticks(ax, (f"{a:.2f}  {f}" for f, a in zip(features, largest, strict=True)), "y")
    ax.axvline(0, color=GUIDE, linewidth=1)
    ax.set_ylim(max(len(features), 3) - 0.5, -0.5)
    _canvas.as_percent(ax.xaxis, "+")
    return _canvas.finish(ax, "effect on the group's price", "association, and feature", "above")
