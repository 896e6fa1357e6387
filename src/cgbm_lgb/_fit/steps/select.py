"""Step 3: on validation rows, choose the stopping times and the weight of each member."""

from collections.abc import Mapping

from sklearn.exceptions import ConvergenceWarning

from cgbm_lgb._fit import evidence, stacking
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop.checkpoints import Checkpoint
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.early_stopping import EarlyStopping
from cgbm_lgb._fit.loop.lockstep import Callback
from cgbm_lgb._fit.members import in_doubt, members, without_constants
from cgbm_lgb._fit.results import CVResult, InitialValues, Member, TrainingData
from cgbm_lgb._fit.smooth.scores import sums_on, values_in
from cgbm_lgb._utils.messages import listing, warn
from cgbm_lgb._utils.progress import progress


def select(
    data: TrainingData,
    config: FitConfig,
    initial: InitialValues,
    callback: Callback | None = None,
    only_first: bool = False,
) -> CVResult:
    """``only_first`` leaves out the other members, for a pilot fit."""
    candidates = [*members(data, config, initial).items()][: 1 if only_first else None]
    validated: list[Member] = []
    for name, own in candidates:
        left = without_constants(own, initial, validated[0]) if validated else own
        validated.append(cross_validate(name, data, left, initial, callback))
    if len(data.folds[0]) == 1:
        return CVResult(validated, dict.fromkeys(config.parameters, (1.0,)))
    selected = stacking.stack(data, config, initial, validated)
    _warn_if_unfinished(config, selected.rounds)
    return selected


def cross_validate(
    name: str,
    data: TrainingData,
    config: FitConfig,
    initial: InitialValues,
    callback: Callback | None = None,
) -> Member:
    """Boost all folds in step, until every parameter has stopped."""
    folds = []
    for number, splits in enumerate(data.folds):
        values = values_in(initial.smooth, number, config)
        smooth = [sums_on(data, split, values) for split in splits] if values else []
        own = config.reseeded(1_000_003 * number) if config.averages else config
        folds.append(CyclicBooster(own, initial, splits, smooth))
    loop = EarlyStopping(folds, dict.fromkeys(in_doubt(config, initial), evidence.SOME))
    with progress(name.capitalize(), config.verbose) as show:
        loop.run(show, callback, Checkpoint.of(f"select {name}", config, initial))
    results = [fold.result(loop.rounds) for fold in folds]
    return Member(name, config, loop.rounds, loop.history, results, folds[0].tree_settings)


def _warn_if_unfinished(config: FitConfig, rounds: Mapping[str, int]) -> None:
    unfinished = {
        name: own.max_rounds
        for name, own in config.parameters.items()
        if own.patience and own.max_rounds - rounds[name] < min(own.max_rounds, own.patience) / 2
    }
    if unfinished:
        warn(
            f"{listing([*unfinished])} reached n_estimators={next(iter(unfinished.values()))} "
            "while the validation loss was still falling. Raise n_estimators or learning_rate.",
            ConvergenceWarning,
        )
