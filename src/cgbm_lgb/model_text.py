"""LightGBM's text form of a model. We read it ourselves, since damage crashes its own parser."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cgbm_lgb.trees import Tree


@dataclass(frozen=True)
class LightGBMModel:
    """What a model text holds. Its trees have not been checked."""

    header: Mapping[str, str]
    trees: list[Tree]
    #: The sum of the trees without a split, and the number of all trees.
    constant: float
    n_rounds: int
    #: The features that were declared categorical.
    categorical: list[int]
    #: The categories of each ``category`` column of the training frame, in column order.
    categories: list[list[Any]]


def parse_trees(text: str) -> list[Tree]:
    """The trees in text that LightGBM has just written, less any placeholder without a split."""
    return [_tree(block) for block in _blocks(text) if block["num_leaves"] != "1"]


def parse(text: str) -> LightGBMModel:
    """Any model text, or a ValueError."""
    head = text.partition("\nTree=")[0].partition("\nend of trees")[0]
    header, blocks = _entries(head), _blocks(text)
    _, marker, categories = text.rpartition("\npandas_categorical:")
    if not head.startswith("tree\n") or "feature_names" not in header:
        raise ValueError("it is not a LightGBM model")
    whole = marker or text.rstrip().endswith("end of parameters")
    if not whole or len(blocks) != len(header.get("tree_sizes", "").split()):
        raise ValueError("it is cut short")
    if any(block.get("is_linear") == "1" for block in blocks):
        raise ValueError("it has linear trees, and leaves are constants here")
    try:
        constant = sum(float(b["leaf_value"]) for b in blocks if b["num_leaves"] == "1")
        trees = [_tree(block) for block in blocks if block["num_leaves"] != "1"]
        levels = [list(own) for own in (json.loads(categories) or [])] if marker else []
    except (KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"it is damaged: {error!r}") from None
    declared = re.search(r"\n\[categorical_feature: ([\d,]*)]", text)
    categorical = [int(number) for number in re.findall(r"\d+", declared[1] if declared else "")]
    return LightGBMModel(header, trees, constant, len(blocks), categorical, levels)


def _blocks(text: str) -> list[dict[str, str]]:
    return [_entries(block) for block in text.partition("\nend of trees")[0].split("\nTree=")[1:]]


def _entries(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _tree(block: Mapping[str, str]) -> Tree:
    lists = {key: text.split() for key, text in block.items()}
    return Tree.from_lists({"cat_boundaries": [0], "cat_threshold": [], **lists})


def write(
    trees: Sequence[Tree],
    feature_names: Sequence[str],
    intercept: float | None = None,
    objective: str | None = None,
) -> str:
    """A model whose raw score is the sum of the trees, and of an intercept if there is one."""
    if intercept is not None and trees:
        trees = [trees[0].rescaled(1.0, intercept), *trees[1:]]
    texts = [_tree_text(tree.to_lists()) for tree in trees]
    if intercept is not None and not trees:
        texts = [_tree_text({"leaf_value": [intercept], "leaf_count": [1], "cat_boundaries": [0]})]
    blocks = [f"Tree={number}\n{text}\n\n" for number, text in enumerate(texts)]
    header = {
        "version": "v4",
        "num_class": 1,
        "num_tree_per_iteration": 1,
        "label_index": 0,
        "max_feature_idx": len(feature_names) - 1,
        **({"objective": objective} if objective else {}),
        "feature_names": " ".join(feature_names),
        "feature_infos": " ".join(["none"] * len(feature_names)),
        "tree_sizes": " ".join(str(len(block)) for block in blocks),
    }
    return f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n\npandas_categorical:null\n"


def _tree_text(lists: Mapping[str, Sequence[Any]]) -> str:
    sizes = {"num_leaves": len(lists["leaf_value"]), "num_cat": len(lists["cat_boundaries"]) - 1}
    arrays = {
        name: " ".join(map(repr, values))
        for name, values in lists.items()
        if sizes["num_cat"] or not name.startswith("cat_")
    }
    return _lines({**sizes, **arrays, "is_linear": 0, "shrinkage": 1})


def _lines(entries: Mapping[str, object]) -> str:
    return "".join(f"{key}={value}\n" for key, value in entries.items())
