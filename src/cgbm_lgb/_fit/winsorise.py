"""Winsorising, which keeps a few enormous claims, weights or exposures from deciding a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb._utils.messages import count_rows, warn
from cgbm_lgb.distributions import LOG, Family

#: A response is enormous at this many times the fifth largest, among at least this many claims.
_ENORMOUS, _LEAST_CLAIMS = 100, 30
#: A claim decides the price level at this share of the total, if it is also enormous for its row.
_DECISIVE = 0.2
#: An overwhelming row is no rating cell if its weight is this many times any other row's, or if
#: its response per unit of exposure is this many times above or below theirs.
_ABSURD_WEIGHT, _ABSURD_RATE = 1e6, 30


def fifth_largest(sizes: Array) -> float:
    """A yardstick for the largest sizes that up to four outliers cannot stretch."""
    return float(_top(np.array(workers.allreduce_sum(_top(sizes, 5).tolist())), 5)[0])


def _top(values: Array, count: int) -> Array:
    """The largest values, in ascending order."""
    return np.sort(np.partition(values, -count)[-count:] if len(values) > count else values)


def winsorised(family: Family, rows: Observations) -> Observations:
    """The rows as trees learn from them and are validated on them."""
    given = rows
    if workers.anywhere((giants := overwhelming(rows.weights * rows.units)).any()):
        weight = _lowered(rows.weights, rows.units, giants, _absurd(rows))
        rows = replace(rows, weight=weight, given=given)
    if family.heavy_tailed:
        return rows
    capped = np.array([_capped(y, family, rows) for y in np.atleast_2d(rows.y.T)])
    capped = capped.T.reshape(rows.y.shape)
    changed = workers.anywhere((capped != rows.y).any())
    return replace(rows, y=capped, given=given) if changed else rows


def winsorised_weights(weight: Array, exposure: Array | float) -> Array | None:
    """Lower weights for rows that would outweigh all others, or None if there are none."""
    giants = overwhelming(weight * exposure)
    return _lowered(weight, exposure, giants, giants) if workers.anywhere(giants.any()) else None


def _lowered(weight: Array, exposure: Array | float, giants: Mask, absurd: Mask) -> Array:
    volume = weight * exposure
    largest = workers.largest(volume[~giants])
    count, n_absurd = workers.allreduce_sum(np.array([giants.sum(), absurd.sum()]))
    if n_absurd:
        warn(
            f"Weight times exposure is up to {workers.largest(volume[absurd]) / largest:.3g} times "
            f"as large in {count_rows(n_absurd)} as in any other, so nothing could be learnt from "
            "the others. The fit gives those rows no more weight than the next largest."
        )
    others = workers.allreduce_sum(volume[~giants].sum())
    if n_cells := count - n_absurd:
        cells = workers.allreduce_sum(volume[giants & ~absurd].sum())
        warn(
            f"Weight times exposure is {cells / others:.3g} times as large in "
            f"{count_rows(n_cells)} as in all others together. They are taken to be large rating "
            "cells, and so set the level of the predictions. If that is a mistake, correct them."
        )
    # Together the cells get as much say in the trees as all other rows. With less the trees miss
    # the cells' own rates, and with all of it they cannot split among the others.
    most = np.where(absurd, largest, max(largest, others / max(n_cells, 1)))
    return weight * (most / np.maximum(volume, most))


def _absurd(rows: Observations) -> Mask:
    """The overwhelming rows that must be mistakes. The others are large rating cells."""
    giants = overwhelming(rows.weights * rows.units)
    absurd = rows.weights >= _ABSURD_WEIGHT * workers.largest(rows.weights[~giants])
    sizes = np.abs(np.atleast_2d(rows.y.T)).sum(axis=0)
    usual = workers.ratio(*((rows.weights * own)[~giants].sum() for own in (sizes, rows.units)))
    rates = sizes / rows.units
    return giants & (absurd | (rates > usual * _ABSURD_RATE) | (rates < usual / _ABSURD_RATE))


def for_totals(rows: Observations) -> Observations:
    """Winsorised rows as the balance counts them: all in full, but for absurd weights."""
    if (given := rows.given) is None:
        return rows
    return replace(given, weight=np.where(_absurd(given), rows.weights, given.weights))


def choices(rows: Observations) -> dict[str, Any]:
    """What has been winsorised in these rows, for ``fit_summary_``."""
    if (given := rows.given) is None:
        return {}
    capped, lowered = given.y != rows.y, rows.weights < given.weights
    record: dict[str, Any] = {}
    if count := workers.allreduce_sum(int(np.atleast_2d(capped.T).any(axis=0).sum())):
        record["responses_capped_for_trees"] = {
            "rows": count,
            "largest": float(workers.largest(np.abs(given.y[capped]))),
            "capped_at": float(workers.largest(np.abs(rows.y[capped]))),
        }
    if count := workers.allreduce_sum(int(lowered.sum())):
        record["weights_capped_for_trees"] = {
            "rows": count,
            "largest_reduction": float(workers.largest(given.weights / rows.weights)),
            "rows_capped_in_the_balance_too": workers.allreduce_sum(int(_absurd(given).sum())),
        }
    return record


def warn_of_enormous_claim(family: Family, frame: pd.DataFrame, rows: Observations) -> None:
    """Name the largest response, if it is capped for the trees or decides the price level."""
    for y in np.atleast_2d(rows.y.T):
        amounts, weights = np.abs(y), rows.weights
        claims = amounts > 0
        if workers.allreduce_sum(int(claims.sum())) < _LEAST_CLAIMS:
            continue
        shares = weights * amounts / workers.allreduce_sum(float(weights @ amounts))
        suspects = shares >= _DECISIVE
        if workers.anywhere(suspects.any()):
            others, size = claims & ~suspects, _sizes(family, rows)
            allowance = np.fmax(size / workers.mean(size[others]), 1.0)
            suspects &= amounts > _ENORMOUS * allowance * workers.mean(amounts[others])
        if not family.heavy_tailed:
            suspects |= _capped(y, family, rows) != y
        own = np.flatnonzero(suspects)
        labels = frame.index[own].tolist()
        if found := workers.allreduce_sum(list(zip(shares[own], y[own], labels, strict=True))):
            share, value, label = max(found, key=lambda row: row[0])
            more = f" It is the largest of {len(found)} such rows." if len(found) > 1 else ""
            warn(
                f"y is {value:g} at index {label!r}, which is {share:.1%} of the total of all "
                f"rows.{more} It can move every prediction. If it is a mistake, correct it. If it "
                "is a real claim, consider capping y and adding a load for large losses, as "
                "FrequencySeverity(cap=...) does."
            )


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
    size = _sizes(family, rows)
    with np.errstate(all="ignore"):
        limits = limit * np.fmax(size / fifth_largest(size), 1.0)
    lowered = centre + np.sign(y - centre) * (np.ceil(limits) if family.discrete else limits)
    lowered = np.maximum(lowered, rows.bounds.get("truncation", -np.inf))
    return np.where(distance > _ENORMOUS * limits, lowered, y)


def _sizes(family: Family, rows: Observations) -> Array:
    """In proportion to what the exposure and the offset lead one to expect of each row."""
    first = family.parameters[0]
    if first in rows.offsets and family.links[first] is LOG:
        return rows.units * np.exp(rows.offsets[first] - workers.largest(rows.offsets[first]))
    return rows.units
