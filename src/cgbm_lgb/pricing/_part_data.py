"""From policies with their claims, to the rows of the frequency and those of the severity."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import Roles, read_bound
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit.unshrunk.arguments import Columns
from cgbm_lgb._model.model import Model
from cgbm_lgb.distributions import get_family
from cgbm_lgb.distributions.zero_inflated import ZeroInflated
from cgbm_lgb.pricing._experience import NUMBER, WEIGHT, Experience
from cgbm_lgb.pricing._model import one_claim
from cgbm_lgb.pricing._totals.policies import MIXED_POISSON, closed_under_sums

#: A column of our own: the count's offset, with the log of the share of claims that are seen.
_SEEN = "offset for hidden claims"
#: Hiding each claim with some chance changes only the mean of these.
_THINNED = (*MIXED_POISSON, ZeroInflated)


class PartData(NamedTuple):
    """The rows that one of the two models learns from."""

    frame: pd.DataFrame
    y: pd.Series
    roles: Roles

    def reader(self, estimator: CGBMRegressor) -> Model:
        """A fitted estimator's model, changed to read the frame in these roles."""
        schema = replace(estimator.model_.schema, columns=tuple(frames.labels_of(self.frame)))
        return replace(estimator.model_, roles=self.roles, schema=schema)


def roles_of(estimator: CGBMRegressor, frame: pd.DataFrame) -> Roles:
    if estimator.__sklearn_is_fitted__():
        return estimator.model_.roles
    family = get_family(estimator.distribution)
    return Roles.from_arguments(family, frame.columns, vars(estimator), False)


def unshrunk(estimator: CGBMRegressor) -> list[Label]:
    """The columns of its trend and its controls."""
    return list(Columns.of(vars(estimator)).roles)


def of_amounts(severity: CGBMRegressor, experience: Experience, cap: float | None) -> PartData:
    claims, amounts = experience.claims, experience.amounts
    roles, family = roles_of(severity, claims), get_family(severity.distribution)
    if not experience.single:
        advice = "give one row for each claim, as claims=."
        if roles.has_bounds:
            raise ValueError(f"Truncation and censoring apply to single claims, so {advice}")
        if not closed_under_sums(family):
            raise ValueError(
                f"A sum of {family.name!r} claims is not of that family, so it cannot be fitted "
                f"to totals. Use 'gamma' or 'inverse_gaussian', or {advice}"
            )
        if roles.exposure is not None and roles.exposure in claims.columns:
            named = frames.column(claims, roles.exposure, "the exposure")
            frames.refuse_rows(
                frames.numbers(named, "The exposure") != claims[NUMBER].to_numpy(),
                named,
                f"The severity's exposure {roles.exposure!r} is not the number of claims",
                "Leave it out: the number is taken from y.",
            )
    frames.refuse_rows(
        ~family.support.contains(amounts.to_numpy()) & (claims[WEIGHT].to_numpy() > 0),
        amounts,
        f"For {family.name!r}, a claim's amount must be {family.support.description}, but is not",
        "Do not count claims that were closed without a cost, or use 'tweedie'. What rounding "
        "leaves of a subtraction, such as 1e-13, counts as 0.",
    )
    if cap is not None:
        amounts = np.minimum(amounts, cap * claims[NUMBER].to_numpy())
    exposure = None if experience.single else NUMBER
    return PartData(claims, amounts, replace(roles, exposure=exposure, weight=WEIGHT))


def of_counts(
    frequency: CGBMRegressor, severity: CGBMRegressor, experience: Experience
) -> PartData:
    """A deductible hides claims. An offset for that lets the counts be those from the ground up."""
    frame = experience.policies.assign(**{WEIGHT: experience.weight.to_numpy()})
    roles = replace(roles_of(frequency, frame), weight=WEIGHT)
    if (truncation := severity.model_.roles.truncation) is None:
        return PartData(frame, experience.counts, roles)
    if not isinstance(family := get_family(frequency.distribution), _THINNED):
        raise ValueError(
            f"No offset in {family.name!r} stands for the claims that a deductible hides. Beside "
            "a truncated severity, use 'poisson', 'negative_binomial', 'poisson_inverse_gaussian' "
            "or a zero-inflated family."
        )
    deductible = read_bound(frame, truncation, "each policy's deductible", 0.0)
    seen = one_claim(severity, frame).sf(deductible).clip(1e-40)
    frame[_SEEN] = np.log(seen) + roles.read_offsets(frame).get("mean", 0.0)
    return PartData(
        frame, experience.counts, replace(roles, offsets={**roles.offsets, "mean": _SEEN})
    )
