"""Step 3: on validation rows, choose each parameter's schedule and stopping time."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from cgbm_lgb._fit import dispersion_correction, schedules
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop.checkpoints import Checkpoint
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.early_stopping import EarlyStopping
from cgbm_lgb._fit.loop.lockstep import Callback
from cgbm_lgb._fit.results import CVResult, InitialValues, TrainingData
from cgbm_lgb._utils.messages import listing, warn
from cgbm_lgb._utils.progress import progress

#: A later schedule must gain this much in total validation log-likelihood, or it may be chance.
_MARGIN = 2.0


def select(
    data: TrainingData, config: FitConfig, initial: InitialValues, callback: Callback | None = None
) -> CVResult:
    candidates = _candidates(data, config)
    best = cross_validate(data, first_schedules(data, config), initial, callback)
    for attempt in count(1):
        # A parameter tries its next schedule for as long as it has kept the last one.
        further = {
            name: own[attempt]
            for name, own in candidates.items()
            if attempt < len(own) and best.schedules[name] == own[attempt - 1]
        }
        if not further:
            break
        trial = config.with_schedules({**best.schedules, **further})
        best = _better_of(data, initial, best, cross_validate(data, trial, initial, callback))
    _warn_if_unfinished(config, best.rounds)
    if candidates and data.needs_refit and config.balance and any(best.rounds.values()):
        correction = dispersion_correction.estimate(data, initial, best.folds)
        best = replace(best, dispersion_correction=correction)
    return best


def cross_validate(
    data: TrainingData, config: FitConfig, initial: InitialValues, callback: Callback | None = None
) -> CVResult:
    """Boost all folds in step, until every parameter has stopped.

    A plain fit needs the folds' scores only. A caller with a callback gets their trees too.
    """
    loop = EarlyStopping([CyclicBooster(config, initial, splits) for splits in data.folds])
    title = "Choosing stopping times" if data.needs_refit else "Boosting"
    with progress(title, config.verbose) as show:
        loop.run(show, callback, Checkpoint.of("select", config, initial))
    with_trees = callback is not None or not data.needs_refit
    return CVResult(
        rounds=loop.rounds,
        schedules={name: own.schedule for name, own in config.parameters.items()},
        phase_ends={name: loop.phase_ends.get(name, []) for name in config.parameters},
        history=loop.history,
        folds=[fold.result(loop.rounds, with_trees) for fold in loop.folds],
    )


def first_schedules(data: TrainingData, config: FitConfig) -> FitConfig:
    return config.with_schedules({name: own[0] for name, own in _candidates(data, config).items()})


def _candidates(data: TrainingData, config: FitConfig) -> dict[str, tuple[schedules.Schedule, ...]]:
    """The schedules to try in turn, for each parameter whose kinds of tree the fit chooses."""
    return {
        name: schedules.candidates(position == 0, data.train.rows.count)
        for position, (name, own) in enumerate(config.parameters.items())
        # Under deductibles or limits, the parameters must advance at a like pace.
        if own.chooses_schedule and own.max_rounds and not data.train.rows.bounds
    }


def _better_of(
    data: TrainingData, initial: InitialValues, best: CVResult, trial: CVResult
) -> CVResult:
    """The best result so far, with those parameters of a trial that validate better."""
    loss_of = partial(dispersion_correction.validation_loss, data, initial)
    margin = _MARGIN / sum(splits[1].rows.count for splits in data.folds)
    lowest, loss = loss_of(best.folds), loss_of(trial.folds)
    # One parameter's gain may rest on another's. So if the trial wins, it gives parameters back.
    if loss < lowest - margin:
        best, trial, lowest, margin = trial, best, loss, -margin
    for name in data.train.bins.datasets:
        mixed = _with_parameter(best, trial, name)
        if (loss := loss_of(mixed.folds)) < lowest - margin:
            best, lowest = mixed, loss
    return best


def _with_parameter(result: CVResult, other: CVResult, name: str) -> CVResult:
    """One result, with all that one parameter has learnt in another on the same rows."""

    def mixed(own: Any, theirs: Any, *fields: str) -> Any:
        changes = {f: {**getattr(own, f), name: getattr(theirs, f)[name]} for f in fields}
        return replace(own, **changes)

    folds = [
        replace(
            mixed(own, theirs, "trees", "phases"),
            scores=[{**a, name: b[name]} for a, b in zip(own.scores, theirs.scores, strict=True)],
        )
        for own, theirs in zip(result.folds, other.folds, strict=True)
    ]
    chosen = mixed(result, other, "rounds", "schedules", "phase_ends", "history")
    return replace(chosen, folds=folds)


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
