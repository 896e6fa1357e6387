"""The protocol that all estimators share, and the methods that follow from it."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._data.roles import Roles, read_sample_weight
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._estimator.confidence import GivesConfidence
from cgbm_lgb._estimator.tariffs import MakesTariffs
from cgbm_lgb._model import file_format
from cgbm_lgb._model.explain import ShapValues
from cgbm_lgb._utils import files, status
from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.distributions import PredictedDistribution

NO_CLAIMS = "claims= is for a FrequencySeverity. Give this model its rows as X and y."


class FittedModel(Protocol):
    """What every estimator's ``model_`` has. It never changes."""

    @property
    def schema(self) -> Schema: ...
    @property
    def roles(self) -> Roles: ...
    @property
    def balance_ratio(self) -> float: ...
    @property
    def fit_summary(self) -> Mapping[str, Any]: ...
    def frame(self, X: Any) -> pd.DataFrame: ...
    def hold(self, values: Mapping[Label, Any]) -> Self: ...


class Observed(NamedTuple):
    """The rows of X that count, their response, and the distribution that is predicted for it."""

    kept: Mask
    rows: Observations
    distribution: PredictedDistribution
    #: For a reader: what the response is, unless it is the whole ground-up loss.
    note: str = ""


M = TypeVar("M", bound=FittedModel)


