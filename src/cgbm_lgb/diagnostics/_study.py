"""What the diagnostics share: one evaluation, its segments, and the noise in a sum of its rows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cgbm_lgb._data import frames
from cgbm_lgb._data.observations import finite
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.diagnostics._evaluation import Evaluation, evaluate, is_ours, takes_counts
from cgbm_lgb.diagnostics._evaluation.comparing import masses
from cgbm_lgb.diagnostics._evaluation.totals import COUNTS_ALONE
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.distributions import PredictedDistribution
from cgbm_lgb.pricing import Compound

#: Standard errors on either side of a 95% band.
Z = float(special.ndtri(0.975))
_AMOUNTS_FOR_COUNTS = (
    "y holds the number of claims, but the baseline predicts amounts. Give their total as a second "
    "column of y."
)


class NotApplicable(ValueError):
    """A diagnostic has no meaning for this model or these rows. A report leaves it out."""


class Check(NamedTuple):
    """Each row's weighted outcome and expectation, and two measures of the noise between them.

    The variance of a sum of rows is the larger of the sums of both. The squared residuals hold
    whatever the model says, but are too small where the rare large outcome has not yet come. The
    model's variances cover that, once they are scaled up to the residuals of all rows.
    """

    actual: Array
    expected: Array
    squares: Array
    variances: Array

    def errors(self, segments: Segments) -> Array:
        return np.sqrt(np.maximum(segments.sum(self.squares), segments.sum(self.variances)))


@dataclass(frozen=True)
class Study(Evaluation):
    """An evaluation that keeps what it has worked out, so that a report does it only once."""

    _segments: dict[Hashable, Segments] = field(default_factory=dict, init=False)
    _chances: dict[float, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any) -> Study:
        if isinstance(model, Study):
            return model
        if isinstance(model, PredictedDistribution) and y is None:
            X, y = None, X
        return cls(**vars(evaluate(model, X, y, sample_weight)))

    def __getitem__(self, chosen: IntArray) -> Study:
        """Some of the rows that count, as if X had held no others."""
        return replace(
            self,
            given=self.given.iloc[np.flatnonzero(self.kept)[chosen]],
            kept=np.ones(len(chosen), dtype=bool),
            rows=self.rows[chosen],
            ground_up=self.ground_up[chosen],
            frame=self.frame.iloc[chosen],
            groups=None if self.groups is None else self.groups[chosen],
        )

    @cached_property
    def y(self) -> Array:
        if self.rows.y.ndim > 1:
            raise NotApplicable(
                f"This diagnostic is for one response, and {self.ground_up.family.name!r} has two. "
                "Check each against Normal().distribution(...) with its own mean and sigma."
            )
        return self.rows.y

    @cached_property
    def expected(self) -> Array:
        """The mean, where only a finite one will do."""
        if count := len(self.y) - int(np.isfinite(self.mean).sum()):
            raise NotApplicable(
                f"The predicted mean is not finite in {count_rows(count)}. Judge such a model by "
                "its limited means and its quantiles."
            )
        return self.mean

    @cached_property
    def variance(self) -> Array:
        return self.observed.var()

    @cached_property
    def is_frequency(self) -> bool:
        """Whether a model of counts was given fractions, which no count can be."""
        return self.ground_up.family.discrete and bool((self.y != np.floor(self.y)).any())

    @cached_property
    def is_signed(self) -> bool:
        """Whether a mean may be 0 or below, so that a ratio to it says nothing."""
        return self.ground_up.family.support.lower < 0 and not (self.mean > 0).all()

    def need_totals(self) -> Array:
        """The response, where it must be one that the distribution can produce."""
        if self.is_frequency:
            raise NotApplicable(
                "y holds fractions, to which a distribution of counts gives no probability. "
                "Pass the counts as y, and name the duration as exposure=."
            )
        return self.y

    def sf(self, x: float) -> Array:
        """The chance of more than one amount for all rows."""
        if x not in self._chances:
            self._chances[x] = self.observed.sf(x)
        return self._chances[x]

    def limited_mean(self, x: float) -> Array:
        if self.ground_up.family.discrete and x in range(1, 10):
            # The rootogram needs the same chances.
            return np.sum([self.sf(k) for k in range(int(x))], axis=0)
        return self.observed.limited_mean(x)

    @cached_property
    def has_mass(self) -> Mask:
        """Where y has a probability of its own."""
        y, dist = self.rows.y, self.ground_up
        at_limit = y >= self.rows.bounds.get("censoring", np.inf)
        if isinstance(dist, Compound):
            at_limit = dist._all_at_limit(y)
        return masses(dist.family, y) | at_limit

    @cached_property
    def survival(self) -> tuple[Array, Array]:
        """The predicted chances of more than y, and of y or more."""
        y = self.need_totals()
        more = self.observed.sf(y)
        if not (jumps := self.has_mass).any():
            return more, more
        # A total of claims takes all that is within rounding of a limit as that limit.
        just_below = np.where(jumps, np.nextafter(y - 1e-11 * np.abs(y), -np.inf), -np.inf)
        return more, np.where(jumps, self.observed.sf(just_below), more)

    @cached_property
    def of_mean(self) -> Check:
        # A frequency varies the less, the more exposure it is weighted with.
        scale = self.rows.weights if self.is_frequency else 1
        return self.check(self.y, self.expected, self.variance / scale)

    @cached_property
    def of_variance(self) -> Check:
        squares = (self.need_totals() - self.expected) ** 2
        if count := int(np.isinf(self.variance).sum()):
            raise NotApplicable(f"The predicted variance is infinite in {count_rows(count)}.")
        return self.check(squares, self.variance, 2 * self.variance**2)

    @cached_property
    def by_mean(self) -> Segments:
        return self.split(self.expected / self.rows.units, "predicted mean")

    @cached_property
    def by_variance(self) -> Segments:
        return self.split(self.variance / self.rows.units, "predicted variance")

    @cached_property
    def whole(self) -> Segments:
        label = pd.Index(["all"])
        return Segments(None, np.zeros(len(self.y), int), label, label, False, self.volume)

    def check(self, actual: Any, expected: Any, variance: Any) -> Check:
        weight = self.rows.weights
        actual, expected, variances = weight * actual, weight * expected, weight**2 * variance
        residuals = actual - expected
        squares, finite = residuals**2, np.isfinite(variances)
        if (modelled := variances.sum(where=finite)) > 0:
            variances *= max(1, squares.sum(where=finite) / modelled)
        if self.groups is not None and (residuals := residuals - residuals.mean()).any():
            # Rows of one group may err together, and then count for fewer.
            effect = max(1, np.sum(np.bincount(self.groups, residuals) ** 2) / np.sum(residuals**2))
            squares, variances = effect * squares, effect * variances
        return Check(actual, expected, squares, variances)

    def event(self, happened: Any, chance: Any) -> Check:
        return self.check(happened, chance, chance * (1 - chance))

    @np.errstate(divide="ignore", invalid="ignore")
    def table(self, check: Check, segments: Segments, per: Array | None = None) -> pd.DataFrame:
        """Actual against expected in each segment, per unit of exposure or of ``per``."""
        units = segments.sum(self.volume if per is None else per)
        actual, expected = segments.sum(check.actual) / units, segments.sum(check.expected) / units
        margin = Z * check.errors(segments) / units
        least = 0 if min(check.actual.min(), check.expected.min()) >= 0 else -np.inf
        band = {"lower": np.maximum(actual - margin, least), "upper": actual + margin}
        return segments.table(
            {"actual": actual, "expected": expected, "ratio": actual / expected} | band
        )

    def split(self, values: Array | Mask, name: str) -> Segments:
        return Segments.of(pd.Series(values, name=name, copy=False), self.volume)

    def by(self, by: Any) -> Segments:
        """The distinct values of a column of X or of a derived feature, or of given values."""
        if not pd.api.types.is_scalar(by):
            return Segments.of(column(self.given, by)[self.kept], self.volume)
        if by not in self._segments:
            derived = by not in self.given and by in self.frame
            values = self.frame[by] if derived else column(self.given, by)
            values = values if len(values) == len(self.rows) else values[self.kept]
            self._segments[by] = Segments.of(values, self.volume)
        return self._segments[by]

    def rival(self, baseline: Any, X: Any, y: Any, sample_weight: Any) -> Array:
        """A baseline's expected totals on our rows."""
        if not is_ours(baseline):
            totals = totals_of(baseline, X, self.given, *self.rows.y.shape[1:])[self.kept]
            if self.note == COUNTS_ALONE and totals.sum() > 10 * self.mean.sum():
                raise ValueError(_AMOUNTS_FOR_COUNTS)
            return totals
        other, positions = self.beside(baseline, X, y, sample_weight)
        return other.expected[positions]

    def beside(self, model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Study, IntArray]:
        """Another model on the same response, and where our rows are among its own."""
        if np.shape(y)[1:] == (2,) and self.rows.y.ndim == 1 and not takes_counts(model):
            y = np.zeros(len(self.kept))
            y[self.kept] = self.rows.y
        other = Study.of(model, X, y, sample_weight)
        if self.note == COUNTS_ALONE and not other.ground_up.family.discrete:
            raise ValueError(_AMOUNTS_FOR_COUNTS)
        positions = other.kept.cumsum()[self.kept] - 1
        if not other.kept[self.kept].all() or (other.rows.y[positions] != self.rows.y).any():
            raise ValueError(
                "The models do not count the same rows, or cap them at other limits. "
                "Give them the same exposure, weight and censoring."
            )
        return other, positions


