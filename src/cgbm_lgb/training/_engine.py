"""What ``train`` and ``cv`` have in common: run the loop under the callbacks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from cgbm_lgb._fit import pipeline
from cgbm_lgb._fit.loop import early_stopping
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils.progress import progress
from cgbm_lgb.training._binned import with_missing_values_learnt
from cgbm_lgb.training._callbacks import Callbacks, Reported, Score
from cgbm_lgb.training._objectives import ObjectiveRun
from cgbm_lgb.training._params import Request
from cgbm_lgb.training._prepare import Prepared


class Finished(NamedTuple):
    #: Makes the model of each run.
    models: list[Callable[[], Model]]
    rounds: dict[str, int]
    #: LightGBM's ``best_iteration``, which is 0 without early stopping.
    best: int
    #: The scores of each round that is kept.
    log: list[list[Score]]


def run(request: Request, data: Prepared, reported: Reported, feval: Any, folds: bool) -> Finished:
    setup = data.setup
    stops = any(plan.patience and plan.rounds for plan in setup.plans.values())
    if stops and len(setup.runs[0]) == 1:
        raise ValueError("Early stopping needs valid_sets with other rows than those of train_set.")
    # LightGBM's train counts on from a starting model's trees, and its cv does not.
    first = 0 if folds else sum(map(len, setup.start.fits.get(next(iter(setup.plans)), ())))
    most = max(plan.rounds for plan in setup.plans.values())
    callbacks = Callbacks(request, setup.runs, reported, feval, range(first, first + most), folds)
    models, rounds = (_objective if request.objective else _distribution)(data, callbacks)
    if not data.has_table and request.keywords.get("use_missing", True):
        models = [partial(_then_learn_missing, make) for make in models]
    kept = max(rounds.values())
    best = first + kept if stops or callbacks.best else 0
    return Finished(models, rounds, best, callbacks.log[: max(kept, 1)])


def _then_learn_missing(make: Callable[[], Model]) -> Model:
    return with_missing_values_learnt(make())


def _objective(
    data: Prepared, callbacks: Callbacks
) -> tuple[list[Callable[[], Model]], dict[str, int]]:
    setup = data.setup
    runs = [ObjectiveRun(setup, samples) for samples in setup.runs]
    rounds = {"mean": setup.plans["mean"].rounds if runs[0].learners else 0}
    with progress("Boosting", setup.task.settings.verbose, rounds["mean"]) as show:
        early_stopping.Lockstep(runs, rounds, {}).run(show, callbacks(runs))
    if callbacks.best:
        rounds["mean"] = callbacks.best
        for run in runs:
            run.rewind("mean", callbacks.best)
    return [partial(run.finish, rounds["mean"], data.unclear) for run in runs], rounds


def _distribution(
    data: Prepared, callbacks: Callbacks
) -> tuple[list[Callable[[], Model]], dict[str, int]]:
    setup = data.setup
    outcome = pipeline.choose(setup, pipeline.settle(setup), callbacks)
    runs, rounds = outcome.runs, outcome.rounds
    for name in rounds:
        if callbacks.best and rounds[name] > callbacks.best:
            rounds[name] = callbacks.best
            for run in runs:
                run.rewind(name, callbacks.best)
    # In its own round, the last kept one still had trees that other parameters then took back.
    callbacks.log[max(max(rounds.values()) - 1, 0) :] = [callbacks.scores()]
    return [partial(pipeline.finish, setup, run, outcome) for run in runs], rounds
