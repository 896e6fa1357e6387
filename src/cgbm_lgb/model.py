"""A fitted model: what it holds, and how that becomes a prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from cgbm_lgb import booster, catalogue, frames
from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions import Family, PredictedDistribution
from cgbm_lgb.messages import suggestion
from cgbm_lgb.observations import Roles
from cgbm_lgb.schema import Schema
from cgbm_lgb.scoring import Forest
from cgbm_lgb.trees import Tree


@dataclass(frozen=True, eq=False)
class Model:
    """On its link scale, each parameter is its intercept, plus its offset, plus its trees."""

    family: Family
    schema: Schema
    roles: Roles
    #: The intercepts on which the trees were grown, and those after the balance step.
    start: Mapping[str, float]
    intercepts: Mapping[str, float]
    trees: Mapping[str, Sequence[Tree]]
    history: pd.DataFrame
    balance_ratio: float
    n_rows: int

    def frame(self, X: Any) -> pd.DataFrame:
        return frames.align(frames.as_frame(X), self.schema.columns)

    def tree_sums(
        self, frame: pd.DataFrame, n_trees: Mapping[str, int] | None, n_jobs: int | None
    ) -> Array:
        """The sum of each parameter's trees, with shape (parameters, rows)."""
        counts = None if n_trees is None else self._stage(n_trees)
        return self._forest.score(self.schema.encode(frame), counts, n_jobs)

    def parameters(
        self, frame: pd.DataFrame, n_trees: Mapping[str, int] | None, n_jobs: int | None
    ) -> Array:
        """The parameters per unit of exposure, with shape (parameters, rows)."""
        offsets = self.roles.read_offsets(frame)
        intercepts = self.intercepts if n_trees is None else self.start
        values = self.tree_sums(frame, n_trees, n_jobs)
        for (name, link), eta in zip(self.family.links.items(), values, strict=True):
            eta += intercepts[name] + offsets.get(name, 0.0)
            link.inverse(eta, out=eta)
        return values

    def distribution(
        self, frame: pd.DataFrame, n_trees: Mapping[str, int] | None, n_jobs: int | None
    ) -> PredictedDistribution:
        exposure = self.roles.read_exposure(frame)
        values = zip(self.family.parameters, self.parameters(frame, n_trees, n_jobs), strict=True)
        return self.family.distribution(exposure=exposure, **dict(values))

    @cached_property
    def names(self) -> pd.Index:
        """The parameters' names. Making an Index takes longer than scoring a row."""
        return pd.Index(self.family.parameters)

    @cached_property
    def boosters(self) -> dict[str, list[booster.Booster]]:
        return {name: [booster.to_booster(t, self.schema)] for name, t in self.trees.items()}

    @cached_property
    def _forest(self) -> Forest:
        return Forest([self.trees[name] for name in self.family.parameters])

    def _stage(self, n_trees: Mapping[str, int]) -> list[int]:
        if not isinstance(n_trees, Mapping):
            raise TypeError(f"n_trees must be a dict from parameter to count, not {n_trees!r}.")
        for name, count in n_trees.items():
            if name not in self.trees:
                raise ValueError(f"There is no parameter {name!r}. {suggestion(name, self.trees)}")
            catalogue.whole(0, len(self.trees[name])).check(f"n_trees for {name!r}", count)
        return [n_trees.get(name, len(self.trees[name])) for name in self.family.parameters]
