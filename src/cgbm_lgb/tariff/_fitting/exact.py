"""A model of one-way and two-way terms, as the tables that give its very prices."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature, translate_codes
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.tables import Table
from cgbm_lgb._model.terms import Term, Trees
from cgbm_lgb._model.trees import ZERO, ZERO_IS_MISSING, Tree
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import collected, listing
from cgbm_lgb.tariff._axes import Axis, Bands, Groups
from cgbm_lgb.tariff._fitting.policies import as_column
from cgbm_lgb.tariff._fitting.quantity import Quantity
from cgbm_lgb.tariff._fitting.reference import Reference
from cgbm_lgb.tariff._table import RatingTable
from cgbm_lgb.tariff._tariff import Tariff

_ADVICE = (
    "Give policies, as in tariff(X=policies), for a banded tariff that is fitted to its prices."
)
_MOST_CELLS = 2_000_000
#: The tables are compared with the model on this many made-up policies.
_TRIAL_ROWS = 1000


@dataclass(frozen=True)
class Piece:
    """The part of a model that depends on one set of features."""

    model: Model
    term: Term
    #: By position in the model's schema, the thresholds of a number.
    cuts: Mapping[int, Sequence[float]]
    #: Its mean over the training rows.
    mean: float


def exact_tariff(quantity: Quantity, reference: Reference) -> Tariff:
    features = {own.label: own for own in quantity.features if own.held is None}
    pieces: dict[tuple[Label, ...], list[Piece]] = {(label,): [] for label in features}
    for model, name in quantity.sources:
        if (link := model.family.links[name].name) != "log":
            raise ValueError(f"An exact tariff needs a log link. {name!r} has {link}. {_ADVICE}")
        for labels, piece in _pieces(model, name, features.keys()):
            pieces.setdefault(labels, []).append(piece)
    pieces.pop((), None)
    tables = [_table([features[k] for k in key], own, reference) for key, own in pieces.items()]
    tariff = quantity.tariff(1.0, tables, quantity.offsets)
    return replace(tariff, base=_base(quantity, tariff, features))


def _pieces(
    model: Model, name: str, rated: Collection[Label]
) -> Iterator[tuple[tuple[Label, ...], Piece]]:
    """Each piece, after those of its features that are ``rated`` by and not held."""

    free = {k for k, label in enumerate(model.schema.labels) if label in rated}

    def key(positions: Collection[int]) -> tuple[Label, ...]:
        used = {model.schema.labels[position] for position in positions}
        return tuple(label for label in rated if label in used)

    trees: dict[frozenset[int], list[Tree]] = defaultdict(list)
    cuts: dict[frozenset[int], list[tuple[int, float]]] = defaultdict(list)
    means: dict[frozenset[int], float] = defaultdict(float)
    for term in model.terms.by_parameter[name]:
        if isinstance(term, Table):
            edges = {a.feature: a.edges.tolist() for a in term.axes if a.edges is not None}
            mean = np.average(term.values, weights=term.counts)
            yield key(term.features), Piece(model, term, edges, float(mean))
            continue
        for tree in term.as_trees():
            # Branches of one tree can have different pairs, so each leaf goes by its own path.
            for positions, (leaves, nodes) in _paths(tree, free).items():
                if len(positions) > 2:
                    raise ValueError(
                        "An exact tariff needs trees with one feature each, or a pair, but one "
                        f"for {name!r} has {listing(key(positions))}. {_ADVICE} Or fit with "
                        "interactions=."
                    )
                values = np.zeros_like(tree.leaf_value)
                values[leaves] = tree.leaf_value[leaves]
                trees[positions].append(replace(tree, leaf_value=values))
                means[positions] += float(values @ tree.leaf_count / max(tree.leaf_count.sum(), 1))
                for node in nodes:
                    zero = [-ZERO, ZERO] if tree.decision_type[node] & ZERO_IS_MISSING else []
                    found = [tree.threshold[node], *zero]
                    cuts[positions] += [(tree.split_feature[node], cut) for cut in found]
    for positions, own in trees.items():
        edges = {
            position: _tidy({cut for at, cut in cuts[positions] if at == position}, feature)
            for position in positions
            if (feature := model.schema.features[position]).kind == "numeric"
        }
        yield key(positions), Piece(model, Trees(own), edges, means[positions])


def _paths(tree: Tree, free: Collection[int]) -> dict[frozenset[int], tuple[list[int], set[int]]]:
    """For each set of free features on the way to some leaves: those, and the splits passed."""
    found: dict[frozenset[int], tuple[list[int], set[int]]] = defaultdict(lambda: ([], set()))
    above: dict[int, frozenset[int]] = {0: frozenset()}
    parents = {}
    # A split always comes after its parent. A leaf has a negative number.
    for node, feature in enumerate(tree.split_feature.tolist()):
        # A third feature is enough to refuse the tree.
        counts = feature in free and len(above[node]) < 3
        passed = above[node] | {feature} if counts else above[node]
        for child in (int(tree.left_child[node]), int(tree.right_child[node])):
            above[child], parents[child] = passed, node
    for leaf in range(len(tree.leaf_value)):
        (leaves, nodes), node = found[above[~leaf]], ~leaf
        leaves.append(leaf)
        while node and (node := parents[node]) not in nodes:
            nodes.add(node)
    return found


def _tidy(thresholds: set[float], feature: Feature) -> list[float]:
    """LightGBM puts a threshold just above the midpoint of two values, and 1e-35 around 0."""
    lowest, edges = feature.span[0] if feature.span else -1.0, []
    for cut in (float(own) for own in thresholds if abs(own) < 1e300):
        if abs(cut) > 2 * ZERO:
            short = float(f"{cut:.12g}")
            edges.append(short if 0 <= cut - short <= 4 * math.ulp(cut) else cut)
        elif cut >= 0:
            edges.append(0.0)
        elif lowest < 0:
            edges.append(-float(f"1e{math.floor(math.log10(min(-lowest, 1e3))) - 9}"))
    return edges


def _table(
    features: Sequence[Feature], pieces: Sequence[Piece], reference: Reference
) -> RatingTable:
    axes: list[Axis] = []
    for feature in features:
        cuts = (p.cuts.get(p.model.schema.position(feature.label), ()) for p in pieces)
        edges = sorted({cut for own in cuts for cut in own})
        numeric = feature.kind == "numeric"
        axes.append(
            Bands(feature.label, edges, feature.had_missing) if numeric else Groups.of(feature)
        )
    if (size := math.prod(map(len, axes))) > _MOST_CELLS:
        labels = listing([feature.label for feature in features])
        raise ValueError(f"The exact table of {labels} would have {size:,} cells. {_ADVICE}")
    grid = [own.ravel() for own in np.meshgrid(*map(_examples, axes), indexing="ij")]
    logs = np.zeros(size)
    for piece in pieces:
        logs += piece.term.predict(_matrix(piece.model, features, grid)) - piece.mean
    logs = logs.reshape([len(axis) for axis in axes])
    if (cell := reference.cell(axes)) is not None:
        logs -= logs[cell]
    return RatingTable(axes, np.exp(logs), indicated=np.exp(logs))


def _examples(axis: Axis) -> Array:
    """A number or a code in each row."""
    if isinstance(axis, Groups):
        return np.append(np.arange(len(axis) - 1.0), np.nan)
    top = max(axis.edges, default=0.0)
    return np.array([*axis.edges, top + abs(top) + 1, np.nan])


def _matrix(model: Model, features: Sequence[Feature], grid: Sequence[Array]) -> Array:
    """Those values as one model reads them. It may know fewer levels than the estimator does."""
    held = [own.held or 0.0 for own in model.schema.features]
    matrix = np.tile(held, (len(grid[0]), 1))
    for feature, values in zip(features, grid, strict=True):
        position = model.schema.position(feature.label)
        own = model.schema.features[position]
        if (own.kind == "numeric") != (feature.kind == "numeric"):
            raise ValueError(
                f"{own.label!r} is a number in one model and levels in another. {_ADVICE}"
            )
        if own.levels != feature.levels:
            codes = pd.Index(own.levels).get_indexer(feature.levels)
            values = translate_codes(values, np.where(codes < 0, np.nan, codes))
        matrix[:, position] = values
    return matrix


def _base(quantity: Quantity, tariff: Tariff, features: Mapping[Label, Feature]) -> float:
    """The one ratio of the model to the product of the tables. A sum of perils has none."""
    rng, model = np.random.default_rng(0), quantity.estimator.model_
    columns = [*model.schema.columns, *model.roles.labels, *quantity.offsets, *quantity.covers]
    trial = {label: rng.uniform(0.5, 1.5, _TRIAL_ROWS) for label in columns}
    for axis in (table.axes[0] for table in tariff.rating_tables if len(table.axes) == 1):
        sides = (a for t in tariff.rating_tables for a in t.axes if a.column == axis.column)
        values = rng.choice(np.concatenate([*map(_examples, sides)]), _TRIAL_ROWS)
        trial[axis.column] = as_column(features[axis.column], values)
    frame = pd.DataFrame(trial)
    with collected():
        ratios = quantity.per_unit(frame) / replace(tariff, exposure=None).predict(frame)
    if not (np.isfinite(ratios).all() and np.allclose(ratios, ratios[0], rtol=1e-9, atol=0)):
        raise ValueError(
            f"This model's {quantity.name} is no product of its terms, so it has no exact tables. "
            f"{_ADVICE} Or name one parameter."
        )
    return float(np.median(ratios))
