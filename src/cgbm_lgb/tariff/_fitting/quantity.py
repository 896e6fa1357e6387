"""What a tariff stands for: an estimator's expected value, or one of its parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.tariff._table import RatingTable
from cgbm_lgb.tariff._tariff import Tariff


@dataclass(frozen=True, eq=False)
class Quantity:
    """All that fitting a tariff asks of an estimator, whatever its kind."""

    estimator: Any
    #: None for the expected value.
    parameter: str | None
    #: The parameters on which it depends: each one's model, and its name there.
    sources: Sequence[tuple[Model, str]]

    @classmethod
    def of(cls, estimator: Any, parameter: str | None) -> Quantity:
        if not isinstance(parameter, str | None):
            raise TypeError(
                "The first argument of tariff() names a parameter. Give the policies by keyword: "
                "tariff(X=policies)."
            )
        estimator.model_.schema.check_date_is_stated("A tariff")
        models = {prefix: part.model_ for prefix, part in estimator.parts_.items()}
        known = {
            prefix + name: (model, name)
            for prefix, model in models.items()
            for name in model.family.parameters
        }
        if parameter is None or parameter == "mean":
            moving = [(m, name) for m, name in known.values() if _direction(m, name) != 0]
            return cls(estimator, None, moving)
        if parameter not in known:
            raise ValueError(f"There is no parameter {parameter!r}. {suggestion(parameter, known)}")
        return cls(estimator, parameter, [known[parameter]])

    @property
    def name(self) -> str:
        return self.parameter or "mean"

    @property
    def is_price(self) -> bool:
        return self.parameter is None

    @property
    def exposure(self) -> Label | None:
        """The column that multiplies it. An expected number of claims has one, a size has none."""
        label = self.estimator.model_.roles.exposure
        if self.is_price:
            return label
        ((model, name),) = self.sources
        return label if name == "mean" and model.roles.exposure == label else None

    @property
    def features(self) -> list[Feature]:
        """The estimator's features, with a column that its parts read differently only once."""
        schema = self.estimator.model_.schema
        return [schema.features[schema.position(label)] for label in dict.fromkeys(schema.labels)]

    @property
    def offsets(self) -> list[Label]:
        found = (model.roles.offsets.get(name) for model, name in self.sources)
        return [label for label in dict.fromkeys(found) if label is not None]

    @property
    def covers(self) -> list[Label]:
        """The exposures of the perils that only some policies cover. A tariff rates by those."""
        found = [model.roles.exposure for model, _ in self.sources if model.family.discrete]
        others = [own for own in found if own not in (None, self.estimator.model_.roles.exposure)]
        return [own for own in dict.fromkeys(others) if own is not None and self.is_price]

    @property
    def coordinates(self) -> list[tuple[Label, Label]]:
        """The pairs of columns that were given as ``spatial``."""
        given = (model.arguments.get("spatial") for model, _ in self.sources)
        return list(dict.fromkeys((pair[0], pair[1]) for pair in given if pair))

    def per_unit(self, frame: pd.DataFrame) -> Array:
        """Its value for one unit of each row's exposure, which must be above 0."""
        if not self.is_price:
            return self.estimator.predict_params(frame)[self.parameter].to_numpy()
        exposure = self.estimator.model_.roles.read_exposure(frame)
        return (self.estimator.predict(frame).T / (1 if exposure is None else exposure)).T

    def importance(self) -> dict[Label, float]:
        """For each feature on which it depends, the largest share of a parameter's gain."""
        shares: dict[Label, float] = {}
        for model, name in self.sources:
            gains = model.importance("gain")[name]
            for label in _used(model, name):
                share = gains.loc[label] / max(gains.sum(), np.finfo(float).tiny)
                shares[label] = max(shares.get(label, 0.0), share)
        return shares | dict.fromkeys([*self.offsets, *self.covers], 1.0)

    def signs(self) -> dict[Label, int]:
        """1 or -1 for each feature with a monotone constraint that holds for it."""
        found: dict[Label, set[int]] = {}
        for model, name in self.sources:
            record: Mapping[str, Any] = model.fit_summary.get("monotone_constraints", {})
            own = record.get("parameters", {}).get(name, {})
            direction = (_direction(model, name) or 0) if self.is_price else 1
            for label in _used(model, name):
                found.setdefault(label, set()).add(own.get(str(label), 0) * direction)
        return {label: sum(signs) for label, signs in found.items() if signs in ({1}, {-1})}

    def tariff(
        self, base: float, tables: Sequence[RatingTable], offsets: Sequence[Label]
    ) -> Tariff:
        """A tariff of this quantity, which reads X as the estimator does."""
        schema = self.estimator.model_.schema
        trends = [own for own in schema.features if own.role == "trend"]
        dates = [own.time_text(own.held) for own in trends if own.held is not None]
        return Tariff(
            base,
            tables,
            exposure=self.exposure,
            offsets=offsets,
            columns=schema.columns,
            renamed=schema.renamed,
            parameter=self.name,
            as_of=", ".join(dict.fromkeys(dates)) or None,
        )


def _direction(model: Model, name: str) -> int | None:
    return 1 if name == "mean" else model.family.mean_directions()[name]


def _used(model: Model, name: str) -> list[Label]:
    positions = set().union(*(term.features for term in model.terms.by_parameter[name]))
    return [model.schema.labels[position] for position in sorted(positions)]
