"""Watching the cycle from outside: the loss change of every tree, and when to stop."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from cgbm_lgb import intercepts
from cgbm_lgb.arrays import Array
from cgbm_lgb.cycle import Run
from cgbm_lgb.likelihood import Likelihood
from cgbm_lgb.messages import warn
from cgbm_lgb.settings import Plan

#: The training loss decides nothing, and on all rows of a large table it would cost as much as
#: the gradients. So it is reported on a fixed random sample of at most this many rows.
REPORTED_ROWS = 65_536

HISTORY = {"round": "int64", "parameter": "str", "train": "float64", "validation": "float64"}


def watch(
    runs: Sequence[Run], plans: Mapping[str, Plan], progress: Callable[[int, str], None]
) -> tuple[dict[str, int], pd.DataFrame]:
    """Advance the runs in step, and return each parameter's stopping time, and the history.

    A parameter stops at the minimum of the running sum of its own validation loss changes,
    once ``patience`` more trees have not gone below it. Those trees are then taken back, so
    that the other parameters go on from the model that will be kept.
    """
    rounds = {j: plan.rounds if j in runs[0].learners else 0 for j, plan in plans.items()}
    minima = {j: _Minimum(j, runs) for j in runs[0].learners if plans[j].patience}
    losses = _Losses(runs)
    history = []
    for (k, j), *_ in zip(*(run.cycle(rounds) for run in runs), strict=True):
        train, validation = losses.changes(j)
        history.append((k, j, train, validation))
        progress(k, j)
        if patience := plans[j].patience:
            minimum = minima[j]
            minimum.record(k, validation)
            if k == rounds[j] and k - minimum.round < min(k, patience) / 2:
                warn(
                    f"{j!r} reached n_estimators={k} while its validation loss was still falling. "
                    "Raise n_estimators or learning_rate.",
                    ConvergenceWarning,
                )
            if k == rounds[j] or k - minimum.round >= patience:
                rounds[j] = minimum.round
                minimum.go_back()
                losses.changes(j)
    for j in minima:
        if rounds[j] and _drop_trees_that_only_shift(j, runs):
            rounds[j] = 0
    return rounds, pd.DataFrame(history, columns=list(HISTORY)).astype(HISTORY)


def _drop_trees_that_only_shift(name: str, runs: Sequence[Run]) -> bool:
    """Take back all of a parameter's trees if a constant validates as well, and tell if it did.

    As the other parameters are learnt, the best constant for this one moves away from its start.
    Trees get credit for following it, though the last step of the fit does that without noise.
    """
    boosted = [[part.scores[name] for part in run.parts] for run in runs]
    constant = [[part.without_trees(name, run.start[name]) for part in run.parts] for run in runs]

    def loss_at_best_level(scores: list[list[Array]]) -> float:
        for run, (train, validation) in zip(runs, scores, strict=True):
            run.train.move(name, train)
            shift = intercepts.maximise(run.train, {name: 0.0}, [name])[name]
            run.parts[1].move(name, validation + shift)
        return _pooled([run.parts[1] for run in runs])

    dropped = loss_at_best_level(constant) <= loss_at_best_level(boosted)
    for run, scores in zip(runs, constant if dropped else boosted, strict=True):
        for part, own in zip(run.parts, scores, strict=True):
            part.move(name, own)
    return dropped


class _Minimum:
    """The round at which one parameter's validation loss was lowest, and its scores then."""

    def __init__(self, name: str, runs: Sequence[Run]) -> None:
        self.round = 0
        self._name = name
        self._excess = 0.0
        self._scores = [(part, part.scores[name].copy()) for run in runs for part in run.parts]

    def record(self, k: int, change: float) -> None:
        self._excess += change
        if self._excess < 0:
            self.round, self._excess = k, 0.0
            for part, scores in self._scores:
                scores[:] = part.scores[self._name]

    def go_back(self) -> None:
        for part, scores in self._scores:
            part.move(self._name, scores)


class _Losses:
    """The mean training and validation loss, pooled over the runs."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._train: list[Likelihood] = []
        self._samples = []
        most = REPORTED_ROWS
        for run in runs:
            part = run.train
            if len(part.rows) > most:
                chosen = np.sort(np.random.default_rng(0).choice(len(part.rows), most, False))
                part = Likelihood(part.family, part.rows[chosen], run.start)
                self._samples.append((part, run.train, chosen))
            self._train.append(part)
        self._validation = [part for run in runs for part in run.parts[1:]]
        self._last = _pooled(self._train), _pooled(self._validation)

    def changes(self, moved: str) -> tuple[float, float]:
        """How both losses have changed since the last call, through one parameter."""
        for sample, whole, chosen in self._samples:
            sample.move(moved, whole.scores[moved][chosen])
        before, self._last = self._last, (_pooled(self._train), _pooled(self._validation))
        return self._last[0] - before[0], self._last[1] - before[1]


def _pooled(parts: Sequence[Likelihood]) -> float:
    if not parts:
        return np.nan
    weights = [part.rows.total_weight for part in parts]
    return sum(w * part.loss() for w, part in zip(weights, parts, strict=True)) / sum(weights)
