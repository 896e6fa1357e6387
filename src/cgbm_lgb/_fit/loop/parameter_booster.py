"""LightGBM's Datasets and Boosters. ``tests/test_booster.py`` pins what this relies on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import lightgbm as lgb
import numpy as np

from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit.settings import ParameterConfig
from cgbm_lgb._model import lightgbm_format
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray

Booster = lgb.Booster
Error = lgb.basic.LightGBMError
#: Each row's gradient and curvature.
Direction = tuple[Float32Array, Float32Array]
#: Whether each round so far grew a tree, and those trees.
Past = tuple[Sequence[bool], Sequence[Tree]]


@dataclass(frozen=True)
class Bins:
    """Some rows' features, binned. Parameters with the same features and binning share them."""

    schema: Schema
    datasets: Mapping[str, lgb.Dataset]
    #: The raw features, which take eight times the memory, if a plan needs them.
    matrix: Array | None = None
    #: By feature, LightGBM's code for each level, where that is not the schema's.
    codes: Mapping[int, IntArray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        matrix: Array,
        schema: Schema,
        plans: Mapping[str, ParameterConfig],
        like: Bins | None = None,
    ) -> Bins:
        datasets: dict[str, lgb.Dataset] = {}
        built: dict[str, lgb.Dataset] = {}
        for name, plan in plans.items():
            if plan.rounds == 0 or (like is not None and name not in like.datasets):
                continue
            key = repr((plan.features, plan.binning))
            if key not in built:
                reference = None if like is None else like.datasets[name]
                if reference is None and workers.member():
                    reference = _dataset(_marginals(matrix, schema, plan), schema, plan, None)
                built[key] = _dataset(_padded(matrix), schema, plan, reference)
            if can_split(built[key]):
                datasets[name] = built[key]
        needs_matrix = any(plan.sets_leaves for plan in plans.values())
        return cls(schema, datasets, np.asfortranarray(matrix) if needs_matrix else None)

    def subset(self, rows: IntArray) -> Bins:
        """Some of the rows, given in ascending order, in Datasets of their own."""
        parts = {own: own.subset([]) for own in set(self.datasets.values())}
        for part in parts.values():
            # Given to subset, the positions would be sorted again, as a list of Python's integers.
            part.used_indices = _padded(rows).astype(np.int32)
            part.construct()
        datasets = {name: parts[own] for name, own in self.datasets.items()}
        matrix = None if self.matrix is None else np.asfortranarray(self.matrix[rows])
        return replace(self, datasets=datasets, matrix=matrix)


def can_split(dataset: lgb.Dataset) -> bool:
    """LightGBM cannot start a booster on features that are all constant."""
    return any(dataset.feature_num_bin(i) > 1 for i in range(dataset.num_feature()))


def _dataset(
    matrix: Array, schema: Schema, plan: ParameterConfig, like: lgb.Dataset | None
) -> lgb.Dataset:
    kinds = [schema.features[position].kind for position in plan.features]
    binning = plan.binning if like is None else like.get_params()
    return lgb.Dataset(
        matrix if len(kinds) == matrix.shape[1] else matrix[:, plan.features],
        reference=like,
        categorical_feature=[i for i, kind in enumerate(kinds) if kind == "categorical"],
        params={**binning, "num_threads": plan.trees["num_threads"], "verbosity": -1},
    ).construct()


