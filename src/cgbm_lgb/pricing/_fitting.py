"""Fitting a frequency and a severity together, with the large-loss load and the balance."""

import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.base import clone

from cgbm_lgb._data import frames, leaks
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Observations, read_observations
from cgbm_lgb._data.roles import read_bound
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit import monotone, new_rows
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import listing, warn, without
from cgbm_lgb.distributions import LOG, Binomial, Family, PredictedDistribution, get_family
from cgbm_lgb.distributions._incomplete import Incomplete
from cgbm_lgb.pricing import _large_claims, _part_data, _thin
from cgbm_lgb.pricing._claims import counting, keys
from cgbm_lgb.pricing._errors import with_error_of_load
from cgbm_lgb.pricing._experience import NUMBER, WEIGHT, Experience
from cgbm_lgb.pricing._model import FrequencySeverityModel, one_claim
from cgbm_lgb.pricing._part_data import PartData
from cgbm_lgb.pricing._totals import Compound
from cgbm_lgb.pricing._totals.policies import closed_under_sums

#: Claims without a variance are not scaled by more than this.
_FAR = 0.1
#: Fewer policies than this, such as some large fleets, would make poor folds.
_FEW_POLICIES = 100

#: A fit or a recalibration: from an estimator, its rows and any validation rows, to a fitted one.
Step = Callable[[CGBMRegressor, PartData, PartData | None], CGBMRegressor]


def fit(
    frequency: CGBMRegressor,
    severity: CGBMRegressor,
    experience: Experience,
    arguments: Mapping[str, Any],
    validation: Experience | None,
    starts: tuple[Any, Any],
) -> FrequencySeverityModel:
    """Fit these two estimators, whose arguments are completed on the way.

    ``starts`` has the ``init_model`` of each.
    """
    policies, claims = experience.policies, experience.claims
    columns = frames.labels_of(policies)
    taken = {
        label
        for part in (frequency, severity)
        for label in [*_part_data.roles_of(part, policies).labels, *_part_data.unshrunk(part)]
    }
    free = [label for label in columns if label not in {*taken, *experience.reserved}]
    for label in set(_part_data.unshrunk(severity)).difference(columns):
        raise ValueError(
            f"The severity's trend or control {label!r} must be a column of X, since a price has "
            "no claim to take it from. Use the policy's year, or the middle of its period."
        )
    if frequency.features is None:
        frequency.features = free
    if severity.features is None:
        severity.features = [label for label in free if label in claims.columns]
        if lacking := [label for label in free if label not in claims.columns]:
            warn(
                f"claims is taken to hold its own features, so the severity learns from "
                f"{listing(severity.features)}, and not from {listing(lacking)}. To take them from "
                "X, name the policy number as key=. Or give the severity its features=."
            )
    if severity.groups is None and frequency.groups in claims.columns:
        severity.groups = frequency.groups
    if experience.single:
        severity.exposure = None
    if arguments["cap"] is not None and claims[WEIGHT].any():
        _large_claims.check_cap(arguments["cap"], *experience.average_claims())
    _check_severity_features(frequency, severity, experience)

    policy_number = _policy_number(policies, arguments)

    def step(estimator: CGBMRegressor, part: PartData, val: PartData | None) -> CGBMRegressor:
        roles = {"exposure": part.roles.exposure, "offset": part.roles.offsets, "weight": WEIGHT}
        if estimator.groups is None and isinstance(estimator.cv, Real | None):
            roles["groups"] = policy_number
        more = {} if val is None else {"X_val": val.frame, "y_val": val.y}
        more["init_model"] = start = starts[is_severity := estimator is severity]
        own_fit = clone(estimator).set_params(**roles)
        rule = _thin.for_severity if is_severity else _thin.for_frequency
        is_ruled = start is None or (is_severity and _thin.is_fixed_benefit(own_fit, part))
        simpler, note = rule(own_fit, part) if is_ruled else ({}, None)
        model = own_fit.set_params(**simpler).fit(part.frame, part.y, **more).model_
        if note:
            model = replace(model, fit_summary={**model.fit_summary, "few_claims": note})
        # From here on it reads X as the user described it, without the columns of our own.
        own = _part_data.roles_of(estimator, policies)
        known = dict.fromkeys([*columns, *own.labels, *model.schema.labels])
        schema = replace(model.schema, columns=tuple(known if is_severity else columns))
        given = {
            **model.arguments,
            **storable({name: getattr(estimator, name) for name in [*roles, *simpler]}),
        }
        return clone(estimator).with_model(
            replace(model, roles=own, schema=schema, arguments=given)
        )

    fitted = _estimate(frequency, severity, experience, arguments, step, validation)
    monotone.warn_unless_shared(
        {"frequency": fitted.frequency.model_, "severity": fitted.severity.model_}
    )
    return fitted


