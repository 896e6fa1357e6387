"""From a model of any kind and its rows, to checked observations and their distributions."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from cgbm_lgb import fitting, frames
from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions import PredictedDistribution
from cgbm_lgb.estimator import CGBMRegressor
from cgbm_lgb.evaluation.scores import Evaluation
from cgbm_lgb.messages import count_rows
from cgbm_lgb.observations import Roles

#: A given distribution brings its exposure, and has no other role.
_GIVEN = Roles("exposure", {}, None, None, None, None, averages=False)


def evaluate(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
    """Check the rows and predict them: by a model, a Pipeline, or a given distribution."""
    if isinstance(estimator, PredictedDistribution):
        return _evaluate_given(estimator, X, y, sample_weight)
    estimator, inner = unwrap(estimator, X)
    model = estimator._fitted
    frame = model.frame(inner)
    rows = model.roles.observe(model.family, frame, y, sample_weight)
    given = frame if inner is X else frames.as_frame(X)
    kept, groups = rows.informative(), model.roles.read_groups(frame)
    frame, rows = fitting.informative(frame, rows)
    values = zip(model.names, model.parameters(frame, None, estimator._n_jobs), strict=True)
    return Evaluation(
        given,
        kept,
        rows,
        model.family.distribution(exposure=rows.exposure, **dict(values)),
        frame,
        [feature.label for feature in model.schema.features if feature.held is None],
        None if groups is None else groups[kept],
        getattr(estimator.distribution, "power", None),
    )


def _evaluate_given(dist: PredictedDistribution, X: Any, y: Any, weight: Any) -> Evaluation:
    given = _frame_beside(dist, X, y)
    exposure = pd.DataFrame({"exposure": dist.exposure}, given.index)
    rows = _GIVEN.observe(dist.family, exposure, y, weight)
    kept, power = rows.informative(), getattr(dist.family, "power", None)
    return Evaluation(given, kept, rows[kept], dist[kept], given[kept], [], None, power)


def _frame_beside(dist: PredictedDistribution, X: Any, y: Any = None) -> pd.DataFrame:
    """A given distribution needs X only for its segments, so that may be None."""
    if X is None:
        labelled = isinstance(y, pd.Series | pd.DataFrame)
        X = pd.DataFrame(index=y.index if labelled else range(len(dist)))
    if len(frame := frames.as_frame(X)) != len(dist):
        raise ValueError(
            f"The distribution has {count_rows(len(dist))}, but the data have {len(frame):,}. "
            "Give each row its parameters, with np.full for a constant."
        )
    return frame


def quote(
    estimator: Any, X: Any, sample_weight: Any = None
) -> tuple[pd.DataFrame, PredictedDistribution, Array]:
    """X as a frame, its ground-up distributions and its weights, where there is no response."""
    if isinstance(estimator, PredictedDistribution):
        given = frame = _frame_beside(estimator, X)
        dist, roles = estimator, _GIVEN
    else:
        model, inner = unwrap(estimator, X)
        frame, roles = model._fitted.frame(inner), model._fitted.roles
        given, dist = frame if inner is X else frames.as_frame(X), model.predict_dist(frame)
    weight = roles._read_weight(frame, sample_weight)
    if roles.averages and weight is not None:
        dist, weight = dist.family.distribution(exposure=weight, **dist.parameters), None
    return given, dist, np.ones(len(frame)) if weight is None else weight


def is_ours(model: Any) -> bool:
    """Whether something predicts whole distributions, and not only means."""
    return isinstance(_layers(model)[-1], CGBMRegressor | PredictedDistribution | Evaluation)


def parts(estimator: Any) -> dict[str, CGBMRegressor]:
    """The boosted models within an estimator, by the prefix that their parameters take."""
    return {"": _last(estimator)}


def unwrap(estimator: Any, X: Any) -> tuple[CGBMRegressor, Any]:
    """The model inside any pipelines and searches, and X as it reaches that model."""
    for step in _layers(estimator)[:-1]:
        X = step.transform(X)
    return _last(estimator), X


def _last(estimator: Any) -> CGBMRegressor:
    if not isinstance(model := _layers(estimator)[-1], CGBMRegressor):
        raise TypeError(
            "The model must be a fitted CGBMRegressor, or a Pipeline that ends in one, "
            f"not a {type(model).__name__}."
        )
    return model


def _layers(estimator: Any) -> list[Any]:
    """Any transformers, and then the model."""
    if isinstance(estimator, Pipeline):
        return [*([estimator[:-1]] if len(estimator) > 1 else []), *_layers(estimator[-1])]
    if isinstance(estimator, BaseEstimator) and hasattr(estimator, "best_estimator_"):
        return _layers(estimator.best_estimator_)
    return [estimator]
