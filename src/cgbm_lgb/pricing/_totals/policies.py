"""Policies: how many claims each has, how large they are, and what is paid of each."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions import (
    CountFamily,
    Family,
    NegativeBinomial,
    Poisson,
    PoissonInverseGaussian,
)
from cgbm_lgb.distributions._numerics import take
from cgbm_lgb.distributions._zero_modified import ZeroModified

#: The most numbers in one temporary array.
BLOCK = 2**16
#: Poisson counts with a random rate, whose every fraction is again such a count.
MIXED_POISSON = (Poisson, NegativeBinomial, PoissonInverseGaussian)


@dataclass(frozen=True, eq=False)
class Policies:
    """Of each claim Y, ``min(Y, limit) - min(Y, deductible)`` is paid.

    Claims are independent of each other and of their number. An argument ``x`` has a row for
    each policy, and any number of columns.
    """

    frequency: CountFamily
    #: The parameters of each policy's number of claims, exposure included.
    counts: Mapping[str, Array]
    severity: Family
    #: The parameters of one ground-up claim.
    amounts: Mapping[str, Array]
    deductible: Array
    limit: Array

    def __len__(self) -> int:
        return len(self.limit)

    def __getitem__(self, rows: IntArray | Mask | slice) -> Policies:
        counts, amounts = take(self.counts, rows), take(self.amounts, rows)
        terms = self.deductible[rows], self.limit[rows]
        return Policies(self.frequency, counts, self.severity, amounts, *terms)

    def without_limit(self) -> Policies:
        return replace(self, limit=np.full(len(self), np.inf))

    @property
    def name(self) -> str:
        return f"{self.frequency.name} with {self.severity.name}"

    # The number of claims.

    @cached_property
    def expected_claims(self) -> Array:
        return self.frequency.mean(**self.counts)

    @cached_property
    def count_variance(self) -> Array:
        return self.frequency.var(**self.counts)

    def log_pgf(self, d: Any) -> Any:
        """``log E[(1 - d)^N]``, for ``d`` with a row for each policy."""
        return self.frequency.log_pgf(d, **{k: v[:, None] for k, v in self.counts.items()})

    # One payment.

    @cached_property
    def width(self) -> Array:
        """The largest payment."""
        return np.minimum(self.limit, self.severity.support.upper) - self.deductible

    @cached_property
    def ground_up(self) -> Mask:
        return (self.deductible == 0) & (self.limit == np.inf)

    @cached_property
    def paid(self) -> Array:
        """The chance that a claim leads to a payment."""
        if not (self.deductible.any() or self.severity.atoms):
            return np.ones(len(self))
        return np.where(self.width > 0, self.at(self.severity.sf, self.deductible), 0.0)

    @cached_property
    def capped(self) -> Array:
        """The chance that a claim leads to the largest payment."""
        if not (limited := self.limit < self.severity.support.upper).any():
            return np.zeros(len(self))
        return np.where(limited, self.at(self.severity.sf, self.limit), 0.0)

    @property
    def has_transform(self) -> bool:
        """Whether the payments' Laplace transform has a closed form."""
        closed_form = type(self.severity).log_laplace is not Family.log_laplace
        return closed_form and bool(self.ground_up.all())

    def log_laplace(self, s: Any) -> Any:
        return self.severity.log_laplace(s, **{k: v[:, None] for k, v in self.amounts.items()})

    def payment_sf(self, x: Array) -> Array:
        return np.where(x < self.width[:, None], self._above_deductible(self.severity.sf, x), 0.0)

    def payment_pdf(self, x: Array) -> Array:
        density = np.exp(self._above_deductible(self.severity.logpdf, x))
        return np.where((x > 0) & (x < self.width[:, None]), density, 0.0)

    def limited_payment(self, x: Array) -> Array:
        """``E[min(payment, x)]``."""
        x = np.minimum(x, self.width[:, None])
        result = self._above_deductible(self.severity.limited_mean, x)
        if self.deductible.any():
            result -= self.at(self.severity.limited_mean, self.deductible)[:, None]
        # Far in the tail, that difference has no digits left.
        if (remote := np.flatnonzero(self.paid < 1e-4)).size:
            own, columns = self[remote], x.shape[1]
            start = np.repeat(own.deductible, columns)
            values = {name: np.repeat(value, columns) for name, value in own.amounts.items()}
            layers = self.severity.layer(start, start + x[remote].ravel(), **values)
            result[remote] = layers.reshape(-1, columns)
        return np.where(x > 0, result, 0.0)

    @cached_property
    def payment_mean(self) -> Array:
        if self.ground_up.all():
            return self.severity.mean(**self.amounts)
        parameters = {name: self.amounts[name] for name in self.severity.parameters}
        claim = self.severity.distribution(exposure=None, **parameters)
        return claim.layer(self.deductible, np.maximum(self.width, 0))

    @cached_property
    def payment_variance(self) -> Array:
        whole = self.severity.var(**self.amounts)
        if self.ground_up.all():
            return whole
        square = whole + self.severity.mean(**self.amounts) ** 2
        limited = self.limit < self.severity.support.upper
        square[limited] = self[limited].at(self.severity.limited_square, self.limit[limited])
        cut = self.deductible > 0
        square[cut] -= self[cut].at(self.severity.limited_square, self.deductible[cut])
        square -= 2 * self.deductible * self.payment_mean
        variance = np.maximum(square - self.payment_mean**2, 0)
        return np.where(self.payment_mean < np.inf, variance, np.inf)

    @cached_property
    def typical_payment(self) -> Array:
        """A rough size of a payment that is made, finite however heavy the tail."""
        mean = self.payment_mean / self.paid
        if (heavy := np.flatnonzero(~(self.severity.var(**self.amounts) < np.inf))).size:
            own = self[heavy]
            mean = mean.copy()
            mean[heavy] = np.minimum(mean[heavy], own.payment_isf(0.1))
        return mean

    def payment_isf(self, share: Array | float) -> Array:
        """The amount that this share of the payments that are made exceeds."""
        level = 1 - np.maximum(share * self.paid, 1e-15)
        return np.minimum(self.severity.ppf(level, **self.amounts) - self.deductible, self.width)

    # A policy's total.

    @cached_property
    def payments(self) -> Array:
        """The expected number of payments."""
        return self.expected_claims * self.paid

    @cached_property
    def greatest(self) -> Array:
        return self.width * self.frequency.ppf(np.ones(len(self)), **self.counts)

    @cached_property
    def mean(self) -> Array:
        return self.expected_claims * self.payment_mean

    @cached_property
    def var(self) -> Array:
        of_counts = self.count_variance * self.payment_mean**2
        return self.expected_claims * self.payment_variance + of_counts

    @cached_property
    def log_no_payment(self) -> Array:
        if (self.paid == 1).all():
            return self.frequency.logpdf(np.zeros(len(self)), **self.counts)
        return self.log_pgf(self.paid[:, None])[:, 0]

    @cached_property
    def max_payments(self) -> Array:
        """A number of payments that is exceeded with a chance too small to show in any result."""
        mean = self.payments
        # The variance over the mean is the scale on which the longest tails of counts decay.
        scale = 1 + self.paid * np.maximum(self.count_variance / self.expected_claims - 1, 0)
        return np.ceil(mean + 12 * np.sqrt(mean * scale) + 60 * scale)

    def sample(self, rng: np.random.Generator, rows: IntArray) -> Array:
        """One total for each of these rows."""
        totals = np.empty(len(rows))
        stride = max(1, int(8 * BLOCK / (1 + self.expected_claims.max(initial=0))))
        for start in range(0, len(rows), stride):
            chosen = rows[start : start + stride]
            counts = self.frequency.sample(rng, **take(self.counts, chosen)).astype(np.intp)
            owner = np.repeat(np.arange(len(chosen)), counts)
            own = self[chosen[owner]]
            claims = self.severity.sample(rng, **own.amounts)
            payments = (claims - own.deductible).clip(0, own.width)
            totals[start : start + stride] = np.bincount(owner, payments, len(chosen))
        return totals

    def distinct(self, counts_too: bool) -> tuple[IntArray, IntArray]:
        """A row of each kind of payment, or of policy, and each row's place among those.

        Their order does not depend on that of the rows.
        """
        columns = [*self.amounts.values(), self.deductible, self.limit]
        columns += self.counts.values() if counts_too else []
        table = pd.DataFrame(dict(enumerate(columns)), copy=False)
        kind, keys = pd.factorize(pd.util.hash_pandas_object(table, index=False), sort=True)
        examples = np.empty(len(keys), dtype=np.intp)
        examples[kind] = np.arange(len(kind))
        return examples, kind

    def at(self, method: Callable[..., Array], x: Array) -> Array:
        return method(np.minimum(x, np.nextafter(self.severity.support.upper, 0)), **self.amounts)

    def _above_deductible(self, method: Callable[..., Array], x: Array) -> Array:
        """Families take flat arrays, so the parameters are repeated, for some rows at a time."""
        result = np.minimum(
            self.deductible[:, None] + x, np.nextafter(self.severity.support.upper, 0)
        )
        columns = result.shape[1]
        for rows in blocks(len(self), columns):
            values = {name: np.repeat(v[rows], columns) for name, v in self.amounts.items()}
            result[rows] = method(result[rows].ravel(), **values).reshape(-1, columns)
        return result


