"""Everything about a row but its features: response, exposure, offsets and weight."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb import frames
from cgbm_lgb.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions import Family
from cgbm_lgb.frames import Label
from cgbm_lgb.messages import suggestion


@dataclass(frozen=True)
class Observations:
    """Checked arrays with one value per row. An exposure or a weight of None is 1 throughout."""

    y: Array
    exposure: Array | None
    offsets: Mapping[str, Array]
    weight: Array | None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: IntArray | Mask | slice) -> Observations:
        return Observations(
            self.y[rows],
            None if self.exposure is None else self.exposure[rows],
            {name: offset[rows] for name, offset in self.offsets.items()},
            None if self.weight is None else self.weight[rows],
        )

    def informative(self) -> Mask:
        """The rows that count. One without exposure or without weight says nothing."""
        rows = np.ones(len(self), dtype=bool)
        for values in (self.exposure, self.weight):
            if values is not None:
                rows &= values > 0
        return rows

    @property
    def total_weight(self) -> float:
        return len(self) if self.weight is None else float(self.weight.sum())


@dataclass(frozen=True)
class Roles:
    """The columns of X that are not features."""

    exposure: Label | None
    offsets: Mapping[str, Label]
    weight: Label | None
    groups: Label | None

    @classmethod
    def from_arguments(
        cls, family: Family, exposure: Any, offset: Any, weight: Any, groups: Any
    ) -> Roles:
        if not isinstance(offset, Mapping):
            offset = {} if offset is None else {family.parameters[0]: offset}
        for name in offset:
            if name not in family.parameters:
                raise ValueError(
                    f"offset names {name!r}, which is no parameter of {family.name!r}. "
                    f"{suggestion(name, family.parameters)}"
                )
        return cls(
            None if exposure is None else _label("exposure", exposure),
            {name: _label("offset", label) for name, label in offset.items()},
            None if weight is None else _label("weight", weight),
            None if groups is None else _label("groups", groups),
        )

    @property
    def labels(self) -> list[Label]:
        named = (self.exposure, *self.offsets.values(), self.weight, self.groups)
        return [label for label in named if label is not None]

    def read_exposure(self, frame: pd.DataFrame) -> Array | None:
        if self.exposure is None:
            return None
        values = frames.column(frame, self.exposure, "the exposure")
        return _non_negative(values, f"The exposure {self.exposure!r}")

    def read_offsets(self, frame: pd.DataFrame) -> dict[str, Array]:
        return {
            name: _finite(frames.column(frame, label, "an offset"), f"The offset {label!r}")
            for name, label in self.offsets.items()
        }

    def read_groups(self, frame: pd.DataFrame) -> IntArray | None:
        if self.groups is None:
            return None
        values = frames.column(frame, self.groups, "the groups")
        frames.refuse_rows(values.isna().to_numpy(), values, f"{self.groups!r} names no group")
        return pd.factorize(values, sort=True)[0]

    def observe(
        self, family: Family, frame: pd.DataFrame, y: Any, sample_weight: Any, suffix: str = ""
    ) -> Observations:
        """Read and check every row. ``suffix`` tells ``y_val`` from ``y`` in errors."""
        name = f"y{suffix}"
        response = frames.beside(y, frame, name)
        rows = Observations(
            _finite(response, name),
            self.read_exposure(frame),
            self.read_offsets(frame),
            self._read_weight(frame, sample_weight, f"sample_weight{suffix}"),
        )
        if rows.exposure is not None:
            frames.refuse_rows(
                (rows.exposure == 0) & (rows.y != 0),
                response,
                f"{name} is not 0 where the exposure {self.exposure!r} is zero,",
                "Nothing can happen without exposure: correct those rows or drop them.",
            )
        informative = rows.informative()
        frames.refuse_rows(
            informative & ~family.support.contains(rows.y),
            response,
            f"For {family.name!r}, {name} must be {family.support.description}, but is not",
            family.support.advice,
        )
        if not informative.any():
            raise ValueError(f"X{suffix} has no row with both a weight and an exposure above zero.")
        return rows

    def _read_weight(self, frame: pd.DataFrame, sample_weight: Any, name: str) -> Array | None:
        if self.weight is not None and sample_weight is not None:
            raise ValueError(f"Both weight={self.weight!r} and {name} are given. Use one of them.")
        if self.weight is not None:
            values = frames.column(frame, self.weight, "the weights")
            return _non_negative(values, f"The weight {self.weight!r}")
        if sample_weight is not None:
            return _non_negative(frames.beside(sample_weight, frame, name), name)
        return None


def _label(argument: str, value: object) -> Label:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    raise TypeError(
        f"{argument} must name a column of X, not be a {type(value).__name__}. Put the values "
        "in X, so that they stay with their rows in cross-validation and at predict time."
    )


def _finite(values: pd.Series, name: str) -> Array:
    array = np.ascontiguousarray(frames.numbers(values, name))
    frames.refuse_rows(~np.isfinite(array), values, f"{name} is NaN or infinite")
    return array


def _non_negative(values: pd.Series, name: str) -> Array:
    array = _finite(values, name)
    frames.refuse_rows(array < 0, values, f"{name} is negative")
    return array
