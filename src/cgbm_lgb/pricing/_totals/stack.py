"""The policies of several perils as one list, so that a portfolio adds them up like any others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.pricing._totals.policies import Policies


def _by_row(name: str) -> Any:
    return cached_property(lambda stack: stack.gather(attrgetter(name)))


class Stack:
    """It answers as ``Policies`` does. Each row is one policy's cover of one peril."""

    def __init__(self, parts: Sequence[Policies], source: IntArray | None = None) -> None:
        """``source`` is each row's part. By default the parts follow each other."""
        sizes = [len(part) for part in parts]
        self.parts = parts
        self._source = np.repeat(np.arange(len(parts)), sizes) if source is None else source
        self._rows = [np.flatnonzero(self._source == k) for k in range(len(parts))]

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, rows: IntArray | Mask | slice) -> Stack:
        source, position = self._source[rows], self._position[rows]
        return Stack([part[position[source == k]] for k, part in enumerate(self.parts)], source)

    def without_limit(self) -> Stack:
        return Stack([part.without_limit() for part in self.parts], self._source)

    @property
    def name(self) -> str:
        return f"{len(self.parts)} perils" if len(self.parts) > 1 else self.parts[0].name

    @property
    def has_transform(self) -> bool:
        return all(part.has_transform for part in self.parts)

    expected_claims = _by_row("expected_claims")
    payments = _by_row("payments")
    max_payments = _by_row("max_payments")
    width = _by_row("width")
    paid = _by_row("paid")
    capped = _by_row("capped")
    typical_payment = _by_row("typical_payment")
    mean = _by_row("mean")
    var = _by_row("var")
    greatest = _by_row("greatest")
    log_no_payment = _by_row("log_no_payment")

    def log_pgf(self, d: Any) -> Any:
        return self.gather(Policies.log_pgf, d)

    def log_laplace(self, s: Any) -> Any:
        return self.gather(Policies.log_laplace, s)

    def payment_sf(self, x: Array) -> Array:
        return self.gather(Policies.payment_sf, x)

    def payment_pdf(self, x: Array) -> Array:
        return self.gather(Policies.payment_pdf, x)

    def limited_payment(self, x: Array) -> Array:
        return self.gather(Policies.limited_payment, x)

    def sample(self, rng: np.random.Generator, rows: IntArray) -> Array:
        result, source = np.empty(len(rows)), self._source[rows]
        for k, part in enumerate(self.parts):
            result[source == k] = part.sample(rng, self._position[rows[source == k]])
        return result

    def gather(self, method: Callable[..., Any], *by_row: Any) -> Any:
        """Call each part with its own rows of the arguments, and put the results in order."""
        by_row = tuple(np.broadcast_to(x, (len(self), x.shape[1])) for x in by_row)
        found = [
            (rows, method(part, *(x[rows] for x in by_row)))
            for part, rows in zip(self.parts, self._rows, strict=True)
            if len(rows)
        ]
        if not found:
            return np.zeros(by_row[0].shape if by_row else 0)
        kind = np.result_type(*(own for _, own in found))
        result = np.empty((len(self), *found[0][1].shape[1:]), kind)
        for rows, own in found:
            result[rows] = own
        return result

    @cached_property
    def _position(self) -> IntArray:
        """Each row's place within its part."""
        position = np.empty(len(self), dtype=np.intp)
        for rows in self._rows:
            position[rows] = np.arange(len(rows))
        return position


AnyPolicies = Policies | Stack
