"""A search over each parameter's tree settings, with Optuna."""

import time
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import folds
from cgbm_lgb._estimator.inputs import check_inputs
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.lockstep import Callback
from cgbm_lgb._fit.loop.losses import pooled_loss, validation_loss
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import CVResult, InitialValues, Split, TrainingData
from cgbm_lgb._fit.steps.boost import boost, one_fold
from cgbm_lgb._fit.steps.calibrate import calibrate
from cgbm_lgb._fit.steps.initialise import initial_values, initialise
from cgbm_lgb._fit.steps.prepare import Inputs, prepare_splits, with_folds, with_validation
from cgbm_lgb._fit.steps.select import select
from cgbm_lgb._utils import checks, messages, workers
from cgbm_lgb._utils.messages import extra
from cgbm_lgb.dask import DaskCGBMRegressor

__all__ = ["Tuned", "tune"]

_TRIALS = 50
#: A trial is first judged after this many rounds, and then at every tenth.
_WARM_UP = 40


class Tuned(NamedTuple):
    """The best estimator, fitted on all rows, and a row for each trial."""

    model: CGBMRegressor
    trials: pd.DataFrame


def tune(
    estimator: CGBMRegressor,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    n_trials: int | None = None,
    timeout: float | None = None,
    space: Mapping[str, Any] | None = None,
    **fit_arguments: Any,
) -> Tuned:
    """Search for the settings with the lowest validation loss, and fit a clone with them.

    Every trial chooses its stopping times on the same rows, those of the estimator's ``cv``. The
    first has the estimator as it is. A trial is pruned once it would stay behind the best one
    even if the gain from the second half of its rounds came again. With a ``DaskCGBMRegressor``,
    every trial runs on all workers.

    Parameters
    ----------
    estimator : CGBMRegressor
        It is not changed.
    X, y, sample_weight
        As for ``fit``.
    n_trials, timeout : int, and seconds
        The search ends with whichever comes first: by default after 50 trials. The first trial
        and the final fit are never cut short.
    space : dict
        By setting, as in ``set_params``: a list of choices, or an Optuna distribution. By default,
        those of each parameter's depth, leaf size, shrinkage and column sampling that you have not
        set, and the learning rate of all parameters but the first.
    **fit_arguments
        ``X_val``, ``y_val``, ``sample_weight_val`` and ``init_model``, as for ``fit``.

    Returns
    -------
    Tuned
        The fitted ``model``, and a table of the ``trials``.
    """
    optuna = extra("optuna", "tuning")
    if isinstance(estimator, DaskCGBMRegressor):
        search = partial(tune, n_trials=n_trials, timeout=timeout, space=space)
        local, trials = estimator.on_workers(search, X, y, sample_weight, **fit_arguments)
        best = clone(estimator).set_params(**local.get_params(deep=False))
        return Tuned(best.with_model(local.model_), trials)
    if type(estimator).fit is not CGBMRegressor.fit:
        raise TypeError(f"tune takes a CGBMRegressor, not {type(estimator).__name__}.")
    if n_trials is not None or timeout is None:
        checks.whole(1).check("n_trials", n_trials := _TRIALS if n_trials is None else n_trials)
    if timeout is not None:
        checks.POSITIVE.check("timeout", timeout)
    deadline = time.monotonic() + (timeout or np.inf)
    splits: list[Any] = []

    def set_up(settings: Mapping[str, Any]) -> tuple[Inputs, TrainingData, FitConfig]:
        arguments = clone(estimator).set_params(**settings).get_params(deep=False)
        inputs = check_inputs(arguments, X, y, sample_weight, **fit_arguments)
        data, config = prepare_splits(inputs)
        if hasattr(cv := estimator.cv, "get_n_splits") and not (splits or inputs.validation):
            # A splitter without a seed would give every trial other rows.
            groups = folds.read_groups(inputs.frame, inputs.roles.groups)
            splits.extend(cv.split(inputs.frame, inputs.rows.y, groups))
        if not (config.stops_early or inputs.validation):
            return inputs, with_folds(data, inputs, splits or cv), config
        return inputs, with_validation(data, config, inputs._replace(cv=splits or cv)), config

    def attempt(trial: Any) -> float:
        if not trial.number:
            return _loss(
                base_data, base_config, base_initial, trial, _Pruner(trial, np.inf, np.inf)
            )
        _, data, config = set_up({k: _suggest(trial, k, own) for k, own in choices.items()})
        if data.family == base_data.family:
            initial = initial_values(data, config, base_initial.family)
        else:
            initial = initialise(data, config)
        best = study.best_trial.user_attrs["first member"]
        return _loss(data, config, initial, trial, _Pruner(trial, best, deadline))

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        # The final fit gives the warnings that matter, once.
        with messages.collected():
            inputs, base_data, base_config = set_up({})
            base_initial = initialise(base_data, base_config)
            choices = (
                _default_space(inputs, base_data, base_config) if space is None else dict(space)
            )
            if not choices and n_trials != 1:
                raise ValueError("Every setting is given, so name those to search in space=.")
            study = _study(optuna, base_config.seed)
            study.optimize(attempt, 1)
            for settings in _openings(list(choices)) if space is None and choices else ():
                study.enqueue_trial(settings)
            done = 1
            while done != n_trials and not _is_past(deadline):
                study.optimize(attempt, 1)
                done += 1
    finally:
        optuna.logging.set_verbosity(verbosity)
    best = clone(estimator).set_params(**study.best_params)
    return Tuned(best.fit(X, y, sample_weight, **fit_arguments), _table(study, list(choices)))


