"""A fit from end to end: bin the data, choose the stopping times, boost, and balance."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from cgbm_lgb._data import folds, frames
from cgbm_lgb._data.observations import Observations, Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit import (
    dispersion_correction,
    init_model,
    intercepts,
    row_order,
    schedules,
    winsorise,
)
from cgbm_lgb._fit.init_model import Start
from cgbm_lgb._fit.loop import early_stopping
from cgbm_lgb._fit.loop.checkpoints import Checkpoints
from cgbm_lgb._fit.loop.cycle import CyclicBooster, Recipe, Split
from cgbm_lgb._fit.loop.parameter_booster import Bins
from cgbm_lgb._fit.settings import ParameterConfig, Settings
from cgbm_lgb._fit.steps import calibrate, select
from cgbm_lgb._fit.steps.select import Outcome
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils import files, workers
from cgbm_lgb._utils.arrays import Mask
from cgbm_lgb._utils.messages import listing, warn
from cgbm_lgb._utils.progress import progress
from cgbm_lgb.distributions import Family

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
    plans: Mapping[str, ParameterConfig]
    start: Start
    train: Split
    #: For each run that chooses the stopping times: its training rows, then its validation rows.
    runs: list[list[Split]]
    checkpoints: Checkpoints | None = None

    @property
    def refits(self) -> bool:
        return self.runs[0][0] is not self.train

    def routes(self, family: Family) -> dict[str, list[schedules.Route]]:
        """Those to try in turn, for each parameter whose kinds of tree the fit chooses."""
        return {
            name: [*schedules.routes(name == family.parameters[0], self.train.rows.count)]
            for name, plan in self.plans.items()
            # Under deductibles or limits, the parameters must advance at a like pace.
            if plan.automatic and plan.rounds and not self.train.rows.bounds
        }

    def recipe(self, family: Family) -> Recipe:
        """With each parameter on its first route."""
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
        recipe = Recipe(family, self.task.settings.method, self.plans, guess, free)
        return recipe.along({name: own[0] for name, own in self.routes(family).items()})


#: Called with the runs before they start. It returns what to call after each round.
Watcher = Callable[[Sequence[CyclicBooster]], early_stopping.AfterRound]


def fit(
    task: Task,
    given: pd.DataFrame,
    held_out: Sequence[Table],
    init: Model | str | None,
    cv: Any,
    checkpoint: files.PathLike | None = None,
) -> Model:
    setup = prepare(task, given, held_out, init)
    if not held_out and any(plan.patience and plan.rounds for plan in setup.plans.values()):
        add_folds(setup, given, cv)
    if checkpoint is not None:
        setup.checkpoints = Checkpoints(checkpoint, _identity(setup, given, held_out))
    outcome = choose(setup, settle(setup))
    model = finish(setup, _final_run(setup, outcome), outcome)
    if setup.checkpoints:
        setup.checkpoints.clear()
    return model


def _identity(setup: Setup, given: pd.DataFrame, held_out: Sequence[Table]) -> Iterator[object]:
    """All that shapes the trees. A starting model is in the offsets."""
    family, _, settings, _ = setup.task
    schema = setup.train.bins.schema
    yield from (version("cgbm-lgb"), family, settings.method, schema)
    yield from (replace(p, trees={**p.trees, "num_threads": 0}) for p in setup.plans.values())
    for frame, rows in [(given, setup.task.rows), *held_out]:
        yield from (frame[schema.labels], rows.informative())
    for rows, _, order in (setup.train, *(sample for run in setup.runs for sample in run)):
        yield from (order, rows.y, rows.exposure, rows.weight)
        yield from (part for pair in {**rows.offsets, **rows.bounds}.items() for part in pair)


def describe(
    task: Task, frame: pd.DataFrame, init: Model | str | None
) -> tuple[Schema, dict[str, ParameterConfig], Start]:
    """The features, how each parameter is boosted, and what it starts from."""
    family, roles, settings, _ = task
    columns = frames.labels_of(frame)
    features = settings.features(columns, roles.labels)
    start = init_model.read(init, family, roles, frame, settings.order(columns, roles.labels))
    known = [feature for feature, _ in start.features.values()]
    schema = Schema.learn(frame, features, settings.categorical(columns), known)
    return schema, settings.plans(schema, roles.labels), start.on(schema)


def prepare(
    task: Task, given: pd.DataFrame, held_out: Sequence[Table], init: Model | str | None
) -> Setup:
    task.roles.read_groups(given)
    frame, rows = informative(given, task.rows)
    family = _for_data(init_model.inherited(task.family, init), rows.uncensored())
    task = task._replace(family=family)
    schema, plans, start = describe(task, frame, init)

    matrix = schema.encode(frame)
    order = row_order.gather_similar_rows(matrix)
    rows = start.added_to(rows[order], matrix, task.settings.n_jobs)
    train = Split(winsorise.tamed(family, rows), Bins.of(matrix, schema, plans), order)

    def validation(frame: pd.DataFrame, rows: Observations) -> Split:
        frame, rows = informative(frame, rows)
        with frames.located("X_val or valid_sets"):
            matrix = schema.encode(frame)
        rows = start.added_to(rows, matrix, task.settings.n_jobs)
        return Split(winsorise.tamed(family, rows), Bins.of(matrix, schema, plans, train.bins))

    return Setup(task, plans, start, train, [[train, *(validation(*own) for own in held_out)]])


def _for_data(family: Family, rows: Observations) -> Family:
    y, weights = rows.y, rows.weights
    if workers.member() and type(family).for_data is not Family.for_data and y.ndim == 1:
        y, weights = workers.pooled(y, weights)
    return family.for_data(y, weights)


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
    outcome = _along(setup, setup.recipe(stand_in), None)
    run, rounds = _final_run(setup, outcome), outcome.rounds
    rows, boosted = run.train.rows, [name for name in rounds if rounds[name]]
    return family.after_pilot(rows.y, rows.weights, run.train.distribution(), boosted)


def choose(setup: Setup, family: Family, watcher: Watcher | None = None) -> Outcome:
    """Boost the setup's runs until every parameter has stopped, along the best route."""
    family = workers.agreed(family, "the constants of the family")
    best, routes = _along(setup, setup.recipe(family), watcher), setup.routes(family)
    for step in count(1):
        # A parameter goes on to its next route for as long as it has kept the last one.
        recipe = best.runs[0].recipe
        onwards = {
            name: own[step]
            for name, own in routes.items()
            if step < len(own) and recipe.plans[name].route == own[step - 1]
        }
        if not onwards:
            break
        best = select.better_of(best, _along(setup, recipe.along(onwards), watcher))
    _warn_if_unfinished(setup.plans, best.rounds)
    if routes and setup.refits and setup.task.settings.method.balance and any(best.rounds.values()):
        best.widening = dispersion_correction.widening(best.runs)
    return best


