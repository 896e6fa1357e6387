"""A density, and the moments, probabilities and layers that follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import _numerics
from cgbm_lgb.distributions._links import Link
from cgbm_lgb.distributions._support import REAL, Support


class Density(ABC):
    """The half of ``Family`` that predictions need. Arguments lie within the support's range."""

    #: What ``distribution=`` and a model file call it. By default the name of the class.
    name: str
    #: The parameters, in the order in which they are boosted.
    links: Mapping[str, Link]
    #: The responses that it can be fitted to.
    support: Support = REAL
    #: Whether all the mass lies on whole numbers.
    discrete: bool = False

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters, in the order of ``links``."""
        return tuple(self.links)

    @abstractmethod
    def logpdf(self, y: Array, *args: Any, **kwargs: Any) -> Array:
        """The log-density or log-mass, with every constant.

        Parameters
        ----------
        y : ndarray
            The responses, inside the support.
        **kwargs : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """

    def scipy(self, *args: Any, **kwargs: Any) -> Any:
        """The SciPy distribution with these parameters.

        Parameters
        ----------
        **kwargs : ndarray
            The parameters, by name.

        Returns
        -------
        frozen SciPy distribution
        """
        raise NotImplementedError(
            f"The family {self.name!r} has only a density. For moments, probabilities, quantiles, "
            "deductibles or limits, give it a method scipy() that returns a SciPy distribution."
        )

    def mean(self, *args: Any, **values: Any) -> Array:
        """The mean: ``inf`` where it is infinite, and NaN where it is undefined.

        Parameters
        ----------
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        if "mean" in values:
            return values["mean"]
        # SciPy gives NaN, or even a finite number, for some moments that do not exist.
        low, high = self._tail_indices(values) <= 1
        return np.select(
            [low & high, low, high], [np.nan, -np.inf, np.inf], self.scipy(**values).mean()
        )

    def var(self, *args: Any, **values: Any) -> Array:
        """The variance: ``inf`` where it is infinite, and NaN where it is undefined.

        Parameters
        ----------
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        index = self._tail_indices(values)
        missing = [index.max(axis=0) <= 1, index.min(axis=0) <= 2]
        return np.select(missing, [np.nan, np.inf], self.scipy(**values).var())

    def cdf(self, y: Array, *args: Any, **values: Any) -> Array:
        """The cumulative distribution function ``P(Y <= y)``.

        Parameters
        ----------
        y : ndarray
            The point for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        return self.scipy(**values).cdf(y)

    def sf(self, y: Array, *args: Any, **values: Any) -> Array:
        """The survival function ``P(Y > y)``.

        Parameters
        ----------
        y : ndarray
            The point for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        return self.scipy(**values).sf(y)

    def logsf(self, y: Array, *args: Any, **values: Any) -> Array:
        """The log of the survival function, ``log P(Y > y)``.

        Parameters
        ----------
        y : ndarray
            The point for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        return np.log(self.sf(y, **values))

    def ppf(self, q: Array, *args: Any, **values: Any) -> Array:
        """The quantile function: the smallest ``y`` with ``cdf(y) >= q``.

        Parameters
        ----------
        q : ndarray
            The probability for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        return self.scipy(**values).ppf(q)

    def isf(self, q: Array, *args: Any, **values: Any) -> Array:
        """The inverse of ``sf``. Only the default integrals of this class need it.

        Parameters
        ----------
        q : ndarray
            The probability for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        frozen = self.scipy(**values)
        if hasattr(frozen, "pmf"):
            raise TypeError(f"{self.name!r} is discrete, so derive it from CountFamily.")
        return frozen.isf(q)

    def sample(self, rng: np.random.Generator, *args: Any, **values: Any) -> Array:
        """One random draw for each row.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of the draws.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        return self.ppf(rng.random(len(values[self.parameters[0]])), **values)

    def limited_mean(self, x: Array, *args: Any, **values: Any) -> Array:
        """The limited expected value ``E[min(Y, x)]``.

        The default integrates over ``-log sf``, which stays accurate for a heavy tail.

        Parameters
        ----------
        x : ndarray
            The limit for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        survival = self.sf(x, **values)

        def integrand(v: Array) -> Array:
            return np.exp(-v) * self.isf(np.exp(-v.clip(1e-16)), **values)

        result = _numerics.integral(integrand, -np.log(survival.clip(1e-100))) + x * survival
        if self.support.lower > -np.inf:
            return result
        return np.where(self._tail_indices(values)[0] > 1, result, -np.inf)

    def limited_square(self, x: Array, *args: Any, **values: Any) -> Array:
        """The limited second moment ``E[min(Y, x)^2]`` of a continuous amount.

        Parameters
        ----------
        x : ndarray
            The limit for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        positive, survival = self.sf(0 * x, **values), self.sf(x, **values)

        def integrand(v: Array) -> Array:
            tail = positive * np.exp(-v)
            return tail * np.minimum(self.ppf(1 - tail, **values), x) ** 2

        end = np.log(positive / survival.clip(1e-16))
        return _numerics.integral(integrand, end) + x * x * survival

    def log_laplace(self, s: Any, *args: Any, **values: Any) -> Any:
        """The log of the Laplace transform, ``log E[exp(-s Y)]``.

        It is optional. With it, a sum of claims needs no quadrature.

        Parameters
        ----------
        s : ndarray of complex
            The arguments, which broadcast against the parameters.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray of complex
        """
        raise NotImplementedError

    def excess(self, x: Array, *args: Any, **values: Any) -> Array:
        """The stop-loss transform ``E[max(Y - x, 0)]``.

        Parameters
        ----------
        x : ndarray
            The attachment point for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        result = np.maximum(self.mean(**values) - self.limited_mean(x, **values), 0)
        if np.isnan(result).any():
            result[self._tail_indices(values)[1] <= 1] = np.inf
        return result

    def layer(self, x: Array, top: Array, *args: Any, **values: Any) -> Array:
        """The expected loss in a layer, ``E[min(Y, top) - min(Y, x)]``.

        Of the differences of ``limited_mean`` and of ``excess``, it takes the one that loses fewer
        digits.

        Parameters
        ----------
        x : ndarray
            The attachment point for each row.
        top : ndarray
            The top of the layer for each row.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        below, above = self.limited_mean(x, **values), self.excess(x, **values)
        from_below = self.limited_mean(top, **values) - below
        from_above = above - self.excess(top, **values)
        result = np.where(above < np.abs(below), from_above, from_below).clip(0, top - x)
        if (rows := np.flatnonzero(np.isnan(result))).size:
            own = _numerics.take(values, rows)
            result[rows] = _numerics.integral(
                lambda t: self.sf(x[rows] + t, **own), (top - x)[rows]
            )
        return result

    def mean_of_minimum(self, *args: Any, **values: Any) -> Array:
        """``E[min(Y, Y')]`` for two independent copies: the part of the CRPS that is free of y.

        Parameters
        ----------
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        low, high = self._tail_indices(values)
        end = np.full_like(high, 25.0)

        def integrand(v: Array) -> Array:
            return 2 * np.exp(-2 * v) * self.isf(np.exp(-v.clip(1e-16)), **values)

        # Beyond the end, the quantiles are a power of the survival probability.
        result = _numerics.integral(integrand, end) + integrand(end) / (2 - 1 / high)
        return np.select([low <= 1, high <= 0.5], [-np.inf, np.inf], result)

    def crps(self, y: Array, *args: Any, **values: Any) -> Array:
        """The continuous ranked probability score, ``y - 2 E[min(Y, y)] + E[min(Y, Y')]``.

        Parameters
        ----------
        y : ndarray
            The responses.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
        """
        return y - 2 * self.limited_mean(y, **values) + self.mean_of_minimum(**values)

    def _tail_indices(self, values: Mapping[str, Array]) -> Array:
        """Below and above: the order from which moments are infinite, by the density far out."""
        frozen = self.scipy(**values)
        far = np.ceil(1e30 * (np.abs(frozen.ppf(0.01)) + np.abs(frozen.ppf(0.99)) + self.discrete))
        indices = np.full((2, len(far)), np.inf)
        for side, end in enumerate((self.support.lower, self.support.upper)):
            if np.isinf(end):
                near, further = (self.logpdf(np.sign(end) * k * far, **values) for k in (1, 1e10))
                indices[side] = np.round((near - further) / np.log(1e10) - 1, 9)
        return np.where(np.isnan(indices), np.inf, indices)
