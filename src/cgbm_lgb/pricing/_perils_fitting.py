"""Fitting, recalibrating and scoring the models of several perils."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data.frames import Label
from cgbm_lgb._fit.unshrunk.arguments import Columns
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import collected, warn
from cgbm_lgb.distributions import get_family
from cgbm_lgb.pricing import _by_peril, _part_data, _reading, _thin
from cgbm_lgb.pricing._claims import counting
from cgbm_lgb.pricing._frequency_severity import FrequencySeverity
from cgbm_lgb.pricing._perils_arguments import PARTS, Models
from cgbm_lgb.pricing._perils_model import for_each
from cgbm_lgb.pricing._reading import Rows


def _check_claims(each: Mapping[Label, Rows]) -> None:
    """Find a peril without claims before the others have been fitted."""
    for name, rows in each.items():
        if rows.claims is not None and not (rows.claims.owner >= 0).any():
            found = len(rows.claims.table)
            hint = (
                f"All {found:,} lie outside X: check key=, date= and period=."
                if found
                else "Remove it from the model."
            )
            raise ValueError(f"The peril {name!r} has no claim to learn from. {hint}")


def _check_exposure(perils: Models, each: Mapping[Label, Rows], frame: pd.DataFrame) -> None:
    """A policy may lack one cover. A claim on a row without any is a fault of that row."""
    exposures = for_each(
        perils, lambda _, own: _part_data.roles_of(own.frequency, frame).read_exposure(frame)
    )
    idle = np.ones(len(frame), dtype=bool)
    for exposure in exposures.values():
        idle &= exposure is not None and exposure == 0

    def check(name: Label, own: FrequencySeverity) -> None:
        if idle.any() and (claims := each[name].claims) is not None:
            keep_nil = 0 in get_family(own.severity.distribution).atoms
            owner = counting.count(claims, claims.owner, keep_nil, None).owner
            counts = pd.Series(np.bincount(owner, minlength=len(frame)), frame.index)
            _reading.refuse_unexposed(counts, idle, "the exposure to every peril")

    for_each(perils, check)


def fit(
    perils: Models, peril: Label | None, rows: Rows, val: Rows | None, starts: Any
) -> dict[Label, FrequencySeverity]:
    """Fit these completed clones. A peril with few claims borrows the trend of the others."""
    names = list(perils)
    each, starts = (
        _by_peril.rows(rows, names, peril),
        _by_peril.argument(starts, names, "init_model"),
    )
    each_val = None if val is None else _by_peril.rows(val, names, peril)
    if rows.claims is not None:
        counting.warn_of_payments(rows.claims, rows.X, peril)
    _check_claims(each)
    _check_exposure(perils, each, rows.X)
    thin = for_each(perils, lambda k, own: starts[k] is None and _is_thin(own, each[k]))
    lenders: list[FrequencySeverity] = []

    def fitted(name: Label, own: FrequencySeverity) -> FrequencySeverity:
        more = {"init_model": starts[name]}
        if each_val is not None:
            more |= {f"{key}_val": value for key, value in each_val[name]._asdict().items()}
        if thin[name]:
            return _fitted_with_others(own, each[name], more, lenders)
        lenders.append(own.fit(**each[name]._asdict(), **more))
        return own

    results = for_each({name: perils[name] for name in sorted(names, key=thin.__getitem__)}, fitted)
    return {name: results[name] for name in names}


def recalibrated(perils: Models, each: Mapping[Label, Rows]) -> dict[Label, FrequencySeverity]:
    """A rare peril may have no claim in a new period, which does not make it free."""
    tables = for_each(
        perils, lambda k, own: own.reconcile(each[k].X, each[k].y, claims=each[k].claims)
    )
    _check_exposure(perils, each, next(iter(each.values())).X)
    if not any(table["amount"][counting.COUNTED] for table in tables.values()):
        raise ValueError(
            "No claim with a cost belongs to a row of X. Check key=, date= and period=."
        )

    def moved(name: Label, own: FrequencySeverity) -> FrequencySeverity:
        counting.check_cover(tables[name])
        if tables[name]["amount"][counting.COUNTED]:
            return own.recalibrated(*each[name])
        warn("These rows have no claim with a cost, so the level stays as it was.")
        return own.with_model(replace(own.model_, reconciliation=tables[name]))

    return for_each(perils, moved)


def reconciled(perils: Models, peril: Label | None, rows: Rows, by: str) -> Any:
    each = _by_peril.rows(rows, list(perils), peril)
    found = for_each(
        perils, lambda k, own: own.reconcile(each[k].X, each[k].y, claims=each[k].claims, by=by)
    )
    if by == "claim" and peril is not None:
        return _by_peril.lines(found, rows.claims.table, peril)
    return sum(found.values()) if by == "policy" else _by_peril.reconciliation(found)


def with_selected_trends(
    perils: Models, rates: Mapping[str, Any], since: Any, standard_error: float | None
) -> dict[Label, FrequencySeverity]:
    """For each part, ``rates`` has a dict by peril, or one rate for those that have a trend."""
    by_peril = {}
    for part, given in rates.items():
        with_trend = [k for k, own in perils.items() if getattr(own.model_, part).model_.trend]
        if not isinstance(given, Mapping):
            given = dict.fromkeys(with_trend or perils, given)
        by_peril[part] = _by_peril.argument(given, list(perils), part)

    def selected(name: Label, own: FrequencySeverity) -> FrequencySeverity:
        chosen = {part: each[name] for part, each in by_peril.items()}
        return own.select_trend(**chosen, since=since, standard_error=standard_error)

    return for_each(perils, selected)


def score(perils: Models, each: Mapping[Label, Rows], frame: pd.DataFrame, weight: Array) -> float:
    """Each peril's own score is per policy that it covers, and the sum is per policy with any."""
    exposed = {name: _exposure(own, frame) > 0 for name, own in perils.items()}
    covered = {name: own for name, own in perils.items() if weight @ exposed[name] > 0}
    scores = for_each(covered or perils, lambda k, own: own.score(**each[k]._asdict()))
    total = sum(own * (weight @ exposed[name]) for name, own in scores.items())
    return float(total / (weight @ np.any([*exposed.values()], axis=0)))


