"""A fitted model: what it holds, and how that becomes a prediction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import WEIGHT_IS, Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._model.scoring import Forest
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.distributions import Family, PredictedDistribution

#: How many of the last fit's trees to use, by parameter. None is the finished model.
Stage = Mapping[str, int] | None


@dataclass(frozen=True, eq=False)
class Model:
    """On its link scale, each parameter is its intercept, plus its offset, plus its trees."""

    family: Family
    schema: Schema
    roles: Roles
    #: The intercepts on which the trees were grown, and those after the balance step. One that
    #: hinges on what the weights of a Dataset were is NaN.
    start: Mapping[str, float]
    intercepts: Mapping[str, float]
    #: The trees of a starting model, fit by fit, and those of this fit.
    earlier: Mapping[str, Sequence[Sequence[Tree]]]
    trees: Mapping[str, Sequence[Tree]]
    history: pd.DataFrame
    balance_ratio: float
    n_rows: int

    def frame(self, X: Any) -> pd.DataFrame:
        return self.schema.align(frames.as_frame(X))

    def parameter(self, name: str | None) -> str:
        """A parameter's name, checked. None is the first."""
        if name is None:
            return self.family.parameters[0]
        if name not in self.trees:
            raise ValueError(f"There is no parameter {name!r}. {suggestion(name, self.trees)}")
        return name

    def intercept(self, name: str, stage: Stage = None) -> float:
        if isnan(value := (self.intercepts if stage is None else self.start)[name]):
            raise ValueError(f"This result needs {name!r}, which is unknown. {WEIGHT_IS}")
        return value

    def link_scale(
        self,
        matrix: Array,
        offsets: Mapping[str, Array],
        names: Sequence[str],
        stage: Stage,
        n_jobs: int | None,
    ) -> Array:
        """Some parameters on their link scales, with shape (parameters, rows)."""
        counts = self._counts(stage)
        wanted = [counts[name] if name in names else 0 for name in counts]
        values = self._forest.score(matrix, wanted, n_jobs)
        if len(names) < len(counts):
            values = values[[self.family.parameters.index(name) for name in names]]
        for name, eta in zip(names, values, strict=True):
            eta += self.intercept(name, stage) + offsets.get(name, 0.0)
        return values

    def parameters(self, frame: pd.DataFrame, stage: Stage, n_jobs: int | None) -> Array:
        """The parameters per unit of exposure, with shape (parameters, rows)."""
        offsets, names = self.roles.read_offsets(frame), self.family.parameters
        values = self.link_scale(self.schema.view(frame), offsets, names, stage, n_jobs)
        for link, eta in zip(self.family.links.values(), values, strict=True):
            link.inverse(eta, out=eta)
        return values

    def distribution(
        self, frame: pd.DataFrame, stage: Stage, n_jobs: int | None
    ) -> PredictedDistribution:
        exposure = self.roles.read_exposure(frame)
        values = self.parameters(frame, stage, n_jobs)
        values.flags.writeable = False  # So the distribution needs no copy.
        named = dict(zip(self.family.parameters, values, strict=True))
        return self.family.distribution(exposure=exposure, **named)

    def hold(self, values: Mapping[Label, Any]) -> Model:
        """This model with some features, or offset columns, at the same value for all rows."""
        if not isinstance(values, Mapping):
            raise TypeError(f"Give a dict from column to value, not {values!r}.")
        features = list(self.schema.features)
        shifts: dict[str, float] = {}
        for label, value in values.items():
            offset_of = [name for name, own in self.roles.offsets.items() if own == label]
            if offset_of:
                checks.NUMBER.check(f"The offset {label!r}", value)
                shifts |= dict.fromkeys(offset_of, float(value))
            if label in self.schema.labels or not offset_of:
                position = self.schema.position(label)
                (code,) = features[position].exactly([value]).tolist()
                features[position] = replace(features[position], held=code)
        offsets = {name: own for name, own in self.roles.offsets.items() if name not in shifts}
        return replace(
            self,
            schema=replace(self.schema, features=tuple(features)),
            roles=replace(self.roles, offsets=offsets),
            start={name: at + shifts.get(name, 0.0) for name, at in self.start.items()},
            intercepts={name: at + shifts.get(name, 0.0) for name, at in self.intercepts.items()},
        )

    def importance(self, kind: str) -> pd.DataFrame:
        checks.one_of("gain", "split").check("The kind of importance", kind)
        totals = np.zeros((len(self.names), len(self.schema.features)))
        for total, trees in zip(totals, self.all_trees.values(), strict=True):
            for tree in trees:
                np.add.at(total, tree.split_feature, tree.split_gain if kind == "gain" else 1)
        table = pd.DataFrame(totals.T, self.schema.labels, self.names.view())
        return table if kind == "gain" else table.astype(int)

    @cached_property
    def all_trees(self) -> dict[str, list[Tree]]:
        return {name: [tree for fit in fits for tree in fit] for name, fits in self.fits.items()}

    @cached_property
    def fits(self) -> dict[str, list[Sequence[Tree]]]:
        """Each parameter's trees, by the fit that grew them."""
        return {
            name: [fit for fit in (*self.earlier.get(name, ()), trees) if fit]
            for name, trees in self.trees.items()
        }

    @cached_property
    def names(self) -> pd.Index:
        """The parameters' names. Making an Index takes longer than scoring a row."""
        return pd.Index(self.family.parameters)

    @cached_property
    def _forest(self) -> Forest:
        return Forest([self.all_trees[name] for name in self.family.parameters])

    def _counts(self, stage: Stage) -> dict[str, int]:
        counts = {name: len(self.all_trees[name]) for name in self.family.parameters}
        if stage is not None and not isinstance(stage, Mapping):
            raise TypeError(f"n_trees must be a dict from parameter to count, not {stage!r}.")
        for name, count in (stage or {}).items():
            grown = len(self.trees[self.parameter(name)])
            checks.whole(0, grown).check(f"n_trees for {name!r}", count)
            counts[name] -= grown - count
        return counts
