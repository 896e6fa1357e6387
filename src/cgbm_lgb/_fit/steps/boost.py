"""Step 4: average the members' fits, which are those of the folds or else a refit on all rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop.checkpoints import Checkpoint
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.lockstep import Lockstep
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import (
    Boosted,
    CVResult,
    CycleResult,
    FoldModels,
    InitialValues,
    Member,
    SmoothTerms,
    Split,
    TrainingData,
)
from cgbm_lgb._fit.smooth.scores import sums_on, values_in
from cgbm_lgb._model.terms import Trees
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.progress import progress


class _Fit(NamedTuple):
    """One of the fits that are averaged."""

    result: CycleResult
    #: By parameter: its weight in the average, and on all training rows its scores and the part
    #: of them that is trees.
    weights: Mapping[str, float]
    scores: Mapping[str, Array]
    tree_sums: Mapping[str, Array]


def boost(
    data: TrainingData, config: FitConfig, initial: InitialValues, selected: CVResult
) -> Boosted:
    best_constants, constant_loss = _best_constants(data, initial, selected)
    names = initial.family.parameters
    shares = {name: dict.fromkeys(own, 0.0) for name, own in initial.smooth.tables.items()}
    shape = 1 if data.needs_refit else len(data.folds), len(data.train.rows)
    scores, tree_sums = ({name: np.zeros(shape) for name in names} for _ in range(2))
    levels = {j: 0.0 if any(selected.weights[j]) else initial.intercepts[j] for j in names}
    grown: dict[str, list[tuple[int, float, Sequence[Tree]]]] = {name: [] for name in names}
    for number, member in enumerate(selected.members):
        weights = {name: own[number] for name, own in selected.weights.items() if own[number]}
        for name, own in values_in(initial.smooth, None, member.config).items():
            shares[name] |= {b: shares[name][b] + weights.get(name, 0.0) for b in own}
        for fold, fit in enumerate(_fits(data, initial, member, weights) if weights else ()):
            for name, weight in fit.weights.items():
                if shape[0] > 1:
                    scores[name][fold] += shape[0] * weight * fit.scores[name]
                tree_sums[name][fold] += shape[0] * weight * fit.tree_sums[name]
                levels[name] += weight * fit.result.intercepts[name]
                grown[name].append((fold, weight, fit.result.trees[name]))
    tables = {
        name: {b: initial.smooth.tables[name][b].scaled(share) for b, share in own.items() if share}
        for name, own in shares.items()
    }
    values = {
        name: {b: table.values.ravel() for b, table in own.items()} for name, own in tables.items()
    }
    objective = Objective(initial.family, data.train.rows, levels)
    merged = {name: _interleaved(own) for name, own in grown.items()}
    for name, (trees, _, _) in merged.items():
        objective.plus({name: _as_predicted(tree_sums[name].mean(axis=0), trees, data.train)})
    objective.plus(sums_on(data, data.train, values))
    return Boosted(
        levels,
        constant_loss,
        objective.scores,
        {name: trees for name, (trees, _, _) in merged.items()},
        {name: ends for name, (_, ends, _) in merged.items()},
        {name: {b.name: table for b, table in tables.get(name, {}).items()} for name in names},
        best_constants,
        {
            name: FoldModels(scores[name], tree_sums[name], folds)
            for name, (_, _, folds) in merged.items()
            if shape[0] > 1 and any(selected.weights[name])
        },
    )


def one_fold(
    data: TrainingData, initial: InitialValues, selected: CVResult, number: int
) -> tuple[TrainingData, InitialValues, CVResult]:
    """The results of the earlier steps, as if one fold's training rows were all the rows.

    A trend and controls stay at their first estimates, in the offsets.
    """
    train = data.folds[number][0]
    if train.positions is not None:
        cells = {basis: own[train.positions] for basis, own in data.train.cells.items()}
        train = train._replace(cells=cells, positions=None)
    tables = {
        name: {
            basis: replace(
                own, values=initial.smooth.folds[number][name][basis].reshape(own.values.shape)
            )
            for basis, own in terms.items()
        }
        for name, terms in initial.smooth.tables.items()
    }
    smooth = SmoothTerms(tables, initial.smooth.folds[number : number + 1])
    members = [replace(own, folds=[own.folds[number]]) for own in selected.members]
    return (
        replace(data, train=train, folds=[[train]], needs_refit=False, unshrunk=None),
        replace(initial, smooth=smooth),
        replace(selected, members=members),
    )


def _as_predicted(sums: Array, trees: Sequence[Tree], train: Split) -> Array:
    """The sum of the trees on the training rows, with rare values where predictions put them."""
    if trees and train.bins.rarest and len(train.bins.rarest[0]):
        rows, matrix = train.bins.rarest
        sums[rows] = Trees(trees).predict(matrix)
    return sums


def _best_constants(
    data: TrainingData, initial: InitialValues, selected: CVResult
) -> tuple[Mapping[str, float], float]:
    """The intercepts of a model without terms, and its loss. The cycle may have started there."""
    started_there = data.folds[0][0] is data.train and not initial.smooth.tables
    found = selected.members[0].folds[0].intercepts if started_there else initial.intercepts
    constants = Objective(initial.family, data.train.rows, found)
    if not started_there:
        found = intercepts.maximise(constants, found, initial.free)
    return found, constants.loss()


def _fits(
    data: TrainingData, initial: InitialValues, member: Member, weights: Mapping[str, float]
) -> Iterator[_Fit]:
    runs: list[tuple[int | None, Sequence[Split], CycleResult]]
    runs = [(k, splits, member.folds[k]) for k, splits in enumerate(data.folds)]
    if data.needs_refit:
        runs = [(None, [data.train], _refit(data, initial, member))]
    for fold, splits, result in runs:
        starts = Objective(initial.family, data.train.rows, result.intercepts)
        starts.plus(sums_on(data, data.train, values_in(initial.smooth, fold, member.config)))
        scores = {name: result.scores[0][name] for name in weights}
        for name in weights if splits[0].positions is not None else ():
            scores[name] = np.empty(len(data.train.rows))
            for split, own in zip(splits, result.scores, strict=True):
                scores[name][split.positions] = own[name]
        shares = {name: weight / len(runs) for name, weight in weights.items()}
        yield _Fit(result, shares, scores, {j: own - starts.scores[j] for j, own in scores.items()})


def _refit(data: TrainingData, initial: InitialValues, member: Member) -> CycleResult:
    config, rounds = member.config, member.rounds
    smooth = sums_on(data, data.train, values_in(initial.smooth, None, config))
    booster = CyclicBooster(config, initial, [data.train], [smooth])
    with progress("Refitting on all rows", config.verbose, max(rounds.values())) as show:
        loop = Lockstep([booster], rounds)
        loop.run(show, checkpoint=Checkpoint.of(f"refit {member.name}", config, initial))
    return booster.result(rounds)


def _interleaved(
    fits: Sequence[tuple[int, float, Sequence[Tree]]],
) -> tuple[list[Tree], list[int], list[int]]:
    """The weighted trees of all fits, how many there are after each round, and their folds.

    The first half of the rounds has the first half of every fit's trees, and so on.
    """
    longest = max((len(trees) for *_, trees in fits), default=0)
    rounds: list[list[tuple[Tree, int]]] = [[] for _ in range(longest)]
    for fold, weight, trees in fits:
        for number, tree in enumerate(trees):
            scaled = replace(tree.rescaled(weight), split_gain=weight * tree.split_gain)
            rounds[number * longest // len(trees)].append((scaled, fold))
    ends = np.cumsum([*map(len, rounds)], dtype=int).tolist()
    ordered = [pair for own in rounds for pair in own]
    return [tree for tree, _ in ordered], ends, [fold for _, fold in ordered]
