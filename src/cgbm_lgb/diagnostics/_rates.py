"""Noticing a baseline that is per unit of exposure, where the total of each row is needed."""

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import warn


def warn_of_rates(baseline: Array, totals: Array, exposure: Array, X: pd.DataFrame) -> None:
    """Warn if a baseline resembles the model's rates, and not its ``totals``.

    It is no error, since a premium need not be in proportion to the exposure.
    """
    if baseline.shape != totals.shape or totals.ndim > 1 or (exposure == 1).all():
        return
    with np.errstate(all="ignore"):
        over_rate = np.log(baseline * exposure / totals)
    usable = np.isfinite(over_rate)
    if usable.sum() < 3 or not _are_rates(over_rate[usable], exposure[usable]):
        return
    names = [
        f" {label!r}"
        for label, values in X.items()
        if frames.holds_numbers(values) and np.array_equal(values.astype(float), exposure)
    ]
    warn(
        f"The baseline looks like a rate per unit of exposure, but is compared with the model's "
        f"total for each row. Multiply it by the exposure{''.join(names[:1])}, or fit it with that "
        "exposure."
    )


def _are_rates(over_rate: Array, exposure: Array) -> bool:
    """``over_rate`` is the log of the baseline over the model's rate.

    Against the log of the exposure, its slope is 1 for totals and 0 for rates. Rows count by their
    exposure, so that a minimum premium on the shortest policies does not flatten it.
    """
    share, x = exposure / exposure.sum(), np.log(exposure)
    level, usual = share @ over_rate, share @ x
    x, y = x - usual, over_rate - level
    if (spread := share @ x**2) > 1e-12:
        slope = share @ (x * y) / spread
        error = np.sqrt(np.sum((share * x * (y - slope * x)) ** 2)) / spread
        if error < 0.2:
            return bool(slope < 0.3 and slope + 4 * error < 1)
    # All rows have about the same exposure, so only the level can tell.
    return bool(abs(usual) > np.log(1.5) and abs(level) < abs(usual) / 4)
