"""The side of a rating table: the bands of a number, or groups of levels.

Each axis ends with one more row, for a missing value or a level that it does not list.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.levels import READ_AS_MISSING
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import listing

MISSING, UNKNOWN, MISSING_OR_UNKNOWN = "(missing)", "(unknown)", "(missing or unknown)"

#: What the two ends of a band are called, by the end that belongs to it.
ENDS = {"right": ("above", "up_to"), "left": ("from", "below")}


@dataclass(frozen=True)
class Bands:
    """Row ``i`` holds ``edges[i - 1] < x <= edges[i]``. The first and the last band are open."""

    column: Label
    edges: Sequence[float]
    #: If not, pricing a missing value gives a warning.
    had_missing: bool = True
    #: With "left", an edge belongs to the band above it, as in many tariffs made elsewhere.
    closed: Literal["right", "left"] = "right"

    def __post_init__(self) -> None:
        edges = np.array(self.edges, dtype=float)
        if edges.ndim != 1 or not np.isfinite(edges).all() or (edges[1:] <= edges[:-1]).any():
            raise ValueError(
                f"The edges of {self.column!r} must be finite and rise, but are "
                f"{listing(edges.tolist())}."
            )
        if self.closed not in ENDS:
            raise ValueError(f"closed must be 'right' or 'left', not {self.closed!r}.")
        object.__setattr__(self, "edges", tuple(edges.tolist()))

    def __len__(self) -> int:
        return len(self.edges) + 2

    @property
    def highest_values(self) -> Array:
        """The largest number in each band but the last."""
        edges = np.array(self.edges, dtype=float)
        return edges if self.closed == "right" else np.nextafter(edges, -np.inf)

    def rows(self, values: Array) -> IntArray:
        return np.where(np.isnan(values), len(self) - 1, self.highest_values.searchsorted(values))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each row in words."""
        low, high = (name.replace("_", " ") for name in ENDS[self.closed])
        starts = ["", *(f"{low} {number_text(edge)}" for edge in self.edges)]
        ends = [*(f"{high} {number_text(edge)}" for edge in self.edges), ""]
        pairs = zip(starts, ends, strict=True)
        return (*(", ".join(filter(None, pair)) or "any value" for pair in pairs), MISSING)


@dataclass(frozen=True)
class Groups:
    """Row ``i`` holds the levels ``members[i]``, as text, and is called ``names[i]``.

    If ``MISSING`` is among the levels, it takes the missing values from the last row.
    """

    column: Label
    members: Sequence[Sequence[str]]
    #: By default a lone level is its own name, and the others are "Group 1", "Group 2" and so on.
    names: Sequence[str] = ()
    #: If not, pricing a missing value gives a warning.
    had_missing: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", tuple(tuple(map(str, own)) for own in self.members))
        object.__setattr__(self, "names", tuple(map(str, self.names)) or self._default_names())
        if len(self.row_of) < sum(map(len, self.members)) or not all(self.members):
            raise ValueError(f"{self.column!r} has a level twice, or a group without a level.")
        if not len(set(self.names)) == len(self.names) == len(self.members):
            raise ValueError(f"Each group of {self.column!r} needs a name of its own.")

    @classmethod
    def of(cls, feature: Feature) -> Groups:
        """A row for each of a feature's levels, in the order of their codes."""
        return cls(feature.label, [[level] for level in feature.levels], (), feature.had_missing)

    def __len__(self) -> int:
        return len(self.members) + 1

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {level: row for row, own in enumerate(self.members) for level in own}

    @cached_property
    def grouped(self) -> bool:
        """Whether any row is more than one level under its own name."""
        return any(own != (name,) for name, own in zip(self.names, self.members, strict=True))

    @property
    def labels(self) -> tuple[str, ...]:
        """Each row in words."""
        return (*self.names, UNKNOWN if MISSING in self.row_of else MISSING_OR_UNKNOWN)

    def _default_names(self) -> tuple[str, ...]:
        numbered = (f"Group {number}" for number in range(1, len(self.row_of) + 2))
        free = (name for name in numbered if name not in self.row_of)
        return tuple(own[0] if len(own) == 1 else next(free) for own in self.members)


Axis = Bands | Groups


def stand_in(levels: Collection[str], had_missing: bool) -> str | None:
    """The level that takes a missing value, if any.

    As in the model, that may be the one level, such as "None", that it must have been in a file.
    """
    if MISSING in levels:
        return MISSING
    found = [] if had_missing else [*READ_AS_MISSING.intersection(levels)]
    return found[0] if len(found) == 1 else None


def band_fault(starts: Array, ends: Array) -> tuple[int, str] | None:
    """The first band that does not run on from the one before it, and what is wrong there."""
    for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if row and start != ends[row - 1]:
            low, high = map(number_text, sorted([start, ends[row - 1]]))
            return row, f"{'a gap' if start > ends[row - 1] else 'an overlap'} from {low} to {high}"
        if not start < end:
            return row, f"an empty band, from {number_text(start)} to {number_text(end)}"
    return None


def number_text(number: float) -> str:
    """The shortest text that gives a number back."""
    return repr(float(number)).removesuffix(".0")
