"""A fit from end to end: bin the data, choose the stopping times, boost, and balance."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb import folds, frames, intercepts, locality, stopping
from cgbm_lgb.arrays import IntArray
from cgbm_lgb.booster import Bins
from cgbm_lgb.cycle import Recipe, Run, Sample
from cgbm_lgb.distributions import Family, PredictedDistribution
from cgbm_lgb.messages import warn
from cgbm_lgb.model import Model
from cgbm_lgb.observations import Observations, Roles
from cgbm_lgb.progress import progress
from cgbm_lgb.schema import Schema
from cgbm_lgb.settings import Plan, Settings


class Task(NamedTuple):
    """An estimator's arguments and the training rows, all checked."""

    family: Family
    roles: Roles
    settings: Settings
    rows: Observations


class HeldOut(NamedTuple):
    """The user's own validation rows, as they were passed."""

    X: Any
    y: Any
    sample_weight: Any


def fit(task: Task, given: pd.DataFrame, held_out: HeldOut | None, cv: Any) -> Model:
    family, roles, settings, observed = task
    groups = roles.read_groups(given)
    frame, rows = informative(given, observed)
    exact = rows.uncensored()
    family = family.for_data(exact.y, exact.weights)
    if stand_in := family.pilot():
        pilot = fit(task._replace(family=stand_in), given, held_out, cv)
        boosted = [name for name, trees in pilot.trees.items() if trees]
        predicted = pilot.distribution(frame, None, settings.n_jobs)
        family = family.after_pilot(rows.y, rows.weights, predicted, boosted)

    columns = frames.labels_of(frame)
    features = settings.features(columns, roles.labels)
    schema = Schema.learn(frame, features, settings.categorical(columns))
    plans = settings.plans(schema, roles.labels)
    fixed = {name: plan.fixed for name, plan in plans.items() if plan.fixed is not None}
    recipe = Recipe(family, settings.method, plans, intercepts.guess(family, rows, fixed))

    splits = []
    if held_out is None and any(plan.patience and plan.rounds for plan in plans.values()):
        splits = folds.split(cv, given, observed.y, groups, observed.informative(), settings.seed)
    train, pairs = _bin(frame, rows, schema, plans, splits)
    if held_out is not None:
        pairs = [[train, _validation_sample(held_out, recipe, roles, train.bins)]]

    runs = [Run(recipe, *samples) for samples in pairs or [[train]]]
    with progress("Choosing stopping times" if splits else "Boosting", settings.verbose) as show:
        rounds, history = stopping.watch(runs, plans, settings.method.stopping, show)
    if splits:
        del runs, pairs
        runs = [Run(recipe, train)]
        with progress("Refitting on all rows", settings.verbose, max(rounds.values())) as show:
            for k, j in runs[0].cycle(rounds):
                show(k, j)

    (run,) = runs
    trees = {j: run.learners[j].trees(rounds[j]) if rounds[j] else [] for j in family.parameters}
    free = [j for j in recipe.free if settings.method.balance or not trees[j]]
    final = intercepts.reestimate(
        run.train, run.start, free, settings.method.balance, run.floor.clear_rows()
    )
    ratio = np.nan
    with suppress(NotImplementedError), np.errstate(divide="ignore", invalid="ignore"):
        ratio = float(np.divide(*run.train.totals()))
    model = Model(family, schema, roles, run.start, final, trees, history, ratio, len(rows))
    if rows.bounds:
        _warn_if_mostly_hidden(model.distribution(frame, None, settings.n_jobs), rows)
    return model


def _warn_if_mostly_hidden(ground_up: PredictedDistribution, rows: Observations) -> None:
    """A family with too light a tail can explain the data as the far tail of tiny losses."""
    if (seen := np.median(ground_up.sf(rows.bounds["truncation"]))) < 0.01:
        warn(
            f"By the fitted {ground_up.family.name!r}, only a share of {seen:.1g} of all losses "
            "exceeds the truncation. Use it for losses above the truncation only: its ground-up "
            "mean and quantiles are extrapolation. A family with a heavier tail may fit better."
        )


def informative(frame: pd.DataFrame, rows: Observations) -> tuple[pd.DataFrame, Observations]:
    """Drop the rows that say nothing, so that they do not shape levels, bins or folds either."""
    kept = rows.informative()
    return (frame, rows) if kept.all() else (frame[kept], rows[kept])


def _bin(
    frame: pd.DataFrame,
    rows: Observations,
    schema: Schema,
    plans: Mapping[str, Plan],
    splits: Sequence[folds.Split],
) -> tuple[Sample, list[list[Sample]]]:
    """All rows, and both sides of each split, on the same bins."""
    matrix = schema.encode(frame)
    order = locality.gather_similar_rows(matrix)
    whole = Sample(rows[order], Bins(matrix, schema, plans))

    def subset(positions: IntArray) -> Sample:
        repeats = np.bincount(positions, minlength=len(rows))[order]
        chosen = np.repeat(np.arange(len(rows)), repeats)
        return Sample(whole.rows[chosen], Bins(matrix[chosen], schema, plans, like=whole.bins))

    return whole, [[subset(side) for side in split] for split in splits]


def _validation_sample(held_out: HeldOut, recipe: Recipe, roles: Roles, like: Bins) -> Sample:
    try:
        frame = frames.align(frames.as_frame(held_out.X), like.schema.columns)
        rows = roles.observe(recipe.family, frame, held_out.y, held_out.sample_weight)
        frame, rows = informative(frame, rows)
        matrix = like.schema.encode(frame)
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
    return Sample(rows, Bins(matrix, like.schema, recipe.plans, like))
