"""One parameter's LightGBM Booster. Its tests pin what this relies on in LightGBM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import lightgbm as lgb
import numpy as np

from cgbm_lgb._fit.bins import Bins, padded
from cgbm_lgb._fit.config import ParameterConfig
from cgbm_lgb._fit.rare_values import ValueCounts
from cgbm_lgb._model import lightgbm_format
from cgbm_lgb._model.trees import CATEGORICAL, MISSING, NAN_IS_MISSING, Tree
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Float32Array

#: Each row's gradient, and its Hessian or what the update rule takes in its place.
Derivatives = tuple[Float32Array, Float32Array]
#: Whether each round so far grew a tree, and those trees.
GrownTrees = tuple[Sequence[bool], Sequence[Tree]]

_RESET_SEEDS = ("bagging_seed", "extra_seed")


def silence_thread() -> None:
    """For a new thread that grows trees on samples. LightGBM keeps a verbosity for each thread."""
    lgb.Dataset(np.zeros((1, 1)), params={"verbosity": -1, "num_threads": 1}).construct()


class _BoosterInTraining(lgb.Booster):
    """A booster in training. Callbacks get to see it, and must not take it for the model."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "A Booster in training lacks the intercept, and knows no names or levels. "
            "Predict with the result of train, or export that with to_lightgbm."
        )

    predict = save_model = model_to_string = dump_model = _refuse

    def reset_parameter(self, params: dict[str, Any]) -> lgb.Booster:
        """Any reset seeds GOSS and extra_trees anew, so each round would draw the same."""
        if self.params["objective"] == "none" and (done := self.current_iteration()):
            given = [self.params.get(name, 0) % 2**32 for name in ("seed", *_RESET_SEEDS)]
            seeds = np.random.default_rng([done, *given]).integers(2**30, size=len(_RESET_SEEDS))
            params = dict(zip(_RESET_SEEDS, seeds.tolist(), strict=True)) | params
        return super().reset_parameter(params)

    def text(self, first_tree: int = 0) -> str:
        return lgb.Booster.model_to_string(self, start_iteration=first_tree)


