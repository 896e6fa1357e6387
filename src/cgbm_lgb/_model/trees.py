"""A fitted tree as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from cgbm_lgb._data.schema import Feature
from cgbm_lgb._utils.arrays import Array, IntArray, Mask

# The bits of decision_type.
CATEGORICAL = 1
DEFAULT_LEFT = 2
ZERO_IS_MISSING = 4
NAN_IS_MISSING = 8

#: Among the codes of a feature's levels, this stands for a missing value.
MISSING = -1
#: LightGBM reads anything this small as 0.
ZERO = float(np.float32(1e-35))

_NUMERIC_DECISIONS = [0, 2, 4, 6, 8, 10]
_CATEGORICAL_DECISIONS = [1, 5, 9]


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree with at least one split, in LightGBM's layout and under its names.

    A child ``c`` is split ``c`` if ``c >= 0``, and leaf ``~c`` otherwise. A numeric split sends
    values up to its threshold left. A categorical split's threshold is the number of a bit set
    of the levels that go left, stored in ``cat_threshold`` between two ``cat_boundaries``.
    """

    split_feature: IntArray
    split_gain: Array
    threshold: Array
    decision_type: IntArray
    left_child: IntArray
    right_child: IntArray
    leaf_value: Array
    leaf_weight: Array
    leaf_count: IntArray
    internal_value: Array
    internal_weight: Array
    internal_count: IntArray
    cat_boundaries: IntArray
    cat_threshold: IntArray

    @classmethod
    def from_lists(cls, lists: Mapping[str, Sequence[Any]]) -> Tree:
        return cls(**{name: np.array(lists[name], dtype) for name, dtype in _DTYPES.items()})

    def to_lists(self) -> dict[str, list[Any]]:
        return {name: getattr(self, name).tolist() for name in _DTYPES}

    def left_levels(self, split: int) -> Mask:
        """For each level code from 0 up, whether a categorical split sends it left."""
        number = int(self.threshold[split])
        words = self.cat_threshold[self.cat_boundaries[number] : self.cat_boundaries[number + 1]]
        return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").view(bool)

    def rows(self) -> list[int]:
        """The training rows in each node, such that a child's number is its index."""
        return [*self.internal_count.tolist(), *self.leaf_count[::-1].tolist()]

    def rescaled(self, factor: float, shift: float = 0.0) -> Tree:
        return replace(
            self,
            leaf_value=factor * self.leaf_value + shift,
            internal_value=factor * self.internal_value + shift,
        )

    def recoded(self, positions: IntArray, codes: Mapping[int, IntArray]) -> Tree:
        """The same tree on features and levels that are numbered otherwise.

        Feature ``i`` becomes ``positions[i]``. ``codes`` has, by new position, the old code of each
        new level. One that this tree does not know has the code -1, and goes where missing does.
        """
        features = positions[self.split_feature]
        left = {}
        for split in np.flatnonzero(self.decision_type & CATEGORICAL).tolist() if codes else ():
            if (old := codes.get(features[split])) is not None:
                known = np.append(self.left_levels(split), False)
                left[split] = known[old.clip(-1, len(known) - 1)]
        return replace(self, split_feature=features, **self._with_left_levels(left))

    def with_missing_to_larger_child(
        self, features: Sequence[Feature], rare: Mapping[int, Sequence[int]] | None = None
    ) -> Tree:
        """Decide where missing values go at splits on features that had none in training.

        LightGBM would read a missing number as 0, and send a missing level right. ``rare`` has,
        by feature, further codes to treat in that way. They may include ``MISSING``.
        """
        decisions = self.decision_type.tolist()
        left, right = self.left_child.tolist(), self.right_child.tolist()
        rows, levels = self.rows(), {}
        for split, position in enumerate(self.split_feature.tolist()):
            feature, codes = features[position], (rare or {}).get(position, ())
            unplaced = not feature.had_missing or MISSING in codes
            moves_missing = unplaced and not decisions[split] & ZERO_IS_MISSING
            left_is_larger = rows[left[split]] > rows[right[split]]
            if not decisions[split] & CATEGORICAL:
                if moves_missing:
                    decisions[split] = NAN_IS_MISSING | (DEFAULT_LEFT if left_is_larger else 0)
            elif codes or (left_is_larger and moves_missing):
                goes_left = np.zeros(len(feature.levels), dtype=bool)
                goes_left[np.flatnonzero(self.left_levels(split))] = True
                goes_left[[code for code in codes if code != MISSING]] = left_is_larger
                if swaps := left_is_larger and moves_missing:
                    # A missing level can only go right, so the children change places.
                    left[split], right[split] = right[split], left[split]
                levels[split] = ~goes_left if swaps else goes_left
        return replace(
            self,
            decision_type=np.array(decisions),
            left_child=np.array(left),
            right_child=np.array(right),
            **self._with_left_levels(levels),
        )

    def _with_left_levels(self, left: Mapping[int, Mask]) -> dict[str, Any]:
        """The fields that change if some splits send other levels left."""
        if not left:
            return {}
        words, ends = self.cat_threshold, self.cat_boundaries.tolist()
        bit_sets = [words[start:end] for start, end in pairwise(ends)]
        for split, levels in left.items():
            bit_sets[int(self.threshold[split])] = _bit_set(levels)
        return {
            "cat_boundaries": np.cumsum([0, *map(len, bit_sets)]),
            "cat_threshold": np.concatenate(bit_sets),
        }

    def check(self, features: Sequence[Feature]) -> None:
        check_trees([self], features)


