"""What a fit does, in full: the user's settings with every default filled in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cgbm_lgb._fit.structure import Structure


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
    #: Whether it starts from smooth and credibility terms, and whether those include the curves.
    smooth: bool = False
    curves: bool = True
    #: The factors that have so many thin levels that its trees leave them alone.
    left_to_credibility: tuple[int, ...] = ()
    #: The settings of its trees that the user gave, which no default may replace.
    given: frozenset[str] = frozenset()
    #: Whether it gets the kinds of tree in ``members`` and feature weights, or the plain algorithm.
    automatic: bool = False
    #: Whether its settings let a large table's splits come from a sample of the rows, and about how
    #: many rows that has if they do.
    allows_sample: bool = False
    sample_size: int | None = None

    @property
    def monotone_signs(self) -> dict[int, int]:
        """By position in the schema: 1 if it must rise along that feature, -1 if it must fall."""
        return dict(zip(self.features, self.trees.get("monotone_constraints", []), strict=False))

    def allows(self, features: Sequence[int]) -> bool:
        """Whether one term may depend on these features of the schema."""
        if not set(features) <= set(self.features):
            return False
        own = {self.features.index(position) for position in features}
        groups = self.trees.get("interaction_constraints") or [own]
        weights = self.trees.get("feature_contri") or [1] * len(self.features)
        return any(own <= set(group) for group in groups) and all(weights[k] for k in own)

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
    #: Whether fits are averaged, and over how many folds if the user has said.
    averages: bool
    n_fits: int | None
    structure: Structure
    seed: int
    n_jobs: int | None
    verbose: int | None
    #: How the paths of this fit's checkpoints begin, if it keeps any.
    checkpoints: Path | None = None
    #: Whether we bin the features ourselves, as samples of the rows need.
    own_bins: bool = False
    #: What was decided on the way from the user's settings to these, for ``fit_summary_``.
    choices: Mapping[str, Any] = field(default_factory=dict)

    @property
    def stops_early(self) -> bool:
        return any(own.patience and own.max_rounds for own in self.parameters.values())

    @property
    def needs_bases(self) -> bool:
        """For smooth terms, or to find the pairs that interact."""
        finds_pairs = isinstance(pairs := self.structure.interactions, int) and pairs > 0
        return finds_pairs or any(own.smooth for own in self.parameters.values())

    def reseeded(self, shift: int) -> FitConfig:
        return replace(self, parameters={j: p.reseeded(shift) for j, p in self.parameters.items()})
