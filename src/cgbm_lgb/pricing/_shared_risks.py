"""The risks that a portfolio's policies share, each as the variance of a factor on its total."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cgbm_lgb._model.explain import MOMENTS
from cgbm_lgb._utils import checks, status
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.pricing._errors import BothErrors, Models
from cgbm_lgb.pricing._totals import Compound

#: A claim without a variance counts up to this quantile. Its mean may lie far beyond any year.
_USUAL_CLAIMS = 0.9999
#: The step of the difference that gives the effect of inflation under a deductible or a limit.
_INFLATION = 0.01
_SHOCK = checks.real("a share from 0 to 1, such as 0.05 for 5%", lambda v: 0 <= v <= 1)


class Shock(NamedTuple):
    """As ``diagnostics.common_shock`` gives it."""

    frequency: float = 0.0
    severity: float = 0.0
    leverage: float = 0.0

    @classmethod
    def read(cls, given: Any) -> "Shock":
        if not isinstance(given, Mapping | pd.Series):
            raise TypeError(
                "shock must be a dict such as {'frequency': 0.05, 'severity': 0.03}, or the "
                f"result of diagnostics.common_shock, not {given!r}."
            )
        for key, value in given.items():
            if key not in cls._fields:
                raise ValueError(f"shock has no {key!r}. {suggestion(key, cls._fields)}")
            (checks.NON_NEGATIVE if key == "leverage" else _SHOCK).check(
                f"The shock's {key}", value
            )
        return cls(**{key: float(value) for key, value in given.items()})


class SharedRisks:
    """Of the segments that the matrix ``sums`` adds up."""

    def __init__(self, perils: Mapping[Any, Compound], sums: sparse.csr_array, payments: Array):
        self._perils, self._sums = {k: _with_variance(own) for k, own in perils.items()}, sums
        self._means = sums @ sum(own.mean() for own in self._perils.values())
        # The factor scales amounts. Of few claims, that adds more variance than a rate would.
        self._of_rate = payments / (1 + payments)

    @status.step("the error of the fit")
    def of_fit(self, models: Models, frame: pd.DataFrame) -> Array:
        total = np.zeros(len(self._means))
        for peril, model in models.items():
            matrix = model.schema.encode(frame)
            both = BothErrors.of(model, matrix, self._perils[peril], MOMENTS["mean"])
            frequency, severity = (own.sums(self._sums).variance() for own in both)
            total += self._of_rate * frequency + severity
        return self._over_mean(self._over_mean(total))

    def of_shock(self, shock: Shock) -> Array:
        dearer, cheaper = (self._inflated(np.exp(step)) for step in (_INFLATION, -_INFLATION))
        elasticity = self._over_mean((dearer - cheaper) / (2 * np.sinh(_INFLATION)))
        return (1 + self._of_rate * shock.frequency**2) * (
            1 + (elasticity * shock.severity) ** 2
        ) - 1

    def _inflated(self, factor: float) -> Array:
        """The expected totals if every claim grew by a factor, under the same terms."""
        return self._sums @ sum(
            factor * Compound(own.counts, own.amounts, *(t / factor for t in _terms(own))).mean()
            for own in self._perils.values()
        )

    def _over_mean(self, values: Array) -> Array:
        return np.divide(values, self._means, out=np.zeros(len(values)), where=self._means > 0)


def _terms(totals: Compound) -> tuple[Array, Array]:
    return totals.policies.deductible, totals.policies.limit


def _with_variance(totals: Compound) -> Compound:
    deductible, limit = _terms(totals)
    if (finite := np.isfinite(totals.amounts.var()) | np.isfinite(limit)).all():
        return totals
    level = 1 - (1 - _USUAL_CLAIMS) * totals.amounts.sf(deductible)
    limit = np.where(finite, limit, np.maximum(totals.amounts.ppf(level), deductible))
    return Compound(totals.counts, totals.amounts, deductible, limit)