#: LightGBM's names for a tree's arrays, which its model text and our files both use.
_DTYPES: dict[str, Any] = {
    "split_feature": np.int64,
    "split_gain": np.float64,
    "threshold": np.float64,
    **dict.fromkeys(["decision_type", "left_child", "right_child"], np.int64),
    "leaf_value": np.float64,
    "leaf_weight": np.float64,
    "leaf_count": np.int64,
    "internal_value": np.float64,
    "internal_weight": np.float64,
    "internal_count": np.int64,
    **dict.fromkeys(["cat_boundaries", "cat_threshold"], np.int64),
}


def check_trees(trees: Sequence[Tree], features: Sequence[Feature]) -> None:
    """Raise ValueError unless walking these trees over those features is safe.

    Neither LightGBM nor our scorer checks an index, so trees from a file must pass this.
    """
    check_structure(trees, len(features))
    by_level = np.array([feature.kind == "categorical" for feature in features], dtype=bool)
    decisions = stacked(trees, "decision_type")
    valid = np.where(
        by_level[stacked(trees, "split_feature")],
        np.isin(decisions, _CATEGORICAL_DECISIONS),
        np.isin(decisions, _NUMERIC_DECISIONS),
    )
    _require(valid.all(), "split does not suit its feature")


def check_structure(trees: Sequence[Tree], n_features: int) -> None:
    """The part of ``check_trees`` that holds whatever the features are.

    An average has thousands of trees, so all are checked at once.
    """
    sizes, arrays = {}, {}
    for name in _DTYPES:
        own = [*map(attrgetter(name), trees)]
        _require(all(values.ndim == 1 for values in own), f"{name} is malformed")
        sizes[name], arrays[name] = np.array([*map(len, own)], np.int64), stacked(trees, name)
        expected = sizes["split_feature"] + name.startswith("leaf_")
        fits = name.startswith("cat_") or (sizes[name] == expected).all()
        _require(fits and not np.isnan(arrays[name]).any(), f"{name} is malformed")
    splits = sizes["split_feature"]
    _require(splits.all() and np.isfinite(arrays["leaf_value"]).all(), "leaves are not finite")
    counts = np.concatenate([arrays["leaf_count"], arrays["internal_count"]])
    _require(((counts >= 0) & (counts < 2**31)).all(), "row counts are out of range")

    owners, numbers = np.arange(len(trees)).repeat(splits), _numbered(splits)
    children = np.array([arrays["left_child"], arrays["right_child"]])
    downwards = ((children < 0) | (children > numbers)).all()
    # The first split is no child, so the others and the leaves are twice as many as the splits.
    places = children + splits[owners] + (children < 0)
    each_once = _each_once(places.ravel(), np.tile(owners, 2), 2 * splits)
    _require(each_once and downwards, "nodes are not connected as a tree")

    ends, words, n_ends = arrays["cat_boundaries"], arrays["cat_threshold"], sizes["cat_boundaries"]
    rising = np.where(_numbered(n_ends) == 0, ends == 0, ends > np.roll(ends, 1)).all()
    _require(
        rising and n_ends.all() and (ends[n_ends.cumsum() - 1] == sizes["cat_threshold"]).all(),
        "sets of levels overlap",
    )
    _require(((words >= 0) & (words < 2**32)).all(), "sets of levels are out of range")
    # Each has its own, or a change to one split's set would reach another split.
    by_level = arrays["decision_type"] & CATEGORICAL > 0
    _require(
        _each_once(arrays["threshold"][by_level], owners[by_level], n_ends - 1),
        "splits do not each have a set of levels",
    )
    known = (arrays["split_feature"] >= 0) & (arrays["split_feature"] < n_features)
    _require(known.all(), "split is on an unknown feature")


def stacked(trees: Sequence[Tree], name: str) -> Any:
    """One of the arrays of all trees, end to end."""
    return np.concatenate([np.empty(0, _DTYPES[name]), *map(attrgetter(name), trees)])


def _numbered(counts: IntArray) -> IntArray:
    """For each count in turn, the numbers from 0 up to it."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def _each_once(numbers: Any, owners: IntArray, counts: IntArray) -> bool:
    """Whether each tree owns exactly the numbers from 0 up to its count."""
    order = np.lexsort([numbers, owners])
    right_owners = np.array_equal(owners[order], np.arange(len(counts)).repeat(counts))
    return right_owners and np.array_equal(numbers[order], _numbered(counts))


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"a tree's {fault}")


def _bit_set(left: Mask) -> IntArray:
    padded = np.zeros(32 * (len(left) // 32 + 1), dtype=bool)
    padded[: len(left)] = left
    return np.packbits(padded, bitorder="little").view("<u4").astype(np.int64)
