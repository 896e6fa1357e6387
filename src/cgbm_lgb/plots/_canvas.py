"""What the plots share: axes, colours, and labels that stay the user's own text."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from cgbm_lgb._utils.messages import extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend
    from matplotlib.text import Text

#: One colour for each role, in all plots. They stay apart in grey and for the colour-blind.
ACTUAL, MODEL, BASELINE, GUIDE, PALE = "#1c2733", "#0072b2", "#e69f00", "#8a949e", "#dfe4e9"
_LONGEST_LABEL = 22


def require(module: str) -> Any:
    return extra(module, "plots")


def axes_for(table: pd.DataFrame, name: str, columns: Iterable[str], ax: Axes | None) -> Axes:
    """The given axes or new ones, once it is clear that the table is the right one."""
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table.columns):
        raise TypeError(f"plots.{name} draws the table that diagnostics.{name} returns.")
    if ax is None:
        ax = require("matplotlib.pyplot").subplots(figsize=(6.4, 4), layout="constrained")[1]
    return plain(ax)


def plain(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def finish(ax: Axes, x: object, y: object, legend: str | None = "best") -> Axes:
    texts = [ax.set_xlabel("" if x is None else str(x)), ax.set_ylabel(str(y))]
    if legend and ax.get_legend_handles_labels()[0]:
        style: dict[str, Any] = {"loc": legend, "frameon": False, "fontsize": "small"}
        if legend == "above":
            style |= {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4, "borderpad": 0}
        texts += ax.legend(**style, handlelength=1.4, columnspacing=1.2).get_texts()
    keep_as_text(texts)
    return ax


def make_room(ax: Axes, legend: Legend) -> None:
    """Narrow the axes by a legend on their right, unless the figure has a layout that does so."""
    if ax.figure.figure.get_layout_engine() is None:
        box = ax.get_position()
        share = (legend.get_window_extent().x1 - ax.bbox.x1) / ax.bbox.width
        ax.set_position(box.shrunk(max(1 - share, 0.3), 1))


def name_ticks(
    ax: Axes, labels: Iterable[object], axis: str = "x", longest: int = _LONGEST_LABEL
) -> None:
    """Put labels at 0, 1, 2, ..., slanted or thinned where they would collide."""
    names = [str(label) for label in labels]
    names = [n if len(n) <= longest else f"{n[: longest - 1]}…" for n in names]
    step = 1 + (len(names) - 1) // 32 if names else 1
    positions, names = range(0, len(names), step), names[::step]
    style: dict[str, Any] = {"fontsize": "small" if len(names) <= 20 else "x-small"}
    characters = 13 * ax.bbox.width / ax.figure.dpi
    if axis == "x" and len(names) * (1 + max(map(len, names), default=0)) > characters:
        style |= {"rotation": 40 if len(names) <= 20 else 60, "ha": "right"}
        style |= {"rotation_mode": "anchor"}
    own = getattr(ax, f"{axis}axis")
    keep_as_text(tick.label1 for tick in own.set_ticks(positions, names, **style))


def keep_as_text(texts: Iterable[Text]) -> None:
    """matplotlib would typeset ``$x$`` as a formula, and has no glyphs for many scripts."""
    for text in texts:
        text.set(parse_math=False, usetex=False)
        if fonts := dict.fromkeys(_font_for(c) for c in text.get_text() if c > "\u052f"):
            text.set_fontfamily([*text.get_fontfamily(), *filter(None, fonts)])


def as_percent(axis: Any, sign: str = "") -> None:
    axis.set_major_formatter(lambda value, _: f"{100 * value:{sign if value else ''}.4g}%")


def as_numbers(axis: Any) -> None:
    """Plain numbers, in place of powers of ten and of an offset in the corner."""
    axis.set_major_formatter(lambda value, _: short(value))
    axis.set_minor_locator(require("matplotlib.ticker").NullLocator())


def short(value: float, digits: int = 7) -> str:
    for unit, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if unit <= abs(value) < 1000 * unit:
            return f"{value / unit:.{digits}g}{suffix}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e6 and digits < 7 else f"{value:z,.{digits}g}"


def exposure_bars(ax: Axes, exposure: pd.Series) -> None:
    """In proportion along the foot of the axes, where they leave room below the curves."""
    low, high = ax.get_ylim()
    heights = 0.2 * exposure.to_numpy() / exposure.max()
    on_foot = ax.get_xaxis_transform()
    ax.bar(range(len(heights)), heights, color=PALE, transform=on_foot, label="exposure", zorder=0)
    foot = low * (low / high) ** 0.25 if ax.get_yscale() == "log" else low - (high - low) / 4
    ax.set(xlim=(-0.6, len(heights) - 0.4), ylim=(foot, high))
    # The room for the bars is no part of the scale.
    ticks = ax.yaxis.get_major_locator().tick_values(low, high)
    ax.set_yticks([tick for tick in ticks if low <= tick <= high])


def points_with_band(ax: Axes, x: Any, table: pd.DataFrame) -> None:
    """``actual`` between ``lower`` and ``upper``. A band may run out of the picture."""
    ax.plot(x, table["actual"].to_numpy(), "o", color=ACTUAL, markersize=4, label="actual")
    band = table[["lower", "upper"]].to_numpy().T
    (low, high), log = ax.get_ylim(), ax.get_yscale() == "log"
    room = high - low
    near = band.clip(low, 2 * high) if log else band.clip(low - room, high + room)
    ax.update_datalim([(x[0], near.min()), (x[0], near.max())])
    ax.autoscale_view()
    ax.set_ylim(ax.get_ylim())
    far = band.clip(low**2 / high / 100 if log else low - 9 * room, 10 * abs(high) + 9 * room)
    ax.vlines(x, far[0], far[1], color=ACTUAL, linewidth=1, alpha=0.6)


@cache
def _font_for(character: str) -> str | None:
    """An installed font that has it. matplotlib's last resort has only a box for each script."""
    fonts = require("matplotlib.font_manager")
    order = sorted(fonts.fontManager.ttflist, key=lambda f: ("Last Resort" in f.name, f.name))
    regular = (f for f in order if f.style == "normal" and f.weight in (400, 500))
    return next((f.name for f in regular if ord(character) in _characters(f.fname)), None)


@cache
def _characters(file: str) -> frozenset[int]:
    try:
        return frozenset(require("matplotlib.ft2font").FT2Font(file).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives their files.
        return frozenset()
