"""Each policy's total over several independent perils, whose transforms multiply.

As in a window, the outcomes in which at most one payment is below its limit are taken out of the
series, and added back in closed form. Each peril has a limit of its own, so those outcomes are
listed by their number of payments at each limit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions._numerics import expm1
from cgbm_lgb.pricing._totals import window
from cgbm_lgb.pricing._totals.base import Total, aligned, resolution
from cgbm_lgb.pricing._totals.policies import Policies, blocks
from cgbm_lgb.pricing._totals.transform import Grid

#: An outcome is not listed if its chance is below this share of that of any payment.
_UNLIKELY = 1e-12
#: The most outcomes that are tried for one block of policies.
_MOST_OUTCOMES = 2**24
_ALL = slice(None)

#: For each peril: the positions of the totals that it can add to, and its policies there.
Covers = list[tuple[IntArray, Policies]]


class SumOfPerils(Total):
    """``paying`` has the rows in which each peril can lead to a payment."""

    def __init__(self, perils: Sequence[Policies], paying: Sequence[Mask]) -> None:
        self._perils, self._paying = perils, paying
        self.name = f"{len(perils)} perils" if len(perils) > 1 else perils[0].name

    @cached_property
    def log_zero(self) -> Array:  # type: ignore[override]
        return self._each("log_no_payment").sum(axis=0)

    @cached_property
    def payments(self) -> Array:  # type: ignore[override]
        return self._each("payments").sum(axis=0)

    @cached_property
    def typical(self) -> Array:  # type: ignore[override]
        costs = self._each("payments") * self._each("typical_payment")
        return costs.sum(axis=0) / -np.expm1(self.log_zero)

    @cached_property
    def greatest(self) -> Array:  # type: ignore[override]
        return self._each("greatest").sum(axis=0)

    @cached_property
    def widths(self) -> Array:
        return self._each("width", otherwise=np.inf)

    @cached_property
    def width(self) -> Array:  # type: ignore[override]
        most = self._each("width").max(axis=0)
        return np.where(self.widths.min(axis=0) == most, most, np.inf)

    def mean(self, row: IntArray) -> Array:
        return self._each("mean", row).sum(axis=0)

    def var(self, row: IntArray) -> Array:
        return self._each("var", row).sum(axis=0)

    def max_payments(self, row: IntArray) -> Array:
        return self._each("max_payments", row).sum(axis=0)

    def sample(self, rng: np.random.Generator, row: IntArray) -> Array:
        result = np.zeros(len(row))
        for policies, paying in zip(self._perils, self._paying, strict=True):
            result[paying[row]] += policies.sample(rng, row[paying[row]])
        return result

    def mass(self, x: Array, row: IntArray) -> Array:
        """The chance of exactly x, for ``x > 0``."""
        result = np.empty(len(x))
        for part in blocks(len(x), 128):
            result[part] = _simple_outcomes(self._covers(row[part], x[part]), x[part])[1][-1]
        return result

    def on_grid(self, x: Array, row: IntArray, level: int) -> Array:
        return self.on_grids(x, row, [level])[0]

    def on_grids(self, x: Array, row: IntArray, levels: Sequence[int]) -> Sequence[Array]:
        result, terms = np.empty((len(levels), 4, len(x))), self.n_terms(x, row, False)
        for n_terms in np.unique(terms).tolist():
            alike = np.flatnonzero(terms == n_terms)
            grids = [window.series_grid(n_terms << level, level) for level in levels]
            for part in status.counted(blocks(len(alike), grids[-1].size), "block"):
                own = alike[part]
                result[..., own] = _at(self._covers(row[own], x[own]), x[own], grids)
        return list(result)

    def square_on_grid(self, row: IntArray, level: int) -> Array:
        result, resolutions = np.empty(len(row)), resolution(self.payments[row])
        units = aligned(self.typical[row], self.widths[:, row].min(axis=0))
        for steps in np.unique(resolutions).tolist():
            alike = np.flatnonzero(resolutions == steps)
            for part in blocks(len(alike), 128 * steps << level):
                own = alike[part]
                covers = self._covers(row[own], np.full(len(own), np.inf))
                result[own] = _integral_of_square(covers, units[own], steps, level)
        return result

    def _each(self, name: str, row: IntArray | slice = _ALL, otherwise: float = 0.0) -> Array:
        """One figure of the policies, by peril and row."""
        pairs = zip(self._perils, self._paying, strict=True)
        return np.array(
            [np.where(paying[row], getattr(own, name)[row], otherwise) for own, paying in pairs]
        )

    def _covers(self, row: IntArray, x: Array) -> Covers:
        """A limit above x changes nothing up to x, and the series is smoother without it."""
        covers: Covers = []
        for policies, paying in zip(self._perils, self._paying, strict=True):
            if (where := np.flatnonzero(paying[row])).size:
                own = policies[row[where]]
                limit = np.where(own.width > x[where] * (1 + 1e-12), np.inf, own.limit)
                covers.append((where, replace(own, limit=limit)))
        return covers


def _at(covers: Covers, x: Array, grids: Sequence[Grid]) -> Array:
    """On each of some ever finer grids: the four rows of a window, at one amount for each total."""
    period = window.PERIOD * x
    rest, simple = _simple_outcomes(covers, x)
    finest, result = _transform(covers, period, grids[-1]), []
    # A transform in closed form needs no cells, so a coarser grid only has fewer of its terms.
    is_exact = all(policies.has_transform for _, policies in covers)
    for grid in grids:
        transform = finest if is_exact or grid is grids[-1] else _transform(covers, period, grid)
        terms = window.series_terms(transform[:, : len(grid.s)], rest, grid)
        result.append(window.four_rows(window.sum_series(terms, x / period), x, period))
    return simple + np.array(result)


def _transform(covers: Covers, period: Array, grid: Grid) -> Any:
    """Minus that of the outcomes that are not simple."""
    log_total, one = np.zeros((2, len(period), len(grid.s)), dtype=complex)
    # Unless a payment can be at its limit, that of no payment is the same for all terms.
    has_limits = any(policies.capped.any() for _, policies in covers)
    log_none = np.zeros((len(period), len(grid.s) if has_limits else 1), dtype=complex)
    for where, policies in covers:
        rows = where if len(where) < len(period) else _ALL
        complement, free = _complement(policies, period[rows], grid), policies.paid[:, None]
        if (capped := policies.capped).any():
            end = np.where(capped > 0, policies.width / period[rows], 0.0)
            free = free - capped[:, None] * np.exp(-end[:, None] * grid.s)
        own, slope = policies.log_pgf(free), window.slope_of_pgf(policies, free)
        # The one payment below its limit is of an earlier peril, or else of this one.
        one[rows] *= np.exp(own)
        one[rows] += np.exp(log_none[rows]) * slope * (free - complement)
        log_none[rows] += own
        log_total[rows] += policies.log_pgf(complement)
    return expm1(log_none) - expm1(log_total) + one


def _integral_of_square(covers: Covers, unit: Array, steps: int, level: int) -> Array:
    """That of the survival function, as ``window.integral_of_square`` takes it for one peril."""
    grid, weights, top = window.parseval_grid(steps, level)
    log_cf, of_one = np.zeros((2, len(unit), len(grid.s)), dtype=complex)
    log_zero = np.zeros(len(unit))
    for where, policies in covers:
        complement = _complement(policies, top * unit[where], grid)
        log_cf[where] += policies.log_pgf(complement)
        of_one[where] += _rate(policies) * complement
        log_zero[where] += policies.log_no_payment
    total = np.abs(expm1(log_cf)) ** 2 @ weights * unit
    if all(policies.has_transform for _, policies in covers):
        return total
    # A jump or a kink makes the integrand wave. Most of that is one claim's, so this much of one
    # claim's integral is taken over the amounts instead, in cells that end at every limit.
    share = np.expm1(log_zero) * np.exp(log_zero) / log_zero
    edges = np.hstack([np.outer(top * unit, grid.edges), np.zeros((len(unit), len(covers)))])
    for k, (where, policies) in enumerate(covers, 1):
        edges[where, -k] = np.minimum(policies.width, top * unit[where])
    edges.sort()
    (nodes, shares), halves = np.polynomial.legendre.leggauss(4), np.diff(edges)[..., None] / 2
    x = (edges[:, :-1, None] + halves * (1 + nodes)).reshape(len(unit), -1)
    sf = np.zeros(x.shape)
    for where, policies in covers:
        sf[where] += _rate(policies) * policies.payment_sf(x[where])
    exact = (sf**2 * (halves * shares).reshape(x.shape)).sum(axis=1)
    return total + share * (exact - np.abs(of_one) ** 2 @ weights * unit)


def _rate(policies: Policies) -> Array:
    """The mean of a Poisson number of claims with the same chance of no payment, as a column."""
    return (-policies.log_no_payment.clip(-700) / policies.paid)[:, None]


def _complement(policies: Policies, unit: Array, grid: Grid) -> Any:
    parts = grid.complements(policies, unit, grid.increments(policies, unit))
    return np.hstack([own for _, own in parts])


def _simple_outcomes(covers: Covers, x: Array) -> tuple[Array, Array]:
    """The chance of all other outcomes, and what the simple ones add to the rows of a window."""
    log_none, one, log_zero = np.zeros((3, len(x)))
    free = np.zeros((len(covers), len(x)))
    for k, (where, policies) in enumerate(covers):
        free[k, where] = left = policies.paid - policies.capped
        own = policies.log_pgf(left[:, None])[:, 0]
        slope = window.slope_of_pgf(policies, left[:, None])[:, 0].real
        one[where] = one[where] * np.exp(own) + np.exp(log_none[where]) * slope * left
        log_none[where] += own
        log_zero[where] += policies.log_no_payment

    total, shift, none, ones = _listed(covers, x, free, -_UNLIKELY * np.expm1(log_zero))
    left = np.where(x[total] - shift > 1e-12 * x[total], x[total] - shift, 0.0)
    chance = none + (ones * free[:, total]).sum(axis=0)
    found = np.array([0 * left, 0 * left, shift * chance, none * (left == 0)])
    for (at, policies), factor in zip(_by_outcome(covers, total, len(x)), ones, strict=True):
        own, capped = left[at, None], policies.capped[:, None]
        limited = policies.limited_payment(own) - capped * np.minimum(own, policies.width[:, None])
        rows = (policies.payment_sf(own) - capped).clip(0), policies.payment_pdf(own), limited
        found[:3, at] += factor[at] * np.array(rows)[..., 0]
    result = np.array([np.bincount(total, own, len(x)) for own in found], dtype=float)
    if any(policies.capped.any() for _, policies in covers):
        # The simple outcomes that are not listed lie beyond x.
        beyond = (np.exp(log_none) + one - np.bincount(total, chance, len(x))).clip(0)
        result[window.SF] += beyond
        result[window.LIMITED_MEAN] += x * beyond
    return -expm1(log_none) - one, result


def _listed(
    covers: Covers, x: Array, free: Array, least: Array
) -> tuple[IntArray, Array, Array, Array]:
    """Every likely number of payments at each limit that fits into x.

    For each such outcome: its total, the sum of those payments, the chance of no other payment,
    and by peril the factor for exactly one other.
    """
    total, shift, none = np.arange(len(x)), np.zeros(len(x)), np.ones(len(x))
    ones = np.zeros((len(covers), len(x)))
    for k, (where, policies) in enumerate(covers):
        own_none, own_one = _at_limit(policies, where, len(x), least)
        if (count := own_none.shape[1]) * len(total) > _MOST_OUTCOMES:
            raise ValueError(
                "Too many sums of the perils' limits are likely for this total to be worked out. "
                "Take one peril at a time, or use sample()."
            )
        width = np.zeros(len(x))
        width[where] = np.where(policies.capped > 0, policies.width, 0.0)
        before, number = np.divmod(np.arange(count * len(total)), count)
        total = total[before]
        shift = shift[before] + number * width[total]
        ones = ones[:, before] * own_none[total, number]
        ones[k] = none[before] * own_one[total, number]
        none = none[before] * own_none[total, number]
        likely = none + (ones * free[:, total]).sum(axis=0) > least[total]
        kept = likely & (shift <= x[total] * (1 + 1e-12))
        total, shift, none, ones = total[kept], shift[kept], none[kept], ones[:, kept]
    return total, shift, none, ones


def _at_limit(policies: Policies, where: IntArray, count: int, least: Array) -> Array:
    """By total and number of payments at the limit: the chance of no other, and one's factor."""
    most = (policies.expected_claims * policies.capped).max()
    size = 2 ** int(np.ceil(np.log2(8 + 4 * most))) if most else 1
    while True:
        phases = np.exp(-2j * np.pi * np.arange(size // 2 + 1) / size)
        free = policies.paid[:, None] - policies.capped[:, None] * phases
        both = np.array([np.exp(policies.log_pgf(free)), window.slope_of_pgf(policies, free)])
        chances = fft.irfft(both, size) if most else both.real
        likely: Any = (chances > np.maximum(least[where, None], 1e-15)).any(axis=(0, 1))
        # Larger numbers wrap around, so the last ones must be as good as impossible.
        if not (most and likely[-2:].any()) or size > policies.max_payments.max():
            break
        size *= 2
    result = np.zeros((2, count, np.flatnonzero(likely).max(initial=0) + 1))
    result[0, :, 0] = 1
    result[:, where] = chances[..., : result.shape[2]]
    return result


def _by_outcome(covers: Covers, total: IntArray, count: int) -> Iterator[tuple[Mask, Policies]]:
    """For each peril: the outcomes that it can add to, and its policy in each."""
    for where, policies in covers:
        position = np.full(count, -1)
        position[where] = np.arange(len(where))
        at = position[total] >= 0
        yield at, policies[position[total[at]]]
