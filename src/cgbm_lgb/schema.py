"""The features: which columns they are, and how each becomes a column of floats."""

from __future__ import annotations

import datetime
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from cgbm_lgb import frames
from cgbm_lgb.arrays import Array, IntArray
from cgbm_lgb.frames import Label
from cgbm_lgb.messages import count_rows, listing, suggestion, warn

Kind = Literal["numeric", "ordinal", "categorical"]

_TIME_KINDS = {"date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"}
_PLAIN_NUMBER = re.compile(r"\s*[+-]?\d{1,15}(\.\d+)?\s*")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?")
_SEPARATED_NUMBER = re.compile(r"\s*[+-]?\d[\d.,\s]*")


@dataclass(frozen=True)
class Feature:
    """One column that trees may split on.

    Levels are kept as text, so that they match whatever type a file or a join has given them.
    A level's code is its position in ``levels``.
    """

    label: Label
    kind: Kind
    levels: tuple[str, ...]
    #: Whether any training row lacked a value.
    had_missing: bool
    #: The number or the code at which all rows are scored, if this is a control variable.
    held: float | None = None

    @classmethod
    def learn(cls, label: Label, values: pd.Series, categorical: bool) -> Feature:
        if isinstance(values.dtype, pd.ArrowDtype) and hasattr(
            values.dtype.pyarrow_dtype, "ordered"
        ):
            values = values.array.__arrow_array__().to_pandas()
        had_missing = bool(values.isna().any())
        declared = isinstance(values.dtype, pd.CategoricalDtype)
        if not categorical:
            if declared and values.cat.ordered:
                levels = dict.fromkeys(map(level_text, values.cat.categories))
                return cls(label, "ordinal", tuple(levels), had_missing)
            if not declared and frames.holds_numbers(values):
                return cls(label, "numeric", (), had_missing)
        texts = levels_in(values)
        if not (declared or categorical):
            _check_not_misread(label, values, texts)
        _warn_of_doubtful_levels(label, texts, len(values))
        return cls(label, "categorical", tuple(texts), had_missing)

    def extended(self, values: pd.Series) -> Feature:
        """A starting model's feature, with any further levels that these rows have."""
        had_missing = self.had_missing or bool(values.isna().any())
        if self.kind != "categorical":
            return replace(self, had_missing=had_missing)
        new = [text for text in levels_in(values) if _loose(text) not in self._spellings]
        levels = sorted([*self.levels, *new], key=_natural_order)
        return replace(self, levels=tuple(levels), had_missing=had_missing)

    def knows_any(self, texts: Iterable[str]) -> bool:
        return any(_loose(text) in self._spellings for text in texts)

    def encode(self, values: pd.Series, out: Array) -> None:
        if self.kind == "numeric":
            out[:] = frames.numbers(values, f"Column {self.label!r}, numeric in training,")
            missing = 0 if self.had_missing else np.count_nonzero(np.isnan(out))
        else:
            positions, texts = _factorize(values)
            # Position -1, a missing value, takes the last entry.
            np.array([*self._codes_of(texts, positions), np.nan]).take(positions, 0, out, "wrap")
            missing = 0 if self.had_missing else np.count_nonzero(positions < 0)
        if missing:
            warn(
                f"Column {self.label!r} had no missing value in training, but has one in "
                f"{count_rows(int(missing))}. At each split those follow the larger child."
            )

    def exactly(self, values: Iterable[object]) -> Array:
        """Values that the user chose for this feature, encoded. A level must be a known one."""
        chosen = pd.Series(list(values), dtype=object)
        if self.kind == "numeric":
            return frames.numbers(chosen, f"A value for {self.label!r}")
        texts = [None if pd.isna(value) else level_text(value) for value in chosen]
        for text in set(texts).difference(self.levels, [None]):
            raise ValueError(
                f"{self.label!r} has no level {text!r}. {suggestion(text, self.levels)}"
            )
        return np.array([np.nan if text is None else self._codes[text] for text in texts], float)

    def _codes_of(self, texts: list[str], positions: IntArray) -> list[float]:
        known = self._codes
        codes: list[float] = [known.get(text, np.nan) for text in texts]
        if all(map(known.__contains__, texts)):
            return codes
        respelt: dict[str, str] = {}
        unseen: dict[str, int] = {}
        for position, count in enumerate(_occurrences(positions, len(texts)).tolist()):
            if count and (text := texts[position]) not in known:
                alike = self._spellings.get(_loose(text), [])
                if len(alike) == 1:
                    respelt[text], codes[position] = alike[0], known[alike[0]]
                else:
                    unseen[text] = count
        if respelt:
            warn(
                f"Column {self.label!r} spells {listing(list(respelt))} otherwise than in "
                f"training. They are scored as {listing(list(respelt.values()))}."
            )
        if unseen:
            warn(
                f"Column {self.label!r} has levels not seen in training, in "
                f"{count_rows(sum(unseen.values()))}: {listing(list(unseen))}. "
                "They are scored as missing."
            )
        return codes

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        return _by_loose_spelling(self.levels)


