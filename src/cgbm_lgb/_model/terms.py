"""The terms that add up to a parameter, beside its intercept and its offset."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cgbm_lgb._model import tree_shap
from cgbm_lgb._model.scoring import Forest
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array


class Term(ABC):
    """A function of the features, on a parameter's link scale.

    A kind of term only has to say which trees it equals. Its predictions, SHAP values, rating
    tables and exports all follow from those, so they cannot disagree with each other.
    """

    @abstractmethod
    def as_trees(self) -> Sequence[Tree]:
        """Trees whose sum is exactly this term."""

    def shap_values(self, matrix: Array, n_jobs: int | None) -> tuple[Array, float]:
        """An array of shape (features, rows), and the term's mean over the training rows."""
        return tree_shap.contributions(self.as_trees(), matrix, n_jobs)

    def importance(self, kind: str, n_features: int) -> Array:
        """By feature: the total ``"gain"`` of its splits, or else their number."""
        total = np.zeros(n_features)
        for tree in self.as_trees():
            np.add.at(total, tree.split_feature, tree.split_gain if kind == "gain" else 1)
        return total


@dataclass(frozen=True, eq=False)
class _Trees(Term):
    trees: Sequence[Tree]

    def as_trees(self) -> Sequence[Tree]:
        return self.trees


class InheritedTrees(_Trees):
    """The trees of one earlier fit, which came with ``init_model``."""


class BoostedTrees(_Trees):
    """The trees that the cycle grew. They are always a parameter's last term."""


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of all parameters, which are scored together in one pass over the rows."""

    by_parameter: Mapping[str, Sequence[Term]]

    @cached_property
    def trees(self) -> dict[str, list[Tree]]:
        """By parameter, all its terms as trees."""
        return self.trees_of(Term)

    @cached_property
    def boosted(self) -> dict[str, list[Tree]]:
        return self.trees_of(BoostedTrees)

    def trees_of(self, kind: type) -> dict[str, list[Tree]]:
        """By parameter, its terms of one kind as trees."""
        return {
            name: [tree for term in terms if isinstance(term, kind) for tree in term.as_trees()]
            for name, terms in self.by_parameter.items()
        }

    def predict(self, matrix: Array, n_trees: Sequence[int] | None, n_jobs: int | None) -> Array:
        """Each parameter's sum, of all its trees or its first few, as (parameters, rows)."""
        return self._forest.score(matrix, n_trees, n_jobs)

    @cached_property
    def _forest(self) -> Forest:
        return Forest(list(self.trees.values()))
