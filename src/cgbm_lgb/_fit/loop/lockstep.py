"""Running the cycle on several folds in step, with progress, callbacks and checkpoints."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cgbm_lgb._fit.loop.checkpoints import Checkpoint
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._utils.arrays import Array

#: A fit can be resumed after every so many rounds.
CHECKPOINT_ROUNDS = 50


class Callback:
    """Watches the folds from outside, as ``train`` and ``tune`` do."""

    def before_boosting(self, folds: Sequence[CyclicBooster]) -> None:
        """Called once the folds are at their start."""

    def after_round(self, k: int, rounds: Mapping[str, int]) -> bool:
        """Gets the round that has ended, and the rounds allowed so far. True ends the boosting."""
        return False

    def after_boosting(self, rounds: dict[str, int]) -> None:
        """Gets the stopping times. It may lower them, if it rewinds the folds too."""


class Lockstep:
    """Folds that advance in step, each parameter for its number of ``rounds``.

    ``phase_ends`` has the last round of each phase but the last, for parameters with a schedule.
    """

    def __init__(
        self,
        folds: Sequence[CyclicBooster],
        rounds: Mapping[str, int],
        phase_ends: Mapping[str, Sequence[int]],
    ) -> None:
        self.folds, self.phase_ends = folds, phase_ends
        self.rounds = {j: k if j in folds[0].boosters else 0 for j, k in rounds.items()}
        self._configs = folds[0].config.parameters

    def run(
        self,
        progress: Callable[[int, str], None],
        callback: Callback | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        callback = callback or Callback()
        callback.before_boosting(self.folds)
        rounds, done = self.rounds, checkpoint.resume(self) if checkpoint else 0
        for j in () if done else self.phase_ends:
            self._after_tree(0, j, [])
        for (k, j), *_ in zip(*(fold.cycle(rounds, done) for fold in self.folds), strict=True):
            running = [name for name in rounds if k <= rounds[name]]
            self._after_tree(k, j, running)
            progress(k, j)
            if j != running[-1]:
                continue
            if callback.after_round(k, rounds):
                rounds |= {name: min(rounds[name], k) for name in rounds}
            last = k >= max(rounds.values())
            if checkpoint and (last or k % CHECKPOINT_ROUNDS == 0):
                checkpoint.save(self, k, last)
            # LightGBM cannot save its random state. So Boosters start afresh wherever a fit could
            # be resumed. Under a schedule they always do, and take up new feature weights.
            scheduled = any(self._configs[name].schedule for name in running)
            if not last and k % CHECKPOINT_ROUNDS == 0 and (checkpoint or scheduled):
                for fold in self.folds:
                    fold.restart(k, fold.grown())
        self._after_last_round()
        callback.after_boosting(rounds)

    def state(self) -> tuple[Any, list[Array]]:
        return None, []

    def restore(self, known: Any, arrays: list[Array]) -> None:
        pass

    def _after_tree(self, k: int, j: str, running: Sequence[str]) -> None:
        if k in self.phase_ends.get(j, ()) and k < self.rounds[j]:
            self._enter_phase(j, bisect_right(self.phase_ends[j], k), k, k)

    def _after_last_round(self) -> None:
        pass

    def _enter_phase(self, j: str, phase: int, k: int, kept: int) -> None:
        """After round ``k``, go on to a phase from the first ``kept`` rounds of a parameter."""
        for fold in self.folds:
            fold.phases[j] = phase
            fold.restart(k, fold.grown() | {j: fold.boosters[j].grown(kept)})
