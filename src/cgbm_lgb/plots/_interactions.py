"""Plots of pairs of features: their ranking, and one pair as lines, a heat map or a map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.plots import _canvas
from cgbm_lgb.plots._canvas import ACTUAL, BASELINE, GUIDE, MODEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: One for each line of a factor. Bands of a number run from dark to light, and may be more.
_COLOURS = (MODEL, BASELINE, "#009e73", "#cc79a7", ACTUAL, "#56b4e9")
_MOST_BANDS = 11


def interactions(table: pd.DataFrame, ax: Axes | None = None, top: int = 15) -> Axes:
    """Draw the strongest pairs as bars: what the model has, and what it has missed.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.interactions``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.
    top : int, default 15
        The most pairs to draw.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> import pandas as pd
    >>> from matplotlib.figure import Figure
    >>> table = pd.DataFrame({"first": ["age"], "second": ["power"], "strength": [0.05]})
    >>> len(cg.plots.interactions(table, Figure().subplots()).patches)
    1
    """
    checks.whole(1).check("top", top)
    ax = _canvas.axes_for(table, "interactions", ("first", "second", "strength"), ax)
    shown = table.head(top)
    y, strength = np.arange(len(shown)), shown["strength"].to_numpy()
    bars = ax.barh(y, strength, color=MODEL)
    if "missed" in shown:
        bars.set_label("in the model")
        ax.barh(y, shown["missed"].to_numpy(), left=strength, color=BASELINE, label="missed")
    # Not by name_ticks, which would cut the second name off.
    names = [f"{a} \u00d7 {b}" for a, b in zip(shown["first"], shown["second"], strict=True)]
    ax.set_yticks(y, names, fontsize="small")
    _canvas.keep_as_text(ax.get_yticklabels())
    ax.set(ylim=(max(len(shown), 1) - 0.4, -0.6), xlim=(0, None))
    return _canvas.finish(ax, f"size of the interaction in {_scale(table)}", "", "above")


def two_way(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the joint effect of two features.

    If one of them has few segments, each is a line, and lines are parallel where the features do
    not interact. Otherwise this is a heat map, and for coordinates a map. Cells without a policy
    are left blank.

    Parameters
    ----------
    table : DataFrame
        From ``diagnostics.two_way``.
    ax : matplotlib Axes, optional
        Where to draw. By default pyplot makes a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> from matplotlib.figure import Figure
    >>> policies = cg.datasets.simulate_motor(2000).policies
    >>> model = cg.CGBMRegressor(
    ...     "poisson", exposure="Exposure", features=["DrivAge", "VehGas"], cv=0.2
    ... ).fit(policies, policies["ClaimNb"])
    >>> cg.plots.two_way(cg.diagnostics.two_way(model, policies), Figure().subplots()).get_xlabel()
    'DrivAge'
    """
    ax = _canvas.axes_for(table, "two_way", ("exposure", "effect"), ax)
    log = "relativity" in table
    values = _grid(table, "relativity" if log else "effect")
    what = f"relativity of {table.attrs['of']}" if log else f"effect on {_scale(table)}"
    if table.attrs["map"]:
        _colour_cells(ax, values, log, what)
        east, north = (values.axes[k].to_numpy() for k in (0, 1))
        ax.images[-1].set_extent((*_ends(east), *_ends(north)))
        # Away from the equator, a degree of longitude is shorter than one of latitude.
        degrees = "lat" in str(values.columns.name).lower() and np.abs(north).max() < 90
        ax.set_aspect(1 / np.cos(np.radians(north.mean())) if degrees else 1)
        return _canvas.finish(ax, values.index.name, values.columns.name, None)
    exposure, ordered = _grid(table, "exposure"), list(table.attrs["ordered"])
    fits = [
        n <= (_MOST_BANDS if own else len(_COLOURS))
        for n, own in zip(values.shape, ordered, strict=True)
    ]
    if fits[0] and (not fits[1] or values.shape[0] < values.shape[1]):
        values, exposure, ordered = values.T, exposure.T, ordered[::-1]
    if any(fits):
        _lines(ax, values, log, *ordered)
        _canvas.exposure_bars(ax, exposure.sum(axis=1))
        _canvas.as_numbers(ax.yaxis)
        legend = ax.legend(
            handles=ax.lines[1:], loc="upper left", bbox_to_anchor=(1, 1), frameon=False,
            title=str(values.columns.name), fontsize="small",
        )  # fmt: skip
        # Set here, since a legend takes a label that starts with an underscore for no label.
        for text, label in zip(legend.get_texts(), values.columns, strict=True):
            text.set_text(label)
        _canvas.keep_as_text([legend.get_title(), *legend.get_texts()])
        _canvas.make_room(ax, legend)
    else:
        _colour_cells(ax, values, log, what)
        _canvas.name_ticks(ax, values.columns, "y")
    _canvas.name_ticks(ax, values.index)
    return _canvas.finish(ax, values.index.name, what if any(fits) else values.columns.name, None)


def _scale(table: pd.DataFrame) -> str:
    of, link = table.attrs.get("of", "mean"), table.attrs.get("link", "identity")
    return of if link == "identity" else f"{link}({of})"


def _grid(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """One column as a matrix, with the segments in their own order."""
    values = np.full(table.index.levshape, np.nan)
    values[tuple(table.index.codes)] = table[column]
    return pd.DataFrame(values, *table.index.levels)


def _ends(middles: Array) -> tuple[float, float]:
    half = (middles[1] - middles[0]) / 2
    return middles[0] - half, middles[-1] + half


def _lines(ax: Axes, values: pd.DataFrame, log: bool, x_ordered: bool, bands: bool) -> None:
    count = values.shape[1]
    shades = _canvas.require("matplotlib").colormaps["viridis"](np.linspace(0, 0.9, count))
    ax.axhline(float(log), color=GUIDE, linewidth=1, linestyle=":")
    # A solid line between unordered levels would suggest a trend.
    style = ".-" if x_ordered else "o:"
    for k, line in enumerate(values.to_numpy().T):
        colour = shades[k] if bands and count > 2 else _COLOURS[k]
        ax.plot(line, style, color=colour, markersize=5, label=f"line {k}")
    if log:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(_ratio_ticks(*ax.get_ylim()))


def _ratio_ticks(low: float, high: float) -> Any:
    """Round relativities. A log scale by itself marks only the powers of ten."""
    ticker = _canvas.require("matplotlib.ticker")
    if high > 8 * low:
        return ticker.LogLocator(subs=(1, 2, 5))
    return ticker.MaxNLocator(9, steps=[1, 2, 2.5, 5, 10])


def _colour_cells(ax: Axes, values: pd.DataFrame, log: bool, what: str) -> None:
    """Blue below the average and red above. The middle is grey, so that a blank cell shows."""
    colours, cells = _canvas.require("matplotlib.colors"), values.to_numpy().T
    reach = max(np.nanmax(np.abs(np.log(cells) if log else cells)), 1e-3)
    norm = colours.LogNorm(*np.exp([-reach, reach])) if log else colours.Normalize(-reach, reach)
    image = ax.imshow(cells, "coolwarm", norm, aspect="auto", origin="lower", interpolation="none")
    bar = ax.figure.colorbar(image, ax=ax, label=what)
    if log:
        bar.locator = _ratio_ticks(norm.vmin, norm.vmax)
    _canvas.as_numbers(bar.ax.yaxis)
