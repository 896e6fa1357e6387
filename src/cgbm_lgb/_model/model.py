"""A fitted model: what it holds, and how that becomes a prediction."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import WEIGHT_IS, Roles
from cgbm_lgb._data.schema import Feature, Schema
from cgbm_lgb._model.tables import Table
from cgbm_lgb._model.terms import Terms
from cgbm_lgb._model.trend import Trend
from cgbm_lgb._model.uncertainty import Uncertainty
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion, warn
from cgbm_lgb.distributions import Family, PredictedDistribution

#: How many rounds of the boosted trees to use, by parameter. None is the finished model.
TreeCounts = Mapping[str, int] | None
#: A round, a parameter, and its tree's change in the mean training and validation loss.
LossChange = tuple[int, str, float, float]

_HISTORY = {"round": "int64", "parameter": "str", "train": "float64", "validation": "float64"}


def history_table(changes: Iterable[LossChange]) -> pd.DataFrame:
    return pd.DataFrame(list(changes), columns=list(_HISTORY)).astype(_HISTORY)


@dataclass(frozen=True, eq=False)
class Model:
    """On its link scale, each parameter is its intercept, plus its offset, plus its terms."""

    family: Family
    schema: Schema
    roles: Roles
    terms: Terms
    #: The intercepts on which the trees were grown, and those after the calibration. One that
    #: depends on what the weights of a Dataset meant is NaN.
    initial_intercepts: Mapping[str, float]
    intercepts: Mapping[str, float]
    history: pd.DataFrame
    balance_ratio: float
    n_rows: int
    #: Every automatic choice of the fit, by name, as plain JSON values.
    fit_summary: Mapping[str, Any]
    #: The estimator's arguments at the time of the fit, as they come back from a file.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    #: Threads for scoring.
    n_jobs: int | None = None
    uncertainty: Uncertainty = field(default_factory=Uncertainty)

    def frame(self, X: Any) -> pd.DataFrame:
        """Any table as a frame with the labels that the training table had."""
        return self.schema.align(frames.as_frame(X))

    def parameter(self, name: str | None) -> str:
        """A parameter's name, checked. None is the first."""
        names = self.family.parameters
        if name is not None and name not in names:
            raise ValueError(f"There is no parameter {name!r}. {suggestion(name, names)}")
        return name or names[0]

    def intercept(self, name: str, n_trees: TreeCounts = None) -> float:
        if isnan(value := (self.intercepts if n_trees is None else self.initial_intercepts)[name]):
            raise ValueError(f"This result needs {name!r}, which is unknown. {WEIGHT_IS}")
        return value

    def link_scale(
        self,
        matrix: Array,
        offsets: Mapping[str, Array],
        names: Sequence[str],
        n_trees: TreeCounts = None,
        unused: Collection[str] = (),
    ) -> Array:
        """Some parameters on their link scales, with shape (parameters, rows).

        The terms of the ``unused`` ones are left out, to save their time.
        """
        counts = self._tree_counts(n_trees)
        scored = {name: counts[name] for name in names if name not in unused}
        values = self.terms.predict(matrix, self.n_jobs, scored)
        if len(names) < len(counts):
            values = values[[self.family.parameters.index(name) for name in names]]
        for name, eta in zip(names, values, strict=True):
            eta += self.intercept(name, n_trees) + offsets.get(name, 0.0)
        return values

    def parameters(
        self,
        frame: pd.DataFrame,
        n_trees: TreeCounts = None,
        matrix: Array | None = None,
        unused: Collection[str] = (),
    ) -> Array:
        """The parameters per unit of exposure, with shape (parameters, rows).

        ``matrix`` has the frame's features, if the caller has encoded them already.
        """
        offsets = self.roles.read_offsets(frame)
        matrix = self.schema.view(frame) if matrix is None else matrix
        values = self.link_scale(matrix, offsets, self.family.parameters, n_trees, unused)
        for link, eta in zip(self.family.links.values(), values, strict=True):
            link.inverse(eta, out=eta)
        return values

    def distribution(
        self,
        frame: pd.DataFrame,
        exposure: Array | None,
        n_trees: TreeCounts = None,
        matrix: Array | None = None,
        unused: Collection[str] = (),
    ) -> PredictedDistribution:
        values = self.parameters(frame, n_trees, matrix, unused)
        values.flags.writeable = False  # So the distribution needs no copy.
        named = dict(zip(self.family.parameters, values, strict=True))
        return self.family.distribution(exposure=exposure, **named)

    def means(self, frame: pd.DataFrame, n_trees: TreeCounts = None) -> Array:
        """Each row's expected response. Where that is a parameter, the others are not scored."""
        family = self.family
        alone = family.balances and "mean" in family.parameters and not family.response_shape
        unused = set(family.parameters) - {"mean"} if alone else ()
        exposure = self.roles.read_exposure(frame)
        return self.distribution(frame, exposure, n_trees, unused=unused).mean()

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
                (code,) = features[position].encode_values([value]).tolist()
                _warn_if_beyond_training(features[position], code)
                features[position] = replace(features[position], held=code)
        offsets = {name: own for name, own in self.roles.offsets.items() if name not in shifts}

        def shifted(intercepts: Mapping[str, float]) -> dict[str, float]:
            return {name: at + shifts.get(name, 0.0) for name, at in intercepts.items()}

        trend = self.trend
        return replace(
            self.with_trend(replace(trend, held=features[trend.feature].held)) if trend else self,
            schema=replace(self.schema, features=tuple(features)),
            roles=replace(self.roles, offsets=offsets),
            initial_intercepts=shifted(self.initial_intercepts),
            intercepts=shifted(self.intercepts),
        )

    @property
    def trend(self) -> Trend | None:
        terms = self.terms.by_parameter[self.family.parameters[0]]
        return next((term for term in terms if isinstance(term, Trend)), None)

    @property
    def controls(self) -> dict[int, Table]:
        """By position in the schema. That of a trend's column has the departures from the line."""
        return {
            term.axes[0].feature: term
            for term in self.terms.by_parameter[self.family.parameters[0]]
            if isinstance(term, Table) and self.schema.features[term.axes[0].feature].role
        }

    def with_trend(self, trend: Trend) -> Model:
        """With another in place of its trend."""
        terms = {
            name: [trend if isinstance(term, Trend) else term for term in own]
            for name, own in self.terms.by_parameter.items()
        }
        return replace(self, terms=Terms(terms))

    def importance(self, kind: str) -> pd.DataFrame:
        checks.one_of("gain", "split").check("The kind of importance", kind)
        width = len(self.schema.features)
        totals = [
            np.sum([term.importance(kind, width) for term in terms], axis=0)
            for terms in self.terms.by_parameter.values()
        ]
        table = pd.DataFrame(np.transpose(totals), self.schema.labels, self.names.view())
        return table if kind == "gain" else table.astype(int)

    @property
    def fixed_parameters(self) -> set[str]:
        """The parameters that the fit was told to hold at a value."""
        own = self.arguments.get("per_parameter") or {}
        return {name for name, settings in own.items() if settings.get("fixed") is not None}

    @cached_property
    def names(self) -> pd.Index:
        """The parameters' names. Making an Index takes longer than scoring a row."""
        return pd.Index(self.family.parameters)

    def _tree_counts(self, n_trees: TreeCounts) -> dict[str, int]:
        counts = {name: len(trees) for name, trees in self.terms.trees.items()}
        if n_trees is not None and not isinstance(n_trees, Mapping):
            raise TypeError(f"n_trees must be a dict from parameter to count, not {n_trees!r}.")
        for name, count in (n_trees or {}).items():
            boosted = self.terms.boosted[self.parameter(name)]
            checks.whole(0, len(boosted.round_ends)).check(f"n_trees for {name!r}", count)
            counts[name] -= len(boosted.trees) - [0, *boosted.round_ends][count]
        return counts


def _warn_if_beyond_training(feature: Feature, value: float) -> None:
    if feature.span is None or feature.role == "trend":
        return
    low, high = feature.span
    if value < low or value > high:
        warn(
            f"{feature.label!r} ran from {low:.10g} to {high:.10g} in training, and the model does "
            f"not extrapolate. So {value:.10g} is priced as {np.clip(value, low, high):.10g}. "
            "To carry a trend forward, fit with trend=."
        )
