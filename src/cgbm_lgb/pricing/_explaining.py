"""What each feature does to a frequency times a severity."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import observations
from cgbm_lgb._data.frames import Label
from cgbm_lgb._model.explain import Shapley, default_grid, figure_of
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import LOG
from cgbm_lgb.pricing._model import Pair
from cgbm_lgb.pricing._totals import Compound


class Explaining:
    """The estimator's explanations. A parameter has a name such as ``"severity__dispersion"``."""

    @property
    def model_(self) -> Pair:
        raise NotImplementedError

    def importance(self, kind: str = "gain") -> pd.DataFrame:
        """Features by parameters: the splits' total ``"gain"``, or their count, ``"split"``."""
        labels = list(dict.fromkeys(self.model_.schema.labels))
        tables = [
            part.importance(kind).reindex(labels, fill_value=0).add_prefix(f"{role}__")
            for role, part in self.model_.parts.items()
        ]
        return pd.concat(tables, axis=1)

    def contributions(self, X: Any, parameter: str | None = None) -> pd.DataFrame:
        """SHAP values and a last column ``base``: together, the link scale less any offset.

        Without a parameter, they add up to the log of the pure premium for one unit of exposure.
        """
        frame = self.model_.frame(X)
        return _shapley(self.model_, frame, parameter).table(frame.index)

    def explain(self, X: Any, parameter: str | None = None) -> Any:
        """The contributions as a ``shap.Explanation`` with level names, for shap's own plots."""
        return _shapley(self.model_, self.model_.frame(X), parameter).for_shap()

    def ice(
        self, X: Any, feature: Label, of: str | float = "mean", grid: Iterable[Any] | None = None
    ) -> pd.DataFrame:
        """Each row's prediction for one unit of exposure, at each value of a feature.

        ``of`` is a parameter or, of the total claims, ``"mean"``, ``"variance"`` or a probability
        for that quantile. The default ``grid`` has every level, or up to 50 values from X.
        """
        frame = self.model_.frame(X)
        values, curves = _sweep(self.model_, frame, feature, of, grid)
        return pd.DataFrame(np.array(list(curves)).T, frame.index, values)

    def partial_dependence(
        self,
        X: Any,
        feature: Label,
        of: str | float = "mean",
        grid: Iterable[Any] | None = None,
        sample_weight: Any = None,
    ) -> pd.Series:
        """The average of ``ice`` over the rows. The weight can be their exposure."""
        frame = self.model_.frame(X)
        weight = observations.read_sample_weight(frame, sample_weight)
        values, curves = _sweep(self.model_, frame, feature, of, grid)
        return pd.Series([np.average(curve, weights=weight) for curve in curves], values, name=of)


def _shapley(pair: Pair, frame: pd.DataFrame, parameter: str | None) -> Shapley:
    """Of one parameter, or else of the sum of both log means."""
    if parameter is not None:
        part, name = pair.parameter(parameter)
        return part._shapley(frame, name)
    for part in pair.parts.values():
        if part.family_.links.get("mean") is not LOG:
            raise ValueError(
                f"The log of the mean of {part.family_.name!r} is no sum of trees. Name one of "
                f"{list(pair.parameters)}, or explain the premium with cgbm_lgb.pricing.drivers."
            )
    matrix, labels = pair.schema.encode(frame), pair.schema.labels
    # A column that one model reads as levels, and the other as numbers, is shown once.
    shown = [labels.index(label) for label in dict.fromkeys(labels)]
    place = {labels[position]: k for k, position in enumerate(shown)}
    values, base = np.zeros((len(frame), len(shown)), order="F"), 0.0
    for part, own in zip(pair.parts.values(), pair.split(matrix), strict=True):
        term = Shapley.of(part.model_, own, "mean", part._n_jobs)
        values[:, [place[feature.label] for feature in term.features]] += term.values
        base += term.base
    return Shapley([pair.schema.features[k] for k in shown], matrix[:, shown], values, base)


def _sweep(
    pair: Pair, frame: pd.DataFrame, label: Label, of: str | float, grid: Iterable[Any] | None
) -> tuple[pd.Index, Iterator[Array]]:
    figure = figure_of(of, pair.parameters)
    features, matrix = pair.schema.features, pair.schema.encode(frame)
    first = pair.schema.position(label)
    values = default_grid(features[first], matrix[:, first]) if grid is None else list(grid)
    # One model may read a column as levels, and the other as numbers.
    codes = {k: own.exactly(values) for k, own in enumerate(features) if own.label == label}

    def at(point: int) -> Array:
        for position, own in codes.items():
            matrix[:, position] = own[point]
        return figure(Compound(*pair.predict(frame, matrix, per_unit=True)))

    return pd.Index(values, name=label), map(at, range(len(values)))
