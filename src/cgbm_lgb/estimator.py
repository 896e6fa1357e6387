"""The scikit-learn estimator. It handles arguments, and leaves the work to the layers below."""

import inspect
import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from cgbm_lgb import catalogue, fitting, frames, persistence, summary
from cgbm_lgb.arrays import Array
from cgbm_lgb.booster import Booster
from cgbm_lgb.distributions import Family, PredictedDistribution, get_family
from cgbm_lgb.frames import Label
from cgbm_lgb.likelihood import Likelihood
from cgbm_lgb.model import Model
from cgbm_lgb.observations import Roles
from cgbm_lgb.settings import Method, Settings


class CGBMRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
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
        As in LightGBM. By default a rate of 0.1 and, unless ``num_leaves`` is given, depth 3.
    per_parameter : dict
        ``{parameter: {setting: value}}``, which overrides the shared settings.
        ``"n_estimators": 0`` keeps a parameter constant, and ``"fixed": value`` sets it.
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
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self._keywords = tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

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
            else:
                setattr(self, name, value)
                if name not in (*_ARGUMENTS, *self._keywords):
                    self._keywords += (name,)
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
    ) -> Self:
        """Fit afresh. If this fails or is interrupted, an earlier fit stays as it was.

        With ``X_val`` and ``y_val``, those rows choose the stopping times in place of ``cv``,
        and there is no refit.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("To validate on your own rows, give both X_val and y_val.")
        frame = frames.as_frame(X)
        held_out = None if X_val is None else fitting.HeldOut(X_val, y_val, sample_weight_val)
        self._model = fitting.fit(self._check(frame, y, sample_weight), frame, held_out, self.cv)
        self._fitted_with = persistence.describe(self.get_params(deep=False))
        return self

    def predict(self, X: Any, *, n_trees: Mapping[str, int] | None = None) -> Array:
        """The expected response of each row, exposure included."""
        return self.predict_dist(X, n_trees=n_trees).mean()

    def predict_params(self, X: Any, *, n_trees: Mapping[str, int] | None = None) -> pd.DataFrame:
        """A column for each parameter, per unit of exposure, with offsets included.

        ``n_trees={parameter: k}`` gives an earlier stage: the starting intercepts, the first
        ``k`` trees of that parameter, and all trees of a parameter that is not named.
        """
        model = self._fitted
        frame = model.frame(X)
        values = model.parameters(frame, n_trees, self._n_jobs)
        return pd.DataFrame(values.T, frame.index, model.names.view(), copy=False)

    def predict_dist(
        self, X: Any, *, n_trees: Mapping[str, int] | None = None
    ) -> PredictedDistribution:
        """The distribution of each row's response, exposure included."""
        return self._fitted.distribution(self._fitted.frame(X), n_trees, self._n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted mean log-likelihood per row, every constant included. Higher is better.

        It is that of the loss as observed, under any truncation and censoring. Rows without
        exposure are left out.
        """
        return -self._likelihood(X, y, sample_weight).loss()

    def lightgbm_frame(self, X: Any) -> pd.DataFrame:
        """The features as the Boosters in ``boosters_`` take them: floats, with levels as codes."""
        model = self._fitted
        frame = model.frame(X)
        return pd.DataFrame(model.schema.encode(frame), frame.index, model.schema.safe_names)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which ``cgbm_lgb.load`` reads."""
        persistence.write(path, self._fitted, self._fitted_with)

    @property
    def n_trees_(self) -> dict[str, int]:
        """The number of trees kept for each parameter."""
        return {name: len(trees) for name, trees in self._fitted.trees.items()}

    @property
    def family_(self) -> Family:
        """The family, with any constant that the fit estimated, such as a Tweedie power."""
        return self._fitted.family

    @property
    def intercepts_(self) -> dict[str, float]:
        """Each parameter's intercept, on its link scale."""
        return dict(self._fitted.intercepts)

    @property
    def history_(self) -> pd.DataFrame:
        """The change in mean ``train`` and ``validation`` loss, by ``round`` and ``parameter``.

        It includes the trees beyond each stopping time. With folds, it pools them.
        """
        return self._fitted.history.copy()

    @property
    def boosters_(self) -> dict[str, list[Booster]]:
        """Each parameter's trees, without its intercept, for use on ``lightgbm_frame(X)``."""
        return self._fitted.boosters

    @property
    def balance_ratio_(self) -> float:
        """The observed over the expected total on the training rows, both weighted."""
        return self._fitted.balance_ratio

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.schema.columns)

    @property
    def feature_names_in_(self) -> Any:
        columns = self._fitted.schema.columns
        if not all(isinstance(label, str) for label in columns):
            raise AttributeError("The training data had no column names.")
        return np.array(columns, dtype=object)

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    @property
    def _settings(self) -> dict[str, Any]:
        """The LightGBM settings, whether they came as keywords or were assigned as attributes."""
        return {
            name: value
            for name, value in vars(self).items()
            if name in self._keywords or (name in catalogue.MAIN_NAMES and name not in _ARGUMENTS)
        }

    @property
    def _n_jobs(self) -> int | None:
        aliases = (v for k, v in self._settings.items() if catalogue.MAIN_NAMES.get(k) == "n_jobs")
        return self.n_jobs or next(aliases, None)

    def _check(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> fitting.Task:
        if 0 in frame.shape:
            raise ValueError(
                f"X has {len(frame)} sample(s) and {frame.shape[1]} feature(s) "
                f"(shape={frame.shape}) while a minimum of 1 is required."
            )
        family = get_family(self.distribution)
        roles = Roles.from_arguments(family, frame.columns, vars(self))
        method = Method(self.update, self.cycle, self.stopping, self.balance)
        shared = {name: getattr(self, name) for name in _ARGUMENTS if name in catalogue.RULES}
        settings = Settings(family, method, shared | self._settings, self.per_parameter, _ARGUMENTS)
        return fitting.Task(family, roles, settings, roles.observe(family, frame, y, sample_weight))

    def _likelihood(self, X: Any, y: Any, sample_weight: Any) -> Likelihood:
        model = self._fitted
        frame = model.frame(X)
        rows = model.roles.observe(model.family, frame, y, sample_weight)
        frame, rows = fitting.informative(frame, rows)
        likelihood = Likelihood(model.family, rows, model.intercepts)
        sums = model.tree_sums(frame, None, self._n_jobs)
        for name, total in zip(model.family.parameters, sums, strict=True):
            likelihood.move(name, likelihood.scores[name] + total)
        return likelihood

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        # score is a log-likelihood, not the R squared that scikit-learn's checks expect.
        tags.regressor_tags.poor_score = True
        return tags

    def _repr_html_(self) -> str:
        if self.__sklearn_is_fitted__():
            return summary.to_html(self._model)
        return estimator_html_repr(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


_ARGUMENTS = tuple(inspect.signature(CGBMRegressor).parameters)[:-1]


def load(path: str | os.PathLike[str], distribution: Family | None = None) -> CGBMRegressor:
    """Read a model that ``save`` wrote. A damaged file raises ValueError, and runs no code.

    A model of your own family needs an instance of that family as ``distribution``.
    """
    model, described = persistence.read(path, distribution)
    # Each argument becomes an attribute, so a file must not choose the names.
    if unknown := set(described).difference(_ARGUMENTS, catalogue.MAIN_NAMES, catalogue.REASONS):
        raise ValueError(
            f"{path} does not hold a valid model: unknown arguments {sorted(unknown)}."
        )
    estimator = CGBMRegressor().set_params(**deepcopy(described))
    estimator._model, estimator._fitted_with = model, described
    return estimator
