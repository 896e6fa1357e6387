"""Winsorising, which keeps a few enormous claims, weights or exposures from deciding a fit."""

from dataclasses import replace

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb._utils.messages import count_rows, warn
from cgbm_lgb.distributions import LOG, Family

#: A response is enormous at this many times the fifth largest, among at least this many claims.
_ENORMOUS, _LEAST_CLAIMS = 100, 30


def fifth_largest(sizes: Array) -> float:
    """A yardstick for the largest sizes that up to four outliers cannot stretch."""
    return float(_top(np.array(workers.allreduce_sum(_top(sizes, 5).tolist())), 5)[0])


def _top(values: Array, count: int) -> Array:
    """The largest values, in ascending order."""
    return np.sort(np.partition(values, -count)[-count:] if len(values) > count else values)


def winsorised(family: Family, rows: Observations) -> Observations:
    """The rows as trees learn from them and are validated on them."""
    given = rows
    if (weight := winsorised_weights(rows.weights, rows.units)) is not None:
        rows = replace(rows, weight=weight, given=given)
    if family.heavy_tailed:
        return rows
    capped = np.array([_capped(y, family, rows) for y in np.atleast_2d(rows.y.T)])
    capped = capped.T.reshape(rows.y.shape)
    changed = workers.anywhere((capped != rows.y).any())
    return replace(rows, y=capped, given=given) if changed else rows


def winsorised_weights(weight: Array, exposure: Array | float) -> Array | None:
    """Lower weights for rows that would outweigh all others, or None if there are none."""
    volume = weight * exposure
    giants = overwhelming(volume)
    if not (count := workers.allreduce_sum(int(giants.sum()))):
        return None
    largest = workers.largest(volume[~giants])
    warn(
        f"Weight times exposure is up to {workers.largest(volume) / largest:.3g} times as large in "
        f"{count_rows(count)} as in any other, so nothing could be learnt from the "
        "others. The fit gives those rows no more weight than the next largest."
    )
    return weight * (largest / np.maximum(volume, largest))


def overwhelming(volume: Array) -> Mask:
    """Up to 1% of the rows that each outweigh any other 1,000 times, and together all 10 times."""
    n_rows = workers.allreduce_sum(len(volume))
    most = min(max(n_rows // 100, 4), n_rows // 2)
    if workers.largest(volume) > 10 * workers.mean(volume):
        top = _top(volume, most + 1)
        below_gaps = top[(np.append(top[1:], np.inf) > 1000 * top) & (top > 0)]
        for cut in sorted(workers.allreduce_sum(below_gaps.tolist())):
            giants = volume > cut
            surplus = volume[giants].sum() - 10 * volume[~giants].sum()
            own = [giants.sum(), np.sum(volume[giants] <= 1000 * cut), surplus]
            count, in_gap, surplus = workers.allreduce_sum(np.array(own))
            if count <= most and not in_gap and surplus > 0:
                return giants
    return np.zeros(len(volume), dtype=bool)


def _capped(y: Array, family: Family, rows: Observations) -> Array:
    """Enormous responses brought down to the fifth largest, in proportion for a larger row."""
    centre = 0.0 if family.support.lower >= 0 else workers.median(y)
    distance = np.abs(y - centre)
    limit = fifth_largest(distance)
    claims = workers.allreduce_sum(np.count_nonzero(distance))
    if workers.largest(distance) <= _ENORMOUS * limit or claims < _LEAST_CLAIMS:
        return y
    first, size = family.parameters[0], rows.units
    if first in rows.offsets and family.links[first] is LOG:
        size = size * np.exp(rows.offsets[first] - workers.largest(rows.offsets[first]))
    with np.errstate(all="ignore"):
        limits = limit * np.fmax(size / fifth_largest(size), 1.0)
    lowered = centre + np.sign(y - centre) * (np.ceil(limits) if family.discrete else limits)
    lowered = np.maximum(lowered, rows.bounds.get("truncation", -np.inf))
    return np.where(distance > _ENORMOUS * limits, lowered, y)
