"""What a family is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions.links import Link
from cgbm_lgb.distributions.predicted import PredictedDistribution
from cgbm_lgb.distributions.support import REAL, Support


class Family(ABC):
    """A parametric distribution for the response: mathematics, and nothing else.

    Methods get the parameters by name, on their natural scale, as arrays of the same shape as
    ``y``. The exposure is already in them (see ``exposure_powers``), so they describe the row's
    total. Offsets, weights, chunking and rounding to float32 happen elsewhere.
    """

    name: str
    #: The parameters, in the order in which they are boosted.
    links: Mapping[str, Link]
    support: Support = REAL
    #: Whether all the mass lies on whole numbers.
    discrete: bool = False
    #: A total over ``w`` units is of the same family, with each parameter times this power of w.
    exposure_powers: Mapping[str, float]

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.links)

    def distribution(
        self, *, exposure: ArrayLike | None = None, **parameters: ArrayLike
    ) -> PredictedDistribution:
        """The distribution of each row's total, from parameters per unit of exposure."""
        return PredictedDistribution(self, parameters, exposure)

    @abstractmethod
    def logpdf(self, y: Array, *args: Any, **kwargs: Any) -> Array:
        """The log-density or log-mass with every constant, for ``y`` inside the support."""

    @abstractmethod
    def gradient(self, parameter: str, y: Array, *args: Any, **kwargs: Any) -> tuple[Array, Array]:
        """The derivative of ``-logpdf`` in one parameter, and the expected information.

        Both are on that parameter's link scale. A positive approximation may stand in for the
        information: it changes the steps, but not where they lead.
        """

    @abstractmethod
    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        """Rough constant parameters per unit, from which to search for the likelihood's peak."""

    def scipy(self, *args: Any, **kwargs: Any) -> Any:
        """The frozen SciPy distribution, from which the methods below follow."""
        raise NotImplementedError

    def mean(self, *args: Any, **parameters: Any) -> Array:
        return self.scipy(**parameters).mean()

    def var(self, *args: Any, **parameters: Any) -> Array:
        return self.scipy(**parameters).var()

    def cdf(self, y: Array, *args: Any, **parameters: Any) -> Array:
        return self.scipy(**parameters).cdf(y)

    def sf(self, y: Array, *args: Any, **parameters: Any) -> Array:
        return self.scipy(**parameters).sf(y)

    def ppf(self, q: Array, *args: Any, **parameters: Any) -> Array:
        return self.scipy(**parameters).ppf(q)

    def sample(self, rng: np.random.Generator, *args: Any, **parameters: Any) -> Array:
        """One draw for each element of the parameters."""
        shape = parameters[self.parameters[0]].shape
        return self.scipy(**parameters).rvs(shape, random_state=rng)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def unit_moments(y: Array, exposure: Array, weight: Array) -> tuple[float, float]:
    """The mean and the variance of one unit, estimated from totals over ``exposure`` units."""
    mean = (weight * y).sum() / (weight * exposure).sum()
    return mean, np.average((y - exposure * mean) ** 2 / exposure, weights=weight)
