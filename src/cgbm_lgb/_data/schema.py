"""The features: which columns they are, and how each becomes a column of floats."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._data import frames, levels, screening, times
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.levels import level_text
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import count_rows, listing, suggestion, warn

Kind = Literal["numeric", "ordinal", "categorical"]
Role = Literal["trend", "control"]
_FLOATS = ({np.dtype(np.float64)}, {np.dtype(np.float32)})


def translate_codes(column: Array, table: ArrayLike, missing: object = np.nan) -> Any:
    """For a column of level codes: each row's entry in a table by level, or ``missing``."""
    return np.append(table, np.array([missing]))[np.nan_to_num(column, nan=-1).astype(np.intp)]


@dataclass(frozen=True)
class Feature:
    """One column that the terms of a model may depend on.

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
    #: A number's smallest and largest value in training, where those are known.
    span: tuple[float, float] | None = None
    #: Set if it has an unshrunk effect. No other term then depends on it. A trend's column is
    #: numeric, in years, and ``has_dates`` says whether the user keeps it as dates.
    role: Role | None = None
    has_dates: bool = False

    def knows_any(self, texts: Iterable[str]) -> bool:
        return any(levels.loose(text) in self._spellings for text in texts)

    def encode(self, values: pd.Series, out: Array) -> None:
        if self.role == "trend":
            out[:] = self._years(values, f"The trend's column {self.label!r}")
            return
        if self.kind == "numeric":
            out[:] = frames.numbers(values, f"Column {self.label!r}, numeric in training,")
            missing = 0 if self.had_missing else np.count_nonzero(np.isnan(out))
        else:
            positions, texts = levels.factorize(values)
            # Position -1, a missing value, takes the last entry.
            last = self._codes[self._read_as_missing[0]] if self._read_as_missing else np.nan
            codes = np.array([*self._codes_of(texts, positions), last], dtype=float)
            codes.take(positions, 0, out, "wrap")
            missing = 0 if self.had_missing else np.count_nonzero(positions < 0)
        if missing:
            rule = "Those get an average effect, and follow the larger child at each split."
            for level in self._read_as_missing:
                rule = f"Those are scored as the level {level!r}, which pandas reads as missing."
            warn(
                f"Column {self.label!r} had no missing value in training, but has one in "
                f"{count_rows(int(missing))}. {rule}"
            )

    def encode_values(self, values: Iterable[object]) -> Array:
        """Values that the user chose for this feature, encoded. A level must be a known one."""
        chosen = pd.Series(list(values), dtype=object)
        if self.role == "trend":
            return self._years(chosen, f"A value for {self.label!r}")
        if self.kind == "numeric":
            return frames.numbers(chosen, f"A value for {self.label!r}")
        texts = [None if pd.isna(value) else level_text(value) for value in chosen]
        for text in set(texts).difference(self.levels, [None]):
            raise ValueError(
                f"{self.label!r} has no level {text!r}. {suggestion(text, self.levels)}"
            )
        return np.array([np.nan if text is None else self._codes[text] for text in texts], float)

    def decode_numbers(self, numbers: Array) -> Any:
        """A numeric feature's encoded values in the form that ``encode`` takes."""
        return times.as_dates(numbers) if self.has_dates else numbers

    def time_text(self, years: float) -> str:
        if self.has_dates:
            return str(times.as_dates(np.array([years]))[0].date())
        return f"{years:.7g}"

    def _years(self, values: pd.Series, name: str) -> Array:
        years, are_dates = times.read(values, name)
        frames.refuse_rows(np.isnan(years), values, f"{name} is missing", "A trend needs a date.")
        first, last = self.span or (-np.inf, np.inf)
        if len(years) and are_dates != self.has_dates:
            # A year could stand for its first day, or for its middle.
            raise ValueError(
                f"{name} must be given as {'a date' if self.has_dates else 'a number'}, as in "
                f"training, where the last was {self.time_text(last)}. It has {values.iloc[0]}."
            )
        frames.refuse_rows(
            (years < first - times.MOST_YEARS) | (years > last + times.MOST_YEARS),
            values,
            f"{name} is over {times.MOST_YEARS} years from the training rows",
        )
        return years

    def _codes_of(self, texts: list[str], positions: IntArray) -> list[float]:
        known = self._codes
        codes: list[float] = [known.get(text, np.nan) for text in texts]
        if all(map(known.__contains__, texts)):
            return codes
        respelt: dict[str, str] = {}
        unseen: dict[str, int] = {}
        for position, count in enumerate(levels.occurrences(positions, len(texts)).tolist()):
            if count and (text := texts[position]) not in known:
                alike = self._spellings.get(levels.loose(text), [])
                same = [level for level in alike if levels.untyped(level) == levels.untyped(text)]
                if len(same) == 1:
                    codes[position] = known[same[0]]
                elif len(alike) == 1:
                    respelt[text], codes[position] = alike[0], known[alike[0]]
                else:
                    unseen[text] = count
        if respelt:
            warn(
                f"Column {self.label!r} spells {listing(list(respelt))} otherwise than in "
                f"training. They are scored as {listing(list(respelt.values()))}."
            )
        if unseen:
            screening.check_unseen(self.label, unseen, self.levels)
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
        return levels.by_loose_spelling(self.levels)

    @cached_property
    def _read_as_missing(self) -> list[str]:
        """The one level, such as "None" or "NA", that a missing value must have been in a file."""
        found = [*levels.READ_AS_MISSING.intersection(self.levels)]
        return found if len(found) == 1 and not self.had_missing else []


