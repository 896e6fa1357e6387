"""The distribution of each policy's total claims over several perils."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.pricing._totals.compound import Compound, PolicyTotals
from cgbm_lgb.pricing._totals.pooling import PooledTotal
from cgbm_lgb.pricing._totals.several import SumOfPerils
from cgbm_lgb.pricing._totals.stack import Stack


class CompoundSum(PolicyTotals):
    """The distribution of each policy's total payments over several independent perils.

    Parameters
    ----------
    perils : dict
        From each peril's name to its ``Compound``, all for the same policies.

    Attributes
    ----------
    perils : dict
    exposure : ndarray
        Each policy's largest exposure to any peril.

    Examples
    --------
    >>> from cgbm_lgb.distributions import Gamma, Poisson
    >>> from cgbm_lgb.pricing import Compound, CompoundSum
    >>> counts = Poisson().distribution(mean=[0.1, 0.2])
    >>> glass = Compound(counts, Gamma().distribution(mean=300, dispersion=1))
    >>> theft = Compound(counts, Gamma().distribution(mean=4000, dispersion=1))
    >>> CompoundSum({"glass": glass, "theft": theft}).mean()
    array([430., 860.])
    """

    def __init__(self, perils: Mapping[Any, Compound]) -> None:
        self.perils, each = dict(perils), list(perils.values())
        if len(sizes := {len(own) for own in each}) != 1:
            raise ValueError(f"All perils must have the same policies, but have {sorted(sizes)}.")
        self.parameters = {
            f"{peril}__{name}": values
            for peril, own in perils.items()
            for name, values in own.parameters.items()
        }
        paying = [own.paying for own in each]
        self._sum = SumOfPerils([own.policies for own in each], paying)
        exposure = np.max([own.exposure for own in each], axis=0)
        self._set_rows(self._sum, np.arange(len(exposure)), exposure, np.any(paying, axis=0))

    def __getitem__(self, rows: Any) -> CompoundSum:
        return CompoundSum({name: own[rows] for name, own in self.perils.items()}).showing(
            self.verbose
        )

    @np.errstate(all="ignore")
    def all_at_limit(self, y: Array) -> Mask:
        """Whether a total is a sum of the perils' largest payments, where it has a point mass.

        Parameters
        ----------
        y : ndarray
            Each policy's total payments.

        Returns
        -------
        ndarray of bool
        """
        y = np.broadcast_to(np.asarray(y, dtype=float), len(self))
        found = (y >= self._sum.widths.min(axis=0) * (1 - 1e-12)) & (y < np.inf)
        found[found] = self._sum.mass(y[found], np.flatnonzero(found)) > 0
        return found

    def _pooled(self, segment: IntArray, count: int) -> PooledTotal:
        each = self.perils.values()
        segments = np.concatenate([segment[own.paying] for own in each])
        return PooledTotal(Stack([own.policies[own.paying] for own in each]), segments, count)
