"""A fit from end to end: bin the data, choose the stopping times, boost, and balance."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb import folds, frames, intercepts, locality, starting, stopping
from cgbm_lgb.arrays import Mask
from cgbm_lgb.booster import Bins
from cgbm_lgb.cycle import Recipe, Run, Sample
from cgbm_lgb.distributions import IDENTITY, Family
from cgbm_lgb.likelihood import Likelihood
from cgbm_lgb.messages import warn
from cgbm_lgb.model import Model
from cgbm_lgb.observations import Observations, Roles
from cgbm_lgb.progress import progress
from cgbm_lgb.schema import Schema
from cgbm_lgb.settings import Plan, Settings
from cgbm_lgb.starting import Start

#: Some rows' table, and everything else about them.
Table = tuple[pd.DataFrame, Observations]


class Task(NamedTuple):
    """An estimator's arguments and the training rows, all checked."""

    family: Family
    roles: Roles
    settings: Settings
    rows: Observations


@dataclass
class Setup:
    """A task with its rows binned, ready for the loop."""

    task: Task
    plans: Mapping[str, Plan]
    start: Start
    train: Sample
    #: For each run that chooses the stopping times: its training rows, then its validation rows.
    runs: list[list[Sample]]

    def recipe(self, family: Family) -> Recipe:
        known = {}
        for name, plan in self.plans.items():
            if plan.fixed is not None and any(self.start.fits.get(name, ())):
                raise ValueError(f"{name!r} is fixed, but init_model has trees for it.")
            if plan.fixed is not None:
                known[name] = float(family.links[name](plan.fixed))
            elif name in self.start.fits and not plan.rounds:
                known[name] = self.start.intercepts[name]
        guess = intercepts.guess(family, self.train.rows, known)
        free = [name for name in family.parameters if name not in known]
        return Recipe(family, self.task.settings.method, self.plans, guess, free)


class Outcome(NamedTuple):
    """Runs that have stopped, with the rounds that each parameter keeps."""

    runs: Sequence[Run]
    rounds: dict[str, int]
    history: pd.DataFrame


#: Called with the runs before they start. It returns what ``stopping.watch`` calls after a round.
Watcher = Callable[[Sequence[Run]], Callable[[int, Mapping[str, int]], bool]]


def fit(
    task: Task, given: pd.DataFrame, held_out: Sequence[Table], init: Model | str | None, cv: Any
) -> Model:
    setup = prepare(task, given, held_out, init)
    if not held_out and any(plan.patience and plan.rounds for plan in setup.plans.values()):
        add_folds(setup, given, cv)
    family = settle(setup)
    outcome = choose(setup, family)
    if setup.runs[0][0] is not setup.train:
        _, rounds, history = outcome
        del outcome, setup.runs  # The folds take several times the memory of the refit.
        outcome = Outcome([_refit(setup, family, rounds)], rounds, history)
    return finish(setup, outcome.runs[0], outcome.rounds, outcome.history)


def describe(
    task: Task, frame: pd.DataFrame, init: Model | str | None
) -> tuple[Schema, dict[str, Plan], Start]:
    """The features, how each parameter is boosted, and what it starts from."""
    family, roles, settings, _ = task
    columns = frames.labels_of(frame)
    features = settings.features(columns, roles.labels)
    start = starting.read(init, family, roles, frame, settings.order(columns, roles.labels))
    known = [feature for feature, _ in start.features.values()]
    schema = Schema.learn(frame, features, settings.categorical(columns), known)
    return schema, settings.plans(schema, roles.labels), start.on(schema)


def prepare(
    task: Task, given: pd.DataFrame, held_out: Sequence[Table], init: Model | str | None
) -> Setup:
    frame, rows = informative(given, task.rows)
    exact = rows.uncensored()
    family = starting.inherited(task.family, init).for_data(exact.y, exact.weights)
    task = task._replace(family=family)
    schema, plans, start = describe(task, frame, init)

    matrix = schema.encode(frame)
    order = locality.gather_similar_rows(matrix)
    rows = start.added_to(rows[order], matrix, task.settings.n_jobs)
    train = Sample(rows, Bins.of(matrix, schema, plans), order)

    def validation(frame: pd.DataFrame, rows: Observations) -> Sample:
        frame, rows = informative(frame, rows)
        with frames.located("X_val or valid_sets"):
            matrix = schema.encode(frame)
        rows = start.added_to(rows, matrix, task.settings.n_jobs)
        return Sample(rows, Bins.of(matrix, schema, plans, like=train.bins))

    return Setup(task, plans, start, train, [[train, *(validation(*own) for own in held_out)]])


