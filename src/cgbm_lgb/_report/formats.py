"""Figures as the page's tables show them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb import diagnostics
from cgbm_lgb._report.figures import LEFT_OUT
from cgbm_lgb.diagnostics._backtest import Backtest, Z
from cgbm_lgb.diagnostics._segments import text


class Table(NamedTuple):
    """Cells as text. All columns but the first are figures."""

    head: list[str]
    rows: list[list[str]]


def numbers(values: ArrayLike, digits: int = 4) -> str:
    return " and ".join(_number(value, digits) for value in np.ravel(values))


def _number(value: float, digits: int) -> str:
    if np.isnan(value):
        return "n/a"
    # text would take this for a year, and leave the separator out.
    return f"{value:,.0f}" if 1000 <= abs(value) < 10_000 and digits <= 4 else text(value, digits)


def percent(share: float, sign: str = "") -> str:
    return f"{share:{sign}z.1%}" if np.isfinite(share) else "n/a"


def part_name(prefix: str) -> str:
    """``Theft__frequency__`` in words."""
    return ": ".join(prefix.removesuffix("__").rsplit("__", 1))


def ratio(data: Backtest | None) -> str:
    """Actual over expected, and the half-width of its 95% band."""
    if data is None:
        return "n/a"
    try:
        comparison = data.mean_comparison
    except LEFT_OUT:
        return "n/a"
    expected, error = comparison.expected.sum(), comparison.errors(data.overall)[0]
    if data.is_signed or not expected > 0:
        return "n/a"
    band = f" ± {Z * error / expected:.3f}" if np.isfinite(error) else ""
    return f"{comparison.actual.sum() / expected:.3f}{band}"


def gini(data: Backtest, like: Backtest | None = None) -> str:
    """Empty if there is none. A baseline is ranked by the exposure and weights of ``like``."""
    try:
        return f"{diagnostics.gini(data if like is None else replace(data, rows=like.rows)):z.3f}"
    except LEFT_OUT:
        return ""
