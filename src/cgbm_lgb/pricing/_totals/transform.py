"""The Laplace transform of a payment, on a grid that serves every policy in its own unit.

A total is the inverse of ``pgf(1 - complement(s))``, where
``complement(s) = 1 - E[exp(-s payment)]`` is ``s`` times the transform of the payment's survival
function. That function is taken as a cubic on each of some cells, which grow in proportion to the
amount, and is integrated exactly. So a few dozen limited means cover many orders of magnitude, and
the mean of a payment is never changed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._numerics import expm1
from cgbm_lgb.pricing._totals.policies import blocks
from cgbm_lgb.pricing._totals.stack import AnyPolicies

#: Where in a cell the limited mean is taken: at the Gauss-Lobatto points.
_NODES = (1 + np.array([-1, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1])) / 2
_POWERS = np.arange(1, 5)
#: From the increments of the limited mean between those points, to the coefficients of its slope.
_SLOPE = _POWERS[:, None] * np.linalg.inv(np.diff(_NODES[:, None] ** _POWERS, axis=0))
_SQUARE = _SLOPE.T @ (1 / (_POWERS[:, None] + _POWERS - 1)) @ _SLOPE
#: A grid keeps up to this many weights.
_KEPT = 2**18


@dataclass(frozen=True, eq=False)
class Grid:
    """Arguments ``s``, and cells that cover the amounts from 0 to 1."""

    s: Any
    octaves: int
    cells_per_octave: int

    def increments(self, policies: AnyPolicies, unit: Array) -> Array | None:
        """How each payment's limited mean grows from point to point, unless it is not needed."""
        if policies.has_transform:
            return None
        x = unit[:, None] * self._points
        limited = policies.limited_payment(x)
        if (inner := _inner_mass(policies, unit)).any():
            limited -= inner * np.minimum(x, policies.width[:, None])
        return np.diff(limited, prepend=0.0) / unit[:, None]

    def complements(
        self, policies: AnyPolicies, unit: Array, increments: Array | None, count: int | None = None
    ) -> Iterator[tuple[slice, Any]]:
        """Each policy's complement at the first ``count`` of ``s / unit``, some at a time."""
        inner, end = _inner_mass(policies, unit), np.minimum(policies.width / unit, 1)[:, None]
        for part in blocks(len(self.s[:count]), max(len(policies), len(self.edges) // 8)):
            if increments is None:
                yield part, -expm1(policies.log_laplace(self.s[part] / unit[:, None]))
                continue
            # Real times complex, as one real product.
            complement = (increments @ self._weights_of(part).view(float)).view(complex)
            if inner.any():
                complement -= inner * expm1(-end * self.s[part])
            yield part, complement

    def integral_of_square(self, increments: Array) -> Array:
        """That of the survival function, as the cubics describe it."""
        cells = increments.reshape(len(increments), -1, 4)
        return ((cells @ _SQUARE) * cells).sum(axis=2) @ (1 / np.diff(self.edges))

    @property
    def size(self) -> int:
        return max(len(self.s), len(self._points))

    @cached_property
    def edges(self) -> Array:
        steps = np.arange(-self.octaves * self.cells_per_octave, 1)
        return np.append(0, 2.0 ** (steps / self.cells_per_octave))

    @cached_property
    def _points(self) -> Array:
        return (self.edges[:-1, None] + np.diff(self.edges)[:, None] * _NODES[1:]).ravel()

    @cached_property
    def _weights(self) -> Any:
        return self._weights_at(self.s)

    def _weights_of(self, part: slice) -> Any:
        small = len(self.s) * len(self._points) <= _KEPT
        return self._weights[:, part] if small else self._weights_at(self.s[part])

    def _weights_at(self, s: Any) -> Any:
        """What each increment of the limited mean adds to the complement at each argument."""
        moments = _power_moments(np.diff(self.edges)[:, None] * s)
        moments *= s * np.exp(-self.edges[:-1, None] * s)
        weights = np.tensordot(_SLOPE, moments, (0, 0)).transpose(1, 0, 2)
        return np.ascontiguousarray(weights).reshape(-1, len(s))


def _inner_mass(policies: AnyPolicies, unit: Array) -> Array:
    """The mass at a limit that lies within a cell, where no cubic could follow the jump."""
    octaves = np.log2(policies.width / unit)
    return np.where(np.abs(octaves - np.round(octaves)) > 1e-9, policies.capped, 0.0)[:, None]


def _power_moments(z: Any) -> Any:
    """The integrals of ``u^n exp(-z u)`` from 0 to 1, for n from 0 to 3."""
    decay, small = np.exp(-z), np.abs(z) < 1
    moments = np.empty((4, *z.shape), dtype=complex)
    moments[0] = (1 - decay) / z
    for n in (1, 2, 3):
        moments[n] = (n * moments[n - 1] - decay) / z
    # That recurrence loses digits at a small z, where it is stable downwards.
    z, decay, moment = z[small], decay[small], 0
    for n in range(18, 0, -1):
        moment = (z * moment + decay) / n
        if n <= 4:
            moments[n - 1][small] = moment
    return moments
