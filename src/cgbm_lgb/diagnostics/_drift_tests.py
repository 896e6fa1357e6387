"""Tests of actual against expected that allow for the noise of the claims and of the fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from cgbm_lgb._estimator.base import Estimator
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.diagnostics._apart import Apart, counts_of
from cgbm_lgb.diagnostics._backtest import Backtest, Comparison
from cgbm_lgb.diagnostics._segments import Segments

#: From each row's segment, the number of segments and each row's expected value, to the covariance
#: that the fit gives to the segments' expected totals.
FitError = Callable[[IntArray, int, Array], Array]
#: By factor, the ways in which it is cut into segments.
Grids = Mapping[Any, list[Segments]]
#: Few bands have the most power against a broad change, and the usual ten against a local one.
_FEW_BANDS = 3


class Outcome(NamedTuple):
    """For a factor, the ratio is that of its most deviant segment, once the level is put right."""

    ratio: float
    p_value: float
    segment: str | None = None


@dataclass(frozen=True)
class Sums:
    """Actual and expected by segment, and the covariance of their difference."""

    actual: Array
    expected: Array
    covariance: Array

    def __add__(self, other: Sums) -> Sums:
        return Sums(
            self.actual + other.actual,
            self.expected + other.expected,
            self.covariance + other.covariance,
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def level(self) -> Outcome:
        """A normal test that the one actual total is the expected."""
        (actual,), (expected,) = self.actual, self.expected
        z = np.nan_to_num((actual - expected) / np.sqrt(self.covariance[0, 0]))
        return Outcome(actual / expected, float(2 * special.ndtr(-abs(z))))

    def pattern(self, segments: Segments) -> Outcome:
        """Whether all segments have one ratio of actual to expected: together, and one by one."""
        (used,) = np.nonzero((self.expected > 0) & (np.diagonal(self.covariance) > 0))
        if len(used) < 2 or not np.isfinite(self.covariance).all():
            return Outcome(1.0, 1.0)
        actual, expected = self.actual[used], self.expected[used]
        errors = np.sqrt(np.diagonal(self.covariance)[used])
        correlation = self.covariance[np.ix_(used, used)] / np.outer(errors, errors)
        precision = np.linalg.pinv(correlation, hermitian=True)
        observed, level = actual / errors, expected / errors
        along = precision @ level
        # With the common level taken out, these are the scores for a shift of each segment.
        precision -= np.outer(along, along) / (level @ along)
        scores = precision @ observed
        of_all = special.chdtrc(len(used) - 1, max(observed @ scores, 0))
        of_one = special.chdtrc(1, np.max(scores**2 / np.diagonal(precision).clip(1e-12)))
        p_value = of_all if len(used) == 2 else min(1, 2 * of_all, 2 * len(used) * of_one)
        # Of two segments, both deviate alike from the whole. The smaller one has moved.
        worst = np.argmax(np.abs(observed - level).round(9))
        name = segments.condition(used[worst], used[worst] + 1).removeprefix("= ")
        return Outcome(actual[worst] / expected[worst], float(p_value), name)


class Check(NamedTuple):
    """The sums of one response of the new period: a frequency, a severity, or a total."""

    overall: Sums
    #: For each grid, once the level is put right. Empty for a total whose parts are checked.
    by_grid: list[Sums]


@dataclass(frozen=True)
class _Response:
    """What a check is made from. The error of the fit is large, so it is not kept."""

    data: Backtest
    #: The positions of its rows among the book's.
    rows: IntArray
    fit_error: FitError | None
    #: What stands in for an unknown error of the fit, as a multiple of the claims' own variance.
    unknown: float

    def check(self, grids: Sequence[Segments]) -> Check:
        return Check(self._overall(), self._after_recalibration(grids) if grids else [])

    def _overall(self) -> Sums:
        # Every model knows the error of its level.
        unknown = self.unknown if self.fit_error is None else 0.0
        return self._sums(self.data.mean_comparison, self.data.overall.codes, 1, unknown)

    def _after_recalibration(self, grids: Sequence[Segments]) -> list[Sums]:
        data, comparison = self.data, self.data.mean_comparison
        ratio = comparison.actual.sum() / comparison.expected.sum()
        # The variance of counts moves with their mean, and that of amounts with its square.
        power = 1 if data.ground_up.family.discrete else 2
        scale = data.rows.weights if data.is_frequency else 1
        moved = data.compare(data.y, ratio * data.expected, ratio**power * data.noise / scale)
        return [
            self._sums(moved, grid.codes[self.rows], len(grid) + 1, self.unknown) for grid in grids
        ]

    def _sums(self, comparison: Comparison, codes: IntArray, size: int, unknown: float) -> Sums:
        sums = np.array([np.bincount(codes, own, size) for own in comparison], dtype=float)
        actual, expected, squares, variances = sums
        covariance = np.diag(np.maximum(squares, variances) * (1 + unknown))
        if self.fit_error is not None:
            covariance += self.fit_error(codes, size, comparison.expected)
        return Sums(actual, expected, covariance)


def checks_of(new: Apart, old: Apart, grids: Grids) -> dict[str, Check]:
    """The checks of one peril, under "total" and any of "frequency" and "severity"."""
    estimator, total, rows = new.estimator, new.total, np.flatnonzero(new.covered)
    flat = [grid for own in grids.values() for grid in own]
    # A tariff does not say how sure it is. It is taken to be as sure as the old period's claims.
    is_known = estimator is not None and not estimator.uncertainty_note_
    unknown = 0.0 if is_known else total.volume.sum() / old.total.volume.sum()

    def check(data: Backtest, model: Estimator[Any] | None, by: Sequence[Segments]) -> Check:
        fit_error = None if model is None else _fit_error(model, total.frame)
        return _Response(data, rows, fit_error, unknown).check(by)

    if estimator is None or new.frequency is None:
        return {"total": check(total, estimator, flat)}
    counts = counts_of(estimator)
    checks = {"total": check(total, estimator, []), "frequency": check(new.frequency, counts, flat)}
    if (severity := new.severity) is not None:
        whole, part = _fit_error(estimator, severity.frame), _fit_error(counts, severity.frame)
        # The two parts are wrong independently, so the severity has the rest of the total's error.
        with_claims = rows[new.frequency.y > 0]
        own = _Response(severity, with_claims, lambda *by: whole(*by) - part(*by), unknown)
        checks["severity"] = own.check(flat)
    return checks


def _fit_error(estimator: Estimator[Any], frame: pd.DataFrame) -> FitError:
    with collected():  # The backtest has warned of the same rows.
        errors = estimator.errors(frame)

    def of_segments(codes: IntArray, size: int, expected: Array) -> Array:
        columns = expected / errors.values, codes, np.arange(len(codes) + 1)
        return errors.covariance_of_sums(sparse.csc_array(columns, (size, len(codes))).tocsr())

    return of_segments


def grids_of(columns: Mapping[Any, Segments]) -> Grids:
    """A factor with a single value has none."""
    grids = {}
    for label, column in columns.items():
        if np.ptp(column.codes) > 0:
            few = [column.pooled(_FEW_BANDS)] * (column.ordered and len(column) > _FEW_BANDS)
            grids[label] = [column.pooled(None), *few]
    return grids


def by_factor(checks: Sequence[Check], grids: Grids) -> list[dict[Any, Outcome]]:
    """For each check, and last for all of them added up: the outcome for each factor."""
    found = [check.by_grid for check in checks]
    found.append([sum(others, first) for first, *others in zip(*found, strict=True)])
    results = []
    for sums in map(iter, found):
        outcomes = {}
        for label, own in grids.items():
            best = min((next(sums).pattern(grid) for grid in own), key=lambda o: o.p_value)
            outcomes[label] = best._replace(p_value=min(1.0, best.p_value * len(own)))
        results.append(outcomes)
    return results
