"""From a model of any kind and its rows, to checked observations and their distributions."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.observations import Roles
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit import pipeline
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.diagnostics._evaluation import totals
from cgbm_lgb.diagnostics._evaluation.scores import Evaluation
from cgbm_lgb.distributions import PredictedDistribution
from cgbm_lgb.pricing import FrequencySeverity
from cgbm_lgb.pricing._pipelines import Fitted, final, layers, unwrap

#: A given distribution brings its exposure, and has no other role.
_GIVEN = Roles("exposure", {}, None, None, None, None, averages=False)
_AS_OBSERVED = (
    "Totals, scores and checks are of the losses as observed: above their deductibles, and capped "
    "at their limits."
)


def evaluate(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
    """Check the rows and predict them: by a model, a Pipeline, or a given distribution."""
    if isinstance(estimator, PredictedDistribution):
        return _evaluate_given(estimator, X, y, sample_weight)
    estimator, inner = unwrap(estimator, X)
    models = [part.model_ for part in parts(estimator).values()]
    model = models[0]
    frame = model.frame(inner)
    given = frame if inner is X else frames.as_frame(X)
    groups, note = model.roles.read_groups(frame), ""
    if isinstance(estimator, FrequencySeverity):
        rows, dist, note = totals.observe(estimator, frame, y, sample_weight)
    else:
        rows = model.roles.observe(model.family, frame, y, sample_weight)
    kept = rows.informative()
    frame, rows = pipeline.informative(frame, rows)
    if isinstance(estimator, FrequencySeverity):
        dist = dist[kept]
    else:
        # The exposure may have come as a weight, and so is not in the frame.
        values = zip(model.names, model.parameters(frame, None, estimator._n_jobs), strict=True)
        dist = model.family.distribution(exposure=rows.exposure, **dict(values))
    features = [f.label for each in models for f in each.schema.features if f.held is None]
    return Evaluation(
        given,
        kept,
        rows,
        dist,
        frame,
        list(dict.fromkeys(features)),
        None if groups is None else groups[kept],
        getattr(getattr(estimator, "distribution", None), "power", None),
        _AS_OBSERVED if rows.bounds else note,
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
        first = next(iter(parts(model).values())).model_
        frame, roles = first.frame(inner), first.roles
        given, dist = frame if inner is X else frames.as_frame(X), model.predict_dist(frame)
    weight = roles.read_weight(frame, sample_weight)
    if roles.averages and weight is not None:
        dist, weight = dist.family.distribution(exposure=weight, **dist.parameters), None
    return given, dist, np.ones(len(frame)) if weight is None else weight


def is_ours(model: Any) -> bool:
    """Whether something predicts whole distributions, and not only means."""
    return isinstance(layers(model)[-1], Fitted | PredictedDistribution | Evaluation)


def takes_counts(model: Any) -> bool:
    """Whether y may have the number of claims before their total."""
    return isinstance(layers(model)[-1], FrequencySeverity)


def parts(estimator: Any) -> dict[str, CGBMRegressor]:
    """The boosted models within an estimator, by the prefix that their parameters take."""
    if isinstance(model := final(estimator), FrequencySeverity):
        return {"frequency__": model.frequency_, "severity__": model.severity_}
    return {"": model}
