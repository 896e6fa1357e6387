"""The method that adds up the policies of any model of total claims."""

from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import segments
from cgbm_lgb._model.errors import Errors
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.pricing._errors import BothErrors, total_errors
from cgbm_lgb.pricing._terms import Term, read_term
from cgbm_lgb.pricing._totals import Portfolio


class MakesPortfolios:
    """A part of every model of total claims."""

    def errors(
        self: Any, frame: pd.DataFrame, of: str | float | None = None, per_unit: bool = False
    ) -> Errors:
        return total_errors(self.model_, frame, of, per_unit)

    def portfolio(
        self: Any,
        X: Any,
        by: Any = None,
        *,
        deductible: Term = None,
        limit: Term = None,
        parameter_risk: bool = True,
    ) -> Portfolio:
        """The distribution of the total over all rows, or over each segment.

        Parameters
        ----------
        X, deductible, limit
            As for ``predict_dist``.
        by : column, list of columns, or array
            Each row's segment.
        parameter_risk : bool
            Include the error of the fit, which the policies share. False takes the fitted
            parameters as known.

        Returns
        -------
        Portfolio
        """
        checks.FLAG.check("parameter_risk", parameter_risk)
        frame = self.model_.frame(X)
        labels = segments.read(frame, by)
        known = self.predict_dist(frame, deductible=deductible, limit=limit).total(labels)
        if not parameter_risk:
            return known
        terms = read_term(frame, deductible, "deductible"), read_term(frame, limit, "limit")
        sums = segments.membership(segments.numbered(labels, len(frame))[0], len(known))
        with collected():
            frequency, severity = BothErrors.of(self.model_, frame, terms=terms)
        means, payments = sums @ frequency.values, known.family.payments
        with np.errstate(all="ignore"):
            variance = frequency.sums(sums).variance() / (1 + 1 / payments)
            risk = np.nan_to_num((variance + severity.sums(sums).variance()) / means**2)
        return known.with_shared_risks(
            {"parameter": risk}, "Includes the error of the fit. " + self.uncertainty_note_
        )
