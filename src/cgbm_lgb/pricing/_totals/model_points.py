"""Model points: a few weighted policies that stand for a large portfolio.

A total's log-transform is a sum over policies, of functions that are nearly combinations of a few
*summaries*: each policy's expected cost in some layers, its skew, and its departure from a Poisson
count. So policies are drawn by how unusual their summaries are, and weighted so that every summary
keeps its exact total. The next level draws four times as many, up to all, which checks the error.
"""

from functools import cached_property

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.pricing._totals.policies import MIXED_POISSON, Policies, blocks
from cgbm_lgb.pricing._totals.stack import Stack

_FIRST_DRAW = 256
_LAYERS = 12


class ModelPoints:
    def __init__(self, policies: Policies) -> None:
        examples, kind = policies.distinct(counts_too=True)
        self.policies, self.copies = policies[examples], np.bincount(kind).astype(float)

    def at(self, level: int) -> tuple[Policies, Array]:
        """Some policies, and the number of copies of each."""
        wanted = _FIRST_DRAW * 4**level
        if len(self.copies) <= 2 * wanted:
            return self.policies, self.copies
        summaries, leverage = self._summaries
        chance = np.minimum(wanted * leverage, 1)
        # Evenly spaced draws, in an order that has nothing to do with the summaries or the rows.
        drawn = np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0) > 0
        drawn |= chance == 1
        own, weight = summaries[:, drawn], 1 / chance[drawn]
        # The least change of the weights that restores the totals. A certain draw keeps its own.
        freedom = np.sqrt(weight - 1)
        gap = summaries.sum(axis=1) - own @ weight
        change = np.linalg.lstsq(own * freedom, gap, rcond=1e-11)[0]
        return self.policies[drawn], self.copies[drawn] * (weight + freedom * change)

    @cached_property
    def _summaries(self) -> tuple[Array, Array]:
        """Each summary by policy, as a share of its total, and each policy's sampling weight."""
        policies = self.policies
        payments = self.copies * policies.expected_claims * policies.paid
        summaries = _summaries_of(policies, payments)
        summaries *= self.copies
        summaries /= np.abs(summaries).sum(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(summaries @ summaries.T)
        kept = values > 1e-12 * values[-1]
        whitening = (vectors[:, kept] / np.sqrt(values[kept])).T
        parts = blocks(len(payments), len(summaries))
        leverage = np.concatenate([((whitening @ summaries[:, p]) ** 2).sum(axis=0) for p in parts])
        leverage = (leverage / leverage.sum() + payments / payments.sum()) / 2
        if not isinstance(policies.frequency, MIXED_POISSON):
            # Where a claim is likely, such a transform can circle 0 and has no fractional power.
            leverage[policies.log_no_payment < np.log(0.55)] = 1
        return summaries, leverage


class StackedModelPoints:
    """Each peril has model points of its own."""

    def __init__(self, stack: Stack) -> None:
        self._each = [ModelPoints(part) for part in stack.parts if len(part)]

    def at(self, level: int) -> tuple[Stack, Array]:
        parts, copies = zip(*(own.at(level) for own in self._each), strict=True)
        return Stack(parts), np.concatenate(copies)


def _summaries_of(policies: Policies, payments: Array) -> Array:
    claims, paid = policies.expected_claims, policies.paid
    examples, kind = policies.distinct(counts_too=False)
    kinds = policies[examples]
    typical = np.exp(np.average(np.log(kinds.typical_payment)[kind], weights=payments))
    per_claim, below = [kinds.paid], np.zeros(len(kinds))
    for top in typical * np.geomspace(1 / 8, 30 * max(payments.sum(), 30), _LAYERS):
        # A layer that a light tail does not reach would hold only rounding errors.
        if not (pending := below < (1 - 1e-11) * kinds.payment_mean).any():
            break
        limited = below.copy()
        limited[pending] = kinds[pending].limited_payment(np.full((pending.sum(), 1), top))[:, 0]
        per_claim.append(np.maximum(limited - below, 0))
        below = limited
    at_limit = np.where(kinds.capped > 0, kinds.width / typical, 0.0)
    per_claim += [kinds.payment_variance, below**2]
    per_claim += [kinds.capped * at_limit**power for power in (3, 4)]
    summaries = [claims * each[kind] for each in per_claim if 0 < each.sum() < np.inf]

    size = below[kind]
    summaries += [policies.count_variance * size**2]
    # These add up to the third cumulant of a negative binomial number of gamma claims.
    square, extra = kinds.payment_variance[kind] + size**2, policies.count_variance - claims
    of_amounts = claims * square * (2 * square / size - size)
    of_counts = extra * size * (3 * square + 2 * extra / claims * size**2)
    summaries += [each for each in (of_amounts, of_counts) if 0 < np.abs(each).sum() < np.inf]
    # These complements would be exact for exponential claims.
    for scale in (0, 1, 8, 64):
        complement = paid * size / (size + scale * typical * paid)
        summaries.append(policies.log_pgf(complement[:, None])[:, 0])
    return np.array(summaries)
