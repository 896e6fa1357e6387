"""Watching the cycle from outside: the loss change of every tree, and when to stop."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from cgbm_lgb import intercepts
from cgbm_lgb.arrays import Array
from cgbm_lgb.cycle import Run
from cgbm_lgb.likelihood import Likelihood
from cgbm_lgb.messages import listing, warn

#: The training loss decides nothing, and on all rows of a large table it would cost as much as
#: the gradients. So from twice this many rows on, it is reported on a fixed sample of this many.
REPORTED_ROWS = 32_768
#: A smaller gain per row is no gain. On a flat likelihood, such gains would never end.
_LEAST_GAIN = 1e-10

HISTORY = {"round": "int64", "parameter": "str", "train": "float64", "validation": "float64"}


def watch(
    runs: Sequence[Run],
    rule: str,
    progress: Callable[[int, str], None],
    after_round: Callable[[int, Mapping[str, int]], bool] | None = None,
) -> tuple[dict[str, int], pd.DataFrame]:
    """Advance the runs in step, and return each parameter's stopping time, and the history.

    A parameter stops at the minimum of the running sum of its own validation loss changes,
    once ``patience`` more trees have not gone below it. Those trees are then taken back, so
    that the other parameters go on from the model that will be kept. Under the rule ``"shared"``
    there is one such sum, over whole rounds, and all parameters stop together.

    ``after_round`` gets the round and the rounds allowed so far. It ends the fit with True.
    """
    plans = runs[0].recipe.plans
    rounds = {j: plan.rounds if j in runs[0].learners else 0 for j, plan in plans.items()}
    watched = [j for j in runs[0].learners if plans[j].patience]
    teams = [watched] if rule == "shared" else [[j] for j in watched]
    minima: dict[str, _Minimum] = {}
    for team in teams:
        minima |= dict.fromkeys(team, _Minimum(team, runs))
    losses = _Losses(runs)
    history = []
    for (k, j), *_ in zip(*(run.cycle(rounds) for run in runs), strict=True):
        running = [name for name in rounds if k <= rounds[name]]
        train, validation = losses.changes([j])
        history.append((k, j, train, validation))
        progress(k, j)
        if patience := plans[j].patience:
            minimum = minima[j]
            minimum.excess += validation
            ends_round = j == [name for name in minimum.team if name in running][-1]
            if ends_round and minimum.stops(
                k, patience, max(map(rounds.__getitem__, minimum.team))
            ):
                rounds |= {member: min(rounds[member], minimum.round) for member in minimum.team}
                minimum.go_back()
                losses.changes(minimum.team)
        if after_round and j == running[-1] and after_round(k, rounds):
            rounds |= {name: min(rounds[name], k) for name in rounds}
    # Under deductibles or limits, the other parameters' trees rest on the level of each one.
    separable = rule == "individual" and not runs[0].train.rows.bounds
    for j in watched:
        if separable and rounds[j] and _drop_trees_that_only_shift(j, runs):
            rounds[j] = 0
    return rounds, pd.DataFrame(history, columns=list(HISTORY)).astype(HISTORY)


def validation_loss(runs: Sequence[Run]) -> float:
    """The loss that chooses the stopping times, as it stands."""
    return _pooled([part for run in runs for part in run.parts[1:2]])


def _drop_trees_that_only_shift(name: str, runs: Sequence[Run]) -> bool:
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

    def __init__(self, team: Sequence[str], runs: Sequence[Run]) -> None:
        self.team = team
        self.round = 0
        #: How far the running sum of their loss changes is above its minimum.
        self.excess = 0.0
        self._saved = [(p, j, p.scores[j].copy()) for run in runs for p in run.parts for j in team]

    def stops(self, k: int, patience: int, last_round: int) -> bool:
        """Record the end of round ``k``, and tell whether it was these parameters' last."""
        if self.excess < -_LEAST_GAIN:
            self.round, self.excess = k, 0.0
            for part, j, scores in self._saved:
                scores[:] = part.scores[j]
        if k == last_round and k - self.round < min(k, patience) / 2:
            warn(
                f"{listing(self.team)} reached n_estimators={k} while the validation loss was "
                "still falling. Raise n_estimators or learning_rate.",
                ConvergenceWarning,
            )
        return k == last_round or k - self.round >= patience

    def go_back(self) -> None:
        for part, j, scores in self._saved:
            part.move(j, scores)


class _Losses:
    """The mean training and validation loss, pooled over the runs."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._train: list[Likelihood] = []
        self._samples = []
        for run in runs:
            part, n_rows = run.train, len(run.train.rows)
            if n_rows >= 2 * REPORTED_ROWS:
                chosen = np.sort(np.random.default_rng(0).choice(n_rows, REPORTED_ROWS, False))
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


def _pooled(parts: Sequence[Likelihood]) -> float:
    if not parts:
        return np.nan
    weights = [part.rows.total_weight for part in parts]
    return sum(w * part.loss() for w, part in zip(weights, parts, strict=True)) / sum(weights)
