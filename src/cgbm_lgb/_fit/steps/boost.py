"""Step 4: run the cycle on all training rows, for the rounds that were selected."""

from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop.checkpoints import Checkpoint
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.lockstep import Lockstep
from cgbm_lgb._fit.results import Boosted, CVResult, InitialValues, TrainingData
from cgbm_lgb._utils.progress import progress


def boost(
    data: TrainingData, config: FitConfig, initial: InitialValues, selected: CVResult
) -> Boosted:
    if not data.needs_refit:
        return selected.folds[0]  # It has trained on all rows already.
    config = config.with_schedules(selected.schedules)
    booster = CyclicBooster(config, initial, [data.train])
    loop = Lockstep([booster], selected.rounds, selected.phase_ends)
    with progress("Refitting on all rows", config.verbose, max(selected.rounds.values())) as show:
        loop.run(show, checkpoint=Checkpoint.of("boost", config, initial))
    return booster.result(selected.rounds)
