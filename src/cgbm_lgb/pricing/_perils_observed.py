"""What y shows of several perils, and the distribution of just that."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.observations import Observations, read_observations
from cgbm_lgb.distributions import NegativeBinomial, Poisson, PredictedDistribution
from cgbm_lgb.pricing._by_peril import is_split, responses
from cgbm_lgb.pricing._observed import COUNTS_ALONE, are_counts, observe, payments
from cgbm_lgb.pricing._perils_model import PerilsModel, for_each
from cgbm_lgb.pricing._totals import CompoundSum

#: A column of our own.
_ANY_PERIL = "exposure to any peril"


def observe_perils(
    model: PerilsModel, frame: pd.DataFrame, y: Any, weight: Any
) -> tuple[Observations, PredictedDistribution, str]:
    """As ``observe``, for the sum of the perils. y may be split by peril, or be their sum."""
    if is_split(y, names := list(model.perils)):
        ys = responses(frame, y, names)
        each = for_each(model.perils, lambda k, own: observe(own.model_, frame, ys[k], weight))
        observed, parts, notes = zip(*each.values(), strict=True)
        if COUNTS_ALONE in notes:
            raise ValueError("For each peril, y needs the number of claims and their total amount.")
        totals = CompoundSum(dict(zip(names, parts, strict=True)))
        amounts = np.sum([own.y for own in observed], axis=0)
        return replace(observed[0], y=amounts, exposure=totals.exposure), totals, max(notes)
    if has_terms(model):
        raise ValueError(
            "To apply each peril's deductible and limit, give claims=, or give y the number of "
            "claims and their total for each peril."
        )
    totals = CompoundSum(for_each(model.perils, lambda _, own: own.predict_dist(frame)))
    # The rows are checked against the largest exposure to any peril.
    roles = replace(model.roles, exposure=_ANY_PERIL)
    exposed = frame.assign(**{_ANY_PERIL: totals.exposure})
    if np.shape(y)[1:] == (2,):
        counts, given = frames.beside(y, frame, "y", 2)
        rows = read_observations(NegativeBinomial(), roles, exposed, counts, weight)
        paid = payments(rows.y, given, np.zeros(len(frame)), np.full(len(frame), np.inf))
        return replace(rows, y=paid), totals, ""
    rows = read_observations(Poisson(), roles, exposed, y, weight)
    expected = np.sum([own.counts.mean() for own in totals.perils.values()], axis=0)
    if rows.y.any() and are_counts(rows.y, expected):
        raise ValueError(
            "y seems to hold numbers of claims. Give their total amount, or claims=. To check one "
            "peril's frequency, pass model[name]."
        )
    return rows, totals, ""


def has_terms(model: PerilsModel) -> bool:
    """Whether any peril's claims were seen only above a deductible, or up to a limit."""
    return any(own.severity.model_.roles.has_bounds for own in model.models.values())
