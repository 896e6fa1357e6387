"""What a fitted estimator answers: predictions, explanations and exports."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from cgbm_lgb._data import observations
from cgbm_lgb._data.frames import Label
from cgbm_lgb._fit import pipeline
from cgbm_lgb._fit.loop.parameter_booster import Booster
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._model import export
from cgbm_lgb._model.explain import Shapley, sweep
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import Family, PredictedDistribution
from cgbm_lgb.tariff._tables import Tariff


class Results:
    """The methods of a fitted estimator. Where a ``parameter`` is left out, it is the first."""

    _model: Model

    @property
    def _n_jobs(self) -> int | None:
        raise NotImplementedError

    def predict(self, X: Any, *, n_trees: Mapping[str, int] | None = None) -> Array:
        """The expected response of each row, exposure included."""
        return self.predict_dist(X, n_trees=n_trees).mean()

    def predict_params(self, X: Any, *, n_trees: Mapping[str, int] | None = None) -> pd.DataFrame:
        """A column for each parameter, per unit of exposure, with offsets included.

        ``n_trees={parameter: k}`` gives an earlier stage: the starting intercepts, the first
        ``k`` trees of that parameter, and all trees of a parameter that is not named.
        """
        model = self.model_
        frame = model.frame(X)
        values = model.parameters(frame, n_trees, self._n_jobs)
        return pd.DataFrame(values.T, frame.index, model.names.view(), copy=False)

    def predict_dist(
        self, X: Any, *, n_trees: Mapping[str, int] | None = None
    ) -> PredictedDistribution:
        """The distribution of each row's response, exposure included."""
        return self.model_.distribution(self.model_.frame(X), n_trees, self._n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted mean log-likelihood per row, every constant included. Higher is better.

        It is that of the loss as observed, under any truncation and censoring. Rows without
        exposure are left out.
        """
        return -self._likelihood(X, y, sample_weight).loss()

    def hold(self, values: Mapping[Label, Any]) -> Self:
        """A copy that scores all rows at one value of some features or offset columns.

        A control variable such as the accident year is fitted, and then held at the level to
        price for: ``model.hold({"Year": 2025})``. X then no longer needs that column.
        """
        held = copy(self)
        held._model = self.model_.hold(values)
        return held

    def importance(self, kind: str = "gain") -> pd.DataFrame:
        """Features by parameters: the splits' total ``"gain"``, or their count, ``"split"``."""
        return self.model_.importance(kind)

    def contributions(self, X: Any, parameter: str | None = None) -> pd.DataFrame:
        """SHAP values and a last column ``base``: together, the link scale less any offset."""
        frame = self.model_.frame(X)
        return self._shapley(frame, parameter).table(frame.index)

    def explain(self, X: Any, parameter: str | None = None) -> Any:
        """The contributions as a ``shap.Explanation`` with level names, for shap's own plots."""
        return self._shapley(self.model_.frame(X), parameter).for_shap()

    def ice(
        self,
        X: Any,
        feature: Label,
        of: str | float | None = None,
        grid: Iterable[Any] | None = None,
    ) -> pd.DataFrame:
        """Each row's prediction for one unit of exposure, at each value of a feature.

        ``of`` is a parameter, ``"mean"``, ``"variance"``, or a probability for that quantile.
        The default ``grid`` has every level, or up to 50 values that span the feature in X.
        """
        model = self.model_
        frame = model.frame(X)
        values, curves = sweep(model, frame, feature, of, grid, self._n_jobs)
        return pd.DataFrame(np.array(list(curves)).T, frame.index, values)

    def partial_dependence(
        self,
        X: Any,
        feature: Label,
        of: str | float | None = None,
        grid: Iterable[Any] | None = None,
        sample_weight: Any = None,
    ) -> pd.Series:
        """The average of ``ice`` over the rows. The weight can be their exposure."""
        model = self.model_
        frame = model.frame(X)
        weight = observations.read_sample_weight(frame, sample_weight)
        values, curves = sweep(model, frame, feature, of, grid, self._n_jobs)
        name = model.parameter(None) if of is None else of
        return pd.Series([np.average(curve, weights=weight) for curve in curves], values, name=name)

    def tariff(
        self, parameter: str | None = None, reference: Mapping[Label, Any] | None = None
    ) -> Tariff:
        """A base rate and a table of relativities for each feature, if each tree has one feature.

        A relativity is 1 at the feature's value in ``reference``, and else on average.
        """
        return Tariff.of(self.model_, parameter, reference or {})

    def to_lightgbm(self, parameter: str | None = None) -> Booster:
        """One parameter as a plain Booster for ``lightgbm_frame(X)``, without offset or exposure.

        Its raw score is on the link scale. Its prediction undoes a log or a logit link.
        """
        return export.to_lightgbm(self.model_, parameter)

    def lightgbm_frame(self, X: Any) -> pd.DataFrame:
        """The features as our Boosters take them: floats, with levels as codes."""
        return export.frame(self.model_, self.model_.frame(X))

    def lightgbm_recipe(self) -> str:
        """As JSON, how to build ``lightgbm_frame`` and use its scores without this package."""
        return export.recipe(self.model_)

    @property
    def n_trees_(self) -> dict[str, int]:
        """The number of trees that this fit kept for each parameter, beyond any of init_model."""
        return {name: len(trees) for name, trees in self.model_.trees.items()}

    @property
    def family_(self) -> Family:
        """The family, with any constant that the fit estimated, such as a Tweedie power."""
        return self.model_.family

    @property
    def intercepts_(self) -> dict[str, float]:
        """Each parameter's intercept, on its link scale."""
        return dict(self.model_.intercepts)

    @property
    def history_(self) -> pd.DataFrame:
        """The change in mean ``train`` and ``validation`` loss, by ``round`` and ``parameter``.

        It includes the trees beyond each stopping time. With folds, it pools them.
        """
        return self.model_.history.copy()

    @property
    def boosters_(self) -> dict[str, list[Booster]]:
        """Each parameter's trees, fit by fit and without its intercept, for ``lightgbm_frame``."""
        return export.boosters(self.model_)

    @property
    def balance_ratio_(self) -> float:
        """The observed over the expected total on the training rows, both weighted."""
        return self.model_.balance_ratio

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the training table, features or not."""
        return len(self.model_.schema.columns)

    @property
    def feature_names_in_(self) -> Any:
        """The names of those columns."""
        columns = self.model_.schema.columns
        if not all(isinstance(label, str) for label in columns):
            raise AttributeError("The training data had no column names.")
        return np.array(columns, dtype=object)

    @property
    def model_(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _shapley(self, frame: pd.DataFrame, parameter: str | None) -> Shapley:
        model = self.model_
        return Shapley.of(model, model.schema.encode(frame), parameter, self._n_jobs)

    def _likelihood(self, X: Any, y: Any, sample_weight: Any) -> Objective:
        model, names = self.model_, self.model_.family.parameters
        frame = model.frame(X)
        rows = model.roles.observe(model.family, frame, y, sample_weight)
        frame, rows = pipeline.informative(frame, rows)
        likelihood = Objective(model.family, rows, dict.fromkeys(names, 0.0))
        sums = model.link_scale(model.schema.encode(frame), {}, names, None, self._n_jobs)
        for name, total in zip(names, sums, strict=True):
            likelihood.move(name, likelihood.scores[name] + total)
        return likelihood

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")
