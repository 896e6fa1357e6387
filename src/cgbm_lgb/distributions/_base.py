"""The base class of all families."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.distributions import _directions, _numerics
from cgbm_lgb.distributions._links import Link
from cgbm_lgb.distributions._predicted import PredictedDistribution
from cgbm_lgb.distributions._support import REAL, Support

#: The derivative of ``-logpdf`` in one parameter, and the information about it if that is known.
Gradient = tuple[Array, Array | None]
Average = Callable[..., Any]


class Family(ABC):
    """A parametric distribution for the response, and the base class for a family of your own.

    ``links`` and ``logpdf`` are enough to fit. ``gradient`` makes that faster, and ``scipy`` gives
    moments, quantiles and prices. The other methods follow from those, unless a family has a closed
    form. For counts, derive from ``CountFamily``.

    Methods get the parameters by name, on their natural scale, as flat arrays with a value for each
    row, and return such arrays. The exposure is already in the parameters, so they describe the
    row's total. Offsets, weights, deductibles, limits, chunking and rounding to float32 happen
    elsewhere.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from cgbm_lgb.distributions import LOG, POSITIVE, Family
    >>> class Exponential(Family):
    ...     links = {"mean": LOG}
    ...     support = POSITIVE
    ...
    ...     def logpdf(self, y, mean):
    ...         return -np.log(mean) - y / mean
    ...
    ...     def scipy(self, mean):
    ...         return stats.expon(scale=mean)
    >>> Exponential().distribution(mean=1000).limited_mean(1000).round(1)
    array([632.1])
    """

    #: What ``distribution=`` and a model file call it. By default the name of the class.
    name: str
    #: The parameters, in the order in which they are boosted.
    links: Mapping[str, Link]
    #: The responses that it can be fitted to.
    support: Support = REAL
    #: Whether all the mass lies on whole numbers.
    discrete: bool = False
    #: The point masses of a family that is not discrete.
    atoms: tuple[float, ...] = ()
    #: The shape of one row's response.
    response_shape: tuple[int, ...] = ()
    #: A total over ``w`` units has each parameter times this power of w. None refuses an exposure.
    exposure_powers: Mapping[str, float] | None = None
    #: The scale and dispersion parameters. The density's width is each of them to this power.
    spreads: Mapping[str, float] = {}
    #: Whether its last parameter sets a power tail. Without one, enormous responses are capped.
    heavy_tailed: bool = False
    #: The parameters that decide whether the mean and the variance exist. For a heavy tail, by
    #: default the last.
    tail_parameters: tuple[str, ...] = ()
    #: Whether the balance is exact, however noisy the observed total is. It suits a light tail.
    balances: bool = False

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        links = getattr(cls, "links", None)
        if cls.heavy_tailed and not cls.tail_parameters and isinstance(links, Mapping):
            cls.tail_parameters = tuple(links)[-1:]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters, in the order of ``links``."""
        return tuple(self.links)

    def distribution(
        self, *, exposure: ArrayLike | None = None, **parameters: ArrayLike
    ) -> PredictedDistribution:
        """The distribution of each row's total, from parameters per unit of exposure.

        Parameters
        ----------
        exposure : float or array-like, optional
            Each row's exposure. By default 1.
        **parameters : float or array-like
            Every parameter by name, on its natural scale: one value, or one for each row.

        Returns
        -------
        PredictedDistribution

        Examples
        --------
        >>> from cgbm_lgb.distributions import Poisson
        >>> Poisson().distribution(mean=0.2, exposure=[0.5, 1]).mean()
        array([0.1, 0.2])
        """
        return PredictedDistribution(self, parameters, exposure)

    # For fitting.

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

    def gradient(self, parameter: str, y: Array, *args: Any, **values: Any) -> Gradient:
        """The derivative of ``-logpdf`` in one parameter, and the Fisher information.

        The default takes finite differences of ``logpdf``.

        Parameters
        ----------
        parameter : str
            The parameter to differentiate by.
        y : ndarray
            The responses.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        gradient : ndarray
            On that parameter's link scale.
        information : ndarray or None
            On the same scale. A positive approximation will do: it changes the steps, but not the
            optimum. Given None, the fit takes finite differences.
        """
        return _numerics.by_differences(self.logpdf, parameter, self.links[parameter], y, values)

    def tail_gradient(
        self, parameter: str, x: Array, upper: bool, *args: Any, **values: Any
    ) -> Array:
        """The derivative of a negative log tail probability, for truncated and censored rows.

        Parameters
        ----------
        parameter : str
            The parameter to differentiate by.
        x : ndarray
            The threshold for each row.
        upper : bool
            Whether the tail is ``P(Y > x)``, or else ``P(Y <= x)``.
        **values : ndarray
            The parameters, by name.

        Returns
        -------
        ndarray
            On that parameter's link scale.
        """
        link = self.links[parameter]
        tail = self.logsf if upper else lambda x, **at: np.log(self.cdf(x, **at))
        step = _numerics.difference_step(tail, parameter, link, x, values)
        return -_numerics.slope(tail, parameter, link, step, x, values)

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        """Starting values for the maximum likelihood estimate of the intercepts.

        Parameters
        ----------
        y : ndarray
            The responses.
        exposure : ndarray
            Each row's exposure.
        weight : ndarray
            Each row's weight.

        Returns
        -------
        dict of float
            Each parameter per unit of exposure, on its natural scale.
        """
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
        """Scale parameters per unit of exposure to those of each row's total.

        Parameters
        ----------
        values : dict of ndarray
            The parameters per unit of exposure.
        exposure : ndarray
            Each row's exposure.

        Returns
        -------
        dict of ndarray
            The keyword arguments of the other methods, those from ``known`` included.
        """
        powers = self.exposure_powers or {}
        powers = powers if (exposure != 1).any() else {}
        scaled = {k: v * exposure ** powers[k] if k in powers else v for k, v in values.items()}
        return scaled | self.known(exposure)

    def known(self, exposure: Array) -> dict[str, Array]:
        """Further arguments of every method that follow from the exposure, such as the trials.

        Parameters
        ----------
        exposure : ndarray
            Each row's exposure.

        Returns
        -------
        dict of ndarray
            By default empty.
        """
        return {}

    def impossible(self, y: Array, exposure: Array) -> tuple[Mask, str]:
        """Find the rows whose response cannot occur at their exposure.

        Parameters
        ----------
        y : ndarray
            The responses.
        exposure : ndarray
            Each row's exposure.

        Returns
        -------
        rows : ndarray of bool
        rule : str
            The rule that they break, for the error message.
        """
        return np.zeros(len(y), dtype=bool), ""

    def for_data(self, y: Array, weight: Array) -> Family:
        """Set any constants that were left open, such as a threshold, from the training rows.

        Parameters
        ----------
        y : ndarray
            The responses.
        weight : ndarray
            Each row's weight.

        Returns
        -------
        Family
            By default this one.
        """
        return self

    def pilot(self) -> Family | None:
        """The family of a preliminary fit, if a constant can only be estimated from a model.

        Returns
        -------
        Family or None
            None if no such fit is needed.
        """
        return None

    def after_pilot(
        self,
        y: Array,
        weight: Array,
        pilot: PredictedDistribution,
        boosted: Collection[str],
        average: Average = np.average,
    ) -> Family:
        """This family, given the pilot's predictions and which of its parameters got trees.

        On a cluster, ``average(values, weights=...)`` is over the rows of all workers.
        """
        return self

    def rescaled(self, factor: float) -> tuple[Family, tuple[str, ...]]:
        """Describe amounts that are ``factor`` times as large, as after inflation.

        Parameters
        ----------
        factor : float
            The factor on every amount.

        Returns
        -------
        family : Family
            With its constants scaled.
        parameters : tuple of str
            Those to multiply by the factor.
        """
        return self, self.parameters[:1]

    def mean_directions(self) -> dict[str, int | None]:
        """Say how each parameter moves the mean, so that monotone constraints hold for it.

        The default tries 600 points all over the parameters' ranges, and gives a direction only
        where none contradicts it.

        Returns
        -------
        dict
            For each parameter: 1 if the mean never falls as it rises, -1 if the mean never rises,
            0 if the mean stays the same, and None if that depends on the parameters' values.
        """
        return _directions.by_probing(self.links, lambda *at: self.mean(**self.totals(*at)))

    # For predictions. Arguments lie within the range of the support.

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
