"""Links, which map a parameter to the unbounded scale on which its trees add up."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb.arrays import Array, Mask


class Link(ABC):
    """A map from a parameter's range onto the real line."""

    name: str
    #: The parameter's range, in words.
    domain: str

    @abstractmethod
    def __call__(self, value: ArrayLike) -> Array:
        """From the natural scale to the link scale."""

    @abstractmethod
    def inverse(self, eta: Array, out: Array | None = None) -> Array:
        """From the link scale to values strictly inside the parameter's range."""

    def accepts(self, value: ArrayLike) -> Mask:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.isfinite(self(value))


class Identity(Link):
    name = "identity"
    domain = "finite"

    def __call__(self, value: ArrayLike) -> Array:
        return np.asarray(value, dtype=float)

    def inverse(self, eta: Array, out: Array | None = None) -> Array:
        return np.positive(eta, out=out)


class Log(Link):
    name = "log"
    domain = "positive"

    def __call__(self, value: ArrayLike) -> Array:
        return np.log(value)

    def inverse(self, eta: Array, out: Array | None = None) -> Array:
        # Within these bounds, a product of several parameters is still a finite float.
        out = eta.clip(-100.0, 100.0, out=out)
        return np.exp(out, out=out)


IDENTITY = Identity()
LOG = Log()
