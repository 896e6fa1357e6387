"""The columns of X that are not features: exposure, offsets, weight, groups and bounds."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.distributions import Family

#: The estimator's arguments that give a column a role.
ROLES = ("exposure", "offset", "weight", "groups", "truncation", "censoring")

WEIGHT_IS = (
    'The Dataset has weights, so train with "weight_is" in params. Give "exposure" if the label '
    "is a frequency or an average over that many policy years or claims: the response is then "
    'label times weight. Give "sample_weight" if a weight says how many such rows this one stands '
    "for. The two give different dispersions."
)


@dataclass(frozen=True)
class Roles:
    """The columns of X that are not features."""

    exposure: Label | None
    offsets: Mapping[str, Label]
    weight: Label | None
    groups: Label | None
    #: A column, or a float for all rows.
    truncation: Label | float | None
    censoring: Label | float | None
    #: Whether y comes as an average per unit, with its exposure as the weight.
    averages: bool
    #: Whether it was trained with an offset that has no column, and that predictions leave out.
    init_score: bool = False

    @property
    def has_bounds(self) -> bool:
        """Whether a loss is seen only above a deductible, or up to a limit."""
        return self.truncation is not None or self.censoring is not None

    @classmethod
    def from_arguments(
        cls,
        family: Family,
        columns: Collection[Label],
        arguments: Mapping[str, Any],
        averages: bool,
    ) -> Roles:
        exposure, offset, weight, groups, *bounds = (arguments[name] for name in ROLES)
        if averages and exposure is not None:
            raise ValueError("Give the exposure as a column or as the weight, not as both.")
        if (averages or exposure is not None) and family.exposure_powers is None:
            raise ValueError(
                f"{family.name!r} takes no exposure, since a sum of its amounts is not of that "
                "family. Fit single claims, or use 'gamma', 'inverse_gaussian' or 'tweedie'."
            )
        continuous = not (family.discrete or family.atoms or family.response_shape)
        if not continuous and any(bound is not None for bound in bounds):
            raise ValueError(
                f"truncation and censoring are for one continuous response, which {family.name!r} "
                "is not. Put them on the model of the claim amounts."
            )
        if not isinstance(offset, Mapping):
            offset = {} if offset is None else {family.parameters[0]: offset}
        for name in offset:
            if name not in family.parameters:
                raise ValueError(
                    f"offset names {name!r}, which is no parameter of {family.name!r}. "
                    f"{suggestion(name, family.parameters)}"
                )
        return cls(
            None if exposure is None else as_label("exposure", exposure),
            {name: as_label("offset", label) for name, label in offset.items()},
            None if weight is None else as_label("weight", weight),
            None if groups is None else as_label("groups", groups),
            _bound("truncation", bounds[0], columns),
            _bound("censoring", bounds[1], columns),
            averages,
        )

    @property
    def labels(self) -> list[Label]:
        named = (self.exposure, *self.offsets.values(), self.weight, self.groups)
        return [c for c in (*named, self.truncation, self.censoring) if isinstance(c, Label)]

    def read_exposure(self, frame: pd.DataFrame) -> Array | None:
        if self.exposure is None:
            return None
        values = frames.column(frame, self.exposure, "the exposure")
        return _non_negative(values, f"The exposure {self.exposure!r}")

    def read_offsets(self, frame: pd.DataFrame) -> dict[str, Array]:
        return {
            name: finite(frames.column(frame, label, "an offset"), f"The offset {label!r}")
            for name, label in self.offsets.items()
        }

    def read_weight(self, frame: pd.DataFrame, sample_weight: Any) -> Array | None:
        if self.weight is not None and sample_weight is not None:
            raise ValueError(
                f"Both weight={self.weight!r} and sample_weight are given. Use one of them."
            )
        if self.weight is not None:
            values = frames.column(frame, self.weight, "the weights")
            return _non_negative(values, f"The weight {self.weight!r}")
        return read_sample_weight(frame, sample_weight)


def read_bound(frame: pd.DataFrame, bound: Label | float | None, role: str, none: float) -> Array:
    """Each row's truncation or censoring, with the value ``none`` where it has none."""
    if isinstance(bound, Label):
        values = frames.numbers(frames.column(frame, bound, role), f"Column {bound!r} ({role})")
    else:
        values = np.full(len(frame), np.nan if bound is None else bound)
    return np.where(np.isnan(values), none, values)


def read_sample_weight(frame: pd.DataFrame, values: Any) -> Array | None:
    if values is None:
        return None
    return _non_negative(frames.beside(values, frame, "sample_weight")[0], "sample_weight")


def _bound(argument: str, value: Any, columns: Collection[Label]) -> Label | float | None:
    """A whole number is a column if X has one of that name, as an array has, and else an amount."""
    if value is None:
        return None
    if isinstance(value, Real) and not (isinstance(value, Integral) and int(value) in columns):
        return float(value)
    return as_label(argument, value)


def as_label(argument: str, value: object) -> Label:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    raise TypeError(
        f"{argument} must name a column of X, not be a {type(value).__name__}. Put the values "
        "in X, so that they stay with their rows in cross-validation and at predict time."
    )


def finite(values: pd.Series, name: str) -> Array:
    array = np.ascontiguousarray(frames.numbers(values, name))
    frames.refuse_rows(~np.isfinite(array), values, f"{name} is NaN or infinite")
    return array


def _non_negative(values: pd.Series, name: str) -> Array:
    array = finite(values, name)
    frames.refuse_rows(array < 0, values, f"{name} is negative")
    return array
