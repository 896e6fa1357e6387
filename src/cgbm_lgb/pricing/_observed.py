"""What y shows of a frequency times a severity, and the distribution of just that."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, rounding
from cgbm_lgb._data.observations import Observations, read_rows, require_informative
from cgbm_lgb._data.roles import finite, read_bound
from cgbm_lgb._estimator.base import Observed
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import NegativeBinomial, Poisson, PredictedDistribution
from cgbm_lgb.pricing._experience import Experience, check_order
from cgbm_lgb.pricing._model import FrequencySeverityModel
from cgbm_lgb.pricing._totals import Compound

#: Whole numbers that are mostly this many times the expected number of claims are amounts.
_MANY = 10
#: How far rounding, or a file of float32, may have moved a total.
_ROUNDING = 1e-6

COUNTS_ALONE = (
    "y holds the number of claims, so the totals, scores and checks are of the frequency alone. "
    "To check the amounts too, give their total as a second column of y, or give claims=."
)
PAYMENTS = (
    "Totals, scores and checks are of the payments: each claim is capped at its limit, and its "
    "deductible is taken off."
)


def observe(
    model: FrequencySeverityModel, frame: pd.DataFrame, y: Any, weight: Any
) -> tuple[Observations, PredictedDistribution, str]:
    """The rows, their distributions, and a note if the response is not the ground-up total.

    It may be that no row counts, as for a peril that none of these policies covers.
    """
    roles, totals = model.roles, Compound(*model.predict(frame))
    low, high = _terms(model, frame)
    if has_terms := low.any() or np.isfinite(high).any():
        totals = Compound(totals.counts, totals.amounts, low, high)
    if np.shape(y)[1:] == (2,):
        counts, amounts = frames.beside(y, frame, "y", 2)
        rows = read_rows(NegativeBinomial(), roles, frame, counts, weight)
        rows = replace(rows, y=payments(rows.y, amounts, low, high))
    else:
        rows = read_rows(Poisson(), roles, frame, y, weight)
        if are_counts(rows.y, totals.counts.mean()):
            return rows, seen_counts(totals), COUNTS_ALONE
        if low.any():
            raise ValueError(
                "To take a deductible off each claim, y needs two columns: the number of claims "
                "and their total amount."
            )
    return rows, totals, PAYMENTS if has_terms else ""


def that_count(rows: Observations, totals: PredictedDistribution, note: str) -> Observed:
    """What ``observe`` gives, without the rows that have no exposure or no weight."""
    if (kept := require_informative(rows).informative()).all():
        return Observed(kept, rows, totals, note)
    return Observed(kept, rows[kept], totals[kept], note)


def claim_totals(model: FrequencySeverityModel, seen: Experience) -> Array:
    """Each policy's number of claims and their total, each claim capped at its limit."""
    limits = np.inf if seen.owner is None else _terms(model, seen.policies)[1][seen.owner]
    return np.column_stack([seen.counts, seen.totals(np.minimum(seen.amounts, limits))])


def _terms(model: FrequencySeverityModel, frame: pd.DataFrame) -> tuple[Array, Array]:
    roles = model.severity.model_.roles
    low = read_bound(frame, roles.truncation, "each policy's deductible", 0.0)
    return low.clip(0), read_bound(frame, roles.censoring, "each policy's limit", np.inf)


def payments(counts: Array, totals: pd.Series, low: Array, high: Array) -> Array:
    amounts = rounding.without_residues(finite(totals, "The total amount"))
    check_order(counts, amounts)
    bad = (amounts < 0) | ((amounts > 0) & (counts == 0))
    frames.refuse_rows(bad, totals, "The total amount is negative, or has no claim,")
    average = amounts / np.maximum(counts, 1)
    frames.refuse_rows(
        (counts > 0) & ((average < low * (1 - _ROUNDING)) | (average > high * (1 + _ROUNDING))),
        totals,
        "The total amount is not that of so many claims between their deductible and limit",
        "Add up ground-up amounts, deductible included, and cap each at its limit first.",
    )
    # All claims at their limit is an outcome with a mass, so it must be met exactly.
    average = np.where(average > high * (1 - _ROUNDING), high, average)
    exact = (average == high) | (low > 0)
    return np.where(exact, counts * np.maximum(average - low, 0), amounts)


def are_counts(y: Array, expected: Array) -> bool:
    some = y > 0
    large = y[some] >= _MANY * np.maximum(expected[some], 1)
    return bool((y == np.floor(y)).all() and 2 * large.sum() <= some.sum())


def seen_counts(totals: Compound) -> PredictedDistribution:
    """The number of claims that reach their deductible."""
    counts, deductible = totals.counts, totals.policies.deductible
    if not deductible.any():
        return counts
    mean = counts.parameters["mean"] * totals.amounts.sf(deductible).clip(1e-40)
    return counts.family.distribution(
        exposure=counts.exposure, **counts.parameters | {"mean": mean}
    )
