"""A fitted frequency and severity: what they hold, and how that becomes a prediction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label, column
from cgbm_lgb._data.learn_schema import extend_feature
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Feature, Schema, translate_codes
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._model.file_format import ModelFile
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.distributions import PredictedDistribution
from cgbm_lgb.pricing._claims import counting
from cgbm_lgb.pricing._large_claims import LargeClaims


@dataclass(frozen=True, eq=False)
class FrequencySeverityModel:
    """Both models read X through one schema, so that a fault in it is found and told once."""

    frequency: CGBMRegressor
    severity: CGBMRegressor
    #: The estimator's other arguments at the time of the fit.
    arguments: Mapping[str, Any]
    large_loss_load: float
    balance_factor: float
    balance_ratio: float
    #: None if no claim was above a cap, and in a file of format 1.
    large_claims: LargeClaims | None
    #: The weighted total of the training claims, and an account of them. A file of format 1 or 2
    #: has NaN and None.
    observed_total: float
    reconciliation: pd.DataFrame | None
    date_readings: Mapping[str, str]

    @property
    def parts(self) -> dict[str, CGBMRegressor]:
        return {"frequency__": self.frequency, "severity__": self.severity}

    @property
    def roles(self) -> Roles:
        return self.frequency.model_.roles

    @property
    def fit_summary(self) -> dict[str, Any]:
        return {
            "frequency": self.frequency.fit_summary_,
            "severity": self.severity.fit_summary_,
            "cap": self.arguments["cap"],
            "large_loss_load": self.large_loss_load,
            "large_claims": self.large_claims and self.large_claims.to_entry(),
            "balance_factor": self.balance_factor,
            "dates_read_as": dict(self.date_readings),
        }

    @cached_property
    def parameters(self) -> dict[str, tuple[CGBMRegressor, str]]:
        """Under names such as ``frequency__mean``: each parameter's model, and its name there."""
        return {
            prefix + name: (part, name)
            for prefix, part in self.parts.items()
            for name in part.family_.parameters
        }

    def parameter(self, name: str) -> tuple[CGBMRegressor, str]:
        if name not in self.parameters:
            raise ValueError(f"There is no parameter {name!r}. {suggestion(name, self.parameters)}")
        return self.parameters[name]

    @cached_property
    def schema(self) -> Schema:
        """All features. The frequency has seen every policy, so it knows the most levels."""
        return all_features([part.model_.schema for part in self.parts.values()])

    def frame(self, X: Any) -> pd.DataFrame:
        return self.frequency.model_.frame(X)

    def predict(
        self, frame: pd.DataFrame, matrix: Array | None = None, per_unit: bool = False
    ) -> tuple[PredictedDistribution, PredictedDistribution]:
        """Each row's number of claims, and one claim. ``matrix`` is the frame, encoded."""
        matrix = self.schema.encode(frame) if matrix is None else matrix
        exposure = None if per_unit else self.roles.read_exposure(frame)
        of_counts, of_amounts = self.split(matrix)
        counts = self.frequency.model_.distribution(frame, exposure, matrix=of_counts)
        claim = self.severity.model_.distribution(frame, None, matrix=of_amounts)
        if self.large_claims is not None:
            claim = self.large_claims.spliced(claim, self.arguments["cap"], self.large_loss_load)
        return counts, claim

    def split(self, matrix: Array) -> tuple[Array, Array]:
        """From all features, encoded, to those of the frequency and those of the severity."""
        count = len(self.frequency.model_.schema.features)
        return matrix[:, :count], _recode(matrix, self._for_severity)

    @property
    def holdable(self) -> set[Label]:
        """The columns that ``hold`` takes."""
        return _holdable(self.frequency) | _holdable(self.severity)

    def hold(self, values: Mapping[Label, Any]) -> FrequencySeverityModel:
        for label in set(values) - self.holdable:
            self.schema.position(label)
        frequency, severity = (
            part.hold({label: value for label, value in values.items() if label in _holdable(part)})
            for part in self.parts.values()
        )
        return replace(self, frequency=frequency, severity=severity)

    def to_file(self) -> ModelFile:
        figures = self.large_loss_load, self.balance_factor, self.balance_ratio
        large = self.large_claims and self.large_claims.to_entry()
        table = self.reconciliation
        account = (
            None
            if table is None
            else {
                "observed_total": self.observed_total,
                "reconciliation": counting.to_entry(table),
                "dates": self.date_readings,
            }
        )
        models = [part.model_ for part in self.parts.values()]
        return ModelFile("FrequencySeverity", models, (self.arguments, *figures, large, account))

    @classmethod
    def from_file(cls, content: ModelFile) -> FrequencySeverityModel:
        frequency, severity = (
            CGBMRegressor.from_file(ModelFile("CGBMRegressor", [own])) for own in content.models
        )
        arguments, load, factor, ratio, entry, account = content.values
        large = None if entry is None else LargeClaims.from_entry(entry)
        model = cls(frequency, severity, arguments, load, factor, ratio, large, np.nan, None, {})
        if account is None:
            return model
        return replace(
            model,
            observed_total=float(account["observed_total"]),
            reconciliation=counting.from_entry(account["reconciliation"]),
            date_readings=dict(account["dates"]),
        )

    @cached_property
    def _for_severity(self) -> list[tuple[int, Array | None]]:
        return _recoding(self.schema, self.severity.model_.schema)


def all_features(schemas: Sequence[Schema]) -> Schema:
    """The first schema, with every feature as the first one that has it reads it."""
    features: dict[tuple[Any, ...], Feature] = {}
    for schema in schemas:
        for feature in schema.features:
            features.setdefault(_reading(feature), feature)
    return replace(schemas[0], features=tuple(features.values()))


def _reading(feature: Feature) -> tuple[Any, ...]:
    """Features that agree in this can share one encoded column."""
    return feature.label, feature.kind, feature.role, feature.has_dates


def _holdable(part: CGBMRegressor) -> set[Label]:
    return {*part.model_.schema.labels, *part.model_.roles.offsets.values()}


def one_claim(severity: CGBMRegressor, frame: pd.DataFrame) -> PredictedDistribution:
    """A claim of each policy, without a warning for the levels that have had none."""
    schema = severity.model_.schema

    def widened(own: Feature) -> Feature:
        if own.held is None and own.kind != "numeric":
            return extend_feature(own, column(frame, own.label, "a feature"))
        return replace(own, had_missing=True)

    wider = replace(schema, features=tuple(map(widened, schema.features)))
    matrix = _recode(wider.encode(frame), _recoding(wider, schema))
    return severity.model_.distribution(frame, None, matrix=matrix)


def _recoding(shared: Schema, schema: Schema) -> list[tuple[int, Array | None]]:
    """For each feature of a schema: its shared column, and its own codes where they differ."""
    positions = {_reading(feature): k for k, feature in enumerate(shared.features)}
    recoding = []
    for own in schema.features:
        position, codes = positions[_reading(own)], None
        if (levels := shared.features[position].levels) != own.levels:
            found = pd.Index(own.levels).get_indexer(levels)
            codes = np.where(found < 0, np.nan, found)
        recoding.append((position, codes))
    return recoding


def _recode(matrix: Array, recoding: list[tuple[int, Array | None]]) -> Array:
    """A level that has had no claim is scored as missing."""
    result = np.empty((len(matrix), len(recoding)), order="F")
    for (position, codes), out in zip(recoding, result.T, strict=True):
        shared = matrix[:, position]
        out[:] = shared if codes is None else translate_codes(shared, codes)
    return result
