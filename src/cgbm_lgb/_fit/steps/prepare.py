"""Step 1: from tables to binned arrays and folds. No later step sees a frame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import folds, frames, repeats
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.learn_schema import learn_schema
from cgbm_lgb._data.observations import Observations, Table, informative_rows
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit import init_model, leaf_limits, row_order, winsorise
from cgbm_lgb._fit.bases import Basis, bases_for, cells_by_basis
from cgbm_lgb._fit.bins import Bins
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.init_model import InitModel
from cgbm_lgb._fit.loop import checkpoints, sampled_booster
from cgbm_lgb._fit.results import Split, TrainingData
from cgbm_lgb._fit.settings import Settings
from cgbm_lgb._fit.unshrunk import inherited
from cgbm_lgb._fit.unshrunk.arguments import Columns
from cgbm_lgb._fit.unshrunk.start import with_offsets
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils import files, workers
from cgbm_lgb._utils.arrays import IntArray, Mask
from cgbm_lgb.distributions import Family


class Inputs(NamedTuple):
    """An estimator's arguments and those of its ``fit``, all checked."""

    family: Family
    roles: Roles
    settings: Settings
    frame: pd.DataFrame
    rows: Observations
    validation: Sequence[Table] = ()
    #: One of our models, or the text of one of LightGBM's.
    init_model: Model | str | None = None
    cv: Any = None
    checkpoint: files.PathLike | None = None


class Layout(NamedTuple):
    """The features, the settings in full, and the starting model on those features."""

    schema: Schema
    config: FitConfig
    init_model: InitModel
    #: The trend and the controls that this fit estimates.
    unshrunk: Columns = Columns()

    @classmethod
    def of(cls, inputs: Inputs, frame: pd.DataFrame, identifiers: Sequence[Label] = ()) -> "Layout":
        family, roles, settings, *_ = inputs
        columns = frames.labels_of(frame)
        features = [c for c in settings.features(columns, roles.labels) if c not in identifiers]
        order = settings.order(columns, roles.labels)
        start = init_model.read(inputs.init_model, family, roles, frame, order)
        first = family.parameters[0]
        learnt = inherited.to_learn(settings.unshrunk, first, settings.given(first), start, frame)
        start = start.without(learnt.roles)
        known = [feature for feature, _ in start.features.values()]
        schema = learn_schema(frame, features, settings.categorical(columns), known, learnt.roles)
        return cls(schema, settings.config(schema, roles.labels), start.in_schema(schema), learnt)

    def split(
        self,
        table: Table,
        like: Bins | None = None,
        codes: Mapping[int, IntArray] | None = None,
        reorder: bool = False,
        bases: Iterable[Basis] = (),
    ) -> Split:
        """Some rows, encoded and binned as by ``Bins.of``, with the starting model as an offset."""
        frame, rows = table
        matrix = self.schema.encode(frame)
        many_fits = any(own.automatic for own in self.config.parameters.values())
        order = row_order.gather_similar_rows(matrix, many_fits) if reorder else slice(None)
        rows = self.init_model.as_offsets(rows[order], matrix, self.config.n_jobs)
        if like is None and (self.config.needs_bases or self.unshrunk.roles):
            bases = bases_for(self.schema, matrix, self.config.structure)
        cells = cells_by_basis(bases, matrix)
        columns = {k: matrix[:, k].copy() for k in map(self.schema.position, self.unshrunk.roles)}
        bins = Bins.of(matrix, self.schema, self.config, like, codes)
        return Split(rows, bins, order, cells, columns=columns)


def prepare(inputs: Inputs) -> tuple[TrainingData, FitConfig]:
    data, config = prepare_splits(inputs)
    data = with_validation(data, config, inputs)
    if inputs.checkpoint is not None:
        prefix = checkpoints.prefix_for(inputs.checkpoint, _identity(inputs, data, config))
        config = replace(config, checkpoints=prefix)
    return data, config


