"""A backtest of total claims, taken apart: by peril, and into frequency and severity."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cgbm_lgb._data import frames, rounding
from cgbm_lgb._estimator.base import Estimator
from cgbm_lgb._estimator.pipelines import layers, unwrap
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.distributions import Gamma
from cgbm_lgb.pricing import Perils
from cgbm_lgb.pricing._by_peril import is_split
from cgbm_lgb.pricing._means_only import MeansOnly
from cgbm_lgb.pricing._observed import COUNTS_ALONE, seen_counts
from cgbm_lgb.pricing._totals import Compound, CompoundSum


@dataclass(frozen=True)
class Apart:
    """One peril's total, and its two parts if both the model and y have them."""

    #: None for premiums and for a given distribution.
    estimator: Estimator[Any] | None
    #: Which of the book's rows have an exposure to this peril.
    covered: Mask
    total: Backtest
    #: The number of claims in each row of the total.
    counts: Array | None

    @classmethod
    def of(cls, model: Any, total: Backtest, whole: Backtest) -> Apart:
        estimator = own if isinstance(own := layers(model)[-1], Estimator) else None
        y, counts = total.source.y, None
        if (
            estimator is not None
            and isinstance(total.ground_up, Compound)
            and np.shape(y)[1:] == (2,)
        ):
            given = frames.numbers(frames.beside(y, total.given, "y", 2)[0], "y")
            counts = rounding.without_residues(given)[total.kept]
        return cls(estimator, total.kept[whole.kept], total, counts)

    def among(self, rows: IntArray) -> Apart:
        """On some of the book's rows."""
        covered = self.covered[rows]
        own = self.covered.cumsum()[rows[covered]] - 1
        counts = None if self.counts is None else self.counts[own]
        return Apart(self.estimator, covered, self.total[own], counts)

    @cached_property
    def frequency(self) -> Backtest | None:
        if self.counts is None or not isinstance(dist := self.total.ground_up, Compound):
            return None
        rows = replace(self.total.rows, y=self.counts)
        return replace(self.total, rows=rows, ground_up=seen_counts(dist), note=COUNTS_ALONE)

    @cached_property
    @np.errstate(all="ignore")
    def severity(self) -> Backtest | None:
        """The rows with a claim. Their number of claims is their exposure."""
        if self.frequency is None or not len(with_claims := np.flatnonzero(self.frequency.y > 0)):
            return None
        total, frequency = self.total[with_claims], self.frequency[with_claims]
        counts, mean = frequency.y, total.mean / frequency.mean
        # A total's variance is E[N] Var(Y) + Var(N) E[Y]^2, which gives that of one claim.
        variance = (total.variance - frequency.variance * mean**2).clip(0) / frequency.mean
        variances = counts * variance if np.isfinite(variance).all() else None
        dist = MeansOnly(Gamma(), counts * mean, counts, "The average claim", variances)
        rows = replace(total.rows, exposure=counts)
        return replace(total, rows=rows, ground_up=dist, per_claim=True)


@dataclass(frozen=True)
class Book:
    """A backtest, and the same rows by peril. Without perils there is one, under None."""

    whole: Backtest
    perils: dict[Any, Apart]

    @classmethod
    def of(cls, model: Any, source: Source, *others: Any) -> Book:
        whole, estimator = Backtest.of(model, source, *others), layers(model)[-1]
        with collected():  # The whole has warned of the same rows.
            if not isinstance(estimator, Perils):
                return cls(whole, {None: Apart.of(model, whole, whole)})
            if source.claims is None and not is_split(source.y, [*estimator.perils_]):
                return cls(whole, {None: Apart(estimator, whole.kept[whole.kept], whole, None)})
            inner, perils = unwrap(model, source.X)[1], {}
            dist = whole.ground_up
            assert isinstance(dist, CompoundSum)
            for name, y in estimator.responses(inner, source.y, source.claims).items():
                if not dist.perils[name].exposure.any():  # A cover that none of these rows has.
                    continue
                total = Backtest.of(estimator[name], Source(inner, y, source.sample_weight))
                perils[name] = Apart.of(estimator[name], total, whole)
        return cls(whole, perils)

    def among(self, rows: IntArray) -> Book:
        return Book(self.whole[rows], {k: own.among(rows) for k, own in self.perils.items()})


def counts_of(estimator: Estimator[Any]) -> Any:
    """The model of the number of claims, in an estimator of two parts."""
    return next(iter(estimator.parts_.values()))
