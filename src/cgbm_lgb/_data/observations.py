"""Everything about a row but its features: response, exposure, offsets, weight and bounds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, rounding
from cgbm_lgb._data.roles import Roles, finite, read_bound
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import Family


@dataclass(frozen=True)
class Observations:
    """Checked arrays with one value per row. An exposure or a weight of None is 1 throughout."""

    y: Array
    exposure: Array | None
    offsets: Mapping[str, Array]
    weight: Array | None
    #: ``truncation`` and ``censoring``, infinite where there is none. Empty if no row has either.
    bounds: Mapping[str, Array]
    #: The rows as they were given, if their responses or weights have been winsorised.
    given: Observations | None = None
    #: Rows with the same number belong together, as one policy's years do. The numbers are from 0,
    #: may have gaps, and mean the same on all workers. None if every row stands alone.
    groups: IntArray | None = None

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
            None if self.groups is None else self.groups[rows],
        )

    @classmethod
    def joined(cls, parts: Sequence[Observations]) -> Observations:
        """The rows of several parts of one table, with only what their likelihood needs."""

        def join(arrays: list[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays)

        return cls(
            join([own.y for own in parts]),
            join([own.exposure for own in parts]),
            {name: join([own.offsets[name] for own in parts]) for name in parts[0].offsets},
            join([own.weight for own in parts]),
            {name: join([own.bounds[name] for own in parts]) for name in parts[0].bounds},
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


#: Some rows' table, and everything else about them.
Table = tuple[pd.DataFrame, Observations]


def informative_rows(frame: pd.DataFrame, rows: Observations) -> Table:
    """Drop the rows that say nothing, so that they do not shape levels, bins or folds either."""
    kept = rows.informative()
    return (frame, rows) if kept.all() else (frame[kept], rows[kept])


def read_observations(
    family: Family, roles: Roles, frame: pd.DataFrame, y: Any, weight: Any
) -> Observations:
    """Read and check every row. At least one must count."""
    return require_informative(read_rows(family, roles, frame, y, weight))


def require_informative(rows: Observations) -> Observations:
    if not workers.anywhere(rows.informative().any()):
        raise ValueError("X has no row with both a weight and an exposure above zero.")
    return rows


def read_rows(
    family: Family, roles: Roles, frame: pd.DataFrame, y: Any, weight: Any
) -> Observations:
    """Read and check every row, though none may count."""
    if roles.init_score:
        warn(
            "This model was trained with an init_score, which is left out here. To include it, "
            "fit CGBMRegressor(family, offset=column, n_estimators=0) with it as init_model."
        )
    responses = frames.beside(y, frame, "y", *family.response_shape)
    exposure, weight = roles.read_exposure(frame), roles.read_weight(frame, weight)
    if roles.averages and weight is not None:
        responses = [_totals(response, weight, family.discrete) for response in responses]
        exposure, weight = weight, None
    given = [finite(response, "y") for response in responses]
    amounts = family.support.lower == 0
    values = np.column_stack([rounding.without_residues(own) if amounts else own for own in given])
    rows = Observations(
        values.reshape(len(frame), *family.response_shape),
        exposure,
        roles.read_offsets(frame),
        weight,
        _read_bounds(roles, frame, family.support.lower),
    )
    informative = rows.informative()
    for response, before, own in zip(responses, given, values.T, strict=True):
        frames.refuse_rows(
            (rows.units == 0) & (own != 0),
            response,
            f"y is not 0 where the exposure {roles.exposure!r} is zero,",
            "Nothing can happen without exposure: correct those rows or drop them.",
        )
        frames.refuse_rows(
            informative & ~family.support.contains(own),
            response,
            f"For {family.name!r}, y must be {family.support.description}, but is not",
            family.support.advice if (own == before).all() else _residue_advice(family),
        )
    impossible, rule = family.impossible(rows.y, rows.units)
    frames.refuse_rows(informative & impossible, responses[0], f"{rule}. That fails")
    if rows.bounds:
        _check_bounds(rows, informative, responses[0])
        rows = replace(rows, y=np.minimum(rows.y, rows.bounds["censoring"]))
    return rows


def _residue_advice(family: Family) -> str:
    return f"{rounding.ADVICE} {family.support.advice}"


def _read_bounds(roles: Roles, frame: pd.DataFrame, least: float) -> dict[str, Array]:
    if not roles.has_bounds:
        return {}
    low = read_bound(frame, roles.truncation, "the truncation", -np.inf)
    high = read_bound(frame, roles.censoring, "the censoring", np.inf)
    if (high <= least).any():
        raise ValueError(f"censoring must be above {least:g}. For no limit, use NaN or inf.")
    bounds = {"truncation": np.where(low > least, low, -np.inf), "censoring": high}
    return bounds if workers.anywhere((low > least).any() or (high < np.inf).any()) else {}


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
