"""Predictions beside observations: each row's log-likelihood, deviance and CRPS."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.diagnostics._evaluation.observed import AsObserved
from cgbm_lgb.distributions import Binomial, PredictedDistribution
from cgbm_lgb.distributions._incomplete import Incomplete
from cgbm_lgb.pricing._means_only import MeansOnly

#: The power of the deviance for amounts with zeros, unless the user chose one.
_TWEEDIE_POWER = 1.5


@dataclass(frozen=True)
class Evaluation:
    """The rows with an exposure and a weight, and what was predicted for them."""

    #: X as it was given, and which of its rows count. All else is for those rows only.
    given: pd.DataFrame
    kept: Mask
    rows: Observations
    ground_up: PredictedDistribution
    #: X as it reaches the model, after any Pipeline, and the features in it.
    frame: pd.DataFrame
    features: list[Label]
    groups: IntArray | None = None
    #: A Tweedie power that the user chose. An estimated one would differ from fold to fold.
    power: float | None = None
    #: For a reader: what the response is, unless it is the whole ground-up loss.
    note: str = ""
    #: The feature of the model's trend, whose column may hold dates in any form.
    trend: Feature | None = None

    @cached_property
    def observed(self) -> PredictedDistribution | AsObserved:
        """The distribution of the loss as it is observed."""
        bounds = self.rows.bounds
        as_given = self.means_only or not bounds
        return self.ground_up if as_given else AsObserved(self.ground_up, **bounds)

    @property
    def means_only(self) -> bool:
        """Whether there are premiums, and no distributions."""
        return isinstance(self.ground_up, MeansOnly)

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
        if self.means_only or not (rows.bounds or family.discrete):
            return self.ground_up.logpdf(rows.y)
        # Straight from the family, since a Poisson model may be fitted to fractions.
        totals = family.totals(self.ground_up.parameters, rows.units)
        return (Incomplete(family) if rows.bounds else family).logpdf(
            rows.y, **totals, **rows.bounds
        )

    @np.errstate(all="ignore")
    def working_variance(self) -> Array:
        """For premiums alone: the variance that goes with the deviance, sized by the residuals."""
        family, units = self.ground_up.family, self.rows.units
        if family.discrete and not isinstance(family, Binomial):
            return np.abs(self.mean)
        rate = np.abs(self.mean) / units
        if isinstance(family, Binomial) or family.support.upper == 1:
            shape = units * np.abs(rate * (1 - rate))
        elif family.support.lower < 0:
            shape = units
        else:
            shape = units * rate ** (2 if self.rows.y.all() else self.power or _TWEEDIE_POWER)
        squares = self.rows.weights**2 * (self.rows.y - self.mean) ** 2
        return shape * np.nan_to_num(squares.sum() / (self.rows.weights**2 @ shape), posinf=0)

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


def _per_row(values: Array) -> Array:
    return values if values.ndim == 1 else values.sum(axis=1)
