"""The arguments that shape a tariff, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import listing, suggestion
from cgbm_lgb.tariff._fitting.policies import Policies

BANDS, PAIRS = 20, 8
_NUMBER_OF_BANDS = checks.whole(1, 250)


@dataclass(frozen=True)
class Request:
    """``bands`` and ``pairs``."""

    #: The most bands of a factor that is not named, and those of the named ones.
    usual_bands: int
    most_bands: Mapping[Label, int]
    #: The user's own edges of a number, or for each level of a factor its group.
    edges: Mapping[Label, Array]
    groups: Mapping[Label, IntArray]
    #: The two-way tables to make, or the most to find.
    pairs: Sequence[tuple[Label, Label]] | int
    #: The tables in which ``fixed`` sets a relativity.
    fixed: Sequence[Any] = ()

    @classmethod
    def of(cls, policies: Policies, bands: Any, pairs: Any, fixed: Sequence[Any]) -> Request:
        usual, most, edges, groups = BANDS, {}, {}, {}
        if bands is not None and not isinstance(bands, Mapping):
            _NUMBER_OF_BANDS.check("bands, unless it is a dict by feature,", bands)
            usual, bands = int(bands), None
        for label, given in (bands or {}).items():
            feature = _feature(policies, label, "bands")
            if not is_list_like(given):
                _NUMBER_OF_BANDS.check(f"bands for {label!r}, unless it is a list,", given)
                most[label] = int(given)
            elif feature.kind == "numeric":
                edges[label] = _edges(feature, given)
            else:
                groups[label] = _groups(feature, given)
        return cls(usual, most, edges, groups, _pairs(policies, pairs), fixed)

    @property
    def named(self) -> set[Label]:
        """The features that the user has asked for, which get a table however little it adds."""
        pairs = () if isinstance(self.pairs, int) else self.pairs
        return {*self.most_bands, *self.edges, *self.groups, *self.fixed}.union(*pairs)


def _feature(policies: Policies, label: Any, argument: str) -> Feature:
    if label in list(policies.features):
        return policies.features[label]
    if any(own.label == label for own in policies.quantity.features):
        raise ValueError(f"{argument} names {label!r}, which is at one value for all policies.")
    raise ValueError(
        f"{argument} names {label!r}, which is no feature. {suggestion(label, policies.features)}"
    )


def _edges(feature: Feature, given: Any) -> Array:
    edges = feature.encode_values(given)
    if np.isnan(edges).any() or (edges[1:] <= edges[:-1]).any():
        raise ValueError(
            f"The edges of {feature.label!r} must rise, but are {listing(edges.tolist())}."
        )
    # The first and the last band are open anyway.
    return edges[np.isfinite(edges)]


def _groups(feature: Feature, given: Any) -> IntArray:
    """A level that is in none of the given groups has a group of its own."""
    label, groups = feature.label, np.arange(len(feature.levels))
    if isinstance(given, Mapping) or not all(map(is_list_like, given)):
        raise ValueError(
            f"{label!r} has levels, so its bands are a number, or a list of groups such as "
            f"[['A', 'B'], ['C', 'D']], and not {given!r}."
        )
    members = [feature.encode_values(own) for own in given if len(own)]
    codes = np.concatenate([[], *members])
    if np.isnan(codes).any() or len(set(codes)) < len(codes):
        raise ValueError(f"The groups of {label!r} must name each level once, and no missing one.")
    for own in members:
        groups[own.astype(np.intp)] = own.min()
    if feature.kind == "ordinal" and (np.diff(groups) < 0).any():
        raise ValueError(f"The levels of {label!r} are ordered, so a group must hold neighbours.")
    return np.unique(groups, return_inverse=True)[1]


def _pairs(policies: Policies, given: Any) -> list[tuple[Label, Label]] | int:
    if not is_list_like(given):
        most = PAIRS if given is None else given
        checks.whole(0).check("pairs, unless it is a list of pairs,", most)
        return int(most)
    pairs: dict[frozenset[Label], tuple[Label, Label]] = {}
    for pair in given:
        labels = list(pair) if is_list_like(pair) else []
        if len(labels) != 2 or labels[0] == labels[1]:
            raise ValueError(f"Each of pairs must be two different features, not {pair!r}.")
        first, second = (_feature(policies, label, "pairs").label for label in labels)
        pairs.setdefault(frozenset(labels), (first, second))
    return list(pairs.values())
