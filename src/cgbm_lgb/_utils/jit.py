"""Compiling with numba, which is imported only once something large needs it."""

import gc
import sys
from collections.abc import Callable
from functools import cache, wraps
from threading import Lock
from typing import Any

from cgbm_lgb._utils.arrays import Array

#: On fewer values than this, NumPy is fast enough to spare the import.
_MANY = 4096

_FORMULAS: dict[Callable[..., Array], Callable[..., Array]] = {}
_COMPILING = Lock()


def compiled(function: Callable[..., Any], elementwise: bool = False) -> Callable[..., Any]:
    """A function in machine code, which is kept on disk for the next process."""
    _start_numba()
    return _compiled(function, elementwise)


@cache
def _start_numba() -> None:
    """It makes so many lasting objects that looking for garbage would take much of the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        _compiled(_nothing, elementwise=False)()
    finally:
        if collecting:
            gc.enable()


def _nothing() -> None:
    pass


def _compiled(function: Callable[..., Any], elementwise: bool) -> Callable[..., Any]:
    import numba

    def build(**options: Any) -> Callable[..., Any]:
        if elementwise:
            # Without a signature it would compile when called, which threads cannot do together.
            floats = [numba.float64] * function.__code__.co_argcount
            return numba.vectorize([numba.float64(*floats)], **options)(function)
        return numba.njit(function, nogil=True, error_model="numpy", **options)

    try:
        return build(cache=True)
    except RuntimeError:
        # Neither the install nor the home folder can be written to.
        return build()


def fused(formula: Callable[..., Array]) -> Callable[..., Array]:
    """Run plain arithmetic on long arrays in one pass, where NumPy takes one for each operation.

    Such formulas may call each other. Keep logarithms and exponentials outside them: NumPy
    vectorises those, and numba does not.
    """

    @cache
    def one_pass() -> Callable[..., Array]:
        _declare_formulas()
        return compiled(formula, elementwise=True)

    @wraps(formula)
    def evaluate(*arrays: Array) -> Array:
        if arrays[0].size < _MANY:
            return formula(*arrays)
        with _COMPILING:
            loop = one_pass()
        return loop(*arrays)

    _FORMULAS[evaluate] = formula
    return evaluate


def fused_if_at_hand(formula: Callable[..., Array]) -> Callable[..., Array]:
    """For a formula so short that one pass is not worth numba's half a second and 100 MB."""
    one_pass = fused(formula)
    return lambda *arrays: (one_pass if "numba" in sys.modules else formula)(*arrays)


@cache
def _declare_formulas() -> None:
    """Tell numba that a call to a fused function stands for its formula."""
    from numba.extending import overload

    for function, formula in _FORMULAS.items():
        declare = overload(function, jit_options={"error_model": "numpy"}, strict=False)
        declare(lambda *_, formula=formula: formula)
