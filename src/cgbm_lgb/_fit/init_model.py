"""A starting model, LightGBM's or ours, as terms on the columns of a new fit."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.learn_schema import holds_levels, levels_in
from cgbm_lgb._data.levels import level_text
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Feature, Schema
from cgbm_lgb._model import lightgbm_features, lightgbm_format
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.terms import Term, Terms, Trees
from cgbm_lgb._model.trend import Trend
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import listing, warn
from cgbm_lgb.distributions import Family
from cgbm_lgb.distributions._links import IDENTITY, LOG, LOGIT, Link

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["poisson", "gamma", "tweedie"], LOG),
    **dict.fromkeys(["binary", "cross_entropy"], LOGIT),
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], IDENTITY),
}


@dataclass(frozen=True)
class InitModel:
    """What a fit starts from. By default, nothing."""

    #: By parameter: its terms, fit by fit, and its intercept.
    terms: Mapping[str, Sequence[Term]] = field(default_factory=dict)
    intercepts: Mapping[str, float] = field(default_factory=dict)
    #: The features that those terms depend on, by their number there, with their levels' codes.
    features: Mapping[int, tuple[Feature, lightgbm_features.Codes]] = field(default_factory=dict)

    def in_schema(self, schema: Schema) -> InitModel:
        """With the features and levels numbered as in a schema that has all of them."""
        positions = np.zeros(max(self.features, default=0) + 1, dtype=np.int64)
        codes = {}
        for number, (feature, known) in self.features.items():
            positions[number] = position = schema.position(feature.label)
            levels = schema.features[position].levels
            codes[position] = np.array([known.get(level, -1) for level in levels], dtype=np.int64)
            if new := [level for level in levels if level not in known]:
                warn(
                    f"Column {feature.label!r} has levels that init_model has not learnt: "
                    f"{listing(new)}. It scores them as missing."
                )
        terms = {
            j: [term.recoded(positions, codes) for term in own] for j, own in self.terms.items()
        }
        return InitModel(terms, self.intercepts)

    def n_trees(self, name: str) -> int:
        terms = self.terms.get(name, ())
        return sum(1 if isinstance(term, Trend) else len(term.as_trees()) for term in terms)

    def without(self, labels: Collection[Label]) -> InitModel:
        """Without its trend and its controls on these columns."""
        gone = {k for k, (feature, _) in self.features.items() if feature.label in labels}
        for feature, _ in map(self.features.__getitem__, gone):
            if not feature.role:
                raise ValueError(
                    f"init_model has {feature.label!r} as an ordinary feature, so it cannot be a "
                    "trend or a control here. Start from a model without that column."
                )
        terms = {j: [t for t in own if not t.features & gone] for j, own in self.terms.items()}
        features = {k: own for k, own in self.features.items() if k not in gone}
        return InitModel(terms, self.intercepts, features)

    def as_offsets(self, rows: Observations, matrix: Array, n_jobs: int | None) -> Observations:
        """The rows with these terms as a further offset, which is all they are to the loop."""
        if not self.terms:
            return rows
        sums = zip(self.terms, Terms(self.terms).predict(matrix, n_jobs), strict=True)
        offsets = {name: total + rows.offsets.get(name, 0.0) for name, total in sums}
        return replace(rows, offsets={**rows.offsets, **offsets})


def inherited_family(family: Family, source: Model | str | None) -> Family:
    """The starting model's family, if it differs only in constants that were left open here."""
    if isinstance(source, Model) and type(source.family) is type(family):
        settled = vars(source.family)
        if all(own is None or own == settled.get(name) for name, own in vars(family).items()):
            return source.family
    return family


