"""Growing a large table's trees with less work: splits from a sample of the rows, leaves from all.

Which split is best shows in a good sample, and a slightly worse one costs little, since later trees
make up for it. Noise in the leaves would stay in the model, so all rows set those.

While all rows are busy with one tree, another thread finds the splits of the next. Those splits
allow for the parameter's own last tree, but not for the other parameters' trees since.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from cgbm_lgb._fit.bins import Bins
from cgbm_lgb._fit.config import FitConfig, ParameterConfig
from cgbm_lgb._fit.loop import leaves
from cgbm_lgb._fit.loop.parameter_booster import Derivatives, GrownTrees, ParameterBooster
from cgbm_lgb._fit.loop.row_sample import RowSample, Step
from cgbm_lgb._fit.loop.updates import gradient_size
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.threads import Job

#: A sample has this share of the rows, and at least this many.
SHARE, LEAST_ROWS = 0.2, 75_000
#: Samples pay on a table of this many rows. A default fit needs the second number: it trains on
#: folds, spends less of its time on trees, and takes more rounds with samples.
LARGE, LARGE_BY_DEFAULT = 300_000, 1_000_000
#: A sample serves for this many trees. By then, other rows have the large gradients.
_LIFETIME = 34
#: Of the gains that a feature has claimed and earned, this share is remembered at the next tree.
_MEMORY = 0.9
#: Both start with this gain, as a chi-squared statistic, so that one poor split is forgiven.
_BENEFIT_OF_DOUBT = 10.0
#: The settings that count the rows in LightGBM's table, with its defaults.
_COUNTED_IN_ROWS = {"min_data_in_leaf": 20, "min_data_per_group": 100, "cat_smooth": 10}


def with_own_bins(config: FitConfig, n_rows: int) -> FitConfig:
    """Ask for the bins that samples need, if the table is large and all settings allow them."""
    sampled = [
        own.allows_sample and n_rows >= (LARGE_BY_DEFAULT if own.automatic else LARGE)
        for own in config.parameters.values()
        if own.max_rounds
    ]
    return replace(config, own_bins=any(sampled) and all(sampled))


def with_sample(config: ParameterConfig, bins: Bins, n_rows: int) -> ParameterConfig:
    """With the size of its samples, if it gets any. Their trees grow in the background."""
    if bins.bytes is None:
        return config
    size = min(max(round(SHARE * n_rows), LEAST_ROWS), n_rows)
    return replace(config, sample_size=size, trees={**config.trees, "num_threads": 1})


class _Splits(NamedTuple):
    """A tree from a sample, and where ``leaves.place_rows`` puts all training rows in it."""

    tree: Tree
    places: IntArray
    order: list[int]


class SampledBooster:
    """As ``ParameterBooster``, with leaves from all rows for the splits of a ``_SplitFinder``."""

    def __init__(
        self,
        name: str,
        config: ParameterConfig,
        splits: Sequence[tuple[Bins, Array]],
        earlier: GrownTrees = ((), ()),
        feature_weights: Array | None = None,
    ) -> None:
        self._config, self._bins = config, splits[0][0]
        self._tables = [bins.bytes for bins, _ in splits if bins.bytes is not None]
        self._scores = [scores.copy() for _, scores in splits]
        self._grew, self._trees = list(earlier[0]), list(earlier[1])
        self._finder = _SplitFinder(name, config, self._bins, feature_weights)
        self._next: Job[_Splits | None] | None = None

    def grow(self, derivatives: Derivatives | None) -> bool:
        """Run one round, and tell whether it found a split."""
        assert derivatives is not None
        found = self._next.result() if self._next else self._finder.next_tree(derivatives, None)
        step = self._add(found, derivatives) if found else None
        self._grew.append(found is not None)
        self._next = Job(partial(self._finder.next_tree, derivatives, step))
        return self._grew[-1]

    def scores(self) -> list[Array]:
        return self._scores

    def trees(self, rounds: int) -> list[Tree]:
        return self._trees[: sum(self._grew[:rounds])]

    def grown(self) -> GrownTrees:
        return [*self._grew], [*self._trees]

    def _add(self, found: _Splits, derivatives: Derivatives) -> Step:
        """Fill a tree's leaves from all training rows, and add it to all scores."""
        from cgbm_lgb._fit.loop import leaf_kernels

        proposed, places, order = found
        sums = leaf_kernels.sum_by_group(places, len(order), *derivatives)
        tree = leaves.with_sums(proposed, sums[np.argsort(order)], self._config)
        step = Step(places, sums, tree.leaf_value[order])
        leaf_kernels.add_steps(places, step.values, self._scores[0])
        # Only now is it known which child has more of all rows.
        tree = tree.with_missing_to_larger_child(self._bins.schema.features, self._finder.rare)
        self._trees.append(tree)
        for table, scores in zip(self._tables[1:], self._scores[1:], strict=True):
            places, order = leaves.place_rows(tree, table)
            leaf_kernels.add_steps(places, tree.leaf_value[order], scores)
        self._finder.compare_gains(proposed, tree)
        return step


