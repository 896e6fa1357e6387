"""The distribution of each row's response."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb._utils.messages import suggestion

if TYPE_CHECKING:
    from cgbm_lgb.distributions._base import Family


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
        self.exposure, *values = np.broadcast_arrays(*map(_kept, given))
        self.family = family
        self.parameters = dict(zip(family.parameters, values, strict=True))
        if self.exposure.ndim != 1:
            raise ValueError(f"Give one value per row, not the shape {self.exposure.shape}.")
        if not np.all((self.exposure >= 0) & (self.exposure < np.inf)):
            raise ValueError("The exposure must be finite, and 0 or more.")
        for name, link in family.links.items():
            if not link.accepts(self.parameters[name]).all():
                raise ValueError(f"The parameter {name!r} must be {link.domain}.")
        if family.exposure_powers is None and (self.exposure != 1).any():
            raise ValueError(f"{family.name!r} describes a single unit, so it takes no exposure.")
        impossible, rule = family.impossible(np.zeros(len(self)), self.exposure)
        if impossible.any():
            raise ValueError(f"{rule}, but the exposure is {self.exposure[impossible][0]:g}.")
        self._exposed = self.exposure > 0
        units = self.exposure if self._exposed.all() else np.where(self._exposed, self.exposure, 1)
        self._totals = family.totals(self.parameters, units)
        self._law = family

    def __len__(self) -> int:
        return len(self.exposure)

    def __getitem__(self, rows: Any) -> PredictedDistribution:
        parameters = {name: value[rows] for name, value in self.parameters.items()}
        return type(self)(self.family, parameters, self.exposure[rows])

    def __repr__(self) -> str:
        return f"<PredictedDistribution: {self.family.name}, {len(self):,} rows>"

    def mean(self) -> Array:
        """The mean. Like ``var``, it is ``inf`` where infinite, and NaN where undefined."""
        return self._evaluate(self._law.mean, self._exposed, 0.0)

    def var(self) -> Array:
        """The variance."""
        return self._evaluate(self._law.var, self._exposed, 0.0)

    def std(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var())

    def logpdf(self, y: ArrayLike) -> Array:
        """The log-density, or the log-mass where ``y`` has a probability of its own."""
        y = self._broadcast(y)
        possible = self._law.support.contains(y)
        if self._law.discrete:
            possible &= y == np.floor(y)
        elsewhere = np.where((y == 0) & ~self._exposed, 0.0, -np.inf)
        return self._evaluate(self._law.logpdf, possible, elsewhere, y)

    def cdf(self, y: ArrayLike) -> Array:
        """``P(Y <= y)``."""
        y = self._broadcast(y)
        return self._evaluate(self._law.cdf, self._inside(y), y >= self._ends()[1], y)

    def sf(self, y: ArrayLike) -> Array:
        """``P(Y > y)``, accurate where ``1 - cdf(y)`` would round to 0."""
        y = self._broadcast(y)
        return self._evaluate(self._law.sf, self._inside(y), y < self._ends()[1], y)

    def ppf(self, q: ArrayLike) -> Array:
        """The smallest possible ``y`` with ``cdf(y) >= q``."""
        q = self._broadcast(_probability("q", q))
        return self._evaluate(self._law.ppf, self._exposed, 0.0, q)

    def interval(self, confidence: ArrayLike) -> tuple[Array, Array]:
        """The ends of the interval that leaves equal probabilities in both tails."""
        tail = (1 - _probability("confidence", confidence)) / 2
        return self.ppf(tail), self.ppf(1 - tail)

    def sample(self, size: int = 1, random_state: Any = None) -> Array:
        """Independent draws of shape ``(size, n)``, from a seed or a NumPy generator."""
        draw = partial(self._law.sample, np.random.default_rng(random_state))
        return self._evaluate(draw, np.ones((size, len(self)), dtype=bool), 0.0)

    def limited_mean(self, limit: ArrayLike) -> Array:
        """``E[min(Y, limit)]``."""
        x = self._broadcast(limit)
        elsewhere = np.where(x >= self._ends()[1], self.mean(), x)
        return self._evaluate(self._law.limited_mean, self._inside(x), elsewhere, x)

    def layer(self, attachment: ArrayLike, width: ArrayLike) -> Array:
        """``E[min(max(Y - attachment, 0), width)]``, on the row's total. ``width`` may be inf."""
        start, width = np.broadcast_arrays(self._broadcast(attachment), self._broadcast(width))
        if (width < 0).any() or (start == -np.inf).any():
            raise ValueError("A layer needs a width of 0 or more, and an attachment above -inf.")
        lower, upper = self._ends()
        certain = (lower - start).clip(0, width)
        x, top = start.clip(lower, upper), (start + width).clip(lower, upper)
        bounded = self._evaluate(self._law.layer, (x < top) & (top < upper), 0.0, x, top)
        unbounded = self._evaluate(self._law.excess, (x < top) & (top == upper), 0.0, x)
        return certain + bounded + unbounded

    def tvar(self, q: ArrayLike) -> Array:
        """The tail value at risk: the mean of the quantiles above level ``q``."""
        q = self._broadcast(_probability("q", q))
        inner = np.where((q == 0) | (q == 1), 0.5, q)
        quantile = self.ppf(inner)
        result = quantile + self.layer(quantile, np.inf) / (1 - inner)
        return np.select([q == 0, q == 1], [self.mean(), self.ppf(1)], result)

    def premium(self, principle: str, loading: ArrayLike) -> Array:
        """A premium with a risk load.

        ``"expected_value"``, ``"variance"`` and ``"standard_deviation"`` add ``loading`` times
        that moment to the mean. For ``"quantile"`` and ``"tvar"``, ``loading`` is the level.
        """
        levels = {"quantile": self.ppf, "tvar": self.tvar}
        moments = {
            "expected_value": self.mean,
            "variance": self.var,
            "standard_deviation": self.std,
        }
        if principle in levels:
            return levels[principle](_probability(f"For {principle!r}, loading", loading))
        if principle not in moments:
            hint = suggestion(principle, moments | levels)
            raise ValueError(f"There is no premium principle {principle!r}. {hint}")
        loading = self._broadcast(loading)
        if (bad := loading[~((loading >= 0) & (loading < np.inf))]).size:
            raise ValueError(f"loading must be finite, and 0 or more, but got {bad[0]:g}.")
        # No load on an infinite moment is no load.
        return self.mean() + loading * np.where(loading > 0, moments[principle](), 0.0)

    def crps(self, y: ArrayLike) -> Array:
        """The continuous ranked probability score: the integral of ``(cdf(x) - [x >= y])^2``."""
        y = self._broadcast(y)
        nearest = np.where(np.isinf(y), 0.0, y).clip(*self._ends())
        return np.abs(y - nearest) + self._evaluate(self._law.crps, self._exposed, 0.0, nearest)

    def _broadcast(self, x: ArrayLike) -> Array:
        x = np.asarray(x, dtype=float)
        try:
            return np.broadcast_to(x, np.broadcast_shapes(x.shape, self._exposed.shape))
        except ValueError:
            raise ValueError(
                f"An argument of shape {x.shape} does not fit {len(self):,} rows. Give one value, "
                f"an array of shape {self._exposed.shape}, or several of either along a first axis."
            ) from None

    def _ends(self) -> tuple[Array, Array]:
        """The least and the greatest value of each row."""
        support = self._law.support
        return np.where(self._exposed, support.lower, 0), np.where(self._exposed, support.upper, 0)

    def _inside(self, y: Array) -> Mask:
        lower, upper = self._ends()
        return (y >= lower) & (y < upper) & (y > -np.inf)

    def _evaluate(
        self, method: Callable[..., Array], where: Mask, elsewhere: ArrayLike, *arguments: Array
    ) -> Array:
        """Apply a method of the family, which sees only flat arrays of valid arguments."""
        unknown = reduce(np.logical_or, map(np.isnan, arguments), np.zeros_like(where))
        result = np.where(unknown, np.nan, elsewhere)
        where = where & self._exposed & ~unknown
        totals = {name: np.broadcast_to(p, where.shape)[where] for name, p in self._totals.items()}
        # Families pick between branches with np.where, and the branch not taken may overflow.
        with np.errstate(all="ignore"):
            result[where] = method(*(x[where] for x in arguments), **totals)
        return result


def _probability(name: str, value: ArrayLike) -> Array:
    value = np.asarray(value, dtype=float)
    outside = value[(value < 0) | (value > 1)]
    if outside.size:
        raise ValueError(f"{name} is a probability between 0 and 1, but got {outside[0]:g}.")
    return value


def _kept(values: ArrayLike) -> Array:
    """A copy, unless nobody can change the values: the array that owns them is locked."""
    owner = getattr(values, "base", None)
    locked = isinstance(owner, np.ndarray) and owner.base is None and not owner.flags.writeable
    return np.array(values, float, ndmin=1, copy=None if locked else True)