@dataclass(frozen=True)
class Schema:
    """The columns of the training table, and the features among them."""

    columns: tuple[Label, ...]
    features: tuple[Feature, ...]
    #: Whether the columns are LightGBM's feature names, and not the labels of a table.
    renamed: bool = False

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        features: Collection[Label],
        categorical: Collection[Label],
        known: Iterable[Feature] = (),
    ) -> Schema:
        """The features that are named, and those that a starting model knows, as it knows them."""
        earlier = {feature.label: feature for feature in known}
        for label, feature in earlier.items():
            frames.column(frame, label, "a feature of init_model")
            if label in categorical and feature.kind != "categorical":
                raise ValueError(
                    f"categorical_feature names {label!r}, which init_model reads as a number. "
                    "To use it in both ways, copy it under another name."
                )

        def learn(label: Label) -> Feature:
            values = frames.column(frame, label, "a feature")
            if label in earlier:
                return earlier[label].extended(values)
            return Feature.learn(label, values, label in categorical)

        columns = tuple(frames.labels_of(frame))
        return cls(columns, tuple(learn(c) for c in columns if c in features or c in earlier))

    def align(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A table under the labels that the training table had."""
        if self.renamed and len(frame.columns):
            numbers = not any(feature.levels for feature in self.features)
            if numbers and frame.columns.tolist() == [*range(len(self.columns))]:
                return frame.set_axis(self.columns, axis=1)
            names = {own: frames.lightgbm_name(own) for own in frame if own not in self.columns}
            frame = frame.rename(columns={k: v for k, v in names.items() if v in self.columns})
        return frames.align(frame, self.columns)

    @cached_property
    def labels(self) -> list[Label]:
        return [feature.label for feature in self.features]

    def position(self, label: Label) -> int:
        if label not in self.labels:
            raise ValueError(f"There is no feature {label!r}. {suggestion(label, self.labels)}")
        return self.labels.index(label)

    def encode(self, frame: pd.DataFrame) -> Array:
        """A float matrix with one contiguous column for each feature."""
        matrix = np.empty((len(frame), len(self.features)), order="F")
        for feature, out in zip(self.features, matrix.T, strict=True):
            if feature.held is None:
                feature.encode(frames.column(frame, feature.label, "a feature"), out)
            else:
                out[:] = feature.held
        return matrix

    @cached_property
    def safe_names(self) -> list[str]:
        """Names that LightGBM accepts: the user's own, unless one of them needs changing."""
        names = [re.sub(r"[^\w.\-]", "_", str(f.label)) for f in self.features]
        if all(names) and len(set(names)) == len(names):
            return names
        return [f"{name}_{position}" for position, name in enumerate(names)]


def levels_in(values: pd.Series) -> list[str]:
    """The levels that occur in a column, as text and in their natural order."""
    positions, texts = _factorize(values)
    return sorted(set(compress(texts, _occurrences(positions, len(texts)))), key=_natural_order)


def _factorize(values: pd.Series) -> tuple[IntArray, list[str]]:
    """Each row's position in a list of levels (-1 if missing), and that list as text."""
    array = values.array
    if isinstance(array, pd.Categorical) and len(array.categories) <= len(array) + 100:
        positions, levels = array.codes, array.categories
    else:
        positions, levels = pd.factorize(values)
    return positions, [
        level if type(level) is str else level_text(level) for level in levels.tolist()
    ]


def _occurrences(positions: IntArray, n_levels: int) -> IntArray:
    return np.bincount(positions[positions >= 0], minlength=n_levels)


def level_text(level: object) -> str:
    """A level as it reads in a CSV file, with ``3.0`` the same as ``3``."""
    if isinstance(level, float | np.floating) and level.is_integer():
        return str(int(level))
    if isinstance(level, datetime.datetime):
        return str(level).removesuffix(" 00:00:00")
    return str(level)


def _loose(text: str) -> str:
    """What is left of a level without its case, outer spaces or padding zeros."""
    return level_text(float(text)) if _PLAIN_NUMBER.fullmatch(text) else text.strip().casefold()


def _natural_order(text: str) -> tuple[float, str]:
    return float(text) if _PLAIN_NUMBER.fullmatch(text) else np.inf, text


def _by_loose_spelling(levels: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for level in levels:
        groups[_loose(level)].append(level)
    return dict(groups)


def _check_not_misread(label: Label, values: pd.Series, texts: list[str]) -> None:
    """Refuse a column that is surely not categories, and warn of one that is probably not."""
    kind = types.infer_dtype(values, skipna=True)
    if kind in _TIME_KINDS or values.dtype.kind in "mM":
        raise ValueError(
            f"Column {label!r} holds dates or times, in which trees cannot extrapolate. "
            "Derive a number from it, such as an age or a year, or leave it out of features=."
        )
    if kind == "complex":
        raise ValueError(f"Complex data not supported, as in column {label!r}.")
    commas = [text for text in texts if "," in text]
    if commas and all(_SEPARATED_NUMBER.fullmatch(text) for text in texts):
        raise ValueError(
            f"Column {label!r} is text, but looks like numbers with decimal commas or thousands "
            f"separators, such as {commas[0]!r}. Read the file with decimal=',' or thousands=',', "
            "or use astype('category') if these are levels."
        )
    for pattern, what in ((_PLAIN_NUMBER, "numbers"), (_DATE, "dates")):
        others = [text for text in texts if not pattern.fullmatch(text)]
        if len(texts) > 20 and len(others) <= len(texts) / 10:
            apart = f", apart from {listing(others)}" if others else ""
            warn(
                f"Column {label!r} is text, and is learnt as unordered levels, but looks like "
                f"{what}{apart}. Convert it to numbers, or confirm it with astype('category')."
            )


def _warn_of_doubtful_levels(label: Label, levels: list[str], n_rows: int) -> None:
    if len(levels) > max(n_rows / 2, 20) or len(levels) > 10_000:
        warn(
            f"Column {label!r} has {len(levels):,} levels in {count_rows(n_rows)}. If it is an "
            "identifier, leave it out of features=; if it holds numbers, convert it."
        )
    if alike := [group for group in _by_loose_spelling(levels).values() if len(group) > 1]:
        warn(f"Column {label!r} has levels that look alike, and are kept apart: {listing(alike)}.")
