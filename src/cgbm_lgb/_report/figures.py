"""Plots as SVG for a page, drawn without pyplot and without a layout engine, which is slow."""

from __future__ import annotations

import io
import math
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cgbm_lgb.plots import _canvas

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
    ax.set_position((left / _WIDTH, bottom / height, 0.97 - left / _WIDTH, _HEIGHT / height))
    # With their places given, matplotlib need not measure every tick label to find them.
    ax.xaxis.set_label_coords(0.5, (0.2 - bottom) / _HEIGHT)
    ax.yaxis.set_label_coords((0.16 - left) / (0.97 * _WIDTH - left), 0.5)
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


def effect(curve: pd.Series, numeric: bool, ax: Axes) -> Axes:
    ax = _canvas.plain(ax)
    if numeric:
        x = curve.index.to_numpy(float)
        ax.plot(x, curve.to_numpy(), ".-" if len(x) < 15 else "-", color=_canvas.MODEL)
        if 0 < 300 * x[0] < x[-1] > 20 * np.median(x):
            ax.set_xscale("log")
        _canvas.as_numbers(ax.xaxis)
    else:
        ax.plot(curve.to_numpy(), "o", color=_canvas.MODEL, markersize=4)
        ax.grid(axis="x", color=_canvas.PALE)
        _canvas.name_ticks(ax, curve.index)
    _canvas.as_numbers(ax.yaxis)
    return _canvas.finish(ax, curve.index.name, curve.name, None)
