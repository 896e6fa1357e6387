"""What a fitted estimator of one family answers: predictions, scores, tables and exports."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import informative_rows, read_observations
from cgbm_lgb._estimator.base import NO_CLAIMS, Estimator, Observed
from cgbm_lgb._fit import new_rows
from cgbm_lgb._model import export, selected_trend
from cgbm_lgb._model.errors import Errors, errors_in
from cgbm_lgb._model.explain import ShapValues, sweep
from cgbm_lgb._model.model import Model, TreeCounts
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import no_mean, warn
from cgbm_lgb.distributions import Family, PredictedDistribution


class SingleFamily(Estimator[Model]):
    """The methods of a fitted ``CGBMRegressor``."""

    def predict(self, X: Any, *, n_trees: TreeCounts = None) -> Array:
        """The expected response of each row.

        Parameters
        ----------
        X, n_trees
            As for ``predict_params``.

        Returns
        -------
        array of shape (rows,)
            Exposure is included. Where a tail is too heavy to have a mean, it is ``inf`` or NaN,
            with a warning.
        """
        model = self.model_
        means = model.means(model.frame(X), n_trees)
        if not (finite := np.isfinite(means)).all():
            missing = int((~finite).reshape(len(means), -1).any(axis=1).sum())
            warn(no_mean(self.family_.name, missing, len(means)))
        return means

    def predict_params(self, X: Any, *, n_trees: TreeCounts = None) -> pd.DataFrame:
        """The parameters of each row's distribution.

        Parameters
        ----------
        X : table
            With the features, and any exposure and offset columns.
        n_trees : dict
            ``{parameter: k}`` gives an earlier stage: the starting intercepts, the smooth terms,
            that parameter's first ``k`` rounds, and all trees of a parameter that is not named.

        Returns
        -------
        DataFrame
            A column for each parameter, per unit of exposure, with offsets included.
        """
        model = self.model_
        frame = model.frame(X)
        values = model.parameters(frame, n_trees)
        return pd.DataFrame(values.T, frame.index, model.names.view(), copy=False)

    def predict_dist(self, X: Any, *, n_trees: TreeCounts = None) -> PredictedDistribution:
        """The distribution of each row's response.

        Parameters
        ----------
        X, n_trees
            As for ``predict_params``.

        Returns
        -------
        PredictedDistribution
            Exposure is included.
        """
        model = self.model_
        frame = model.frame(X)
        return model.distribution(frame, model.roles.read_exposure(frame), n_trees)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted mean log-likelihood per row, every constant included.

        It is that of the loss as observed, under any truncation and censoring. Rows without
        exposure are left out.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``.

        Returns
        -------
        float
            Higher is better.
        """
        return -new_rows.objective_on(self.model_, X, y, sample_weight).loss()

    def select_trend(
        self, rate: float, since: Any = None, standard_error: float | None = None
    ) -> Self:
        """Replace the estimated trend with a selected rate, from some date on.

        Parameters
        ----------
        rate : float
            The yearly change in the mean, such as 0.04 for 4%.
        since : number or date
            Up to this date the estimate still applies. By default the last date in training, so
            that the training rows keep their predictions.
        standard_error : float
            Of the selected rate, for bands and portfolios. By default that of the estimate.

        Returns
        -------
        estimator
            A copy.
        """
        return self.with_model(
            selected_trend.with_selected(self.model_, rate, since, standard_error)
        )

    def to_lightgbm(self, parameter: str | None = None) -> export.Booster:
        """One parameter as a plain LightGBM model, without offset or exposure.

        Parameters
        ----------
        parameter : str
            By default the first.

        Returns
        -------
        lightgbm.Booster
            It takes ``lightgbm_frame(X)``. Its raw score is on the link scale, and its prediction
            undoes a log or a logit link.
        """
        return export.to_lightgbm(self.model_, parameter)

    def to_onnx(self, parameter: str | None = None) -> Any:
        """One parameter as an ONNX model, without offset or exposure. It needs the extra ``onnx``.

        Parameters
        ----------
        parameter : str
            By default the first.

        Returns
        -------
        onnx.ModelProto
            Its input ``features`` is ``lightgbm_frame(X)`` in float32. Its only output is what
            ``to_lightgbm`` predicts, such as a probability for a logit link.
        """
        return export.to_onnx(self.model_, parameter)

    def lightgbm_frame(self, X: Any) -> pd.DataFrame:
        """The features as our Boosters take them.

        Parameters
        ----------
        X : table

        Returns
        -------
        DataFrame
            Floats, with levels as codes.
        """
        return export.frame(self.model_, self.model_.frame(X))

    def lightgbm_recipe(self) -> str:
        """How to build ``lightgbm_frame`` and use its scores without this package.

        Returns
        -------
        str
            JSON, with each feature's column and codes, and each parameter's link and offset.
        """
        return export.recipe(self.model_)

    @property
    def family_(self) -> Family:
        """The family, with any constant that the fit estimated, such as a Tweedie power."""
        return self.model_.family

    @property
    def trend_(self) -> pd.Series:
        """The trend's yearly ``rate``, such as 0.04 for 4%, and its ``standard_error``.

        After ``select_trend`` they are the selected ones, and ``fit_summary_`` has the estimate.
        """
        if (trend := self.model_.trend) is None:
            raise AttributeError(selected_trend.NO_TREND)
        return pd.Series(trend.future.as_rate(), name=self.model_.schema.labels[trend.feature])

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
    def boosters_(self) -> dict[str, list[export.Booster]]:
        """Each parameter's tables and trees, without its intercept, for ``lightgbm_frame``."""
        return export.boosters(self.model_)

    @property
    def parts_(self) -> dict[str, Self]:
        return {"": self}

    def observe(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Observed:
        model = self.model_
        rows = read_observations(model.family, model.roles, frame, y, sample_weight)
        kept, (frame, rows) = rows.informative(), informative_rows(frame, rows)
        # The exposure may have come as a weight, and so is not in the frame.
        return Observed(kept, rows, model.distribution(frame, rows.exposure))

    def errors(
        self, frame: pd.DataFrame, of: str | float | None = None, per_unit: bool = False
    ) -> Errors:
        return errors_in(self.model_, frame, of, per_unit)

    def recalibrated(self, X: Any, y: Any, sample_weight: Any, claims: Any) -> Self:
        if claims is not None:
            raise TypeError(NO_CLAIMS)
        return self.with_model(new_rows.recalibrated(self.model_, X, y, sample_weight))

    def _shap_values(self, frame: pd.DataFrame, parameter: str | None) -> ShapValues:
        return ShapValues.of(self.model_, self.model_.schema.encode(frame), parameter)

    def _sweep(
        self, frame: pd.DataFrame, label: Label, of: str | float | None, grid: Iterable[Any] | None
    ) -> tuple[str | float, pd.Index, Iterator[Array]]:
        of = self.model_.parameter(None) if of is None else of
        return of, *sweep(self.model_, frame, label, of, grid)