def _is_thin(model: FrequencySeverity, rows: Rows) -> bool:
    """Whether it has a trend or controls, and too few claims for them."""
    parts = model.frequency, model.severity
    if not any(map(_part_data.unshrunk, parts)):
        return False
    return bool(_reading.experience(*parts, rows).counts.sum() < _thin.FOR_TREND)


def _trends_alone(model: FrequencySeverity, rows: Rows) -> dict[str, Model]:
    """Each part, fitted without trees or controls. Empty if the claims cannot show a trend."""
    trial = clone(model)
    if (
        _reading.experience(model.frequency, model.severity, rows).counts.sum()
        < _thin.FOR_OWN_TREND
    ):
        return {}
    for part in (getattr(trial, name) for name in PARTS):
        part.set_params(n_estimators=0, controls=None, checkpoint=None, verbose=False)
    # All claims may be of one date, for example. A fault in the data shows in the real fit.
    with collected(), suppress(ValueError):
        fitted = trial.fit(**rows._asdict()).model_
        return {name: getattr(fitted, name).model_ for name in PARTS}
    return {}


def _keeps_trend(part: str, own: Model | None, lenders: Sequence[Model]) -> bool:
    if own is None or not _thin.has_own_trend(own, lenders):
        return False
    warn(
        f"The {part} has changed by about {own.fit_summary['trend']['rate']:+.0%} a year, unlike "
        "the other perils'. That rests on few claims, so it holds only for the training years, and "
        "later years get the others' rate. To choose another, use select_trend."
    )
    return True


def _fitted_with_others(
    model: FrequencySeverity, rows: Rows, more: Mapping[str, Any], lenders: list[FrequencySeverity]
) -> FrequencySeverity:
    """Fit without the controls and the trend that other perils have too, and add their trend."""
    plain, borrowed, borrowed_later = clone(model), {}, {}
    # It is fitted only if some part could borrow a trend.
    trial = cache(lambda: _trends_alone(model, rows))
    for name in PARTS:
        part, others = getattr(plain, name), [getattr(own.model_, name) for own in lenders]
        asked = Columns.of(vars(part))
        trends = [own.model_ for own in others if own.model_.trend and own.trend == asked.trend]
        dropped = {
            c for own in others for c in Columns.of(vars(own)).controls if c in asked.controls
        }
        dropped -= {asked.trend}
        if trends and _thin.is_automatic(part) and _keeps_trend(name, trial().get(name), trends):
            borrowed_later[name], trends = trends, []
        if trends and asked.trend is not None:
            dropped.add(asked.trend)
        if dropped and _thin.is_automatic(part):
            asked.check_family(get_family(part.distribution))
            features = [label for label in part.features if label not in dropped]
            part.set_params(**asked.without(dropped)._asdict(), features=features)
            borrowed[name] = trends, sorted(dropped.intersection(asked.controls), key=str)
    fitted = plain.fit(**rows._asdict(), **more).model_
    for name, (trends, controls) in borrowed.items():
        estimator, own = getattr(model, name), getattr(fitted, name).model_
        own = _thin.with_borrowed_trend(own, trends) if trends else own
        given = storable({key: getattr(estimator, key) for key in ("features", *Columns._fields)})
        own = replace(
            own,
            arguments={**own.arguments, **given},
            fit_summary={
                **own.fit_summary,
                **({"controls_left_out": controls} if controls else {}),
            },
        )
        fitted = replace(fitted, **{name: clone(estimator).with_model(own)})
    for name, trends in borrowed_later.items():
        part = getattr(fitted, name)
        later = part.with_model(_thin.with_borrowed_future(part.model_, trends))
        fitted = replace(fitted, **{name: later})
    result = model.with_model(fitted)
    return result.recalibrated(*rows) if any(own for own, _ in borrowed.values()) else result


def _exposure(model: FrequencySeverity, frame: pd.DataFrame) -> Array:
    found = model.model_.roles.read_exposure(frame)
    return np.ones(len(frame)) if found is None else found


def widest(fitted: Models, frame: pd.DataFrame) -> int:
    return int(np.argmax([_exposure(own, frame).sum() for own in fitted.values()]))
