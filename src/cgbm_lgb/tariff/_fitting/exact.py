"""A model whose trees each use one feature, as a base rate times tables of relativities."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.scoring import Forest
from cgbm_lgb._model.trees import ZERO, ZERO_IS_MISSING, Tree
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import listing
from cgbm_lgb.tariff._axes import Axis, Bands, Groups
from cgbm_lgb.tariff._table import RatingTable
from cgbm_lgb.tariff._tariff import Tariff


def exact_tariff(model: Model, parameter: str | None, reference: Mapping[Label, Any]) -> Tariff:
    name = model.parameter(parameter)
    if (link := model.family.links[name].name) != "log":
        raise ValueError(f"A tariff multiplies, so it needs a log link. {name!r} has {link}.")
    for label, value in reference.items():
        feature = model.schema.features[model.schema.position(label)]
        if feature.held is not None and not np.array_equal(
            feature.encode_values([value]), [feature.held], equal_nan=True
        ):
            raise ValueError(
                f"{label!r} is held at another value, so the base rate cannot be that of "
                f"{value!r}. Leave it out of the reference, or hold it there."
            )
    log_base, tables = model.intercept(name), []
    by_feature = _by_feature(model, name)
    for position, feature in enumerate(model.schema.features):
        trees = by_feature[position]
        if feature.held is not None:
            log_base += _effect(trees, [feature.held])[0]
            continue
        centre = sum(np.average(t.leaf_value, weights=t.leaf_count) for t in trees)
        if feature.label in reference:
            centre = _effect(trees, feature.encode_values([reference[feature.label]]))[0]
        axis, codes = _cells(feature, trees)
        relativities = np.exp(_effect(trees, codes) - centre)
        tables.append(RatingTable([axis], relativities, indicated=relativities))
        log_base += centre
    return Tariff(
        float(np.exp(log_base)),
        tables,
        exposure=model.roles.exposure if name == model.family.parameters[0] else None,
        offsets=[label for own, label in model.roles.offsets.items() if own == name],
        columns=model.schema.columns,
        renamed=model.schema.renamed,
        parameter=name,
    )


def _by_feature(model: Model, name: str) -> dict[int, list[Tree]]:
    """Each feature's trees, renumbered so that it is their only one."""
    groups = defaultdict(list)
    for tree in (tree for term in model.terms.by_parameter[name] for tree in term.as_trees()):
        first, *others = np.unique(tree.split_feature).tolist()
        if others:
            labels = [model.schema.labels[position] for position in (first, *others)]
            raise ValueError(
                f"A tariff needs trees with one feature each, but one for {name!r} has "
                f"{listing(labels)}. Fit with interactions=0, and without spatial=."
            )
        groups[first].append(replace(tree, split_feature=0 * tree.split_feature))
    return groups


def _effect(trees: Sequence[Tree], codes: Sequence[float] | Array) -> Array:
    return Forest([trees]).score(np.array(codes, dtype=float)[:, None])[0]


def _cells(feature: Feature, trees: Sequence[Tree]) -> tuple[Axis, Array]:
    """The levels or bands within which the trees are constant, and a value in each."""
    if feature.kind != "numeric":
        codes = np.append(np.arange(len(feature.levels)), np.nan)
        return Groups.of(feature), codes
    cuts = {cut for tree in trees for cut in tree.threshold.tolist() if abs(cut) < 1e300}
    if any((tree.decision_type & ZERO_IS_MISSING).any() for tree in trees):
        cuts |= {-ZERO, ZERO}
    bands = Bands(feature.label, sorted(cuts), feature.had_missing)
    return bands, np.nextafter([-np.inf, *bands.edges, np.nan], np.inf)