def _warn_if_unfinished(plans: Mapping[str, ParameterConfig], rounds: Mapping[str, int]) -> None:
    unfinished = [
        name
        for name, plan in plans.items()
        if plan.patience and plan.rounds - rounds[name] < min(plan.rounds, plan.patience) / 2
    ]
    if unfinished:
        warn(
            f"{listing(unfinished)} reached n_estimators={plans[unfinished[0]].rounds} while the "
            "validation loss was still falling. Raise n_estimators or learning_rate.",
            ConvergenceWarning,
        )


def _along(setup: Setup, recipe: Recipe, watcher: Watcher | None) -> Outcome:
    runs = [CyclicBooster(recipe, *samples) for samples in setup.runs]
    watch, title = (
        early_stopping.EarlyStopping(runs),
        "Choosing stopping times" if setup.refits else "Boosting",
    )
    with progress(title, setup.task.settings.verbose) as show:
        watch.run(show, watcher and watcher(runs), setup.checkpoints)
    rounds, changes = watch.conclude()
    return Outcome(runs, rounds, dict(watch.ends), changes)


def _final_run(setup: Setup, outcome: Outcome) -> CyclicBooster:
    """The run on all training rows. Folds are given up first, for their memory."""
    if not setup.refits:
        return outcome.runs[0]
    recipe, rounds = outcome.runs[0].recipe, outcome.rounds
    outcome.runs.clear()
    run, verbose = CyclicBooster(recipe, setup.train), setup.task.settings.verbose
    with progress("Refitting on all rows", verbose, max(rounds.values())) as show:
        early_stopping.Lockstep([run], rounds, outcome.ends).run(
            show, checkpoints=setup.checkpoints
        )
    return run


def finish(setup: Setup, run: CyclicBooster, outcome: Outcome) -> Model:
    frozen = "mean" in setup.start.fits and "mean" not in run.recipe.free
    trees, final, ratio = calibrate.conclude(run, outcome.rounds, outcome.widening, frozen)
    family, roles, earlier = run.recipe.family, setup.task.roles, setup.start.fits
    record = outcome.history, ratio, run.train.rows.count
    return Model(family, run.schema, roles, run.start, final, earlier, trees, *record)


def informative(frame: pd.DataFrame, rows: Observations) -> Table:
    """Drop the rows that say nothing, so that they do not shape levels, bins or folds either."""
    kept = rows.informative()
    return (frame, rows) if kept.all() else (frame[kept], rows[kept])
