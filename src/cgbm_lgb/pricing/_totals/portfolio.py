"""The distribution of a portfolio's total claims, and the table that sums it up."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.pricing._totals.base import PredictedTotals, Total

_ASSUMPTIONS = (
    "Assumes independent policies and known parameters. Catastrophes, inflation and the error of "
    "the fit are left out, so the real spread is wider."
)


class Portfolio(PredictedTotals):
    """The total payments of many independent policies: one row, or one for each segment.

    Get one from ``Compound.total``, or from a model's ``portfolio``.

    Attributes
    ----------
    segments : Index
        The label of each row.

    Examples
    --------
    >>> from cgbm_lgb.distributions import Gamma, Poisson
    >>> from cgbm_lgb.pricing import Compound
    >>> counts = Poisson().distribution(mean=[0.1, 0.2])
    >>> amounts = Gamma().distribution(mean=1000, dispersion=1)
    >>> portfolio = Compound(counts, amounts).total()
    >>> portfolio.mean(), portfolio.var()
    (array([300.]), array([600000.]))
    """

    def __init__(self, family: Total, rows: IntArray, sizes: pd.DataFrame) -> None:
        self._pooled, self._sizes = family, sizes
        self.segments, self.parameters = sizes.index, {}
        self._set_rows(family, rows, sizes["exposure"].to_numpy(), family.payments[rows] > 0)

    def __getitem__(self, rows: Any) -> Portfolio:
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        return Portfolio(self._pooled, self.totals["row"][chosen], self._sizes.iloc[chosen])

    def __repr__(self) -> str:
        segments = f" in {len(self):,} segments" if len(self) > 1 else ""
        policies = self._sizes["policies"].sum()
        return f"<Portfolio: {self.family.name}, {policies:,} independent policies{segments}>"

    def stop_loss(self, retention: ArrayLike) -> Array:
        """The net premium of an unlimited stop-loss cover, ``E[max(total - retention, 0)]``.

        Parameters
        ----------
        retention : float or array-like
            The part of the total that is not covered.

        Returns
        -------
        ndarray
        """
        return self.layer(retention, np.inf)

    def summary(self, levels: ArrayLike = (0.99, 0.995)) -> Summary:
        """A table of each segment's size, moments and risk measures.

        Parameters
        ----------
        levels : float or array-like, default (0.99, 0.995)
            The levels of the value at risk (VaR) and the tail value at risk (TVaR).

        Returns
        -------
        DataFrame
            A row for each segment: ``policies``, ``exposure``, ``mean``, ``std``, and the VaR and
            TVaR at each level. It prints with its assumptions.
        """
        table = Summary(self._sizes.assign(mean=self.mean(), std=self.std()))
        for level in np.atleast_1d(levels).tolist():
            table[f"VaR {100 * level:.10g}%"] = self.ppf(level)
            table[f"TVaR {100 * level:.10g}%"] = self.tvar(level)
        table.attrs["assumptions"] = _ASSUMPTIONS
        return table


class Summary(pd.DataFrame):  # type: ignore[misc]
    """A frame that shows, beneath its figures, what they assume."""

    def __repr__(self) -> str:
        return f"{self.to_string(float_format=_figure)}\n{_ASSUMPTIONS}"

    def _repr_html_(self) -> str:
        table = self.to_html(float_format=_figure)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{_ASSUMPTIONS}</p></div>'


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
