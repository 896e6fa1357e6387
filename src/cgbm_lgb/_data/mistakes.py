"""Responses, exposures and offsets that are valid numbers, but not what the user means."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import IDENTITY, LOG, Family

#: The sum of fewer values than this could meet another value by chance.
_LEAST_TERMS = 20
#: By this share, a total may miss the sum of values that were rounded for display.
_ROUNDED = 2e-3
#: A lead in log-likelihood that the wrong one of two readings gets less than once in 400 tables.
_DECISIVE = 4.0
#: No two risks differ by the exponential of this, which is 1e13.
_ABSURD_RANGE = 30.0
#: Enough rows to tell two readings of a column apart.
_SAMPLE = 50_000
_DURATION = re.compile(r"(?i)expos|duration|^(policy.?)?years$")


def check_totals_row(index: pd.Index, columns: Mapping[str, Array | None]) -> None:
    """Refuse a row that adds up all others, or those above it. ``columns`` are named for errors."""
    summed = {
        name: values
        for name, values in columns.items()
        if values is not None and values.ndim == 1 and len(values) and values.min() >= 0
    }
    for row in sorted({row for values in summed.values() for row in _possible_totals(values)}):
        for of_all, where in ((True, "all other rows"), (False, "the rows above it")):
            if names := _summed_columns(summed, row, of_all):
                raise ValueError(
                    f"The row at index {index[row]} holds the sum of {where} in "
                    f"{' and '.join(names)}, so it is a totals row, as a spreadsheet has. Drop it, "
                    "and any subtotals."
                )


@np.errstate(all="ignore")
def _summed_columns(columns: Mapping[str, Array], row: int, of_all: bool) -> list[str]:
    """The columns in which a row holds a sum, unless that could be chance."""
    close, many, exact = [], False, False
    for name, values in columns.items():
        terms = values if of_all else values[: row + 1]
        error = abs(terms.sum() / values[row] - 2)
        if not (error < _ROUNDED and (count := np.count_nonzero(terms) - 1) >= 3):
            continue
        # Of two enormous values that are equal, each is about the sum of all others.
        if not error < 0.01 * (1 - np.delete(terms, row).max() / values[row]):
            continue
        close.append(name)
        if count >= _LEAST_TERMS:
            many = True
            # There are many partial sums, so one of them may well meet a small count.
            exact |= error < 1e-4 if of_all else (error < 1e-9 and values[row] > 1000)
    return close if exact or (len(close) > 1 and (many or (of_all and len(terms) > 10))) else []


def _possible_totals(values: Array) -> list[int]:
    """The row of the largest value, and the first that is near the sum of many above it."""
    near = np.flatnonzero(np.abs(np.cumsum(values) - 2 * values) < _ROUNDED * values)
    return [int(values.argmax()), *near[near >= _LEAST_TERMS][:1].tolist()]


def check_rows_for_totals(frame: pd.DataFrame, rows: Observations) -> None:
    columns = {"y": rows.y, "the exposure": rows.exposure, "the weight": rows.weight}
    check_totals_row(frame.index, columns)


def check_offsets(family: Family, roles: Roles, rows: Observations) -> None:
    """Refuse an offset that is a duration or an amount, and not the log of one."""
    for name, label in roles.offsets.items():
        if (link := family.links[name]) is IDENTITY:
            continue
        own = _sample(rows)
        offset = own.offsets[name]
        low, high = -workers.largest(-offset), workers.largest(offset)
        if low < 0 or low == high:
            continue
        if link is LOG and name == family.parameters[0] and family.support.lower >= 0:
            evidence = _evidence_of_no_log(label, offset, own, low, high)
        else:
            evidence = np.inf if high - low > _ABSURD_RANGE else 0.0
        message = (
            f"The offset {label!r} runs from {low:.4g} to {high:.4g}, and seems to lack its "
            f"{link.name}: an offset is added to the {link.name} of {name!r}. Take the "
            f"{link.name} first, or name a duration or volume as exposure=. If it is on that "
            "scale already, subtract its mean, which the intercept makes up for."
        )
        if evidence > _DECISIVE:
            raise ValueError(message)
        if evidence > _DECISIVE / 2:
            warn(message)


def _evidence_of_no_log(
    label: Label, offset: Array, rows: Observations, low: float, high: float
) -> float:
    """How much better y follows the offset itself than its exponential, in log-likelihood."""
    like_years, absurd = 0.9 < high < 1.1, high - low > _ABSURD_RANGE
    whole, mean = not workers.anywhere((offset % 1).any()), workers.mean(offset)
    # The logs of days or of amounts lie close together for their size. Days and amounts do not.
    scattered = workers.mean((offset / mean - 1) ** 2) > 0.3**2
    if not (like_years or absurd or (low < high / 4 and (whole or scattered))):
        return 0.0
    # Policies in force all year. A log is hardly ever exactly 1, but a flag or a step can be.
    in_between = workers.mean((offset % 0.25 > 0).astype(float)) > 0.2
    if high < 2.5 and in_between and workers.mean((offset == 1).astype(float)) > 0.02:
        return np.inf
    scales = np.log(rows.units)
    as_factor = scales + np.log(offset.clip(1e-3 * high))
    powers = (1, 0, 0.5, 0.25)
    lead, over_none, *over_parts = _leads(rows, as_factor, [scales + p * offset for p in powers])
    if absurd:
        return np.inf if lead > 0 else 0.0
    if like_years and _DURATION.search(str(label)):
        return np.inf if lead > -_DECISIVE else 0.0
    # A true log may overstate its effect: claims often grow more slowly than the time on risk.
    if over_none < 0 or (not whole and high > 1.1 and min(over_parts) < -_DECISIVE / 2):
        return 0.0
    return min(lead, over_none) if not (like_years or whole) else lead


def check_averages(family: Family, roles: Roles, rows: Observations) -> None:
    """Warn of a y that is per unit of exposure already, such as a frequency or an average claim."""
    if roles.exposure is None or rows.y.ndim > 1:
        return
    own = _sample(rows)
    y, exposure = own.y, own.units
    if _mostly_whole(y, exposure, 1, 0.01):
        sign = "y times the exposure is a whole number, and y is not"
    elif _mostly_whole(y, exposure, 100, 1e-3):
        sign = "y times the exposure is an amount in whole cents, and y is not"
    elif not family.discrete and _ignores_number_of_claims(own):
        sign = "y does not grow with the exposure"
    else:
        return
    warn(
        f"y looks like a frequency or an average per unit of {roles.exposure!r}: {sign}. With "
        "exposure=, y must be each row's total, so multiply it by the exposure."
    )


def _mostly_whole(y: Array, exposure: Array, parts: int, tolerance: float) -> bool:
    """Whether y times the exposure comes in whole parts of 1, on the rows where y does not."""

    def is_whole(values: Array) -> Mask:
        return (np.abs(values - values.round()) < tolerance) & (values > 0.5)

    # A round exposure, such as 10, would make whole numbers of any y with few decimals.
    telling = (y > 0) & ~is_whole(parts * y) & (exposure % 5 != 0)
    counts = [telling.sum(), is_whole(parts * y[telling] * exposure[telling]).sum()]
    n_telling, n_whole = workers.allreduce_sum(np.array(counts))
    return bool(n_telling >= 10 and n_whole >= 0.9 * n_telling)


def _ignores_number_of_claims(rows: Observations) -> bool:
    """Whether the exposure could be a number of claims, and y is much the same for any number."""
    if workers.anywhere((rows.units % 1).any() or (rows.y <= 0).any()):
        return False
    scales = np.log(rows.units)
    return min(_leads(rows, 0 * scales, [scales, scales / 2])) > _DECISIVE


@np.errstate(all="ignore")
def _leads(rows: Observations, log_mean: Array, rivals: list[Array]) -> list[float]:
    """The lead of one log mean over each rival, in quasi-Poisson log-likelihood.

    Each is known but for a constant, which is fitted.
    """
    y, weights = rows.y, rows.weights
    if not (total := workers.allreduce_sum(float(weights @ y))) > 0:
        return [0.0] * len(rivals)

    def balanced(eta: Array) -> Array:
        eta = eta - workers.largest(eta)
        return eta + np.log(total / workers.allreduce_sum(float(weights @ np.exp(eta))))

    own = balanced(log_mean)
    dispersion = workers.allreduce_sum(((weights * (y - np.exp(own))) ** 2).sum()) / total
    gains = np.array([(weights * y) @ (own - balanced(rival)) for rival in rivals])
    return list(np.nan_to_num(workers.allreduce_sum(gains) / dispersion))


def _sample(rows: Observations) -> Observations:
    informative = np.flatnonzero(rows.informative())
    return rows[informative[:: 1 + len(informative) // _SAMPLE]]
