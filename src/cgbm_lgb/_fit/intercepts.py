"""The constants: the start before the first tree, and the balance after the last."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from scipy import optimize

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit import ties
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.distributions import Family
from cgbm_lgb.distributions._links import IDENTITY, LOG

#: The search ends with the step that gains less than this, per row.
_TOLERANCE = 1e-12
#: The longest step of the search on a log scale.
_LONGEST_STEP = 2.0
#: With fewer rows than this outside a spike, the tail stays as it was guessed.
_LEAST_ROWS = 10


def guess(family: Family, rows: Observations, known: Mapping[str, float]) -> dict[str, float]:
    """Rough intercepts beside the known ones, or an error if the rows cannot determine them."""
    own = _own_guess(family, rows, known) if len(rows) else None
    if found := workers.allreduce_sum([] if own is None else [(own, len(rows))]):
        guesses, sizes = zip(*found, strict=True)
        average = np.average(guesses, axis=0, weights=sizes).tolist()
        free = [name for name in family.links if name not in known]
        rough = {**known, **dict(zip(free, average, strict=True))}
        return {name: rough[name] for name in family.links}
    raise ValueError(
        f"{family.name!r} cannot be estimated from n_samples={rows.count}, in which y runs from "
        f"{-workers.largest(-rows.y):g} to {workers.largest(rows.y):g}. Counts need at least one "
        "claim, and amounts or ratios need different values inside their range."
    )


def _own_guess(
    family: Family, rows: Observations, known: Mapping[str, float]
) -> list[float] | None:
    weight = rows.weights / rows.weights.mean()
    with np.errstate(all="ignore"), suppress(ZeroDivisionError):
        values = family.guess(rows.y, rows.units, weight)
        free = {name: link for name, link in family.links.items() if name not in known}
        rates = rows.y.T / rows.units
        varies = (np.ptp(rates, axis=-1) > 1e-14 * np.abs(rates).max(axis=-1)).all()
        possible = all(link.accepts(values[name]) for name, link in free.items())
        if possible and (varies or family.discrete or known):
            shifts = {name: np.average(o, weights=weight) for name, o in rows.offsets.items()}
            return [float(link(values[name]) - shifts.get(name, 0)) for name, link in free.items()]
    return None


def maximise(
    objective: Objective, intercepts: Mapping[str, float], free: Sequence[str]
) -> dict[str, float]:
    """Move the free intercepts, and the scores with them, to their joint maximum likelihood.

    The tail's are those of the rows outside any spike of equal responses.
    """
    tail = [name for name in free if name in objective.family.tail_parameters]
    if not tail or not workers.anywhere((spike := ties.spike_rows(objective)).any()):
        return _peak(objective, intercepts, free)
    result = dict(intercepts)
    if workers.allreduce_sum(int((~spike).sum())) >= _LEAST_ROWS:
        without = _peak(objective.subset(~spike), intercepts, free)
        for name in free:
            objective.set_scores(name, objective.scores[name] + (without[name] - result[name]))
        result = without
    return _peak(objective, result, [name for name in free if name not in tail])


def _peak(
    objective: Objective, intercepts: Mapping[str, float], free: Sequence[str]
) -> dict[str, float]:
    """The search for that maximum.

    This is BFGS that starts from the information, so it is indifferent to the response's unit.
    Where the peak is at infinity, as for counts without overdispersion, it ends once the
    likelihood is flat. Where it is a spike, the spread stays as it was.

    SciPy's BFGS, scaled by the information, took 17% more evaluations on 18 test problems, and
    stopped short on two: a Laplace with tied responses, and a Burr whose maximum is at infinity.
    """
    if not free:
        return dict(intercepts)
    origin = [objective.scores[name] for name in free]
    longest = [np.inf if objective.family.links[n] is IDENTITY else _LONGEST_STEP for n in free]

    def loss_at(shift: Array) -> float:
        for name, scores, change in zip(free, origin, shift, strict=True):
            objective.set_scores(name, scores + change)
        return objective.loss()

    shift, loss = np.zeros(len(free)), objective.loss()
    gradient, information = objective.intercept_derivatives(free)
    inverse = _inverse_of(information)
    for _ in range(500):
        step = -inverse @ gradient
        step /= max(1.0, np.max(np.abs(step) / longest))
        while not (new_loss := loss_at(shift + step)) <= loss and -gradient @ step > _TOLERANCE:
            step /= 2
        shift, loss = shift + step, new_loss
        if collapsed := _collapsed(objective, free, shift):
            loss_at(np.zeros(len(free)))
            return _peak(objective, intercepts, [name for name in free if name != collapsed])
        if not -gradient @ step > _TOLERANCE:
            break
        new_gradient, information = objective.intercept_derivatives(free)
        change, gradient = new_gradient - gradient, new_gradient
        if (curvature := step @ change) > 0:
            turn = np.eye(len(free)) - np.outer(step, change) / curvature
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / curvature
        else:
            inverse = _inverse_of(information)
    if not np.isfinite(loss):
        raise ValueError(
            "The likelihood is not finite. Look for extreme values in y and the offsets. "
            "A family of your own may need a method guess() to start from."
        )
    moved = {
        name: intercepts[name] + change for name, change in zip(free, shift.tolist(), strict=True)
    }
    return {**intercepts, **moved}


def _collapsed(objective: Objective, free: Sequence[str], shift: Array) -> str | None:
    """A spread that is on its way to 0, around tied responses or around the only claim."""
    for name, change in zip(free, shift, strict=True):
        narrowing = -change * objective.family.spreads.get(name, 0.0)
        if narrowing > np.log(1e5) and (
            narrowing > np.log(1e15) or workers.anywhere(ties.tied_rows(objective).size)
        ):
            return name
    return None


def _inverse_of(information: Array) -> Array:
    """A parameter about which the rows say nothing is left where it is."""
    return np.diag(1 / np.where(information > 1e-200, information, np.inf))


def reestimate(
    objective: Objective,
    intercepts: Mapping[str, float],
    free: Sequence[str],
    balance: bool,
    above_floor: Mask,
) -> dict[str, float]:
    """The last step of a fit: balance the mean, and move other free intercepts to their peak.

    Their peak is that of the rows whose spread is above the floor for tied responses.
    """
    result = dict(intercepts)
    if balance and objective.family.balances and "mean" in free and not objective.rows.bounds:
        result["mean"] += _balance(objective)
        free = [name for name in free if name != "mean"]
    if not workers.anywhere(not above_floor.all()):
        return maximise(objective, result, free)
    moved = maximise(objective.subset(above_floor), result, free)
    for name in free:
        objective.set_scores(name, objective.scores[name] + (moved[name] - result[name]))
    return moved


def _balance(objective: Objective) -> float:
    """Shift the mean's scores until its total is the observed one, and return the shift."""
    origin, rows = objective.scores["mean"], objective.rows

    def surplus(shift: float) -> float:
        objective.set_scores("mean", origin + shift)
        observed, expected = objective.totals()
        return expected - observed

    observed, expected = objective.totals()
    link = objective.family.links["mean"]
    if link is not IDENTITY and observed <= 0:
        return 0.0  # A fold without a claim.
    if link is IDENTITY:
        shift = (observed - expected) / workers.mean(rows.units, rows.weight)
    elif link is LOG:
        shift = np.log(observed / expected)
    else:
        shift = optimize.brentq(surplus, -50, 50, xtol=1e-14)
    objective.set_scores("mean", origin + shift)
    return float(shift)
