"""The term that carries a trend in time beyond the training rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cgbm_lgb._model.tables import Axis, Table
from cgbm_lgb._model.terms import Term
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array, IntArray


class Slope(NamedTuple):
    """A yearly change on the log scale, and its standard error."""

    value: float
    error: float

    @classmethod
    def of_rate(cls, rate: float, error: float) -> Slope:
        return cls(float(np.log1p(rate)), error / (1 + rate))

    def as_rate(self) -> dict[str, float]:
        growth = float(np.exp(self.value))
        return {"rate": float(np.expm1(self.value)), "standard_error": growth * self.error}


@dataclass(frozen=True, eq=False)
class Trend(Term):
    """A straight line in time, on a log link. Where a rate is selected, it bends once."""

    #: The position in the schema of the time, in years.
    feature: int
    estimate: Slope
    #: The average time of the training rows, at which the term is 0.
    centre: float
    gain: float
    #: How much later than the centre the training rows with some features were, on average. The
    #: other terms were fitted at that time, so the trend's error grows from there.
    mix: Sequence[Table] = ()
    #: The time from which another slope applies, and that slope.
    selected: tuple[float, Slope] | None = None
    #: The time at which all rows are scored, if one is stated.
    held: float | None = None

    @property
    def features(self) -> set[int]:
        return {self.feature}

    @property
    def future(self) -> Slope:
        return self.selected[1] if self.selected else self.estimate

    def at(self, times: Array) -> Array:
        bend = (self.future.value - self.estimate.value) * self._years_selected(times)
        return self.estimate.value * (times - self.centre) + bend

    def predict(self, matrix: Array) -> Array:
        return self.at(matrix[:, self.feature])

    def distances(self, matrix: Array) -> Array:
        """In years, from the time at which the training rows set each row's level."""
        others = sum(table.predict(matrix) for table in self.mix)
        return matrix[:, self.feature] - self.centre - others

    def loadings(self, matrix: Array, origin: float) -> Array:
        """How far each row moves if the slope is off by one standard error.

        The level was set on rows at the distance ``origin``, so the line turns around those.
        """
        selected = self._years_selected(matrix[:, self.feature])
        selected = selected - self._years_selected(np.array(self.centre + origin))
        bend = (self.future.error - self.estimate.error) * selected
        return self.estimate.error * (self.distances(matrix) - origin) + bend

    def shap_values(self, matrix: Array, n_jobs: int | None) -> tuple[Array, float]:
        values = np.zeros(matrix.shape[::-1])
        values[self.feature] = self.predict(matrix)
        return values, 0.0

    def importance(self, kind: str, n_features: int) -> Array:
        return (self.gain if kind == "gain" else 1.0) * (np.arange(n_features) == self.feature)

    def as_trees(self) -> Sequence[Tree]:
        """No tree is a line. At a stated time, the term is a constant."""
        if self.held is None:
            raise ValueError("A trend is no tree. State its date with hold().")
        axis = Axis(self.feature, 3, np.array([self.held]))
        values, counts = self.at(np.full(3, self.held)), np.ones(3, dtype=np.int64)
        return Table([axis], values, counts, 0.0, 0.0).as_trees()

    def recoded(self, positions: IntArray, codes: Mapping[int, IntArray]) -> Trend:
        """Without the mix, whose features the new schema may lack. That widens its error a bit."""
        return replace(self, feature=int(positions[self.feature]), mix=())

    def _years_selected(self, times: Array) -> Array | float:
        return (times - self.selected[0]).clip(0) if self.selected else 0.0
