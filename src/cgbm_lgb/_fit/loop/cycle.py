"""The boosting loop of Delong, Lindholm and Zakrisson (2023).

In the paper's notation, ``j`` is a parameter, ``k`` a round, and ``kappa[j]`` the number of rounds
of parameter ``j``. The comments that begin with "Step" mark the steps of its algorithm.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop import feature_weights, updates
from cgbm_lgb._fit.loop.parameter_booster import Derivatives, GrownTrees, ParameterBooster
from cgbm_lgb._fit.loop.sampled_booster import SampledBooster, with_sample
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Boosted, CycleResult, InitialValues, Split
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._model.scoring import leaves_of
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array


class CyclicBooster:
    """One model in the making, on all rows or on one fold: a Booster for each parameter."""

    def __init__(
        self,
        config: FitConfig,
        initial: InitialValues,
        splits: Sequence[Split],
        smooth: Sequence[Mapping[str, Array]] = (),
    ) -> None:
        """``smooth`` has, for each split, the sum of each parameter's smooth terms."""
        self.config, self.schema = config, splits[0].bins.schema
        sums = smooth or [{}] * len(splits)
        # Step 1: every parameter starts at the joint constant maximum-likelihood estimate.
        self.train = Objective(initial.family, splits[0].rows, initial.intercepts).plus(sums[0])
        self.intercepts = intercepts.maximise(self.train, initial.intercepts, initial.free)
        #: The training rows, then any that choose the stopping times, then any only reported on.
        self.objectives = [self.train] + [
            Objective(initial.family, split.rows, self.intercepts).plus(own)
            for split, own in zip(splits[1:], sums[1:], strict=True)
        ]
        #: Their scores before the first tree.
        self.starts = [dict(objective.scores) for objective in self.objectives]
        self._floor = SpreadFloor(self.train, self.intercepts)
        self._efficient_score = updates.EfficientScore(initial.family.parameters[0])
        self._bins = [split.bins for split in splits]
        self._configs = {}
        for j in self._bins[0].datasets:
            own = updates.for_lightgbm(config.parameters[j], config.update, self.train, j)
            self._configs[j] = with_sample(own, self._bins[0], len(self.train.rows))
        self.restart(0, {})

    def cycle(self, kappa: Mapping[str, int], done: int = 0) -> Iterator[tuple[int, str]]:
        """Boost parameter ``j`` for ``kappa[j]`` rounds, yielding ``(k, j)`` after each tree.

        Between two trees, the caller may stop a parameter by lowering its entry in ``kappa``.
        """
        # Step 2: in each round, the parameters that have not stopped take turns.
        for k in count(done + 1):
            if not (running := [j for j in self.boosters if k <= kappa[j]]):
                return
            # Step 2a: the gradient in parameter j. It is lazy, so it sees the newest values.
            turns: Iterable[Derivatives | None] = (self._derivatives(k, j) for j in running)
            if self.config.cycle == "simultaneous":
                turns = list(turns)
            for j, derivatives in zip(running, turns, strict=True):
                # Step 2b: fit a tree to it.
                if self.boosters[j].grow(derivatives):
                    # Steps 2c and 2d: find each leaf's step, shrink it, and add it to parameter j.
                    if self.config.update == "line_search":
                        self._add_best_step_in_each_leaf(j)
                    else:
                        self._add_tree(j)
                yield k, j

    def restart(self, k: int, grown: Mapping[str, GrownTrees]) -> None:
        """Start Boosters at the current scores, with seeds that depend on the round."""
        #: On a large table, a ``SampledBooster`` grows the same kind of tree with less work.
        self.boosters: dict[str, Any] = {
            j: (SampledBooster if config.sample_size else ParameterBooster)(
                j,
                config.reseeded(k),
                [(b, own.scores[j]) for b, own in zip(self._bins, self.objectives, strict=True)],
                grown.get(j, ((), ())),
                self._feature_weights(j, grown[j][1]) if j in grown else None,
            )
            for j, config in self._configs.items()
            if config.max_rounds
        }

    def resume(self, boosted: Boosted, train: Objective) -> None:
        """Go on from a result, on the training rows and at the scores of an objective."""
        self.train, self.objectives = train, [train]
        self._floor = SpreadFloor(train, self.intercepts)
        self.restart(0, {j: ([True] * len(own), own) for j, own in boosted.trees.items()})

    @property
    def tree_settings(self) -> dict[str, Mapping[str, Any]]:
        return {
            j: {**own.trees, "sample_size": own.sample_size} for j, own in self._configs.items()
        }

    def grown(self) -> dict[str, GrownTrees]:
        return {j: booster.grown() for j, booster in self.boosters.items()}

    def rewind(self, j: str, rounds: int) -> None:
        """Take back the later rounds of a parameter whose leaves LightGBM set."""
        self.boosters[j].rewind(rounds)
        self._add_tree(j)

    def result(self, kappa: Mapping[str, int]) -> CycleResult:
        trees: dict[str, list[Tree]] = {
            j: self.boosters[j].trees(k) if k else [] for j, k in kappa.items()
        }
        return CycleResult(self.intercepts, [dict(own.scores) for own in self.objectives], trees)

    def _derivatives(self, k: int, j: str) -> Derivatives | None:
        gradient, hessian = self.train.gradient_and_hessian(
            j, updates.CURVATURES[self.config.update]
        )
        if self.train.rows.bounds:
            self._efficient_score.apply(k, j, gradient)
        self._floor.stop_narrowing(j, gradient)
        self._floor.cap_weights(j, gradient, hessian)
        return gradient, hessian

    def _add_tree(self, j: str) -> None:
        for objective, scores in zip(self.objectives, self.boosters[j].scores(), strict=True):
            objective.set_scores(j, scores)

    def _add_best_step_in_each_leaf(self, j: str) -> None:
        booster, config = self.boosters[j], self.config.parameters[j]
        matrices = [bins.matrix for bins in self._bins if bins.matrix is not None]
        leaves = leaves_of(booster.newest_tree(), matrices)
        steps = updates.line_search(self.train, j, leaves[0], config, self._floor)
        booster.set_newest_leaves(steps)
        for objective, own in zip(self.objectives, leaves, strict=True):
            objective.set_scores(j, objective.scores[j] + steps[own])

    def _feature_weights(self, j: str, trees: Sequence[Tree]) -> Array | None:
        if not (trees and self._configs[j].automatic):
            return None
        noise = updates.gradient_size(self.train.gradient_and_hessian(j, "expected")[0])
        rate = self._configs[j].trees["learning_rate"]
        return feature_weights.weights(trees, len(self.schema.features), noise, rate)