@dataclass(frozen=True)
class Schema:
    """The columns of the training table, and the features among them."""

    columns: tuple[Label, ...]
    features: tuple[Feature, ...]
    #: Whether the columns are LightGBM's feature names, and not the labels of a table.
    renamed: bool = False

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

    @property
    def trend(self) -> Feature | None:
        return next((feature for feature in self.features if feature.role == "trend"), None)

    def check_date_is_stated(self, result: str) -> None:
        """Raise ValueError if a trend's column is not held. ``result`` is what needs that."""
        for own in self.features:
            if own.role == "trend" and own.held is None:
                example = own.time_text(own.span[1] + 1) if own.span else "..."
                example = repr(example) if own.has_dates else example
                raise ValueError(
                    f"{result} is for one date, and this model has a trend in {own.label!r}. State "
                    f"the date first, as with model.hold({{{own.label!r}: {example}}})."
                )

    def encode(self, frame: pd.DataFrame) -> Array:
        """A float matrix with one contiguous column for each feature."""
        matrix = np.empty((len(frame), len(self.features)), order="F")
        for feature, out in zip(self.features, matrix.T, strict=True):
            if feature.held is None:
                feature.encode(frames.column(frame, feature.label, "a feature"), out)
            else:
                out[:] = feature.held
        return matrix

    def view(self, frame: pd.DataFrame) -> Array:
        """For reading only: as ``encode``, but a table that needs no encoding is not copied."""
        plain = self._all_numbers and frame.columns.tolist() == self.labels and len(frame)
        if plain and set(frame.dtypes) in _FLOATS:
            matrix = frame.to_numpy()
            if all(feature.had_missing for feature in self.features) or not np.isnan(matrix.min()):
                return matrix
        return self.encode(frame)

    @cached_property
    def _all_numbers(self) -> bool:
        return all(f.kind == "numeric" and f.held is None and not f.role for f in self.features)

    @cached_property
    def safe_names(self) -> list[str]:
        """Names that LightGBM accepts: the user's own, unless one of them needs changing."""
        names = [re.sub(r"[^\w.\-]", "_", str(f.label)) for f in self.features]
        if all(names) and len(set(names)) == len(names):
            return names
        return [f"{name}_{position}" for position, name in enumerate(names)]