def add_folds(setup: Setup, given: pd.DataFrame, cv: Any, kept: Mask | None = None) -> None:
    """Choose the stopping times on splits of the training rows, which keep their bins."""
    _, roles, settings, rows = setup.task
    kept = rows.informative() if kept is None else kept
    splits = folds.split(cv, given, rows.y, roles.read_groups(given), kept, settings.seed)
    setup.runs = [[setup.train.subset(side) for side in split] for split in splits]


def settle(setup: Setup) -> Family:
    """The family with all its constants, from a pilot fit if it needs one."""
    family = setup.task.family
    if not (stand_in := family.pilot()):
        return family
    (run, *_), rounds, history = choose(setup, stand_in)
    if setup.runs[0][0] is not setup.train:
        run = _refit(setup, stand_in, rounds)
    boosted = [name for name, trees in finish(setup, run, rounds, history).trees.items() if trees]
    rows = run.train.rows
    return family.after_pilot(rows.y, rows.weights, run.train.distribution(), boosted)


def choose(setup: Setup, family: Family, watcher: Watcher | None = None) -> Outcome:
    """Boost the setup's runs in step until every parameter has stopped."""
    recipe, settings = setup.recipe(family), setup.task.settings
    runs = [Run(recipe, *samples) for samples in setup.runs]
    stage = "Boosting" if setup.runs[0][0] is setup.train else "Choosing stopping times"
    with progress(stage, settings.verbose) as show:
        after_round = watcher and watcher(runs)
        return Outcome(runs, *stopping.watch(runs, settings.method.stopping, show, after_round))


def _refit(setup: Setup, family: Family, rounds: Mapping[str, int]) -> Run:
    run, verbose = Run(setup.recipe(family), setup.train), setup.task.settings.verbose
    with progress("Refitting on all rows", verbose, max(rounds.values())) as show:
        for k, j in run.cycle(rounds):
            show(k, j)
    return run


def finish(setup: Setup, run: Run, rounds: Mapping[str, int], history: pd.DataFrame) -> Model:
    """Keep the chosen trees, and estimate the intercepts again."""
    recipe, rows = run.recipe, run.train.rows
    balance = recipe.method.balance
    trees = {j: run.learners[j].trees(rounds[j]) if rounds[j] else [] for j in recipe.plans}
    free = [j for j in recipe.free if balance or not trees[j]]
    final = intercepts.reestimate(run.train, run.start, free, balance, run.floor.clear_rows())
    ratio = balance_ratio(run.train)
    if "mean" in setup.start.fits and "mean" not in recipe.free:
        _warn_if_off_level(run.train, ratio)
    if rows.bounds:
        _warn_if_mostly_hidden(run.train)
    schema, roles, earlier = setup.train.bins.schema, setup.task.roles, setup.start.fits
    return Model(
        recipe.family, schema, roles, run.start, final, earlier, trees, history, ratio, len(rows)
    )


def balance_ratio(likelihood: Likelihood) -> float:
    with suppress(NotImplementedError), np.errstate(divide="ignore", invalid="ignore"):
        return float(np.divide(*likelihood.totals()))
    return np.nan


def _warn_if_off_level(likelihood: Likelihood, ratio: float) -> None:
    """A model of totals that is taken as one per unit, or the reverse, shows only in its level."""
    if likelihood.family.links["mean"] is not IDENTITY and not 0.8 < ratio < 1.25:
        warn(
            f"The responses add up to {ratio:.3g} times what the frozen mean predicts. init_model "
            "must predict for one unit of exposure, and its init_score must be an offset here."
        )


def _warn_if_mostly_hidden(likelihood: Likelihood) -> None:
    """A family with too light a tail can explain the data as the far tail of tiny losses."""
    ground_up = likelihood.distribution()
    if (seen := np.median(ground_up.sf(likelihood.rows.bounds["truncation"]))) < 0.01:
        warn(
            f"By the fitted {ground_up.family.name!r}, only a share of {seen:.1g} of all losses "
            "exceeds the truncation. Use it for losses above the truncation only: its ground-up "
            "mean and quantiles are extrapolation. A family with a heavier tail may fit better."
        )


def informative(frame: pd.DataFrame, rows: Observations) -> Table:
    """Drop the rows that say nothing, so that they do not shape levels, bins or folds either."""
    kept = rows.informative()
    return (frame, rows) if kept.all() else (frame[kept], rows[kept])