class GivenAClaim(Study):
    """Rows with an amount above 0, for the checks at thresholds: of the amount, given that."""

    @classmethod
    def among(cls, claims: Study) -> GivenAClaim:
        given = {each.name: getattr(claims, each.name) for each in fields(Evaluation)}
        return replace(cls(**given), rows=replace(claims.rows, exposure=None))

    def sf(self, x: float) -> Array:
        return super().sf(x) / super().sf(0.0).clip(1e-300)

    def limited_mean(self, x: float) -> Array:
        return super().limited_mean(x) / super().sf(0.0).clip(1e-300)


def column(frame: pd.DataFrame, by: Any) -> pd.Series:
    """A column by its name, or values given for each row."""
    if pd.api.types.is_scalar(by):
        return frames.column(frame, by, "to split by")
    values = pd.Series(by, frame.index) if isinstance(by, pd.Categorical) else by
    name = getattr(by, "name", None)
    return frames.beside(values, frame, "by")[0].rename("segment" if name is None else name)


def totals_of(baseline: Any, X: Any, frame: pd.DataFrame, *shape: int) -> Array:
    """Expected totals from an array, or from another library's model that predicts them."""
    if not isinstance(baseline, pd.Series | pd.DataFrame) and hasattr(baseline, "predict"):
        baseline = baseline.predict(X)
    columns = frames.beside(baseline, frame, "baseline", *shape)
    totals = np.column_stack([finite(values, "The baseline") for values in columns])
    return totals.reshape(len(frame), *shape)
