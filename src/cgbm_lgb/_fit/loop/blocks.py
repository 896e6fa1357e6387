"""Growing a large table's trees with less work: splits from a block of rows, leaves from all.

Which split is best shows in a part of the rows, and a slightly worse one costs little, since later
trees make up for it. Noise in the leaves would stay in the model. So the rows are dealt into
blocks, LightGBM grows each round's tree on the next block, and all rows then set its leaves.
Some rounds use all rows for their splits too, as ``row_choice`` explains.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit.bins import Bins
from cgbm_lgb._fit.byte_bins import ByteBins
from cgbm_lgb._fit.config import FitConfig, ParameterConfig
from cgbm_lgb._fit.loop.parameter_booster import Derivatives, GrownTrees, ParameterBooster
from cgbm_lgb._fit.loop.row_choice import RowChoice
from cgbm_lgb._fit.loop.updates import gradient_size
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._model.scoring import replay_order
from cgbm_lgb._model.trees import CATEGORICAL, DEFAULT_LEFT, Tree
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray
from cgbm_lgb.distributions._links import IDENTITY

#: A block has at least this many rows, and this many units of information about the parameter.
#: In smaller ones, splits on noise take the place of real ones.
LEAST_ROWS, LEAST_INFORMATION = 100_000, 40_000
#: It also has this many rows for each level of a factor, or the levels would be grouped by chance.
ROWS_PER_LEVEL = 4000
#: Fewer blocks save too little, and with more the leaves take most of the time anyway.
FEWEST, MOST = 3, 16
#: How far the weight of a factor moves: after a tree that has split on it, and after any other.
_REVISION, _RECOVERY = 0.4, 0.02
#: The settings that count rows, with LightGBM's defaults.
_COUNTED_IN_ROWS = {
    "min_data_in_leaf": 20,
    "min_data_per_group": 100,
    "lambda_l2": 0,
    "cat_l2": 10,
    "cat_smooth": 10,
}


def with_own_bins(config: FitConfig, schema: Schema, rows: Observations) -> FitConfig:
    """Ask for the bins that blocks need, unless the table has too few rows or too few claims."""
    has_rows = any(
        own.allows_blocks and own.max_rounds and len(rows) >= FEWEST * _least_rows(own, schema)
        for own in config.parameters.values()
    )
    has_claims = np.count_nonzero(rows.y) >= FEWEST * LEAST_INFORMATION
    return replace(config, own_bins=bool(has_rows and has_claims))


def _least_rows(config: ParameterConfig, schema: Schema) -> int:
    factors = _factors(config, schema)
    return max([LEAST_ROWS, *(ROWS_PER_LEVEL * len(schema.features[k].levels) for k in factors)])


def _factors(config: ParameterConfig, schema: Schema) -> list[int]:
    return [k for k in config.features if schema.features[k].kind == "categorical"]


def block_count(config: ParameterConfig, bins: Bins, objective: Objective, name: str) -> int:
    """Into how many blocks the training rows are dealt for a parameter's splits. 1 is all rows."""
    if not config.allows_blocks or bins.bytes is None:
        return 1
    gradient, hessian = objective.gradient_and_hessian(name, "expected")
    # A row's information is the inverse variance of its Newton step. For a location, which has a
    # unit, it is 1 unless the weights are uneven.
    size = gradient_size(hessian if objective.family.links[name] is IDENTITY else gradient)
    rows_needed = max(_least_rows(config, bins.schema), LEAST_INFORMATION * size**2)
    count = min(int(len(gradient) / rows_needed), MOST)
    return count if count >= FEWEST else 1


