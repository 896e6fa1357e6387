"""A smooth term as a table for a reader: each cell's exposure, credibility, effect and band."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cgbm_lgb._data.schema import Feature
from cgbm_lgb._model.errors import Errors, SmoothPart
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.tables import Axis
from cgbm_lgb._model.uncertainty import SmoothErrors, TermEstimate
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.distributions import LOG

_MISSING = "(missing)"


def relativities(model: Model, term: Any, parameter: str | None, level: float) -> pd.DataFrame:
    name = model.parameter(parameter)
    smooth, chosen = _terms_of(model, name, term)
    first = chosen[0]
    # A number may have a curve, and beside it an effect of each value.
    effects = np.sum([own.values for own in chosen], axis=0, dtype=float)
    n_cells, is_log = len(effects), model.family.links[name] is LOG
    cells = sparse.hstack([sparse.eye_array(n_cells)] * len(chosen), format="csr")
    # Through text, a single-precision 216.8 does not become 216.800003.
    exposure = first.exposure.astype(str).astype(float)
    if is_log:
        effects -= np.log(np.average(np.exp(effects), weights=exposure))
    else:
        effects -= np.average(effects, weights=exposure)
    part = SmoothPart(smooth.only(chosen), cells, np.ones(n_cells), model.n_jobs)
    # Without the error of the level, a straight line's band would vanish where it crosses 1.
    levels, position = model.uncertainty.levels, model.family.parameters.index(name)
    of_level = np.full(n_cells, 0.0 if levels is None else levels[position, position])
    lower, upper = Errors(effects, np.empty((n_cells, 0)), of_level, [part]).band(level)

    columns = {"exposure": exposure}
    if first.axes[-1].edges is None:
        columns["credibility"] = first.credibility.astype(float)
    shown = {"relativity" if is_log else "effect": effects, "lower": lower, "upper": upper}
    columns |= {key: np.exp(own) if is_log else own for key, own in shown.items()}
    sides = [_labels(model.schema.features[axis.feature], axis) for axis in first.axes]
    index = sides[0] if len(sides) == 1 else pd.MultiIndex.from_product(sides)
    table = pd.DataFrame(columns, index)[exposure > 0]
    if len(sides) == 1 and first.axes[0].edges is not None:
        table.index = table.index.infer_objects()
    return table


def _terms_of(model: Model, name: str, term: Any) -> tuple[SmoothErrors, list[TermEstimate]]:
    if not (smooth := model.uncertainty.smooth.get(name)):
        raise ValueError(
            f"This model has no record of smooth terms for {name!r}: it is a constant, or was "
            "fitted without them or by an earlier release. Use partial_dependence."
        )
    labels, by_key = model.schema.labels, dict[Any, list[TermEstimate]]()
    for own in smooth.terms:
        columns = tuple(labels[axis.feature] for axis in own.axes)
        is_surface = len(columns) > 1 and own.axes[-1].edges is not None
        by_key.setdefault(columns if is_surface else columns[-1], []).append(own)
    if (key := tuple(term) if isinstance(term, list) else term) not in by_key:
        raise ValueError(f"{name!r} has no smooth term of {term!r}. {suggestion(term, by_key)}")
    return smooth, by_key[key]


def _labels(feature: Feature, axis: Axis) -> pd.Index:
    """Of each cell. That of a number is its interval, and that of ordered levels their first."""
    cells: list[Any] = list(feature.levels)
    if axis.edges is not None and feature.kind == "ordinal":
        cells = [feature.levels[code] for code in (0, *(np.floor(axis.edges) + 1).astype(int))]
    elif axis.edges is not None and feature.role == "trend":
        # Only every other cell is a training period, and that begins just below its date.
        cells = [None, *(feature.time_text(edge + 5e-4) for edge in axis.edges)]
    elif axis.edges is not None:
        low, high = feature.span or axis.edges[[0, -1]]
        ends = [min(low, axis.edges[0]), *axis.edges, max(high, axis.edges[-1])]
        cells = list(pd.IntervalIndex.from_breaks(ends))
    return pd.Index([*cells, _MISSING], dtype=object, name=feature.label)
