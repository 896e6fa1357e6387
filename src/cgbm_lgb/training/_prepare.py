"""From LightGBM's Datasets to a setup for the loop, which trains on copies of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.observations import WEIGHT_IS, Observations, finite, read_sample_weight
from cgbm_lgb._estimator.regressor import starting_model, task_of
from cgbm_lgb._fit import pipeline, winsorise
from cgbm_lgb._fit.init_model import Start
from cgbm_lgb._fit.loop.cycle import Split
from cgbm_lgb._fit.loop.parameter_booster import Bins
from cgbm_lgb._fit.pipeline import Setup, Table, Task
from cgbm_lgb._fit.settings import Settings
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils.arrays import Mask
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import get_family
from cgbm_lgb.training import _binned, _tables
from cgbm_lgb.training._objectives import ObjectiveSettings
from cgbm_lgb.training._params import Request


class Prepared(NamedTuple):
    setup: Setup
    #: The training table. Without raw data it has only the labels of its rows and columns.
    frame: pd.DataFrame
    has_table: bool
    #: Whether the dispersion hinges on what the weights are, and the user has not said.
    unclear: bool


def prepare(
    request: Request, train_set: lgb.Dataset, valid_sets: Sequence[lgb.Dataset], init: Any
) -> Prepared:
    has_table = train_set.reference is None and all(
        map(_tables.has_table, [train_set, *valid_sets])
    )
    if has_table:
        frame, categorical = _tables.training_table(train_set)
    else:
        categories = _binned.constructed(train_set)
        frame, categorical = _binned.blank_table(train_set), []
    # LightGBM overwrites init_score with the scores of an init_model, and only this tells.
    if init is None and any(own._predictor for own in (train_set, *valid_sets)):
        raise ValueError("LightGBM has gone on from a model on this Dataset. Make it afresh.")
    unclear = request.weight_is is None and _weights_matter(request, train_set, frame)
    if unclear and not request.objective:
        raise ValueError(WEIGHT_IS)
    task = _task(request, train_set, frame, categorical)
    init = starting_model(init, task.family)
    held_out = [_validation_table(task, own, train_set, frame) for own in valid_sets]

    if has_table and not request.objective:
        return Prepared(pipeline.prepare(task, frame, held_out, init), frame, True, unclear)
    if has_table:
        setup = _binned_as_by_lightgbm(task, train_set, frame, init)
    else:
        setup = _on_own_bins(request, task, train_set, categories, init)
    for dataset, table in zip(valid_sets, held_out, strict=True):
        setup.runs[0].append(_validation_sample(request, setup, dataset, table))
    if not request.objective:
        tamed = [own._replace(rows=winsorise.tamed(task.family, own.rows)) for own in setup.runs[0]]
        setup.train, setup.runs = tamed[0], [tamed]
    elif winsorise.overwhelming(task.rows.weights * task.rows.units).any():
        warn(
            "A few weights are so large that LightGBM learns next to nothing from the other rows. "
            "Cap them, or give 'distribution' in place of 'objective'."
        )
    return Prepared(setup, frame, has_table, unclear)


def _weights_matter(request: Request, dataset: lgb.Dataset, frame: pd.DataFrame) -> bool:
    """Without a spread to estimate, weights and exposures can give the same likelihood."""
    name, label = get_family(request.arguments["distribution"]).name, np.asarray(dataset.label)
    if name == "poisson" or (name == "binomial" and np.isin(label, (0, 1)).all()):
        return False
    weight = read_sample_weight(frame, dataset.weight)
    return weight is not None and bool((weight != 1).any())


def _task(request: Request, dataset: lgb.Dataset, frame: pd.DataFrame, declared: list[Any]) -> Task:
    arguments = dict(request.arguments)
    if declared:
        arguments["categorical_feature"] = [*declared, *arguments.get("categorical_feature", [])]
    if request.objective == "binary":
        (label,) = frames.beside(dataset.label, frame, "y")
        advice = "For shares of trials, give 'distribution': 'binomial' and 'weight_is'."
        frames.refuse_rows(~label.isin([0, 1]).to_numpy(), label, "y is not 0 or 1", advice)
    kind = partial(ObjectiveSettings, request.native) if request.objective else Settings
    averages = request.weight_is == "exposure"
    task = task_of(arguments, frame, dataset.label, dataset.weight, averages, kind)
    return task._replace(rows=_with_init_score(task.rows, task, dataset, frame))


def _validation_table(
    task: Task, dataset: lgb.Dataset, train_set: lgb.Dataset, like: pd.DataFrame
) -> Table:
    with frames.located("valid_sets"):
        if _tables.has_table(dataset):
            frame = _tables.validation_table(dataset, like)
        else:
            _binned.constructed(dataset.set_reference(train_set))
            _binned.check_same_categories(dataset, train_set)
            frame = _binned.blank_table(dataset)
        rows = task.roles.observe(task.family, frame, dataset.label, dataset.weight)
        return frame, _with_init_score(rows, task, dataset, frame)


def _with_init_score(
    rows: Observations, task: Task, dataset: lgb.Dataset, frame: pd.DataFrame
) -> Observations:
    if dataset.init_score is None or dataset._predictor is not None:
        return rows
    first = task.family.parameters[0]
    scores = finite(frames.beside(dataset.init_score, frame, "init_score")[0], "init_score")
    return replace(rows, offsets={**rows.offsets, first: scores + rows.offsets.get(first, 0.0)})


def _binned_as_by_lightgbm(
    task: Task, dataset: lgb.Dataset, frame: pd.DataFrame, init: Model | str | None
) -> Setup:
    """Every row, in its order and with LightGBM's codes, since all of that shapes the bins."""
    schema, plans, start = pipeline.describe(task, frame, init)
    matrix, codes = schema.encode(frame), _tables.lightgbm_codes(schema, frame)
    rows = start.added_to(task.rows, matrix, task.settings.n_jobs)
    bins = replace(Bins.of(_tables.recoded(matrix, codes), schema, plans), codes=codes)
    train = Split(rows, _labelled(bins, dataset, frame))
    return Setup(task, plans, start, train, [[train]])


