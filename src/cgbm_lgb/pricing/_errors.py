"""The error of the fit in total claims. Each peril's frequency and severity are wrong apart."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit.uncertainty import with_variance
from cgbm_lgb._model.errors import Errors, ends_of, errors_of, slopes_of
from cgbm_lgb._model.explain import MOMENTS, Statistic, statistic_of
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import LOG, PredictedDistribution
from cgbm_lgb.pricing._model import FrequencySeverityModel
from cgbm_lgb.pricing._totals import Compound, CompoundSum

#: By peril. A model without perils is under None.
Models = Mapping[Any, FrequencySeverityModel]


class BothErrors(NamedTuple):
    """What each part's error does to one statistic of the total claims."""

    frequency: Errors
    severity: Errors

    @classmethod
    def of(
        cls, model: FrequencySeverityModel, matrix: Array, totals: Compound, statistic: Statistic
    ) -> "BothErrors":
        """``totals`` are what the model predicts for the encoded rows."""
        counts, claim, values = totals.counts, totals.amounts, statistic(totals)
        terms = totals.policies.deductible, totals.policies.limit
        of_counts, of_amounts = model.split(matrix)

        def with_counts(own: PredictedDistribution) -> Array:
            return statistic(Compound(own, claim, *terms))

        def with_claim(own: PredictedDistribution) -> Array:
            return statistic(Compound(counts, own, *terms))

        return cls(
            errors_of(_frequency_of(model), of_counts, counts, with_counts, values),
            errors_of(model.severity.model_, of_amounts, claim, with_claim, values),
        )


def _frequency_of(model: FrequencySeverityModel) -> Model:
    """An earlier release did not record its error, but the severity has a row for each claim."""
    own = model.frequency.model_
    first, *others = own.family.links.values()
    if own.uncertainty.levels is not None or first is not LOG or own.fixed_parameters:
        return own
    levels = np.diag([1 / model.severity.model_.n_rows] + [0.0] * len(others))
    return replace(own, uncertainty=replace(own.uncertainty, levels=levels))


def total_errors(
    models: Models, frame: pd.DataFrame, of: str | float | None, per_unit: bool
) -> Errors:
    """Of one parameter, or of a moment or a quantile of the total claims."""
    prefixes = {peril: "" if peril is None else f"{peril}__" for peril in models}
    links = {
        prefixes[peril] + label: part.family_.links[name]
        for peril, model in models.items()
        for label, (part, name) in model.parameters.items()
    }
    statistic = statistic_of(of := "mean" if of is None else of, links)
    matrices = {peril: model.schema.encode(frame) for peril, model in models.items()}
    totals = {k: Compound(*own.predict(frame, matrices[k], per_unit)) for k, own in models.items()}
    adds_up = None in models or of in MOMENTS

    def in_whole(peril: Any) -> Statistic:
        def of_sum(own: Any) -> Array:
            return statistic(CompoundSum(totals | {peril: own}))

        return statistic if adds_up else of_sum

    each = [BothErrors.of(own, matrices[k], totals[k], in_whole(k)) for k, own in models.items()]
    values = [own.frequency.values for own in each]
    floor, ceiling = ends_of(links[str(of)]) if of in links else (0.0, np.inf)
    return replace(
        reduce(Errors.plus, [part for both in each for part in both]),
        values=np.sum(values, axis=0) if adds_up else values[0],
        floor=floor,
        ceiling=ceiling,
    )


def with_error_of_load(
    severity: CGBMRegressor, claim: PredictedDistribution, numbers: Array, residuals: Array
) -> CGBMRegressor:
    """A severity that has learnt from capped claims is as wrong as the total of the whole ones.

    ``numbers`` are the expected claims of the rows of ``claim``, and ``residuals`` those of the
    claims as they were paid. Both are weighted.
    """
    model = severity.model_
    if (levels := model.uncertainty.levels) is None:
        return severity
    slopes = [numbers @ own for own in slopes_of(MOMENTS["mean"], claim, levels).values()]
    wider = replace(
        model.uncertainty,
        levels=with_variance(levels, np.array(slopes), float(residuals @ residuals)),
    )
    return severity.with_model(replace(model, uncertainty=wider))
