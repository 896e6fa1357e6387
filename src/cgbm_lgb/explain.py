"""What each feature does to a prediction: SHAP values, and predictions along a grid."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb import attribution
from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions import PredictedDistribution
from cgbm_lgb.frames import Label
from cgbm_lgb.messages import extra, suggestion
from cgbm_lgb.model import Model
from cgbm_lgb.schema import Feature

_GRID_POINTS = 50


def contributions(
    model: Model, frame: pd.DataFrame, parameter: str | None, n_jobs: int | None
) -> pd.DataFrame:
    values, base = _shapley(model, model.schema.encode(frame), parameter, n_jobs)
    table = pd.DataFrame(values, frame.index, model.schema.labels, copy=False)
    name = "base"
    while name in model.schema.labels:
        name += "_"
    table[name] = base
    return table


def for_shap(model: Model, frame: pd.DataFrame, parameter: str | None, n_jobs: int | None) -> Any:
    shap = extra("shap", "shap")
    matrix = model.schema.encode(frame)
    values, base = _shapley(model, matrix, parameter, n_jobs)
    data, shown = matrix.astype(object), matrix.astype(object)
    for position, feature in enumerate(model.schema.features):
        if feature.levels:
            names = np.array([*map(_as_text, feature.levels), "(missing)"], dtype=object)
            shown[:, position] = names[np.nan_to_num(matrix[:, position], nan=-1).astype(int)]
        # shap colours by data. Levels without an order have no high and no low.
        if feature.kind == "categorical":
            data[:, position] = shown[:, position]
    kinds = {feature.kind for feature in model.schema.features}
    return shap.Explanation(
        values,
        base_values=np.full(len(frame), base),
        data=data if "categorical" in kinds else matrix,
        display_data=None if kinds <= {"numeric"} else shown,
        feature_names=[_as_text(str(label)) for label in model.schema.labels],
    )


def _as_text(name: str) -> str:
    """Matplotlib would typeset what stands between two dollar signs as a formula."""
    return name.replace("$", r"\$") if name.count("$") > 1 else name


def _shapley(
    model: Model, matrix: Array, parameter: str | None, n_jobs: int | None
) -> tuple[Array, float]:
    name = model.parameter(parameter)
    intercept = model.intercept(name)
    values, mean = attribution.contributions(model.all_trees[name], matrix, n_jobs)
    return values.T, intercept + mean


def sweep(
    model: Model,
    frame: pd.DataFrame,
    label: Label,
    of: str | float | None,
    grid: Iterable[Any] | None,
    n_jobs: int | None,
) -> tuple[pd.Index, Iterator[Array]]:
    """A grid of one feature's values, and all rows' predictions at each of them."""
    position = model.schema.position(label)
    feature = model.schema.features[position]
    names, quantity = _quantity(model, of)
    matrix, offsets = model.schema.encode(frame), model.roles.read_offsets(frame)
    values = default_grid(feature, matrix[:, position]) if grid is None else list(grid)

    def at(code: float) -> Array:
        matrix[:, position] = code
        scores = zip(names, model.link_scale(matrix, offsets, names, None, n_jobs), strict=True)
        return quantity({name: model.family.links[name].inverse(eta) for name, eta in scores})

    return pd.Index(values, name=label), map(at, feature.exactly(values))


def _quantity(
    model: Model, of: str | float | None
) -> tuple[tuple[str, ...], Callable[[dict[str, Array]], Array]]:
    """The parameters that a quantity needs, and how it follows from them."""
    family = model.family
    if of is None or of in family.parameters:
        name = model.parameter(None if of is None else str(of))
        return (name,), lambda values: values[name]
    if family.response_shape:
        raise ValueError(f"{family.name!r} has several responses, so of must be a parameter.")
    moments = {"mean": PredictedDistribution.mean, "variance": PredictedDistribution.var}
    if isinstance(of, Real) and 0 < float(of) < 1:
        return family.parameters, lambda values: family.distribution(**values).ppf(float(of))
    if of in moments:
        return family.parameters, lambda values: moments[str(of)](family.distribution(**values))
    raise ValueError(
        f"of must be a parameter, 'mean', 'variance' or a probability between 0 and 1, not {of!r}. "
        + suggestion(of, [*family.parameters, *moments])
    )


def default_grid(feature: Feature, column: Array) -> list[Any]:
    if feature.kind != "numeric":
        return list(feature.levels)
    present = column[np.isfinite(column)]
    if len(values := np.unique(present)) > _GRID_POINTS:
        levels = np.linspace(0.005, 0.995, _GRID_POINTS)
        values = np.unique(np.quantile(present, levels, method="inverted_cdf"))
    return values.tolist()
