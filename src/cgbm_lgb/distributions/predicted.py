"""The distribution of each row's response."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb.arrays import Array, Mask

if TYPE_CHECKING:
    from cgbm_lgb.distributions.base import Family


class PredictedDistribution:
    """One distribution for each of ``n`` rows: that of its total, exposure included.

    Arguments broadcast against the shape ``(n,)``, so a column of ``m`` values gives a result of
    shape ``(m, n)``. Indexing selects rows by position. A row without exposure is 0 for certain.

    Attributes
    ----------
    family : Family
    parameters : dict of arrays
        Per unit of exposure, on the natural scale.
    exposure : array
    """

    def __init__(
        self, family: Family, parameters: Mapping[str, ArrayLike], exposure: ArrayLike | None
    ) -> None:
        if set(parameters) != set(family.parameters):
            raise ValueError(
                f"{family.name!r} has the parameters {list(family.parameters)}, "
                f"but got {list(parameters)}."
            )
        given = [1.0 if exposure is None else exposure, *(parameters[p] for p in family.parameters)]
        self.exposure, *values = np.broadcast_arrays(*(np.array(v, float, ndmin=1) for v in given))
        self.family = family
        self.parameters = dict(zip(family.parameters, values, strict=True))
        if self.exposure.ndim != 1:
            raise ValueError(f"Give one value per row, not the shape {self.exposure.shape}.")
        if not np.all((self.exposure >= 0) & (self.exposure < np.inf)):
            raise ValueError("The exposure must be finite, and 0 or more.")
        for name, link in family.links.items():
            if not link.accepts(self.parameters[name]).all():
                raise ValueError(f"The parameter {name!r} must be {link.domain}.")
        self._exposed = self.exposure > 0
        units = np.where(self._exposed, self.exposure, 1.0)
        self._totals = {
            name: value * units ** family.exposure_powers[name]
            for name, value in self.parameters.items()
        }

    def __len__(self) -> int:
        return len(self.exposure)

    def __getitem__(self, rows: Any) -> PredictedDistribution:
        parameters = {name: value[rows] for name, value in self.parameters.items()}
        return PredictedDistribution(self.family, parameters, self.exposure[rows])

    def __repr__(self) -> str:
        return f"<PredictedDistribution: {self.family.name}, {len(self):,} rows>"

    def mean(self) -> Array:
        return np.where(self._exposed, self.family.mean(**self._totals), 0.0)

    def var(self) -> Array:
        return np.where(self._exposed, self.family.var(**self._totals), 0.0)

    def std(self) -> Array:
        return np.sqrt(self.var())

    def logpdf(self, y: ArrayLike) -> Array:
        """The log-density, or the log-mass where ``y`` has a probability of its own."""
        y = self._broadcast(y)
        possible = self.family.support.contains(y)
        if self.family.discrete:
            possible &= y == np.floor(y)
        elsewhere = np.where((y == 0) & ~self._exposed, 0.0, -np.inf)
        return self._evaluate(self.family.logpdf, y, possible, elsewhere)

    def cdf(self, y: ArrayLike) -> Array:
        """``P(Y <= y)``."""
        y = self._broadcast(y)
        return self._evaluate(self.family.cdf, y, self._within_range(y), y >= 0)

    def sf(self, y: ArrayLike) -> Array:
        """``P(Y > y)``, accurate where ``1 - cdf(y)`` would round to 0."""
        y = self._broadcast(y)
        return self._evaluate(self.family.sf, y, self._within_range(y), y < 0)

    def ppf(self, q: ArrayLike) -> Array:
        """The smallest possible ``y`` with ``cdf(y) >= q``."""
        q = self._broadcast(_probability("q", q))
        return self._evaluate(self.family.ppf, q, self._exposed, 0.0)

    def interval(self, confidence: ArrayLike) -> tuple[Array, Array]:
        """The ends of the interval that leaves equal probabilities in both tails."""
        tail = (1 - _probability("confidence", confidence)) / 2
        return self.ppf(tail), self.ppf(1 - tail)

    def sample(self, size: int = 1, random_state: Any = None) -> Array:
        """Independent draws of shape ``(size, n)``, from a seed or a NumPy generator."""
        shape = (size, len(self))
        totals = {name: np.broadcast_to(value, shape) for name, value in self._totals.items()}
        draws = self.family.sample(np.random.default_rng(random_state), **totals)
        return np.where(self._exposed, draws, 0.0)

    def _broadcast(self, x: ArrayLike) -> Array:
        x = np.asarray(x, dtype=float)
        if x.shape[-1:] not in ((), (1,), (len(self),)) and len(self) != 1:
            raise ValueError(
                f"An argument of shape {x.shape} does not fit {len(self):,} rows. Give one value, "
                "one for each row, or a column of shape (m, 1) to get m results for each row."
            )
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, self.exposure.shape))

    def _within_range(self, y: Array) -> Mask:
        return np.isfinite(y) & (y >= self.family.support.lower)

    def _evaluate(
        self, function: Callable[..., Array], x: Array, where: Mask, elsewhere: ArrayLike
    ) -> Array:
        """Apply a method of the family, which sees only flat arrays of valid arguments."""
        result = np.where(np.isnan(x), np.nan, elsewhere)
        where = where & self._exposed & ~np.isnan(x)
        totals = {name: np.broadcast_to(p, x.shape)[where] for name, p in self._totals.items()}
        result[where] = function(x[where], **totals)
        return result


def _probability(name: str, value: ArrayLike) -> Array:
    value = np.asarray(value, dtype=float)
    outside = value[(value < 0) | (value > 1)]
    if outside.size:
        raise ValueError(f"{name} is a probability between 0 and 1, but got {outside[0]:g}.")
    return value
