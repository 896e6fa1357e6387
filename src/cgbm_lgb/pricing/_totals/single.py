"""The total claims of each policy on its own."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions import Spliced
from cgbm_lgb.pricing._totals import mixture
from cgbm_lgb.pricing._totals.base import Total, aligned, resolution
from cgbm_lgb.pricing._totals.policies import Policies, blocks
from cgbm_lgb.pricing._totals.window import (
    DENSITY,
    LIMITED_MEAN,
    PERIOD,
    SF,
    Window,
    integral_of_square,
    series_grid,
)


class PolicyTotal(Total):
    """In closed form where sums of claims have one, and else on a window for each amount."""

    def __init__(self, policies: Policies) -> None:
        self.policies = policies
        self.name = policies.name
        self.width = policies.width
        self._closed = mixture.applies(policies)
        if self._closed.all():
            self.last_step = 1e-4

    @cached_property
    def log_zero(self) -> Array:  # type: ignore[override]
        return self.policies.log_no_payment

    @cached_property
    def payments(self) -> Array:  # type: ignore[override]
        return self.policies.payments

    @cached_property
    def typical(self) -> Array:  # type: ignore[override]
        return self.policies.typical_payment * self.payments / -np.expm1(self.log_zero)

    @cached_property
    def greatest(self) -> Array:  # type: ignore[override]
        return self.policies.greatest

    def mean(self, row: IntArray) -> Array:
        return self.policies.mean[row]

    def var(self, row: IntArray) -> Array:
        return self.policies.var[row]

    def sample(self, rng: np.random.Generator, row: IntArray) -> Array:
        return self.policies.sample(rng, row)

    def excess(self, x: Array, row: IntArray) -> Array:
        result, closed = np.empty(len(x)), self._closed[row]
        result[~closed] = super().excess(x[~closed], row[~closed])
        result[closed] = self._mean_of(self.policies.severity.excess, x[closed], row[closed])
        return result

    def evaluate(self, x: Array, row: IntArray, wanted: int, target: Array | None = None) -> Array:
        result, closed = np.zeros((4, len(x))), self._closed[row]
        if not closed.all():
            target = None if target is None else target[~closed]
            result[:, ~closed] = super().evaluate(x[~closed], row[~closed], wanted, target)
        severity, x, row = self.policies.severity, x[closed], row[closed]
        if wanted == LIMITED_MEAN:
            result[wanted, closed] = self._mean_of(severity.limited_mean, x, row)
            return result

        def beyond(x: Array, **values: Array) -> Array:
            return np.exp(severity.logsf(x, **values))  # For the gamma, it is quicker than sf.

        def per_log_amount(x: Array, **values: Array) -> Array:
            return np.exp(severity.logpdf(x, **values) + np.log(x))

        if wanted == SF:
            sf, density = mixture.mix(self.policies[row], x, beyond, per_log_amount)
            result[SF, closed] = sf
        else:
            (density,) = mixture.mix(self.policies[row], x, per_log_amount)
        result[DENSITY, closed] = density / x
        return result

    def on_grid(self, x: Array, row: IntArray, level: int) -> Array:
        width = self.width[row]
        limited = x > width * (1 + 1e-12)
        steps = np.where(limited, 2 ** np.ceil(np.log2(2 * x / width) - 1e-9), 0).astype(np.intp)
        period = np.where(limited, steps * width, PERIOD * x)
        terms = self.n_terms(x, row, limited) << level
        result = np.empty((4, len(x)))
        for key in np.unique(keys := steps * 2**32 + terms):
            alike, (n_steps, n_terms) = np.flatnonzero(keys == key), divmod(int(key), 2**32)
            grid = series_grid(n_terms, level)
            for part in status.counted(blocks(len(alike), max(grid.size, n_steps)), "block"):
                own = self.policies[row[chosen := alike[part]]]
                result[:, chosen] = Window(own, None, period[chosen], n_steps, grid).at(x[chosen])
        return result

    def square_on_grid(self, row: IntArray, level: int) -> Array:
        result, resolutions = np.empty(len(row)), resolution(self.payments[row])
        severity, corner = self.policies.severity, self.width
        if isinstance(severity, Spliced) and severity.threshold:
            corner = np.where(
                corner < np.inf, corner, severity.threshold - self.policies.deductible
            )
        for steps in np.unique(resolutions).tolist():
            alike = np.flatnonzero(resolutions == steps)
            for part in blocks(len(alike), 128 * steps << level):
                own = row[alike[part]]
                unit = aligned(self.typical[own], corner[own])
                result[alike[part]] = integral_of_square(
                    self.policies[own], None, unit, steps, level
                )
        return result

    def max_payments(self, row: IntArray) -> Array:
        return self.policies.max_payments[row]

    def first_guess(self, tail: Array, row: IntArray) -> Array:
        result, closed = self.typical[row], self._closed[row]
        # With few claims, one of them makes the total. That saves steps where they are costly.
        if (few := np.flatnonzero(~closed & (self.payments[row] < 1))).size:
            share = tail[few] / self.payments[row[few]]
            one = self.policies[row[few]].payment_isf(share) * (1 + share * self.payments[row[few]])
            result[few] = np.where(one > 0, np.minimum(one, self.width[row[few]]), result[few])
        result[~closed] = self._coarse_isf(tail[~closed], row[~closed], result[~closed])
        result[closed] = mixture.first_guess(self.policies[row[closed]], tail[closed])
        return result

    def min_tail(self, row: IntArray) -> Array:
        return np.where(self._closed[row], 0.0, super().min_tail(row))

    def _mean_of(self, amount: Callable[..., Array], x: Array, row: IntArray) -> Array:
        """Mix an amount that is at most the mean."""
        return mixture.mix(self.policies[row], x, amount, money=True)[0]