def _policy_number(policies: pd.DataFrame, arguments: Mapping[str, Any]) -> Label | None:
    """A key that repeats from period to period. It keeps a policy's rows in one fold."""
    key = keys.labels(arguments["key"])
    if arguments["date"] is None or len(key) != 1 or key[0] not in policies.columns:
        return None
    numbers = policies[key[0]]
    usable = _FEW_POLICIES <= numbers.nunique() < len(numbers) and not numbers.hasnans
    return key[0] if usable else None


def _check_severity_features(
    frequency: CGBMRegressor, severity: CGBMRegressor, experience: Experience
) -> None:
    """The severity's own fit sees only capped claims, and no policy without one."""
    if experience.owner is None or severity.features is None:
        return
    policies = experience.policies
    totals = experience.totals(experience.amounts)
    exposure = _part_data.roles_of(frequency, policies).read_exposure(policies)
    rows = Observations(totals, exposure, {}, experience.weight.to_numpy(), {})
    features = [label for label in frames.labels_of(policies) if label in severity.features]
    with frames.located("the severity"):
        leaks.check_features(
            get_family(severity.distribution),
            policies,
            rows,
            features,
            severity.per_parameter,
            True,
        )


def recalibrated(model: FrequencySeverityModel, experience: Experience) -> FrequencySeverityModel:
    def step(estimator: CGBMRegressor, part: PartData, _: PartData | None) -> CGBMRegressor:
        reader = part.reader(estimator)
        if estimator is model.severity and (
            _thin.lacks_spread(estimator, part) or _thin.is_fixed_benefit(estimator, part)
        ):
            kept = {"dispersion": {"fixed": float(np.exp(reader.intercepts["dispersion"]))}}
            per_parameter = {**(estimator.per_parameter or {}), **kept}
            reader = replace(reader, arguments={**reader.arguments, "per_parameter": per_parameter})
        moved = new_rows.recalibrated(reader, part.frame, part.y)
        changes = ("intercepts", "balance_ratio", "uncertainty")
        return _changed(estimator, **{name: getattr(moved, name) for name in changes})

    return _estimate(model.frequency, model.severity, experience, model.arguments, step)


