"""Watching the cycle from outside: the loss change of every tree, and when to stop."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.loop.checkpoints import Checkpoints
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.schedules import LONGEST_STAGE
from cgbm_lgb._utils.arrays import Array

#: The training loss decides nothing, and on all rows of a large table it would cost as much as
#: the gradients. So from the first number of rows on, it is reported on a sample of the second.
SAMPLED_FROM, REPORTED_ROWS = 65_536, 8192
#: A fit can be resumed after every so many rounds.
CHECKPOINT_ROUNDS = 50
#: A smaller gain per row is no gain. On a flat likelihood, such gains would never end.
_LEAST_GAIN = 1e-10
#: Along a route, patience runs out unless the validation rows' log-likelihood gains this in all.
_LEAST_EVIDENCE = 0.2

HISTORY = {"round": "int64", "parameter": "str", "train": "float64", "validation": "float64"}
Change = tuple[int, str, float, float]


#: Gets the round that has ended and the rounds allowed so far. It ends the fit with True.
AfterRound = Callable[[int, Mapping[str, int]], bool]


class Lockstep:
    """Runs that advance in step, each parameter for its number of ``rounds``.

    ``ends`` has the last round of each stage but the last, for the parameters that have a route.
    """

    def __init__(
        self,
        runs: Sequence[CyclicBooster],
        rounds: Mapping[str, int],
        ends: Mapping[str, list[int]],
    ) -> None:
        self.runs, self.ends = runs, ends
        self.rounds = {j: k if j in runs[0].learners else 0 for j, k in rounds.items()}
        self._plans = runs[0].recipe.plans

    def run(
        self,
        progress: Callable[[int, str], None],
        after_round: AfterRound | None = None,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        rounds, done = self.rounds, checkpoints.resume(self) if checkpoints else 0
        for j in () if done else self.ends:
            self._after_tree(0, j, [])
        for (k, j), *_ in zip(*(run.cycle(rounds, done) for run in self.runs), strict=True):
            running = [name for name in rounds if k <= rounds[name]]
            self._after_tree(k, j, running)
            progress(k, j)
            if j != running[-1]:
                continue
            if after_round and after_round(k, rounds):
                rounds |= {name: min(rounds[name], k) for name in rounds}
            last = k >= max(rounds.values())
            if checkpoints and (last or k % CHECKPOINT_ROUNDS == 0):
                checkpoints.save(self, k, last)
            # LightGBM cannot save its random state. So boosters start afresh wherever a fit could
            # be resumed. Along a route they always do, and take up a new focus.
            routed = any(self._plans[name].route for name in running)
            if not last and k % CHECKPOINT_ROUNDS == 0 and (checkpoints or routed):
                for run in self.runs:
                    run.restart(k, run.past())

    def state(self) -> tuple[Any, list[Array]]:
        return None, []

    def restore(self, known: Any, arrays: list[Array]) -> None:
        pass

    def _after_tree(self, k: int, j: str, running: Sequence[str]) -> None:
        if k in self.ends.get(j, ()) and k < self.rounds[j]:
            self._enter(j, bisect_right(self.ends[j], k), k, k)

    def _enter(self, j: str, stage: int, k: int, kept: int) -> None:
        """After round ``k``, go on to a stage from the first ``kept`` rounds of a parameter."""
        for run in self.runs:
            run.stage[j] = stage
            run.restart(k, run.past() | {j: run.learners[j].past(kept)})


class EarlyStopping(Lockstep):
    """Records the loss change of every tree, and lowers ``rounds`` to the stopping times.

    A parameter stops at the minimum of the running sum of its own validation loss changes,
    once ``patience`` more trees have not gone below it. Those trees are then taken back, so
    that the other parameters go on from the model that will be kept. A parameter with a route goes
    on to its next stage instead. Under the rule ``"shared"`` there is one such sum, over whole
    rounds, and all parameters stop together.
    """

    def __init__(self, runs: Sequence[CyclicBooster]) -> None:
        plans, self._rule = runs[0].recipe.plans, runs[0].recipe.method.stopping
        super().__init__(runs, {j: plan.rounds for j, plan in plans.items()}, {})
        self._watched = [j for j in runs[0].learners if plans[j].patience]
        teams = [self._watched] if self._rule == "shared" else [[j] for j in self._watched]
        self._minima = [_Minimum(team, runs) for team in teams]
        self._losses = _Losses(runs)
        self._history: list[Any] = []
        #: How many rounds each parameter has lost at the ends of its stages.
        self._lost = dict.fromkeys(plans, 0)

    def conclude(self) -> tuple[dict[str, int], dict[str, list[Change]]]:
        """The stopping times, and each parameter's history."""
        # Under deductibles or limits, the other parameters' trees rest on the level of each one.
        separable = self._rule == "individual" and not self.runs[0].train.rows.bounds
        for j in self._watched:
            if separable and self.rounds[j] and _drop_trees_that_only_shift(j, self.runs):
                self.rounds[j] = 0
        return self.rounds, {j: [row for row in self._history if row[1] == j] for j in self._plans}

    def state(self) -> tuple[Any, list[Array]]:
        minima = [(own.round, own.excess, own.progress, own.gained) for own in self._minima]
        arrays = [scores for own in self._minima for _, _, scores in own.saved]
        return (self.rounds, self.ends, self._lost, self._history, minima), arrays

    def restore(self, known: Any, arrays: list[Array]) -> None:
        rounds, self.ends, self._lost, self._history, minima = known
        self.rounds |= rounds
        for own, lowest in zip(self._minima, minima, strict=True):
            own.round, own.excess, own.progress, own.gained = lowest
            for _, _, scores in own.saved:
                scores[:] = arrays.pop(0)
        self._losses = _Losses(self.runs)

    def _after_tree(self, k: int, j: str, running: Sequence[str]) -> None:
        own, (train, validation) = k - self._lost[j], self._losses.changes([j])
        self._history.append((own, j, train, validation))
        if not (patience := self._plans[j].patience):
            return
        (minimum,) = (each for each in self._minima if j in each.team)
        minimum.excess += validation
        most = {name: self._plans[name].rounds for name in minimum.team}
        if j != [name for name in minimum.team if name in running][-1]:
            return
        minimum.end_round(own)
        stage = self.runs[0].stage[j] + 1
        onwards = stage < len(self._plans[j].route) and own < most[j]
        too_long = onwards and own - self.ends.get(j, [0])[-1] >= LONGEST_STAGE
        if not (too_long or own == max(most.values()) or own - minimum.progress >= patience):
            return
        minimum.go_back()
        self._losses.changes(minimum.team)
        if onwards:
            self._history = [row for row in self._history if row[1] != j or row[0] <= minimum.round]
            self.ends = {**self.ends, j: [*self.ends.get(j, []), minimum.round]}
            self._lost[j] = k - minimum.round
            minimum.excess, minimum.progress, minimum.gained = 0.0, minimum.round, 0.0
            self.rounds[j] = most[j] + self._lost[j]
            self._enter(j, stage, k, minimum.round)
        else:
            self.rounds |= {name: min(most[name], minimum.round) for name in most}


