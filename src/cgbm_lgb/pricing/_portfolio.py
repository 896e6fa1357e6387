"""The method that adds up the policies of any model of total claims."""

from typing import Any

import pandas as pd

from cgbm_lgb._data import segments
from cgbm_lgb._model.errors import Errors
from cgbm_lgb._utils import checks, status
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.pricing._errors import Models, total_errors
from cgbm_lgb.pricing._shared_risks import SharedRisks, Shock
from cgbm_lgb.pricing._terms import Term
from cgbm_lgb.pricing._totals import CompoundSum, Portfolio


class MakesPortfolios:
    """A part of every model of total claims."""

    @property
    def peril_models(self: Any) -> Models:
        """Each peril's fitted model.

        :meta private:
        """
        return {None: self.model_}

    def errors(
        self, frame: pd.DataFrame, of: str | float | None = None, per_unit: bool = False
    ) -> Errors:
        return total_errors(self.peril_models, frame, of, per_unit)

    def portfolio(
        self: Any,
        X: Any,
        by: Any = None,
        *,
        deductible: Term = None,
        limit: Term = None,
        parameter_risk: bool = True,
        shock: Any = None,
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
        shock : dict or Series
            How far a whole year's ``"frequency"`` and ``"severity"`` may be off for all policies
            at once, each as a standard deviation such as 0.05. ``diagnostics.common_shock``
            estimates them. By default the policies are independent.

        Returns
        -------
        Portfolio
        """
        checks.FLAG.check("parameter_risk", parameter_risk)
        shock, frame = None if shock is None else Shock.read(shock), self.model_.frame(X)
        labels = segments.read(frame, by)
        with status.working("portfolio", self.progress_setting()):
            totals = self.predict_dist(frame, deductible=deductible, limit=limit)
            known = totals.total(labels)
            if not parameter_risk and shock is None:
                return known
            sums = segments.membership(segments.numbered(labels, len(frame))[0], len(known))
            perils = totals.perils if isinstance(totals, CompoundSum) else {None: totals}
            shared, risks = SharedRisks(perils, sums, known.family.payments), {}
            if parameter_risk:
                with collected():  # The prediction has warned of the same rows.
                    risks["parameter"] = shared.of_fit(self.peril_models, frame)
            if shock is not None:
                risks["shock"] = shared.of_shock(shock)
        if parameter_risk and shock is not None:
            # The training years have had shocks too.
            risks["parameter"] += shock.leverage * risks["shock"]
        note = self.uncertainty_note_ if parameter_risk else "The parameters are taken as known."
        return known.with_shared_risks(risks, _assumptions(shock, note))


def _assumptions(shock: Shock | None, note: str) -> str:
    of_policies = "Assumes independent policies, so catastrophes and inflation are left out."
    if shock is not None:
        of_policies = (
            "Assumes that policies are independent but for a common shock of "
            f"{shock.frequency:.1%} to the frequency and {shock.severity:.1%} to the severity."
        )
    return f"{of_policies} {note or 'Includes the error of the fit.'}"
