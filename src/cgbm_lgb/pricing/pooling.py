"""The sum of many independent policies, whose log-transforms add up."""

from functools import cached_property

import numpy as np

from cgbm_lgb.arrays import Array, IntArray
from cgbm_lgb.pricing.laws import PolicyTotal, Total, crowding, most_payments, series_terms
from cgbm_lgb.pricing.policies import Policies, blocks
from cgbm_lgb.pricing.representatives import Representatives
from cgbm_lgb.pricing.window import Window, integral_of_square, series_grid

#: Up to this many policy years, a sample is simulated claim by claim.
_SIMULATED = 20_000_000


class PooledTotal(Total):
    """A total for each segment. Its windows are kept, so only the first question is costly."""

    levels = 6

    @np.errstate(all="ignore")
    def __init__(self, policies: Policies, segment: IntArray, count: int) -> None:
        self._each, self._segment, self._count = PolicyTotal(policies), segment, count
        self.name = self._each.name
        self.payments = self._add(self._each.payments)
        self._segments: dict[int, _Segment] = {}

    @cached_property
    def log_zero(self) -> Array:  # type: ignore[override]
        return self._add(self._each.log_zero)

    @cached_property
    def typical(self) -> Array:  # type: ignore[override]
        each = self._each
        return self._add(each.payments * each.policies.typical_payment) / -np.expm1(self.log_zero)

    @property
    def greatest(self) -> Array:  # type: ignore[override]
        return self._add(self._each.greatest)

    @cached_property
    def width(self) -> Array:  # type: ignore[override]
        least, most = np.full(self._count, np.inf), np.zeros(self._count)
        np.minimum.at(least, self._segment, self._each.width)
        np.maximum.at(most, self._segment, self._each.width)
        return np.where(least == most, most, np.inf)

    @cached_property
    def _means(self) -> Array:
        return self._add(self._each.policies.mean())

    def mean(self, row: IntArray) -> Array:
        return self._means[row]

    def var(self, row: IntArray) -> Array:
        return self._add(self._each.policies.var())[row]

    def most_payments(self, row: IntArray) -> Array:
        return np.array([self._of(k).most_payments for k in range(self._count) if k in row])[
            np.unique(row, return_inverse=True)[1]
        ]

    def sample(self, rng: np.random.Generator, row: IntArray) -> Array:
        result = np.empty(len(row))
        for k in np.unique(row).tolist():
            draws, policies = np.flatnonzero(row == k), self._of(k).policies
            if (
                len(draws) * (len(policies) + self.payments[k]) > _SIMULATED
                and self.log_zero[k] < -40
            ):
                result[draws] = self.ppf(rng.random(len(draws)).clip(1e-7, 1 - 1e-7), row[draws])
                continue
            for part in blocks(len(draws), len(policies)):
                years = np.tile(np.arange(len(policies)), len(draws[part]))
                result[draws[part]] = policies.sample(rng, years).reshape(-1, len(policies)).sum(1)
        return result

    def on_grid(self, x: Array, row: IntArray, level: int) -> Array:
        result = np.empty((4, len(x)))
        for k in np.unique(row).tolist():
            result[:, row == k] = self._of(k).at(x[row == k], level)
        return result

    def square_on_grid(self, row: IntArray, level: int) -> Array:
        crowds = crowding(self.payments).tolist()
        return np.array(
            [
                integral_of_square(*self._of(k).draw(level), self.typical[[k]], crowds[k], level)[0]
                for k in row.tolist()
            ]
        )

    def _add(self, values: Array) -> Array:
        return np.bincount(self._segment, values, self._count)

    def _of(self, k: int) -> "_Segment":
        if k not in self._segments:
            policies = self._each.policies
            policies = policies if self._count == 1 else policies[self._segment == k]
            self._segments[k] = _Segment(policies, self.payments[k], self.typical[k], self.width[k])
        return self._segments[k]


class _Segment:
    """One total, and the windows that have been laid over it so far."""

    def __init__(self, policies: Policies, payments: float, typical: float, width: float) -> None:
        self.policies, self._width = policies, width
        self._terms = int(series_terms(np.array(payments), True))
        self._least_width = policies.width.min()
        # Without a limit, the usual questions about a large portfolio fall into one window.
        self._unit = width if width < np.inf else 1.3 * typical
        self._draws: dict[int, tuple[Policies, Array]] = {}
        self._windows: dict[tuple[int, bool, int], Window] = {}

    @cached_property
    def most_payments(self) -> float:
        each, mean = (
            most_payments(self.policies),
            self.policies.expected_claims * self.policies.paid,
        )
        return float(np.ceil(mean.sum() + 12 * np.sqrt((mean * each).sum()) + each.max()))

    def draw(self, level: int) -> tuple[Policies, Array]:
        if level not in self._draws:
            self._draws[level] = self._representatives.at(level)
        return self._draws[level]

    def at(self, x: Array, level: int) -> Array:
        octave = np.ceil(np.log2(2 * x / self._unit) - 1e-9).astype(np.intp)
        # Below the largest payment, a limit changes nothing.
        keys = 2 * octave + (x * (1 + 1e-12) >= self._least_width)
        result = np.empty((4, len(x)))
        for key in np.unique(keys).tolist():
            result[:, keys == key] = self._window(key // 2, key % 2 == 1, level).at(x[keys == key])
        return result

    @cached_property
    def _representatives(self) -> Representatives:
        return Representatives(self.policies)

    @cached_property
    def _lumpy(self) -> bool:
        """Whether it matters that two or more payments can all be at their limits."""
        policies = self.policies
        log_none = policies.log_no_payment.sum()
        none_below = np.exp(policies.log_pgf((policies.paid - policies.capped)[:, None]).sum())
        if self._width < np.inf:
            return bool(none_below > 1e-14)
        step = 1e-6 * policies.capped
        log_rise = policies.log_pgf((policies.paid - step)[:, None]).sum() - log_none
        if (several := none_below - np.exp(log_none) * (1 + 1e6 * log_rise)) > 1e-5:
            raise ValueError(
                f"With a chance of {several:.1g}, this total is a sum of several limits, and they "
                "differ between its policies. Take policies with one deductible and limit at a "
                "time, with by=, or use sample()."
            )
        return False

    def _window(self, octave: int, limited: bool, level: int) -> Window:
        if (key := (octave, limited, level)) not in self._windows:
            policies, copies = self.draw(level)
            self._windows[key] = Window(
                policies if limited else policies.without_limit(),
                copies,
                np.array([self._unit * 2.0**octave]),
                2**octave if limited and self._lumpy else 1,
                series_grid(self._terms << level, level),
            )
        return self._windows[key]
