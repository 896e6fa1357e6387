"""Keeping a few enormous claims, weights or exposures from deciding a whole fit."""

from dataclasses import replace

import numpy as np

from cgbm_lgb.arrays import Array, Mask
from cgbm_lgb.distributions import LOG, Family
from cgbm_lgb.messages import count_rows, warn
from cgbm_lgb.observations import Observations

#: A response is enormous at this many times the fifth largest, among at least this many claims.
_ENORMOUS, _LEAST_CLAIMS = 100, 30


def fifth_largest(sizes: Array) -> float:
    """A yardstick for the largest sizes that up to four outliers cannot stretch."""
    rank = max(len(sizes) - 5, 0)
    return float(np.partition(sizes, rank)[rank])


def tamed(family: Family, rows: Observations) -> Observations:
    """The rows as trees learn from them and are validated on them."""
    given = rows
    if (weight := tamed_weights(rows.weights, rows.units)) is not None:
        rows = replace(rows, weight=weight, given=given)
    if family.heavy_tailed:
        return rows
    capped = np.apply_along_axis(_capped, 0, rows.y, family, rows)
    return rows if np.array_equal(capped, rows.y) else replace(rows, y=capped, given=given)


def tamed_weights(weight: Array, exposure: Array | float) -> Array | None:
    """Lower weights for rows that would outweigh all others, or None if there are none."""
    volume = weight * exposure
    if not (giants := overwhelming(volume)).any():
        return None
    largest = volume[~giants].max()
    warn(
        f"Weight times exposure is up to {volume.max() / largest:.3g} times as large in "
        f"{count_rows(int(giants.sum()))} as in any other, so nothing could be learnt from the "
        "others. The fit gives those rows no more weight than the next largest."
    )
    return weight * (largest / np.maximum(volume, largest))


def overwhelming(volume: Array) -> Mask:
    """Up to 1% of the rows that each outweigh any other 1,000 times, and together all 10 times."""
    most = min(max(len(volume) // 100, 4), len(volume) // 2)
    if volume.max() > 10 * volume.mean():
        top = np.sort(np.partition(volume, -most - 1)[-most - 1 :])
        for cut in top[:-1][(top[1:] > 1000 * top[:-1]) & (top[:-1] > 0)]:
            if volume[volume > cut].sum() > 10 * volume[volume <= cut].sum():
                return volume > cut
    return np.zeros(len(volume), dtype=bool)


def _capped(y: Array, family: Family, rows: Observations) -> Array:
    """Enormous responses brought down to the fifth largest, in proportion for a larger row."""
    centre = 0.0 if family.support.lower >= 0 else np.median(y)
    distance = np.abs(y - centre)
    limit = fifth_largest(distance)
    if distance.max() <= _ENORMOUS * limit or np.count_nonzero(distance) < _LEAST_CLAIMS:
        return y
    first, size = family.parameters[0], rows.units
    if first in rows.offsets and family.links[first] is LOG:
        size = size * np.exp(rows.offsets[first] - rows.offsets[first].max())
    with np.errstate(all="ignore"):
        limits = limit * np.fmax(size / fifth_largest(size), 1.0)
    lowered = centre + np.sign(y - centre) * (np.ceil(limits) if family.discrete else limits)
    lowered = np.maximum(lowered, rows.bounds.get("truncation", -np.inf))
    return np.where(distance > _ENORMOUS * limits, lowered, y)
