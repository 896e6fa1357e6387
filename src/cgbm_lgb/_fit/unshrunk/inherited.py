"""Which of a starting model's trend and controls a fit keeps, and which it estimates anew."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cgbm_lgb._fit.init_model import InitModel
from cgbm_lgb._fit.unshrunk.arguments import Columns
from cgbm_lgb._utils import workers


def to_learn(
    named: Columns, first: str, given: Mapping[str, Any], start: InitModel, frame: pd.DataFrame
) -> Columns:
    """All that are named, unless the first parameter is frozen or the rows have only one date.

    ``given`` has the user's settings for the ``first`` parameter.
    """
    known = {feature.label: feature.role for feature, _ in start.features.values()}
    same = [label for label, role in named.roles.items() if known.get(label) == role]
    if "fixed" in given or (first in start.terms and given.get("n_estimators") == 0):
        for label, role in named.without(same).roles.items():
            raise ValueError(
                f"{first!r} is {'fixed' if 'fixed' in given else 'frozen'}, so it cannot learn a "
                f"{role} for {label!r}. Leave out one or the other."
            )
        return Columns()
    if named.trend is not None and named.trend in same:
        years = named.in_years(frame)[named.trend].to_numpy()
        if workers.largest(years) == -workers.largest(-years):
            return named.without([named.trend])
    return named