class ParameterBooster:
    """One parameter's live booster, which grows one tree at a time.

    ``splits`` are the training rows and then any validation rows, each with the scores that it
    starts from. Make all boosters on some bins before any of them grows a tree: changing a
    Dataset during training hands its boosters uninitialised memory. ``feature_weights`` has a
    factor on the gain of each feature in the schema.
    """

    def __init__(
        self,
        name: str,
        config: ParameterConfig,
        splits: Sequence[tuple[Bins, Array]],
        earlier: GrownTrees = ((), ()),
        feature_weights: Array | None = None,
    ) -> None:
        share, n_rows = config.trees.get("bagging_fraction", 1), len(splits[0][1])
        if config.trees.get("bagging_freq") and share * n_rows < 1:
            raise ValueError(f"subsample={share} draws less than one of {n_rows:,} rows.")
        self._features = np.array(config.features)
        self._bins, self._config = splits[0][0], config
        # A booster copies init_score, so the next parameter can put its own on the same Dataset.
        train, *validation = (b.datasets[name].set_init_score(padded(at)) for b, at in splits)
        self._sizes = [len(at) for _, at in splits]
        settings = {"objective": "none", "metric": "none", **config.trees, "verbosity": -1}
        self._first_weights = self._feature_weights = feature_weights
        if feature_weights is not None:
            settings |= self._weight_setting(feature_weights)
        self._turns: list[list[float]] = []
        if member := workers.member():
            settings |= {"tree_learner": "data", "num_machines": member.n_workers}
            # LightGBM's workers crash on interaction constraints, so there the groups take turns.
            weights = np.array(settings.get("feature_contri") or np.ones(len(self._features)))
            self._turns = [
                np.where(np.isin(np.arange(len(weights)), group), weights, 0).tolist()
                for group in settings.pop("interaction_constraints", ())
            ]
        self.lightgbm = _BoosterInTraining(settings, train)
        for dataset in validation:
            self.lightgbm.add_valid(dataset, "validation")
        self._grew, self._earlier = list(earlier[0]), list(earlier[1])
        self._own_leaves: dict[int, Array] = {}

    def grow(self, derivatives: Derivatives | None) -> bool:
        """Run one round, and tell whether it found a split. If not, a later round still may.

        Without derivatives, LightGBM takes those of the objective in its settings.
        """
        if self._turns:
            turn = self._turns[len(self._grew) % len(self._turns)]
            self.lightgbm.reset_parameter({"feature_contri": turn})
        objective: Any = derivatives and (lambda *_: map(padded, derivatives))
        self._grew.append(not self.lightgbm.update(fobj=objective))
        return self._grew[-1]

    def reweight(self, factors: Array) -> None:
        """From now on, the feature weights are those of the start times these."""
        weights = factors * (1 if self._first_weights is None else self._first_weights)
        self.lightgbm.reset_parameter(self._weight_setting(weights))
        self._feature_weights = weights

    def rewind(self, rounds: int) -> None:
        """Take back the later rounds. A rollback for one without a tree would remove another's."""
        if self._own_leaves:
            raise ValueError("With update='line_search', a callback cannot go back in rounds.")
        for _ in range(sum(self._grew[rounds:])):
            self.lightgbm.rollback_one_iter()
        del self._grew[rounds:]

    def scores(self) -> list[Array]:
        """The start plus all trees, for each split. The next round overwrites these arrays.

        LightGBM's own objectives give them on the natural scale.
        """
        scores = []

        def keep(values: Any, _: lgb.Dataset) -> list[tuple[str, float, bool]]:
            scores.append(values)
            return []

        self.lightgbm.eval_train(keep)
        self.lightgbm.eval_valid(keep)
        return [own[:size] for own, size in zip(scores, self._sizes, strict=True)]

    def newest_tree(self) -> Tree:
        text = self.lightgbm.text(self.lightgbm.num_trees() - 1)
        return self._in_schema(lightgbm_format.parse_trees(text)[0])

    def set_newest_leaves(self, values: Array) -> None:
        """Replace that tree's leaves. LightGBM would not update ``scores``, so it is not told."""
        self._own_leaves[sum(self._grew) - 1] = values

    def trees(self, rounds: int) -> list[Tree]:
        """The trees of the first rounds."""
        count = sum(self._grew[:rounds])
        grown = lightgbm_format.parse_trees(self.lightgbm.text())
        own = grown[: max(count - len(self._earlier), 0)]
        trees = [*self._earlier[:count], *map(self._in_schema, own)]
        for number in filter(count.__gt__, self._own_leaves):
            trees[number] = replace(trees[number], leaf_value=self._own_leaves[number])
        return trees

    def grown(self, rounds: int | None = None) -> GrownTrees:
        """The first rounds, or all of them, for another booster to go on from."""
        grew = self._grew[:rounds]
        return grew, self.trees(len(grew))

    def _weight_setting(self, weights: Array) -> dict[str, list[float]]:
        given = self._config.trees.get("feature_contri", 1.0)
        return {"feature_contri": (weights[self._features] * given).tolist()}

    def _in_schema(self, tree: Tree) -> Tree:
        recoded = tree.recoded(self._features, self._bins.codes)
        if self._bins.bytes:
            recoded = self._bins.bytes.in_units(recoded)
        if self._feature_weights is not None:
            # Importance is about the gain itself.
            gain = recoded.split_gain / self._feature_weights[recoded.split_feature]
            recoded = replace(recoded, split_gain=gain)
        rare = dict(self._rare_values)
        if self._bins.counts and self._config.binning.get("use_missing", True):
            # A split has no rule for NaN if LightGBM's sample of the rows held none.
            without_rule = recoded.decision_type & (CATEGORICAL | NAN_IS_MISSING) == 0
            rare |= {position: [MISSING] for position in recoded.split_feature[without_rule]}
        return recoded.with_missing_to_larger_child(self._bins.schema.features, rare)

    @cached_property
    def _rare_values(self) -> dict[int, list[int]]:
        return self.rare_values(self._bins.counts, self._config)

    def rare_values(
        self, counts: ValueCounts | None, config: ParameterConfig
    ) -> dict[int, list[int]]:
        """By feature, the codes that follow the larger child. LightGBM's objectives have none."""
        if counts is None or "objective" in config.trees:
            return {}
        smallest_leaf = config.trees.get("min_data_in_leaf", 20)
        binned = lightgbm_format.binned_levels(self.lightgbm.text(self.lightgbm.num_trees()))
        return {
            position: counts.rare(position, smallest_leaf, binned.get(number, ()))
            for number, position in enumerate(config.features)
            if position in counts.by_feature
            and (number in binned or config.binning.get("use_missing", True))
        }
