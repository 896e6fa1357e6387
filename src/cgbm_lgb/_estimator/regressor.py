"""The scikit-learn estimator. It handles arguments, and leaves the work to the layers below."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

from sklearn.utils import estimator_html_repr

from cgbm_lgb._data.frames import Label
from cgbm_lgb._estimator.inputs import check_inputs, verbosity
from cgbm_lgb._estimator.predicting import SingleFamily
from cgbm_lgb._fit import lightgbm_params
from cgbm_lgb._fit.pipeline import fit_model
from cgbm_lgb._model import display, file_format
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._utils import files
from cgbm_lgb._utils.progress import fitting
from cgbm_lgb.distributions import Family, get_family


class CGBMRegressor(SingleFamily):
    """Cyclic gradient boosting: every parameter of a distribution, learnt from the features.

    Each parameter has its own smooth terms, LightGBM trees and stopping time. Nothing is checked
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
    smooth : bool or "auto"
        Start each parameter from a smooth curve for each number, and credibility-weighted levels
        for each factor. ``"auto"`` does so unless ``early_stopping_rounds`` is None.
    average : bool, int or "auto"
        Average the models of several folds and kinds of tree. False keeps the best kind, and
        refits it on all rows. A number is that of the folds' models.
    spatial : pair of columns
        Two coordinates, such as ``("long", "lat")``, that also get a smooth surface.
    nested : dict
        From a factor to its parent, as in ``{"model": "make"}``. A thin or unseen level leans on
        its parent's rate.
    interactions : list of pairs of columns, or int
        For a model of one-way and two-way effects only: the pairs that may interact, or how many
        to find. By default the trees are free.
    trend : column
        Years or dates. The mean gets a yearly factor, which is not shrunk, and which goes on
        beyond the training rows. See ``trend_``, ``select_trend`` and ``hold``.
    controls : list of columns
        Factors whose levels are not shrunk, so that each balances, to be fixed with ``hold``.
        If the trend's column is one too, the line through its levels prices all other dates.
    n_estimators : int
        The most rounds for each parameter: by default 5,000, or 100 without early stopping.
    early_stopping_rounds : int, "auto" or None
        A parameter stops after this many trees without a new minimum of its validation loss.
        ``"auto"`` is 20. None grows all ``n_estimators`` trees.
    stopping : "individual" or "shared"
        A stopping time for each parameter, or one for all.
    cv : int, float, splitter, or list of (train, validation) positions
        A number of folds or a fraction to hold out, to choose the stopping times. By default 5
        folds, drawn twice, or 3 on a large table. After a holdout, or splits that do not hold out
        all rows alike, there is a refit.
    update : "fisher", "newton", "gradient" or "line_search"
        A leaf's value: a Newton step with the expected or with the observed information, the
        mean negative gradient, or the minimum of the loss.
    cycle : "sequential" or "simultaneous"
        Take each gradient at the newest values, or all of a round's at its start.
    balance : bool
        End by shifting the mean so that predictions add up to the training responses, and the
        other intercepts to their maximum likelihood.
    learning_rate, max_depth, num_leaves
        As in LightGBM. By default they differ between the averaged kinds of tree, with a rate
        from 0.1 to 0.2. Without early stopping, the rate is 0.1 and the depth is 3.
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
        Show the progress of a fit, and of any long call after it, such as a tariff or a report. By
        default it shows only after two seconds, in a terminal or a notebook.
    **settings
        Any other LightGBM setting, under any of its aliases, for all parameters. And
        ``split_on_sample=False``, which finds a large table's splits on all of its rows.

    Notes
    -----
    On its link scale, parameter ``j`` is ``intercept_j + offset_j + smooth terms + trees``. In each
    round the parameters take turns to add a tree, fitted to the gradient of the negative
    log-likelihood at the newest values of all of them.

    References
    ----------
    Delong, Lindholm and Zakrisson (2023), A Note on Multi-Parametric Gradient Boosting Machines
    with Non-Life Insurance Applications.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> policies = cg.datasets.simulate_motor(2000).policies
    >>> model = cg.CGBMRegressor("negative_binomial", exposure="Exposure", features=["BonusMalus"])
    >>> list(model.fit(policies, policies["ClaimNb"]).predict_params(policies))
    ['mean', 'size']
    >>> round(model.balance_ratio_, 6)
    1.0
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
        smooth: bool | str = "auto",
        average: bool | int | str = "auto",
        spatial: Sequence[Label] | None = None,
        nested: Mapping[Label, Label] | None = None,
        interactions: int | Sequence[Sequence[Label]] | None = None,
        trend: Label | None = None,
        controls: Sequence[Label] | None = None,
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
        self.smooth = smooth
        self.average = average
        self.spatial = spatial
        self.nested = nested
        self.interactions = interactions
        self.trend = trend
        self.controls = controls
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
        """Change arguments before the next fit.

        Parameters
        ----------
        **params
            Arguments, LightGBM settings, or one parameter's setting as ``size__max_depth``.

        Returns
        -------
        self
        """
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

        Parameters
        ----------
        X : table
            A pandas, Polars or Arrow table, or an array, with the features and any role's column.
        y : array
            Each row's response, as a total over its exposure.
        sample_weight : array
            Multiplies each row's log-likelihood.
        X_val, y_val, sample_weight_val
            Rows that choose the stopping times in place of ``cv``. There is then no refit.
        init_model : model or path
            Starts the mean from a LightGBM Booster, estimator or model file, or all parameters
            from one of our models of this family. A parameter that it starts is frozen by
            ``per_parameter={name: {"n_estimators": 0}}``.

        Returns
        -------
        self
        """
        rows = X, y, sample_weight, X_val, y_val, sample_weight_val
        arguments = self.get_params(deep=False)
        with fitting(verbosity(arguments)):
            model = fit_model(check_inputs(arguments, *rows, init_model))
        self._model = self._with_arguments(model)
        return self

    @property
    def model_(self) -> Model:
        """With the threads that are asked for now.

        :meta private:
        """
        model, n_jobs = super().model_, self._n_jobs
        return model if model.n_jobs == n_jobs else replace(model, n_jobs=n_jobs)

    @classmethod
    def from_file(cls, content: file_format.ModelFile) -> Self:
        """The estimator in a model file.

        :meta private:
        """
        (model,) = content.models
        known = ARGUMENTS, lightgbm_params.MAIN_NAMES, lightgbm_params.REASONS
        if unknown := set(model.arguments).difference(*known):
            raise ValueError(f"unknown arguments {sorted(unknown)}")
        return cls().set_params(**deepcopy(dict(model.arguments))).with_model(model)

    def to_file(self) -> file_format.ModelFile:
        return file_format.ModelFile("CGBMRegressor", [self.model_])

    def _with_arguments(self, model: Model) -> Model:
        arguments = storable(self.get_params(deep=False))
        return replace(model, arguments=arguments, n_jobs=self._n_jobs)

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