def blocks(count: int, size_of_each: int) -> list[slice]:
    """Slices of ``count`` things, each slice small enough for the processor's cache."""
    stride = max(1, BLOCK // max(size_of_each, 1))
    return [slice(start, start + stride) for start in range(0, count, stride)]


def closed_under_sums(family: Family) -> bool:
    """Whether the family's exposure means a sum of that many independent units."""
    return family.exposure_powers is not None and not isinstance(family, ZeroModified)


def check_families(frequency: Family, severity: Family) -> CountFamily:
    """Refuse families that do not describe a number of claims and an amount."""
    if not isinstance(frequency, CountFamily):
        raise ValueError(
            f"The frequency must be a family of counts, such as 'poisson' or 'negative_binomial', "
            f"not {frequency.name!r}."
        )
    if type(frequency).log_pgf is CountFamily.log_pgf:
        raise ValueError(f"To add up claims, the family {frequency.name!r} needs a log_pgf().")
    if severity.support.lower < 0:
        reason = "can be negative"
    elif severity.discrete or any(severity.atoms):
        reason = "has a mass at amounts above 0"
    else:
        return frequency
    raise ValueError(
        f"{severity.name!r} {reason}, so it cannot be the severity. Use a family of amounts, "
        "such as 'gamma', 'lognormal' or 'spliced'."
    )
