"""Predictions beside observations: each row's log-likelihood, deviance and CRPS."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from cgbm_lgb import fitting, frames
from cgbm_lgb.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions import Binomial, PredictedDistribution, numerics
from cgbm_lgb.distributions.incomplete import Incomplete
from cgbm_lgb.estimator import CGBMRegressor
from cgbm_lgb.messages import count_rows
from cgbm_lgb.observations import Observations, Roles

#: The power of the deviance for amounts with zeros, unless the user chose one.
_TWEEDIE_POWER = 1.5
#: A given distribution brings its exposure, and has no other role.
_GIVEN = Roles("exposure", {}, None, None, None, None)


@dataclass(frozen=True)
class Evaluation:
    """The rows with an exposure and a weight, and what was predicted for them."""

    #: X as it was given, and which of its rows count. All else is for those rows only.
    given: pd.DataFrame
    kept: Mask
    rows: Observations
    ground_up: PredictedDistribution
    #: The model's features, which a Pipeline may have derived from X.
    features: pd.DataFrame
    groups: IntArray | None = None
    #: A Tweedie power that the user chose. An estimated one would differ from fold to fold.
    power: float | None = None

    @cached_property
    def observed(self) -> PredictedDistribution | AsObserved:
        """The distribution of the loss as it is observed."""
        bounds = self.rows.bounds
        return AsObserved(self.ground_up, **bounds) if bounds else self.ground_up

    @cached_property
    def mean(self) -> Array:
        return self.observed.mean()

    @cached_property
    def volume(self) -> Array:
        """Each row's exposure times its weight."""
        return self.rows.units * self.rows.weights

    @np.errstate(all="ignore")
    def log_likelihood(self) -> Array:
        family, rows = self.ground_up.family, self.rows
        # Straight from the family, since a Poisson model may be fitted to fractions.
        totals = family.totals(self.ground_up.parameters, rows.units)
        return (Incomplete(family) if rows.bounds else family).logpdf(
            rows.y, **totals, **rows.bounds
        )

    def crps(self) -> Array:
        """Of each row's total. Two responses add up."""
        return _per_row(self.observed.crps(self.rows.y))

    @np.errstate(all="ignore")
    def deviance(self, mean: Array) -> Array:
        """The unit deviance of expected totals, per unit of exposure. Average it by ``volume``.

        It follows from the kind of response alone, so it compares means across models.
        """
        family, support = self.ground_up.family, self.ground_up.family.support
        y, mean = self.rows.y.T / self.rows.units, mean.T / self.rows.units
        if isinstance(family, Binomial) or (support.lower, support.upper) == (0, 1):
            half = special.kl_div(y, mean) + special.kl_div(1 - y, 1 - mean)
        elif support.lower < 0:
            half = (y - mean) ** 2 / 2
        elif family.discrete:
            half = special.kl_div(y, mean)
        elif family.atoms or not y.all():
            p = self.power or _TWEEDIE_POWER
            half = (y ** (2 - p) - mean ** (2 - p)) / ((1 - p) * (2 - p))
            half -= np.where(y == mean, 0, (y - mean) * mean ** (1 - p) / (1 - p))
        else:
            half = y / mean - 1 - np.log(y / mean)
        return _per_row(2 * np.where(np.isinf(mean), np.inf, half).T)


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
        frame[[feature.label for feature in model.schema.features]],
        None if groups is None else groups[kept],
        getattr(estimator.distribution, "power", None),
    )


def _evaluate_given(dist: PredictedDistribution, X: Any, y: Any, weight: Any) -> Evaluation:
    given = _frame_beside(dist, X, y)
    exposure = pd.DataFrame({"exposure": dist.exposure}, given.index)
    rows = _GIVEN.observe(dist.family, exposure, y, weight)
    kept, power = rows.informative(), getattr(dist.family, "power", None)
    return Evaluation(given, kept, rows[kept], dist[kept], given.loc[kept, []], None, power)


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