def _on_own_bins(
    request: Request, task: Task, dataset: lgb.Dataset, categories: list[int] | None, init: Any
) -> Setup:
    schema, codes = _binned.describe(dataset, categories)
    plans = task.settings.plans(schema, [])
    _binned.check_bins_suffice(dataset, request, task, plans, init)
    datasets = {name: dataset for name, plan in plans.items() if plan.rounds}
    train = _copy(request, Split(task.rows, Bins(schema, datasets, codes=codes)))
    exact = train.rows.uncensored()
    task = task._replace(family=task.family.for_data(exact.y, exact.weights))
    return Setup(task, plans, Start(), train, [[train]])


def _validation_sample(request: Request, setup: Setup, dataset: lgb.Dataset, table: Table) -> Split:
    (frame, rows), like = table, setup.train.bins
    if not _tables.has_table(dataset):
        return _copy(
            request, Split(rows, replace(like, datasets=dict.fromkeys(like.datasets, dataset)))
        )
    with frames.located("valid_sets"):
        matrix = like.schema.encode(frame)
    rows = setup.start.added_to(rows, matrix, setup.task.settings.n_jobs)
    bins = Bins.of(_tables.recoded(matrix, like.codes), like.schema, setup.plans, like)
    sample = Split(rows, _labelled(bins, dataset, frame))
    return sample if request.objective else _copy(request, sample)


def _labelled(bins: Bins, dataset: lgb.Dataset, frame: pd.DataFrame) -> Bins:
    """Give the bins the label and the weight, for LightGBM's objective and metrics."""
    label = frames.numbers(frames.beside(dataset.label, frame, "y")[0], "y")
    if (weight := read_sample_weight(frame, dataset.weight)) is not None:
        # An average over nothing is 0 / 0. LightGBM checks such a label, though it does not count.
        label = np.where((weight == 0) & ~(label > 0), 1.0, label)
    for own in bins.datasets.values():
        own.set_label(label).set_weight(weight)
    return bins


def counted(request: Request, rows: Observations) -> Mask:
    """The rows that go into the loop. LightGBM's objectives keep those without weight too."""
    return rows.informative() | bool(request.objective)


def _copy(request: Request, sample: Split) -> Split:
    """Those rows in Datasets of our own."""
    copy = sample.subset(np.flatnonzero(counted(request, sample.rows)))
    for dataset in copy.bins.datasets.values():
        dataset.categorical_feature = "auto"  # Rows binned like these have no names to look up.
    return copy._replace(order=slice(None))
