"""Rating factors: each feature in fine cells, the model's effect on those, and their bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.tariff._axes import MISSING
from cgbm_lgb.tariff._fitting.edges import round_edges
from cgbm_lgb.tariff._fitting.policies import Policies
from cgbm_lgb.tariff._fitting.request import BANDS, Request
from cgbm_lgb.tariff._fitting.segments import best_runs, means_by, sums_by

#: A number has this many candidates for each band that it may get.
_CELLS_PER_BAND = 3
#: Levels that are sorted by their effect are first pooled into this many.
_MOST_ITEMS = 256
#: What the policies of a cell add to that counts half when they are this many.
_HALF_CREDIBLE_ROWS = 5
_SWEEPS = 6
#: The least that a band holds, as the mean of its shares of the exposure and of the premium.
SMALLEST_BAND = 0.0025
#: Missing values can have their own relativity from this share of the exposure on.
_MANY_MISSING = 0.01


@dataclass(frozen=True, eq=False)
class Factor:
    """One feature, or the two coordinates of a map, cut into fine cells that make up its bands.

    The last cell, and the last band, is for a missing value.
    """

    features: Sequence[Feature]
    #: For each feature that is a number, the edges between its cells.
    edges: Sequence[Array]
    #: Each policy's cell.
    cells: IntArray
    #: By cell: its shares of the exposure and of the policies' weights, and its log relativity.
    exposure: Array
    weights: Array
    effects: Array
    #: Each cell's band.
    bands: IntArray
    most_bands: int
    #: Whether the bands are the user's, and whether missing values get their own relativity.
    is_given: bool = False
    prices_missing: bool = False

    @property
    def labels(self) -> list[Label]:
        return [feature.label for feature in self.features]

    @property
    def is_map(self) -> bool:
        return len(self.features) > 1

    @property
    def is_ordered(self) -> bool:
        return not self.is_map and self.features[0].kind != "categorical"

    @property
    def n_bands(self) -> int:
        """With that for a missing value."""
        return int(self.bands[-1]) + 1

    @cached_property
    def rows(self) -> IntArray:
        """Each policy's band."""
        return self.bands.astype(np.int32)[self.cells]

    @property
    def sizes(self) -> Array:
        return (self.exposure + self.weights) / 2

    @property
    def variance(self) -> float:
        return float(self.weights @ (self.effects - self.weights @ self.effects) ** 2)

    def by_band(self, values: Array) -> Array:
        return sums_by(self.bands, values)

    def merged(self, runs: IntArray) -> Factor:
        """With its bands pooled. ``runs`` has the new number of each but the missing one."""
        return replace(self, bands=with_missing(runs)[self.bands])


def with_missing(groups: IntArray) -> IntArray:
    return np.append(groups, groups.max() + 1)


def factors_of(policies: Policies, request: Request, labels: Sequence[Label]) -> list[Factor]:
    """The factors of some features, with their one-way effects and as many bands as allowed."""
    sets, left = [], list(labels)
    for pair in policies.quantity.coordinates:
        if set(pair) <= set(left):
            sets.append(list(pair))
            left = [label for label in left if label not in pair]
    sets = sorted(sets + [[label] for label in left], key=lambda own: labels.index(own[0]))
    if not (sets := [own for own in sets if not _is_missing(policies, own).all()]):
        return []
    factors, grids = zip(*(_in_cells(policies, request, own) for own in sets), strict=True)
    starts = zip(factors, policies.partial_dependence(grids), strict=True)
    fitted = _fitted(policies, [replace(factor, effects=own) for factor, own in starts])
    return [_banded(factor, request) for factor in fitted]


def _is_missing(policies: Policies, labels: Sequence[Label]) -> Mask:
    return np.logical_or.reduce([np.isnan(policies.values[label]) for label in labels])


