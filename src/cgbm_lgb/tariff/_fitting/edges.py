"""Round numbers at which a band may end."""

import math
from decimal import ROUND_FLOOR, Context
from itertools import pairwise

import numpy as np

from cgbm_lgb._utils.arrays import Array

#: With no more distinct values than this, as an age has, a band may end after any of them.
_FEW_VALUES = 128
#: Edges get a further digit only while a stretch between two holds more than this share.
_WIDEST = 0.125
#: A value stored as float32 lies this far from the round number that was meant.
_FLOAT32_ERROR = 2e-7


def round_edges(values: Array, exposure: Array, most: int, or_each: bool = True) -> Array:
    """Edges that cut a column into about ``most`` stretches, or into each of its few values."""
    present = np.isfinite(values)
    distinct, position = np.unique(values[present], return_inverse=True)
    if len(distinct) <= (max(most, _FEW_VALUES) if or_each else most):
        return np.array([roundest(low, high) for low, high in pairwise(distinct)])
    # Ranks among the distinct values give a thin tail its share of the edges.
    shares = np.bincount(position, exposure[present]) / exposure[present].sum()
    scale = np.cumsum(shares + 1 / len(distinct)) / 2
    marks = np.unique(scale.searchsorted((np.arange(most) + 0.5) / most))
    fine = [roundest(low, high) for low, high in pairwise(distinct[marks])]

    def widest(edges: Array) -> float:
        """The largest share in a stretch, apart from its most common value."""
        starts = np.unique(np.append(0, distinct.searchsorted(edges, "right")))
        starts = starts[starts < len(distinct)]
        return (np.add.reduceat(shares, starts) - np.maximum.reduceat(shares, starts)).max()

    allowed = max(_WIDEST, widest(np.array(fine)))
    for digits in range(2, 18):
        edges = np.unique([_rounded_down(edge, digits) for edge in fine])
        if widest(edges) <= allowed:
            break
    return edges


def roundest(low: float, high: float) -> float:
    """The roundest number with ``low <= x < high``. Halves of a unit come before its tenths."""
    if low <= 0 < high:
        return 0.0
    # Were 0.2 as float32 the next value, then 0.2 as an edge would part it from 0.2 as float64.
    top = high - min(_FLOAT32_ERROR * abs(high), (high - low) / 2)
    power = math.ceil(math.log10(max(abs(low), abs(high))))
    for exponent in range(power, max(power - 17, -300), -1):
        for step in (10, 5):
            nearest = round((low / 2 + top / 2) / (step * 10.0**exponent))
            for count in (nearest, nearest - 1):
                if low <= (edge := float(f"{count * step}e{exponent}")) < top:
                    return edge
    return float(low)


def _rounded_down(edge: float, digits: int) -> float:
    return float(Context(digits, ROUND_FLOOR).create_decimal(repr(edge)))
