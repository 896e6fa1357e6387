"""A model's uncertainty as the JSON of a model file, and back."""

import base64
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from cgbm_lgb._data.schema import Feature
from cgbm_lgb._model.tables import axes_entry, axes_from_entry
from cgbm_lgb._model.terms import Terms
from cgbm_lgb._model.uncertainty import SmoothErrors, TermEstimate, TreeErrors, Uncertainty
from cgbm_lgb._utils.arrays import Float32Array


def to_entry(uncertainty: Uncertainty) -> dict[str, Any]:
    return {
        "levels": None if uncertainty.levels is None else uncertainty.levels.tolist(),
        "smooth": {
            name: {"terms": [*map(_term_entry, own.terms)], "root": _packed(own.root)}
            for name, own in uncertainty.smooth.items()
        },
        "trees": {
            name: {
                "folds": list(own.folds),
                "means": own.means.tolist(),
                "scale": own.scale,
                "row_variance": own.row_variance,
            }
            for name, own in uncertainty.trees.items()
        },
        "trend_origin": uncertainty.trend_origin,
    }


def from_entry(entry: Mapping[str, Any], features: Sequence[Feature], terms: Terms) -> Uncertainty:
    names, levels = terms.by_parameter.keys(), entry["levels"]
    if levels is not None:
        levels = np.array(levels, dtype=float).reshape(len(names), len(names))
        if not (np.isfinite(levels).all() and (np.diagonal(levels) >= 0).all()):
            raise ValueError("the covariance of the intercepts is out of range")
    if not entry["smooth"].keys() <= names:
        raise ValueError("an error belongs to no parameter")
    smooth = {name: _smooth(own, features) for name, own in entry["smooth"].items()}
    trees = {name: _trees(own, terms, name) for name, own in entry["trees"].items()}
    if not np.isfinite(origin := float(entry.get("trend_origin", 0))):
        raise ValueError("the origin of the trend's error is not finite")
    return Uncertainty(levels, smooth, trees, origin)


def _term_entry(term: TermEstimate) -> dict[str, Any]:
    return {
        "name": term.name,
        **axes_entry(term.axes),
        "values": _packed(term.values),
        "exposure": _packed(term.exposure),
        "credibility": _packed(term.credibility),
        "shares": _packed(term.shares),
        "own_variance": _packed(term.own_variance),
        "functions": None if term.functions is None else _packed(term.functions),
    }


def _term(entry: Mapping[str, Any], features: Sequence[Feature]) -> TermEstimate:
    axes = axes_from_entry(entry, features)
    n_cells = prod(axis.n_cells for axis in axes)
    credibility = _unpacked(entry["credibility"], -1)
    if len(credibility) not in (0, n_cells):
        raise ValueError("a term's credibility does not suit its cells")
    return TermEstimate(
        str(entry["name"]),
        axes,
        _unpacked(entry["values"], n_cells),
        _unpacked(entry["exposure"], n_cells),
        credibility,
        _unpacked(entry["shares"], n_cells),
        np.abs(_unpacked(entry["own_variance"], n_cells)),
        None if entry["functions"] is None else _unpacked(entry["functions"], n_cells, -1),
    )


def _smooth(entry: Mapping[str, Any], features: Sequence[Feature]) -> SmoothErrors:
    if not (terms := [_term(own, features) for own in entry["terms"]]):
        raise ValueError("an error of smooth terms has no term")
    n_rows = sum(term.n_coefficients for term in terms)
    return SmoothErrors(terms, _unpacked(entry["root"], n_rows, -1 if n_rows else 0))


def _trees(entry: Mapping[str, Any], terms: Terms, name: str) -> TreeErrors:
    means, folds = np.array(entry["means"], dtype=float).ravel(), [*map(int, entry["folds"])]
    numbers = float(entry["scale"]), float(entry["row_variance"])
    in_range = folds and 0 <= min(folds) <= max(folds) < len(means) and min(numbers) >= 0
    if not (in_range and np.isfinite([*means, *numbers]).all()):
        raise ValueError("the error of the trees is out of range")
    return TreeErrors(folds, means, *numbers, terms.boosted[name].trees)


def _packed(array: Float32Array) -> str:
    """As decimals, these would take four times the room."""
    return base64.b64encode(array.astype("<f4").tobytes()).decode()


def _unpacked(text: str, *shape: int) -> Float32Array:
    array = np.frombuffer(base64.b64decode(text, validate=True), "<f4").reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("an error is not finite")
    return array
