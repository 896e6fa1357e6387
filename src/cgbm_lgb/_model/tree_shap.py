"""SHAP values of a sum of trees, with the results of LightGBM's ``pred_contrib``.

A leaf with the value ``v`` puts one *condition* on each feature along its path. Let ``z`` be the
share of the training rows that met it, and ``o`` be 1 if a row meets it and else 0. Then the leaf
gives feature ``i`` the Shapley value

    v (o_i - z_i) * integral over t from 0 to 1 of product over j != i of (z_j + t (o_j - z_j)).

That polynomial has so low a degree that a few Gauss-Legendre nodes integrate it exactly, and rows
differ only in ``o``, so a block of them is treated without a branch.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from cgbm_lgb._model.masks import Masks
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array, IntArray

#: Rows explained together. Their numbers stay in the processor's nearest caches.
_BLOCK = 2048
#: A leaf takes memory in proportion to its depth, and time in proportion to the square of it.
_DEEPEST = 200


class _Condition(NamedTuple):
    share: float
    #: For each split on the path: its number through all trees, and 1 if the path turns right.
    turns: tuple[tuple[int, int], ...]


def contributions(trees: Sequence[Tree], matrix: Array, n_jobs: int | None) -> tuple[Array, float]:
    """An array of shape (features, rows), and the trees' mean over the training rows."""
    out = np.zeros(matrix.shape[::-1])
    if not trees:
        return out, 0.0
    from cgbm_lgb._model import kernels

    values, paths = zip(*_leaves(trees), strict=True)
    conditions = [condition for path in paths for condition in path.values()]
    masks = Masks(trees)
    turns = np.array([turn for condition in conditions for turn in condition.turns])
    turns[:, 0] = masks.of_split[turns[:, 0]]
    tables = (
        np.cumsum([0, *map(len, paths)]),
        np.array(values),
        np.cumsum([0, *(len(condition.turns) for condition in conditions)]),
        np.array([feature for path in paths for feature in path]),
        np.array([condition.share for condition in conditions]),
        turns,
        _gauss_legendre(-(-max(map(len, paths)) // 2)),
    )

    def explain(rows: slice, own: IntArray, _: Array) -> None:
        found = np.zeros(out[:, rows].shape)
        kernels.add_contributions(own, *tables, found)
        out[:, rows] = found

    masks.for_each_block(matrix, _BLOCK, n_jobs, explain)
    reach = [prod(condition.share for condition in path.values()) for path in paths]
    return out, float(np.dot(values, reach))


def _leaves(trees: Sequence[Tree]) -> Iterator[tuple[float, dict[int, _Condition]]]:
    """Each leaf's value, and its conditions by feature."""
    first = 0
    for tree in trees:
        rows, values = tree.rows(), tree.leaf_value.tolist()
        children = list(zip(tree.left_child.tolist(), tree.right_child.tolist(), strict=True))
        paths: dict[int, dict[int, _Condition]] = {0: {}}
        for node, feature in enumerate(tree.split_feature.tolist()):
            above = paths.pop(node)
            if sum(len(condition.turns) for condition in above.values()) >= _DEEPEST:
                raise ValueError(f"SHAP values need trees with a max_depth of at most {_DEEPEST}.")
            share, turns = above.get(feature, (1.0, ()))
            for right, child in enumerate(children[node]):
                narrower = share * rows[child] / max(rows[node], 1)
                path = above | {feature: _Condition(narrower, (*turns, (first + node, right)))}
                if child >= 0:
                    paths[child] = path
                else:
                    yield values[~child], path
        first += len(children)


def _gauss_legendre(most: int) -> Array:
    """The nodes and the weights on [0, 1] of the rules with up to that many nodes."""
    rules = np.zeros((most, 2, most))
    for size, rule in enumerate(rules, start=1):
        nodes, weights = np.polynomial.legendre.leggauss(size)
        rule[:, :size] = (nodes + 1) / 2, weights / 2
    return rules
