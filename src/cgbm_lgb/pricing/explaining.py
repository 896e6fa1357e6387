"""What each feature does to a frequency times a severity."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb import explain, observations
from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions import LOG
from cgbm_lgb.frames import Label
from cgbm_lgb.messages import suggestion
from cgbm_lgb.pricing.pair import Pair
from cgbm_lgb.pricing.totals import Compound


class Explaining:
    """The estimator's explanations. A parameter has a name such as ``"severity__dispersion"``."""

    @property
    def _fitted(self) -> Pair:
        raise NotImplementedError

    def importance(self, kind: str = "gain") -> pd.DataFrame:
        """Features by parameters: the splits' total ``"gain"``, or their count, ``"split"``."""
        labels = list(dict.fromkeys(self._fitted.schema.labels))
        tables = [
            part.importance(kind).reindex(labels, fill_value=0).add_prefix(f"{role}__")
            for role, part in self._fitted.parts.items()
        ]
        return pd.concat(tables, axis=1)

    def contributions(self, X: Any, parameter: str | None = None) -> pd.DataFrame:
        """SHAP values and a last column ``base``: together, the link scale less any offset.

        Without a parameter, they add up to the log of the pure premium for one unit of exposure.
        """
        pair, frame = self._fitted, self._fitted.frame(X)
        tables = [part.contributions(frame, name) for part, name in _terms(pair, parameter)]
        if len(tables) == 1:
            return tables[0]
        labels = list(dict.fromkeys(pair.schema.labels))
        first, second = (t.iloc[:, :-1].reindex(columns=labels, fill_value=0.0) for t in tables)
        return with_base(first + second, sum(table.iloc[:, -1].to_numpy() for table in tables))

    def explain(self, X: Any, parameter: str | None = None) -> Any:
        """The contributions as a ``shap.Explanation`` with level names, for shap's own plots."""
        pair, frame = self._fitted, self._fitted.frame(X)
        first, *others = (part.explain(frame, name) for part, name in _terms(pair, parameter))
        return _added(first, *others) if others else first

    def ice(
        self, X: Any, feature: Label, of: str | float = "mean", grid: Iterable[Any] | None = None
    ) -> pd.DataFrame:
        """Each row's prediction for one unit of exposure, at each value of a feature.

        ``of`` is a parameter or, of the total claims, ``"mean"``, ``"variance"`` or a probability
        for that quantile. The default ``grid`` has every level, or up to 50 values from X.
        """
        frame = self._fitted.frame(X)
        values, curves = _sweep(self._fitted, frame, feature, of, grid)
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
        frame = self._fitted.frame(X)
        weight = observations.read_sample_weight(frame, sample_weight)
        values, curves = _sweep(self._fitted, frame, feature, of, grid)
        return pd.Series([np.average(curve, weights=weight) for curve in curves], values, name=of)


def with_base(table: pd.DataFrame, base: Any) -> pd.DataFrame:
    name = "base"
    while name in table.columns:
        name += "_"
    return table.assign(**{name: base})


def _terms(pair: Pair, parameter: str | None) -> list[tuple[Any, str]]:
    """The parameters whose link scales add up to what is asked for."""
    if parameter is not None:
        return [pair.parameter(parameter)]
    for part in pair.parts.values():
        if part.family_.links.get("mean") is not LOG:
            raise ValueError(
                f"The log of the mean of {part.family_.name!r} is no sum of trees. Name one of "
                f"{list(pair.parameters)}, or explain the premium with cgbm_lgb.pricing.drivers."
            )
    return [(part, "mean") for part in pair.parts.values()]


def _added(first: Any, second: Any) -> Any:
    """The sum of two of shap's explanations, whose features may differ."""
    names = list(dict.fromkeys([*first.feature_names, *second.feature_names]))
    values = np.zeros((len(first.values), len(names)))
    data, shown = np.empty((2, *values.shape), dtype=object)
    for each in (second, first):
        own = [names.index(name) for name in each.feature_names]
        values[:, own] += each.values
        data[:, own] = each.data
        shown[:, own] = each.data if each.display_data is None else each.display_data
    numeric = object not in (first.data.dtype, second.data.dtype)
    return type(first)(
        values,
        base_values=first.base_values + second.base_values,
        data=data.astype(float) if numeric else data,
        display_data=shown,
        feature_names=names,
    )


def _sweep(
    pair: Pair, frame: pd.DataFrame, label: Label, of: str | float, grid: Iterable[Any] | None
) -> tuple[pd.Index, Iterator[Array]]:
    names = [*pair.parameters, "mean", "variance"]
    if not (0 < float(of) < 1 if isinstance(of, Real) else of in names):
        raise ValueError(
            "of must be a parameter, 'mean', 'variance' or a probability between 0 and 1, not "
            f"{of!r}. {suggestion(of, names)}"
        )
    features, matrix = pair.schema.features, pair.schema.encode(frame)
    first = pair.schema.position(label)
    values = explain.default_grid(features[first], matrix[:, first]) if grid is None else list(grid)
    # One model may read a column as levels, and the other as numbers.
    codes = {k: own.exactly(values) for k, own in enumerate(features) if own.label == label}

    def at(point: int) -> Array:
        for position, own in codes.items():
            matrix[:, position] = own[point]
        totals = Compound(*pair.predict(frame, matrix, per_unit=True))
        if not isinstance(of, str):
            return totals.ppf(of)
        if of in pair.parameters:
            return totals.parameters[of]
        return totals.mean() if of == "mean" else totals.var()

    return pd.Index(values, name=label), map(at, range(len(values)))
