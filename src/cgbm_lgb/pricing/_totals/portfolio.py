"""The distribution of a portfolio's total claims, and the table that sums it up."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.pricing._totals.base import PredictedTotals, Total
from cgbm_lgb.pricing._totals.random_factor import WithRandomFactor

_KNOWN = (
    "Assumes independent policies and known parameters. Catastrophes, inflation and the error of "
    "the fit are left out, so the real spread is wider."
)


class Portfolio(PredictedTotals):
    """The total payments of many policies: one row, or one for each segment.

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

    def __init__(
        self, family: Total, rows: IntArray, sizes: pd.DataFrame, assumptions: str = _KNOWN
    ) -> None:
        """``sizes`` has the columns that ``summary`` does not work out."""
        self._pooled, self._sizes, self._assumptions = family, sizes, assumptions
        self.segments, self.parameters = sizes.index, {}
        self._set_rows(family, rows, sizes["exposure"].to_numpy(), family.payments[rows] > 0)

    def __getitem__(self, rows: Any) -> Portfolio:
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        sizes = self._sizes.iloc[chosen]
        part = Portfolio(self._pooled, self.totals["row"][chosen], sizes, self._assumptions)
        return part.showing(self.verbose)

    def with_shared_risks(self, risks: Mapping[str, Array], assumptions: str) -> Portfolio:
        """Each total times independent factors, whose variances are given by name.

        :meta private:
        """
        logs = np.log1p([*risks.values()])
        family = WithRandomFactor(self._pooled, variances := np.expm1(logs.sum(axis=0)))
        with np.errstate(invalid="ignore"):
            added = variances * (self.var() + self.mean() ** 2)
            parts = np.where(logs > 0, added * logs / logs.sum(axis=0), 0.0)
        columns = {"process": self.var(), **dict(zip(risks, parts, strict=True))}
        sizes = self._sizes.assign(**{f"{name}_variance": own for name, own in columns.items()})
        return Portfolio(family, self.totals["row"], sizes, assumptions).showing(self.verbose)

    def __repr__(self) -> str:
        segments = f" in {len(self):,} segments" if len(self) > 1 else ""
        policies = self._sizes["policies"].sum()
        return f"<Portfolio: {self.family.name}, {policies:,} policies{segments}>"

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
            TVaR at each level. With parameter risk or a shock, the variance is split into
            ``process_variance``, ``parameter_variance`` and ``shock_variance``. It prints with its
            assumptions.
        """
        table = Summary(self._sizes.copy())
        table.insert(2, "mean", self.mean())
        table.insert(3, "std", self.std())
        # One search for all levels, whose quantiles the TVaR then shares.
        q = np.reshape(levels, (-1, 1))
        quantiles = self.ppf(q)
        beyond = self.stop_loss(np.where(q < 1, quantiles, 0.0))
        tails = quantiles + np.divide(beyond, 1 - q, out=np.zeros_like(beyond), where=q < 1)
        for level, quantile, tail in zip(q[:, 0].tolist(), quantiles, tails, strict=True):
            table[f"VaR {100 * level:.10g}%"] = quantile
            table[f"TVaR {100 * level:.10g}%"] = tail
        table.attrs["assumptions"] = self._assumptions
        return table


class Summary(pd.DataFrame):  # type: ignore[misc]
    """A frame that shows, beneath its figures, what they assume."""

    def __repr__(self) -> str:
        return f"{self.to_string(float_format=_figure)}\n{self.attrs.get('assumptions', '')}"

    def _repr_html_(self) -> str:
        table = self.to_html(float_format=_figure)
        note = escape(self.attrs.get("assumptions", ""))
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{note}</p></div>'


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
