"""Links, which map a parameter to the unbounded scale on which its trees add up."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array, Mask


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

    def shifted(self, value: Array, step: float) -> Array:
        """The value that lies ``step`` further on the link scale."""
        return self.inverse(self(value) + step)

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

    def shifted(self, value: Array, step: float) -> Array:
        return value * np.exp(step)

    def accepts(self, value: ArrayLike) -> Mask:
        return np.greater(value, 0) & np.isfinite(value)


class Logit(Link):
    name = "logit"
    domain = "strictly between 0 and 1"

    def __call__(self, value: ArrayLike) -> Array:
        return np.log(value) - np.log1p(np.negative(value))

    def inverse(self, eta: Array, out: Array | None = None) -> Array:
        odds = eta.clip(-100.0, 30.0, out=out)
        np.exp(odds, out=odds)
        return np.divide(odds, odds + 1, out=odds)


class Atanh(Link):
    name = "atanh"
    domain = "strictly between -1 and 1"

    def __call__(self, value: ArrayLike) -> Array:
        return np.arctanh(value)

    def inverse(self, eta: Array, out: Array | None = None) -> Array:
        return np.tanh(eta.clip(-12.0, 12.0), out=out)


#: The link of a parameter that may be any number.
IDENTITY = Identity()
#: The link of a positive parameter.
LOG = Log()
#: The link of a parameter between 0 and 1.
LOGIT = Logit()
#: The link of a parameter between -1 and 1.
ATANH = Atanh()