class BlockBooster:
    """As ``ParameterBooster``, with one of those for the splits of each block, and of all rows."""

    def __init__(
        self,
        name: str,
        config: ParameterConfig,
        splits: Sequence[tuple[Bins, Array]],
        earlier: GrownTrees = ((), ()),
        feature_weights: Array | None = None,
    ) -> None:
        self._config = config
        self._bytes = [bins.bytes for bins, _ in splits if bins.bytes is not None]
        self._scores = [scores.copy() for _, scores in splits]
        self._grew, self._trees = list(earlier[0]), list(earlier[1])
        schema = splits[0][0].schema
        self._factors, self._trust = _factors(config, schema), np.ones(len(schema.features))
        self._choice = RowChoice(config.n_blocks)
        self._on_all_rows = ParameterBooster(
            name, config, splits[:1], feature_weights=feature_weights
        )
        self._blocks = []
        for number, (rows, bins) in enumerate(splits[0][0].blocks(config.n_blocks)):
            own, start = (
                _for_one_block(config).reseeded(10_007 * number),
                [(bins, np.zeros(len(rows)))],
            )
            booster = ParameterBooster(name, own, start, feature_weights=feature_weights)
            self._blocks.append((rows, booster))

    def grow(self, derivatives: Derivatives | None) -> bool:
        """Run one round, and tell whether it found a split."""
        assert derivatives is not None
        grow = self._grow_on_all_rows if self._choice.all_rows else self._grow_on_block
        self._grew.append(grow(*derivatives))
        return self._grew[-1]

    def _grow_on_all_rows(self, gradient: Float32Array, hessian: Float32Array) -> bool:
        if grew := self._on_all_rows.grow((gradient, hessian)):
            self._add_with_leaves_from_all_rows(
                self._on_all_rows.newest_tree(), (gradient, hessian)
            )
            self._choice.after_all_rows(self._trees[-1], gradient_size(gradient))
        return grew

    def _grow_on_block(self, gradient: Float32Array, hessian: Float32Array) -> bool:
        rows, booster = self._blocks[len(self._grew) % len(self._blocks)]
        if self._factors:
            booster.reweight(self._trust)
        if grew := booster.grow((gradient.take(rows), hessian.take(rows))):
            self._add_with_leaves_from_all_rows(tree := booster.newest_tree(), (gradient, hessian))
            self._revise_trust(tree, self._trees[-1])
            self._choice.after_block(tree, self._trees[-1])
        return grew

    def scores(self) -> list[Array]:
        return self._scores

    def trees(self, rounds: int) -> list[Tree]:
        return self._trees[: sum(self._grew[:rounds])]

    def grown(self) -> GrownTrees:
        return [*self._grew], [*self._trees]

    def _revise_trust(self, on_block: Tree, on_all: Tree) -> None:
        """Weight each factor's gain by the share of it that all rows have lately borne out.

        Levels can be grouped in so many ways that, in a block, their noise beats real effects.
        """
        claimed, real = (
            np.bincount(own.split_feature, own.split_gain, len(self._trust))
            for own in (on_block, on_all)
        )
        for k in self._factors:
            if claimed[k] > 0:
                share = min(real[k] / (len(self._blocks) * claimed[k]), 1)
                self._trust[k] += _REVISION * (share - self._trust[k])
            else:
                self._trust[k] += _RECOVERY * (1 - self._trust[k])

    def _add_with_leaves_from_all_rows(self, tree: Tree, derivatives: Derivatives) -> None:
        from cgbm_lgb._fit.loop import leaf_kernels

        parents, order = replay_order(tree)
        plan = _plan(tree, parents, self._bytes[0])
        kind = np.uint8 if len(order) <= 256 else np.uint32
        leaves = [np.empty(len(own), kind) for own in self._scores]
        for own, found in zip(self._bytes, leaves, strict=True):
            leaf_kernels.place_rows(own.values, *plan, found)
        sums = leaf_kernels.sum_by_leaf(leaves[0], len(order), *derivatives).sum(axis=0)
        self._trees.append(_with_sums(tree, sums[np.argsort(order), :3], self._config))
        for found, scores in zip(leaves, self._scores, strict=True):
            leaf_kernels.add_steps(found, self._trees[-1].leaf_value[order], scores)


