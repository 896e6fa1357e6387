"""The scikit-learn estimator. It handles arguments, and leaves the work to the layers below."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import estimator_html_repr

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Roles
from cgbm_lgb._estimator.base import Results
from cgbm_lgb._fit import lightgbm_params, pipeline
from cgbm_lgb._fit.loop import parameter_booster
from cgbm_lgb._fit.settings import Method, Settings
from cgbm_lgb._model import display, file_format
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils import files, workers
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import Family, get_family


class CGBMRegressor(Results, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Cyclic gradient boosting: every parameter of a distribution, learnt from the features.

    Each parameter has its own LightGBM trees and its own stopping time. Nothing is checked
    before ``fit``. Columns are named by label, or by position if X is an array.

    Parameters
    ----------
    distribution : str or Family
        A name in ``distributions.FAMILIES``, or an instance of a family, built in or your own.
    exposure : column
        The number of units, such as policy years or claims, of which y is the total.
    offset : column, or dict from parameter to column
        A known term on the link scale. A single column is for the first parameter.
    weight : column
        Sample weights, which multiply each row's log-likelihood.
    groups : column
        Rows with the same value share a fold.
    truncation, censoring : column or float
        Deductibles and limits: a row is seen only if y reaches the first, and y at or above the
        second means "at least that". y and the predictions are of the ground-up loss.
    features : list of columns
        By default, all columns without one of the roles above.
    n_estimators : int
        The most rounds for each parameter: by default 5,000, or 100 without early stopping.
    early_stopping_rounds : int, "auto" or None
        A parameter stops after this many trees without a new minimum of its validation loss.
        ``"auto"`` is 20. None grows all ``n_estimators`` trees.
    stopping : "individual" or "shared"
        A stopping time for each parameter, or one for all.
    cv : int, float, splitter, or list of (train, validation) positions
        A number of folds or a fraction to hold out, to choose the stopping times before a refit
        on all rows. By default 5 folds below 100,000 rows, and a holdout of 20% from there on.
    update : "fisher", "newton", "gradient" or "line_search"
        A leaf's value: a Newton step with the expected or with the observed information, the
        mean negative gradient, or the minimum of the loss.
    cycle : "sequential" or "simultaneous"
        Take each gradient at the newest values, or all of a round's at its start.
    balance : bool
        End by shifting the mean so that predictions add up to the training responses, and the
        other intercepts to their maximum likelihood.
    learning_rate, max_depth, num_leaves
        As in LightGBM. By default the rate is 0.1, and each parameter goes through several kinds
        of tree in stages. With ``early_stopping_rounds`` given, the default is depth 3.
    per_parameter : dict
        ``{parameter: {setting: value}}``, which overrides the shared settings.
        ``"n_estimators": 0`` keeps a parameter constant, and ``"fixed": value`` sets it.
    checkpoint : path
        A folder in which a fit saves its progress. The same call goes on from there if it was
        killed, and removes its files once it has finished.
    random_state : int or NumPy generator
        Seeds the folds and any sampling. None is a fixed seed, so a fit always repeats.
    n_jobs : int
        Threads. By default all cores.
    verbose : bool
        Show a progress bar. By default only on a long fit in a terminal or a notebook.
    **settings
        Any other LightGBM setting, under any of its aliases, for all parameters.
    """

    def __init__(
        self,
        distribution: str | Family = "normal",
        *,
        exposure: Label | None = None,
        offset: Label | Mapping[str, Label] | None = None,
        weight: Label | None = None,
        groups: Label | None = None,
        truncation: Label | float | None = None,
        censoring: Label | float | None = None,
        features: Sequence[Label] | None = None,
        n_estimators: int | None = None,
        early_stopping_rounds: int | str | None = "auto",
        stopping: str = "individual",
        cv: Any = None,
        update: str = "fisher",
        cycle: str = "sequential",
        balance: bool = True,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        num_leaves: int | None = None,
        per_parameter: Mapping[str, Mapping[str, Any]] | None = None,
        checkpoint: files.PathLike | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
        **settings: Any,
    ) -> None:
        self.distribution = distribution
        self.exposure = exposure
        self.offset = offset
        self.weight = weight
        self.groups = groups
        self.truncation = truncation
        self.censoring = censoring
        self.features = features
        self.n_estimators = n_estimators
        self.early_stopping_rounds = early_stopping_rounds
        self.stopping = stopping
        self.cv = cv
        self.update = update
        self.cycle = cycle
        self.balance = balance
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.num_leaves = num_leaves
        self.per_parameter = per_parameter
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self._keywords = settings

    def __getattr__(self, name: str) -> Any:
        """A LightGBM keyword. scikit-learn allows attributes only for the named arguments."""
        if name in vars(self).get("_keywords", ()):
            return self._keywords[name]
        return object.__getattribute__(self, name)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """All arguments, with the LightGBM settings, which ``clone`` would otherwise drop."""
        return {**super().get_params(deep), **self._settings}

    def set_params(self, **params: Any) -> Self:
        """Set arguments, LightGBM settings, or one parameter's setting as ``size__max_depth``."""
        for name, value in sorted(params.items(), key=lambda item: "__" in item[0]):
            parameter, nested, setting = name.partition("__")
            if nested:
                own = dict(self.per_parameter or {})
                self.per_parameter = own | {parameter: {**own.get(parameter, {}), setting: value}}
            elif name in ARGUMENTS or name in self._assigned:
                setattr(self, name, value)
            else:
                self._keywords = self._keywords | {name: value}
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Fit afresh. If this fails or is interrupted, an earlier fit stays as it was.

        With ``X_val`` and ``y_val``, those rows choose the stopping times in place of ``cv``,
        and there is no refit.

        ``init_model`` starts the mean from a LightGBM Booster, estimator or model file, or all
        parameters from one of our models of this family. A parameter that it starts is frozen by
        ``per_parameter={name: {"n_estimators": 0}}``.
        """
        inputs = self._inputs(X, y, sample_weight, X_val, y_val, sample_weight_val, init_model)
        return self._keep(pipeline.fit(*inputs, self.cv, self.checkpoint))

    def save(self, path: files.PathLike) -> None:
        """Write the fitted model to one file, which ``cgbm_lgb.load`` reads."""
        files.write(path, self._to_document())

    def _keep(self, model: Model) -> Self:
        self._model, self._fitted_with = model, file_format.describe(self.get_params(deep=False))
        return self

    def _to_document(self) -> dict[str, Any]:
        return file_format.to_document(self.model_, self._fitted_with)

    @classmethod
    def _from_document(cls, document: Any, own_family: Family | None) -> Self:
        model, described = file_format.from_document(document, own_family)
        if unknown := set(described).difference(
            ARGUMENTS, lightgbm_params.MAIN_NAMES, lightgbm_params.REASONS
        ):
            raise ValueError(f"unknown arguments {sorted(unknown)}")
        estimator = cls().set_params(**deepcopy(described))
        estimator._model, estimator._fitted_with = model, described
        return estimator

    @property
    def _settings(self) -> dict[str, Any]:
        return self._keywords | self._assigned

    @property
    def _assigned(self) -> dict[str, Any]:
        """The LightGBM settings that were assigned as attributes."""
        return {
            name: value
            for name, value in vars(self).items()
            if name in self._keywords
            or (name in lightgbm_params.MAIN_NAMES and name not in ARGUMENTS)
        }

    @property
    def _n_jobs(self) -> int | None:
        aliases = (
            v for k, v in self._settings.items() if lightgbm_params.MAIN_NAMES.get(k) == "n_jobs"
        )
        return self.n_jobs or next(aliases, None)

    @property
    def feature_importances_(self) -> Any:
        """For each column of X, its ``importance_type`` (by default splits) in all parameters."""
        totals = self.importance(getattr(self, "importance_type", None) or "split").sum(axis=1)
        return totals.reindex(self.model_.schema.columns, fill_value=0).to_numpy()

    def _check(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> pipeline.Task:
        return task_of(self.get_params(deep=False), frame, y, sample_weight)

    def _inputs(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        init_model: Any = None,
    ) -> tuple[pipeline.Task, pd.DataFrame, list[pipeline.Table], Model | str | None]:
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("To validate on your own rows, give both X_val and y_val.")
        frame = frames.as_frame(X)
        if getattr(y, "shape", ())[1:] == (1,):
            warn(
                "A column-vector y was passed when a 1d array was expected. Its column is used.",
                DataConversionWarning,
            )
        task, held_out = self._check(frame, y, sample_weight), []
        if X_val is not None:
            with frames.located("X_val, y_val or sample_weight_val"):
                own = frames.align(frames.as_frame(X_val), frames.labels_of(frame))
                held_out = [(own, task.roles.observe(task.family, own, y_val, sample_weight_val))]
        return task, frame, held_out, starting_model(init_model, task.family)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        # score is a log-likelihood, not the R squared that scikit-learn's checks expect.
        tags.regressor_tags.poor_score = True
        with suppress(TypeError, ValueError):  # Nothing is checked before a fit.
            tags.target_tags.positive_only = get_family(self.distribution).support.lower >= 0
        return tags

    def _repr_html_(self) -> str:
        if self.__sklearn_is_fitted__():
            return display.to_html(self._model)
        return estimator_html_repr(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


ARGUMENTS = tuple(inspect.signature(CGBMRegressor).parameters)[:-1]


def task_of(
    arguments: Mapping[str, Any],
    frame: pd.DataFrame,
    y: Any,
    sample_weight: Any,
    averages: bool = False,
    kind: Callable[..., Settings] = Settings,
) -> pipeline.Task:
    """Check all of an estimator's arguments, and its training rows."""
    if not (workers.allreduce_sum(len(frame)) and frame.shape[1]):
        raise ValueError(
            f"X has {len(frame)} sample(s) and {frame.shape[1]} feature(s) "
            f"(shape={frame.shape}) while a minimum of 1 is required."
        )
    family = get_family(arguments["distribution"])
    roles = Roles.from_arguments(family, frame.columns, arguments, averages)
    method = Method(*(arguments[field.name] for field in fields(Method)))
    shared = {
        k: v for k, v in arguments.items() if k in lightgbm_params.RULES or k not in ARGUMENTS
    }
    settings = kind(family, method, shared, arguments["per_parameter"], ARGUMENTS)
    return pipeline.Task(family, roles, settings, roles.observe(family, frame, y, sample_weight))


@dataclass(frozen=True)
class ReadModel:
    """An ``init_model`` that has been read already."""

    content: Model | str | None


def starting_model(init_model: Any, family: Family) -> Model | str | None:
    """One of our models, or the text of one of LightGBM's."""
    if isinstance(init_model, ReadModel):
        return init_model.content
    if isinstance(init_model, CGBMRegressor):
        return init_model.model_
    if not isinstance(init_model, str | os.PathLike):
        return None if init_model is None else parameter_booster.text_of(init_model)
    if not files.is_ours(init_model):
        return Path(init_model).expanduser().read_text(encoding="utf-8", errors="replace")
    with file_format.opened(init_model) as document:
        if document.get("kind") != "FrequencySeverity":
            own = None if document["family"]["built_in"] else family
            return file_format.from_document(document, own)[0]
    raise ValueError(
        f"{init_model} holds a FrequencySeverity. Start from its frequency_ or its severity_."
    )
