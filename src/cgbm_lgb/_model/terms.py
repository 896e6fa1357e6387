"""The terms that add up to a parameter, beside its intercept and its offset."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cgbm_lgb._model import tree_shap
from cgbm_lgb._model.masks import Steps
from cgbm_lgb._model.scoring import Forest
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array, IntArray


class Term(ABC):
    """A function of the features, on a parameter's link scale.

    A kind of term has to say which trees it equals. Its predictions, SHAP values, rating tables
    and exports all follow from those, unless it has a faster way to the same numbers.
    """

    @abstractmethod
    def as_trees(self) -> Sequence[Tree]:
        """Trees whose sum is exactly this term."""

    @abstractmethod
    def recoded(self, positions: IntArray, codes: Mapping[int, IntArray]) -> Self:
        """The same term on features and levels that are numbered otherwise, as ``Tree.recoded``."""

    @property
    def features(self) -> set[int]:
        """The positions of the features that it depends on."""
        return {position for tree in self.as_trees() for position in tree.split_feature.tolist()}

    def as_steps(self) -> Steps | None:
        """This term, if it is a step function of one feature."""
        return None

    def predict(self, matrix: Array) -> Array:
        return Forest([self.as_trees()]).score(matrix)[0]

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
class Trees(Term):
    """A sum of trees. Unless it is ``BoostedTrees``, it came with ``init_model``."""

    trees: Sequence[Tree]

    def as_trees(self) -> Sequence[Tree]:
        return self.trees

    def recoded(self, positions: IntArray, codes: Mapping[int, IntArray]) -> Self:
        return replace(self, trees=[tree.recoded(positions, codes) for tree in self.trees])


@dataclass(frozen=True, eq=False)
class BoostedTrees(Trees):
    """The trees that the cycle grew. They are always a parameter's last term."""

    #: How many of them there are after each round. In an average, a round has one of each fit.
    round_ends: Sequence[int]


#: The forest of some parameters, and each term that it lacks, after its parameter's number.
_Plan = tuple[Forest, list[tuple[int, Term]]]


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of all parameters. Trees and one-way tables are scored together, in one pass."""

    by_parameter: Mapping[str, Sequence[Term]]

    @cached_property
    def trees(self) -> dict[str, list[Tree]]:
        """By parameter, the trees of those terms that are sums of trees."""
        return {
            name: [tree for term in terms if isinstance(term, Trees) for tree in term.trees]
            for name, terms in self.by_parameter.items()
        }

    @cached_property
    def boosted(self) -> dict[str, BoostedTrees]:
        return {
            name: term
            for name, terms in self.by_parameter.items()
            for term in terms
            if isinstance(term, BoostedTrees)
        }

    @property
    def has_inherited(self) -> bool:
        """Whether some of them came with ``init_model``."""
        return any(type(term) is Trees for terms in self.by_parameter.values() for term in terms)

    def predict(
        self, matrix: Array, n_jobs: int | None, n_trees: Mapping[str, int] | None = None
    ) -> Array:
        """Each parameter's sum, with shape (parameters, rows).

        With ``n_trees``, only those parameters are scored, each with that many of its trees.
        """
        names = frozenset(self.by_parameter if n_trees is None else n_trees)
        if names not in self._plans:
            self._plans[names] = self._plan(names)
        forest, others = self._plans[names]
        counts = None if n_trees is None else [n_trees.get(name, 0) for name in self.trees]
        sums = forest.score(matrix, counts, n_jobs)
        for number, term in others:
            sums[number] += term.predict(matrix)
        return sums

    def on_feature(self, position: int, names: Sequence[str]) -> Terms:
        """For some parameters, only the trees and the other terms that depend on one feature."""

        def part(name: str) -> list[Term]:
            others = [term for term in self.by_parameter[name] if not isinstance(term, Trees)]
            trees = Trees([tree for tree in self.trees[name] if position in tree.split_feature])
            return [trees, *(term for term in others if position in term.features)]

        return Terms({name: part(name) for name in names})

    def _plan(self, names: Collection[str]) -> _Plan:
        steps: list[list[Steps]] = [[] for _ in self.by_parameter]
        others = []
        for number, (name, terms) in enumerate(self.by_parameter.items()):
            for term in terms if name in names else ():
                if own := term.as_steps():
                    steps[number].append(own)
                elif not isinstance(term, Trees):
                    others.append((number, term))
        trees = [own if name in names else [] for name, own in self.trees.items()]
        return Forest(trees, steps), others

    @cached_property
    def _plans(self) -> dict[frozenset[str], _Plan]:
        """For each set of parameters that has been asked for."""
        return {}