class Estimator(
    GivesConfidence,
    MakesTariffs,
    RegressorMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
    Generic[M],
    metaclass=ABCMeta,
):
    """Diagnostics, reports and files reach any estimator through these methods alone.

    Those marked ``:meta private:`` are for this package, and are left out of the manual.
    """

    _model: M
    #: Whether y may have the number of claims before their total.
    takes_claim_counts: ClassVar[bool] = False

    @property
    def model_(self) -> M:
        """All that the fit has learnt.

        :meta private:
        """
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    @property
    @abstractmethod
    def parts_(self) -> Mapping[str, Any]:
        """Each ``CGBMRegressor`` in it, by the prefix of its parameters.

        :meta private:
        """

    @abstractmethod
    def predict_dist(self, X: Any) -> PredictedDistribution: ...

    @abstractmethod
    def observe(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Observed:
        """Check y, and predict what it shows.

        :meta private:
        """

    @abstractmethod
    def recalibrated(self, X: Any, y: Any, sample_weight: Any, claims: Any) -> Self:
        """A copy with the intercepts that these rows call for.

        :meta private:
        """

    def claim_totals(self, X: Any, y: Any, claims: Any) -> Array:
        """From a table of single claims to a y that ``observe`` takes.

        :meta private:
        """
        raise TypeError(NO_CLAIMS)

    def progress_setting(self) -> int | None:
        """The ``verbose`` of its parts, which also holds for the calls that follow a fit.

        :meta private:
        """
        # LightGBM's other name for it comes as a keyword.
        parts = self.parts_.values()
        return status.verbosity_of(getattr(part, "verbosity", part.verbose) for part in parts)

    def with_model(self, model: M) -> Self:
        """A copy of this estimator that holds another fitted model.

        :meta private:
        """
        result = copy(self)
        result.__dict__.update(_model=model)
        return result

    @abstractmethod
    def to_file(self) -> file_format.ModelFile:
        """What ``save`` writes.

        :meta private:
        """

    @abstractmethod
    def _shap_values(self, frame: pd.DataFrame, parameter: str | None) -> ShapValues: ...

    @abstractmethod
    def _sweep(
        self, frame: pd.DataFrame, label: Label, of: str | float | None, grid: Iterable[Any] | None
    ) -> tuple[str | float, pd.Index, Iterator[Array]]:
        """What ``of`` stands for, a grid of one feature, and all rows' values at each point."""

    def save(self, path: files.PathLike) -> None:
        """Write the fitted model to one file, which ``cgbm_lgb.load`` reads.

        Parameters
        ----------
        path : str or path
            If writing fails, an earlier file of that name stays as it was.
        """
        file_format.write(path, self.to_file())

    def hold(self, values: Mapping[Label, Any]) -> Self:
        """Score all rows at one value of some features or offset columns.

        A control variable such as the accident year is fitted, and then held at the level to
        price for: ``model.hold({"Year": 2025})``.

        Parameters
        ----------
        values : dict
            From column to value.

        Returns
        -------
        estimator
            A copy, for which X no longer needs those columns.
        """
        return self.with_model(self.model_.hold(values))

    def importance(self, kind: str = "gain") -> pd.DataFrame:
        """How much each feature matters to each parameter.

        Parameters
        ----------
        kind : "gain" or "split"
            The total gain of the splits on a feature, or their number.

        Returns
        -------
        DataFrame
            A row for each feature, and a column for each parameter.
        """
        labels = list(dict.fromkeys(self.model_.schema.labels))
        tables = [
            part.model_.importance(kind).reindex(labels, fill_value=0).add_prefix(prefix)
            for prefix, part in self.parts_.items()
        ]
        return pd.concat(tables, axis=1)

    def contributions(self, X: Any, parameter: str | None = None) -> pd.DataFrame:
        """Each feature's SHAP value for each row, on a parameter's link scale.

        Parameters
        ----------
        X : table
            The rows to explain.
        parameter : str
            By default the first. For a ``FrequencySeverity``, a name such as
            ``"severity__dispersion"``, and by default the log of the pure premium per unit.

        Returns
        -------
        DataFrame
            A column for each feature, and ``base``. A row adds up to the parameter on its link
            scale, less any offset.

        References
        ----------
        Lundberg, Erion and Lee (2018), Consistent Individualized Feature Attribution for Tree
        Ensembles.
        """
        frame = self.model_.frame(X)
        return self._shap_values(frame, parameter).table(frame.index)

    def explain(self, X: Any, parameter: str | None = None) -> Any:
        """The contributions, for the plots of the package shap.

        Parameters
        ----------
        X, parameter
            As for ``contributions``.

        Returns
        -------
        shap.Explanation
            With the names of the levels.
        """
        return self._shap_values(self.model_.frame(X), parameter).for_shap()

    def ice(
        self,
        X: Any,
        feature: Label,
        of: str | float | None = None,
        grid: Iterable[Any] | None = None,
    ) -> pd.DataFrame:
        """Individual conditional expectation: each row's prediction along one feature.

        Parameters
        ----------
        X : table
            The rows, each taken for one unit of exposure.
        feature : column
            The feature that is varied.
        of : str or float
            A parameter, ``"mean"``, ``"variance"``, or a probability for that quantile. By default
            the first parameter, and for a ``FrequencySeverity`` the mean of the total claims.
        grid : list
            By default every level, or up to 50 values that span the feature in X.

        Returns
        -------
        DataFrame
            A row for each row of X, and a column for each value of the grid.
        """
        frame = self.model_.frame(X)
        _, values, curves = self._sweep(frame, feature, of, grid)
        return pd.DataFrame(np.array(list(curves)).T, frame.index, values)

    def partial_dependence(
        self,
        X: Any,
        feature: Label,
        of: str | float | None = None,
        grid: Iterable[Any] | None = None,
        sample_weight: Any = None,
        level: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """The average of ``ice`` over the rows.

        Parameters
        ----------
        X, feature, of, grid
            As for ``ice``.
        sample_weight : array
            Each row's weight in the average, such as its exposure.
        level : float
            A confidence level, such as 0.9, to get a band too.

        Returns
        -------
        Series
            By value of the grid. With ``level``, a DataFrame that adds ``lower`` and ``upper``.
        """
        frame = self.model_.frame(X)
        weight = read_sample_weight(frame, sample_weight)
        name, values, curves = self._sweep(frame, feature, of, grid)
        result = pd.Series([np.average(own, weights=weight) for own in curves], values, name=name)
        if level is None:
            return result
        self.before_band(level)
        shares = np.ones((1, len(frame))) if weight is None else weight[None]
        bands = []
        with collected():  # The sweep has said all that there is to say about these rows.
            for value, average in result.items():
                errors = self.hold({feature: value}).errors(frame, name, per_unit=True)
                mean = replace(errors.sums(shares / shares.sum()), values=np.array([average]))
                bands.append(np.ravel(mean.band(level)))
        return result.to_frame().assign(
            **dict(zip(("lower", "upper"), np.transpose(bands), strict=True))
        )

    @property
    def n_trees_(self) -> dict[str, int]:
        """Each parameter's stopping time, in trees. Of several averaged fits, it is the longest."""
        return {
            prefix + name: len(trees.round_ends)
            for prefix, part in self.parts_.items()
            for name, trees in part.model_.terms.boosted.items()
        }

    @property
    def fit_summary_(self) -> dict[str, Any]:
        """Every choice that the fit made on its own, such as folds, capped rows and corrections."""
        return deepcopy(dict(self.model_.fit_summary))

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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")
