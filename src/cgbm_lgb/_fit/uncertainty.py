"""Estimating the error of a fit, from what the fit has worked out in any case."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cgbm_lgb._fit.balance import Calibrated
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Boosted, FoldModels, InitialValues, JointError, TrainingData
from cgbm_lgb._fit.unshrunk import controls
from cgbm_lgb._model.errors import step_for
from cgbm_lgb._model.tables import Table
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._model.trend import Trend
from cgbm_lgb._model.uncertainty import SmoothErrors, TermEstimate, TreeErrors, Uncertainty
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import IDENTITY, LOG

#: Each of the trees' first degrees of freedom adds as much squared error as the level has. Beyond
#: ``_FEW_DEGREES`` that share falls towards ``_LEAST_SHARE``, as simulations show.
_FEW_DEGREES, _LEAST_SHARE = 30.0, 0.25
#: The share of that error which is placed where the folds differ. The rest is spread evenly.
_WHERE_FOLDS_DIFFER = 0.5
#: The variance of a parameter that has run to the end of its range, as a size does for Poisson
#: counts. The rows then say nothing about it, and it has no bearing on the other parameters.
_AT_AN_END = 25.0
#: From so many amounts on, a family may claim at most this multiple of the variance that they show.
_ENOUGH_AMOUNTS, _MOST_UNSEEN = 100, 4.0
#: A model counts as balanced if its predictions are this close to the training total.
_BALANCED = 1e-6


def estimate(
    data: TrainingData, initial: InitialValues, boosted: Boosted, final: Calibrated
) -> Uncertainty:
    objective = Objective.at(initial.family, data.train.rows, final.objective.scores)
    smooth, trees = {}, {}
    for name in initial.free:
        joint, folds = initial.smooth.errors.get(name), boosted.fold_models.get(name)
        if not boosted.varies(name) and name != initial.family.parameters[0]:
            continue
        if not (joint or folds):
            continue
        shares = _shares(objective, name)
        if joint and joint.terms:
            smooth[name] = _of_terms(data, initial, name, joint, shares)
        if folds and (grown := final.terms[name][-1].as_trees()):
            trees[name] = _of_trees(data, objective, name, folds, shares, grown)
    if data.unshrunk and data.unshrunk.controls:
        first = initial.family.parameters[0]
        smooth[first] = _with_controls(data, objective, final, smooth.get(first))
    # A frozen parameter was estimated too, on rows of which these are the best guess.
    estimated = [j for j in final.terms if j in initial.free or j in data.init_model.terms]
    return Uncertainty(of_levels(final.objective, estimated), smooth, trees)


def _with_controls(
    data: TrainingData, objective: Objective, final: Calibrated, smooth: SmoothErrors | None
) -> SmoothErrors:
    """The first parameter's. Each level's error is its own, and has no row in the root."""
    name, smooth = (
        objective.family.parameters[0],
        smooth or SmoothErrors([], np.empty((0, 0), "f4")),
    )
    terms, shares = final.terms[name], _shares(objective, name)
    trend = next((term for term in terms if isinstance(term, Trend)), None)
    levels = [
        controls.estimate(term, data, objective, trend, shares)
        for term in terms
        if isinstance(term, Table) and term.axes[0].feature in data.train.columns
    ]
    return replace(smooth, terms=[*smooth.terms, *levels])


def _shares(objective: Objective, name: str) -> Array:
    """Each row's weight in a parameter's level."""
    family, rows = objective.family, objective.rows
    link = family.links[name] if name == "mean" and family.balances and not rows.bounds else None
    if link is LOG:
        weights = rows.weights * np.exp(objective.scores[name])
    elif link is IDENTITY:
        weights = rows.weights * rows.units
    else:
        weights = objective.row_derivatives(name)[1].clip(1e-300)
    return weights / workers.allreduce_sum(weights.sum())


@np.errstate(all="ignore")
def of_levels(objective: Objective, free: Sequence[str]) -> Array:
    """The covariance of the intercepts, by the sandwich formula, which trusts no family."""
    names, rows = objective.family.parameters, objective.rows
    covariance = np.zeros((len(names), len(names)))
    gradient, sums = objective.intercept_derivatives(free)
    information = dict(zip(free, (sums * rows.count).tolist(), strict=True))
    known = [name for name in free if 1e-200 < information[name] < 1e200]
    for name in free:
        if objective.family.links[name] is not IDENTITY and information[name] < 1 / _AT_AN_END:
            covariance[(names.index(name),) * 2] = _AT_AN_END
            known = [other for other in known if other != name]
    if not known:
        return covariance
    scales = np.array([information[name] ** -0.5 for name in known])
    noise = np.outer(scales, scales) * _noise(objective, known)
    bread = _inverse_coupling(objective, known, gradient[[*map(free.index, known)]], scales)
    places = [names.index(name) for name in known]
    covariance[np.ix_(places, places)] = np.outer(scales, scales) * (bread @ noise @ bread)
    if objective.family.response_shape or not abs(objective.balance_ratio() - 1) < _BALANCED:
        return covariance
    return covariance if rows.bounds else _balanced(objective, covariance)


def _noise(objective: Objective, names: Sequence[str]) -> Array:
    """The sums of the products of the gradients, with a group taken as one row."""
    gradients = [np.nan_to_num(objective.gradient(name), copy=False) for name in names]
    if (groups := objective.rows.groups) is not None:
        gradients = [workers.bincount(groups, own) for own in gradients]
    sums = np.array([[np.einsum("i,i", one, other) for one in gradients] for other in gradients])
    return workers.allreduce_sum(sums) if groups is None else sums


def _moved(objective: Objective, steps: Sequence[tuple[str, float]]) -> Iterator[Objective]:
    """The objective after each step in one parameter. Each is valid only until the next."""
    moved = Objective.at(objective.family, objective.rows, objective.scores)
    for name, step in steps:
        yield moved.plus({name: step})
        moved.set_scores(name, objective.scores[name])


def _inverse_coupling(
    objective: Objective, names: Sequence[str], gradient: Array, errors: Array
) -> Array:
    """The inverse of the intercepts' Hessian, once that is scaled to a diagonal of ones.

    Families give only each parameter's own information, so this takes differences of gradients.
    """
    if len(names) == 1:
        return np.ones((1, 1))
    steps = errors / 100
    moved = _moved(objective, [*zip(names, steps, strict=True)])
    hessian = np.array([own.intercept_derivatives(names)[0] - gradient for own in moved])
    hessian /= steps[:, None]
    sizes = np.sqrt(np.diagonal(hessian))
    coupling = np.nan_to_num((hessian + hessian.T) / 2 / np.outer(sizes, sizes), posinf=0, neginf=0)
    np.fill_diagonal(coupling, 1)
    values, directions = np.linalg.eigh(coupling)
    # Away from the likelihood's peak, as after the balance, the Hessian may say nothing.
    return directions / values @ directions.T if values.min() > 1e-4 else np.eye(len(names))


def _balanced(objective: Objective, covariance: Array) -> Array:
    """A model that adds up to the training total is just as wrong as that total."""
    rows, weights, predicted = objective.rows, objective.rows.weights, objective.distribution()
    residuals = weights * (rows.y - predicted.mean())
    noise = workers.allreduce_sum(np.einsum("i,i", residuals, residuals))
    if rows.groups is not None:
        noise = np.sum(workers.bincount(rows.groups, residuals) ** 2)
    # A sample seldom shows how large a claim can be, and a family may miss it too.
    expected = workers.allreduce_sum(float(np.einsum("i,i,i", weights, weights, predicted.var())))
    if not objective.family.discrete and rows.count >= _ENOUGH_AMOUNTS:
        expected = min(expected, _MOST_UNSEEN * noise)
    variance = max(noise, expected) if np.isfinite(expected) else noise
    return with_variance(covariance, _slopes_of_total(objective, covariance), variance)


def _slopes_of_total(objective: Objective, covariance: Array) -> Array:
    """How the expected total over the rows moves with each intercept."""
    names, links = objective.family.parameters, objective.family.links.values()
    steps = np.array([*map(step_for, links, np.diagonal(covariance))])
    both = [(name, own) for name, step in zip(names, steps, strict=True) for own in (-step, step)]
    below, above = np.reshape([own.totals()[1] for own in _moved(objective, both)], (-1, 2)).T
    weight = workers.allreduce_sum(float(objective.rows.weights.sum()))
    return np.where(steps > 0, weight * (above - below) / (2 * steps), 0.0)


def with_variance(covariance: Array, slopes: Array, variance: float) -> Array:
    """Changed along one direction, so that a total with these slopes has that variance."""
    direction = covariance @ slopes
    if not (0 < (present := slopes @ direction) < np.inf and 0 < variance < np.inf):
        return covariance
    return covariance + (variance - present) * np.outer(direction / present, direction / present)


def _of_terms(
    data: TrainingData, initial: InitialValues, name: str, joint: JointError, shares: Array
) -> SmoothErrors:
    rows, tables, terms = data.train.rows, initial.smooth.tables.get(name, {}), []
    exposure = rows.units * rows.weights
    for basis, (credibility, own_variance, functions) in joint.terms.items():
        cells, n_cells = data.train.cells[basis].astype(np.intp), len(basis.counts)
        sums = [np.bincount(cells, own, n_cells) for own in (exposure, shares)]
        values = tables[basis].values.ravel() if basis in tables else np.zeros(n_cells)
        exposures, weights = workers.allreduce_sum(np.array(sums, dtype=float))
        arrays = values, exposures, credibility, weights, own_variance, functions
        rounded: list[Any] = [None if own is None else own.astype(np.float32) for own in arrays]
        terms.append(TermEstimate(basis.name, basis.axes, *rounded))
    return SmoothErrors(terms, joint.root.astype(np.float32))


def _of_trees(
    data: TrainingData,
    objective: Objective,
    name: str,
    folds: FoldModels,
    shares: Array,
    trees: Sequence[Tree],
) -> TreeErrors:
    """Folds share most of their rows, so they differ by much less than they are wrong.

    How much they are wrong follows from the trees' degrees of freedom: how far a row pulls the
    folds that learn from it, against those that do not.
    """
    n_folds, n_rows = folds.scores.shape
    learnt = np.array([splits[0].repeats(n_rows) > 0 for splits in data.folds])
    inside, outside = (own / own.sum(axis=0).clip(1) for own in (learnt, ~learnt))
    held_out = inside.any(axis=0) & outside.any(axis=0)
    pull = held_out * np.einsum("ki,ki->i", inside - outside, folds.tree_sums)
    unseen = objective.scores[name] + held_out * (
        np.einsum("ki,ki->i", outside, folds.scores) - folds.scores.mean(axis=0)
    )
    at_unseen = Objective.at(objective.family, objective.rows, objective.scores | {name: unseen})
    gradient, hessian = at_unseen.row_derivatives(name)
    sums = [-np.sum(gradient * pull), np.sum(gradient**2), hessian.sum()]
    gain, noise, information = workers.allreduce_sum(np.array(sums))

    means = workers.allreduce_sum(np.einsum("ki,i->k", folds.tree_sums, shares))
    spread = workers.allreduce_sum(np.sum(shares * _deviations(folds.tree_sums, shares) ** 2))
    variance = 0.0
    if gain > 0 and spread > 0 and 0 < noise < np.inf and 0 < information < np.inf:
        freedom = gain * information / noise
        share = _LEAST_SHARE + (1 - _LEAST_SHARE) / (1 + freedom / _FEW_DEGREES)
        variance = share * gain / information
    scale = n_folds * np.sqrt(_WHERE_FOLDS_DIFFER * variance / (spread or 1))
    rest = (1 - _WHERE_FOLDS_DIFFER) * variance
    return TreeErrors(folds.tree_folds, means / n_folds, float(scale), float(rest), trees)


def _deviations(scores: Array, shares: Array) -> Array:
    """Each fold's scores less those of the average, once both have the same level."""
    differences = scores - scores.mean(axis=0)
    return differences - workers.allreduce_sum(np.einsum("ki,i->k", differences, shares))[:, None]


def move_between_fits(objective: Objective, boosted: Boosted) -> Mapping[str, float] | None:
    """How far the first parameter of one fold's model lies from the average, on its link scale."""
    name = objective.family.parameters[0]
    if not (folds := boosted.fold_models.get(name)):
        return None
    moves = np.abs(_deviations(folds.scores, _shares(objective, name))).ravel()
    moves = moves[:: 1 + len(moves) // 100_000]
    values, counts = workers.pooled(moves, np.ones(len(moves)))
    found = np.quantile(values, [0.5, 0.95], weights=counts, method="inverted_cdf")
    return {"median": round(float(found[0]), 4), "95%": round(float(found[1]), 4)}
