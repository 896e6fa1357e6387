"""The final intercepts, with which predictions add up to the training responses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cgbm_lgb._fit import add_up, intercepts, winsorise
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Boosted, InitialValues, Split, TrainingData
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._model.terms import BoostedTrees, Term
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import IDENTITY

#: The most rounds that are added on responses that are no longer winsorised.
_EXTRA_ROUNDS = 200
_ROUNDING = 1e-12


class Calibrated(NamedTuple):
    #: The training rows as they were given, at their final scores.
    objective: Objective
    terms: Mapping[str, Sequence[Term]]
    intercepts: dict[str, float]
    #: For ``fit_summary_``.
    choices: Mapping[str, Any]


def final_intercepts(
    data: TrainingData,
    config: FitConfig,
    initial: InitialValues,
    boosted: Boosted,
    dispersion_correction: Mapping[str, float],
) -> Calibrated:
    rows = data.train.rows
    if not (found := _reestimated(data.train, config, initial, boosted, dispersion_correction)):
        warn(
            "The trees fit the training rows worse than constants do, so none is kept. Lower "
            "learning_rate, or look for extreme values in y and the weights.",
            ConvergenceWarning,
        )
        constants = Objective(initial.family, rows, boosted.intercepts).scores
        none = dict.fromkeys(boosted.trees, ())
        bare = replace(
            boosted, scores=constants, trees=none, round_ends=none, tables={j: {} for j in none}
        )
        return final_intercepts(data, config, initial, bare, {})
    objective, trees, final = found
    if not config.balance and rows.given is not None:
        # Enormous rows have had the last word, and the validation rows were capped.
        dispersion_correction = {}
    for name, shift in dispersion_correction.items():
        objective.set_scores(name, objective.scores[name] + shift)
        final[name] += shift
    if not np.isfinite([*boosted.intercepts.values(), *final.values()]).all():
        raise ValueError(
            "An intercept is not finite. Look for extreme values in the offsets or in init_model."
        )
    final, choices = add_up.balanced(objective, final, initial.free, config.balance)
    choices |= {"dispersion_correction": dict(dispersion_correction)} | winsorise.choices(rows)
    objective = _as_given(objective)
    if "mean" in data.init_model.terms and "mean" not in initial.free:
        _warn_if_off_level(objective, objective.balance_ratio())
    if rows.bounds:
        _warn_if_mostly_hidden(objective)
    return Calibrated(objective, {j: _terms(boosted, j, trees[j]) for j in trees}, final, choices)


def _terms(boosted: Boosted, name: str, trees: Sequence[Tree]) -> list[Term]:
    """``trees`` are the boosted ones, and then any that were added on uncapped responses."""
    added = range(len(boosted.trees[name]) + 1, len(trees) + 1)
    return [
        *boosted.tables[name].values(),
        BoostedTrees(trees, [*boosted.round_ends[name], *added]),
    ]


def _reestimated(
    train: Split,
    config: FitConfig,
    initial: InitialValues,
    boosted: Boosted,
    corrected: Collection[str],
) -> tuple[Objective, Mapping[str, Sequence[Tree]], dict[str, float]] | None:
    """The rows at their final scores, the trees and the intercepts. None if constants win."""
    objective, trees = Objective.at(initial.family, train.rows, boosted.scores), boosted.trees
    balance, given, has_trees = config.balance, train.rows.given, any(map(boosted.varies, trees))
    # The members' weights were chosen as if these had their best level, so they must get it.
    stacked = [j for j in initial.family.parameters[1:] if config.parameters[j].automatic]
    levelled = {*stacked, *corrected, *(j for j in initial.free if not boosted.varies(j))}
    free = [j for j in initial.free if balance or j in levelled]
    above_floor = SpreadFloor(objective, boosted.intercepts).rows_above()
    before = objective.loss()
    final = intercepts.reestimate(objective, boosted.intercepts, free, balance, above_floor)
    # The balance may cost likelihood. Nothing else may.
    loss = min(before, objective.loss()) if balance else objective.loss()
    if has_trees and not loss <= boosted.constant_loss + _ROUNDING * max(abs(loss), 1):
        return None
    if given is not None and workers.anywhere((given.y != train.rows.y).any()):
        objective.rows = replace(train.rows, y=given.y)
        final = intercepts.reestimate(objective, final, initial.free, balance, above_floor)
    if not balance and given is not None and has_trees:
        constants = Objective(initial.family, objective.rows, boosted.intercepts)
        intercepts.maximise(constants, boosted.intercepts, initial.free)
        trees = _boost_uncapped(
            CyclicBooster(config, initial, [train]), boosted, objective, constants
        )
        final = _towards_large_weights(objective, final, initial.free, constants)
        if _as_given(objective).loss() > _as_given(constants).loss():
            return None
    return objective, trees, final


def _boost_uncapped(
    booster: CyclicBooster, boosted: Boosted, objective: Objective, constants: Objective
) -> dict[str, Sequence[Tree]]:
    """Boost on uncapped responses until the loss matches that of the intercept-only model.

    With ``balance=False`` the user has asked for the likelihood, which those responses dominate.
    """
    booster.resume(boosted, objective)
    cycle = booster.cycle({j: _EXTRA_ROUNDS * boosted.varies(j) for j in boosted.trees})
    while objective.loss() > constants.loss() and next(cycle, None):
        pass
    return {**boosted.trees, **{j: trees for j, (_, trees) in booster.grown().items()}}


def _towards_large_weights(
    objective: Objective, final: Mapping[str, float], free: Sequence[str], constants: Objective
) -> dict[str, float]:
    """Trees cannot split beside an overwhelming weight, so the intercepts move towards its row."""
    target, origin = _as_given(constants).loss(), dict(objective.scores)
    shifts = intercepts.maximise(_as_given(objective), dict.fromkeys(final, 0.0), free)
    for share in (0, *np.geomspace(1e-3, 1, 31)):
        for name, shift in shifts.items():
            objective.set_scores(name, origin[name] + share * shift)
        if _as_given(objective).loss() <= target:
            break
    return {name: final[name] + float(share) * shifts[name] for name in final}


def _as_given(objective: Objective) -> Objective:
    """The same scores on the rows as they were before winsorising."""
    return Objective.at(objective.family, objective.rows.given or objective.rows, objective.scores)


def _warn_if_off_level(objective: Objective, ratio: float) -> None:
    """A model of totals that is taken as one per unit, or the reverse, shows only in its level."""
    if objective.family.links["mean"] is not IDENTITY and not 0.8 < ratio < 1.25:
        warn(
            f"The responses add up to {ratio:.3g} times what the frozen mean predicts. init_model "
            "must predict for one unit of exposure, and its init_score must be an offset here."
        )


def _warn_if_mostly_hidden(objective: Objective) -> None:
    """A family with too light a tail can explain the data as the far tail of tiny losses."""
    ground_up = objective.distribution()
    if (seen := workers.median(ground_up.sf(objective.rows.bounds["truncation"]))) < 0.01:
        warn(
            f"By the fitted {ground_up.family.name!r}, only a share of {seen:.1g} of all losses "
            "exceeds the truncation. Use it for losses above the truncation only: its ground-up "
            "mean and quantiles are extrapolation. A family with a heavier tail may fit better."
        )
