"""The constants: the start before the first tree, and the balance after the last."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions import Family
from cgbm_lgb.distributions.links import IDENTITY
from cgbm_lgb.likelihood import Likelihood
from cgbm_lgb.messages import count_rows
from cgbm_lgb.observations import Observations

#: The search ends with the step that gains less than this, per row.
_TOLERANCE = 1e-12
#: The longest step of the search on a log scale.
_LONGEST_STEP = 2.0


def guess(family: Family, rows: Observations) -> dict[str, float]:
    """Rough intercepts, or an error if the rows cannot determine them."""
    ones = np.ones(len(rows))
    exposure = ones if rows.exposure is None else rows.exposure
    weight = ones if rows.weight is None else rows.weight / rows.weight.mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        values = family.guess(rows.y, exposure, weight)
    rates = rows.y / exposure
    no_spread = not family.discrete and np.ptp(rates) <= 1e-14 * np.abs(rates).max()
    if no_spread or not all(link.accepts(values[name]) for name, link in family.links.items()):
        raise ValueError(
            f"{family.name!r} cannot be estimated from n_samples={len(rows)}: y per unit of "
            f"exposure runs from {rates.min():g} to {rates.max():g} in {count_rows(len(rows))}. "
            "Counts need at least one claim, and other responses need to vary."
        )
    return {
        name: float(link(values[name]) - np.average(rows.offsets.get(name, 0 * ones), 0, weight))
        for name, link in family.links.items()
    }


def maximise(
    likelihood: Likelihood, intercepts: Mapping[str, float], free: Sequence[str]
) -> dict[str, float]:
    """Move the free intercepts, and the scores with them, to their joint maximum likelihood.

    This is BFGS that starts from the information, so it is indifferent to the response's unit.
    Where the peak is at infinity, as for counts without overdispersion, it ends once the
    likelihood is flat.
    """
    if not free:
        return dict(intercepts)
    origin = [likelihood.scores[name] for name in free]
    longest = [np.inf if likelihood.family.links[n] is IDENTITY else _LONGEST_STEP for n in free]

    def loss_at(shift: Array) -> float:
        for name, scores, change in zip(free, origin, shift, strict=True):
            likelihood.move(name, scores + change)
        return likelihood.loss()

    shift, loss = np.zeros(len(free)), likelihood.loss()
    gradient, information = likelihood.derivatives(free)
    inverse = np.diag(1 / information)
    for _ in range(500):
        step = -inverse @ gradient
        step /= max(1.0, np.max(np.abs(step) / longest))
        while not (new_loss := loss_at(shift + step)) <= loss and -gradient @ step > _TOLERANCE:
            step /= 2
        shift, loss = shift + step, new_loss
        if not -gradient @ step > _TOLERANCE:
            break
        new_gradient, information = likelihood.derivatives(free)
        change, gradient = new_gradient - gradient, new_gradient
        if (curvature := step @ change) > 0:
            turn = np.eye(len(free)) - np.outer(step, change) / curvature
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / curvature
        else:
            inverse = np.diag(1 / information)
    if not np.isfinite(loss):
        raise FloatingPointError(
            "The likelihood is not finite. Look for extreme values in y and the offsets."
        )
    moved = {
        name: intercepts[name] + change for name, change in zip(free, shift.tolist(), strict=True)
    }
    return {**intercepts, **moved}


def reestimate(
    likelihood: Likelihood,
    intercepts: Mapping[str, float],
    boosted: Collection[str],
    balance: bool,
) -> dict[str, float]:
    """The last step of a fit. Without balance, only parameters that have no trees move."""
    names = likelihood.family.parameters
    if not balance:
        return maximise(likelihood, intercepts, [name for name in names if name not in boosted])
    observed, expected = likelihood.totals()
    if likelihood.family.links["mean"] is IDENTITY:
        rows = likelihood.rows
        units = 1.0 if rows.exposure is None else np.average(rows.exposure, weights=rows.weight)
        shift = float((observed - expected) / units)
    else:
        shift = float(np.log(observed / expected))
    likelihood.move("mean", likelihood.scores["mean"] + shift)
    balanced = {**intercepts, "mean": intercepts["mean"] + shift}
    return maximise(likelihood, balanced, [name for name in names if name != "mean"])
