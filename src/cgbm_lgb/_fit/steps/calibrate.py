"""After the last round: keep the chosen trees, estimate the intercepts again, and check."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import IDENTITY

#: The most rounds that are added to give enormous responses their due.
_EXTRA_ROUNDS = 200
_ROUNDING = 1e-12


def conclude(
    run: CyclicBooster, rounds: Mapping[str, int], widening: Mapping[str, float], frozen_mean: bool
) -> tuple[dict[str, list[Tree]], dict[str, float], float]:
    """Each parameter's trees and intercept, and the observed over the expected total."""
    recipe, balance = run.recipe, run.recipe.method.balance
    trees = {j: run.learners[j].trees(rounds[j]) if rounds[j] else [] for j in recipe.plans}
    free = [j for j in recipe.free if balance or not trees[j]]
    clear, given = run.floor.clear_rows(), run.train.rows.given
    boosted = run.train.loss()
    final = intercepts.reestimate(run.train, run.start, free, balance, clear)
    # The balance may cost likelihood. Nothing else may.
    loss = min(boosted, run.train.loss()) if balance else run.train.loss()
    if any(trees.values()) and not loss <= run.first_loss + _ROUNDING * max(abs(loss), 1):
        return _without_trees(run, frozen_mean)
    if given is not None and workers.anywhere((given.y != run.train.rows.y).any()):
        run.train.rows = replace(run.train.rows, y=given.y)
        final = intercepts.reestimate(run.train, final, recipe.free, balance, clear)
    if not balance and given is not None and any(trees.values()):
        constants = Objective(recipe.family, run.train.rows, run.start)
        intercepts.maximise(constants, run.start, recipe.free)
        trees, final = _with_outliers_served(run, rounds, final, constants)
        if _as_given(run.train).loss() > _as_given(constants).loss():
            return _without_trees(run, frozen_mean)
    for name, shift in widening.items():
        run.train.move(name, run.train.scores[name] + shift)
        final[name] += shift
    if not np.isfinite([*run.start.values(), *final.values()]).all():
        raise ValueError(
            "An intercept is not finite. Look for extreme values in the offsets or in init_model."
        )
    ratio = balance_ratio(run.train)
    if frozen_mean:
        _warn_if_off_level(run.train, ratio)
    if run.train.rows.bounds:
        _warn_if_mostly_hidden(run.train)
    return trees, final, ratio


def _without_trees(
    run: CyclicBooster, frozen_mean: bool
) -> tuple[dict[str, list[Tree]], dict[str, float], float]:
    warn(
        "The trees fit the training rows worse than constants do, so none is kept. Lower "
        "learning_rate, or look for extreme values in y and the weights.",
        ConvergenceWarning,
    )
    for name, start in run.start.items():
        run.train.move(name, run.train.without_trees(name, start))
    return conclude(run, dict.fromkeys(run.start, 0), {}, frozen_mean)


def _with_outliers_served(
    run: CyclicBooster, rounds: Mapping[str, int], final: dict[str, float], constants: Objective
) -> tuple[dict[str, list[Tree]], dict[str, float]]:
    """Give enormous responses and weights as much say as it takes to match the constants' loss.

    With ``balance=False`` the user has asked for the likelihood, and they rule that.
    """
    run.restart(0, {j: learner.past(rounds[j]) for j, learner in run.learners.items()})
    cycle = run.cycle({j: _EXTRA_ROUNDS if k else 0 for j, k in rounds.items()})
    while run.train.loss() > constants.loss() and next(cycle, None):
        pass
    trees = {j: list(run.learners[j].past()[1]) if k else [] for j, k in rounds.items()}

    # Trees cannot split beside an overwhelming weight, so the intercepts move towards it.
    target, origin = _as_given(constants).loss(), dict(run.train.scores)
    shifts = intercepts.maximise(_as_given(run.train), dict.fromkeys(final, 0.0), run.recipe.free)
    for share in (0, *np.geomspace(1e-3, 1, 31)):
        for name, shift in shifts.items():
            run.train.move(name, origin[name] + share * shift)
        if _as_given(run.train).loss() <= target:
            break
    return trees, {name: final[name] + float(share) * shifts[name] for name in final}


def _as_given(likelihood: Objective) -> Objective:
    return likelihood.on(likelihood.rows.given or likelihood.rows, slice(None))


def balance_ratio(likelihood: Objective) -> float:
    with suppress(NotImplementedError), np.errstate(divide="ignore", invalid="ignore"):
        return float(np.divide(*likelihood.totals()))
    return np.nan


def _warn_if_off_level(likelihood: Objective, ratio: float) -> None:
    """A model of totals that is taken as one per unit, or the reverse, shows only in its level."""
    if likelihood.family.links["mean"] is not IDENTITY and not 0.8 < ratio < 1.25:
        warn(
            f"The responses add up to {ratio:.3g} times what the frozen mean predicts. init_model "
            "must predict for one unit of exposure, and its init_score must be an offset here."
        )


def _warn_if_mostly_hidden(likelihood: Objective) -> None:
    """A family with too light a tail can explain the data as the far tail of tiny losses."""
    ground_up = likelihood.distribution()
    if (seen := workers.median(ground_up.sf(likelihood.rows.bounds["truncation"]))) < 0.01:
        warn(
            f"By the fitted {ground_up.family.name!r}, only a share of {seen:.1g} of all losses "
            "exceeds the truncation. Use it for losses above the truncation only: its ground-up "
            "mean and quantiles are extrapolation. A family with a heavier tail may fit better."
        )
