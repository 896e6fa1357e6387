"""The boosting loop of Delong, Lindholm and Zakrisson (2023)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from cgbm_lgb import intercepts
from cgbm_lgb.booster import Bins, Learner
from cgbm_lgb.distributions import Family
from cgbm_lgb.distributions.links import IDENTITY
from cgbm_lgb.likelihood import Likelihood
from cgbm_lgb.observations import Observations
from cgbm_lgb.settings import Plan

#: By default, a leaf with this much information takes half of its Newton step.
CREDIBILITY = 20.0


class Sample(NamedTuple):
    """Rows to learn from or to validate on."""

    rows: Observations
    bins: Bins


class Run:
    """One model in the making: a whole fit, or one fold of it."""

    def __init__(
        self,
        family: Family,
        plans: Mapping[str, Plan],
        guess: Mapping[str, float],
        train: Sample,
        validation: Sample | None = None,
    ) -> None:
        # Every parameter starts at the joint constant maximum-likelihood estimate.
        self.train = Likelihood(family, train.rows, guess)
        self.start = intercepts.maximise(self.train, guess, family.parameters)
        #: The training rows, and then the validation rows if there are any.
        self.parts = [self.train]
        bins = [train.bins]
        if validation is not None:
            self.parts.append(Likelihood(family, validation.rows, self.start))
            bins.append(validation.bins)
        self.learners = {
            name: Learner(
                name,
                self._with_credibility(name, plans[name]),
                [(own, part.scores[name]) for own, part in zip(bins, self.parts, strict=True)],
            )
            for name in train.bins.datasets
        }

    def cycle(self, rounds: Mapping[str, int]) -> Iterator[tuple[int, str]]:
        """Boost parameter ``j`` for ``rounds[j]`` rounds, yielding ``(k, j)`` after each tree.

        Between two trees, the caller may stop a parameter by lowering its entry in ``rounds``.
        """
        for k in count(1):
            running = [j for j in self.learners if k <= rounds[j]]
            if not running:
                return
            for j in running:
                gradient, curvature = self.train.direction(j)
                if self.learners[j].grow(gradient, curvature):
                    for part, scores in zip(self.parts, self.learners[j].scores(), strict=True):
                        part.move(j, scores)
                yield k, j

    def _with_credibility(self, name: str, plan: Plan) -> Plan:
        """Give ``lambda_l2`` its default: as many average rows as hold CREDIBILITY information.

        One row's information is taken as the inverse variance of its Newton step. That is the
        Fisher information if the family is right, and less under heavier tails, which then get
        more shrinkage. A location has a unit, so it is measured in its own standard deviations.
        """
        if "lambda_l2" in plan.trees:
            return plan
        variance = 1.0
        if self.train.family.links[name] is not IDENTITY:
            variance = float(np.square(self.train.direction(name)[0], dtype=float).mean())
        return replace(plan, trees={**plan.trees, "lambda_l2": CREDIBILITY * variance})
