"""The base class of all families: a density, and what a fit needs to know about it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.distributions import _directions, _numerics
from cgbm_lgb.distributions._density import Density
from cgbm_lgb.distributions._predicted import PredictedDistribution

#: The derivative of ``-logpdf`` in one parameter, and the information about it if that is known.
Gradient = tuple[Array, Array | None]
Average = Callable[..., Any]


class Family(Density):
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
