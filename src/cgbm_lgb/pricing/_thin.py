"""Simpler models for few claims. ``benchmarks/thin_perils.py`` measures where learning pays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit import lightgbm_params
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.selected_trend import with_selected
from cgbm_lgb._model.terms import Terms
from cgbm_lgb._model.trend import Slope, Trend
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.distributions import Gamma, get_family
from cgbm_lgb.pricing._experience import NUMBER, WEIGHT
from cgbm_lgb.pricing._part_data import PartData
from cgbm_lgb.pricing._random_effects import variance_between

#: With fewer claims, a free frequency is worse than a constant.
FOR_FREQUENCY = 50
#: With fewer, so is a free severity unless an effect is strong, and a trend is mostly noise.
FOR_SEVERITY = FOR_TREND = 200
#: The fewest amounts that say anything of their spread, and of a feature's effect.
_FOR_SPREAD, _FOR_FOLDS = 5, 20
#: The gain in held-out log-likelihood that shows a strong effect: odds of 20 to 1.
_EVIDENCE = 3.0
#: The dispersion of a fixed benefit. A gamma needs some spread, and this is 1% of the amount.
_FIXED_BENEFIT = 1e-4
#: The fewest claims that can show a trend of their own, and by how many standard errors.
FOR_OWN_TREND, _CLEARLY = 20, 3.0
_BORROWED = f"that of the other perils, as there are fewer than {FOR_TREND} claims"


def is_automatic(estimator: CGBMRegressor) -> bool:
    """Whether the user has left it to the fit how much to learn."""
    shared = estimator.get_params(deep=False)
    rounds = [
        value
        for given in (shared, *(estimator.per_parameter or {}).values())
        for name, value in given.items()
        if lightgbm_params.MAIN_NAMES.get(name) == "n_estimators"
    ]
    return estimator.early_stopping_rounds is not None and all(own is None for own in rounds)


def for_frequency(estimator: CGBMRegressor, part: PartData) -> tuple[dict[str, Any], str | None]:
    """The arguments to change, and a note of that."""
    n_claims = part.y[part.frame[WEIGHT].to_numpy() > 0].sum()
    if n_claims >= FOR_FREQUENCY or not is_automatic(estimator):
        return {}, None
    return {"n_estimators": 0}, f"constant, as there are fewer than {FOR_FREQUENCY} claims"


def for_severity(estimator: CGBMRegressor, part: PartData) -> tuple[dict[str, Any], str | None]:
    """The arguments to change, and a note of that."""
    rows = np.flatnonzero(part.frame[WEIGHT].to_numpy() > 0)
    if is_fixed_benefit(estimator, part):
        fixed = {**(estimator.per_parameter or {}), "dispersion": {"fixed": _FIXED_BENEFIT}}
        return {"n_estimators": 0, "per_parameter": fixed}, "a fixed benefit, as all amounts agree"
    if len(rows) >= FOR_SEVERITY or not is_automatic(estimator):
        return {}, None
    given, why = estimator.per_parameter or {}, f"as there are fewer than {FOR_SEVERITY} amounts"
    constant: dict[str, Any] = {"n_estimators": 0}
    if lacks_spread(estimator, part):
        constant["per_parameter"] = {**given, "dispersion": {"fixed": 1.0}}
        return constant, f"exponential, as there are fewer than {_FOR_SPREAD} amounts"
    first, *others = get_family(estimator.distribution).parameters
    still = {
        name: {**given.get(name, {}), "n_estimators": 0}
        for name in others
        if "fixed" not in given.get(name, {})
    }
    level_only = {"per_parameter": {**given, **still}}
    if len(rows) >= _FOR_FOLDS and _gain(estimator, part, rows, level_only, constant) > _EVIDENCE:
        return level_only, f"only {first!r} varies, {why}"
    return constant, f"constant, {why}, and no strong effect"


def lacks_spread(estimator: CGBMRegressor, part: PartData) -> bool:
    """Whether a gamma's dispersion is free, but has too few amounts to rest on."""
    return (
        int(np.count_nonzero(part.frame[WEIGHT])) < _FOR_SPREAD
        and isinstance(get_family(estimator.distribution), Gamma)
        and is_automatic(estimator)
        and "dispersion" not in (estimator.per_parameter or {})
    )


def _amounts_agree(part: PartData) -> bool:
    """Whether there are several amounts, and their claims are all of one size."""
    counted = part.frame[WEIGHT].to_numpy() > 0
    sizes = (part.y.to_numpy() / part.frame[NUMBER].to_numpy())[counted]
    return len(sizes) > 1 and bool(np.ptp(sizes) <= 1e-6 * sizes.max())