def _study(optuna: Any, seed: int) -> Any:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(n_startup_trials=5, multivariate=True, seed=seed)
    return optuna.create_study(sampler=sampler)


def _is_past(deadline: float) -> bool:
    return deadline < np.inf and workers.anywhere(time.monotonic() > deadline)


def _default_space(inputs: Inputs, data: TrainingData, config: FitConfig) -> dict[str, Any]:
    optuna = extra("optuna", "tuning")
    whole, real = optuna.distributions.IntDistribution, optuna.distributions.FloatDistribution
    space: dict[str, Any] = {}
    for position, (name, boosted) in enumerate(config.parameters.items()):
        given = inputs.settings.given(name)
        own = {
            "max_depth": whole(1, 8),
            "min_data_in_leaf": whole(5, max(data.train.rows.count // 50, 20), log=True),
            "lambda_l2": real(1.0, 1e4, log=True),
            "feature_fraction": real(0.4, 1.0),
        }
        if "num_leaves" in given:
            del own["max_depth"]
        # A lower rate for all is always a little better, and slower. What matters is their ratio.
        if position:
            own["learning_rate"] = real(0.01, 0.2, log=True)
        space |= {
            f"{name}__{key}": own[key] for key in own if boosted.max_rounds and key not in given
        }
    return space


def _openings(names: Sequence[str]) -> list[dict[str, float]]:
    """Sensible first trials. Random points in so many dimensions would all be pruned."""
    common = {"min_data_in_leaf": 20, "feature_fraction": 1.0, "learning_rate": 0.05}
    openings = [
        common | {"max_depth": depth, "lambda_l2": shrinkage}
        for depth, shrinkage in ((5, 300.0), (2, 100.0), (7, 1000.0), (3, 3000.0))
    ]
    return [{name: own[name.partition("__")[2]] for name in names} for own in openings]


def _suggest(trial: Any, name: str, choices: Any) -> Any:
    if isinstance(choices, list | range) or hasattr(choices, "choices"):
        return trial.suggest_categorical(name, list(getattr(choices, "choices", choices)))
    if not hasattr(choices, "low"):
        raise TypeError(
            f"space[{name!r}] must be a list of choices or an Optuna distribution, not {choices!r}."
        )
    suggest = trial.suggest_int if isinstance(choices.low, int) else trial.suggest_float
    return suggest(name, choices.low, choices.high, step=choices.step, log=choices.log)


class _Pruner(Callback):
    """Judges a trial by its first member, against that of the best trial.

    Optuna's own pruners compare trials at the same round, which would favour deep trees.
    """

    def __init__(self, trial: Any, best: float, deadline: float) -> None:
        self._trial, self._best, self._deadline = trial, best, deadline
        self._losses: dict[int, float] = {}
        self._judged = True

    def before_boosting(self, folds: Sequence[CyclicBooster]) -> None:
        self._folds = folds

    def after_round(self, k: int, rounds: Mapping[str, int]) -> bool:
        losses = self._losses
        if self._judged and k % 5 == 0:
            losses[k] = validation_loss(self._folds)
            self._trial.report(losses[k], k)
        due = self._judged and k >= _WARM_UP and k % 10 == 0
        if (due and 2 * losses[k] - losses[k // 2] > self._best) or _is_past(self._deadline):
            raise extra("optuna", "tuning").TrialPruned
        return False

    def after_boosting(self, rounds: dict[str, int]) -> None:
        if self._judged:
            self._trial.set_user_attr("first member", validation_loss(self._folds))
        self._judged = False


def _loss(
    data: TrainingData, config: FitConfig, initial: InitialValues, trial: Any, pruner: _Pruner
) -> float:
    """The validation loss of the finished models, with their final intercepts."""
    selected = select(data, config, initial, pruner)
    trial.set_user_attr("rounds", selected.rounds)
    # The user's validation rows judge the average of all fits. A fold's rows judge its own model.
    sides = [splits[1] for splits in data.folds]
    if sides[0].positions is None:
        return _finished(data, config, initial, selected, sides[0]).loss()
    folds = (one_fold(data, initial, selected, k) for k in range(len(sides)))
    return pooled_loss(
        [
            _finished(own, config, start, chosen, side)
            for (own, start, chosen), side in zip(folds, sides, strict=True)
        ]
    )


def _finished(
    data: TrainingData, config: FitConfig, initial: InitialValues, selected: CVResult, side: Split
) -> Objective:
    """The members' validation rows, at the scores of the model that a fit would make of them."""
    model = calibrate(data, config, initial, selected, boost(data, config, initial, selected))
    objective = Objective(initial.family, side.rows, model.intercepts)
    for name, weights in selected.weights.items():
        for weight, member in zip(weights, selected.members, strict=True):
            for fold in member.folds:
                start = objective.constant_scores(name, fold.intercepts[name])
                objective.plus({name: weight / len(member.folds) * (fold.scores[1][name] - start)})
    return objective


def _table(study: Any, settings: list[str]) -> pd.DataFrame:
    rows = [
        {
            "loss": trial.value if trial.state.name == "COMPLETE" else np.nan,
            "state": trial.state.name.lower(),
            "seconds": trial.duration.total_seconds(),
            **{name: trial.params.get(name) for name in settings},
            **{f"rounds {name}": k for name, k in trial.user_attrs.get("rounds", {}).items()},
        }
        for trial in study.trials
        if trial.state.is_finished()
    ]
    return pd.DataFrame(rows).rename_axis("trial")
