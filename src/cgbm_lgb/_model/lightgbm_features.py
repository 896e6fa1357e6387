"""Matching the features of a LightGBM model to the columns of a table.

LightGBM keeps names with their spaces replaced, levels as codes, and the categories of a pandas
frame without the names of their columns.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.levels import level_text
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._model.lightgbm_format import LightGBMModel
from cgbm_lgb._model.trees import CATEGORICAL
from cgbm_lgb._utils.messages import listing, suggestion, warn

#: The code under which LightGBM knows each level of a feature.
Codes = dict[str, int]


def labels(names: Sequence[str]) -> list[Label]:
    """LightGBM's feature names, or their positions if it has made them up."""
    unnamed = list(names) == [f"Column_{position}" for position in range(len(names))]
    return [*range(len(names))] if unnamed else [*names]


def columns(model: LightGBMModel, frame: pd.DataFrame, free: Sequence[Label]) -> list[Label]:
    """The column of each feature: by name, or where one side has none, by position in ``free``."""
    wanted, present = labels(model.header["feature_names"].split(" ")), frames.labels_of(frame)
    by_name: dict[Label, Label] = {frames.lightgbm_name(label): label for label in present}
    by_name |= {label: label for label in present if isinstance(label, str)}
    if all(name in by_name for name in wanted):
        return [by_name[name] for name in wanted]
    named = [isinstance(side[0], str) for side in (wanted, present)]
    if all(named):
        absent = next(name for name in wanted if name not in by_name)
        hint = suggestion(absent, present)
        raise ValueError(f"X has no column {absent!r} (a feature of init_model). {hint}")
    if len(free) != len(wanted):
        raise ValueError(
            f"init_model has {len(wanted)} features and X has {len(free)}. Without names on both "
            "sides they are matched by position, so list them in features=, in its order."
        )
    if any(named):
        warn(f"The features of init_model are matched by position to {listing(free)}.")
    return list(free)


def features(
    model: LightGBMModel,
    columns: Sequence[Label],
    certain: Collection[int],
    may_own: Callable[[int, list[Any]], bool] = lambda *_: True,
) -> list[tuple[Feature, Codes]]:
    """Each feature as the model knows it.

    ``certain`` are the features known to have had the dtype ``category``, and ``may_own`` tells
    whether another can have had these categories.
    """
    coded = codes_in_use(model)
    owners = _owners(model, coded, len(columns), certain, may_own)
    if owners is None:
        raise ValueError(
            f"it was trained with {len(model.categories)} columns of the dtype 'category', but "
            f"here these hold levels: {[columns[position] for position in certain]}. Give each "
            "column the dtype that it had in training"
        )
    declared = dict(zip(owners, model.categories, strict=True))

    def known(position: int, label: Label) -> tuple[Feature, Codes]:
        if position in declared:
            codes = {level_text(level): code for code, level in enumerate(declared[position])}
        else:
            codes = {str(code): code for code in sorted(coded.get(position, ()))}
        if position in coded:
            return Feature(label, "categorical", tuple(codes), False), codes
        return Feature(label, "ordinal" if codes else "numeric", tuple(codes), False), codes

    return [known(position, label) for position, label in enumerate(columns)]


def _owners(
    model: LightGBMModel,
    coded: dict[int, set[int]],
    width: int,
    certain: Collection[int],
    may_own: Callable[[int, list[Any]], bool],
) -> Sequence[int] | None:
    """The feature of each list of categories, or None unless one choice is clearly the best.

    The lists are in column order. A feature's codes must lie within its list, and most likely
    reach the end of it.
    """
    if len(certain) == len(model.categories):
        return sorted(certain)
    top: dict[int, float] = {position: max(codes, default=0) for position, codes in coded.items()}
    for position, info in enumerate(model.header.get("feature_infos", "").split()):
        if info.startswith("["):
            low, high = map(float, info.strip("[]").split(":"))
            top[position] = high if low >= 0 and low % 1 == high % 1 == 0 else np.inf

    # For each number of lists given out so far: the two best choices, with their scores.
    best: list[list[tuple[int, tuple[int, ...]]]] = [[(0, ())], *[[]] * len(model.categories)]
    for position in range(width):
        ahead = [[] if position in certain else list(choices) for choices in best]
        for number, levels in enumerate(model.categories):
            room = len(levels) - 1 - top.get(position, 0)
            if position in certain or (room >= 0 and may_own(position, levels)):
                fit = 2 * (room == 0) + (room > 0 and position in coded)
                ahead[number + 1] += [
                    (score + fit, (*own, position)) for score, own in best[number]
                ]
        best = [sorted(choices, reverse=True)[:2] for choices in ahead]
    choices = best[-1]
    return choices[0][1] if len({score for score, _ in choices}) == len(choices) > 0 else None


def codes_in_use(model: LightGBMModel) -> dict[int, set[int]]:
    """The codes of each feature that LightGBM took as categorical."""
    coded = {
        position: set(model.binned.get(position, ()))
        for position in (*model.categorical, *model.binned)
    }
    for tree in model.trees:
        for split in np.flatnonzero(tree.decision_type & CATEGORICAL).tolist():
            left = np.flatnonzero(tree.left_levels(split)).tolist()
            coded.setdefault(int(tree.split_feature[split]), set()).update(left)
    return coded
