"""The weight of each member in each parameter, from their scores on the validation rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit import evidence, intercepts
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import CVResult, InitialValues, Member, TrainingData
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array

#: A penalty on unequal weights, in units of total log-likelihood, so that noise hardly moves them.
_TOWARDS_EQUAL = 25.0


def stack(
    data: TrainingData, config: FitConfig, initial: InitialValues, members: Sequence[Member]
) -> CVResult:
    family, names = initial.family, initial.family.parameters
    weights = {name: np.full(len(members), 1 / len(members)) for name in names}
    rows, scores = _on_validation_rows(data, members)
    objective = Objective.at(family, rows, {j: _mixed(scores[j], weights[j]) for j in names})
    kept = SpreadFloor(objective, initial.intercepts).rows_above()
    if has_ties := workers.anywhere(not kept.all()):
        objective, scores = objective.subset(kept), {j: own[:, kept] for j, own in scores.items()}
    # The level of these is estimated again in the end, so it must not decide between members.
    others = [name for name in initial.free if name != names[0]]
    shifts = intercepts.maximise(objective, dict.fromkeys(names, 0.0), others)

    learnt = [name for name in names if config.parameters[name].max_rounds]
    for last in (False, True) if len(members) > 1 else ():
        for name in learnt:
            weights[name] = _newton_step(objective, name, scores[name], weights[name])
            if last and not config.averages:
                weights[name] = np.eye(len(members))[np.argmax(weights[name])]
            objective.set_scores(name, _mixed(scores[name], weights[name]) + shifts[name])
    shifts = intercepts.maximise(objective, shifts, others)

    for name in reversed(others):
        own = config.parameters[name]
        judged = own.automatic or (own.patience and name in family.tail_parameters)
        # Rows with tied responses are evidence enough that the spread varies.
        if judged and name in learnt and not (has_ties and name in family.spreads):
            constant, start = objective.subset(slice(None)), initial.intercepts[name]
            level = workers.mean(objective.scores[name] - constant.constant_scores(name, start))
            constant.set_scores(name, constant.constant_scores(name, start + level))
            moved = intercepts.maximise(constant, shifts | {name: level}, others)
            gain = (constant.loss() - objective.loss()) * objective.rows.count
            if not gain > evidence.least_for_parameter(family, name):
                objective, shifts, weights[name] = constant, moved, np.zeros(len(members))
    chosen = {name: own.tolist() for name, own in weights.items()}
    return CVResult(members, chosen, {name: shifts[name] for name in others})


def _mixed(scores: Array, weights: Array) -> Array:
    return np.einsum("m,mi->i", weights, scores)


def _on_validation_rows(
    data: TrainingData, members: Sequence[Member]
) -> tuple[Observations, dict[str, Array]]:
    """All folds' validation rows, and by parameter each member's scores on them."""
    sides = [splits[1] for splits in data.folds]
    join: Callable[[list[Array]], Any]
    if positions := [side.positions for side in sides if side.positions is not None]:
        rows, join = data.train.rows[np.concatenate(positions)], np.concatenate
    else:
        # The user's validation rows are the same in all folds, so they judge the average itself.
        rows, join = sides[0].rows, partial(np.mean, axis=0)
    return rows, {
        name: np.array([join([fold.scores[1][name] for fold in own.folds]) for own in members])
        for name in members[0].rounds
    }


def _newton_step(objective: Objective, name: str, scores: Array, weights: Array) -> Array:
    """Towards the best weights that are not negative and add up to 1."""
    gradient, hessian = objective.row_derivatives(name)
    total, noise = workers.allreduce_sum(np.array([hessian.sum(), np.sum(gradient**2)]))
    if not (0 < noise < np.inf and 0 < total < np.inf):
        return weights
    differences = scores - _mixed(scores, weights)
    differences -= (
        workers.allreduce_sum(np.einsum("mi,i->m", differences, hessian))[:, None] / total
    )
    slope = workers.allreduce_sum(np.einsum("mi,i->m", differences, gradient))
    bend = workers.allreduce_sum(np.einsum("mi,ni->mn", differences * hessian, differences))
    # Gradients that are noisier than the family says are less evidence.
    ridge = _TOWARDS_EQUAL * max(noise / total, 1.0) + 1e-10 * np.trace(bend)
    root = np.linalg.cholesky(bend + ridge * np.eye(len(weights)))
    # As least squares, with a heavy last row that holds the sum at 1.
    heavy = 1e3 * np.linalg.norm(root)
    target = np.append(np.linalg.solve(root, bend @ weights - slope), heavy)
    found = optimize.nnls(np.vstack([root.T, np.full(len(weights), heavy)]), target)[0]
    # A member with a tiny weight would add its trees to every prediction, for nothing.
    found[found < 0.02 * found.sum()] = 0
    return found / found.sum()
