"""A fitted frequency and severity for each of several perils."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._utils import status
from cgbm_lgb._utils.messages import Said, collected, listing, warn
from cgbm_lgb.pricing._frequency_severity import FrequencySeverity
from cgbm_lgb.pricing._model import FrequencySeverityModel, all_features

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class PerilsModel:
    perils: Mapping[Label, FrequencySeverity]
    #: The estimator's other arguments at the time of the fit.
    arguments: Mapping[str, Any]
    #: The position of the peril with the most exposure, which stands for that of the policy.
    widest: int

    @property
    def models(self) -> dict[Label, FrequencySeverityModel]:
        return {name: own.model_ for name, own in self.perils.items()}

    @cached_property
    def schema(self) -> Schema:
        # The frequencies come first, since they have seen every policy.
        models = self.models.values()
        parts = [own.frequency for own in models] + [own.severity for own in models]
        return all_features([part.model_.schema for part in parts])

    @cached_property
    def roles(self) -> Roles:
        """With only the offsets that all perils have."""
        each = [own.roles for own in self.models.values()]
        offsets = {
            name: label
            for name, label in each[self.widest].offsets.items()
            if all(own.offsets.get(name) == label for own in each)
        }
        return replace(each[self.widest], offsets=offsets)

    @property
    def balance_ratio(self) -> float:
        models = self.models.values()
        expected = sum(own.observed_total / (own.balance_ratio or 1e-300) for own in models)
        return sum(own.observed_total for own in models) / expected

    @property
    def fit_summary(self) -> dict[Any, Any]:
        return {name: own.fit_summary for name, own in self.models.items()}

    def frame(self, X: Any) -> pd.DataFrame:
        return self.schema.align(frames.as_frame(X))

    def hold(self, values: Mapping[Label, Any]) -> PerilsModel:
        for label in set(values).difference(*(own.holdable for own in self.models.values())):
            self.schema.position(label)

        def held(_: Label, own: FrequencySeverity) -> FrequencySeverity:
            return own.hold({k: v for k, v in values.items() if k in own.model_.holdable})

        return replace(self, perils=for_each(self.perils, held))


def for_each(
    perils: Mapping[Label, FrequencySeverity], call: Callable[[Label, FrequencySeverity], Result]
) -> dict[Label, Result]:
    """An error names its peril. A warning is given once, with its perils unless all have it."""
    results: dict[Label, Result] = {}
    said: dict[Said, list[Label]] = {}
    for name, own in perils.items():
        with collected() as told, frames.located(f"the peril {name!r}"), status.step(str(name)):
            results[name] = call(name, own)
        for warning in dict.fromkeys(told):
            said.setdefault(warning, []).append(name)
    for (message, category), names in said.items():
        warn(message if len(names) == len(perils) else f"For {listing(names)}: {message}", category)
    return results