def prepare_splits(inputs: Inputs, find_repeats: bool = True) -> tuple[TrainingData, FitConfig]:
    """The training rows and the user's validation rows, as the only fold."""
    rows = replace(inputs.rows, groups=folds.read_groups(inputs.frame, inputs.roles.groups))
    frame, rows = informative_rows(inputs.frame, rows)
    family = with_constants(init_model.inherited_family(inputs.family, inputs.init_model), rows)
    found = repeats.given(rows, inputs.roles.groups)
    (unshrunk := inputs.settings.unshrunk).check_family(family)
    if find_repeats:
        features = inputs.settings.features(columns := frames.labels_of(frame), inputs.roles.labels)
        # The year shows which columns grow with it, as an age does. A day would part a policy.
        yearly, keep = unshrunk.in_years(frame, whole=True), inputs.settings.categorical(columns)
        found = repeats.find(yearly, rows, features, keep, found, unshrunk.roles)
    rows = replace(rows, groups=found.groups)
    layout = Layout.of(inputs._replace(family=family), frame, found.identifiers)
    winsorise.warn_of_enormous_claim(family, frame, rows)
    config = leaf_limits.by_information(layout.config, family, rows)
    layout = layout._replace(config=sampled_booster.with_own_bins(config, len(rows)))
    splits = [layout.split((frame, rows), reorder=True)]
    with frames.located("X_val or valid_sets"):
        splits += [
            layout.split(informative_rows(*t), splits[0].bins, bases=splits[0].cells)
            for t in inputs.validation
        ]
    splits = winsorised(family, splits)
    choices = {"validation": "given rows" if inputs.validation else None, **found.choices}
    data = TrainingData(
        family, inputs.roles, layout.init_model, splits[0], [splits], choices=choices
    )
    return with_offsets(data, layout.config, layout.unshrunk), layout.config


def with_constants(family: Family, rows: Observations) -> Family:
    """The family with those constants that follow from the responses, such as a threshold."""
    exact = rows.uncensored()
    y, weights = exact.y, exact.weights
    if workers.member() and type(family).for_data is not Family.for_data and y.ndim == 1:
        y, weights = workers.pooled(y, weights)
    return family.for_data(y, weights)


def winsorised(family: Family, splits: Sequence[Split]) -> list[Split]:
    return [split._replace(rows=winsorise.winsorised(family, split.rows)) for split in splits]


def with_validation(data: TrainingData, config: FitConfig, inputs: Inputs) -> TrainingData:
    """With the folds that a fit needs, and the decision whether to average them or to refit."""
    cv, n_fits = inputs.cv, config.n_fits
    if inputs.validation:
        return replace(data, folds=[*data.folds] * (n_fits or 1))
    if not (config.stops_early or n_fits):
        return data
    if cv is None and n_fits and n_fits <= folds.FOLDS:
        cv = n_fits
    if cv is None and config.averages and folds.SMALL <= data.train.rows.count < folds.LARGE:
        n_fits = n_fits or 2 * folds.FOLDS
    data = with_folds(data, inputs, cv, n_splits=n_fits)
    if n_fits and folds.is_random(cv):
        return data
    # An average over a holdout, or over splits in time, would leave out some of the rows.
    sides = [[side.repeats(len(data.train.rows)) for side in fold] for fold in data.folds]
    trained = np.sum([train for train, _ in sides], axis=0)
    uneven = workers.anywhere(np.ptp(trained) if len(trained) else False) or len(sides) == 1
    uneven = uneven or workers.anywhere(any((train + other != 1).any() for train, other in sides))
    if n_fits and (uneven or n_fits != len(sides)):
        raise ValueError(
            f"average={n_fits} needs random folds, or that many splits which hold out each row "
            "equally often. Give cv as a number, or leave average at 'auto'."
        )
    return replace(data, needs_refit=uneven or not config.averages)


def with_folds(
    data: TrainingData,
    inputs: Inputs,
    cv: Any,
    kept: Mask | None = None,
    n_splits: int | None = None,
) -> TrainingData:
    """With folds of the training rows, which keep their bins. ``kept`` are those rows in X."""
    kept = inputs.rows.informative() if kept is None else kept
    groups = folds.read_groups(inputs.frame, inputs.roles.groups)
    if folds.is_random(cv) and (found := data.train.rows.groups) is not None:
        groups = np.zeros(len(kept), dtype=np.intp)
        groups[np.flatnonzero(kept)[data.train.order]] = found
    rows, seed = replace(inputs.rows, groups=groups), inputs.settings.seed
    frame = inputs.settings.unshrunk.in_years(inputs.frame) if folds.is_random(cv) else inputs.frame
    sides = folds.split(cv, frame, rows, data.schema.labels, kept, seed, n_splits)
    return replace(
        data,
        folds=[[data.train.subset(side) for side in fold] for fold in sides],
        choices={**data.choices, **folds.described(cv, sides)},
    )


def _identity(inputs: Inputs, data: TrainingData, config: FitConfig) -> Iterator[object]:
    """All that shapes the trees. A starting model is in the offsets."""
    yield from (version("cgbm-lgb"), data.family, data.schema)
    yield replace(config, parameters={}, n_jobs=None, verbose=None)
    yield from (replace(p, trees={**p.trees, "num_threads": 0}) for p in config.parameters.values())
    for frame, rows in [(inputs.frame, inputs.rows), *inputs.validation]:
        yield from (frame[data.schema.labels], rows.informative())
    for rows, _, order, *_ in (data.train, *(split for fold in data.folds for split in fold)):
        yield from (order, rows.y, rows.exposure, rows.weight)
        yield from (part for pair in {**rows.offsets, **rows.bounds}.items() for part in pair)