def validation_loss(runs: Sequence[CyclicBooster]) -> float:
    """The loss that chooses the stopping times, as it stands."""
    return _pooled([part for run in runs for part in run.parts[1:2]])


def _drop_trees_that_only_shift(name: str, runs: Sequence[CyclicBooster]) -> bool:
    """Take back all of a parameter's trees if a constant validates as well, and tell if it did.

    As the other parameters are learnt, the best constant for this one moves away from its start.
    Trees get credit for following it, though the last step of the fit does that without noise.
    """
    boosted = [[part.scores[name] for part in run.parts] for run in runs]
    constant = [[part.without_trees(name, run.start[name]) for part in run.parts] for run in runs]

    def loss_at_best_level(scores: list[list[Array]]) -> float:
        for run, (train, validation, *_) in zip(runs, scores, strict=True):
            run.train.move(name, train)
            shift = intercepts.maximise(run.train, {name: 0.0}, [name])[name]
            run.parts[1].move(name, validation + shift)
        return validation_loss(runs)

    dropped = loss_at_best_level(constant) <= loss_at_best_level(boosted)
    for run, scores in zip(runs, constant if dropped else boosted, strict=True):
        for part, own in zip(run.parts, scores, strict=True):
            part.move(name, own)
    return dropped


class _Minimum:
    """The round at which some parameters' validation loss was lowest, and their scores then."""

    def __init__(self, team: Sequence[str], runs: Sequence[CyclicBooster]) -> None:
        self.team = team
        self.round = 0
        #: How far the running sum of their loss changes is above its minimum.
        self.excess = 0.0
        #: The last round of real progress, and what has been gained since.
        self.progress, self.gained = 0, 0.0
        self._least_progress = 0.0
        if team and runs[0].recipe.plans[team[0]].route:
            self._least_progress = _LEAST_EVIDENCE / sum(run.parts[1].rows.count for run in runs)
        self.saved = [(p, j, p.scores[j].copy()) for run in runs for p in run.parts for j in team]

    def end_round(self, k: int) -> None:
        if self.excess < -_LEAST_GAIN:
            self.gained -= self.excess
            if self.gained > self._least_progress:
                self.progress, self.gained = k, 0.0
            self.round, self.excess = k, 0.0
            for part, j, scores in self.saved:
                scores[:] = part.scores[j]

    def go_back(self) -> None:
        for part, j, scores in self.saved:
            part.move(j, scores)


class _Losses:
    """The mean training and validation loss, pooled over the runs."""

    def __init__(self, runs: Sequence[CyclicBooster]) -> None:
        self._train: list[Objective] = []
        self._samples = []
        for run in runs:
            part, rows = run.train, run.train.rows
            if rows.count >= SAMPLED_FROM:
                size = REPORTED_ROWS * len(rows) // rows.count
                chosen = np.sort(np.random.default_rng(0).choice(len(rows), size, False))
                part = part.subset(chosen)
                self._samples.append((part, run.train, chosen))
            self._train.append(part)
        self._runs = runs
        self._last = _pooled(self._train), validation_loss(self._runs)

    def changes(self, moved: Sequence[str]) -> tuple[float, float]:
        """How both losses have changed since the last call, through the parameters that moved."""
        for (sample, whole, chosen), j in product(self._samples, moved):
            sample.move(j, whole.scores[j][chosen])
        before, self._last = self._last, (_pooled(self._train), validation_loss(self._runs))
        return self._last[0] - before[0], self._last[1] - before[1]


def _pooled(parts: Sequence[Objective]) -> float:
    if not parts:
        return np.nan
    weights = [part.rows.total_weight for part in parts]
    return sum(w * part.loss() for w, part in zip(weights, parts, strict=True)) / sum(weights)
