"""What ``train`` and ``cv`` have in common: the steps after ``prepare``, under the callbacks."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cgbm_lgb._fit.loop.lockstep import Lockstep
from cgbm_lgb._fit.steps.boost import boost, one_fold
from cgbm_lgb._fit.steps.calibrate import calibrate
from cgbm_lgb._fit.steps.initialise import initialise
from cgbm_lgb._fit.steps.select import select
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils.progress import progress
from cgbm_lgb.training._binned import with_missing_values_learnt
from cgbm_lgb.training._callbacks import Callbacks, Reported, Score
from cgbm_lgb.training._objectives import ObjectiveBooster
from cgbm_lgb.training._params import Request
from cgbm_lgb.training._prepare import Prepared

#: Makes the model of one fold, by its number.
ModelOf = Callable[[int], Model]


class Finished(NamedTuple):
    model_of: ModelOf
    rounds: dict[str, int]
    #: LightGBM's ``best_iteration``, which is 0 without early stopping.
    best: int
    #: The scores of each round that is kept.
    log: list[list[Score]]


def run(request: Request, prepared: Prepared, reported: Reported, feval: Any, cv: bool) -> Finished:
    _, data, config, has_table, _ = prepared
    if config.stops_early and len(data.folds[0]) == 1:
        raise ValueError("Early stopping needs valid_sets with other rows than those of train_set.")
    # LightGBM's train counts on from a starting model's trees, and its cv does not.
    first = 0 if cv else data.init_model.n_trees(data.family.parameters[0])
    most = max(own.max_rounds for own in config.parameters.values())
    callbacks = Callbacks(request, data.folds, reported, feval, range(first, first + most), cv)
    boosted, rounds = (_objective if request.objective else _distribution)(prepared, callbacks)

    def model_of(fold: int) -> Model:
        if not has_table and request.keywords.get("use_missing", True):
            return with_missing_values_learnt(boosted(fold))
        return boosted(fold)

    kept = max(rounds.values())
    best = first + kept if config.stops_early or callbacks.best else 0
    return Finished(model_of, rounds, best, callbacks.log[: max(kept, 1)])


def _objective(prepared: Prepared, callbacks: Callbacks) -> tuple[ModelOf, dict[str, int]]:
    _, data, config, _, unclear_weights = prepared
    folds = [ObjectiveBooster(data, config, splits) for splits in data.folds]
    loop = Lockstep(folds, {"mean": config.parameters["mean"].max_rounds})
    with progress("Boosting", config.verbose, loop.rounds["mean"]) as show:
        loop.run(show, callbacks)
    return lambda k: folds[k].model(loop.rounds["mean"], unclear_weights), loop.rounds


def _distribution(prepared: Prepared, callbacks: Callbacks) -> tuple[ModelOf, dict[str, int]]:
    _, data, config, *_ = prepared
    initial = initialise(data, config)
    selected = select(data, config, initial, callbacks)

    def model_of(k: int) -> Model:
        own, start, chosen = one_fold(data, initial, selected, k)
        return calibrate(own, config, start, chosen, boost(own, config, start, chosen))

    return model_of, selected.rounds