def _marginals(matrix: Array, schema: Schema, plan: ParameterConfig) -> Array:
    """A table whose columns are distributed as those of all workers together, to find bins in.

    LightGBM would take each feature's bins from one worker, and lose the levels of the others.
    """
    most, n_rows = plan.binning.get("bin_construct_sample_cnt", 200_000), len(matrix)
    size = min(n_rows, -(-most * n_rows // workers.allreduce_sum(n_rows)))
    sample = matrix[np.random.default_rng(0).choice(n_rows, size, replace=False)]
    columns = []
    for feature, column in zip(schema.features, sample.T, strict=True):
        values, counts = workers.pooled(column, np.ones(size), exactly=bool(feature.levels))
        columns.append(np.repeat(values, counts.astype(int)))
    return np.column_stack(columns)


def _padded(values: Any) -> Any:
    """LightGBM needs a row on every worker. A stand-in has no curvature, and so no say."""
    return values if len(values) else np.zeros((1, *values.shape[1:]), values.dtype)


@contextmanager
def network(machines: Sequence[str], port: int) -> Iterator[None]:
    """Connect this thread to the other workers, for all the boosters that it makes."""
    quiet = {"verbosity": -1, "feature_pre_filter": False, "num_threads": 1}
    owner = lgb.Booster(quiet, lgb.Dataset(np.arange(10.0).reshape(-1, 1), params=quiet))
    owner.set_network(list(machines), port, num_machines=len(machines))
    try:
        yield
    finally:
        owner.free_network()


class _Live(lgb.Booster):
    """A booster in training. Callbacks get to see it, and must not take it for the model."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "A Booster in training lacks the intercept, and knows no names or levels. "
            "Predict with the result of train, or export that with to_lightgbm."
        )

    predict = save_model = model_to_string = dump_model = _refuse

    def text(self, first_tree: int = 0) -> str:
        return lgb.Booster.model_to_string(self, start_iteration=first_tree)


class ParameterBooster:
    """One parameter's live booster, which grows one tree at a time.

    ``parts`` are the training rows and then any validation rows, each with the scores that it
    starts from. Make all learners on some bins before any of them grows a tree: changing a
    Dataset during training hands its boosters uninitialised memory. ``focus`` has a factor on
    the gain of each feature in the schema.
    """

    def __init__(
        self,
        name: str,
        plan: ParameterConfig,
        parts: Sequence[tuple[Bins, Array]],
        past: Past = ((), ()),
        focus: Array | None = None,
    ) -> None:
        share, n_rows = plan.trees.get("bagging_fraction", 1), len(parts[0][1])
        if plan.trees.get("bagging_freq") and share * n_rows < 1:
            raise ValueError(f"subsample={share} draws less than one of {n_rows:,} rows.")
        self._features = np.array(plan.features)
        self._bins = parts[0][0]
        # A booster copies init_score, so the next parameter can put its own on the same Dataset.
        train, *validation = (b.datasets[name].set_init_score(_padded(at)) for b, at in parts)
        self._sizes = [len(at) for _, at in parts]
        settings = {"objective": "none", "metric": "none", **plan.trees, "verbosity": -1}
        self._focus = focus
        if focus is not None:
            given = settings.get("feature_contri", 1.0)
            settings["feature_contri"] = (focus[self._features] * given).tolist()
        if member := workers.member():
            settings |= {"tree_learner": "data", "num_machines": member.n_workers}
        self.booster = _Live(settings, train)
        for dataset in validation:
            self.booster.add_valid(dataset, "validation")
        self._grew, self._earlier = list(past[0]), list(past[1])
        self._own_leaves: dict[int, Array] = {}

    def grow(self, direction: Direction | None) -> bool:
        """Run one round, and tell whether it found a split. If not, a later round still may.

        Without a direction, LightGBM takes that of the objective in the plan.
        """
        objective: Any = direction and (lambda *_: map(_padded, direction))
        self._grew.append(not self.booster.update(fobj=objective))
        return self._grew[-1]

    def set_threshold(self, size: float) -> None:
        """Shrink each leaf's sum of gradients by this much."""
        self.booster.reset_parameter({"lambda_l1": size})

    def rewind(self, rounds: int) -> None:
        """Take back the later rounds. A rollback for one without a tree would remove another's."""
        if self._own_leaves:
            raise ValueError("With update='line_search', a callback cannot go back in rounds.")
        for _ in range(sum(self._grew[rounds:])):
            self.booster.rollback_one_iter()
        del self._grew[rounds:]

    def scores(self) -> list[Array]:
        """The start plus all trees, for each part. The next round overwrites these arrays.

        LightGBM's own objectives give them on the natural scale.
        """
        scores = []

        def keep(values: Any, _: lgb.Dataset) -> list[tuple[str, float, bool]]:
            scores.append(values)
            return []

        self.booster.eval_train(keep)
        self.booster.eval_valid(keep)
        return [own[:size] for own, size in zip(scores, self._sizes, strict=True)]

    def newest_tree(self) -> Tree:
        text = self.booster.text(self.booster.num_trees() - 1)
        return self._in_schema(lightgbm_format.parse_trees(text)[0])

    def set_newest_leaves(self, values: Array) -> None:
        """Replace that tree's leaves. LightGBM would not update ``scores``, so it is not told."""
        self._own_leaves[sum(self._grew) - 1] = values

    def trees(self, rounds: int) -> list[Tree]:
        """The trees of the first rounds."""
        count = sum(self._grew[:rounds])
        grown = lightgbm_format.parse_trees(self.booster.text())
        own = grown[: max(count - len(self._earlier), 0)]
        trees = [*self._earlier[:count], *map(self._in_schema, own)]
        for number in filter(count.__gt__, self._own_leaves):
            trees[number] = replace(trees[number], leaf_value=self._own_leaves[number])
        return trees

    def past(self, rounds: int | None = None) -> Past:
        """The first rounds, or all of them, for another learner to go on from."""
        grew = self._grew[:rounds]
        return grew, self.trees(len(grew))

    def _in_schema(self, tree: Tree) -> Tree:
        recoded = tree.recoded(self._features, self._bins.codes)
        if self._focus is not None:
            # Importance is about the gain itself.
            gain = recoded.split_gain / self._focus[recoded.split_feature]
            recoded = replace(recoded, split_gain=gain)
        return recoded.with_missing_to_larger_child(self._bins.schema.features)


def from_text(text: str) -> Booster:
    return lgb.Booster(model_str=text)


def text_of(model: object) -> str:
    """The text of a Booster, or of a fitted LightGBM estimator, up to its best iteration."""
    if isinstance(model, lgb.LGBMModel):
        model = model.booster_
    if not isinstance(model, lgb.Booster):
        raise TypeError(
            "init_model must be a LightGBM Booster or estimator, a fitted CGBMRegressor, or the "
            f"path of a file with either, not {type(model).__name__}. Give a GLM as an offset."
        )
    return model.model_to_string()
