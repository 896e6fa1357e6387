"""A policy's total in closed form: a mixture, over the number of claims, of the severity's sums."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array, Mask
from cgbm_lgb.distributions._numerics import take
from cgbm_lgb.pricing._totals.policies import BLOCK, Policies, blocks, closed_under_sums

_FEW = 4096


def applies(policies: Policies) -> Mask:
    return policies.ground_up & (
        closed_under_sums(policies.severity) and not policies.severity.atoms
    )


def first_guess(policies: Policies, tail: Array) -> Array:
    """Near the amount that is exceeded with probability ``tail``.

    It is Wilson and Hilferty's quantile of a gamma with the moments of a total that is not 0.
    """
    chance = -np.expm1(policies.log_no_payment)
    ninth = (chance * (1 + policies.var / policies.mean**2) - 1) / 9
    root = 1 - ninth - np.sqrt(ninth) * special.ndtri(tail / chance)
    return policies.mean / chance * np.where(root > 0, np.maximum(root, 0.2), 1) ** 3


def mix(policies: Policies, x: Array, *terms: Callable[..., Array], money: bool = False) -> Array:
    """For each term, the sum over ``k >= 1`` of ``P(N = k) term(x, **parameters of k claims)``.

    The first term decides where the sum may end. It must not be much above 1 or, if it is
    ``money``, above the mean of those claims.
    """
    totals = np.zeros((len(terms), len(x)))
    for part in blocks(len(x), 4):
        totals[:, part] = _mix(policies[part], x[part], terms, money)
    return totals


def _mix(policies: Policies, x: Array, terms: Sequence[Callable[..., Array]], money: bool) -> Array:
    mean, variance = policies.expected_claims, policies.count_variance
    start = np.maximum(np.floor(mean - 40 * np.sqrt(variance)), 1)
    # Extra zeros lower the mean, but not the most likely count above 0, which is below this.
    past_peak = mean + variance / mean
    totals = np.zeros((len(terms), len(x)))
    rows, done = np.arange(len(x)), 0
    while rows.size:
        # Few rows take several counts at a time, or the calls would cost more than the sums.
        width = min(max(done // 4, min(_FEW // rows.size, 8), 1), 1 + BLOCK // rows.size)
        k = (start[rows] + np.arange(done, done + width)[:, None]).ravel()
        repeated = np.tile(rows, width)
        chance = np.exp(policies.frequency.logpdf(k, **take(policies.counts, repeated)))
        values, at = policies.severity.totals(take(policies.amounts, repeated), k), x[repeated]
        for total, term in zip(totals, terms, strict=True):
            total[rows] += (chance * term(at, **values)).reshape(width, -1).sum(axis=0)
        k, most = k[-rows.size :], chance[-rows.size :]
        if money:
            most *= k * policies.payment_mean[rows]
        rows = rows[(k < past_peak[rows]) | (most > 1e-12 * totals[0, rows])]
        done += width
    return totals
