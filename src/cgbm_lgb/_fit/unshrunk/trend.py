"""The trend's last estimate, beside the finished trees, and its standard error.

Shrinkage leaves a little of each feature's effect in the residuals, and where the mix of business
drifts, that would pass for a trend. So the residuals are set against only that part of the time
which the features do not explain, as in Robinson's estimator of a partly linear model. Their
slope along the other part is what shrinkage has left. It goes back to the features that drift,
since a later book would otherwise be priced too much like the earlier ones.
"""

from dataclasses import replace

import numpy as np

from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Mix
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._model.trend import Slope, Trend
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

_MOST_STEPS, _TOLERANCE = 50, 1e-9


def refitted(
    trend: Trend,
    times: Array,
    mix: Mix,
    objective: Objective,
    floor: SpreadFloor,
    periods: IntArray | None,
) -> tuple[Trend, float]:
    """The trend, and the coefficient of the mix's drift.

    The objective comes at scores that include the trend, and is changed. With ``periods``, the
    error also counts how far those scatter around the line.
    """
    name, years = objective.family.parameters[0], times - trend.centre
    caps = floor.weight_caps(name, objective.row_derivatives(name)[1])
    # The level moves too, so that a gap in the total cannot pass for a slope.
    used = slice(1 if mix.is_confounded else 3 if mix.drifting else 2)
    moves = np.array([np.ones(len(years)), years, mix.drift])[used]
    checks, shifts = np.array([np.ones(len(years)), mix.unexplained, mix.drift])[used], np.zeros(3)
    for _ in range(_MOST_STEPS):
        gradient, hessian = (
            own if caps is None else own * caps for own in objective.row_derivatives(name)
        )
        slopes = workers.allreduce_sum(np.einsum("ji,ki->jk", checks * hessian, moves))
        gaps = workers.allreduce_sum(np.einsum("ji,i->j", checks, gradient))
        change = np.einsum("j,ji->i", step := -np.linalg.solve(slopes, gaps), moves)
        length = workers.largest(np.abs(change))
        objective.plus({name: change / max(length, 1)})
        shifts[used] += step / max(length, 1)
        if length < _TOLERANCE:
            break
    rest, centred = (own - workers.mean(own, hessian) for own in (mix.unexplained, years))
    # The family's own variance, or the observed one by row or by group, whichever is the largest.
    variances = [_total(hessian * rest**2), _total((gradient * rest) ** 2)]
    if (groups := objective.rows.groups) is not None:
        variances.append(float(np.sum(workers.bincount(groups, gradient * rest) ** 2)))
    if periods is not None:
        variances.append(variances[0] * _scatter(periods, gradient, hessian))
    error = max(variances) ** 0.5 / abs(_total(hessian * rest * centred))
    slope = trend.estimate.value + float(shifts[1])
    gain = slope**2 * workers.mean(centred**2, hessian) * objective.rows.count
    return replace(trend, estimate=Slope(slope, error), gain=gain), float(shifts[2])


def _scatter(periods: IntArray, gradient: Array, hessian: Array) -> float:
    """Pearson's statistic of the periods' levels around the line, over its degrees of freedom."""
    sums, information = workers.bincount(periods, gradient), workers.bincount(periods, hessian)
    seen = information > 0
    return float(np.sum(sums[seen] ** 2 / information[seen]) / max(seen.sum() - 2, 1))


def _total(values: Array) -> float:
    return float(workers.allreduce_sum(values.sum()))
