"""The two models of a frequency and a severity, and how each sees the same experience."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.base import clone

from cgbm_lgb import frames, persistence
from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions import LOG, PredictedDistribution, get_family
from cgbm_lgb.distributions.incomplete import Incomplete
from cgbm_lgb.distributions.zero_inflated import ZeroInflated
from cgbm_lgb.estimator import CGBMRegressor
from cgbm_lgb.frames import Label
from cgbm_lgb.messages import count_rows, warn
from cgbm_lgb.observations import Roles
from cgbm_lgb.pricing.experience import NUMBER, WEIGHT, Experience
from cgbm_lgb.pricing.policies import MIXED_POISSON, closed_under_sums

#: A column of our own: the count's offset, with the log of the share of claims that are seen.
_SEEN = "offset for hidden claims"
#: Hiding each claim with some chance changes only the mean of these.
_THINNED = (*MIXED_POISSON, ZeroInflated)


class View(NamedTuple):
    """The rows of one model, and the roles that their columns have while it sees them."""

    frame: pd.DataFrame
    y: pd.Series
    roles: Roles


#: From an estimator and its rows to a fitted estimator: a fit, or a recalibration.
Learn = Callable[[CGBMRegressor, View], CGBMRegressor]


def roles_of(estimator: CGBMRegressor, columns: Any) -> Roles:
    if estimator.__sklearn_is_fitted__():
        return estimator._fitted.roles
    return Roles.from_arguments(get_family(estimator.distribution), columns, vars(estimator))


def with_model(estimator: CGBMRegressor, **changes: Any) -> CGBMRegressor:
    """A copy of a fitted estimator, with some of its fitted state replaced."""
    result = copy(estimator)
    result._model = replace(estimator._fitted, **changes)
    return result


def seeing(estimator: CGBMRegressor, frame: pd.DataFrame, roles: Roles) -> CGBMRegressor:
    """A copy of a fitted estimator that expects these columns, in these roles."""
    columns = tuple(dict.fromkeys([*frames.labels_of(frame), *roles.labels]))
    return with_model(
        estimator, roles=roles, schema=replace(estimator._fitted.schema, columns=columns)
    )


def fit(estimator: CGBMRegressor, view: View) -> CGBMRegressor:
    roles = {"exposure": view.roles.exposure, "offset": view.roles.offsets, "weight": WEIGHT}
    fitted = clone(estimator).set_params(**roles).fit(view.frame, view.y)
    fitted.set_params(**{name: getattr(estimator, name) for name in roles})
    fitted._fitted_with = persistence.describe(fitted.get_params(deep=False))
    return fitted


def amounts_view(severity: CGBMRegressor, experience: Experience, cap: float | None) -> View:
    claims, amounts = experience.claims, experience.amounts
    roles, family = roles_of(severity, claims.columns), get_family(severity.distribution)
    if not experience.single:
        if roles.truncation is not None or roles.censoring is not None:
            raise ValueError(f"Truncation and censoring apply to single claims. {_GIVE_CLAIMS}")
        if not closed_under_sums(family):
            raise ValueError(
                f"A sum of {family.name!r} claims is not of that family, so it cannot be fitted "
                f"to totals. Use 'gamma' or 'inverse_gaussian'. {_GIVE_CLAIMS.replace('G', 'Or g')}"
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
        "Do not count claims that were closed without a cost.",
    )
    if cap is not None:
        amounts = np.minimum(amounts, cap * claims[NUMBER].to_numpy())
    exposure = None if experience.single else NUMBER
    return View(claims, amounts, replace(roles, exposure=exposure, weight=WEIGHT))


_GIVE_CLAIMS = "Give one row for each claim, as claims=."


def counts_view(frequency: CGBMRegressor, severity: CGBMRegressor, experience: Experience) -> View:
    """A deductible hides claims. An offset for that lets the counts be those from the ground up."""
    frame = experience.policies.assign(**{WEIGHT: experience.weight.to_numpy()})
    roles = replace(roles_of(frequency, frame.columns), weight=WEIGHT)
    if (truncation := severity._fitted.roles.truncation) is None:
        return View(frame, experience.counts, roles)
    if not isinstance(family := get_family(frequency.distribution), _THINNED):
        raise ValueError(
            f"No offset in {family.name!r} stands for the claims that a deductible hides. Beside "
            "a truncated severity, use 'poisson', 'negative_binomial', 'poisson_inverse_gaussian' "
            "or a zero-inflated family."
        )
    deductible = _bound(frame, truncation, "each policy's deductible", 0.0)
    seen = one_claim(severity, frame).sf(deductible).clip(1e-40)
    frame[_SEEN] = np.log(seen) + roles.read_offsets(frame).get("mean", 0.0)
    return View(frame, experience.counts, replace(roles, offsets={**roles.offsets, "mean": _SEEN}))


def one_claim(severity: CGBMRegressor, frame: pd.DataFrame) -> PredictedDistribution:
    model = severity._fitted
    values = model.parameters(frame, None, severity._n_jobs)
    return model.family.distribution(**dict(zip(model.family.parameters, values, strict=True)))


def rescale(
    severity: CGBMRegressor, amounts: PredictedDistribution, claims: Array, target: float
) -> tuple[CGBMRegressor, float]:
    """Scale all amounts, so that these expected numbers of ``claims`` cost ``target`` in total."""
    model, means = severity._fitted, amounts.mean()
    if (infinite := int(np.isinf(means).sum())) > 0:
        warn(
            f"The mean claim is infinite in {count_rows(infinite)}, so the premium is not "
            "balanced. Price with a limit=, or keep the tail's parameter constant."
        )
        return severity, 1.0
    factor = target / float(claims @ means)
    family, names = model.family.rescaled(factor)

    def surplus(shift: float) -> float:
        moved = {
            name: family.links[name].shifted(amounts.parameters[name], shift) for name in names
        }
        cost = claims @ family.distribution(**amounts.parameters | moved).mean()
        return float(np.log(cost / target))

    shift = float(np.log(factor))
    # The first parameter of a ratio, or of a user's family, need not be a scale.
    if family.links[names[0]] is not LOG or abs(surplus(shift)) > 1e-12:
        found = optimize.root_scalar(surplus, x0=0.0, x1=1e-3, xtol=1e-13)
        if not found.converged:
            raise ValueError(
                f"No shift of {names[0]!r} in {family.name!r} balances the premium. "
                "Use FrequencySeverity(..., balance=False)."
            )
        shift = float(found.root)
    intercepts = {**model.intercepts, **{name: model.intercepts[name] + shift for name in names}}
    ratio = model.balance_ratio / factor
    return with_model(severity, family=family, intercepts=intercepts, balance_ratio=ratio), factor


def observed_over_expected(
    severity: CGBMRegressor, amounts: PredictedDistribution, seen: Array, experience: Experience
) -> float:
    """The balance of the losses as they were observed, given the weighted claims to be ``seen``."""
    roles, frame, claims = severity._fitted.roles, experience.policies, experience.claims
    if isinstance(roles.censoring, Label) and roles.censoring not in frame.columns:
        return np.nan
    low = _bound(frame, roles.truncation, "the truncation", -np.inf)
    high = _bound(frame, roles.censoring, "the censoring", np.inf)
    observed = np.minimum(experience.amounts, _bound(claims, roles.censoring, "", np.inf))
    with np.errstate(all="ignore"):
        means = Incomplete(amounts.family).mean(low, high, **amounts.parameters)
        return float(claims[WEIGHT].to_numpy() @ observed / (seen[seen > 0] @ means[seen > 0]))


def _bound(frame: pd.DataFrame, bound: Label | float | None, role: str, none: float) -> Array:
    if isinstance(bound, Label):
        values = frames.numbers(frames.column(frame, bound, role), f"Column {bound!r}")
    else:
        values = np.full(len(frame), np.nan if bound is None else bound)
    return np.where(np.isnan(values), none, values)
