"""The features in LightGBM's Datasets, which hold each value as the number of its bin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import lightgbm as lgb
import numpy as np

from cgbm_lgb._data.schema import Schema, translate_codes
from cgbm_lgb._fit.byte_bins import ByteBins
from cgbm_lgb._fit.config import FitConfig, ParameterConfig
from cgbm_lgb._fit.rare_values import ValueCounts
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray


@dataclass(frozen=True)
class Bins:
    """Some rows' features, binned. Parameters with the same features and binning share them."""

    schema: Schema
    datasets: Mapping[str, lgb.Dataset]
    #: The raw features, which take eight times the memory, if a line search needs them.
    matrix: Array | None = None
    #: By feature, LightGBM's code for each level, where that is not the schema's.
    codes: Mapping[int, IntArray] = field(default_factory=dict)
    #: Of all the rows in which the bins were found, if their table was at hand.
    counts: ValueCounts | None = None
    #: What the Datasets were made from, if that is not the features themselves.
    bytes: ByteBins | None = None
    #: The rows that a finished tree may place otherwise than it did as it grew, and their features.
    rarest: tuple[IntArray, Array] | None = None

    @classmethod
    def of(
        cls,
        matrix: Array,
        schema: Schema,
        fit: FitConfig,
        like: Bins | None = None,
        codes: Mapping[int, IntArray] | None = None,
    ) -> Bins:
        """Bin a matrix, with the bins of other rows if given. It may be overwritten."""
        counts = like.counts if like else ValueCounts.of(matrix, schema)
        rarest = None if like or not counts else (rows := counts.rarest_rows(matrix), matrix[rows])
        codes = like.codes if like else codes or {}
        for position, own in codes.items():
            renumbered = np.where(own < 0, np.nan, own)
            matrix[:, position] = translate_codes(matrix[:, position], renumbered)
        coded = (
            ByteBins.of(matrix, schema, like.bytes if like else None, fit.n_jobs)
            if fit.own_bins
            else None
        )
        datasets: dict[str, lgb.Dataset] = {}
        built: dict[str, lgb.Dataset] = {}
        for name, config in fit.parameters.items():
            if config.max_rounds == 0 or (like is not None and name not in like.datasets):
                continue
            key = repr((config.features, config.binning))
            if key not in built:
                reference = None if like is None else like.datasets[name]
                if reference is None and workers.member():
                    pooled = _marginals(matrix, schema, config)
                    reference = _dataset(_columns(pooled, config), schema, config, None)
                elif reference is None and coded:
                    each = replace(config, binning={**config.binning, "min_data_in_bin": 1})
                    reference = _dataset(
                        _columns(coded.specimen(schema), config), schema, each, None
                    )
                table = (
                    coded.for_lightgbm(config.features, matrix, fit.n_jobs)
                    if coded
                    else _columns(padded(matrix), config)
                )
                built[key] = _dataset(table, schema, config, reference)
            if can_split(built[key]):
                datasets[name] = built[key]
        raw = np.asfortranarray(matrix) if fit.update == "line_search" else None
        return cls(schema, datasets, raw, codes, counts, coded, rarest)

    def subset(self, rows: IntArray) -> Bins:
        """Some of the rows, given in ascending order, in Datasets of their own."""
        parts = {own: _some_rows(own, rows) for own in set(self.datasets.values())}
        datasets = {name: parts[own] for name, own in self.datasets.items()}
        matrix = None if self.matrix is None else np.asfortranarray(self.matrix[rows])
        coded = self.bytes.subset(rows) if self.bytes else None
        return replace(self, datasets=datasets, matrix=matrix, bytes=coded, rarest=None)

    def sample(self, name: str, rows: IntArray) -> Bins:
        """As ``subset``, with only what it takes to grow one parameter's trees.

        It has no counts, since a sample cannot tell to which child a rare value belongs.
        """
        return replace(self, datasets={name: _some_rows(self.datasets[name], rows)}, counts=None)


def _some_rows(dataset: lgb.Dataset, rows: IntArray) -> lgb.Dataset:
    # LightGBM's number of threads holds for the whole process, where others may be growing trees.
    part = dataset.subset([], {**(dataset.params or {}), "num_threads": 1})
    # Given to subset, the positions would be sorted again, as a list of Python's integers.
    part.used_indices = padded(rows).astype(np.int32)
    return part.construct()


def can_split(dataset: lgb.Dataset) -> bool:
    """LightGBM cannot start a booster on features that are all constant."""
    return any(dataset.feature_num_bin(i) > 1 for i in range(dataset.num_feature()))


def _columns(matrix: Any, config: ParameterConfig) -> Any:
    return matrix if len(config.features) == matrix.shape[1] else matrix[:, config.features]


def _dataset(
    table: Any, schema: Schema, config: ParameterConfig, like: lgb.Dataset | None
) -> lgb.Dataset:
    kinds = [schema.features[position].kind for position in config.features]
    binning = config.binning if like is None else like.get_params()
    return lgb.Dataset(
        table,
        reference=like,
        categorical_feature=[i for i, kind in enumerate(kinds) if kind == "categorical"],
        params={**binning, "num_threads": config.trees["num_threads"], "verbosity": -1},
    ).construct()


def _marginals(matrix: Array, schema: Schema, config: ParameterConfig) -> Array:
    """A table whose columns are distributed as those of all workers together, to find bins in.

    LightGBM would take each feature's bins from one worker, and lose the levels of the others.
    """
    most, n_rows = config.binning.get("bin_construct_sample_cnt", 200_000), len(matrix)
    size = min(n_rows, -(-most * n_rows // workers.allreduce_sum(n_rows)))
    sample = matrix[np.random.default_rng(0).choice(n_rows, size, replace=False)]
    columns = []
    for feature, column in zip(schema.features, sample.T, strict=True):
        values, counts = workers.pooled(column, np.ones(size), exactly=bool(feature.levels))
        columns.append(np.repeat(values, counts.astype(int)))
    return np.column_stack(columns)


def padded(values: Any) -> Any:
    """LightGBM needs a row on every worker. A stand-in has a Hessian of 0, so it does not count."""
    return values if len(values) else np.zeros((1, *values.shape[1:]), values.dtype)
