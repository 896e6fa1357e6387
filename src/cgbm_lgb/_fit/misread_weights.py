"""Weights that are really exposures: y is an average, and varies less where its weight is large.

LightGBM's users give averages in that form. The mean is right either way, but the spread is not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Boosted, InitialValues, TrainingData
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import warn

#: Enough rows to tell the two readings apart, and too few to try.
_SAMPLE, _LEAST_ROWS = 3000, 50
#: A lead, in standard errors, that chance does not give.
_DECISIVE = 4.0


def warn_if_exposures(data: TrainingData, initial: InitialValues, boosted: Boosted) -> None:
    """Only a warning, since a user who wants the mean alone has done nothing wrong."""
    family, rows = initial.family, data.train.rows
    sums = family.exposure_powers is not None and not family.discrete and rows.y.ndim == 1
    if not sums or rows.weight is None or rows.exposure is not None or rows.bounds:
        return
    if rows.count < _LEAST_ROWS or set(family.spreads).isdisjoint(initial.free):
        return
    if workers.largest(rows.weight) < -2 * workers.largest(-rows.weight):
        return
    sample = np.arange(0, len(rows), 1 + rows.count // _SAMPLE)
    if _are_exposures(Objective.at(family, rows, boosted.scores).subset(sample), initial.free):
        warn(
            "y varies less where its weight is large, as an average over that many claims or "
            "years does. A weight counts a row that many times, so the fitted spread, and every "
            "variance, quantile and layer, is wrong. Give y times the weight as y, and name the "
            "weight's column as exposure=. The mean is right either way."
        )


@np.errstate(all="ignore")
def _are_exposures(fitted: Objective, free: Sequence[str]) -> bool:
    """Vuong's test of the two readings, each at its best intercepts."""
    family, rows = fitted.family, fitted.rows
    units = rows.weights / workers.mean(rows.weights)
    # Weights that were chosen by the response, as for rare claims, tell of its spread too.
    residuals = rows.y - fitted.distribution().mean()
    if _z(residuals * (np.log(units) - workers.mean(np.log(units)))) > _DECISIVE:
        return False
    single = replace(rows, weight=None, offsets={}, given=None)
    totals = replace(single, y=rows.y * units, exposure=units)

    def best_logpdf(own: Observations, scores: Mapping[str, Array]) -> Array:
        objective = Objective(family, own, dict.fromkeys(scores, 0.0)).plus(scores)
        intercepts.maximise(objective, dict.fromkeys(scores, 0.0), free)
        return objective.logpdf()

    # From the density of an average to that of its total. A mass at 0 stays as it is.
    rival = best_logpdf(single, fitted.scores) - np.where(rows.y != 0, np.log(units), 0.0)
    # Where features tell the weight, as in rating cells, the fitted spread has taken up its effect.
    level = {j: np.full(len(rows), workers.mean(fitted.scores[j])) for j in family.spreads}
    return any(
        _z(best_logpdf(totals, scores) - rival) > _DECISIVE
        for scores in (fitted.scores, {**fitted.scores, **level})
    )


def _z(values: Array) -> float:
    """Their mean over its standard error."""
    mean = workers.mean(values)
    spread = np.sqrt(workers.mean((values - mean) ** 2) / workers.allreduce_sum(len(values)))
    return float(mean / spread)
