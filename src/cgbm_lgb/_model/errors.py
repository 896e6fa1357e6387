"""The error of the fit in some quantity of each row, such as its price, by the delta method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from cgbm_lgb._model.explain import MOMENTS, Statistic, statistic_of
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.uncertainty import SmoothErrors
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import IDENTITY, LOGIT, PredictedDistribution
from cgbm_lgb.distributions._links import Link

LEVEL = checks.real("a probability between 0 and 1, such as 0.9", lambda v: 0 < v < 1)

#: The step of a difference, on any link but the identity.
_STEP = 0.01


class SmoothPart(NamedTuple):
    """How far some values move with one parameter's smooth terms."""

    errors: SmoothErrors
    #: With each cell of each term, in the shape (values, cells), and with the whole parameter.
    by_cell: sparse.csr_array
    slopes: Array
    n_jobs: int | None

    def sums(self, weights: sparse.csr_array) -> SmoothPart:
        return self._replace(by_cell=weights @ self.by_cell, slopes=weights @ self.slopes)

    def variance(self) -> Array:
        errors, by_cell, slopes, n_jobs = self
        own, shares = errors.own_variance, errors.shares
        total = errors.shared_variance(by_cell, n_jobs)
        if own.any():
            total += slopes * (slopes * np.sum(own * shares**2) - 2 * (by_cell @ (own * shares)))
            total += by_cell**2 @ own
        return total.clip(0)

    def covariance(self) -> Array:
        errors, by_cell, slopes, _ = self
        own, shares = errors.own_variance, errors.shares
        loadings, common = by_cell @ errors.loadings, np.outer(slopes, by_cell @ (own * shares))
        alone = by_cell[:, own > 0]
        total = loadings @ loadings.T + (alone.multiply(own[own > 0]) @ alone.T).toarray()
        return total + np.outer(slopes, slopes) * np.sum(own * shares**2) - common - common.T


@dataclass(frozen=True, eq=False)
class Errors:
    """Some values, and how they can be wrong: each alone, and together."""

    values: Array
    #: With shape (rows, variables): the loadings on the levels, the trees and a trend.
    loadings: Array
    #: The variance that a row has in common with no other.
    row_variance: Array
    terms: Sequence[SmoothPart]
    #: What the values cannot go below, and what each cannot go above.
    floor: float = -np.inf
    ceiling: Array | float = np.inf

    def plus(self, other: Errors) -> Errors:
        """The sum of two things whose errors are independent."""
        return replace(
            self,
            values=self.values + other.values,
            loadings=np.hstack([self.loadings, other.loadings]),
            row_variance=self.row_variance + other.row_variance,
            terms=[*self.terms, *other.terms],
        )

    @classmethod
    def mixture(cls, parts: Sequence[Errors], weights: Sequence[Array]) -> Errors:
        """Row by row, a weighted sum of what one model gives for several versions of the rows."""
        adding = sparse.hstack([sparse.diags_array(own) for own in weights], format="csr")
        terms = [
            SmoothPart(
                same[0].errors,
                sparse.vstack([own.by_cell for own in same], format="csr"),
                np.concatenate([own.slopes for own in same]),
                same[0].n_jobs,
            ).sums(adding)
            for same in zip(*(part.terms for part in parts), strict=True)
        ]
        return replace(
            parts[0],
            values=adding @ np.concatenate([part.values for part in parts]),
            loadings=adding @ np.vstack([part.loadings for part in parts]),
            row_variance=(adding @ np.sqrt(np.concatenate([p.row_variance for p in parts]))) ** 2,
            terms=terms,
        )

    def variance(self) -> Array:
        """Of each value."""
        total = np.einsum("ik,ik->i", self.loadings, self.loadings) + self.row_variance
        return sum((part.variance() for part in self.terms), total)

    def sums(self, weights: Any) -> Errors:
        """Weighted sums of the values, given a matrix of shape (sums, rows)."""
        weights = sparse.csr_array(weights)
        return Errors(
            weights @ self.values,
            weights @ self.loadings,
            weights**2 @ self.row_variance,
            [part.sums(weights) for part in self.terms],
            self.floor,
            weights @ np.broadcast_to(self.ceiling, self.values.shape),
        )

    def covariance_of_sums(self, weights: Any) -> Array:
        """Between any two of those sums, which may share rows."""
        weights, sums = sparse.csr_array(weights), self.sums(weights)
        shared_rows = (weights.multiply(self.row_variance) @ weights.T).toarray()
        total = sums.loadings @ sums.loadings.T + shared_rows
        return sum((part.covariance() for part in sums.terms), total)

    @np.errstate(all="ignore")
    def band(self, level: float) -> tuple[Array, Array]:
        """A normal interval for each value, on the log or the logit scale if it has bounds."""
        LEVEL.check("level", level)
        values, floor, variance = self.values, self.floor, self.variance()
        reach = special.ndtri(0.5 + level / 2) * np.sqrt(np.nan_to_num(variance, nan=np.inf))
        if np.isinf(floor):
            return values - reach, values + reach
        # The share of the way to the ceiling is 0 where there is none, and then this is the log.
        height = values - floor
        share = height / (self.ceiling - floor)
        shrink = np.exp(-reach / (height * (1 - share)))
        lower = floor + height * shrink / (1 - share + share * shrink)
        upper = floor + height / (share + (1 - share) * shrink)
        inside = (height > 0) & (share < 1)
        lower = np.where(
            inside, np.minimum(lower, values), np.where(values < np.inf, values, floor)
        )
        return lower, np.where(inside, np.maximum(upper, values), values)