def read(
    source: Model | str | None,
    family: Family,
    roles: Roles,
    frame: pd.DataFrame,
    free: Sequence[Label],
) -> InitModel:
    """One of our models, or LightGBM's model text. ``free`` are the columns to learn from."""
    if source is None:
        return InitModel()
    if isinstance(source, Model):
        return _ours(source, family, roles)
    try:
        model = lightgbm_format.parse(source)
        factor = _factor(model, family)
    except ValueError as error:
        raise ValueError(f"init_model cannot be used: {error}.") from None
    labels = lightgbm_features.columns(model, frame, free)
    columns = [frames.column(frame, label, "a feature of init_model") for label in labels]
    text = [position for position, own in enumerate(columns) if holds_levels(own)]

    def may_own(position: int, categories: list[Any]) -> bool:
        return set(levels_in(columns[position])) <= set(map(level_text, categories))

    try:
        features = lightgbm_features.features(model, labels, text, may_own)
        for tree in model.trees:
            tree.check([feature for feature, _ in features])
    except (LookupError, OverflowError, ValueError) as error:
        raise ValueError(f"init_model cannot be used: {error}.") from None
    used = sorted(Trees(model.trees).features)
    for position in used:
        feature, codes = features[position]
        if not feature.levels:
            continue
        levels = levels_in(columns[position])
        if not feature.knows_any(levels):
            raise ValueError(
                f"init_model knows the levels {listing(feature.levels)} for {feature.label!r}, "
                "and X has none of them. Give it the levels that it was trained on."
            )
        if all(level == str(code) for level, code in codes.items()):
            # The levels are their own codes, and LightGBM keeps no record of the rare ones.
            features[position] = (
                feature,
                {own: int(own) for own in levels if own.isdecimal() and len(own) < 10} | codes,
            )
    return InitModel(
        {"mean": [Trees([tree.rescaled(factor) for tree in model.trees])]},
        {"mean": factor * model.constant},
        {position: features[position] for position in used},
    )


def _factor(model: lightgbm_format.LightGBMModel, family: Family) -> float:
    """What turns the model's sum of trees into the mean on its link scale."""
    objective, *options = model.header.get("objective", "custom").split(" ")
    if "sqrt" in options or objective not in (*_LINKS, "custom"):
        raise ValueError(f"its objective {model.header['objective']!r} does not give a mean")
    if model.header.get("num_tree_per_iteration") != "1":
        raise ValueError("it has several outputs")
    # Only its author knows the scale of a custom objective.
    _check_link(_LINKS.get(objective), f"its objective {objective!r}", family)
    sigmoid = float(options[0].removeprefix("sigmoid:")) if objective == "binary" else 1.0
    return sigmoid / (model.n_rounds if "average_output" in model.header else 1)


def _check_link(link: Link | None, owner: str, family: Family) -> None:
    if "mean" not in family.links:
        raise ValueError(f"it starts the parameter 'mean', which {family.name!r} does not have")
    if link is not None and link.name != family.links["mean"].name:
        raise ValueError(
            f"{owner} adds trees on the {link.name} scale, and the mean of {family.name!r} on the "
            f"{family.links['mean'].name} scale. Give its prediction as an offset instead"
        )


def _ours(model: Model, family: Family, roles: Roles) -> InitModel:
    """All parameters of the same family go on. From another family, only the mean does."""
    names = ["mean"]
    try:
        if model.family == family:
            names = [name for name, level in model.intercepts.items() if not isnan(level)]
        elif "mean" in model.family.links:
            _check_link(model.family.links["mean"], f"its family {model.family.name!r}", family)
        else:
            raise ValueError(f"its family {model.family!r} has no 'mean', and is not {family!r}")
        for name in names:
            if (label := model.roles.offsets.get(name)) not in (None, roles.offsets.get(name)):
                raise ValueError(f"its {name!r} rests on the offset {label!r}, so give that too")
    except ValueError as error:
        raise ValueError(f"init_model cannot be used: {error}.") from None
    terms = {
        name: [
            Trees(t.trees) if isinstance(t, Trees) else t for t in model.terms.by_parameter[name]
        ]
        for name in names
    }
    features = {
        position: (feature, {level: code for code, level in enumerate(feature.levels)})
        for position in sorted({k for own in terms.values() for term in own for k in term.features})
        for feature in [model.schema.features[position]]
    }
    if held := [feature.label for feature, _ in features.values() if feature.held is not None]:
        raise ValueError(f"init_model holds {held[0]!r} at one level. Start from its original.")
    return InitModel(terms, {name: model.intercepts[name] for name in names}, features)