class AsObserved:
    """Continuous losses, given that they reached ``truncation``, and capped at ``censoring``."""

    def __init__(self, losses: PredictedDistribution, truncation: Array, censoring: Array) -> None:
        self._losses, self._family = losses, losses.family
        self._values = losses.family.totals(losses.parameters, losses.exposure)
        self._truncation, self._censoring = truncation, censoring
        self._least = np.maximum(truncation, losses.family.support.lower)
        self._log_seen = self._logsf(truncation, slice(None))

    def sf(self, x: Array | float) -> Array:
        return np.where(x < self._censoring, self.reaches(x), 0.0)

    def reaches(self, x: Array | float, rows: IntArray | slice = slice(None)) -> Array:
        """The chance of ``x`` or more, up to the censoring."""
        return np.exp(self._logsf(np.maximum(x, self._least[rows]), rows) - self._log_seen[rows])

    def mean(self) -> Array:
        return self.limited_mean(np.inf)

    @np.errstate(all="ignore")
    def limited_mean(self, limit: Array | float) -> Array:
        cap = np.minimum(limit, self._censoring)
        least = self._truncation
        mean = Incomplete(self._family).mean(least, np.maximum(cap, least), **self._values)
        return np.where(cap <= least, cap, mean)

    @np.errstate(all="ignore")
    def var(self) -> Array:
        square = self._integral(-1, lambda d, s: 2 * d * (1 - s))
        square += self._integral(1, lambda d, s: 2 * d * s)
        heavy = np.isinf(self._censoring - self._least) & ~np.isfinite(self._losses.var())
        return np.where(heavy, np.inf, np.maximum(square - (self.mean() - self._median) ** 2, 0))

    def crps(self, y: Array) -> Array:
        mean_of_minimum = self._median - self._integral(-1, lambda _, s: 1 - s**2)
        mean_of_minimum += self._integral(1, lambda _, s: s**2)
        return y - 2 * self.limited_mean(y) + mean_of_minimum

    @cached_property
    def _median(self) -> Array:
        median = self._losses.ppf(1 - np.exp(self._log_seen) / 2)
        return np.where(median < np.inf, median, self._least).clip(self._least, self._censoring)

    @np.errstate(all="ignore")
    def _logsf(self, x: Array, rows: IntArray | slice) -> Array:
        support = self._family.support
        inside = self._family.logsf(x, **numerics.take(self._values, rows))
        return np.select([x <= support.lower, x >= support.upper], [0.0, -np.inf], inside)

    @np.errstate(all="ignore")
    def _integral(self, side: int, integrand: Callable[[Array, Array], Array]) -> Array:
        """Of a function of the distance from the median and of ``sf``, down to or up to the end.

        It runs over the log of that distance, piece by piece, until a row's tail has died out.
        """
        median, top = self._median, np.minimum(self._censoring, self._family.support.upper)
        width = top - median if side > 0 else median - self._least
        scale = np.exp(self._logsf(median, slice(None)) - self._losses.logpdf(median))
        scale = np.fmin(scale, width).clip(1e-200, 1e200)
        end, total = np.log1p(width / scale), np.zeros(len(median))
        rows = np.flatnonzero(end > 0)
        for start, stop in pairwise((0, 3, 9, 27, 100)):

            def at(u: Array, rows: IntArray = rows, start: int = start) -> Array:
                distance = scale[rows] * np.expm1(start + u)
                survival = self.reaches(median[rows] + side * distance, rows)
                return integrand(distance, np.nan_to_num(survival)) * (scale[rows] + distance)

            length = np.minimum(end[rows], stop) - start
            total[rows] += numerics.integral(at, length)
            rows = rows[(end[rows] > stop) & (at(length) > 1e-12 * total[rows])]
        return total


def _per_row(values: Array) -> Array:
    return values if values.ndim == 1 else values.sum(axis=1)
