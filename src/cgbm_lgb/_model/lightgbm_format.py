"""LightGBM's text form of a model. We read it ourselves, since damage crashes its own parser."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

from cgbm_lgb._model.trees import Tree, check_structure

_TREE = "\nTree="
#: An unused feature, the range of a number, or the codes of a categorical's levels.
_FEATURE_INFO = re.compile(r"none|\[.*]|-?\d{1,10}(:-?\d{1,10})*")


@dataclass(frozen=True)
class LightGBMModel:
    """What a model text holds. Its trees are yet to be checked against the features."""

    header: Mapping[str, str]
    trees: list[Tree]
    #: The sum of the trees without a split, and the number of all trees.
    constant: float
    n_rounds: int
    #: The features that were declared categorical.
    categorical: list[int]
    #: The categories of each ``category`` column of the training frame, in column order.
    categories: list[list[Any]]
    #: By categorical feature, the codes that had a bin.
    binned: Mapping[int, set[int]]


def parse_trees(text: str) -> list[Tree]:
    """The trees in text that LightGBM has just written, less any placeholder without a split."""
    blocks = map(_entries, _sections(text)[1:])
    return [_tree(block) for block in blocks if block["num_leaves"] != "1"]


def binned_levels(text: str) -> dict[int, set[int]]:
    """By categorical feature, the codes that had a bin, from a model text or its header."""
    infos = _entries(text.partition(_TREE)[0]).get("feature_infos", "")
    return {
        position: {int(code) for code in info.split(":")} - {-1}
        for position, info in enumerate(infos.split())
        if info != "none" and not info.startswith("[")
    }


def parse(text: str) -> LightGBMModel:
    """Any model text, or a ValueError."""
    head, *texts = _sections(text)
    header, blocks = _entries(head), list(map(_entries, texts))
    _, marker, categories = text.rpartition("\npandas_categorical:")
    if not head.startswith("tree\n") or "feature_names" not in header:
        raise ValueError("it is not a LightGBM model")
    if not (marker or text.rstrip().endswith("end of parameters")):
        raise ValueError("it is cut short")
    if any(block.get("is_linear") == "1" for block in blocks):
        raise ValueError("it has linear trees, and leaves are constants here")
    try:
        _check_header(header, texts)
        constant = sum(float(b["leaf_value"]) for b in blocks if b["num_leaves"] == "1")
        if not isfinite(constant):
            raise ValueError("a tree's leaves are not finite")
        trees = [_tree(block) for block in blocks if block["num_leaves"] != "1"]
        check_structure(trees, int(header["max_feature_idx"]) + 1)
        levels = [list(own) for own in (json.loads(categories) or [])] if marker else []
    except (KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"it is damaged: {error!r}") from None
    declared = re.search(r"\n\[categorical_feature: ([\d,]*)]", text)
    categorical = [int(number) for number in re.findall(r"\d+", declared[1] if declared else "")]
    binned = binned_levels(head)
    return LightGBMModel(header, trees, constant, len(blocks), categorical, levels, binned)


def _check_header(header: Mapping[str, str], texts: Sequence[str]) -> None:
    # The text has no checksum, so only these sizes tell of a lost digit or sign. Like LightGBM,
    # we do without them if they have been removed to edit a tree.
    sizes = [str(len(text) + len(_TREE)) for text in texts]
    if "tree_sizes" in header and header["tree_sizes"].split() != sizes:
        raise ValueError("its trees do not have the lengths in tree_sizes")
    if "average_output" in header and not texts:
        raise ValueError("it averages no trees")
    names, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    if not len(set(names)) == len(names) == len(infos) == int(header["max_feature_idx"]) + 1:
        raise ValueError("its features do not add up")
    if not all(map(_FEATURE_INFO.fullmatch, infos)):
        raise ValueError("feature_infos is malformed")
    objective, *options = header.get("objective", "").split(" ")
    if objective == "binary" and not 0 < float("".join(options).removeprefix("sigmoid:")) < inf:
        raise ValueError("its sigmoid is out of range")


def _sections(text: str) -> list[str]:
    """The header, and then each tree."""
    return text.partition("\nend of trees")[0].split(_TREE)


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
