"""The arguments of a ``Perils``: checking, changing and completing them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import frames, levels
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.messages import listing, suggestion
from cgbm_lgb.distributions import Family, get_family
from cgbm_lgb.pricing import _by_peril, _part_data
from cgbm_lgb.pricing._arguments import check_arguments
from cgbm_lgb.pricing._claims import counting
from cgbm_lgb.pricing._claims.linking import Layout
from cgbm_lgb.pricing._frequency_severity import FrequencySeverity
from cgbm_lgb.pricing._perils_model import for_each
from cgbm_lgb.pricing._reading import Rows

Models = Mapping[Label, FrequencySeverity]
PARTS = ("frequency", "severity")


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


def completed(
    perils: Models, peril: Label | None, layout: Layout, rows: Rows
) -> dict[Label, FrequencySeverity]:
    """Clones that can read all claims, and take no other peril's column as a feature."""
    taken = {*role_labels(perils, rows.X, PARTS), *_by_peril.response_labels(rows.y)}
    taken.update(
        c for own in perils.values() for p in PARTS for c in _part_data.unshrunk(getattr(own, p))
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


def role_labels(perils: Models, frame: pd.DataFrame, parts: Sequence[str]) -> list[Label]:
    def labels(_: Label, own: FrequencySeverity) -> list[Label]:
        return [c for part in parts for c in _part_data.roles_of(getattr(own, part), frame).labels]

    return [label for own in for_each(perils, labels).values() for label in own]


def own_families(perils: Models) -> list[Family]:
    return [get_family(getattr(own, p).distribution) for own in perils.values() for p in PARTS]


def with_setting(perils: Models, key: str, value: Any) -> dict[Label, FrequencySeverity]:
    """Change one peril's argument, named as in ``Theft__severity__max_depth``."""
    names = {str(name): name for name in perils}
    text, _, setting = key.partition("__")
    if text not in names:
        raise ValueError(f"There is no peril {text!r}. {suggestion(text, names)}")
    # Other perils may have the same estimator.
    return {**perils, names[text]: clone(perils[names[text]]).set_params(**{setting: value})}
