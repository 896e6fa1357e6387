"""Limiting each policy's change in premium, while the portfolio keeps its total."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from cgbm_lgb._data import frames
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array

_DECREASE = checks.real("a share from 0 to 1, such as 0.1 for 10%", lambda v: 0 <= v <= 1)
_INCREASE = checks.real("a share of 0 or more, such as 0.1 for 10%", lambda v: v >= 0)


def capped(new: Array, current: pd.Series, limit: Any, total: float) -> Array:
    """``new`` times one factor and then clipped, with the factor that gives the total."""
    low, high = _bounds(new, current, limit)
    priced = new > 0
    # A policy that the tariff prices at 0 stays at its floor, whatever the factor.
    least, most = low.sum(), np.where(priced, high, low).sum()
    if not least * (1 - 1e-12) <= total <= most * (1 + 1e-12):
        raise ValueError(
            f"Within these limits the total can be from {least:,.8g} to {most:,.8g}, but not "
            f"{total:,.8g}. Widen the limits, or give a total= in that range."
        )

    def at(log_factor: float) -> Array:
        return np.clip(np.exp(log_factor) * new, low, high)

    def excess(log_factor: float) -> float:
        return float(at(log_factor).sum() - total)

    # No premium changes by a factor of e^100, so at either end all policies are at their limits.
    for log_factor, sign in ((-100, 1), (100, -1)):
        if sign * excess(log_factor) >= 0:
            return at(log_factor)
    return at(brentq(excess, -100, 100, xtol=1e-14, maxiter=500))


def _bounds(new: Array, current: pd.Series, limit: Any) -> tuple[Array, Array]:
    pair = limit if isinstance(limit, tuple | list) else (limit, limit)
    if len(pair) != 2:
        raise ValueError(f"limit must be a share or a pair (decrease, increase), not {limit!r}.")
    decrease, increase = (1 if pair[0] is None else pair[0]), pair[1]
    _DECREASE.check("The largest decrease", decrease)
    if increase is not None:
        _INCREASE.check("The largest increase", increase)
    premiums = frames.numbers(current, "current")
    frames.refuse_rows(
        (premiums < 0) | np.isinf(premiums) | ((premiums == 0) & (new > 0)),
        current,
        "The current premium is not a positive amount",
        "For a policy that has none, give NaN: its premium then has no limit.",
    )
    high = np.full(len(new), np.nan) if increase in (None, np.inf) else premiums * (1 + increase)
    return np.nan_to_num(premiums * (1 - decrease)), np.where(np.isnan(high), np.inf, high)
