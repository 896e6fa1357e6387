"""The only module that calls LightGBM. ``tests/test_booster.py`` pins what it relies on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import lightgbm as lgb
import numpy as np

from cgbm_lgb.arrays import Array, Float32Array
from cgbm_lgb.schema import Schema
from cgbm_lgb.settings import Plan
from cgbm_lgb.trees import Tree, model_text, parse_trees

Booster = lgb.Booster


class Bins:
    """Some rows' features, binned. Parameters with the same features and binning share them."""

    def __init__(
        self,
        matrix: Array,
        schema: Schema,
        plans: Mapping[str, Plan],
        like: Bins | None = None,
    ) -> None:
        self.schema = schema
        #: The raw features, which take eight times the memory, if a plan needs them.
        self.matrix = np.asfortranarray(
            matrix if any(p.sets_leaves for p in plans.values()) else []
        )
        self.datasets: dict[str, lgb.Dataset] = {}
        built: dict[str, lgb.Dataset] = {}
        for name, plan in plans.items():
            if plan.rounds == 0 or (like is not None and name not in like.datasets):
                continue
            key = repr((plan.features, plan.binning))
            if key not in built:
                reference = None if like is None else like.datasets[name]
                built[key] = _dataset(matrix, schema, plan, reference)
            # LightGBM cannot start a booster on features that are all constant.
            if any(built[key].feature_num_bin(i) > 1 for i in range(len(plan.features))):
                self.datasets[name] = built[key]


def _dataset(matrix: Array, schema: Schema, plan: Plan, like: lgb.Dataset | None) -> lgb.Dataset:
    kinds = [schema.features[position].kind for position in plan.features]
    return lgb.Dataset(
        matrix if len(kinds) == matrix.shape[1] else matrix[:, plan.features],
        reference=like,
        categorical_feature=[i for i, kind in enumerate(kinds) if kind == "categorical"],
        params={
            **plan.binning,
            # The filter would apply one parameter's min_data_in_leaf to all of them.
            "feature_pre_filter": False,
            "num_threads": plan.trees["num_threads"],
            "verbosity": -1,
        },
    ).construct()


class Learner:
    """One parameter's live booster, which grows one tree at a time.

    ``parts`` are the training rows and then any validation rows, each with the scores that it
    starts from. Make all learners on some bins before any of them grows a tree: changing a
    Dataset during training hands its boosters uninitialised memory.
    """

    def __init__(self, name: str, plan: Plan, parts: Sequence[tuple[Bins, Array]]) -> None:
        self._features = np.array(plan.features)
        self._schema = parts[0][0].schema
        # A booster copies init_score, so the next parameter can put its own on the same Dataset.
        train, *validation = (bins.datasets[name].set_init_score(start) for bins, start in parts)
        settings = {**plan.trees, "objective": "none", "metric": "none", "verbosity": -1}
        self._booster = lgb.Booster(settings, train)
        for dataset in validation:
            self._booster.add_valid(dataset, "validation")
        self._grew: list[bool] = []
        self._own_leaves: dict[int, Array] = {}

    def grow(self, gradient: Float32Array, curvature: Float32Array) -> bool:
        """Run one round, and tell whether it found a split. If not, a later round still may."""
        self._grew.append(not self._booster.update(fobj=lambda *_: (gradient, curvature)))
        return self._grew[-1]

    def scores(self) -> list[Array]:
        """The start plus all trees, for each part. The next round overwrites these arrays."""
        scores = []

        def keep(values: Any, _: lgb.Dataset) -> list[tuple[str, float, bool]]:
            scores.append(values)
            return []

        self._booster.eval_train(keep)
        self._booster.eval_valid(keep)
        return scores

    def newest_tree(self) -> Tree:
        text = self._booster.model_to_string(start_iteration=self._booster.num_trees() - 1)
        return self._in_schema(parse_trees(text)[0])

    def set_newest_leaves(self, values: Array) -> None:
        """Replace that tree's leaves. LightGBM would not update ``scores``, so it is not told."""
        self._own_leaves[sum(self._grew) - 1] = values

    def trees(self, rounds: int) -> list[Tree]:
        """The trees of the first rounds."""
        grown = parse_trees(self._booster.model_to_string())[: sum(self._grew[:rounds])]
        return [
            replace(self._in_schema(tree), leaf_value=self._own_leaves.get(number, tree.leaf_value))
            for number, tree in enumerate(grown)
        ]

    def _in_schema(self, tree: Tree) -> Tree:
        renumbered = replace(tree, split_feature=self._features[tree.split_feature])
        return renumbered.with_missing_to_larger_child(self._schema.features)


def to_booster(trees: Sequence[Tree], schema: Schema) -> Booster:
    return lgb.Booster(model_str=model_text(trees, schema.safe_names))
