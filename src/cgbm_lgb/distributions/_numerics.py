"""Derivatives, sums, integrals and roots, one for each row, where a family has no closed form."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import elementwise

from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions._links import IDENTITY, Link

#: The most numbers in one temporary array.
_BLOCK = 2**20


def take(values: Mapping[str, Array], rows: IntArray | Mask | slice) -> dict[str, Array]:
    return {name: value[rows] for name, value in values.items()}


def expm1(z: Any) -> Any:
    """``exp(z) - 1``. For complex ``z``, NumPy vectorises these steps, and SciPy's is a loop."""
    if not np.iscomplexobj(z):
        return np.expm1(z)
    rise, result = np.expm1(z.real), np.empty_like(z)
    # The exponential of -inf is 0 at any angle, even NaN.
    tangent = np.tan(np.where(rise > -1, z.imag, 0) / 2)
    result.imag = sine = 2 * (rise + 1) * tangent / (1 + tangent * tangent)
    result.real = rise - tangent * sine
    return result


def _either_side(
    function: Callable[..., Array],
    name: str,
    link: Link,
    step: float,
    y: Array,
    values: Mapping[str, Array],
) -> list[Array]:
    return [function(y, **{**values, name: link.shifted(values[name], s)}) for s in (step, -step)]


def slope(
    function: Callable[..., Array],
    name: str,
    link: Link,
    step: float,
    y: Array,
    values: Mapping[str, Array],
) -> Array:
    """The central difference of ``function(y, **values)`` in one value, on its link scale."""
    up, down = _either_side(function, name, link, step, y, values)
    return (up - down) / (2 * step)


def difference_step(
    logpdf: Callable[..., Array], name: str, link: Link, y: Array, values: Mapping[str, Array]
) -> float:
    """A step for ``slope``. A location has a unit, so its step is found by trial on a few rows."""
    step = 1e-5
    if link is IDENTITY and len(y):
        few = slice(None, None, 1 + len(y) // 50)
        for _ in range(4):
            change = (
                step * np.abs(slope(logpdf, name, link, step, y[few], take(values, few))).mean()
            )
            if change == 0 and step > 1e12:
                break
            step *= 1e-5 / np.clip(np.nan_to_num(change, nan=1.0), 1e-10, 1.0)
    return step


def by_differences(
    logpdf: Callable[..., Array], name: str, link: Link, y: Array, values: Mapping[str, Array]
) -> tuple[Array, Array]:
    """The gradient of ``-logpdf``, and a positive approximation of the information.

    That is the size of the second derivative. Where its mean falls short of the typical squared
    gradient, as it does for an absolute value, the shortfall is added to every row.
    """
    step = 3 * difference_step(logpdf, name, link, y, values)
    up, down = _either_side(logpdf, name, link, step, y, values)
    first, second = down - up, np.abs(up + down - 2 * logpdf(y, **values))
    gradient = first / (2 * step)
    # A second difference that is not small compared with the first shows a kink in between.
    curvature = np.where(second < 0.01 * np.abs(first), second, 0) / step**2
    if len(y):
        few = slice(None, None, 1 + len(y) // 1000)
        curvature += max(np.median(gradient[few] ** 2) - curvature.mean(), 0)
    return gradient, curvature


def series(
    term: Callable[[Array, IntArray], Array],
    first: Array,
    stride: Array | float,
    last: Array | float,
) -> Array:
    """For each row, the sum of ``term(k, row)`` over ``k = first, first + stride, ... last``.

    Terms are not negative. A sum ends early once they no longer matter, so start near their peak.
    """
    stride = np.broadcast_to(stride, first.shape)
    counts = np.floor((last - first) / stride) + 1
    total = np.zeros(first.shape)
    rows, done, width = np.flatnonzero(counts > 0), 0, 4
    while rows.size:
        steps = np.arange(done, done + width)[:, None]
        wanted = steps < counts[rows]
        terms = np.zeros(wanted.shape)
        k = first[rows] + steps * stride[rows]
        terms[wanted] = term(k[wanted], np.broadcast_to(rows, wanted.shape)[wanted])
        # Strictly in order, so that a row's sum does not depend on the other rows.
        total[rows] = np.vstack([total[rows], terms]).cumsum(axis=0)[-1]
        rows = rows[terms[-1] > 1e-17 * total[rows]]
        done, width = done + width, max(4, min(2 * width, _BLOCK // (1 + rows.size)))
    return total


def integral(function: Callable[[Array], Array], end: Array) -> Array:
    """For each row, the integral from 0 to ``end`` by the tanh-sinh rule.

    Its nodes crowd towards both ends, where quantile functions have their singularities.
    ``scipy.integrate.tanhsinh`` is no more accurate on these integrands, and holds all nodes of all
    rows at once: on 10,000 rows it took 1.2 to 1.7 times as long, and up to 141 MB against 1 MB.
    """
    t = np.arange(-56, 50) / 16
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    weights = np.pi / 16 * np.cosh(t) * nodes * (1 - nodes)
    total = sum(weight * function(end * node) for node, weight in zip(nodes, weights, strict=True))
    return np.where(end > 0, end * total, 0.0)


def half_mean_difference(log_cf: Callable[[Array], Any], std: Array, step: float = 0.2) -> Array:
    """``E|Y - Y'| / 2`` for independent copies, from the log of the characteristic function.

    It is the integral of ``(1 - |cf(t)|^2) / (pi t^2)`` over all positive ``t``. In ``log t`` that
    is smooth and decays both ways, so the trapezoid rule converges exponentially.
    """
    total = np.zeros(std.shape)
    for u in np.arange(-32, 26, step):
        t = np.exp(u) / std
        total -= np.expm1(2 * log_cf(t).real) / t
    return total * step / np.pi


def positive_quantile(
    cdf: Callable[..., Array], sf: Callable[..., Array], q: Array, values: Mapping[str, Array]
) -> Array:
    """Solve ``cdf(y) = q`` for ``y > 0``, on the side of the distribution that keeps its digits."""

    def miss(log_y: Array, rows: IntArray) -> Array:
        y, result = np.exp(log_y.clip(-700, 700)), np.empty(log_y.shape)
        low = q[rows] < 0.5
        below, above = rows[low], rows[~low]
        result[low] = cdf(y[low], **take(values, below)) - q[below]
        result[~low] = 1 - q[above] - sf(y[~low], **take(values, above))
        return result

    result = np.where(q < 1, 0.0, np.inf)
    rows = np.flatnonzero((q > 0) & (q < 1))
    if rows.size:
        centre = np.log(values["mean"][rows])
        found = elementwise.bracket_root(miss, centre - 1, centre + 1, args=(rows,), maxiter=12)
        precision = {"xatol": 1e-13, "fatol": 0.0}
        root = elementwise.find_root(miss, found.bracket, args=(rows,), tolerances=precision)
        # Without a bracket, the quantile is below the smallest float.
        result[rows] = np.where(found.success, np.exp(root.x), 0.0)
    return result
