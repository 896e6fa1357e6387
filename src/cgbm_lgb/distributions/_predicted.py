"""The distribution of each row's response."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb._utils.messages import suggestion

# A family's module imports this one, so the class Family cannot be named here.
Family = Any


class PredictedDistribution:
    """One distribution for each of ``n`` rows: that of its total, exposure included.

    A model's ``predict_dist`` returns one, and so does ``Family.distribution``.

    Arguments broadcast against the shape ``(n,)``, so a column of ``m`` values gives a result of
    shape ``(m, n)``. Indexing selects rows by position. A row without exposure is 0 for certain.

    Parameters
    ----------
    family : Family
        The family of all rows.
    parameters : dict of float or array-like
        Every parameter by name, per unit of exposure, on its natural scale.
    exposure : float, array-like or None
        Each row's exposure. None means 1.

    Attributes
    ----------
    family : Family
    parameters : dict of ndarray
        Per unit of exposure, on the natural scale.
    exposure : ndarray
    totals : dict of ndarray
        The keyword arguments of the family's methods: the parameters of each row's total.

    Examples
    --------
    >>> from cgbm_lgb.distributions import Gamma
    >>> dist = Gamma().distribution(mean=[1000, 2000], dispersion=1)
    >>> dist.ppf([[0.5], [0.99]]).round()
    array([[ 693., 1386.],
           [4605., 9210.]])
    >>> dist.layer(attachment=1000, width=4000).round()
    array([ 361., 1049.])
    >>> dist.premium("standard_deviation", loading=0.1)
    array([1100., 2200.])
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
        self.exposure, *values = np.broadcast_arrays(*map(_safe_copy, given))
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
        self.totals = family.totals(self.parameters, units)
        self._evaluator = family  # For two responses, this is the family of the margins.

    def __len__(self) -> int:
        return len(self.exposure)

    def __getitem__(self, rows: Any) -> PredictedDistribution:
        parameters = {name: value[rows] for name, value in self.parameters.items()}
        return type(self)(self.family, parameters, self.exposure[rows])

    def __repr__(self) -> str:
        return f"<PredictedDistribution: {self.family.name}, {len(self):,} rows>"

    def mean(self) -> Array:
        """The mean of each row.

        Returns
        -------
        ndarray of shape (n,)
            ``inf`` where it is infinite, and NaN where it is undefined.
        """
        return self._evaluate(self._evaluator.mean, self._exposed, 0.0)

    def var(self) -> Array:
        """The variance of each row.

        Returns
        -------
        ndarray of shape (n,)
            ``inf`` where it is infinite, and NaN where it is undefined.
        """
        return self._evaluate(self._evaluator.var, self._exposed, 0.0)

    def std(self) -> Array:
        """The standard deviation of each row.

        Returns
        -------
        ndarray of shape (n,)
        """
        return np.sqrt(self.var())

    def logpdf(self, y: ArrayLike) -> Array:
        """The log-density, or the log-probability where ``y`` is a point mass.

        Parameters
        ----------
        y : float or array-like
            The points to evaluate at.

        Returns
        -------
        ndarray
            ``-inf`` outside the support.
        """
        y = self._broadcast(y)
        possible = self._evaluator.support.contains(y)
        if self._evaluator.discrete:
            possible &= y == np.floor(y)
        elsewhere = np.where((y == 0) & ~self._exposed, 0.0, -np.inf)
        return self._evaluate(self._evaluator.logpdf, possible, elsewhere, y)

    def cdf(self, y: ArrayLike) -> Array:
        """The cumulative distribution function ``P(Y <= y)``.

        Parameters
        ----------
        y : float or array-like
            The points to evaluate at.

        Returns
        -------
        ndarray
        """
        y = self._broadcast(y)
        return self._evaluate(self._evaluator.cdf, self._inside(y), y >= self._bounds()[1], y)

    def sf(self, y: ArrayLike) -> Array:
        """The survival function ``P(Y > y)``, accurate where ``1 - cdf(y)`` would round to 0.

        Parameters
        ----------
        y : float or array-like
            The points to evaluate at.

        Returns
        -------
        ndarray
        """
        y = self._broadcast(y)
        return self._evaluate(self._evaluator.sf, self._inside(y), y < self._bounds()[1], y)

    def ppf(self, q: ArrayLike) -> Array:
        """The quantile, or value at risk: the smallest possible ``y`` with ``cdf(y) >= q``.

        Parameters
        ----------
        q : float or array-like
            The level, from 0 to 1.

        Returns
        -------
        ndarray
        """
        q = self._broadcast(_probability("q", q))
        return self._evaluate(self._evaluator.ppf, self._exposed, 0.0, q)

    def interval(self, confidence: ArrayLike) -> tuple[Array, Array]:
        """The prediction interval that leaves equal probabilities in both tails.

        Parameters
        ----------
        confidence : float or array-like
            The probability of the interval, from 0 to 1.

        Returns
        -------
        lower, upper : ndarray
        """
        tail = (1 - _probability("confidence", confidence)) / 2
        return self.ppf(tail), self.ppf(1 - tail)

    def sample(self, size: int = 1, random_state: Any = None) -> Array:
        """Independent random draws.

        Parameters
        ----------
        size : int, default 1
            The number of draws for each row.
        random_state : int or numpy.random.Generator, optional
            A seed or a generator.

        Returns
        -------
        ndarray of shape (size, n)
        """
        draw = partial(self._evaluator.sample, np.random.default_rng(random_state))
        return self._evaluate(draw, np.ones((size, len(self)), dtype=bool), 0.0)

    def limited_mean(self, limit: ArrayLike) -> Array:
        """The limited expected value ``E[min(Y, limit)]``.

        Parameters
        ----------
        limit : float or array-like
            The limit on the row's total.

        Returns
        -------
        ndarray
        """
        x = self._broadcast(limit)
        elsewhere = np.where(x >= self._bounds()[1], self.mean(), x)
        return self._evaluate(self._evaluator.limited_mean, self._inside(x), elsewhere, x)

    def layer(self, attachment: ArrayLike, width: ArrayLike) -> Array:
        """The expected loss in a layer, ``E[min(max(Y - attachment, 0), width)]``.

        Parameters
        ----------
        attachment : float or array-like
            Where the layer starts, on the row's total.
        width : float or array-like
            The most that the layer pays. It may be ``inf``.

        Returns
        -------
        ndarray
        """
        start, width = np.broadcast_arrays(self._broadcast(attachment), self._broadcast(width))
        if (width < 0).any() or (start == -np.inf).any():
            raise ValueError("A layer needs a width of 0 or more, and an attachment above -inf.")
        lower, upper = self._bounds()
        certain = (lower - start).clip(0, width)
        x, top = start.clip(lower, upper), (start + width).clip(lower, upper)
        bounded = self._evaluate(self._evaluator.layer, (x < top) & (top < upper), 0.0, x, top)
        unbounded = self._evaluate(self._evaluator.excess, (x < top) & (top == upper), 0.0, x)
        return certain + bounded + unbounded

    def tvar(self, q: ArrayLike) -> Array:
        """The tail value at risk: the mean of the quantiles above level ``q``.

        With ``v = ppf(q)``, it is ``v + E[max(Y - v, 0)] / (1 - q)``.

        Parameters
        ----------
        q : float or array-like
            The level, from 0 to 1.

        Returns
        -------
        ndarray
        """
        q = self._broadcast(_probability("q", q))
        inner = np.where((q == 0) | (q == 1), 0.5, q)
        quantile = self.ppf(inner)
        result = quantile + self.layer(quantile, np.inf) / (1 - inner)
        return np.select([q == 0, q == 1], [self.mean(), self.ppf(1)], result)

    def premium(self, principle: str, loading: ArrayLike) -> Array:
        """A premium with a risk load.

        Parameters
        ----------
        principle : str
            ``"expected_value"``, ``"variance"`` and ``"standard_deviation"`` add ``loading`` times
            that moment to the mean. ``"quantile"`` and ``"tvar"`` give that risk measure.
        loading : float or array-like
            The factor on the moment, or the level of the risk measure.

        Returns
        -------
        ndarray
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
        """The continuous ranked probability score: the integral of ``(cdf(x) - [x >= y])^2``.

        Parameters
        ----------
        y : float or array-like
            The observed responses.

        Returns
        -------
        ndarray
            In the unit of y. Lower is better.

        References
        ----------
        Gneiting and Raftery (2007). Strictly proper scoring rules, prediction, and estimation.
        Journal of the American Statistical Association 102(477), 359-378.
        """
        y = self._broadcast(y)
        nearest = np.where(np.isinf(y), 0.0, y).clip(*self._bounds())
        return np.abs(y - nearest) + self._evaluate(
            self._evaluator.crps, self._exposed, 0.0, nearest
        )

    def _broadcast(self, x: ArrayLike) -> Array:
        x = np.asarray(x, dtype=float)
        try:
            return np.broadcast_to(x, np.broadcast_shapes(x.shape, self._exposed.shape))
        except ValueError:
            raise ValueError(
                f"An argument of shape {x.shape} does not fit {len(self):,} rows. Give one value, "
                f"an array of shape {self._exposed.shape}, or several of either along a first axis."
            ) from None

    def _bounds(self) -> tuple[Array, Array]:
        """The least and the greatest value of each row."""
        support = self._evaluator.support
        return np.where(self._exposed, support.lower, 0), np.where(self._exposed, support.upper, 0)

    def _inside(self, y: Array) -> Mask:
        lower, upper = self._bounds()
        return (y >= lower) & (y < upper) & (y > -np.inf)

    def _evaluate(
        self, method: Callable[..., Array], where: Mask, elsewhere: ArrayLike, *arguments: Array
    ) -> Array:
        """Apply a method of the family, which sees only flat arrays of valid arguments."""
        unknown = reduce(np.logical_or, map(np.isnan, arguments), np.zeros_like(where))
        result = np.where(unknown, np.nan, elsewhere)
        where = where & self._exposed & ~unknown
        totals = {name: np.broadcast_to(p, where.shape)[where] for name, p in self.totals.items()}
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


def _safe_copy(values: ArrayLike) -> Array:
    """A copy, unless nobody can change the values: the array that owns them is locked."""
    owner = getattr(values, "base", None)
    locked = isinstance(owner, np.ndarray) and owner.base is None and not owner.flags.writeable
    return np.array(values, float, ndmin=1, copy=None if locked else True)