def _for_one_block(config: ParameterConfig) -> ParameterConfig:
    """With its share of each limit, so that a small segment can still get a leaf of its own."""
    trees = dict(config.trees)
    for name, default in _COUNTED_IN_ROWS.items():
        share = trees.get(name, default) / config.n_blocks
        trees[name] = ceil(share) if name.startswith("min_data") else share
    return replace(config, trees=trees)


def _plan(tree: Tree, parents: list[int], bins: ByteBins) -> tuple[IntArray, IntArray, IntArray]:
    """The sources of a tree's planes, their tables, and its splits, as ``scoring`` explains them.

    A number's bytes are a plane as they are. Adding 1 wraps a missing value round to the left.
    """
    planes: dict[tuple[int, bool, int], int] = {}
    tables = np.full((len(parents), 256), 255, np.uint8)
    splits, bits = [], dict.fromkeys(tree.split_feature.tolist(), 0)
    nodes = zip(tree.split_feature.tolist(), tree.decision_type.tolist(), parents, strict=True)
    for node, (feature, decision, parent) in enumerate(nodes):
        if decision & CATEGORICAL:
            number, bit = divmod(bits[feature], 8)
            bits[feature] += 1
            plane = planes.setdefault((feature, True, number), len(planes))
            left = tree.left_levels(node)[:255]
            tables[plane, : len(left)] -= left.view(np.uint8) << bit
            splits.append([plane, 1 << bit, 0, parent])
        else:
            shift = int(decision & DEFAULT_LEFT > 0)
            plane = planes.setdefault((feature, False, shift), len(planes))
            cut = bins.edges[feature].searchsorted(tree.threshold[node]) + shift
            splits.append([plane, 255, cut, parent])
    return np.array([*planes], np.int64), tables, np.array(splits, np.int64)


def _with_sums(tree: Tree, leaf_sums: Array, config: ParameterConfig) -> Tree:
    """The tree as LightGBM would fill it from each leaf's gradient, Hessian and number of rows."""
    n, left, right = len(tree.threshold), tree.left_child, tree.right_child
    # A child's number is its index here, as in ``Tree.rows``.
    sums = np.vstack([np.zeros((n, 3)), leaf_sums[::-1]])
    for node in reversed(range(n)):
        sums[node] = sums[left[node]] + sums[right[node]]
    gradient, hessian, rows = sums.T
    curvature = hessian + config.trees.get("lambda_l2", 0.0) + 1e-15
    cap = config.trees["max_delta_step"]
    steps = (-gradient / curvature).clip(*(-cap, cap) if cap > 0 else (None, None))
    if any((signs := config.monotone_signs).values()):
        _keep_monotone(tree, steps, [signs[k] for k in tree.split_feature.tolist()])
    gains = -steps * (2 * gradient + curvature * steps)
    values = config.trees["learning_rate"] * steps
    return replace(
        tree,
        split_gain=(gains[left] + gains[right] - gains[:n]).clip(0),
        leaf_value=values[: n - 1 : -1].copy(),
        leaf_weight=leaf_sums[:, 1].copy(),
        leaf_count=leaf_sums[:, 2].astype(np.int64),
        internal_value=values[:n],
        internal_weight=hessian[:n].copy(),
        internal_count=rows[:n].astype(np.int64),
    )


def _keep_monotone(tree: Tree, steps: Array, signs: Sequence[int]) -> None:
    """LightGBM's basic rule: one value parts all steps on a split's two sides.

    Where all rows contradict the block, that value is the parent's own step.
    """
    bounds = np.tile([-np.inf, np.inf], (len(steps), 1))
    for node, sign in enumerate(signs):
        children = [tree.left_child[node], tree.right_child[node]][:: sign or 1]
        bounds[children] = bounds[node]
        lower, upper = steps[children] = steps[children].clip(*bounds[node])
        if sign:
            middle = (lower + upper) / 2 if lower <= upper else steps[node]
            bounds[children[0], 1] = bounds[children[1], 0] = middle
            steps[children] = min(lower, middle), max(upper, middle)
