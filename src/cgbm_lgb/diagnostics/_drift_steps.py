"""The steps from one period's cost to the next one's: mix, frequency and severity."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.diagnostics._apart import Apart, counts_of
from cgbm_lgb.diagnostics._backtest import Backtest
from cgbm_lgb.pricing._means_only import NotApplicable

#: What is left after the mix, if premiums alone cannot tell the two apart.
_BOTH = "frequency and severity"
#: From an estimator and some rows to a number for each.
Figure = Callable[[Any, pd.DataFrame], Array]


def only_part(data: Backtest) -> str | None:
    """What a response is of, if it is no total of a number of amounts."""
    family = data.ground_up.family
    if family.discrete:
        return "frequency"
    return None if 0 in family.atoms else "severity"


def steps_between(old: Apart, new: Apart, old_volume: float, new_volume: float) -> dict[str, float]:
    """The cost per unit of exposure, from the old one through each cause to the new ``total``."""
    if any(own.total.is_signed or own.total.y.min() < 0 for own in (old, new)):
        raise NotApplicable("drift compares ratios, so it needs claims and prices from 0 up.")
    start = _sum(old.total, old.total.y) / old_volume
    end = _sum(new.total, new.total.y) / new_volume
    before, after = _expected(
        old, new, lambda own, X: own.predict(X), [old.total.expected, new.total.expected]
    )
    steps = {"old": start, "mix": start * (after / new_volume) / (before / old_volume)}
    if (part := only_part(new.total)) is not None:
        steps["frequency"] = end if part == "frequency" else steps["mix"]
    elif new.total.means_only:
        return steps | {_BOTH: end, "total": end}
    else:
        before, after = _frequencies(old, new)
        steps["frequency"] = steps["mix"] * after / before if before > 0 else end
    return steps | {"severity": end, "total": end}


def _sum(data: Backtest, totals: Array) -> float:
    return float(data.rows.weights @ totals)


def _expected(old: Apart, new: Apart, of: Figure, values: Sequence[Array]) -> Array:
    """Each period's sum of some expected values, with any trend and controls at one value.

    Otherwise a trend that the model foresaw would count as a change of mix. ``of`` is a figure
    that moves with time as those values do.
    """
    features = () if old.estimator is None else old.estimator.model_.schema.features
    labels, sums = {own.label for own in features if own.role and own.held is None}, []
    for own, expected in zip((old, new), values, strict=True):
        if labels:
            frame, undated = own.total.frame, own.total.frame.copy(deep=False)
            for label in labels:
                undated[label] = old.total.frame[label].array.take(np.zeros(len(frame), int))
            with collected():  # The backtest has warned of the same rows.
                expected = expected * of(own.estimator, undated) / of(own.estimator, frame)
        sums.append(_sum(own.total, expected))
    return np.array(sums)


def _frequencies(old: Apart, new: Apart) -> Array:
    """Each period's actual over expected number of claims, or else of rows with a claim."""
    if old.frequency is None or new.frequency is None:
        actual = [_sum(own.total, np.sign(own.total.y)) for own in (old, new)]
        chances = [own.total.sf(0.0) for own in (old, new)]
        return actual / _expected(old, new, lambda own, X: own.predict_dist(X).sf(0.0), chances)
    actual = [_sum(own, own.y) for own in (old.frequency, new.frequency)]
    numbers = [old.frequency.expected, new.frequency.expected]
    return actual / _expected(old, new, lambda own, X: counts_of(own).predict(X), numbers)