def _in_cells(
    policies: Policies, request: Request, labels: Sequence[Label]
) -> tuple[Factor, dict[Label, Array]]:
    """A factor with a band for each cell and no effects yet, and a value in each cell."""
    features = [policies.features[label] for label in labels]
    edges, positions, examples = [], [], []
    for feature in features:
        values = policies.values[feature.label]
        if feature.kind == "numeric":
            most = request.most_bands.get(feature.label, request.usual_bands)
            if (own := request.edges.get(feature.label)) is None and len(labels) > 1:
                own = round_edges(values, policies.exposure, most, or_each=False)
            elif own is None:
                own = round_edges(values, policies.exposure, _CELLS_PER_BAND * max(most, BANDS))
            edges.append(own)
            positions.append(own.searchsorted(values))
            examples.append(_examples(own, positions[-1], values))
        else:
            positions.append(np.nan_to_num(values).astype(np.intp))
            examples.append(np.arange(float(max(len(feature.levels), 1))))
    grid = [np.append(own, np.nan) for own in np.meshgrid(*examples, indexing="ij")]
    n_cells = len(grid[0])
    cells = np.ravel_multi_index(positions, [len(own) for own in examples])
    cells[_is_missing(policies, labels)] = n_cells - 1
    exposure = sums_by(cells, policies.exposure, n_cells) / policies.exposure.sum()
    weights, effects = sums_by(cells, policies.weights, n_cells), np.zeros(n_cells)
    many = exposure[-1] >= _MANY_MISSING and any(own.had_missing for own in features)
    # A level of that name takes the missing values already.
    many = many and MISSING not in features[0].levels
    limit = request.most_bands.get(labels[0]) if len(labels) == 1 else None
    bands = np.arange(n_cells), limit or request.usual_bands
    factor = Factor(features, edges, cells, exposure, weights, effects, *bands, prices_missing=many)
    return factor, dict(zip(labels, grid, strict=True))


def _examples(edges: Array, cells: IntArray, values: Array) -> Array:
    """A value in each cell: that of its first policy, or else one of its ends."""
    examples = np.append(edges, np.nextafter(edges[-1], np.inf) if len(edges) else 0.0)
    present = np.flatnonzero(np.isfinite(values))[::-1]
    examples[cells[present]] = values[present]
    return examples


def _fitted(policies: Policies, factors: Sequence[Factor]) -> list[Factor]:
    """Move the effects towards the one-way fit to the policies' log prices, by backfitting.

    Starting from the model's own effects prices a level that X lacks as the model does, and shares
    an effect between features that stand for each other in the model's proportions.
    """
    weights, residuals = policies.weights, np.log(policies.rates)
    for factor in factors:
        residuals -= factor.effects[factor.cells]
    residuals -= weights @ residuals
    changes = [np.zeros_like(factor.effects) for factor in factors]
    prior = _HALF_CREDIBLE_ROWS / len(weights)
    for _ in range(_SWEEPS):
        for factor, change in zip(factors, changes, strict=True):
            sums = sums_by(factor.cells, weights * residuals, len(change))
            step = (sums - prior * change) / (factor.weights + prior)
            change += step
            residuals -= step[factor.cells]
    effects = (own.effects + change for own, change in zip(factors, changes, strict=True))
    return [
        replace(factor, effects=own - factor.weights @ own)
        for factor, own in zip(factors, effects, strict=True)
    ]


def _banded(factor: Factor, request: Request) -> Factor:
    label, n_cells = factor.labels[0], len(factor.effects) - 1
    if label in request.groups:
        return replace(factor.merged(request.groups[label]), is_given=True)
    if label in request.edges and not factor.is_map:
        return replace(factor, is_given=True)
    # Levels are pooled into zones later, since a two-way table may need to group them otherwise.
    most = (
        factor.most_bands if factor.is_ordered else _CELLS_PER_BAND * max(factor.most_bands, BANDS)
    )
    effects, sizes = factor.effects[:-1], factor.sizes[:-1]
    # A cell without policies joins the neighbour that it is most like.
    weights = factor.weights[:-1] + 1e-6 / n_cells
    order = np.arange(n_cells) if factor.is_ordered else np.argsort(effects, kind="stable")
    items = np.empty(n_cells, dtype=np.intp)
    items[order] = np.arange(n_cells)
    if n_cells > _MOST_ITEMS:
        spread = np.cumsum(np.abs(np.diff(effects[order], prepend=effects[order[0]])))
        place = np.cumsum(sizes[order]) + spread / max(spread[-1], 1e-300)
        items[order] = np.unique(np.floor(place * _MOST_ITEMS / 2), return_inverse=True)[1]
    effects = means_by(items, effects, weights)
    weights, sizes = sums_by(items, weights), sums_by(items, sizes)
    # A slight slope spreads the bands of a factor that is flat, for the sake of two-way tables.
    values = np.column_stack([effects, 0.05 * np.cumsum(sizes)])
    runs = best_runs(values, np.tile(weights, (2, 1)).T, most, 0.0, sizes, SMALLEST_BAND)
    return factor.merged(runs[items])


def coarsened(factor: Factor, effects: Array, cost: float, must_cut: Mask | None) -> Factor:
    """With the bands pooled whose effects differ too little, or that are too many."""
    weights, sizes = (factor.by_band(own)[:-1] for own in (factor.weights, factor.sizes))
    order = np.arange(len(sizes)) if factor.is_ordered else np.argsort(effects[:-1], kind="stable")
    arguments = effects[order], weights[order], factor.most_bands, cost, sizes[order], 0.0
    return factor.merged(best_runs(*arguments, must_cut)[np.argsort(order)])
