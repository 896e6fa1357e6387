"""What a family is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.distributions import _numerics
from cgbm_lgb.distributions._links import Link
from cgbm_lgb.distributions._predicted import PredictedDistribution
from cgbm_lgb.distributions._support import REAL, Support

#: The derivative of ``-logpdf`` in one parameter, and the information about it if that is known.
Gradient = tuple[Array, Array | None]


class Family(ABC):
    """A parametric distribution for the response: mathematics, and nothing else.

    ``links`` and ``logpdf`` are enough to fit. ``gradient`` makes that faster, and ``scipy`` gives
    moments, quantiles and prices. The other methods follow from those, unless a family has a
    closed form. For counts, derive from ``CountFamily``.

    Methods get the parameters by name, on their natural scale, as flat arrays with a value for
    each row. The exposure is already in them, so they describe the row's total. Offsets, weights,
    deductibles, limits, chunking and rounding to float32 happen elsewhere.
    """

    #: What ``distribution=`` and a model file call it. By default the name of the class.
    name: str
    #: The parameters, in the order in which they are boosted.
    links: Mapping[str, Link]
    #: The responses that it can be fitted to.
    support: Support = REAL
    #: Whether all the mass lies on whole numbers.
    discrete: bool = False
    #: If not, any points with a mass of their own.
    atoms: tuple[float, ...] = ()
    #: The shape of one row's response.
    response_shape: tuple[int, ...] = ()
    #: A total over ``w`` units has each parameter times this power of w. None refuses an exposure.
    exposure_powers: Mapping[str, float] | None = None
    #: Parameters that can squeeze the density into a spike. Its width is each to this power.
    spreads: Mapping[str, float] = {}
    #: Whether its last parameter sets a power tail. Without one, enormous responses are capped.
    heavy_tailed: bool = False
    #: Whether a fit ends by shifting ``mean`` until its total is the observed one.
    balances: bool = False

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    @property
    def parameters(self) -> tuple[str, ...]:
        """Their names, in the order of ``links``."""
        return tuple(self.links)

    def distribution(
        self, *, exposure: ArrayLike | None = None, **parameters: ArrayLike
    ) -> PredictedDistribution:
        """The distribution of each row's total, from parameters per unit of exposure."""
        return PredictedDistribution(self, parameters, exposure)

    # For fitting.

    @abstractmethod
    def logpdf(self, y: Array, *args: Any, **kwargs: Any) -> Array:
        """The log-density or log-mass with every constant, for ``y`` inside the support."""

    def gradient(self, parameter: str, y: Array, *args: Any, **values: Any) -> Gradient:
        """The derivative of ``-logpdf`` in one parameter, and the expected information.

        Both are on that parameter's link scale. A positive approximation may stand in for the
        information, which changes the steps but not where they lead. Given None, the fit uses
        the one from this default, which takes differences of ``logpdf``.
        """
        return _numerics.by_differences(self.logpdf, parameter, self.links[parameter], y, values)

    def tail_gradient(
        self, parameter: str, x: Array, upper: bool, *args: Any, **values: Any
    ) -> Array:
        """The same derivative of ``-log P(Y > x)`` if ``upper``, and else of ``-log P(Y <= x)``."""
        link = self.links[parameter]
        tail = self.logsf if upper else lambda x, **at: np.log(self.cdf(x, **at))
        step = _numerics.difference_step(tail, parameter, link, x, values)
        return -_numerics.slope(tail, parameter, link, step, x, values)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        """Rough constant parameters per unit, from which to search for the likelihood's peak."""
        few = slice(None, None, 1 + len(y) // 500)
        rates = y / exposure
        size = np.abs(rates).mean()
        sizes = np.array([0.5, 2.0, np.median(rates), rates.std(), 1 / size, np.log(size)])

        def loglik(choice: tuple[float, ...]) -> float:
            values = dict(zip(self.links, np.outer(choice, np.ones(len(y[few]))), strict=True))
            total = self.logpdf(y[few], **self.totals(values, exposure[few])).sum()
            return float(np.nan_to_num(total, nan=-np.inf))

        best = max(
            product(*(sizes[link.accepts(sizes)] for link in self.links.values())), key=loglik
        )
        return dict(zip(self.links, best, strict=True))

    def totals(self, values: Mapping[str, Array], exposure: Array) -> dict[str, Array]:
        """The arguments of the other methods, from parameters per unit of exposure."""
        powers = self.exposure_powers or {}
        powers = powers if (exposure != 1).any() else {}
        scaled = {k: v * exposure ** powers[k] if k in powers else v for k, v in values.items()}
        return scaled | self.known(exposure)

    def known(self, exposure: Array) -> dict[str, Array]:
        """Further arguments of every method, where the exposure is more than a factor."""
        return {}

    def impossible(self, y: Array, exposure: Array) -> tuple[Mask, str]:
        """Rows whose response and exposure do not go together, and the rule that they break."""
        return np.zeros(len(y), dtype=bool), ""

    def for_data(self, y: Array, weight: Array) -> Family:
        """This family, with any constants that were left open set from the training rows."""
        return self

    def pilot(self) -> Family | None:
        """A stand-in to fit first, if a constant can only be estimated from a fitted model."""
        return None

    def after_pilot(
        self, y: Array, weight: Array, pilot: PredictedDistribution, boosted: Collection[str]
    ) -> Family:
        """This family, given the pilot's predictions and which of its parameters got trees."""
        return self

    def rescaled(self, factor: float) -> tuple[Family, tuple[str, ...]]:
        """For amounts ``factor`` times as large: the family, and the parameters that grow so."""
        return self, self.parameters[:1]

    # For predictions. Arguments lie within the range of the support.

    def scipy(self, *args: Any, **kwargs: Any) -> Any:
        """The frozen SciPy distribution with these parameters."""
        raise NotImplementedError(
            f"The family {self.name!r} has only a density. For moments, probabilities, quantiles, "
            "deductibles or limits, give it a method scipy() that returns a SciPy distribution."
        )

    def mean(self, *args: Any, **values: Any) -> Array:
        """``E[Y]``: ``inf`` where it is infinite, and NaN where it is undefined."""
        if "mean" in values:
            return values["mean"]
        # SciPy gives NaN, or even a finite number, for some moments that do not exist.
        low, high = self._tail_indices(values) <= 1
        return np.select(
            [low & high, low, high], [np.nan, -np.inf, np.inf], self.scipy(**values).mean()
        )

    def var(self, *args: Any, **values: Any) -> Array:
        """The variance, with the same rule as ``mean``."""
        index = self._tail_indices(values)
        missing = [index.max(axis=0) <= 1, index.min(axis=0) <= 2]
        return np.select(missing, [np.nan, np.inf], self.scipy(**values).var())

    def cdf(self, y: Array, *args: Any, **values: Any) -> Array:
        """``P(Y <= y)``."""
        return self.scipy(**values).cdf(y)

    def sf(self, y: Array, *args: Any, **values: Any) -> Array:
        """``P(Y > y)``."""
        return self.scipy(**values).sf(y)

    def logsf(self, y: Array, *args: Any, **values: Any) -> Array:
        """``log P(Y > y)``."""
        return np.log(self.sf(y, **values))

    def ppf(self, q: Array, *args: Any, **values: Any) -> Array:
        """The smallest y with ``cdf(y) >= q``."""
        return self.scipy(**values).ppf(q)

    def isf(self, q: Array, *args: Any, **values: Any) -> Array:
        """The inverse of ``sf``. Only the integrals below need it."""
        law = self.scipy(**values)
        if hasattr(law, "pmf"):
            raise TypeError(f"{self.name!r} is discrete, so derive it from CountFamily.")
        return law.isf(q)

    def sample(self, rng: np.random.Generator, *args: Any, **values: Any) -> Array:
        """One draw for each row."""
        return self.ppf(rng.random(len(values[self.parameters[0]])), **values)

    def limited_mean(self, x: Array, *args: Any, **values: Any) -> Array:
        """``E[min(Y, x)]``. Here it is integrated over ``-log sf``, which tames a heavy tail."""
        survival = self.sf(x, **values)

        def integrand(v: Array) -> Array:
            return np.exp(-v) * self.isf(np.exp(-v.clip(1e-16)), **values)

        result = _numerics.integral(integrand, -np.log(survival.clip(1e-100))) + x * survival
        if self.support.lower > -np.inf:
            return result
        return np.where(self._tail_indices(values)[0] > 1, result, -np.inf)

    def limited_square(self, x: Array, *args: Any, **values: Any) -> Array:
        """``E[min(Y, x)^2]`` for a continuous amount."""
        positive, survival = self.sf(0 * x, **values), self.sf(x, **values)

        def integrand(v: Array) -> Array:
            tail = positive * np.exp(-v)
            return tail * np.minimum(self.ppf(1 - tail, **values), x) ** 2

        end = np.log(positive / survival.clip(1e-16))
        return _numerics.integral(integrand, end) + x * x * survival

    def log_laplace(self, s: Any, *args: Any, **values: Any) -> Any:
        """``log E[exp(-s Y)]`` for complex ``s``. With it, a sum of claims needs no quadrature."""
        raise NotImplementedError

    def excess(self, x: Array, *args: Any, **values: Any) -> Array:
        """``E[max(Y - x, 0)]``."""
        result = np.maximum(self.mean(**values) - self.limited_mean(x, **values), 0)
        if np.isnan(result).any():
            result[self._tail_indices(values)[1] <= 1] = np.inf
        return result

    def layer(self, x: Array, top: Array, *args: Any, **values: Any) -> Array:
        """``E[min(Y, top) - min(Y, x)]``, as the difference that loses fewer digits."""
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
        """``E[min(Y, Y')]`` for two independent copies, which is the part of the CRPS without y."""
        low, high = self._tail_indices(values)
        end = np.full_like(high, 25.0)

        def integrand(v: Array) -> Array:
            return 2 * np.exp(-2 * v) * self.isf(np.exp(-v.clip(1e-16)), **values)

        # Beyond the end, the quantiles are a power of the survival probability.
        result = _numerics.integral(integrand, end) + integrand(end) / (2 - 1 / high)
        return np.select([low <= 1, high <= 0.5], [-np.inf, np.inf], result)

    def crps(self, y: Array, *args: Any, **values: Any) -> Array:
        """The continuous ranked probability score."""
        return y - 2 * self.limited_mean(y, **values) + self.mean_of_minimum(**values)

    def _tail_indices(self, values: Mapping[str, Array]) -> Array:
        """Below and above: the order from which moments are infinite, by the density far out."""
        law = self.scipy(**values)
        far = np.ceil(1e30 * (np.abs(law.ppf(0.01)) + np.abs(law.ppf(0.99)) + self.discrete))
        indices = np.full((2, len(far)), np.inf)
        for side, end in enumerate((self.support.lower, self.support.upper)):
            if np.isinf(end):
                near, further = (self.logpdf(np.sign(end) * k * far, **values) for k in (1, 1e10))
                indices[side] = np.round((near - further) / np.log(1e10) - 1, 9)
        return np.where(np.isnan(indices), np.inf, indices)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(arguments)})"


def unit_moments(y: Array, exposure: Array, weight: Array) -> tuple[float, float]:
    """The mean and the variance of one unit, estimated from totals over ``exposure`` units."""
    mean = (weight * y).sum() / (weight * exposure).sum()
    return mean, np.average((y - exposure * mean) ** 2 / exposure, weights=weight)


def weighted_quantile(y: Array, weight: Array, q: float) -> float:
    return float(np.quantile(y, q, weights=weight, method="inverted_cdf"))


def share(rows: Mask, weight: Array) -> float:
    """The weighted share of some rows, kept just inside (0, 1) so that it has a logit."""
    return float(np.clip(np.average(rows, weights=weight), 1e-9, 1 - 1e-9))
