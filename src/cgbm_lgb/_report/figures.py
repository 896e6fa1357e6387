"""Plots as SVG for a page, drawn without pyplot and without a layout engine, which is slow."""

from __future__ import annotations

import io
import math
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb import plots
from cgbm_lgb._utils import status
from cgbm_lgb.plots import _canvas
from cgbm_lgb.pricing._means_only import NotApplicable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: In inches: the figure's width, the axes' height, and that of a character in a tick label.
_WIDTH, _HEIGHT, _CHARACTER = 4.8, 1.95, 0.057
_STYLE = {
    "font.size": 8.5,
    # The browser sets the text, in whatever script, and it can be searched.
    "svg.fonttype": "none",
    "svg.hashsalt": "cgbm-lgb",
    "axes.edgecolor": _canvas.GUIDE,
    "xtick.color": _canvas.GUIDE,
    "ytick.color": _canvas.GUIDE,
    "xtick.labelcolor": _canvas.ACTUAL,
    "ytick.labelcolor": _canvas.ACTUAL,
}
_NEEDLESS = re.compile(
    r'<style.*?</style>|(?<=<g) id="[^"]*"| xmlns(?::xlink)?="[^"]*"| font-family: [^;"]*;?'
)
#: matplotlib's settings and Python's warning filters belong to the whole process.
_LOCK = threading.Lock()
#: The policies whose bands are drawn.
_POLICIES = 50
#: A diagnostic may have no meaning for a model, and a user's family may have only a density.
LEFT_OUT = (NotApplicable, NotImplementedError)


class Panel(NamedTuple):
    """A figure, or why there is none."""

    title: str
    svg: str = ""
    reason: str = ""


def try_panel(title: str, plot: Callable[..., Any]) -> Panel:
    try:
        with status.step(title):
            return Panel(title, svg(plot))
    except LEFT_OUT as error:
        return Panel(title, reason=str(error))


@contextmanager
def style() -> Iterator[None]:
    """The same look whatever the user's own style, which is restored afterwards."""
    styles = _canvas.require("matplotlib.style")
    with _LOCK, styles.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def svg(plot: Callable[..., Axes], *arguments: Any) -> str:
    """Draw on new axes, with margins that are estimated from the labels' lengths."""
    figure = _canvas.require("matplotlib.figure").Figure((_WIDTH, _HEIGHT))
    ax = plot(*arguments, figure.add_axes((0.15, 0, 0.82, 1)))
    left, bottom, top = 0.8, 0.48, 0.28
    if slant := ax.xaxis.get_major_ticks(1)[0].label1.get_rotation():
        longest = max(len(label.get_text()) for label in ax.get_xticklabels())
        bottom += (longest - 1) * _CHARACTER * math.sin(math.radians(slant))
    if ax.yaxis_inverted():
        longest = max(len(label.get_text()) for label in ax.get_yticklabels())
        left = max(left, 0.3 + longest * _CHARACTER)
    if (legend := ax.get_legend()) and len(legend.get_texts()) > 4:
        top += 0.15
    height = _HEIGHT + bottom + top
    figure.set_size_inches(_WIDTH, height)
    right = 0.8 if figure.axes[1:] else 0.97
    ax.set_position((left / _WIDTH, bottom / height, right - left / _WIDTH, _HEIGHT / height))
    for colour_bar in figure.axes[1:]:
        colour_bar.set_position((right + 0.02, bottom / height, 0.03, _HEIGHT / height))
    # With their places given, matplotlib need not measure every tick label to find them.
    ax.xaxis.set_label_coords(0.5, (0.2 - bottom) / _HEIGHT)
    ax.yaxis.set_label_coords((0.16 - left) / (right * _WIDTH - left), 0.5)
    ax.set_title("", y=1)
    buffer = io.StringIO()
    _canvas.require("matplotlib.backends.backend_svg").FigureCanvasSVG(figure).print_svg(
        buffer, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    text = buffer.getvalue()
    return _NEEDLESS.sub("", text[text.index("<svg") :])


def importance(shares: pd.Series, ax: Axes) -> Axes:
    ax = _canvas.plain(ax)
    ax.barh(range(len(shares)), shares, color=_canvas.MODEL)
    _canvas.name_ticks(ax, shares.index, "y")
    ax.set_ylim(max(len(shares), 4) - 0.4, -0.6)
    _canvas.as_percent(ax.xaxis)
    return _canvas.finish(ax, "share of the gain", "", None)


def effect(table: pd.DataFrame, ax: Axes) -> Axes:
    plots.partial_dependence(table, ax)
    if table.columns[0] == "relativity":
        ax.axhline(1, color=_canvas.GUIDE, linestyle=":", linewidth=1)
    if pd.api.types.is_any_real_numeric_dtype(x := table.index):
        if 0 < 300 * x[0] < x[-1] > 20 * np.median(x):
            ax.set_xscale("log")
        _canvas.as_numbers(ax.xaxis)
    else:
        ax.set_xlim(-0.6, len(x) - 0.4)
    return ax


def price_bands(table: pd.DataFrame, ax: Axes) -> Axes:
    """Policies at even ranks of the price, each with its band."""
    ranks = (np.arange(_POLICIES) + 0.5) / _POLICIES
    price, lower, upper = table.sort_values("price").to_numpy()[(ranks * len(table)).astype(int)].T
    ax = _canvas.plain(ax)
    ax.vlines(ranks, lower, upper, color=_canvas.MODEL, linewidth=1, alpha=0.6)
    ax.plot(ranks, price, ".", color=_canvas.MODEL)
    _canvas.as_percent(ax.xaxis)
    _canvas.as_numbers(ax.yaxis)
    return _canvas.finish(ax, "policies, by rising price", "price per unit of exposure", None)


def band_widths(table: pd.DataFrame, ax: Axes) -> Axes:
    widths = np.sort((table["upper"] - table["lower"]) / 2 / table["price"])
    ranks, ax = np.linspace(0, 0.99, 100), _canvas.plain(ax)
    ax.plot(ranks, widths[(ranks * len(widths)).astype(int)], color=_canvas.MODEL)
    ax.set_ylim(0, None)
    for axis in (ax.xaxis, ax.yaxis):
        _canvas.as_percent(axis)
    return _canvas.finish(ax, "policies, by rising width", "half of the band, over the price", None)
