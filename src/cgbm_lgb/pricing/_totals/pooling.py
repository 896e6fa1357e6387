"""The sum of many independent policies, whose log-transforms add up."""

from functools import cached_property

import numpy as np

from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.pricing._totals.base import Total, aligned, resolution
from cgbm_lgb.pricing._totals.model_points import ModelPoints, StackedModelPoints
from cgbm_lgb.pricing._totals.policies import blocks
from cgbm_lgb.pricing._totals.stack import AnyPolicies, Stack
from cgbm_lgb.pricing._totals.window import Window, integral_of_square, series_grid

#: Up to this many policy years, a sample is simulated claim by claim.
_SIMULATED = 20_000_000
#: The transform of fewer expected payments than this may never decay to 0.
_MIN_PROBE_PAYMENTS = 50


class PooledTotal(Total):
    """A total for each segment. Its windows are kept, so only the first question is costly."""

    @np.errstate(all="ignore")
    def __init__(self, policies: AnyPolicies, segment: IntArray, count: int) -> None:
        self._each, self._segment, self._count = policies, segment, count
        self.name = self._each.name
        self.payments = self._add(self._each.payments)
        self._segments: dict[int, _Segment] = {}

    @cached_property
    def log_zero(self) -> Array:  # type: ignore[override]
        return self._add(self._each.log_no_payment)

    @cached_property
    def typical(self) -> Array:  # type: ignore[override]
        each = self._each
        return self._add(each.payments * each.typical_payment) / -np.expm1(self.log_zero)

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
        return self._add(self._each.mean)

    @cached_property
    def _max_payments(self) -> Array:
        each, longest = self._each.max_payments, np.zeros(self._count)
        np.maximum.at(longest, self._segment, each)
        return np.ceil(
            self.payments + 12 * np.sqrt(self._add(self._each.payments * each)) + longest
        )

    def mean(self, row: IntArray) -> Array:
        return self._means[row]

    def var(self, row: IntArray) -> Array:
        return self._add(self._each.var)[row]

    def max_payments(self, row: IntArray) -> Array:
        return self._max_payments[row]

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
        result, terms = np.empty((4, len(x))), self.n_terms(x, row, True)
        for k in status.counted(np.unique(row).tolist(), "segment"):
            own = row == k
            result[:, own] = self._of(k).at(x[own], terms[own], level)
        return result

    def square_on_grid(self, row: IntArray, level: int) -> Array:
        resolutions, units = resolution(self.payments).tolist(), aligned(self.typical, self.width)
        return np.array(
            [
                integral_of_square(*self._of(k).draw(level), units[[k]], resolutions[k], level)[0]
                for k in row.tolist()
            ]
        )

    @cached_property
    def _members(self) -> list[IntArray]:
        ends = np.bincount(self._segment, minlength=self._count).cumsum()
        return np.split(np.argsort(self._segment, kind="stable"), ends[:-1])

    def _add(self, values: Array) -> Array:
        return np.bincount(self._segment, values, self._count).astype(float)

    def _of(self, k: int) -> "_Segment":
        if k not in self._segments:
            policies = self._each if self._count == 1 else self._each[self._members[k]]
            self._segments[k] = _Segment(policies, self.typical[k], self.width[k])
        return self._segments[k]


class _Segment:
    """One total, and the windows that have been laid over it so far."""

    def __init__(self, policies: AnyPolicies, typical: float, width: float) -> None:
        self.policies, self._width = policies, width
        self._least_width = policies.width.min()
        # Without a limit, the usual questions about a large portfolio fall into one window.
        self._unit = width if width < np.inf else 1.3 * typical
        self._draws: dict[int, tuple[AnyPolicies, Array]] = {}
        self._windows: dict[tuple[int, ...], Window] = {}

    def draw(self, level: int) -> tuple[AnyPolicies, Array]:
        if level not in self._draws:
            self._draws[level] = self._model_points.at(level)
        return self._draws[level]

    def at(self, x: Array, terms: IntArray, level: int) -> Array:
        octave = np.ceil(np.log2(2 * x / self._unit) - 1e-9).astype(np.intp)
        keys = np.column_stack([octave, x > self._least_width * (1 + 1e-12), terms])
        result = np.empty((4, len(x)))
        # Of the windows with as many steps, the widest gives the simple outcomes of them all.
        widest: dict[int, Window] = {}
        steps = np.empty(len(x), dtype=np.intp)
        for key in np.unique(keys, axis=0):
            own, window = (keys == key).all(axis=1), self._window(level, *key.tolist())
            result[:, own] = window.series_at(x[own])
            steps[own] = count = self._steps(*key[:2].tolist())
            widest[count] = window
        for count, window in widest.items():
            result[:, steps == count] += window.simple_at(x[steps == count])
        return result

    @cached_property
    def _model_points(self) -> ModelPoints | StackedModelPoints:
        if isinstance(self.policies, Stack):
            return StackedModelPoints(self.policies)
        return ModelPoints(self.policies)

    @cached_property
    def _probe(self) -> tuple[AnyPolicies, Array] | None:
        """A few policies with many payments, whose transform bounds that of the total."""
        policies, copies = self.draw(0)
        payments = copies * policies.expected_claims * policies.paid
        few = np.argsort(-payments, kind="stable")[: len(policies) // 6]
        return (policies[few], copies[few]) if payments[few].sum() > _MIN_PROBE_PAYMENTS else None

    @cached_property
    def _limits_add_up(self) -> bool:
        """Whether it matters that two or more payments can all be at their limits."""
        policies = self.policies
        log_none = policies.log_no_payment.sum()
        none_below = np.exp(policies.log_pgf((policies.paid - policies.capped)[:, None]).sum())
        if self._width < np.inf or none_below < 1e-14:
            return bool(none_below > 1e-14)
        step = 1e-6 * policies.capped
        log_rise = policies.log_pgf((policies.paid - step)[:, None]).sum() - log_none
        several = none_below - np.exp(log_none) * (1 + 1e6 * log_rise)
        # That is spread over many amounts. None has more than the commonest limit's share of it.
        at_limit = policies.expected_claims * policies.capped
        by_width = np.bincount(np.unique(policies.width, return_inverse=True)[1], at_limit)
        if several * by_width.max() > 1e-4 * by_width.sum() > 0:
            raise ValueError(
                f"With a chance of {several:.1g}, this total is a sum of several limits, and they "
                "differ between its policies. Take policies with one deductible and limit at a "
                "time, with by=, or use sample()."
            )
        return False

    def _steps(self, octave: int, limited: int) -> int:
        return 2**octave if limited and self._limits_add_up else limited

    def _window(self, level: int, octave: int, limited: int, n_terms: int) -> Window:
        if (key := (level, octave, limited, n_terms)) not in self._windows:
            steps = self._steps(octave, limited)
            period = np.array([self._unit * 2.0**octave])
            grid, n_needed = series_grid(n_terms << level, level), None
            if level:
                n_needed = self._window(0, octave, limited, n_terms).n_needed
            elif self._probe:
                policies, copies = self._probe
                n_needed = Window(policies, copies, period, steps, grid).n_needed
            policies, copies = self.draw(level)
            self._windows[key] = Window(policies, copies, period, steps, grid, n_needed)
        return self._windows[key]
