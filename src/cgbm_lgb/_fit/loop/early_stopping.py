"""A stopping time for each parameter, from the change in validation loss by each of its trees."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.lockstep import Lockstep
from cgbm_lgb._fit.loop.losses import LossChanges, validation_loss
from cgbm_lgb._model.model import LossChange
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array

#: A smaller gain per row is no gain. On a flat likelihood, such gains would never end.
_LEAST_GAIN = 1e-10
#: In a default fit, what a round must add to the total validation log-likelihood, per unit of the
#: learning rate. Without it, a flat loss has its minimum anywhere, and prices move with the seed.
_COST_OF_ROUND = 0.4
#: The wait after a minimum at the start. It grows by one for every so many rounds before it, since
#: a parameter that learns for long learns slowly.
_SHORTEST_WAIT, _ROUNDS_PER_WAIT = 10, 5


class EarlyStopping(Lockstep):
    """Records the loss change of every tree, and lowers ``rounds`` to the stopping times.

    A parameter stops at the minimum of the running sum of its own validation loss changes,
    once ``patience`` more trees have not gone below it. Those trees are then taken back, so
    that the other parameters go on from the model that will be kept.
    Under the rule ``"shared"`` there is one such sum, over whole
    rounds, and all parameters stop together.
    """

    def __init__(self, folds: Sequence[CyclicBooster], least_gains: Mapping[str, float]) -> None:
        """A parameter keeps its trees if they add over its least gain to the log-likelihood."""
        self._least_gains = least_gains
        configs, self._rule = folds[0].config.parameters, folds[0].config.stopping
        super().__init__(folds, {j: config.max_rounds for j, config in configs.items()})
        self._watched = [j for j in folds[0].boosters if configs[j].patience]
        groups = [self._watched] if self._rule == "shared" else [[j] for j in self._watched]
        self._minima = [_Minimum(group, folds) for group in groups]
        self._losses = LossChanges(folds)
        self._history: list[Any] = []

    @property
    def history(self) -> dict[str, list[LossChange]]:
        return {j: [row for row in self._history if row[1] == j] for j in self._configs}

    def _after_last_round(self) -> None:
        # Under deductibles or limits, the other parameters' trees rest on the level of each one.
        separable = self._rule == "individual" and not self.folds[0].train.rows.bounds
        for j in self._watched:
            least = self._least_gains.get(j, 0.0)
            if separable and self.rounds[j] and _drop_trees_that_only_shift(j, self.folds, least):
                self.rounds[j] = 0

    def state(self) -> tuple[Any, list[Array]]:
        minima = [(own.round, own.excess) for own in self._minima]
        arrays = [scores for own in self._minima for _, _, scores in own.saved]
        return (self.rounds, self._history, minima), arrays

    def restore(self, known: Any, arrays: list[Array]) -> None:
        rounds, self._history, minima = known
        self.rounds |= rounds
        for own, lowest in zip(self._minima, minima, strict=True):
            own.round, own.excess = lowest
            for _, _, scores in own.saved:
                scores[:] = arrays.pop(0)
        self._losses = LossChanges(self.folds)

    def _after_tree(self, k: int, j: str, running: Sequence[str]) -> None:
        train, validation = self._losses.since_last([j])
        self._history.append((k, j, train, validation))
        if not self._configs[j].patience:
            return
        (minimum,) = (each for each in self._minima if j in each.group)
        minimum.excess += validation
        most = {name: self._configs[name].max_rounds for name in minimum.group}
        if j != [name for name in minimum.group if name in running][-1]:
            return
        minimum.end_round(k)
        if k == max(most.values()) or k - minimum.round >= self._patience(j, minimum.round):
            minimum.go_back()
            self._losses.since_last(minimum.group)
            self.rounds |= {name: min(most[name], minimum.round) for name in most}

    def _patience(self, name: str, best_round: int) -> int:
        """By default, an early minimum of several folds' pooled loss gets a shorter wait."""
        config = self._configs[name]
        assert config.patience is not None
        chosen = config.given & {"early_stopping_rounds", "learning_rate"}
        # On a cluster, groups of interacting features take turns, so a gain can be rounds away.
        in_turns = workers.member() and "interaction_constraints" in config.trees
        if chosen or in_turns or not config.automatic or len(self.folds) < 3:
            return config.patience
        return min(config.patience, _SHORTEST_WAIT + best_round // _ROUNDS_PER_WAIT)


def _drop_trees_that_only_shift(name: str, folds: Sequence[CyclicBooster], least: float) -> bool:
    """Take back all of a parameter's trees if a constant validates as well, and tell if it did.

    As the other parameters are learnt, the best constant for this one moves away from its start.
    Trees get credit for following it, though the last step of the fit does that without noise.
    """
    boosted = [[objective.scores[name] for objective in fold.objectives] for fold in folds]
    constant = [[scores[name] for scores in fold.starts] for fold in folds]

    def loss_at_best_level(scores: list[list[Array]]) -> float:
        for fold, (train, validation, *_) in zip(folds, scores, strict=True):
            fold.train.set_scores(name, train)
            shift = intercepts.maximise(fold.train, {name: 0.0}, [name])[name]
            fold.objectives[1].set_scores(name, validation + shift)
        return validation_loss(folds)

    dropped = loss_at_best_level(constant) - loss_at_best_level(boosted) <= least / _held_out(folds)
    for fold, scores in zip(folds, constant if dropped else boosted, strict=True):
        for objective, own in zip(fold.objectives, scores, strict=True):
            objective.set_scores(name, own)
    return dropped


def _held_out(folds: Sequence[CyclicBooster]) -> int:
    """The number of validation rows. One that is held out twice counts once."""
    held_out = sum(fold.objectives[1].rows.count for fold in folds)
    return min(held_out, sum(own.rows.count for own in folds[0].objectives[:2]))


class _Minimum:
    """The round at which some parameters' validation loss was lowest, and their scores then."""

    def __init__(self, group: Sequence[str], folds: Sequence[CyclicBooster]) -> None:
        self.group = group
        self.round = 0
        #: How far the running sum of their loss changes is above its minimum.
        self.excess = 0.0
        self._cost = 0.0
        if group and (config := folds[0].config.parameters[group[0]]).automatic:
            self._cost = _COST_OF_ROUND * config.trees["learning_rate"] / _held_out(folds)
            if folds[0].train.rows.weight is not None:
                # A row with a weight may stand for many, and then has less noise than one.
                gradient, hessian = folds[0].train.row_derivatives(group[0])
                self._cost *= min(1.0, workers.ratio(np.sum(gradient**2), hessian.sum()))
        self.saved = [
            (p, j, p.scores[j].copy()) for fold in folds for p in fold.objectives for j in group
        ]

    def end_round(self, k: int) -> None:
        self.excess += self._cost
        if self.excess < -_LEAST_GAIN:
            self.round, self.excess = k, 0.0
            for objective, j, scores in self.saved:
                scores[:] = objective.scores[j]

    def go_back(self) -> None:
        for objective, j, scores in self.saved:
            objective.set_scores(j, scores)
