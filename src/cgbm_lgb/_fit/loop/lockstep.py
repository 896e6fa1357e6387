"""Running the cycle on several folds in step, with progress, callbacks and checkpoints."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cgbm_lgb._fit.loop.checkpoints import Checkpoint
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.parameter_booster import silence_thread
from cgbm_lgb._utils import threads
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
    """Folds that advance in step, each parameter for its number of ``rounds``."""

    def __init__(self, folds: Sequence[CyclicBooster], rounds: Mapping[str, int]) -> None:
        self.folds = folds
        self.rounds = {j: k if j in folds[0].boosters else 0 for j, k in rounds.items()}
        self._configs = folds[0].config.parameters

    def run(
        self,
        progress: Callable[[int, str], None],
        callback: Callback | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        # Only boosters on samples have jobs for these threads, and none starts without a job.
        with threads.pool(threads.thread_count(self.folds[0].config.n_jobs), silence_thread):
            self._run(progress, callback or Callback(), checkpoint)

    def _run(
        self,
        progress: Callable[[int, str], None],
        callback: Callback,
        checkpoint: Checkpoint | None,
    ) -> None:
        callback.before_boosting(self.folds)
        rounds, done = self.rounds, checkpoint.resume(self) if checkpoint else 0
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
            # be resumed. A default fit always does that, to take up new feature weights.
            automatic = any(self._configs[name].automatic for name in running)
            if not last and k % CHECKPOINT_ROUNDS == 0 and (checkpoint or automatic):
                for fold in self.folds:
                    fold.restart(k, fold.grown())
        self._after_last_round()
        callback.after_boosting(rounds)

    def state(self) -> tuple[Any, list[Array]]:
        return None, []

    def restore(self, known: Any, arrays: list[Array]) -> None:
        pass

    def _after_tree(self, k: int, j: str, running: Sequence[str]) -> None:
        pass

    def _after_last_round(self) -> None:
        pass
