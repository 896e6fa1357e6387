"""The boosting loop of Delong, Lindholm and Zakrisson (2023)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.loop import feature_weights, updates
from cgbm_lgb._fit.loop.parameter_booster import Bins, Direction, ParameterBooster, Past
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.schedules import Route
from cgbm_lgb._fit.settings import Method, ParameterConfig
from cgbm_lgb._fit.ties import Floor
from cgbm_lgb._model.scoring import leaves_of
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions import Family


class Split(NamedTuple):
    """Rows to learn from or to validate on."""

    rows: Observations
    bins: Bins
    #: Where they stood in their table, if they have been reordered.
    order: IntArray | slice = slice(None)

    def subset(self, positions: IntArray) -> Split:
        """The rows at these positions of the table, which may repeat."""
        every = np.arange(len(self.rows))
        chosen = np.repeat(every, np.bincount(positions, minlength=len(every))[self.order])
        return Split(self.rows[chosen], self.bins.subset(chosen), every[self.order][chosen])


@dataclass(frozen=True)
class Recipe:
    """What all runs of one fit have in common."""

    family: Family
    method: Method
    plans: Mapping[str, ParameterConfig]
    #: Rough intercepts for the ``free`` parameters, and exact ones for those fixed or frozen.
    guess: Mapping[str, float]
    free: Sequence[str]

    def along(self, routes: Mapping[str, Route]) -> Recipe:
        plans = {j: replace(p, route=routes.get(j, p.route)) for j, p in self.plans.items()}
        return replace(self, plans=plans)


class CyclicBooster:
    """One model in the making: a whole fit, or one fold of it."""

    def __init__(self, recipe: Recipe, train: Split, *validation: Split) -> None:
        self.recipe = recipe
        # Every parameter starts at the joint constant maximum-likelihood estimate.
        self.train = Objective(recipe.family, train.rows, recipe.guess)
        self.start = intercepts.maximise(self.train, recipe.guess, recipe.free)
        self.first_loss = self.train.loss()
        self.floor = Floor(self.train, self.start)
        self._entanglement = updates.EfficientScore(recipe.family.parameters[0])
        #: The training rows, then any that choose the stopping times, then any only reported on.
        self.parts = [
            self.train,
            *(Objective(recipe.family, own.rows, self.start) for own in validation),
        ]
        self.schema = train.bins.schema
        self._bins = [sample.bins for sample in (train, *validation)]
        self._plans = {
            j: updates.for_lightgbm(recipe.plans[j], recipe.method.update, self.train, j)
            for j in train.bins.datasets
        }
        #: Where each parameter is on its route.
        self.stage = dict.fromkeys(self._plans, 0)
        self.restart(0, {})

    def cycle(self, rounds: Mapping[str, int], done: int = 0) -> Iterator[tuple[int, str]]:
        """Boost parameter ``j`` for ``rounds[j]`` rounds, yielding ``(k, j)`` after each tree.

        Between two trees, the caller may stop a parameter by lowering its entry in ``rounds``.
        """
        method = self.recipe.method
        for k in count(done + 1):
            running = [j for j in self.learners if k <= rounds[j]]
            if not running:
                return
            # Each gradient is taken as its turn comes, or all at the previous round's values.
            directions: Iterable[Direction | None] = map(partial(self._direction, k), running)
            if method.cycle == "simultaneous":
                directions = list(directions)
            for j, direction in zip(running, directions, strict=True):
                if self.learners[j].grow(direction):
                    if method.update == "line_search":
                        self._add_best_step_in_each_leaf(j)
                    else:
                        self._add_tree(j)
                yield k, j

    def restart(self, k: int, past: Mapping[str, Past]) -> None:
        """Start boosters at the current scores, with seeds that depend on the round."""
        self.learners = {
            j: ParameterBooster(
                j,
                plan.at(self.stage[j]).reseeded(k),
                [(bins, part.scores[j]) for bins, part in zip(self._bins, self.parts, strict=True)],
                past.get(j, ((), ())),
                self._focus(j, past[j][1]) if j in past else None,
            )
            for j, plan in self._plans.items()
        }

    def past(self) -> dict[str, Past]:
        return {j: learner.past() for j, learner in self.learners.items()}

    def exchange(self, other: CyclicBooster, j: str) -> None:
        """Trade one parameter's plan, trees and scores with another run on the same rows."""
        for own, theirs in zip(self.parts, other.parts, strict=True):
            scores = own.scores[j]
            own.move(j, theirs.scores[j])
            theirs.move(j, scores)
        self.learners[j], other.learners[j] = other.learners[j], self.learners[j]
        self._plans[j], other._plans[j] = other._plans[j], self._plans[j]
        self.stage[j], other.stage[j] = other.stage[j], self.stage[j]
        own_route, their_route = (run.recipe.plans[j].route for run in (self, other))
        self.recipe = self.recipe.along({j: their_route})
        other.recipe = other.recipe.along({j: own_route})

    def rewind(self, j: str, rounds: int) -> None:
        """Take back the later rounds of a parameter whose leaves LightGBM set."""
        self.learners[j].rewind(rounds)
        self._add_tree(j)

    def _focus(self, j: str, trees: Sequence[Tree]) -> Array | None:
        if not (trees and self._plans[j].route):
            return None
        noise = updates.noise(self.train.direction(j, "expected")[0])
        rate = self._plans[j].trees["learning_rate"]
        return feature_weights.weights(trees, len(self.schema.features), noise, rate)

    def _direction(self, k: int, j: str) -> Direction | None:
        kind = updates.CURVATURES[self.recipe.method.update]
        gradient, curvature = self.train.direction(j, kind)
        if self.train.rows.bounds:
            self._entanglement.remove(k, j, gradient)
        self.floor.hold(j, gradient)
        self.floor.temper(j, gradient, curvature)
        if (route := self._plans[j].route) and (threshold := route[self.stage[j]].threshold):
            self.learners[j].set_threshold(threshold * updates.noise(gradient))
        return gradient, curvature

    def _add_tree(self, j: str) -> None:
        for part, scores in zip(self.parts, self.learners[j].scores(), strict=True):
            part.move(j, scores)

    def _add_best_step_in_each_leaf(self, j: str) -> None:
        learner = self.learners[j]
        matrices = [bins.matrix for bins in self._bins if bins.matrix is not None]
        leaves = leaves_of(learner.newest_tree(), matrices)
        steps = updates.line_search(self.train, j, leaves[0], self.recipe.plans[j], self.floor)
        learner.set_newest_leaves(steps)
        for part, own in zip(self.parts, leaves, strict=True):
            part.move(j, part.scores[j] + steps[own])
