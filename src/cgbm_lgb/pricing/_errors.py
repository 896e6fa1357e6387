"""The error of the fit in a frequency times a severity. The two are wrong independently."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._model.errors import Errors, ends_of, errors_of
from cgbm_lgb._model.explain import MOMENTS, Statistic, statistic_of
from cgbm_lgb.pricing._model import FrequencySeverityModel
from cgbm_lgb.pricing._totals import Compound


class BothErrors(NamedTuple):
    """What each part's error does to one statistic of the total claims."""

    frequency: Errors
    severity: Errors

    @classmethod
    def of(
        cls,
        model: FrequencySeverityModel,
        frame: pd.DataFrame,
        statistic: Statistic = MOMENTS["mean"],
        per_unit: bool = False,
        terms: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
    ) -> "BothErrors":
        """``terms`` are the deductible and the limit."""
        matrix = model.schema.encode(frame)
        counts, claim = model.predict(frame, matrix, per_unit)
        values = statistic(Compound(counts, claim, *terms))
        of_counts, of_amounts = model.split(matrix)
        return cls(
            errors_of(
                model.frequency.model_,
                of_counts,
                counts,
                lambda own: statistic(Compound(own, claim, *terms)),
                values,
            ),
            errors_of(
                model.severity.model_,
                of_amounts,
                claim,
                lambda own: statistic(Compound(counts, own, *terms)),
                values,
            ),
        )


def total_errors(
    model: FrequencySeverityModel, frame: pd.DataFrame, of: str | float | None, per_unit: bool
) -> Errors:
    """Of one parameter, or of a moment or a quantile of the total claims."""
    statistic = statistic_of("mean" if of is None else of, model.parameters)
    frequency, severity = BothErrors.of(model, frame, statistic, per_unit)
    floor, ceiling = 0.0, np.inf
    if of in model.parameters:
        part, name = model.parameter(str(of))
        floor, ceiling = ends_of(part.family_.links[name])
    return replace(frequency.plus(severity, frequency.values), floor=floor, ceiling=ceiling)
