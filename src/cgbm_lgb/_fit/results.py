"""What each step of a fit hands to the next. None of it changes afterwards."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.bins import Bins
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.init_model import InitModel
from cgbm_lgb._fit.structure import Pair
from cgbm_lgb._model.model import LossChange
from cgbm_lgb._model.tables import Table
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._model.trend import Trend
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions import Family


class Split(NamedTuple):
    """Rows to learn from or to validate on."""

    rows: Observations
    bins: Bins
    #: Where they stood in their table, if they have been reordered.
    order: IntArray | slice = slice(None)
    #: For each basis of the smooth terms, each row's cell. A fold's side has none of its own.
    cells: Mapping[Basis, IntArray] = {}
    #: For a fold's side: where its rows are among all training rows.
    positions: IntArray | None = None
    #: By position in the schema, the encoded columns of a trend and of any controls. A fold's
    #: side has none of its own.
    columns: Mapping[int, Array] = {}

    def repeats(self, n_rows: int) -> IntArray:
        """How often each of all training rows is in a fold's side."""
        return np.bincount([] if self.positions is None else self.positions, minlength=n_rows)

    def subset(self, positions: IntArray) -> Split:
        """The rows at these positions of the table, which may repeat."""
        every = np.arange(len(self.rows))
        chosen = np.repeat(every, np.bincount(positions, minlength=len(every))[self.order])
        return Split(
            self.rows[chosen], self.bins.subset(chosen), every[self.order][chosen], {}, chosen
        )


class Mix(NamedTuple):
    """The training rows' times, split by what their other columns say about them."""

    #: For each row, the part of its time that those do not explain.
    unexplained: Array
    #: Whether that part is too small to estimate the trend from it alone.
    is_confounded: bool
    #: The terms of that explanation which are clearly no chance, and their sum on each row.
    drifting: Sequence[Table]
    drift: Array
    #: The first parameter in the fit with smooth terms that gave the trend's first estimate.
    scores: Array


class Unshrunk(NamedTuple):
    """The trend and the controls, which are part of the first parameter."""

    trend: Trend | None
    controls: Sequence[Table]
    mix: Mix | None = None

    def sum_on(self, columns: Mapping[int, Array]) -> Array:
        parts = [self.trend.at(columns[self.trend.feature])] if self.trend else []
        for table in self.controls:
            (axis,) = table.axes
            parts.append(table.values.take(axis.cells_in(columns[axis.feature])))
        return np.sum(parts, axis=0)


@dataclass(frozen=True)
class TrainingData:
    """The rows as arrays, with their features binned. The result of ``prepare``."""

    family: Family
    roles: Roles
    init_model: InitModel
    train: Split
    #: For each fold: its training rows, the rows that choose the stopping times, and any that are
    #: only reported on. Without cross-validation, the only fold trains on all rows.
    folds: Sequence[Sequence[Split]]
    #: Whether the folds only select, and the model is boosted anew on all rows. If not, the
    #: folds' own models are averaged.
    needs_refit: bool = False
    #: What this step has chosen on its own, for ``fit_summary_``.
    choices: Mapping[str, Any] = field(default_factory=dict)
    #: Their first estimates, which are in the offsets of all rows.
    unshrunk: Unshrunk | None = None

    @property
    def schema(self) -> Schema:
        return self.train.bins.schema


class TermError(NamedTuple):
    """As in ``TermEstimate``."""

    credibility: Array
    own_variance: Array
    functions: Array | None


class JointError(NamedTuple):
    """As in ``SmoothErrors``."""

    terms: Mapping[Basis, TermError]
    root: Array


class SmoothTerms(NamedTuple):
    """The smooth and credibility terms, by parameter and basis."""

    #: From all training rows.
    tables: Mapping[str, Mapping[Basis, Table]]
    #: For each fold, the values by cell from its training rows alone.
    folds: Sequence[Mapping[str, Mapping[Basis, Array]]]
    #: Of the terms from all training rows.
    errors: Mapping[str, JointError] = {}


@dataclass(frozen=True)
class InitialValues:
    """Where boosting starts. The result of ``initialise``."""

    #: With all its constants, such as a Tweedie power.
    family: Family
    #: Rough for the ``free`` parameters, and exact for those that are fixed or frozen.
    intercepts: Mapping[str, float]
    free: Sequence[str]
    smooth: SmoothTerms = field(default_factory=lambda: SmoothTerms({}, []))
    #: The only pairs of features that may interact, unless the trees are free.
    pairs: Sequence[Pair] | None = None
    #: The features in those pairs, or else the large factors that clearly interact with another.
    interacting: Collection[int] = ()


@dataclass(frozen=True)
class CycleResult:
    """What one run of the cycle has learnt, on a fold or on all rows."""

    #: The intercepts on which the trees were grown.
    intercepts: Mapping[str, float]
    #: For the training rows and then any validation rows: each parameter on its link scale.
    scores: Sequence[Mapping[str, Array]]
    #: By parameter.
    trees: Mapping[str, Sequence[Tree]]


@dataclass(frozen=True)
class Member:
    """One kind of model, cross-validated, with what each parameter has chosen."""

    name: str
    config: FitConfig
    rounds: Mapping[str, int]
    history: Mapping[str, Sequence[LossChange]]
    folds: Sequence[CycleResult]
    #: By parameter: the LightGBM settings that its trees got in the first fold.
    tree_settings: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class CVResult:
    """What the validation rows have chosen. The result of ``select``."""

    members: Sequence[Member]
    #: By parameter, the weight of each member. They add up to 1, or to 0 for a constant.
    weights: Mapping[str, Sequence[float]]
    #: But for the first parameter: the shift of each intercept that suits the validation rows
    #: best.
    validation_shifts: Mapping[str, float] = field(default_factory=dict)

    @property
    def longest(self) -> dict[str, Member]:
        """By parameter, the member that stopped last among those with a weight."""
        return {
            name: max(
                zip(own, self.members, strict=True), key=lambda p: (p[0] > 0, p[1].rounds[name])
            )[1]
            for name, own in self.weights.items()
        }

    @property
    def rounds(self) -> dict[str, int]:
        return {j: own.rounds[j] if any(self.weights[j]) else 0 for j, own in self.longest.items()}


class FoldModels(NamedTuple):
    """One parameter in each fold's own average of the members."""

    #: With shape (folds, training rows): the scores, and the part of them that is trees.
    scores: Array
    tree_sums: Array
    #: The fold that grew each tree of the whole average.
    tree_folds: Sequence[int]


@dataclass(frozen=True)
class Boosted:
    """The weighted average of the fits, on all training rows. The result of ``boost``."""

    #: The intercepts to which the terms add, and the loss of the best constants alone.
    intercepts: Mapping[str, float]
    constant_loss: float
    #: By parameter: its scores on the training rows, and the trees of all fits, weighted.
    scores: Mapping[str, Array]
    trees: Mapping[str, Sequence[Tree]]
    #: How many of those trees there are after each round, and its smooth terms by name.
    round_ends: Mapping[str, Sequence[int]]
    tables: Mapping[str, Mapping[str, Table]]
    #: The intercepts that give ``constant_loss``.
    best_constants: Mapping[str, float]
    #: By parameter, if the models of several folds are averaged.
    fold_models: Mapping[str, FoldModels]

    def varies(self, name: str) -> bool:
        return bool(self.trees[name] or self.tables[name])