class _SplitFinder:
    """Draws the samples, and has a ``ParameterBooster`` for each.

    The waiting job refers to this and not to its booster. Such a cycle would keep the booster's
    arrays in memory until Python's next full garbage collection, which can be many fits away.
    """

    def __init__(
        self, name: str, config: ParameterConfig, bins: Bins, feature_weights: Array | None
    ) -> None:
        assert bins.bytes is not None
        self._name, self._config, self._bins, self._table = name, config, bins, bins.bytes
        self._feature_weights = feature_weights
        self._random = np.random.default_rng(config.trees["seed"])
        #: By feature, the gain of its recent splits in the sample, and on all rows.
        self._claimed, self._earned = np.zeros((2, len(bins.schema.features)))
        self._age = 0

    def next_tree(self, derivatives: Derivatives, step: Step | None) -> _Splits | None:
        """The next tree, from the derivatives before the last one and the step that it took."""
        if self._age % _LIFETIME == 0:
            self._draw(derivatives)
        if self._age % _LIFETIME % 2 == 0:
            # A sample overrates the features that offer the most splits, such as large factors.
            trust = (self._earned + _BENEFIT_OF_DOUBT) / (self._claimed + _BENEFIT_OF_DOUBT)
            self._booster.reweight(trust.clip(0.05, 1))
        self._age += 1
        if not self._booster.grow(self._sample.derivatives(derivatives, step)):
            return None
        tree = self._booster.newest_tree()
        return _Splits(tree, *leaves.place_rows(tree, self._table))

    def compare_gains(self, proposed: Tree, tree: Tree) -> None:
        """Take note of a tree as the sample proposed it, and as all rows filled it."""
        for gains, own in ((self._claimed, proposed), (self._earned, tree)):
            gains *= _MEMORY
            gains += np.bincount(own.split_feature, own.split_gain / self._noise, len(gains))

    def _draw(self, derivatives: Derivatives) -> None:
        config, n_rows = self._config, len(derivatives[0])
        assert config.sample_size is not None
        used = [k for k in config.features if config.allows([k])]
        self._sample = RowSample(self._table, used, derivatives, config.sample_size, self._random)
        self._noise = max(gradient_size(derivatives[0]) ** 2, 1e-100)
        rows, trees = self._sample.rows, dict(config.trees)
        for setting, default in _COUNTED_IN_ROWS.items():
            share = trees.get(setting, default) * len(rows) / n_rows
            trees[setting] = ceil(share) if setting.startswith("min_data") else share
        self._booster = ParameterBooster(
            self._name,
            replace(config, trees=trees).reseeded(10_007 * self._age),
            [(self._bins.sample(self._name, rows), np.zeros(len(rows)))],
            feature_weights=self._feature_weights,
        )
        #: By feature, the codes that are too rare for a leaf among all rows.
        self.rare = self._booster.rare_values(self._bins.counts, config)
