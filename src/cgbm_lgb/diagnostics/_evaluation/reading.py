"""From a model of any kind and its rows, to checked observations and their distributions."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.folds import read_groups
from cgbm_lgb._data.observations import read_observations
from cgbm_lgb._estimator.base import Estimator
from cgbm_lgb._estimator.pipelines import final, layers, unwrap
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.diagnostics._evaluation.premiums import (
    EXPOSURE_ONLY,
    is_tariff,
    quote_premiums,
    refuse_exposure,
)
from cgbm_lgb.diagnostics._evaluation.scores import Evaluation
from cgbm_lgb.distributions import PredictedDistribution
from cgbm_lgb.pricing._claims import keys
from cgbm_lgb.pricing._discrimination_free import DiscriminationFree
from cgbm_lgb.pricing._means_only import MeansOnly

_AS_OBSERVED = (
    "Totals, scores and checks are of the losses as observed: above their deductibles, and capped "
    "at their limits."
)


def evaluate(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
    """Check the rows and predict them: by a model, a Pipeline, or a given distribution."""
    if isinstance(estimator, PredictedDistribution):
        return _evaluate_given(estimator, X, y, sample_weight)
    estimator, inner = unwrap(estimator, X)
    model = estimator.model_
    frame = model.frame(inner)
    given = frame if inner is X else frames.as_frame(X)
    groups = read_groups(frame, model.roles.groups)
    kept, rows, dist, note = estimator.observe(frame, y, sample_weight)
    frame = frame if kept.all() else frame[kept]
    features = [feature.label for feature in model.schema.features if feature.held is None]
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
        next(
            (own for own in model.schema.features if own.role == "trend" and own.held is None), None
        ),
    )


def _evaluate_given(dist: PredictedDistribution, X: Any, y: Any, weight: Any) -> Evaluation:
    given = _frame_beside(dist, X, y)
    exposure = pd.DataFrame({"exposure": dist.exposure}, given.index)
    rows = read_observations(dist.family, EXPOSURE_ONLY, exposure, y, weight)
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
    estimator: Any, X: Any, sample_weight: Any = None, exposure: Any = None
) -> tuple[pd.DataFrame, PredictedDistribution, Array]:
    """X as a frame, its ground-up distributions and its weights, where there is no response."""
    dist: PredictedDistribution
    if is_ours(estimator):
        refuse_exposure(exposure)
    if not is_ours(estimator):
        given, dist = quote_premiums(estimator, X, None, exposure)
        frame, roles = given, EXPOSURE_ONLY
    elif isinstance(estimator, PredictedDistribution):
        given = frame = _frame_beside(estimator, X)
        dist, roles = estimator, EXPOSURE_ONLY
    else:
        model, inner = unwrap(estimator, X)
        frame, roles = model.model_.frame(inner), model.model_.roles
        given, dist = frame if inner is X else frames.as_frame(X), model.predict_dist(frame)
    weight = roles.read_weight(frame, sample_weight)
    if roles.averages and weight is not None:
        if isinstance(dist, MeansOnly):
            dist, weight = MeansOnly(dist.family, dist.mean() * weight, weight, dist.source), None
        else:
            dist, weight = dist.family.distribution(exposure=weight, **dist.parameters), None
    return given, dist, np.ones(len(frame)) if weight is None else weight


def is_ours(model: Any) -> bool:
    """Whether something says how to read the rows, as a tariff or an array of premiums cannot."""
    return isinstance(layers(model)[-1], Estimator | PredictedDistribution | Evaluation)


def lead_of(*models: Any) -> Any:
    """Whose exposure and weights hold for all: the first model, or else the first tariff."""
    return next(chain(filter(is_ours, models), filter(is_tariff, models)), models[0])


def takes_counts(model: Any) -> bool:
    """Whether y may have the number of claims before their total."""
    return isinstance(own := layers(model)[-1], Estimator) and own.takes_claim_counts


def keys_of(model: Any) -> tuple[Any, ...]:
    """The columns by which a model links claims to policies, or keeps a policy's rows together."""
    if not isinstance(own := layers(model)[-1], Estimator):
        return ()
    own = own.model_.estimator if isinstance(own, DiscriminationFree) else own
    return *keys.labels(getattr(own, "key", None)), *keys.labels(own.model_.roles.groups)


def parts(estimator: Any) -> dict[str, CGBMRegressor]:
    """The boosted models within an estimator, by the prefix that their parameters take."""
    return dict(final(estimator).parts_)