def is_fixed_benefit(estimator: CGBMRegressor, part: PartData) -> bool:
    """Whether a gamma's dispersion is free, and too many amounts agree for that to be chance."""
    return (
        _amounts_agree(part)
        and not lacks_spread(estimator, part)
        and isinstance(get_family(estimator.distribution), Gamma)
        and "fixed" not in (estimator.per_parameter or {}).get("dispersion", {})
    )


@contextmanager
def advising_on_equal_amounts(part: PartData) -> Iterator[None]:
    """Add the remedy to the error of a severity that equal amounts cannot determine."""
    try:
        yield
    except ValueError as error:
        if "cannot be estimated" not in str(error) or not _amounts_agree(part):
            raise
        advice = "For a fixed benefit, use 'gamma', which prices that amount."
        raise ValueError(f"{error} {advice}") from None


def _gain(
    estimator: CGBMRegressor, part: PartData, rows: Any, one: dict[str, Any], other: dict[str, Any]
) -> float:
    """By how much some arguments beat others in five folds, in total log-likelihood."""
    plain = clone(estimator).set_params(cv=None, checkpoint=None, verbose=False)
    # By size, so that the order of the rows does not matter, and every fold has all sizes.
    rows, total = rows[np.argsort(part.y.to_numpy()[rows], kind="stable")], 0.0
    for fold in range(5):
        learn, test = np.delete(rows, np.s_[fold::5]), rows[fold::5]
        for sign, changes in ((1, one), (-1, other)):
            try:
                with collected():
                    model = clone(plain).set_params(**changes)
                    model.fit(part.frame.iloc[learn], part.y.iloc[learn])
                    total += (
                        sign * len(test) * model.score(part.frame.iloc[test], part.y.iloc[test])
                    )
            except ValueError:
                # A fold may be too thin to fit. A fault in the data shows in the fit to all rows.
                return 0.0
    return total


def _average_slope(lenders: Sequence[Model]) -> Slope:
    """Its error includes how much the trends differ beyond chance."""
    trends = [own.trend for own in lenders if own.trend]
    slopes, errors = np.transpose([trend.estimate for trend in trends])
    weights = 1 / errors.clip(1e-6) ** 2
    spread = variance_between(slopes, weights, np.ones((len(trends), 1))) if trends[1:] else 0.0
    weights = 1 / (1 / weights + spread)
    return Slope(
        float(weights @ slopes / weights.sum()), float(np.sqrt(1 / weights.sum() + spread))
    )


def has_own_trend(own: Model, lenders: Sequence[Model]) -> bool:
    """Whether a model's trend clearly differs from the one that it would borrow."""
    if own.trend is None:
        return False
    ours, theirs = own.trend.estimate, _average_slope(lenders)
    return bool(abs(ours.value - theirs.value) > _CLEARLY * np.hypot(ours.error, theirs.error))


def with_borrowed_future(model: Model, lenders: Sequence[Model]) -> Model:
    """A model that keeps its own trend up to its last date, and goes on at the others' rate.

    A steep line through few claims must not extrapolate. Its error stays, since it may be real.
    """
    others = _average_slope(lenders)
    error = max(others.error, model.trend.estimate.error if model.trend else 0.0)
    rate, error = np.clip([*Slope(others.value, error).as_rate().values()], -0.99, 0.99).tolist()
    selected = with_selected(model, rate, None, error)
    record = {**selected.fit_summary["selected_trend"], "borrowed": _BORROWED}
    return replace(selected, fit_summary={**selected.fit_summary, "selected_trend": record})


def with_borrowed_trend(model: Model, lenders: Sequence[Model]) -> Model:
    """A model without a trend, with the average trend of some others. It needs recalibrating."""
    trends, slope = [own.trend for own in lenders if own.trend], _average_slope(lenders)
    time, first = lenders[0].schema.features[trends[0].feature], model.family.parameters[0]
    trend = Trend(len(model.schema.features), slope, trends[0].centre, 0.0)
    terms = model.terms.by_parameter
    record = {"column": time.label, **slope.as_rate(), "borrowed": _BORROWED}
    return replace(
        model,
        schema=replace(model.schema, features=(*model.schema.features, time)),
        terms=Terms({**terms, first: [trend, *terms[first]]}),
        fit_summary={**model.fit_summary, "trend": record},
    )
