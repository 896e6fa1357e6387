"""What each step of a fit hands to the next. None of it changes afterwards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit.bins import Bins
from cgbm_lgb._fit.init_model import InitModel
from cgbm_lgb._fit.schedules import Schedule
from cgbm_lgb._model.model import LossChange
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions import Family


class Split(NamedTuple):
    """Rows to learn from or to validate on."""

    rows: Observations
    bins: Bins
    #: Where they stood in their table, if they have been reordered.
    order: IntArray | slice = slice(None)

    def subset(self, positions: IntArray) -> Split:
        """The rows at these positions of the table, which may repeat."""
        every = np.arange(len(self.rows))
        chosen = np.repeat(every, np.bincount(positions, minlength=len(every))[self.order])
        return Split(self.rows[chosen], self.bins.subset(chosen), every[self.order][chosen])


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
    #: What this step has chosen on its own, for ``fit_summary_``.
    choices: Mapping[str, Any] = field(default_factory=dict)

    @property
    def schema(self) -> Schema:
        return self.train.bins.schema

    @property
    def needs_refit(self) -> bool:
        return self.folds[0][0] is not self.train


@dataclass(frozen=True)
class InitialValues:
    """Where boosting starts. The result of ``initialise``."""

    #: With all its constants, such as a Tweedie power.
    family: Family
    #: Rough for the ``free`` parameters, and exact for those that are fixed or frozen.
    intercepts: Mapping[str, float]
    free: Sequence[str]


@dataclass(frozen=True)
class Boosted:
    """What the cycle has learnt on one fold, or on all rows. The result of ``boost``."""

    #: The maximum-likelihood intercepts on which the trees were grown, and the loss there.
    intercepts: Mapping[str, float]
    constant_loss: float
    #: For the training rows and then any validation rows: each parameter on its link scale.
    scores: Sequence[Mapping[str, Array]]
    #: By parameter: its trees, unless nobody will ask for them, and the phase that it ended in.
    trees: Mapping[str, Sequence[Tree]]
    phases: Mapping[str, int]


@dataclass(frozen=True)
class CVResult:
    """What the validation rows have chosen for each parameter. The result of ``select``."""

    rounds: Mapping[str, int]
    schedules: Mapping[str, Schedule]
    #: The last round of each phase but the last.
    phase_ends: Mapping[str, Sequence[int]]
    history: Mapping[str, Sequence[LossChange]]
    folds: Sequence[Boosted]
    #: What is added to the intercepts of spreads, so that they hold on new rows.
    dispersion_correction: Mapping[str, float] = field(default_factory=dict)
