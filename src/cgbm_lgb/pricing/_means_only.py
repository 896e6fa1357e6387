"""Premiums in the place of a predicted distribution: their mean is known, and nothing else."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import Family, PredictedDistribution


class NotApplicable(ValueError):
    """A figure has no meaning for this model or these rows. A report leaves it out."""


class MeansOnly(PredictedDistribution):
    """Each row's expected total. The family only says what kind of response that is of."""

    def __init__(
        self,
        family: Family,
        means: Array,
        exposure: Array,
        source: str,
        variances: Array | None = None,
    ) -> None:
        """``source`` starts a sentence, as "A tariff" does. Any ``variances`` only size bands."""
        self.family = self._evaluator = family
        self.exposure, self._exposed = exposure, exposure > 0
        self._means, self.source, self.variances = means, source, variances
        self.parameters = {"mean": (means.T / np.where(self._exposed, exposure, 1)).T}

    def __getitem__(self, rows: Any) -> MeansOnly:
        rows = np.atleast_1d(np.arange(len(self))[rows])
        variances = None if self.variances is None else self.variances[rows]
        return MeansOnly(
            self.family, self._means[rows], self.exposure[rows], self.source, variances
        )

    def __repr__(self) -> str:
        return f"<Expected values without a distribution, {len(self):,} rows>"

    def mean(self) -> Array:
        return self._means.copy()

    def refuse(self) -> NoReturn:
        raise NotApplicable(
            f"{self.source} gives only each row's expected value, and this needs a whole "
            "distribution. Use a fitted model of the claims for it."
        )

    def _evaluate(self, *_: Any, **__: Any) -> NoReturn:
        self.refuse()
