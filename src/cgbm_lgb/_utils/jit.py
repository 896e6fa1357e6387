"""Compiling with numba, which is imported only once something large needs it."""

import gc
import hashlib
import sys
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from threading import Lock
from typing import Any

from cgbm_lgb._utils.arrays import Array

#: On fewer values than this, NumPy is fast enough to spare the import.
_MIN_VALUES = 4096
#: A fit that has taken a short formula through this many values is long enough for the import.
_VALUES_FOR_IMPORT = 10_000_000

#: Compiled code is reused while no file of the package has changed. They are read on import,
#: since an upgrade may replace them under a running process, which still has the old code.
_SOURCE_HASH = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("[a-z_]*.py")))
).hexdigest()

_FORMULAS: dict[Callable[..., Array], Callable[..., Array]] = {}
_COMPILING = Lock()


def compiled(function: Callable[..., Any], elementwise: bool = False) -> Callable[..., Any]:
    """A function in machine code, which is kept on disk for the next process."""
    _start_numba()
    return _compiled(function, elementwise)


def compiled_sums(function: Callable[..., Any]) -> Callable[..., Any]:
    """As ``compiled``, with leave to add in any order, without which no sum is vectorised."""
    _start_numba()
    return _compiled(function, False, fastmath={"reassoc"})


@cache
def _start_numba() -> None:
    """Start numba with the garbage collector paused, which would scan its many new objects."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        _compiled(_nothing, elementwise=False)()
    finally:
        if collecting:
            gc.enable()


def _nothing() -> None:
    pass


def _compiled(
    function: Callable[..., Any], elementwise: bool, **options: Any
) -> Callable[..., Any]:
    import numba

    from cgbm_lgb._utils import jit_cache

    if not elementwise:
        dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
        jit_cache.enable(dispatcher, function, _SOURCE_HASH)
        return dispatcher
    ufunc = numba.vectorize(function)
    jit_cache.enable(ufunc, function, _SOURCE_HASH)
    # Otherwise it would compile when called, which threads cannot do together.
    ufunc.add(numba.float64(*[numba.float64] * function.__code__.co_argcount))
    ufunc.disable_compile()
    return ufunc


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
        if arrays[0].size < _MIN_VALUES:
            return formula(*arrays)
        with _COMPILING:
            loop = one_pass()
        return loop(*arrays)

    _FORMULAS[evaluate] = formula
    return evaluate


def fused_if_at_hand(formula: Callable[..., Array]) -> Callable[..., Array]:
    """As ``fused``, for a formula so short that it takes many calls to pay for loading numba."""
    one_pass, n_values = fused(formula), 0

    def evaluate(*arrays: Array) -> Array:
        nonlocal n_values
        n_values += arrays[0].size
        at_hand = "numba" in sys.modules or n_values > _VALUES_FOR_IMPORT
        return (one_pass if at_hand else formula)(*arrays)

    return evaluate


@cache
def _declare_formulas() -> None:
    """Tell numba that a call to a fused function stands for its formula."""
    from numba.extending import overload

    for function, formula in _FORMULAS.items():
        declare = overload(function, jit_options={"error_model": "numpy"}, strict=False)
        declare(lambda *_, formula=formula: formula)
