"""Moving the intercepts of any family until its means add up to the responses.

A family that does not quite fit can have its maximum likelihood far from the observed total. Of
all ways to close the gap, this takes about the one that costs the least likelihood. So a heavy
tail, about which the rows say little, gives way before the ordinary claims do.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from cgbm_lgb._fit import ties, winsorise
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import no_mean, warn
from cgbm_lgb.distributions import IDENTITY, Family

#: A gap of up to this share of the total is always closed: that is too little to harm a fit.
_HARMLESS = 0.03
#: Beyond that, a gap is noise up to this many standard errors, and none of it is at twice as many.
_NOISE = 2.0
#: A family is poor if its total moves by this share of the responses' size, at a significant cost.
_POOR_CHANGE = 0.1
#: A loss of log-likelihood that is not chance.
_SIGNIFICANT = 5.0
#: The smallest share of the rows that counts as a segment.
_SEGMENT = 0.01
#: The step of the differences, in standard deviations of one row's estimate of an intercept.
_STEP = 1e-6
#: The keys that it may write in ``fit_summary_``.
CHOICES = ("balance", "training_rows_without_a_mean")


class Balanced(NamedTuple):
    intercepts: dict[str, float]
    #: For ``fit_summary_``.
    choices: dict[str, Any]


def balanced(
    objective: Objective, intercepts: Mapping[str, float], free: Sequence[str], balance: bool
) -> Balanced:
    """The last move of the intercepts, and of the scores with them. It warns of missing means."""
    family, rows, result = objective.family, objective.rows, dict(intercepts)
    try:
        means = _means(objective)
    except NotImplementedError:
        return Balanced(result, {})
    if missing := workers.allreduce_sum(int((~np.isfinite(means)).any(axis=0).sum())):
        warn(no_mean(family.name, missing, rows.count))
        return Balanced(result, {"training_rows_without_a_mean": missing})
    level = {family.parameters[0], *family.rescaled(1.0)[1]}
    if not balance or rows.bounds or not level.issubset(free):
        return Balanced(result, {})

    counted = winsorise.for_totals(rows)
    has_cells = workers.anywhere((counted.weights != rows.weights).any())
    if family.balances and "mean" in free and not has_cells:
        # The estimate of the intercepts has balanced it, and no spread has moved it since.
        return Balanced(result, {})
    # The likelihood has not seen the large cells in full, so it is no rival to their total.
    exact, origin, before = family.balances or has_cells, dict(objective.scores), objective.logpdf()
    factor, change = 1.0, 0.0
    for column, own in enumerate(means):
        y, expected = np.atleast_2d(counted.y.T)[column], workers.mean(own, counted.weights)
        target = _target(family, y, own, counted.weights, exact)
        for name, shift in _shift_to(target, objective, free, counted.weights, column).items():
            result[name] += shift
        moved = workers.mean(_means(objective)[column], counted.weights) - expected
        if expected and (share := abs(moved) / workers.mean(np.abs(y), counted.weights)) > change:
            factor, change = float(1 + moved / expected), share

    costs = before - objective.logpdf()
    poor = f"The family {family.name!r} fits these responses poorly: to make its predictions add up"
    if not has_cells and _misses_fixed_amounts(objective, costs):
        for name, scores in origin.items():
            objective.set_scores(name, scores)
        warn(
            f"{poor}, their total would be multiplied by {factor:.3g}. That is not done, since it "
            "would misprice a segment with one fixed amount. Choose another with compare_families."
        )
        return Balanced(dict(intercepts), {"balance": {"factor": 1.0, "factor_needed": factor}})
    cost = workers.mean(costs, rows.weights) * rows.count
    if not has_cells and change > _POOR_CHANGE and cost > _SIGNIFICANT:
        warn(
            f"{poor}, their total was multiplied by {factor:.3g}. Its quantiles and layers may "
            "still be far off. Choose another with compare_families."
        )
    shifts = {name: result[name] - intercepts[name] for name in free}
    return Balanced(result, {"balance": {"factor": factor, "intercept_shifts": shifts}})


def _misses_fixed_amounts(objective: Objective, costs: Array) -> bool:
    """Whether a location, which moves all rows alike, has left a segment of tied responses."""
    family = objective.family
    if family.links[family.parameters[0]] is not IDENTITY:
        return False
    missed = int(np.sum(costs[ties.tied_rows(objective)] > _SIGNIFICANT))
    return workers.allreduce_sum(missed) > _SEGMENT * objective.rows.count


def _means(objective: Objective) -> Array:
    """A row of means for each response."""
    with np.errstate(all="ignore"):
        return np.atleast_2d(objective.distribution().mean().T)


def _target(family: Family, y: Array, means: Array, weights: Array, exact: bool) -> float:
    """The observed mean response, less the part of the gap to it that is its own noise."""
    observed, expected = workers.mean(y, weights), workers.mean(means, weights)
    if exact:
        return observed
    # The size of a usual response, which one enormous claim must not stretch.
    if family.support.lower >= 0:
        fitted, size = means * (observed / expected), min(observed, expected)
    else:
        fitted, size = means + (observed - expected), workers.median(np.abs(y))
    squares = workers.allreduce_sum(np.sum((weights * (y - fitted)) ** 2))
    error, gap = np.sqrt(squares) / workers.allreduce_sum(weights.sum()), abs(observed - expected)
    noise = max(min(gap - _HARMLESS * size, 2 * _NOISE * error - gap), 0.0)
    return float(observed + np.sign(expected - observed) * noise)


def _shift_to(
    target: float, objective: Objective, free: Sequence[str], weights: Array, column: int
) -> dict[str, float]:
    """Move the scores until one response's mean is the target, and return each one's shift."""
    origin = [objective.scores[name] for name in free]

    def mean_at(shifts: Array) -> float:
        for name, scores, shift in zip(free, origin, shifts, strict=True):
            objective.set_scores(name, scores + shift)
        return workers.mean(_means(objective)[column], weights)

    information = objective.intercept_derivatives(free)[1]
    deviations = 1 / np.sqrt(np.where(information > 1e-200, information, np.inf))
    start = mean_at(0 * deviations)
    slopes = np.array([mean_at(step) - start for step in np.diag(_STEP * deviations)]) / _STEP
    slopes[~np.isfinite(slopes)] = 0
    # For a linear mean and a quadratic log-likelihood, this is the cheapest step to the target.
    step = deviations * slopes * ((target - start) / (slopes @ slopes or np.inf))

    def remaining(length: float) -> float:
        """The share of the gap that is left. A mean that has become infinite has overshot."""
        share = (target - mean_at(length * step)) / (target - start)
        return float(np.nan_to_num(share, nan=-1.0).clip(-1, 1))

    ends = 2.0 ** np.arange(1, 40) if step.any() else ()
    end = next((end for end in ends if remaining(end) <= 0), None)
    shifts = step * (optimize.brentq(remaining, 0, end, xtol=1e-13) if end else 0.0)
    mean_at(shifts)
    return dict(zip(free, shifts.tolist(), strict=True))
