"""What each feature does to a prediction: SHAP values, and predictions along a grid."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial, reduce
from numbers import Real
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature, translate_codes
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import extra, suggestion
from cgbm_lgb.distributions import PredictedDistribution

Statistic = Callable[[PredictedDistribution], Array]
MOMENTS: dict[str, Statistic] = {"mean": methodcaller("mean"), "variance": methodcaller("var")}

_GRID_POINTS, _FEW_POINTS = 50, 8


class ShapValues(NamedTuple):
    """SHAP values by row and feature, beside the encoded features that they explain."""

    features: Sequence[Feature]
    matrix: Array
    values: Array
    base: float

    @classmethod
    def of(cls, model: Model, matrix: Array, parameter: str | None) -> ShapValues:
        name = model.parameter(parameter)
        base, terms = model.intercept(name), model.terms.by_parameter[name]
        values, means = zip(*(t.shap_values(matrix, model.n_jobs) for t in terms), strict=True)
        return cls(model.schema.features, matrix, reduce(np.add, values).T, base + sum(means))

    def table(self, index: pd.Index) -> pd.DataFrame:
        labels = [feature.label for feature in self.features]
        return with_base(pd.DataFrame(self.values, index, labels, copy=False), self.base)

    def for_shap(self) -> Any:
        # shap computes with data, so that must be numbers, and takes labels from display_data.
        with_levels = [k for k, feature in enumerate(self.features) if feature.kind != "numeric"]
        data = self.matrix.copy()
        shown: Any = self.matrix.astype(object) if with_levels else None
        for k in with_levels:
            names = np.array([*map(_as_text, self.features[k].levels)], dtype=object)
            shown[:, k] = translate_codes(self.matrix[:, k], names, "(missing)")
            if self.features[k].kind == "categorical":
                # shap's colour bar needs codes without gaps, and a missing level is one more.
                data[:, k] = np.unique(data[:, k], return_inverse=True)[1]
        return extra("shap", "shap").Explanation(
            self.values,
            base_values=np.full(len(self.values), self.base),
            data=data,
            display_data=shown,
            feature_names=[_as_text(str(feature.label)) for feature in self.features],
        )


def with_base(table: pd.DataFrame, base: Array | float) -> pd.DataFrame:
    """Add a last column, under a name that no feature has."""
    name = "base"
    while name in table.columns:
        name += "_"
    table[name] = base
    return table


def _as_text(name: str) -> str:
    """Matplotlib would typeset what stands between two dollar signs as a formula."""
    return name.replace("$", r"\$") if name.count("$") > 1 else name


def sweep(
    model: Model,
    frame: pd.DataFrame,
    label: Label,
    of: str | float,
    grid: Iterable[Any] | None,
) -> tuple[pd.Index, Iterator[Array]]:
    """A grid of one feature's values, and all rows' predictions at each of them."""
    position = model.schema.position(label)
    feature = model.schema.features[position]
    names, quantity = _quantity(model, of)
    matrix, offsets = model.schema.encode(frame), model.roles.read_offsets(frame)
    values = default_grid(feature, matrix[:, position]) if grid is None else list(grid)

    scores = partial(model.link_scale, matrix, offsets, names)
    rest: Array | float = 0.0
    if len(values) > _FEW_POINTS:
        # Only the terms with this feature move. Setting them apart costs a few points.
        moving = partial(model.terms.on_feature(position, names).predict, matrix, model.n_jobs)
        rest, scores = scores() - moving(), moving

    def at(code: float) -> Array:
        matrix[:, position] = code
        etas = zip(names, rest + scores(), strict=True)
        return quantity({name: model.family.links[name].inverse(eta) for name, eta in etas})

    return pd.Index(values, name=label), map(at, feature.encode_values(values))


def _quantity(
    model: Model, of: str | float
) -> tuple[tuple[str, ...], Callable[[dict[str, Array]], Array]]:
    """The parameters that a quantity needs, and how it follows from them."""
    family = model.family
    if of in family.parameters:
        name = str(of)
        return (name,), lambda values: values[name]
    if family.response_shape:
        raise ValueError(f"{family.name!r} has several responses, so of must be a parameter.")
    statistic = statistic_of(of, family.parameters)
    return family.parameters, lambda values: statistic(family.distribution(**values))


def statistic_of(of: str | float, parameters: Collection[str]) -> Statistic:
    """How a parameter, a moment or a quantile is read from a distribution."""
    if isinstance(of, Real) and 0 < float(of) < 1:
        return methodcaller("ppf", float(of))
    if of in parameters:
        return lambda distribution: distribution.parameters[str(of)]
    if of in MOMENTS:
        return MOMENTS[str(of)]
    raise ValueError(
        f"of must be a parameter, 'mean', 'variance' or a probability between 0 and 1, not {of!r}. "
        + suggestion(of, [*parameters, *MOMENTS])
    )


def default_grid(feature: Feature, column: Array) -> list[Any]:
    if feature.kind != "numeric":
        return list(feature.levels)
    present = column[np.isfinite(column)]
    if len(values := np.unique(present)) > _GRID_POINTS:
        levels = np.linspace(0.005, 0.995, _GRID_POINTS)
        values = np.unique(np.quantile(present, levels, method="inverted_cdf"))
    return list(feature.decode_numbers(values).tolist())
