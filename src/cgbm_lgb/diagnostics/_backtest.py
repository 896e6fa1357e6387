"""Predictions against observations, with segments and standard errors, for all diagnostics."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cgbm_lgb._data import frames
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.diagnostics._evaluation import (
    Evaluation,
    evaluate,
    is_ours,
    keys_of,
    lead_of,
    takes_counts,
    unwrap,
)
from cgbm_lgb.diagnostics._evaluation.comparing import masses
from cgbm_lgb.diagnostics._evaluation.premiums import (
    evaluate_premiums,
    factors_of,
    refuse_exposure,
    source_of,
    totals_of,
)
from cgbm_lgb.diagnostics._rates import warn_of_rates
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.pricing._by_peril import response_labels
from cgbm_lgb.pricing._means_only import MeansOnly, NotApplicable
from cgbm_lgb.pricing._observed import COUNTS_ALONE
from cgbm_lgb.pricing._totals import PolicyTotals

#: Standard errors on either side of a 95% band.
Z = float(special.ndtri(0.975))
_AMOUNTS_FOR_COUNTS = (
    "y holds the number of claims, but the baseline predicts amounts. Give their total as a second "
    "column of y."
)


class Source(NamedTuple):
    """The rows, as a diagnostic was given them."""

    X: Any = None
    y: Any = None
    sample_weight: Any = None
    exposure: Any = None
    claims: Any = None

    def with_y(self, model: Any) -> Source:
        """With any claims added up by policy, and with y in its place if X was left out."""
        if self.claims is not None:
            if not takes_counts(model):
                raise TypeError(
                    "claims= is for a FrequencySeverity or Perils, which can find each claim's "
                    "policy. For a Tariff or other prices, let such a model add up each row's "
                    "claims, and give y=model.reconcile(X, claims=claims, by='policy')."
                )
            estimator, inner = unwrap(model, self.X)
            return self._replace(y=estimator.claim_totals(inner, self.y, self.claims), claims=None)
        needs_X = hasattr(model, "predict") and not isinstance(model, pd.Series)
        return self if needs_X or self.y is not None else self._replace(X=None, y=self.X)


class Comparison(NamedTuple):
    """Each row's weighted actual and expected value, and two estimates of its variance.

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
class Backtest(Evaluation):
    """An evaluation that caches what it computes, so that a report computes it only once."""

    source: Source = field(default_factory=Source)
    #: The columns of X that y names, and those by which the model knows a policy.
    response_columns: tuple[Any, ...] = ()
    key_columns: tuple[Any, ...] = ()
    #: Whether each row's exposure is its number of claims.
    per_claim: bool = False
    _segments: dict[Hashable, Segments] = field(default_factory=dict, init=False)
    _sf_cache: dict[float, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, model: Any, source: Source, *others: Any) -> Backtest:
        """``others`` are the models that it will be set against, which may say how to read X."""
        if isinstance(model, Backtest):
            return model
        lead = lead_of(model, *others)
        # In a list, a whole number is a response and not a column.
        named = () if isinstance(source.y, list | tuple) else tuple(response_labels(source.y))
        source = source.with_y(lead)
        X, y, weight, exposure, _ = source
        if is_ours(lead):
            refuse_exposure(exposure)
            found = evaluate(lead, X, y, weight)
        else:
            found = evaluate_premiums(lead, X, y, weight, exposure)
        data = cls(**vars(found), source=source, response_columns=named, key_columns=keys_of(lead))
        return data if lead is model else data.beside(model, "model")

    def __getitem__(self, chosen: IntArray) -> Backtest:
        """Some of the rows that count, as if X had held no others."""
        if self.kept.all() and np.array_equal(chosen, np.arange(len(self.kept))):
            return replace(self, source=Source())
        given = self.given.iloc[np.flatnonzero(self.kept)[chosen]]
        return replace(
            self,
            given=given,
            kept=np.ones(len(chosen), dtype=bool),
            rows=self.rows[chosen],
            ground_up=self.ground_up[chosen],
            frame=given if self.frame is self.given else self.frame.iloc[chosen],
            groups=None if self.groups is None else self.groups[chosen],
            source=Source(),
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
        """The predicted means, or an error if any is not finite."""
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
    def noise(self) -> Array:
        """Each row's variance, or for premiums alone an estimate of it."""
        if not isinstance(dist := self.ground_up, MeansOnly):
            return self.variance
        return self.working_variance() if dist.variances is None else dist.variances

    @cached_property
    def is_frequency(self) -> bool:
        """Whether a model of counts was given fractions, which no count can be."""
        return self.ground_up.family.discrete and bool((self.y != np.floor(self.y)).any())

    @cached_property
    def is_signed(self) -> bool:
        """Whether a mean may be 0 or below, so that a ratio to it says nothing."""
        return self.ground_up.family.support.lower < 0 and not (self.mean > 0).all()

    def require_totals(self) -> Array:
        """The response, or an error if it holds fractions and the model is of counts."""
        if self.is_frequency:
            raise NotApplicable(
                "y holds fractions, to which a distribution of counts gives no probability. "
                "Pass the counts as y, and name the duration as exposure=."
            )
        return self.y

    def sf(self, x: float) -> Array:
        """Each row's ``P(Y > x)``."""
        if x not in self._sf_cache:
            self._sf_cache[x] = self.observed.sf(x)
        return self._sf_cache[x]

    def limited_mean(self, x: float) -> Array:
        if self.ground_up.family.discrete and x in range(1, 10):
            # The rootogram needs the same probabilities.
            return np.sum([self.sf(k) for k in range(int(x))], axis=0)
        return self.observed.limited_mean(x)

    @cached_property
    def has_mass(self) -> Mask:
        """The rows whose y is a point mass of the distribution."""
        y, dist = self.rows.y, self.ground_up
        at_limit = y >= self.rows.bounds.get("censoring", np.inf)
        if isinstance(dist, PolicyTotals):
            at_limit = dist.all_at_limit(y)
        return masses(dist.family, y) | at_limit

    @cached_property
    def survival(self) -> tuple[Array, Array]:
        """Each row's ``P(Y > y)`` and ``P(Y >= y)``."""
        y = self.require_totals()
        above = self.observed.sf(y)
        if not (jumps := self.has_mass).any():
            return above, above
        # A total of claims takes all that is within rounding of a limit as that limit.
        just_below = np.where(jumps, np.nextafter(y - 1e-11 * np.abs(y), -np.inf), -np.inf)
        return above, np.where(jumps, self.observed.sf(just_below), above)

    @cached_property
    def mean_comparison(self) -> Comparison:
        # A frequency varies the less, the more exposure it is weighted with.
        scale = self.rows.weights if self.is_frequency else 1
        return self.compare(self.y, self.expected, self.noise / scale)

    @cached_property
    def variance_comparison(self) -> Comparison:
        squares = (self.require_totals() - self.expected) ** 2
        if count := int(np.isinf(self.variance).sum()):
            raise NotApplicable(f"The predicted variance is infinite in {count_rows(count)}.")
        return self.compare(squares, self.variance, 2 * self.variance**2)

    @cached_property
    def years(self) -> Array:
        """Each row's time, in the column of the trend."""
        assert self.trend is not None
        self.trend.encode(self.frame[self.trend.label], years := np.empty(len(self.frame)))
        return years

    @cached_property
    def by_mean(self) -> Segments:
        return self.split(self.expected / self.rows.units, "predicted mean")

    @cached_property
    def by_variance(self) -> Segments:
        return self.split(self.variance / self.rows.units, "predicted variance")

    @cached_property
    def overall(self) -> Segments:
        label = pd.Index(["all"])
        return Segments(None, np.zeros(len(self.y), int), label, label, False, self.volume)

    def compare(self, actual: Any, expected: Any, variance: Any) -> Comparison:
        weight = self.rows.weights
        actual, expected, variances = weight * actual, weight * expected, weight**2 * variance
        residuals = actual - expected
        squares, finite = residuals**2, np.isfinite(variances)
        if (modelled := variances.sum(where=finite)) > 0:
            variances *= max(1, squares.sum(where=finite) / modelled)
        if self.groups is not None and (residuals := residuals - residuals.mean()).any():
            # The design effect: errors within a group may be correlated.
            effect = max(1, np.sum(np.bincount(self.groups, residuals) ** 2) / np.sum(residuals**2))
            squares, variances = effect * squares, effect * variances
        return Comparison(actual, expected, squares, variances)

    def event(self, happened: Any, chance: Any) -> Comparison:
        return self.compare(happened, chance, chance * (1 - chance))

    @np.errstate(divide="ignore", invalid="ignore")
    def table(
        self, comparison: Comparison, segments: Segments, per: Array | None = None
    ) -> pd.DataFrame:
        """Actual against expected in each segment, per unit of exposure or of ``per``."""
        units = segments.sum(self.volume if per is None else per)
        actual = segments.sum(comparison.actual) / units
        expected = segments.sum(comparison.expected) / units
        margin = Z * comparison.errors(segments) / units
        least = 0 if min(comparison.actual.min(), comparison.expected.min()) >= 0 else -np.inf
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
            if self.trend is not None and self.trend.label == by and self.trend.has_dates:
                values = pd.Series(self.trend.decode_numbers(self.years), name=by)
            self._segments[by] = Segments.of(values, self.volume)
        return self._segments[by]

    def beside(self, model: Any, name: str = "baseline") -> Backtest:
        """The backtest of another model, or of premiums, on just these rows."""
        if is_ours(model):
            other, positions = self._align(model)
            return other if np.array_equal(other.kept, self.kept) else other[positions]
        X = self.source.X
        totals = totals_of(model, X, self.given, name, *self.rows.y.shape[1:])[self.kept]
        if self.note == COUNTS_ALONE and totals.sum() > 10 * self.mean.sum():
            raise ValueError(_AMOUNTS_FOR_COUNTS)
        self._warn_of_rates(totals)
        dist = MeansOnly(self.ground_up.family, totals, self.rows.units, source_of(model))
        frame, factors = factors_of(model, X, self.given)
        return replace(self, ground_up=dist, frame=frame[self.kept], features=factors, trend=None)

    def _align(self, model: Any) -> tuple[Backtest, IntArray]:
        """Another model's backtest on the same response, and the positions of these rows in it."""
        source = self.source
        is_split = isinstance(source.y, Mapping) or np.ndim(source.y) == 2
        if is_split and self.rows.y.ndim == 1 and not takes_counts(model):
            source = source._replace(y=np.zeros(len(self.kept)))
            source.y[self.kept] = self.rows.y
        other = Backtest.of(model, source)
        if self.note == COUNTS_ALONE and not other.ground_up.family.discrete:
            raise ValueError(_AMOUNTS_FOR_COUNTS)
        positions = other.kept.cumsum()[self.kept] - 1
        if not other.kept[self.kept].all() or (other.rows.y[positions] != self.rows.y).any():
            raise ValueError(
                "The models do not count the same rows, or cap them at other limits. "
                "Give them the same exposure, weight and censoring."
            )
        if not np.array_equal(other.rows.units[positions], self.rows.units):
            self._warn_of_rates(other.mean[positions])
        return other, positions

    def _warn_of_rates(self, totals: Array) -> None:
        if (self.rows.units != 1).any():
            warn_of_rates(totals, self.mean, self.rows.units, self.given[self.kept])


class GivenAClaim(Backtest):
    """The rows with an amount above 0, with probabilities and limited means conditional on it."""

    @classmethod
    def among(cls, claims: Backtest) -> GivenAClaim:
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
