"""Checking the models of several perils, completing their arguments, and fitting them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import frames, levels
from cgbm_lgb._data.frames import Label
from cgbm_lgb._fit.unshrunk.arguments import Columns
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import listing, warn
from cgbm_lgb.distributions import Family, get_family
from cgbm_lgb.pricing import _by_peril, _part_data, _reading, _thin
from cgbm_lgb.pricing._claims import counting
from cgbm_lgb.pricing._claims.linking import Layout
from cgbm_lgb.pricing._frequency_severity import FrequencySeverity, check_arguments
from cgbm_lgb.pricing._perils_model import for_each
from cgbm_lgb.pricing._reading import Rows

Models = Mapping[Label, FrequencySeverity]
_PARTS = ("frequency", "severity")


def check(perils: Any, peril: Any, layout: Layout) -> None:
    if not (isinstance(perils, Mapping) and perils):
        raise TypeError(f"perils must be a dict from name to FrequencySeverity, not {perils!r}.")
    if not isinstance(peril, Label | np.integer | None):
        raise TypeError(f"peril must name a column of claims, not {peril!r}.")
    layout.check()
    for name, own in perils.items():
        if not isinstance(name, Label | np.integer) or "__" in str(name) or name == counting.TOTAL:
            raise ValueError(
                f"A peril's name must be a whole number, or text without '__' that is not "
                f"'total', but one is {name!r}. Rename it here and in the claims."
            )
        if not isinstance(own, FrequencySeverity):
            raise TypeError(f"The peril {name!r} must be a FrequencySeverity, not {own!r}.")
        for setting, shared in layout._asdict().items():
            given = getattr(own, setting)
            if (
                given is not None
                and np.ravel(given).tolist() != np.ravel(np.array(shared)).tolist()
            ):
                raise ValueError(
                    f"The peril {name!r} has {setting}={given!r}. All perils share one table of "
                    f"claims, so give it as Perils(..., {setting}=)."
                )
    if len({levels.level_text(name) for name in perils}) < len(perils):
        raise ValueError(f"Two of the perils {listing(list(perils))} have the same name.")
    for_each(perils, lambda _, own: check_arguments(own))
    if len(weights := {own.frequency.weight for own in perils.values()}) > 1:
        raise ValueError(
            f"The perils have the weights {listing(list(weights))}. A weight belongs to the "
            "policy, so give all the same. For a cover that only some have, use an exposure of 0."
        )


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


def completed(
    perils: Models, peril: Label | None, layout: Layout, rows: Rows
) -> dict[Label, FrequencySeverity]:
    """Clones that can read all claims, and take no other peril's column as a feature."""
    taken = {*role_labels(perils, rows.X, _PARTS), *_by_peril.response_labels(rows.y)}
    taken.update(
        c for own in perils.values() for p in _PARTS for c in _part_data.unshrunk(getattr(own, p))
    )
    taken.update(layout.labels if rows.claims is None else rows.claims.reserved)
    free = [label for label in frames.labels_of(rows.X) if label not in taken]
    result = {}
    for given, estimator in perils.items():
        name = given.item() if isinstance(given, np.generic) else given
        only = None if peril is None else (peril, name)
        result[name] = own = clone(estimator).set_params(**layout._asdict(), peril=only)
        for part in (own.frequency, own.severity):
            if part.features is None:
                part.features = free
    return result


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
    if not any(table["amount"][counting.COUNTED] for table in tables.values()):
        raise ValueError(
            "No claim with a cost belongs to a row of X. Check key=, date= and period=."
        )

    def moved(name: Label, own: FrequencySeverity) -> FrequencySeverity:
        if tables[name]["amount"][counting.COUNTED]:
            return own.recalibrated(*each[name])
        warn("These rows have no claim with a cost, so the level stays as it was.")
        return own.with_model(replace(own.model_, reconciliation=tables[name]))

    return for_each(perils, moved)


def _is_thin(model: FrequencySeverity, rows: Rows) -> bool:
    """Whether it has a trend or controls, and too few claims for them."""
    parts = model.frequency, model.severity
    if not any(map(_part_data.unshrunk, parts)):
        return False
    return bool(_reading.experience(*parts, rows).counts.sum() < _thin.FOR_TREND)


def _fitted_with_others(
    model: FrequencySeverity, rows: Rows, more: Mapping[str, Any], lenders: list[FrequencySeverity]
) -> FrequencySeverity:
    """Fit without the controls and the trend that other perils have too, and add their trend."""
    plain, borrowed = clone(model), {}
    for name in _PARTS:
        part, others = getattr(plain, name), [getattr(own.model_, name) for own in lenders]
        asked = Columns.of(vars(part))
        trends = [own.model_ for own in others if own.model_.trend and own.trend == asked.trend]
        dropped = {
            c for own in others for c in Columns.of(vars(own)).controls if c in asked.controls
        }
        dropped -= {asked.trend}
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
    result = model.with_model(fitted)
    return result.recalibrated(*rows) if any(own for own, _ in borrowed.values()) else result


def role_labels(perils: Models, frame: pd.DataFrame, parts: Sequence[str]) -> list[Label]:
    def labels(_: Label, own: FrequencySeverity) -> list[Label]:
        return [c for part in parts for c in _part_data.roles_of(getattr(own, part), frame).labels]

    return [label for own in for_each(perils, labels).values() for label in own]


def exposure(model: FrequencySeverity, frame: pd.DataFrame) -> Array:
    found = model.model_.roles.read_exposure(frame)
    return np.ones(len(frame)) if found is None else found


def widest(fitted: Models, frame: pd.DataFrame) -> int:
    return int(np.argmax([exposure(own, frame).sum() for own in fitted.values()]))


def own_families(perils: Models) -> list[Family]:
    return [get_family(getattr(own, p).distribution) for own in perils.values() for p in _PARTS]
