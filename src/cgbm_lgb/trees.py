"""A fitted tree as plain arrays, and LightGBM's text form of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from cgbm_lgb.arrays import Array, IntArray, Mask
from cgbm_lgb.schema import Feature

# The bits of decision_type.
CATEGORICAL = 1
DEFAULT_LEFT = 2
ZERO_IS_MISSING = 4
NAN_IS_MISSING = 8
_NUMERIC_DECISIONS = {0, 2, 4, 6, 8, 10}
_CATEGORICAL_DECISIONS = {1, 5, 9}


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

    def rows_in(self, child: int) -> int:
        return int(self.internal_count[child] if child >= 0 else self.leaf_count[~child])

    def with_missing_to_larger_child(self, features: Sequence[Feature]) -> Tree:
        """Decide where missing values go at splits on features that had none in training.

        LightGBM would read a missing number as 0, and send a missing level right.
        """
        decisions = self.decision_type.copy()
        left, right = self.left_child.copy(), self.right_child.copy()
        bit_sets = np.split(self.cat_threshold, self.cat_boundaries[1:-1])
        for split, position in enumerate(self.split_feature):
            feature = features[position]
            if feature.had_missing or decisions[split] & ZERO_IS_MISSING:
                continue
            left_is_larger = self.rows_in(left[split]) > self.rows_in(right[split])
            if not decisions[split] & CATEGORICAL:
                decisions[split] = NAN_IS_MISSING | (DEFAULT_LEFT if left_is_larger else 0)
            elif left_is_larger:
                # A missing level can only go right, so the children change places.
                left[split], right[split] = right[split], left[split]
                others = np.arange(-(-len(feature.levels) // 32) * 32) < len(feature.levels)
                others[np.flatnonzero(self.left_levels(split))] = False
                words = np.packbits(others, bitorder="little").view("<u4")
                bit_sets[int(self.threshold[split])] = words.astype(np.int64)
        sizes = [len(words) for words in bit_sets if len(words)]
        return replace(
            self,
            decision_type=decisions,
            left_child=left,
            right_child=right,
            cat_boundaries=np.cumsum([0, *sizes]),
            cat_threshold=np.concatenate(bit_sets),
        )

    def check(self, features: Sequence[Feature]) -> None:
        """Raise ValueError unless walking this tree over those features is safe.

        Neither LightGBM nor our scorer checks an index, so a tree from a file must pass this.
        """
        splits = self.split_feature.size
        for name in _DTYPES:
            values = getattr(self, name)
            size = values.size if name.startswith("cat_") else splits + name.startswith("leaf_")
            _require(values.shape == (size,) and not np.isnan(values).any(), f"{name} is malformed")
        _require(splits > 0 and np.isfinite(self.leaf_value).all(), "leaves are not finite")
        counts = np.concatenate([self.leaf_count, self.internal_count])
        _require(((counts >= 0) & (counts < 2**31)).all(), "row counts are out of range")
        children = np.array([self.left_child, self.right_child])
        each_once = sorted(children.ravel().tolist()) == [*range(~splits, 0), *range(1, splits)]
        downwards = ((children < 0) | (children > np.arange(splits))).all()
        _require(each_once and downwards, "nodes are not connected as a tree")
        ends, words = self.cat_boundaries.tolist(), self.cat_threshold
        _require(
            ends[:1] == [0] and ends[-1] == len(words) and ends == sorted(set(ends)),
            "sets of levels overlap",
        )
        _require(((words >= 0) & (words < 2**32)).all(), "sets of levels are out of range")
        for position, decision, threshold in zip(
            self.split_feature, self.decision_type, self.threshold.tolist(), strict=True
        ):
            _require(0 <= position < len(features), "split is on an unknown feature")
            if features[position].kind == "categorical":
                valid = decision in _CATEGORICAL_DECISIONS and threshold in range(len(ends) - 1)
            else:
                valid = decision in _NUMERIC_DECISIONS
            _require(valid, "split does not suit its feature")


_DTYPES: dict[str, Any] = {
    f.name: np.int64 if f.type == "IntArray" else np.float64 for f in fields(Tree)
}


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"a tree's {fault}")


def parse_trees(model_text: str) -> list[Tree]:
    """The trees in text that LightGBM has just written, less any placeholder without a split."""
    trees = []
    for block in model_text.partition("\nend of trees")[0].split("\nTree=")[1:]:
        lines = (line.partition("=") for line in block.splitlines())
        values = {key: text.split() for key, _, text in lines}
        if values["num_leaves"] != ["1"]:
            trees.append(Tree.from_lists({"cat_boundaries": [0], "cat_threshold": [], **values}))
    return trees


def model_text(trees: Sequence[Tree], feature_names: Sequence[str]) -> str:
    """A LightGBM model whose raw score is the sum of the trees."""
    blocks = [f"Tree={number}\n{_tree_text(tree)}\n\n" for number, tree in enumerate(trees)]
    header = {
        "version": "v4",
        "num_class": 1,
        "num_tree_per_iteration": 1,
        "label_index": 0,
        "max_feature_idx": len(feature_names) - 1,
        "feature_names": " ".join(feature_names),
        "feature_infos": " ".join(["none"] * len(feature_names)),
        "tree_sizes": " ".join(str(len(block)) for block in blocks),
    }
    return f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n\npandas_categorical:null\n"


def _tree_text(tree: Tree) -> str:
    sizes = {"num_leaves": len(tree.leaf_value), "num_cat": len(tree.cat_boundaries) - 1}
    arrays = {
        name: " ".join(map(repr, values))
        for name, values in tree.to_lists().items()
        if sizes["num_cat"] or not name.startswith("cat_")
    }
    return _lines({**sizes, **arrays, "is_linear": 0, "shrinkage": 1})


def _lines(entries: Mapping[str, object]) -> str:
    return "".join(f"{key}={value}\n" for key, value in entries.items())
