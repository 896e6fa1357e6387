"""What a fit does, in full: the user's settings with every default filled in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cgbm_lgb._fit.schedules import Schedule


@dataclass(frozen=True)
class ParameterConfig:
    """How one parameter is boosted."""

    #: Positions in the schema of the features that it learns from.
    features: tuple[int, ...]
    max_rounds: int
    #: Rounds without a gain before it stops, or None to run all of them.
    patience: int | None
    #: Its value on the natural scale, if it is not estimated.
    fixed: float | None
    #: LightGBM settings for its Dataset, and for its Booster.
    binning: Mapping[str, Any]
    trees: Mapping[str, Any]
    #: Whether the fit chooses the kinds of tree, and the schedule that it has chosen or is trying.
    chooses_schedule: bool = False
    schedule: Schedule = ()

    def in_phase(self, phase: int) -> ParameterConfig:
        """With the tree settings of one phase of its schedule."""
        if not self.schedule:
            return self
        own = self.schedule[phase].settings(self.trees["learning_rate"])
        return replace(self, trees={**self.trees, **own})

    def reseeded(self, shift: int) -> ParameterConfig:
        seeds = {k: (v + shift) % 2**31 for k, v in self.trees.items() if k.endswith("seed")}
        return replace(self, trees={**self.trees, **seeds}) if shift else self


@dataclass(frozen=True)
class FitConfig:
    """The settings of each parameter, and the estimator's arguments that hold for all of them."""

    parameters: Mapping[str, ParameterConfig]
    update: str
    cycle: str
    stopping: str
    balance: bool
    seed: int
    n_jobs: int | None
    verbose: int | None
    #: How the paths of this fit's checkpoints begin, if it keeps any.
    checkpoints: Path | None = None
    #: What was decided on the way from the user's settings to these, for ``fit_summary_``.
    choices: Mapping[str, Any] = field(default_factory=dict)

    @property
    def stops_early(self) -> bool:
        return any(own.patience and own.max_rounds for own in self.parameters.values())

    def with_schedules(self, schedules: Mapping[str, Schedule]) -> FitConfig:
        changed = {j: replace(self.parameters[j], schedule=own) for j, own in schedules.items()}
        return replace(self, parameters={**self.parameters, **changed})
