"""A fit from end to end: check the data, choose the stopping times, boost, and balance."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from cgbm_lgb import folds, frames, intercepts, locality, stopping
from cgbm_lgb.arrays import IntArray
from cgbm_lgb.booster import Bins
from cgbm_lgb.cycle import Run, Sample
from cgbm_lgb.distributions import Family
from cgbm_lgb.model import Model
from cgbm_lgb.observations import Observations, Roles
from cgbm_lgb.schema import Schema
from cgbm_lgb.settings import Plan, Settings

#: Seconds after which a fit shows its progress unasked.
_LONG_FIT = 2.0


class Data(NamedTuple):
    """Rows as the user passed them."""

    X: Any
    y: Any
    sample_weight: Any


def fit(
    family: Family,
    roles: Roles,
    settings: Settings,
    data: Data,
    held_out: Data | None,
    cv: Any,
    balance: bool,
) -> Model:
    given = frames.as_frame(data.X)
    if 0 in given.shape:
        raise ValueError(
            f"X has {len(given)} sample(s) and {given.shape[1]} feature(s) (shape={given.shape}) "
            "while a minimum of 1 is required."
        )
    observed = roles.observe(family, given, data.y, data.sample_weight)
    groups = roles.read_groups(given)
    frame, rows = informative(given, observed)
    guess = intercepts.guess(family, rows)
    columns = frames.labels_of(frame)
    features = settings.features(columns, roles.labels)
    schema = Schema.learn(frame, features, settings.categorical(columns))
    plans = settings.plans(schema, roles.labels)

    splits = []
    if held_out is None and any(plan.patience and plan.rounds for plan in plans.values()):
        splits = folds.split(cv, given, observed.y, groups, observed.informative(), settings.seed)
    train, pairs = _bin(frame, rows, schema, plans, splits)
    if held_out is not None:
        other = frames.align(frames.as_frame(held_out.X), columns)
        other_rows = roles.observe(family, other, held_out.y, held_out.sample_weight, "_val")
        other, other_rows = informative(other, other_rows)
        pairs = [[train, Sample(other_rows, Bins(schema.encode(other), schema, plans, train.bins))]]

    runs = [Run(family, plans, guess, *samples) for samples in pairs or [[train]]]
    with _progress("Choosing stopping times" if splits else "Boosting", settings.verbose) as show:
        rounds, history = stopping.watch(runs, plans, show)
    if splits:
        del runs, pairs
        runs = [Run(family, plans, guess, train)]
        with _progress("Refitting on all rows", settings.verbose, max(rounds.values())) as show:
            for k, j in runs[0].cycle(rounds):
                show(k, j)

    (run,) = runs
    trees = {j: run.learners[j].trees(rounds[j]) if rounds[j] else [] for j in family.parameters}
    final = intercepts.reestimate(run.train, run.start, [j for j in trees if trees[j]], balance)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = float(np.divide(*run.train.totals()))
    return Model(family, schema, roles, run.start, final, trees, history, ratio, len(rows))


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


def informative(frame: pd.DataFrame, rows: Observations) -> tuple[pd.DataFrame, Observations]:
    """Drop the rows that say nothing, so that they do not shape levels, bins or folds either."""
    kept = rows.informative()
    return (frame, rows) if kept.all() else (frame[kept], rows[kept])


@contextmanager
def _progress(
    stage: str, verbose: int | None, rounds: int | None = None
) -> Iterator[Callable[[int, str], None]]:
    """A bar of rounds. Unless asked for, it shows only on a long fit that somebody is watching."""
    if verbose is None:
        shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    else:
        shown = verbose > 0
    if not shown:
        yield lambda k, j: None
        return
    reached: dict[str, int] = {}
    delay = 0 if verbose else _LONG_FIT
    with tqdm(desc=stage, total=rounds, unit=" rounds", delay=delay, leave=bool(verbose)) as bar:

        def show(k: int, j: str) -> None:
            reached[j] = k
            bar.set_postfix(reached, refresh=False)
            bar.update(k - bar.n)

        yield show
