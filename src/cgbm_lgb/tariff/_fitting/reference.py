"""The policy whose relativities are 1, so that the base rate is its price."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.tariff._axes import MISSING, Axis, Bands
from cgbm_lgb.tariff._fitting.quantity import Quantity


class Reference:
    """The argument ``reference``, checked."""

    def __init__(self, quantity: Quantity, given: Mapping[Label, Any] | None) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(f"reference must be a dict from feature to value, not {given!r}.")
        schema = quantity.estimator.model_.schema
        self._values: dict[Label, tuple[Array, Sequence[str]]] = {}
        for label, value in (given or {}).items():
            feature = schema.features[schema.position(label)]
            code = feature.encode_values([value])
            if feature.held is not None and not np.array_equal(code, [feature.held], True):
                raise ValueError(
                    f"{label!r} is held at another value, so the base rate cannot be that of "
                    f"{value!r}. Leave it out of the reference, or hold it there."
                )
            self._values[label] = code, feature.levels

    def cell(self, axes: Sequence[Axis]) -> tuple[int, ...] | None:
        """Its cell in a table, if it has a value for each side."""
        if any(axis.column not in self._values for axis in axes):
            return None
        return tuple(int(rows_of(axis, *self._values[axis.column])[0]) for axis in axes)


def rows_of(axis: Axis, values: Array, levels: Sequence[str]) -> IntArray:
    """The rows of some numbers, or of some codes of levels."""
    if isinstance(axis, Bands):
        return axis.rows(values)
    texts = (MISSING if np.isnan(code) else levels[int(code)] for code in values)
    return np.array([axis.row_of.get(text, len(axis) - 1) for text in texts], dtype=np.intp)
