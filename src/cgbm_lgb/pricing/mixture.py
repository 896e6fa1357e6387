"""A policy's total in closed form: a mixture, over the number of claims, of the severity's sums."""

from collections.abc import Callable

import numpy as np

from cgbm_lgb.arrays import Array, Mask
from cgbm_lgb.pricing.policies import BLOCK, Policies, closed_under_sums


def applies(policies: Policies) -> Mask:
    return policies.ground_up & (
        closed_under_sums(policies.severity) and not policies.severity.atoms
    )


def mix(policies: Policies, x: Array, *terms: Callable[..., Array]) -> Array:
    """For each term, the sum over ``k >= 1`` of ``P(N = k) term(x, **parameters of k claims)``.

    The first term must not be much above 1, since it decides where the sum may end.
    """
    mean, variance = policies.expected_claims, policies.count_variance
    start = np.maximum(np.floor(mean - 40 * np.sqrt(variance)), 1)
    # Extra zeros lower the mean, but not the most likely count above 0, which is below this.
    past_peak = mean + variance / mean
    totals = np.zeros((len(terms), len(x)))
    rows, done = np.arange(len(x)), 0
    while rows.size:
        width = int(np.clip(done // 4, 1, 1 + BLOCK // rows.size))
        k = (start[rows] + np.arange(done, done + width)[:, None]).ravel()
        repeated = np.tile(rows, width)
        own = policies[repeated]
        chance = np.exp(own.frequency.logpdf(k, **own.counts))
        values = own.severity.totals(own.amounts, k)
        for total, term in zip(totals, terms, strict=True):
            total[rows] += (chance * term(x[repeated], **values)).reshape(width, -1).sum(axis=0)
        last = slice(-rows.size, None)
        rows = rows[(k[last] < past_peak[rows]) | (chance[last] > 1e-12 * totals[0, rows])]
        done += width
    return totals