def _estimate(
    frequency: CGBMRegressor,
    severity: CGBMRegressor,
    experience: Experience,
    arguments: Mapping[str, Any],
    step: Step,
    validation: Experience | None = None,
) -> FrequencySeverityModel:
    balance, cap = arguments["balance"], arguments["cap"]
    weights = experience.claims[WEIGHT].to_numpy()
    counting.check_cover(experience.reconciliation)
    if not weights.any():
        raise ValueError(_why_no_claim(experience))
    amounts = _part_data.of_amounts(severity, experience, cap)
    # Even the right family expects more than capped claims add up to, since it has a tail.
    excuses = [] if cap is None else [r"The family .* fits these responses poorly"]
    shared = frequency.features if isinstance(frequency.features, list | tuple) else ()
    # Few claims make any factor look like an identifier. The frequency checks it on all of X.
    excuses += [re.escape(f"Column {own!r} has ") + r"[\d,]+ levels in" for own in shared]
    with frames.located("the severity"), without("|".join(excuses)) if excuses else nullcontext():
        val_amounts = _part_data.of_amounts(severity, validation, cap) if validation else None
        with _thin.advising_on_equal_amounts(amounts):
            severity = step(severity, amounts, val_amounts)
    counts = _part_data.of_counts(frequency, severity, experience)
    with frames.located("the frequency"):
        val_counts = _part_data.of_counts(frequency, severity, validation) if validation else None
        frequency = step(frequency, counts, val_counts)

    counted = read_observations(
        frequency.family_, counts.roles, counts.frame, counts.y, None
    ).informative()
    frame = counts.frame[counted]
    seen = frame[WEIGHT].to_numpy() * frequency.with_model(counts.reader(frequency)).predict(frame)
    observed, claim = float(weights @ experience.amounts), one_claim(severity, frame)
    load, factor = observed / float(weights @ amounts.y) - 1, 1.0
    expected = float(seen @ claim.mean())
    target = (1 + load) * expected
    if balance and _is_free(severity, amounts):
        factor, target = observed / target, observed
    # Without a variance, much of the mean lies beyond any sample. If that is what is off, scaling
    # all claims would misprice the ordinary ones.
    unbalanced = severity.intercepts_
    far = abs(factor - 1) > _FAR and not np.isfinite(claim.var()).all()
    if far and (bent := _bend_tail(severity, claim, seen, target, factor)):
        severity = bent
    elif factor == 0:
        warn("The premium is not balanced, since a claim's mean is infinite. Price with a limit=.")
        factor = 1.0
    elif target != expected:
        if far:
            warn(f"The balance scales all claims by {factor:.2g}, since the tail is too heavy.")
        severity = _rescale(severity, claim, seen, target)
    shifts = {name: value - unbalanced[name] for name, value in severity.intercepts_.items()}
    claim = _shifted(severity.family_, claim, shifts)
    ratio = _observed_over_expected(severity, claim, seen, replace(experience, policies=frame))
    large = None
    if cap is not None and load > 0 and np.isfinite(claim.mean()).all():
        sizes, numbers = experience.average_claims()
        if not experience.single:
            sizes, numbers = _large_claims.within_totals(
                cap,
                experience.amounts.to_numpy(),
                experience.claims[NUMBER].to_numpy(),
                weights,
                one_claim(severity, experience.claims).mean(),
            )
            # More of the single claims lies above the cap than of their averages.
            load = observed / (observed - float(numbers @ (sizes - cap))) - 1
        large = _large_claims.fit(cap, sizes, numbers)
        means = experience.claims[NUMBER].to_numpy() * one_claim(severity, experience.claims).mean()
        residuals = weights * (experience.amounts.to_numpy() - means)
        severity = with_error_of_load(severity, claim, seen, residuals)
    return FrequencySeverityModel(
        frequency,
        severity,
        arguments,
        load,
        factor,
        ratio,
        large,
        observed,
        experience.reconciliation,
        experience.date_readings,
    )


def _why_no_claim(experience: Experience) -> str:
    claims = experience.reconciliation["claims"]
    if claims[counting.COUNTED] or not (unpaid := claims[counting.NIL] + claims[counting.NEGATIVE]):
        return f"There is no claim among n_samples={len(experience.policies)}."
    return (
        f"There is no claim with a cost: nothing was paid, or all was recovered, in each of the "
        f"{unpaid:,} claims. If those are still open, give their estimated cost as the amount. "
        "Otherwise there is nothing to price, so leave this peril out."
    )


def without_load(model: FrequencySeverityModel) -> CGBMRegressor:
    """The severity at the level of the capped claims, from which a new fit goes on."""
    if not model.large_loss_load:
        return model.severity
    own, factor = model.severity.model_, 1 / (1 + model.large_loss_load)
    family, names = own.family.rescaled(factor)
    moved = {name: own.intercepts[name] + float(np.log(factor)) for name in names}
    return _changed(model.severity, family=family, intercepts={**own.intercepts, **moved})


def log_likelihood(model: FrequencySeverityModel, experience: Experience) -> float:
    """The weighted mean per policy, for its count and its amounts as they were observed."""
    severity, claims = model.severity, experience.claims
    total, weight = _summed(
        model.frequency, _part_data.of_counts(model.frequency, severity, experience)
    )
    if not (weights := claims[WEIGHT].to_numpy()).any():
        return total / weight
    bounded = severity.model_.roles.has_bounds
    if experience.single or bounded or closed_under_sums(severity.family_):
        return (
            total + _summed(severity, _part_data.of_amounts(severity, experience, None))[0]
        ) / weight
    exactly = Binomial().distribution(mean=1 - 1e-15, exposure=claims[NUMBER])
    sums = Compound(exactly, one_claim(severity, claims)).logpdf(experience.amounts)
    return float(total + weights[weights > 0] @ sums[weights > 0]) / weight


