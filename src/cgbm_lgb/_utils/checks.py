"""Rules for the value of an argument, each with the error that names it."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from cgbm_lgb._utils.messages import listing


@dataclass(frozen=True)
class Rule:
    """The values that a setting takes."""

    description: str
    accepts: Callable[[Any], bool]

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}, not {value!r}.")


def whole(least: int, most: int = 2**31 - 1) -> Rule:
    return Rule(
        f"a whole number from {least:,} " + ("up" if most == 2**31 - 1 else f"to {most:,}"),
        lambda v: isinstance(v, Integral) and not isinstance(v, bool) and least <= int(v) <= most,
    )


def real(description: str, accepts: Callable[[float], bool]) -> Rule:
    return Rule(description, lambda v: isinstance(v, Real) and accepts(float(v)))


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {listing(choices)}", lambda v: isinstance(v, str) and v in choices)


FLAG = Rule("True or False", lambda v: isinstance(v, Integral | np.bool_) and v in (0, 1))
NUMBER = real("a number", lambda v: bool(np.isfinite(v)))
POSITIVE = real("above 0", lambda v: 0 < v < np.inf)
NON_NEGATIVE = real("0 or more", lambda v: 0 <= v < np.inf)
