"""The distribution of each policy's total claims."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._data.frames import refuse_rows
from cgbm_lgb._data.segments import numbered
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions import PredictedDistribution
from cgbm_lgb.pricing._totals.base import PredictedTotals
from cgbm_lgb.pricing._totals.policies import Policies, check_families
from cgbm_lgb.pricing._totals.pooling import PooledTotal
from cgbm_lgb.pricing._totals.portfolio import Portfolio
from cgbm_lgb.pricing._totals.single import PolicyTotal


class PolicyTotals(PredictedTotals, metaclass=ABCMeta):
    """Each policy's total payments, of one peril or of several."""

    @abstractmethod
    def all_at_limit(self, y: Array) -> Mask: ...

    @abstractmethod
    def _pooled(self, segment: IntArray, count: int) -> PooledTotal: ...

    def total(self, by: ArrayLike | None = None) -> Portfolio:
        """The aggregate loss distribution of all policies, or of each segment.

        Parameters
        ----------
        by : array-like, optional
            Each policy's segment.

        Returns
        -------
        Portfolio
            With one row, or one for each distinct value of ``by``.
        """
        codes, segments = numbered(by, len(self))
        family = self._pooled(codes, count := len(segments))
        sizes = {"policies": np.bincount(codes, minlength=count)}
        sizes["exposure"] = np.bincount(codes, self.exposure, count)
        return Portfolio(family, np.arange(count), pd.DataFrame(sizes, segments)).showing(
            self.verbose
        )


class Compound(PolicyTotals):
    """The compound distribution of each policy's total payments.

    The total is a sum over a random number of claims, which are independent of each other and of
    their number. Of each claim Y, ``min(Y, limit) - min(Y, deductible)`` is paid.

    Parameters
    ----------
    counts : PredictedDistribution
        Each policy's number of ground-up claims, exposure included.
    amounts : PredictedDistribution
        One ground-up claim, without an exposure: one row, or one for each policy.
    deductible, limit : float or array-like, optional
        Ground-up amounts for each claim: one for all policies, or one for each. NaN means none.

    Attributes
    ----------
    counts, amounts : PredictedDistribution
        Of the ground-up claims.

    Examples
    --------
    >>> from cgbm_lgb.distributions import Gamma, Poisson
    >>> from cgbm_lgb.pricing import Compound
    >>> counts = Poisson().distribution(mean=[0.1, 0.2])
    >>> amounts = Gamma().distribution(mean=1000, dispersion=1)
    >>> Compound(counts, amounts, deductible=500).mean().round(2)
    array([ 60.65, 121.31])
    """

    def __init__(
        self,
        counts: PredictedDistribution,
        amounts: PredictedDistribution,
        deductible: ArrayLike | None = None,
        limit: ArrayLike | None = None,
    ) -> None:
        frequency = check_families(counts.family, amounts.family)
        if len(amounts) == 1:
            amounts = amounts[np.zeros(len(counts), dtype=np.intp)]
        if len(amounts) != len(counts):
            raise ValueError(f"counts has {len(counts):,} rows, and amounts {len(amounts):,}.")
        if (amounts.exposure != 1).any():
            raise ValueError("amounts must describe one claim, so give it no exposure.")
        low = _term("deductible", deductible, 0.0, len(counts))
        high = _term("limit", limit, np.inf, len(counts))
        refuse_rows(
            high < low,
            pd.Series(high),
            "The limit is below the deductible",
            "Both are ground-up amounts: add the deductible to the largest payment.",
        )
        self.counts, self.amounts = counts, amounts
        self.parameters = {
            f"{part}__{name}": values
            for part, dist in (("frequency", counts), ("severity", amounts))
            for name, values in dist.parameters.items()
        }
        policies = Policies(frequency, counts.totals, amounts.family, amounts.totals, low, high)
        self.policies = policies
        with np.errstate(all="ignore"):
            self.paying = (counts.exposure > 0) & (policies.width > 0) & (policies.paid > 1e-200)
        self._set_rows(PolicyTotal(policies), np.arange(len(counts)), counts.exposure, self.paying)

    def __getitem__(self, rows: Any) -> Compound:
        terms = self.policies.deductible[rows], self.policies.limit[rows]
        return Compound(self.counts[rows], self.amounts[rows], *terms).showing(self.verbose)

    @np.errstate(all="ignore")
    def all_at_limit(self, y: Array) -> Mask:
        """Whether a total is a multiple of the largest payment, where it has a point mass.

        Parameters
        ----------
        y : ndarray
            Each policy's total payments.

        Returns
        -------
        ndarray of bool
        """
        width = self.policies.width
        return np.abs(y - width * np.round(y / width)) < 1e-12 * y

    def _pooled(self, segment: IntArray, count: int) -> PooledTotal:
        return PooledTotal(self.policies[self.paying], segment[self.paying], count)


def _term(name: str, given: ArrayLike | None, none: float, n_rows: int) -> Array:
    values = np.array(np.nan if given is None else given, dtype=float)
    if values.shape not in ((), (1,), (n_rows,)):
        raise ValueError(
            f"{name} must be one amount, or one for each of the {n_rows:,} policies, but has the "
            f"shape {values.shape}."
        )
    values = np.broadcast_to(np.where(np.isnan(values), none, values), n_rows)
    bad = (values < 0) | ((values == np.inf) & (none == 0))
    refuse_rows(bad, pd.Series(values), f"The {name} is negative or out of range")
    return values