def left_out(model: Model) -> list[str]:
    """The parts of its error that a model knows nothing about."""
    terms, uncertainty, parts = model.terms, model.uncertainty, []
    if uncertainty.levels is None:
        return [
            "all but the error of the overall level, which is judged from the number of training "
            "rows, since the model holds no more"
        ]
    if any(own.trees and name not in uncertainty.trees for name, own in terms.boosted.items()):
        parts.append("the error of the trees, which takes an average over cross-validated folds")
    if terms.has_inherited:
        parts.append("the error of init_model")
    return parts


def errors_in(model: Model, frame: pd.DataFrame, of: str | float | None, per_unit: bool) -> Errors:
    """Of a parameter, a moment or a quantile. None is the expected value."""
    family, matrix = model.family, model.schema.encode(frame)
    exposure = None if per_unit else model.roles.read_exposure(frame)
    predicted = model.distribution(frame, exposure, matrix=matrix)
    if family.response_shape and of not in family.parameters:
        raise ValueError(f"{family.name!r} has several responses, so this needs a parameter.")
    statistic = MOMENTS["mean"] if of is None else statistic_of(of, family.parameters)
    floor, ceiling = family.support.lower, np.full(len(predicted), family.support.upper)
    if of in family.parameters:
        floor, ceiling[:] = ends_of(family.links[str(of)])
    elif of == "variance":
        floor, ceiling[:] = 0.0, np.inf
    elif family.links.get("mean") is LOGIT:
        ceiling = predicted.exposure
    errors = errors_of(model, matrix, predicted, statistic, statistic(predicted))
    return replace(errors, floor=floor, ceiling=ceiling)


def ends_of(link: Link) -> tuple[float, float]:
    low, high = link.inverse(np.array([-np.inf, np.inf])).tolist()
    return low, high


def errors_of(
    model: Model,
    matrix: Array,
    predicted: PredictedDistribution,
    statistic: Statistic,
    values: Array,
) -> Errors:
    """The errors of ``values``, which are a statistic of what a model predicts for a matrix."""
    uncertainty, names = model.uncertainty, model.family.parameters
    levels = (
        _levels_from_size(model, predicted) if uncertainty.levels is None else uncertainty.levels
    )
    slopes = slopes_of(statistic, predicted, levels)
    loadings = [np.einsum("ji,jk->ik", [*slopes.values()], root_of(levels))]
    row_variance, terms = np.zeros(len(values)), []
    for name, own in slopes.items():
        if own.any() and (trees := uncertainty.trees.get(name)):
            loadings.append(own[:, None] * trees.loadings(matrix, model.n_jobs))
            row_variance += own**2 * trees.row_variance
        if own.any() and (smooth := uncertainty.smooth.get(name)):
            terms.append(SmoothPart(smooth, smooth.cells(matrix, own), own, model.n_jobs))
    if trend := model.trend:
        moves = trend.loadings(matrix, uncertainty.trend_origin)
        if (periods := model.controls.get(trend.feature)) and not uncertainty.trend_origin:
            # The odd cells are the training periods, whose own levels do not rest on the line.
            moves[periods.axes[0].cells(matrix) % 2 == 1] = 0
        loadings.append((slopes[names[0]] * moves)[:, None])
    return Errors(values, np.hstack(loadings), row_variance, terms)


def slopes_of(
    statistic: Statistic, predicted: PredictedDistribution, levels: Array
) -> dict[str, Array]:
    """How each row's statistic moves with each parameter, given the intercepts' covariance."""
    return {
        name: _slope_of(statistic, predicted, name, variance)
        for name, variance in zip(predicted.parameters, np.diagonal(levels), strict=True)
    }


def step_for(link: Link, variance: float) -> float:
    """Of a difference in a parameter whose level has this variance. It is 0 if that is known."""
    return float(np.sqrt(variance) if link is IDENTITY else _STEP * (variance > 0))


@np.errstate(all="ignore")
def _slope_of(
    statistic: Statistic, predicted: PredictedDistribution, name: str, variance: float
) -> Array:
    """How each row's statistic moves with a parameter whose level has this variance."""
    family, parameters = predicted.family, predicted.parameters
    link = family.links[name]
    if not (step := step_for(link, variance)):
        return np.zeros(len(predicted))
    below, above = (
        statistic(
            family.distribution(
                exposure=predicted.exposure,
                **parameters | {name: link.shifted(parameters[name], shift)},
            )
        )
        for shift in (-step, step)
    )
    return (above - below) / (2 * step)


@np.errstate(all="ignore")
def _levels_from_size(model: Model, predicted: PredictedDistribution) -> Array:
    """For a model that only knows its number of training rows, as if they were like these."""
    names, levels = model.family.parameters, np.zeros((len(model.family.parameters),) * 2)
    if not len(predicted) or names[0] in model.fixed_parameters:
        return levels

    def first_of(values: Array) -> Array:
        return values.reshape(len(values), -1)[:, 0]

    slope = _slope_of(lambda own: first_of(own.mean()), predicted, names[0], 1.0).mean()
    variance = first_of(predicted.var()).mean() / slope**2 / model.n_rows
    levels[0, 0] = variance if np.isfinite(variance) else 1 / model.n_rows
    return levels


def root_of(covariance: Array) -> Array:
    """A matrix that, times its transpose, is the covariance."""
    scale = np.sqrt(np.diagonal(covariance).clip(1e-300))
    variances, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
    return scale[:, None] * directions * np.sqrt(variances.clip(0))
