"""The estimator for Dask collections."""

import inspect
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Any, Self

import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import frames
from cgbm_lgb._estimator.init_model import AlreadyRead, read_init_model
from cgbm_lgb._estimator.inputs import verbosity
from cgbm_lgb._estimator.regressor import ARGUMENTS, CGBMRegressor
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.messages import extra
from cgbm_lgb._utils.progress import fitting
from cgbm_lgb.dask import _client_job, _network, _object_columns, _partitions
from cgbm_lgb.distributions import Family, get_family

#: The arguments that an ordinary estimator does not have.
CLUSTER_ARGUMENTS = ("client", "local_listen_port")


class DaskCGBMRegressor(CGBMRegressor):
    """``CGBMRegressor`` for Dask DataFrames and Series, whose rows stay on their workers.

    During a fit, LightGBM listens on a port of each worker, on all its network interfaces and
    without authentication. Use it on a network that you trust.

    Parameters
    ----------
    client : distributed.Client
        By default, the current one.
    local_listen_port : int
        Each worker takes a free port among the 100 from this one on. By default, any.
    **arguments
        All those of ``CGBMRegressor`` but ``checkpoint``. Here ``cv`` is a number of folds or a
        fraction, and ``n_jobs`` counts threads on each worker, by default as many as it has.
    """

    def __init__(
        self,
        distribution: str | Family = "normal",
        *,
        client: Any = None,
        local_listen_port: int | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(distribution, **arguments)
        self.client = client
        self.local_listen_port = local_listen_port

    def set_params(self, **params: Any) -> Self:
        """As for ``CGBMRegressor``."""
        for name in params.keys() & CLUSTER_ARGUMENTS:
            setattr(self, name, params.pop(name))
        return super().set_params(**params)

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
        """As for ``CGBMRegressor``. X, y and the weights must have the same partitions.

        If a worker fails or the fit is interrupted, all workers stop, and an earlier fit stays.
        """
        rows = X, y, sample_weight, X_val, y_val, sample_weight_val
        self._model = self.on_workers(_fit, *rows, init_model=init_model)
        return self

    def predict(self, X: Any, *, n_trees: Mapping[str, int] | None = None) -> Any:
        """The expected response of each row. For a Dask collection, it is a lazy Series."""
        if not frames.is_dask(X):
            return super().predict(X, n_trees=n_trees)
        return self._lazily(_predict, X, n_trees)

    def predict_params(self, X: Any, *, n_trees: Mapping[str, int] | None = None) -> Any:
        """A column for each parameter. For a Dask collection, it is a lazy DataFrame."""
        if not frames.is_dask(X):
            return super().predict_params(X, n_trees=n_trees)
        return self._lazily(CGBMRegressor.predict_params, X, n_trees)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted mean log-likelihood per row, computed where the rows are."""
        if not frames.is_dask(X):
            return super().score(X, y, sample_weight)
        rows = _given(X=X, y=y, sample_weight=sample_weight)
        return _client_job.run(
            self._client(), _client_job.Job(self.to_local().score, rows, {}, None, False)
        )

    def to_local(self) -> CGBMRegressor:
        """An ordinary ``CGBMRegressor`` with the same trees, which needs no Dask."""
        return self._local().with_model(self.model_)

    def _local(self) -> CGBMRegressor:
        arguments = self.get_params(deep=False)
        return CGBMRegressor(**{k: v for k, v in arguments.items() if k not in CLUSTER_ARGUMENTS})

    def _client(self) -> Any:
        return self.client or extra("distributed", "dask").get_client()

    def on_workers(
        self,
        function: Callable[..., Any],
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        init_model: Any = None,
    ) -> Any:
        """Each worker calls ``function(estimator, X=..., ...)`` on its rows.

        :meta private:
        """
        if self.checkpoint is not None:
            raise ValueError(
                "checkpoint is for one machine: a second run may find other rows on each worker. "
                "Fit in parts instead, each with the last as init_model."
            )
        train = _given(X=X, y=y, sample_weight=sample_weight)
        validation = _given(X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val)
        if X is None or y is None or (validation and (X_val is None or y_val is None)):
            raise ValueError("Give y with X, and y_val with X_val.")
        if (port := self.local_listen_port) is not None:
            checks.whole(1, 2**16 - _network.PORTS).check("local_listen_port", port)
        call = partial(function, self._local())
        if init_model is not None:
            start = read_init_model(init_model, get_family(self.distribution))
            call = partial(call, init_model=AlreadyRead(start))
        verbose = verbosity(self.get_params(deep=False))
        job = _client_job.Job(call, train, validation, port or 0, verbose)
        with fitting(verbose):
            return _client_job.run(self._client(), job)

    def _lazily(self, function: Callable[..., Any], X: Any, n_trees: Any) -> Any:
        frame, model = _partitions.as_lazy_frame(X), self.to_local()
        is_array, frame = frame is not X, _object_columns.restore_numbers(frame)
        # On no rows at all, this finds a missing column now, and not in the middle of a graph.
        meta = function(
            model, extra("dask.dataframe.utils", "dask").make_meta(frame), n_trees=n_trees
        )
        sent = extra("dask", "dask").delayed(model, traverse=False)
        needed = _needed_columns(frame, self.model_)
        lazy = needed.map_partitions(_on_partition, function, sent, n_trees, meta=meta)
        return lazy.to_dask_array(X.chunks[0]) if is_array else lazy

    def __sklearn_clone__(self) -> Self:
        """scikit-learn's clone, which keeps metadata requests, but with the very same client."""
        without_client = copy(self)
        without_client.client = None
        result = super(DaskCGBMRegressor, without_client).__sklearn_clone__()
        result.client = self.client
        return result

    def __getstate__(self) -> dict[str, Any]:
        """A client cannot be pickled."""
        return {**super().__getstate__(), "client": None}


def _with_all_arguments(own: Callable[..., None]) -> inspect.Signature:
    """scikit-learn finds an estimator's arguments in its signature."""
    *ours, rest = inspect.signature(own).parameters.values()
    inherited = inspect.signature(CGBMRegressor).parameters
    return inspect.Signature([*ours, *(inherited[name] for name in ARGUMENTS[1:]), rest])


DaskCGBMRegressor.__init__.__signature__ = _with_all_arguments(DaskCGBMRegressor.__init__)  # type: ignore[attr-defined]


def _given(**arguments: Any) -> _partitions.Table:
    return {name: values for name, values in arguments.items() if values is not None}


def _needed_columns(frame: Any, model: Model) -> Any:
    """Beside a whole table, Dask would read a column such as y anew, in other partitions."""
    if not all(isinstance(label, str) for label in (*frame.columns, *model.schema.columns)):
        return frame  # They may be matched by position.
    needed = {*model.schema.labels, *model.roles.labels}
    return frame[[label for label in frame.columns if label in needed]]


def _fit(estimator: CGBMRegressor, **arguments: Any) -> Model:
    return clone(estimator).fit(**arguments).model_


def _predict(model: CGBMRegressor, X: pd.DataFrame, n_trees: Any) -> pd.Series | pd.DataFrame:
    values = model.predict(X, n_trees=n_trees)
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, X.index)


def _on_partition(
    X: pd.DataFrame, function: Callable[..., Any], model: CGBMRegressor, n_trees: Any
) -> Any:
    return function(model, X, n_trees=n_trees)
