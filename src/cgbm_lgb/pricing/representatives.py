"""A few policies, each taken so many times, that stand for a large portfolio.

A total's log-transform is a sum over policies, of functions that are nearly combinations of a few
*traits*: each policy's expected cost in some layers, and its departure from a Poisson count. So
policies are drawn by how unusual their traits are, and weighted so that every trait keeps its exact
total. The next level draws four times as many, up to all, which is how the error is checked.
"""

from functools import cached_property

import numpy as np

from cgbm_lgb.arrays import Array
from cgbm_lgb.pricing.policies import Policies, closed_under_sums

_FIRST_DRAW = 256
_LAYERS = 12


class Representatives:
    def __init__(self, policies: Policies) -> None:
        examples, kind = policies.distinct(counts_too=True)
        self.policies, self.copies = policies[examples], np.bincount(kind).astype(float)

    def at(self, level: int) -> tuple[Policies, Array]:
        """Some policies, and the number of copies of each."""
        wanted = _FIRST_DRAW * 4**level
        if len(self.copies) <= 2 * wanted:
            return self.policies, self.copies
        traits, leverage = self._traits
        chance = np.minimum(wanted * leverage, 1)
        # Evenly spaced draws, in an order that has nothing to do with the traits or the rows.
        drawn = np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0) > 0
        drawn |= chance == 1
        own, weight = traits[:, drawn], 1 / chance[drawn]
        # The least change of the weights that restores the totals. A certain draw keeps its own.
        freedom = np.sqrt(weight - 1)
        change = np.linalg.lstsq(own * freedom, traits.sum(axis=1) - own @ weight, rcond=1e-11)[0]
        return self.policies[drawn], self.copies[drawn] * (weight + freedom * change)

    @cached_property
    def _traits(self) -> tuple[Array, Array]:
        """Each trait by policy, as a share of its total, and each policy's claim to be drawn."""
        policies, claims = self.policies, self.policies.expected_claims
        examples, kind = policies.distinct(counts_too=False)
        kinds, payments = policies[examples], self.copies * claims * policies.paid
        typical = np.exp(np.average(np.log(kinds.typical_payment)[kind], weights=payments))
        tops = typical * np.geomspace(1 / 8, 30 * max(payments.sum(), 30), _LAYERS)
        limited = kinds.limited_payment(np.broadcast_to(tops, (len(kinds), _LAYERS)))
        layers = [kinds.paid, *np.diff(limited, prepend=0.0).T, kinds.payment_variance]
        size, paid = limited[kind, -1], policies.paid

        traits = np.empty((len(layers) + 6, len(claims)))
        for trait, layer in zip(traits, layers, strict=False):
            trait[:] = claims * layer[kind] if np.isfinite(layer).all() else 0.0
        traits[-6] = claims * size**2
        traits[-5] = policies.count_variance * size**2
        for trait, scale in zip(traits[-4:], (0, 1, 8, 64), strict=True):
            shortfall = paid * size / (size + scale * typical * paid)
            trait[:] = policies.log_pgf(shortfall[:, None])[:, 0]
        traits *= self.copies
        totals = np.abs(traits).sum(axis=1, keepdims=True)
        # A layer that a light tail does not reach holds only rounding errors.
        traits /= np.maximum(
            totals, 1e-6 * totals[1 : _LAYERS + 1].sum() * _is_layer(len(traits)) + 1e-300
        )

        values, vectors = np.linalg.eigh(traits @ traits.T)
        kept = values > 1e-12 * values[-1]
        leverage = np.zeros(len(claims))
        for direction in (vectors[:, kept] / np.sqrt(values[kept])).T:
            leverage += (direction @ traits) ** 2
        leverage = (leverage / leverage.sum() + payments / payments.sum()) / 2
        if not (closed_under_sums(policies.frequency) and policies.frequency.name != "binomial"):
            # Such a transform can circle 0, and then has no fractional power.
            leverage[policies.log_no_payment < np.log(0.55)] = 1
        return traits, leverage


def _is_layer(n_traits: int) -> Array:
    return ((np.arange(n_traits) >= 1) & (np.arange(n_traits) <= _LAYERS))[:, None] * 1.0
