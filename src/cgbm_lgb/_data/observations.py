"""Everything about a row but its features: response, exposure, offsets, weight and bounds."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, levels
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import suggestion, warn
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
class Observations:
    """Checked arrays with one value per row. An exposure or a weight of None is 1 throughout."""

    y: Array
    exposure: Array | None
    offsets: Mapping[str, Array]
    weight: Array | None
    #: ``truncation`` and ``censoring``, infinite where there is none. Empty if no row has either.
    bounds: Mapping[str, Array]
    #: The rows as they were given, if enormous responses or weights have been brought down.
    given: Observations | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: IntArray | Mask | slice) -> Observations:
        return Observations(
            self.y[rows],
            None if self.exposure is None else self.exposure[rows],
            {name: offset[rows] for name, offset in self.offsets.items()},
            None if self.weight is None else self.weight[rows],
            {name: bound[rows] for name, bound in self.bounds.items()},
            None if self.given is None else self.given[rows],
        )

    def informative(self) -> Mask:
        """The rows that count. One without exposure or without weight says nothing."""
        rows = np.ones(len(self), dtype=bool)
        for values in (self.exposure, self.weight):
            if values is not None:
                rows &= values > 0
        return rows

    def uncensored(self) -> Observations:
        """The rows whose response is known exactly."""
        if not self.bounds:
            return self
        if not workers.anywhere((exact := self.y < self.bounds["censoring"]).any()):
            raise ValueError("Every y is at or above its censoring, so nothing can be estimated.")
        return self[exact]

    @property
    def units(self) -> Array:
        return np.broadcast_to(1.0, len(self)) if self.exposure is None else self.exposure

    @property
    def weights(self) -> Array:
        return np.broadcast_to(1.0, len(self)) if self.weight is None else self.weight

    @property
    def count(self) -> int:
        """The number of rows on all workers."""
        return self._summed("_count", lambda: len(self))

    @property
    def total_weight(self) -> float:
        return self._summed("_total_weight", lambda: float(self.weights.sum()))

    def _summed(self, name: str, own: Callable[[], Any]) -> Any:
        """Not cached_property, which in Python 3.11 would lock out other threads during the sum."""
        if name not in vars(self):
            vars(self)[name] = workers.allreduce_sum(own())
        return vars(self)[name]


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
            None if exposure is None else _label("exposure", exposure),
            {name: _label("offset", label) for name, label in offset.items()},
            None if weight is None else _label("weight", weight),
            None if groups is None else _label("groups", groups),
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

    def read_groups(self, frame: pd.DataFrame) -> IntArray | None:
        return read_groups(frame, self.groups)

    def observe(self, family: Family, frame: pd.DataFrame, y: Any, weight: Any) -> Observations:
        """Read and check every row."""
        if self.init_score:
            warn(
                "This model was trained with an init_score, which is left out here. To include it, "
                "fit CGBMRegressor(family, offset=column, n_estimators=0) with it as init_model."
            )
        responses = frames.beside(y, frame, "y", *family.response_shape)
        exposure, weight = self.read_exposure(frame), self.read_weight(frame, weight)
        if self.averages and weight is not None:
            responses = [_totals(response, weight, family.discrete) for response in responses]
            exposure, weight = weight, None
        values = np.column_stack([finite(response, "y") for response in responses])
        rows = Observations(
            values.reshape(len(frame), *family.response_shape),
            exposure,
            self.read_offsets(frame),
            weight,
            self._read_bounds(frame, family.support.lower),
        )
        informative = rows.informative()
        for response, own in zip(responses, values.T, strict=True):
            frames.refuse_rows(
                (rows.units == 0) & (own != 0),
                response,
                f"y is not 0 where the exposure {self.exposure!r} is zero,",
                "Nothing can happen without exposure: correct those rows or drop them.",
            )
            frames.refuse_rows(
                informative & ~family.support.contains(own),
                response,
                f"For {family.name!r}, y must be {family.support.description}, but is not",
                family.support.advice,
            )
        impossible, rule = family.impossible(rows.y, rows.units)
        frames.refuse_rows(informative & impossible, responses[0], f"{rule}. That fails")
        if rows.bounds:
            _check_bounds(rows, informative, responses[0])
            rows = replace(rows, y=np.minimum(rows.y, rows.bounds["censoring"]))
        if not workers.anywhere(informative.any()):
            raise ValueError("X has no row with both a weight and an exposure above zero.")
        return rows

    def read_weight(self, frame: pd.DataFrame, sample_weight: Any) -> Array | None:
        if self.weight is not None and sample_weight is not None:
            raise ValueError(
                f"Both weight={self.weight!r} and sample_weight are given. Use one of them."
            )
        if self.weight is not None:
            values = frames.column(frame, self.weight, "the weights")
            return _non_negative(values, f"The weight {self.weight!r}")
        return read_sample_weight(frame, sample_weight)

    def _read_bounds(self, frame: pd.DataFrame, least: float) -> dict[str, Array]:
        def read(bound: Label | float | None, role: str) -> Array:
            if not isinstance(bound, Label):
                return np.full(len(frame), np.nan if bound is None else bound)
            return frames.numbers(
                frames.column(frame, bound, f"the {role}"), f"The {role} {bound!r}"
            )

        if self.truncation is None and self.censoring is None:
            return {}
        low, high = read(self.truncation, "truncation"), read(self.censoring, "censoring")
        bounds = {
            "truncation": np.where(low > least, low, -np.inf),
            "censoring": np.where(np.isnan(high), np.inf, high),
        }
        if (bounds["censoring"] <= least).any():
            raise ValueError(f"censoring must be above {least:g}. For no limit, use NaN or inf.")
        return bounds if workers.anywhere((low > least).any() or (high < np.inf).any()) else {}


def read_groups(frame: pd.DataFrame, label: Label | None) -> IntArray | None:
    if label is None:
        return None
    values = frames.column(frame, label, "the groups")
    frames.refuse_rows(values.isna().to_numpy(), values, f"{label!r} names no group")
    if workers.member():
        positions, texts = levels.factorize(values)
        hashes = pd.util.hash_array(np.array(texts, dtype=object), categorize=False)
        return (hashes % workers.GROUP_NUMBERS).astype(np.intp)[positions]
    plain = values.astype(object) if values.dtype == "category" else values
    return pd.factorize(plain, sort=True)[0]


def read_sample_weight(frame: pd.DataFrame, values: Any) -> Array | None:
    if values is None:
        return None
    return _non_negative(frames.beside(values, frame, "sample_weight")[0], "sample_weight")


def _totals(averages: pd.Series, exposure: Array, counts: bool) -> pd.Series:
    """Averages times their exposure. An average over nothing is 0 / 0, and its total is 0."""
    values = frames.numbers(averages, "y")
    with np.errstate(invalid="ignore"):
        totals = np.where((exposure == 0) & ~np.isinf(values), 0.0, values * exposure)
        # LightGBM keeps labels and weights as float32.
        whole = counts & (np.abs(totals - totals.round()) <= 1e-6 * totals)
    return pd.Series(np.where(whole, totals.round(), totals), averages.index)


def _check_bounds(rows: Observations, informative: Mask, response: pd.Series) -> None:
    low, high = rows.bounds["truncation"], rows.bounds["censoring"]
    ground_up = (
        "All three describe the ground-up loss: add the deductible to a payment or its limit."
    )
    for bad, fault, advice in (
        (rows.y < low, "y is below its truncation", ground_up),
        (high < low, "The censoring is below the truncation", ground_up),
        (
            (np.isfinite(low) | np.isfinite(high)) & (rows.units != 1),
            "A truncation or censoring goes with an exposure other than 1",
            "Deductibles and limits apply to single claims, so give each claim its own row.",
        ),
    ):
        frames.refuse_rows(informative & bad, response, fault, advice)


def _bound(argument: str, value: Any, columns: Collection[Label]) -> Label | float | None:
    """A whole number is a column if X has one of that name, as an array has, and else an amount."""
    if value is None:
        return None
    if isinstance(value, Real) and not (isinstance(value, Integral) and int(value) in columns):
        return float(value)
    return _label(argument, value)


def _label(argument: str, value: object) -> Label:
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
