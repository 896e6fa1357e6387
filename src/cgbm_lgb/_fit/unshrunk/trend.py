"""The trend's last estimate, beside the finished trees, and its standard error.

Shrinkage leaves a little of each feature's effect in the residuals, and where the mix of business
drifts, that would pass for a trend. So the residuals are set against only that part of the time
which the features do not explain, as in Robinson's estimator of a partly linear model.
"""

from dataclasses import replace

import numpy as np

from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._model.trend import Slope, Trend
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

_MOST_STEPS, _TOLERANCE = 50, 1e-9


def refitted(
    trend: Trend,
    times: Array,
    unexplained: Array,
    objective: Objective,
    floor: SpreadFloor,
    periods: IntArray | None,
    keeps_slope: bool,
) -> Trend:
    """The objective comes at scores that include the trend, and is changed.

    With ``periods``, the error also counts how far those scatter around the line.
    """
    name, slope, years = objective.family.parameters[0], trend.estimate.value, times - trend.centre
    caps = floor.weight_caps(name, objective.row_derivatives(name)[1])
    reach = workers.largest(np.abs(years))
    for _ in range(_MOST_STEPS):
        gradient, hessian = (
            own if caps is None else own * caps for own in objective.row_derivatives(name)
        )
        # The level moves too, so that a gap in the total cannot pass for a slope.
        rest = unexplained - workers.mean(unexplained, hessian)
        centred = years - workers.mean(years, hessian)
        information = _total(hessian * rest * centred)
        step = 0.0 if keeps_slope else -_total(gradient * rest) / information
        step = float(np.clip(step, -1 / reach, 1 / reach))
        level = np.clip(-workers.ratio(gradient.sum(), hessian.sum()), -1, 1)
        objective.plus({name: level + step * centred})
        slope += step
        if abs(level) + abs(step) * reach < _TOLERANCE:
            break
    # The family's own variance, or the observed one by row or by group, whichever is the largest.
    variances = [_total(hessian * rest**2), _total((gradient * rest) ** 2)]
    if (groups := objective.rows.groups) is not None:
        variances.append(float(np.sum(workers.bincount(groups, gradient * rest) ** 2)))
    variance = max(variances)
    if periods is not None:
        variance = max(variance, variances[0] * _scatter(periods, gradient, hessian))
    gain = slope**2 * workers.mean(centred**2, hessian) * objective.rows.count
    return replace(trend, estimate=Slope(slope, variance**0.5 / abs(information)), gain=gain)


def _scatter(periods: IntArray, gradient: Array, hessian: Array) -> float:
    """Pearson's statistic of the periods' levels around the line, over its degrees of freedom."""
    sums, information = workers.bincount(periods, gradient), workers.bincount(periods, hessian)
    seen = information > 0
    return float(np.sum(sums[seen] ** 2 / information[seen]) / max(seen.sum() - 2, 1))


def _total(values: Array) -> float:
    return float(workers.allreduce_sum(values.sum()))
