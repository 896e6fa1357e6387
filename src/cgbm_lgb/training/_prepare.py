"""The step ``prepare`` for LightGBM's Datasets. The loop trains on copies of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.observations import Observations, Table, read_observations
from cgbm_lgb._data.roles import WEIGHT_IS, finite, read_sample_weight
from cgbm_lgb._estimator.init_model import read_init_model
from cgbm_lgb._estimator.inputs import check_training_rows
from cgbm_lgb._fit import leaf_limits, winsorise
from cgbm_lgb._fit.bins import Bins
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.init_model import InitModel
from cgbm_lgb._fit.results import Split, TrainingData
from cgbm_lgb._fit.settings import Settings
from cgbm_lgb._fit.steps.prepare import Inputs, Layout, prepare_splits, winsorised, with_constants
from cgbm_lgb._utils.arrays import Mask
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import get_family
from cgbm_lgb.training import _binned, _tables
from cgbm_lgb.training._objectives import ObjectiveSettings
from cgbm_lgb.training._params import Request


class Prepared(NamedTuple):
    #: Without raw data, its frame has only the labels of the rows and columns.
    inputs: Inputs
    data: TrainingData
    config: FitConfig
    has_table: bool
    #: Whether the dispersion depends on what the weights mean, and the user has not said.
    unclear_weights: bool


def prepare(
    request: Request, train_set: lgb.Dataset, valid_sets: Sequence[lgb.Dataset], init: Any
) -> Prepared:
    for dataset in (train_set, *valid_sets):
        _binned.give_threads(dataset, request)
    has_table = train_set.reference is None and all(
        map(_tables.has_table, [train_set, *valid_sets])
    )
    if has_table:
        frame, categorical = _tables.training_table(train_set)
    else:
        _binned.check_declared_levels(train_set)
        categories = _binned.constructed(train_set)
        frame, categorical = _binned.blank_table(train_set), []
    if init is None and any(map(_binned.has_continued_a_model, (train_set, *valid_sets))):
        raise ValueError("LightGBM has gone on from a model on this Dataset. Make it afresh.")
    unclear = request.weight_is is None and _weights_matter(request, train_set, frame)
    if unclear and not request.objective:
        raise ValueError(WEIGHT_IS)
    inputs = _inputs(request, train_set, frame, categorical)
    inputs = inputs._replace(
        init_model=read_init_model(init, inputs.family),
        validation=[_validation_table(inputs, own, train_set, frame) for own in valid_sets],
    )
    if has_table and not request.objective:
        return Prepared(inputs, *prepare_splits(inputs, find_repeats=False), True, unclear)

    if has_table:
        # Every row, in its order and with LightGBM's codes, since all of that shapes the bins.
        family, layout = inputs.family, Layout.of(inputs, frame)
        codes = _tables.lightgbm_codes(layout.schema, frame)
        splits = [_labelled(layout.split((frame, inputs.rows), codes=codes), train_set, frame)]
    else:
        layout, train = _on_own_bins(request, inputs, train_set, categories)
        family, splits = with_constants(inputs.family, train.rows), [train]
    for dataset, table in zip(valid_sets, inputs.validation, strict=True):
        splits.append(_validation_split(request, layout, splits[0].bins, dataset, table))
    if not request.objective:
        splits = winsorised(inputs.family, splits)
    elif winsorise.overwhelming(inputs.rows.weights * inputs.rows.units).any():
        warn(
            "A few weights are so large that LightGBM learns next to nothing from the other rows. "
            "Cap them, or give 'distribution' in place of 'objective'."
        )
    data = TrainingData(family, inputs.roles, layout.init_model, splits[0], [splits])
    return Prepared(inputs, data, layout.config, has_table, unclear)


def _weights_matter(request: Request, dataset: lgb.Dataset, frame: pd.DataFrame) -> bool:
    """Without a spread to estimate, weights and exposures can give the same likelihood."""
    name, label = get_family(request.arguments["distribution"]).name, np.asarray(dataset.label)
    if name == "poisson" or (name == "binomial" and np.isin(label, (0, 1)).all()):
        return False
    weight = read_sample_weight(frame, dataset.weight)
    return weight is not None and bool((weight != 1).any())


def _inputs(
    request: Request, dataset: lgb.Dataset, frame: pd.DataFrame, declared: list[Any]
) -> Inputs:
    arguments = dict(request.arguments)
    if declared:
        arguments["categorical_feature"] = [*declared, *arguments.get("categorical_feature", [])]
    if request.objective == "binary":
        (label,) = frames.beside(dataset.label, frame, "y")
        advice = "For shares of trials, give 'distribution': 'binomial' and 'weight_is'."
        frames.refuse_rows(~label.isin([0, 1]).to_numpy(), label, "y is not 0 or 1", advice)
    kind = (
        partial(ObjectiveSettings, request.native)
        if request.objective
        else partial(Settings, plain=True)
    )
    averages = request.weight_is == "exposure"
    inputs = check_training_rows(arguments, frame, dataset.label, dataset.weight, averages, kind)
    return inputs._replace(rows=_with_init_score(inputs.rows, inputs, dataset, frame))


def _validation_table(
    inputs: Inputs, dataset: lgb.Dataset, train_set: lgb.Dataset, like: pd.DataFrame
) -> Table:
    with frames.located("valid_sets"):
        if _tables.has_table(dataset):
            frame = _tables.validation_table(dataset, like)
        else:
            _binned.constructed(dataset.set_reference(train_set))
            _binned.check_same_categories(dataset, train_set)
            frame = _binned.blank_table(dataset)
        rows = read_observations(inputs.family, inputs.roles, frame, dataset.label, dataset.weight)
        return frame, _with_init_score(rows, inputs, dataset, frame)


def _with_init_score(
    rows: Observations, inputs: Inputs, dataset: lgb.Dataset, frame: pd.DataFrame
) -> Observations:
    if dataset.init_score is None or _binned.has_continued_a_model(dataset):
        return rows
    first = inputs.family.parameters[0]
    scores = finite(frames.beside(dataset.init_score, frame, "init_score")[0], "init_score")
    return replace(rows, offsets={**rows.offsets, first: scores + rows.offsets.get(first, 0.0)})


def _on_own_bins(
    request: Request, inputs: Inputs, dataset: lgb.Dataset, categories: list[int] | None
) -> tuple[Layout, Split]:
    schema, codes = _binned.describe(dataset, categories)
    config = inputs.settings.config(schema, [])
    _binned.check_bins_suffice(dataset, request, inputs, config)
    if not request.objective:
        rows = inputs.rows[inputs.rows.informative()]
        config = leaf_limits.by_information(config, inputs.family, rows, has_bins=True)
    datasets = {name: dataset for name, own in config.parameters.items() if own.max_rounds}
    train = _copy(request, Split(inputs.rows, Bins(schema, datasets, codes=codes)))
    return Layout(schema, config, InitModel()), train


def _validation_split(
    request: Request, layout: Layout, like: Bins, dataset: lgb.Dataset, table: Table
) -> Split:
    frame, rows = table
    if not _tables.has_table(dataset):
        bins = replace(like, datasets=dict.fromkeys(like.datasets, dataset))
        return _copy(request, Split(rows, bins))
    with frames.located("valid_sets"):
        split = layout.split(table, like)
    split = _labelled(split, dataset, frame)
    return split if request.objective else _copy(request, split)


def _labelled(split: Split, dataset: lgb.Dataset, frame: pd.DataFrame) -> Split:
    """Give the bins the label and the weight, for LightGBM's objective and metrics."""
    label = frames.numbers(frames.beside(dataset.label, frame, "y")[0], "y")
    if (weight := read_sample_weight(frame, dataset.weight)) is not None:
        # An average over nothing is 0 / 0. LightGBM checks such a label, though it does not count.
        label = np.where((weight == 0) & ~(label > 0), 1.0, label)
    for own in split.bins.datasets.values():
        own.set_label(label).set_weight(weight)
    return split


def counted(request: Request, rows: Observations) -> Mask:
    """The rows that go into the loop. LightGBM's objectives keep those without weight too."""
    return rows.informative() | bool(request.objective)


def _copy(request: Request, split: Split) -> Split:
    """Those rows in Datasets of our own."""
    copy = split.subset(np.flatnonzero(counted(request, split.rows)))
    for dataset in copy.bins.datasets.values():
        dataset.categorical_feature = "auto"  # Rows binned like these have no names to look up.
    # It is a table in its own right, and not a side of the training rows.
    return copy._replace(order=slice(None), positions=None)
