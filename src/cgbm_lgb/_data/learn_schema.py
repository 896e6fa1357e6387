"""Finding each feature's kind and levels in the training rows."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, levels, screening, times
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.levels import level_text
from cgbm_lgb._data.schema import Feature, Role, Schema
from cgbm_lgb._utils import workers


def learn_schema(
    frame: pd.DataFrame,
    features: Collection[Label],
    categorical: Collection[Label],
    known: Iterable[Feature] = (),
    roles: Mapping[Label, Role] = {},
) -> Schema:
    """The features that are named, and those that a starting model knows, as it knows them."""
    earlier = {feature.label: feature for feature in known}
    for label, feature in earlier.items():
        frames.column(frame, label, "a feature of init_model")
        if label in categorical and feature.kind != "categorical" and not feature.role:
            raise ValueError(
                f"categorical_feature names {label!r}, which init_model reads as a number. "
                "To use it in both ways, copy it under another name."
            )

    def learn(label: Label) -> Feature:
        values = frames.column(frame, label, "a feature")
        if label in earlier:
            return extend_feature(earlier[label], values)
        if (role := roles.get(label)) == "trend":
            return _learn_time(label, values)
        return replace(_learn_feature(label, values, label in categorical or bool(role)), role=role)

    columns = workers.agreed(tuple(frames.labels_of(frame)), "their columns, or their order")
    return Schema(columns, tuple(learn(c) for c in columns if c in features or c in earlier))


def _learn_feature(label: Label, values: pd.Series, categorical: bool) -> Feature:
    values = frames.without_arrow(values)
    screening.check_name(label, values)
    had_missing = workers.anywhere(frames.has_missing(values))
    typed = isinstance(values.dtype, pd.CategoricalDtype)
    declared = workers.anywhere(typed)
    if not categorical:
        if workers.anywhere(typed and values.cat.ordered):
            order = tuple(dict.fromkeys(map(level_text, values.cat.categories if typed else ())))
            what = f"the ordered categories of {label!r}. Give all partitions the same list"
            return Feature(label, "ordinal", workers.agreed(order, what), had_missing)
        if not holds_levels(values):
            screening.check_numbers(label, values)
            return Feature(label, "numeric", (), had_missing, span=_span(values))
    texts = levels_in(values)
    if not (declared or categorical):
        screening.check_text(label, values, texts)
    screening.check_count(label, texts, workers.allreduce_sum(len(values)))
    screening.check_spellings(label, texts, had_missing)
    return Feature(label, "categorical", tuple(texts), had_missing)


def _learn_time(label: Label, values: pd.Series) -> Feature:
    years, are_dates = times.read(values, name := f"The trend's column {label!r}")
    frames.refuse_rows(np.isnan(years), values, f"{name} is missing", "A trend needs a date.")
    first, last = span = _span(pd.Series(years)) or (0.0, 0.0)
    feature = Feature(label, "numeric", (), False, None, span, "trend", workers.anywhere(are_dates))
    if last - first > times.MOST_YEARS:
        raise ValueError(
            f"{name} runs from {feature.time_text(first)} to {feature.time_text(last)}, which is "
            f"over {times.MOST_YEARS} years. Give it in years or as dates, and correct any "
            "placeholder for an unknown date."
        )
    return feature


def extend_feature(feature: Feature, values: pd.Series) -> Feature:
    """A starting model's feature, with any further levels that these rows have."""
    if feature.role == "trend":
        feature.encode(values, years := np.empty(len(values)))
        return replace(feature, span=_span(pd.Series(years), *feature.span or ()))
    had_missing = feature.had_missing or workers.anywhere(frames.has_missing(values))
    if feature.kind == "numeric":
        return replace(feature, had_missing=had_missing, span=_span(values, *feature.span or ()))
    if feature.kind == "ordinal":
        return replace(feature, had_missing=had_missing)
    new = [text for text in levels_in(values) if not feature.knows_any([text])]
    screening.check_unseen(feature.label, new, feature.levels)
    texts = levels.in_order([*feature.levels, *new])
    screening.check_spellings(feature.label, texts, had_missing)
    return replace(feature, levels=tuple(texts), had_missing=had_missing)


def _span(values: pd.Series, *known: float) -> tuple[float, float] | None:
    numbers = frames.numbers(values, f"Column {values.name!r}")
    own = [np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)]
    ends = workers.allreduce_sum([*own, *known] if own[0] <= own[1] else [*known])
    return (float(min(ends)), float(max(ends))) if ends else None


def holds_levels(values: pd.Series) -> bool:
    """Whether a column is categorical or text, on any worker."""
    return workers.anywhere(values.dtype == "category" or not frames.holds_numbers(values))


def levels_in(values: pd.Series) -> list[str]:
    """The levels that occur in a column on any worker, as text and in their natural order."""
    return levels.in_order(set(workers.allreduce_sum(levels.levels_in(values))))
