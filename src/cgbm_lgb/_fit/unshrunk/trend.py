"""The trend's last estimate, beside the finished trees, and its standard error.

Shrinkage leaves a little of each feature's effect in the residuals, and where the mix of business
drifts, that would pass for a trend. So the residuals are set against only that part of the time
which the features do not explain, as in Robinson's estimator of a partly linear model. Their
slope along the other part is what shrinkage has left. It goes back to the features that drift,
since a later book would otherwise be priced too much like the earlier ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Mix
from cgbm_lgb._model.trend import Slope, Trend
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

_MOST_STEPS, _TOLERANCE = 50, 1e-9


def refitted(
    trend: Trend,
    times: Array,
    mix: Mix,
    fits: Sequence[Objective],
    caps: Array | None,
    periods: IntArray | None,
) -> Trend:
    """From the residuals of the best of some fits, which all include the trend, and are changed.

    ``caps`` are factors on the rows' weights. With ``periods``, the error also counts how far
    those scatter around the line.
    """
    years = times - trend.centre
    pairs = [] if mix.is_confounded else [(years, mix.unexplained)]
    pairs += [(mix.drift, mix.drift)] if mix.drifting else []
    solved = [(_solve(own, pairs, caps), own) for own in fits]
    shifts, objective = min(solved, key=lambda pair: pair[1].loss())
    gradient, hessian = _derivatives(objective, caps)
    rest, centred = (own - workers.mean(own, hessian) for own in (mix.unexplained, years))
    # The family's own variance, or the observed one by row or by group, whichever is the largest.
    variances = [_total(hessian * rest**2), _total((gradient * rest) ** 2)]
    if (groups := objective.rows.groups) is not None:
        variances.append(float(np.sum(workers.bincount(groups, gradient * rest) ** 2)))
    if periods is not None:
        variances.append(variances[0] * _scatter(periods, gradient, hessian))
    error = max(variances) ** 0.5 / abs(_total(hessian * rest * centred))
    slope = trend.estimate.value + (shifts[0] if pairs else 0.0)
    gain = slope**2 * workers.mean(centred**2, hessian) * objective.rows.count
    return replace(trend, estimate=Slope(slope, error), gain=gain)


def left_by_shrinkage(mix: Mix, objective: Objective, caps: Array | None) -> float:
    """The coefficient of the mix's drift that the residuals call for."""
    return _solve(objective, [(mix.drift, mix.drift)], caps)[0] if mix.drifting else 0.0


def _solve(
    objective: Objective, pairs: Sequence[tuple[Array, Array]], caps: Array | None
) -> list[float]:
    """Move the scores along each pair's first, until the gradient is orthogonal to its second."""
    # The level moves too, so that a gap in the total cannot pass for a slope.
    ones, shifts = np.ones(len(objective.rows)), np.zeros(len(pairs) + 1)
    moves, checks = map(np.array, zip((ones, ones), *pairs, strict=True))
    for _ in range(_MOST_STEPS):
        gradient, hessian = _derivatives(objective, caps)
        slopes = workers.allreduce_sum(np.einsum("ji,ki->jk", checks * hessian, moves))
        gaps = workers.allreduce_sum(np.einsum("ji,i->j", checks, gradient))
        change = np.einsum("j,ji->i", step := -np.linalg.solve(slopes, gaps), moves)
        length = workers.largest(np.abs(change))
        objective.plus({objective.family.parameters[0]: change / max(length, 1)})
        shifts += step / max(length, 1)
        if length < _TOLERANCE:
            break
    return list(map(float, shifts[1:]))


def _derivatives(objective: Objective, caps: Array | None) -> tuple[Array, Array]:
    gradient, hessian = objective.row_derivatives(objective.family.parameters[0])
    return (gradient, hessian) if caps is None else (gradient * caps, hessian * caps)


def _scatter(periods: IntArray, gradient: Array, hessian: Array) -> float:
    """Pearson's statistic of the periods' levels around the line, over its degrees of freedom."""
    sums, information = workers.bincount(periods, gradient), workers.bincount(periods, hessian)
    seen = information > 0
    return float(np.sum(sums[seen] ** 2 / information[seen]) / max(seen.sum() - 2, 1))


def _total(values: Array) -> float:
    return float(workers.allreduce_sum(values.sum()))