def _changed(estimator: CGBMRegressor, **changes: Any) -> CGBMRegressor:
    return estimator.with_model(replace(estimator.model_, **changes))


def _summed(estimator: CGBMRegressor, part: PartData) -> tuple[float, float]:
    """The weighted log-likelihood of the rows that count, and their total weight."""
    likelihood = new_rows.objective_on(part.reader(estimator), part.frame, part.y)
    return -likelihood.loss() * likelihood.rows.total_weight, likelihood.rows.total_weight


def _is_free(severity: CGBMRegressor, part: PartData) -> bool:
    """Whether the amounts are complete, and their level is the fit's to choose."""
    family = severity.family_
    complete = not read_observations(family, part.roles, part.frame, part.y, None).bounds
    return complete and severity.model_.fixed_parameters.isdisjoint(family.rescaled(1.0)[1])


def _shifted(
    family: Family, amounts: PredictedDistribution, shifts: Mapping[str, float]
) -> PredictedDistribution:
    """The same claims in this family, with some parameters moved on their link scales."""
    values = amounts.parameters
    moved = {name: family.links[name].shifted(values[name], by) for name, by in shifts.items()}
    return family.distribution(**values | moved)


def _bend_tail(
    severity: CGBMRegressor,
    amounts: PredictedDistribution,
    claims: Array,
    target: float,
    factor: float,
) -> CGBMRegressor | None:
    """Move the parameter of the tail until the claims cost ``target``, if that can be done."""
    model, family = severity.model_, severity.family_
    name = family.parameters[-1]

    def shortfall(shift: float) -> float:
        return float(target / (claims @ _shifted(family, amounts, {name: shift}).mean()) - 1)

    movable = family.heavy_tailed and name not in severity.model_.fixed_parameters
    if not (movable and shortfall(-10) * shortfall(10) < 0):
        return None
    shift = optimize.brentq(shortfall, -10, 10, xtol=1e-14)
    warn(
        f"The fitted tail is so heavy that a claim has no variance, and the claims add up to "
        f"{factor:.2g} of the premium. To balance it, {name!r} was multiplied by "
        f"{np.exp(shift):.2g}. For layers and VaR by the fitted tail, pass balance=False."
    )
    intercepts = {**model.intercepts, name: model.intercepts[name] + shift}
    return _changed(severity, intercepts=intercepts, balance_ratio=np.nan)


def _rescale(
    severity: CGBMRegressor, amounts: PredictedDistribution, claims: Array, target: float
) -> CGBMRegressor:
    """Scale all amounts, so that these expected numbers of ``claims`` cost ``target`` in total."""
    model, factor = severity.model_, target / float(claims @ amounts.mean())
    family, names = model.family.rescaled(factor)

    def surplus(shift: float) -> float:
        cost = claims @ _shifted(family, amounts, dict.fromkeys(names, shift)).mean()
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
    return _changed(severity, family=family, intercepts=intercepts, balance_ratio=ratio)


def _observed_over_expected(
    severity: CGBMRegressor, amounts: PredictedDistribution, seen: Array, experience: Experience
) -> float:
    """The balance of the losses as they were observed, given the weighted claims to be ``seen``."""
    roles, frame, claims = severity.model_.roles, experience.policies, experience.claims
    if isinstance(roles.censoring, Label) and roles.censoring not in frame.columns:
        return np.nan
    low = read_bound(frame, roles.truncation, "the truncation", -np.inf)
    high = read_bound(frame, roles.censoring, "the censoring", np.inf)
    limits = read_bound(claims, roles.censoring, "the censoring", np.inf)
    observed = claims[WEIGHT].to_numpy() @ np.minimum(experience.amounts, limits)
    with np.errstate(all="ignore"):
        means = Incomplete(severity.family_).mean(
            np.where(low > 0, low, -np.inf), high, **amounts.parameters
        )
    return float(observed / (seen @ means))
