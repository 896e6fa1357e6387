"""The shapes that a term can take: its cells, its basis functions on those, and their penalties.

A term is constant on each cell of its features, so fitting it needs only sums by cell. Every basis
is chosen so that its penalties are diagonal, and so that an infinite penalty leaves nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.interpolate import BSpline

from cgbm_lgb._data.schema import Feature, Schema
from cgbm_lgb._fit.structure import Structure
from cgbm_lgb._model.tables import Axis, cells_of
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

#: The most cells of a curve, and of each side of a surface.
_CURVE_CELLS, _SURFACE_CELLS = 250, 64
#: A curve is a quadratic spline on this many intervals. Its penalty decides how much it bends.
_INTERVALS = 12
#: A number with up to this many values may also get a credibility-weighted effect for each.
_MOST_VALUES = 120
#: A surface has cosines up to this many half waves across the map.
_HALF_WAVES = 22
#: The most cells of a table of a factor within its parent.
_MOST_NESTED_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Basis:
    """What one term can be."""

    name: str
    axes: Sequence[Axis]
    #: The training rows in each cell of the flattened table.
    counts: Array
    #: For each penalty, its weight on the square of each coefficient.
    penalties: Array
    #: By cell, the value of each basis function. None for a factor, whose cells are coefficients.
    functions: Array | None = None
    #: For a curve: the steps between its spline coefficients. It rises if none of them is below 0.
    steps: Array | None = None
    #: False for a trend or a control, whose penalty only keeps the equations solvable.
    is_shrunk: bool = True

    @property
    def size(self) -> int:
        return self.penalties.shape[1]

    @property
    def is_curve(self) -> bool:
        """Whether it is a function of one number."""
        return len(self.axes) == 1 and self.axes[0].edges is not None

    @property
    def is_by_value(self) -> bool:
        return self.is_curve and self.functions is None

    @property
    def is_surface(self) -> bool:
        return self.functions is not None and self.steps is None

    def values(self, coefficients: Array) -> Array:
        """By cell."""
        return coefficients if self.functions is None else self.functions @ coefficients

    def project(self, sums: Array) -> Array:
        """From sums by cell, along the first axis, to sums by coefficient."""
        return sums if self.functions is None else self.functions.T @ sums


def bases_for(schema: Schema, matrix: Array, structure: Structure) -> Iterator[Basis]:
    """A curve for each number, levels for each factor, and any surface."""
    for position, feature in enumerate(schema.features):
        if feature.role:
            continue
        if feature.kind == "categorical":
            yield from _factor(schema, matrix, position, structure.nested.get(position))
        else:
            yield from _curve(feature, matrix, position)
    if structure.spatial:
        yield from _surface(schema, matrix, structure.spatial)


def _counts(axes: Sequence[Axis], matrix: Array) -> Array:
    size = prod(axis.n_cells for axis in axes)
    return workers.allreduce_sum(np.bincount(cells_of(axes, matrix), minlength=size).astype(float))


def _factor(schema: Schema, matrix: Array, position: int, parent: int | None) -> Iterator[Basis]:
    """A ridge penalty on the levels, which is credibility."""
    axes = [
        Axis(k, len(schema.features[k].levels) + 1) for k in (parent, position) if k is not None
    ]
    counts, name = _counts(axes[-1:], matrix), str(schema.labels[position])
    if parent is not None and axes[0].n_cells * axes[1].n_cells <= _MOST_NESTED_CELLS:
        pairs = _counts(axes, matrix)
        # Where most names recur under other parents, a level is only known by both.
        if np.count_nonzero(pairs) > 1.5 * np.count_nonzero(counts):
            yield Basis(f"{name} in {schema.labels[parent]}", axes, pairs, np.ones((1, len(pairs))))
            return
    if np.count_nonzero(counts) > 1:
        yield Basis(name, axes[-1:], counts, np.ones((1, len(counts))))


def _curve(feature: Feature, matrix: Array, position: int) -> Iterator[Basis]:
    """A P-spline with penalties on its slope and on its bend, and a level for missing values."""
    axis, places = _cut(matrix, position, _CURVE_CELLS)
    counts = _counts([axis], matrix)
    if np.count_nonzero(counts) < 2:
        return
    splines = np.eye(len(places))
    if len(places) > _INTERVALS + 2:
        knots = np.arange(-2, _INTERVALS + 3) / _INTERVALS
        splines = BSpline.design_matrix(places, knots, 2).toarray()
    # In terms of the steps between coefficients, cosines make both penalties diagonal.
    n_steps = splines.shape[1] - 1
    steps = _cosines((np.arange(n_steps) + 0.5) / n_steps, n_steps)
    steps /= np.linalg.norm(steps, axis=0)
    functions = splines[:, 1:] @ np.cumsum(steps, axis=0)
    functions -= np.average(functions, axis=0, weights=counts[:-1])
    bend = 2 - 2 * np.cos(np.pi * np.arange(n_steps) / n_steps)
    penalties = np.array([np.ones(n_steps), bend][: 1 + (n_steps > 1)])
    functions = np.vstack([functions, np.zeros(n_steps)])
    if counts[-1]:
        functions = np.column_stack([functions, np.arange(len(counts)) == len(counts) - 1])
        steps, penalties = np.pad(steps, ((0, 0), (0, 1))), np.pad(penalties, ((0, 1), (0, 1)))
        penalties[-1, -1] = 1
    yield Basis(str(feature.label), [axis], counts, penalties, functions, steps)
    if _INTERVALS + 2 < len(places) <= _MOST_VALUES:
        # A bonus-malus scale or an age can have effects of single values, which no spline follows.
        yield Basis(f"{feature.label} by value", [axis], counts, np.ones((1, len(counts))))


def _surface(schema: Schema, matrix: Array, positions: Sequence[int]) -> Iterator[Basis]:
    """Products of cosines, penalised on the slope along each side and on the bend."""
    axes, places = zip(*(_cut(matrix, k, _SURFACE_CELLS) for k in positions), strict=True)
    counts = _counts(axes, matrix)
    waves = [_cosines(own, min(len(own), _HALF_WAVES + 1)) for own in places]
    across, up = np.meshgrid(*(np.arange(own.shape[1]) for own in waves), indexing="ij")
    kept = (across + up > 0) & (np.hypot(across, up) <= _HALF_WAVES)
    across, up = across[kept], up[kept]
    # A row without either coordinate gets the average.
    known = np.zeros((axes[0].n_cells, axes[1].n_cells, len(up)))
    known[:-1, :-1] = waves[0][:, None, across] * waves[1][None, :, up]
    if (inside := counts.reshape(known.shape[:2])[:-1, :-1]).any():
        known[:-1, :-1] -= np.tensordot(inside, known[:-1, :-1]) / inside.sum()
        penalties = np.array([across**2, up**2, (across**2 + up**2) ** 2], dtype=float)
        name = " and ".join(str(schema.labels[k]) for k in positions)
        yield Basis(name, axes, counts, penalties, known.reshape(len(counts), -1))


def _cosines(places: Array, count: int) -> Array:
    return np.cos(np.pi * np.outer(places, np.arange(count)))


def _cut(matrix: Array, position: int, most: int) -> tuple[Axis, Array]:
    """A number's cells, and the place of each on a scale from 0 to 1.

    The scale is the average of three: the values themselves, their quantiles, and their ranks
    among the distinct values. So a curve can bend both where rows are dense and in a long tail.
    """
    column = matrix[:, position]
    column = column[np.isfinite(column)]
    values, rows = workers.pooled(column, exactly=not workers.member())
    if workers.member():
        values, found = np.unique(values, return_inverse=True)
        rows = np.bincount(found, rows)
    if len(values) < 2:
        return Axis(position, 3, np.append(values, 0.0)[:1]), np.array([0.0, 1.0])
    quantiles = (np.cumsum(rows) - rows / 2) / rows.sum()
    inner = values.clip(*np.interp([0.001, 0.999], quantiles, values)) / 2
    scale = quantiles + np.linspace(0, 1, len(values))
    scale += (inner - inner[0]) / ((inner[-1] - inner[0]) or 1)
    scale = (scale - scale[0]) / (scale[-1] - scale[0])
    cells = np.arange(len(values))
    if len(values) > most:
        bands = np.minimum(scale * most, most - 1).astype(int)
        cells = (np.cumsum(np.bincount(bands) > 0) - 1).take(bands)
    last = np.flatnonzero(np.diff(cells))
    edges = values[last] / 2 + values[last + 1] / 2
    places = np.bincount(cells, rows * scale) / np.bincount(cells, rows)
    return Axis(position, len(edges) + 2, edges), places.clip(0, 1)


def cells_by_basis(bases: Iterable[Basis], matrix: Array) -> dict[Basis, IntArray]:
    """Each row's cell in each basis, in the smallest type that holds it."""
    bases = list(bases)
    # A curve and the effects of its single values share their cells.
    sizes = {tuple(basis.axes): len(basis.counts) for basis in bases}
    cells = {own: cells_of(own, matrix).astype(np.min_scalar_type(n)) for own, n in sizes.items()}
    return {basis: cells[tuple(basis.axes)] for basis in bases}
