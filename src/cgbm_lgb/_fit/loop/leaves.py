"""Filling a tree's leaves from all rows, when its splits come from a sample of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cgbm_lgb._fit.byte_bins import ByteBins
from cgbm_lgb._fit.config import ParameterConfig
from cgbm_lgb._model.scoring import replay_order
from cgbm_lgb._model.trees import CATEGORICAL, DEFAULT_LEFT, Tree
from cgbm_lgb._utils.arrays import Array, IntArray


def place_rows(tree: Tree, table: ByteBins) -> tuple[IntArray, list[int]]:
    """Each row's place, and which of the tree's leaves each place stands for."""
    from cgbm_lgb._fit.loop import leaf_kernels

    parents, leaves = replay_order(tree)
    places: IntArray = np.empty(table.values.shape[1], "uint8" if len(leaves) <= 256 else "uint32")
    leaf_kernels.place_rows(table.values, *_plan(tree, parents, table), places)
    return places, leaves


def _plan(tree: Tree, parents: list[int], bins: ByteBins) -> tuple[IntArray, IntArray, IntArray]:
    """The sources of a tree's planes, their tables, and its splits, for ``kernels.find_leaves``.

    A number's bytes are a plane as they are. Adding 1 wraps a missing value round to the left.
    """
    planes: dict[tuple[int, bool, int], int] = {}
    tables = np.full((len(parents), bins.width), 255, np.uint8)
    splits, bits = [], dict.fromkeys(tree.split_feature.tolist(), 0)
    nodes = zip(tree.split_feature.tolist(), tree.decision_type.tolist(), parents, strict=True)
    for node, (feature, decision, parent) in enumerate(nodes):
        if decision & CATEGORICAL:
            number, bit = divmod(bits[feature], 8)
            bits[feature] += 1
            plane = planes.setdefault((feature, True, number), len(planes))
            left = tree.left_levels(node)[: bins.width - 1]
            tables[plane, : len(left)] -= left.view(np.uint8) << bit
            splits.append([plane, 1 << bit, 0, parent])
        else:
            shift = int(decision & DEFAULT_LEFT > 0)
            plane = planes.setdefault((feature, False, shift), len(planes))
            cut = bins.edges[feature].searchsorted(tree.threshold[node]) + shift
            splits.append([plane, 255, cut, parent])
    return np.array([*planes], np.int64), tables, np.array(splits, np.int64)


def with_sums(tree: Tree, leaf_sums: Array, config: ParameterConfig) -> Tree:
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

    Where all rows contradict the sample, that value is the parent's own step.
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
