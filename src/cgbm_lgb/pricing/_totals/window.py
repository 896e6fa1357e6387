"""Totals on a window of amounts, as a damped Fourier series.

The chance that a total is at most x depends only on claims up to x. So the series needs to cover
only a ``period`` of two to four times x, however heavy the tail. What lies beyond would wrap
around, but the damping has shrunk it by ``exp(-24)``.

A series is slow to follow a jump or a kink. Those come from the outcomes in which at most one
payment is below its limit. These *simple* outcomes are taken out, and added back in closed form.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from scipy import fft, interpolate, special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._numerics import expm1
from cgbm_lgb.pricing._totals.policies import blocks
from cgbm_lgb.pricing._totals.stack import AnyPolicies
from cgbm_lgb.pricing._totals.transform import Grid

#: The rows of what a window gives. The last is the mass at x itself.
SF, DENSITY, LIMITED_MEAN, MASS = range(4)

#: A window's period over its amount. At exactly 2, two corners of cells would add up to that
#: amount, and spoil the density there.
PERIOD = 2.03

_DAMPING = 24.0
#: The log of a term that is too small to matter, even once the damping is undone.
_NEGLIGIBLE = -36.0
#: The relative step of a difference quotient. It only decides what is taken out and added back.
_STEP = 1e-3
#: Up to this many terms, over all amounts, are quicker to add up than to tabulate.
_MOST_SUMMED = 2**15


@lru_cache(maxsize=8)
def series_grid(n_terms: int, level: int) -> Grid:
    s = _DAMPING + 2j * np.pi * np.arange(n_terms)
    return Grid(s, n_terms.bit_length() + 3 + level, max(2 * level, 1))


class Window:
    """Each policy's own total or, given ``copies`` of each, the one total of them all.

    The ``period`` is ``steps`` times a largest payment that is common to a total's policies. With
    one step, limits get no special care. With none, the window is for amounts up to the least of
    the largest payments, where a limit only gathers the tail into one mass.

    The transform of many claims decays to 0. ``n_needed`` is the number of terms that matter, if
    a coarser window has found that.
    """

    def __init__(
        self,
        policies: AnyPolicies,
        copies: Array | None,
        period: Array,
        steps: int,
        grid: Grid,
        n_needed: int | None = None,
    ) -> None:
        self._limited, self._limit_removed = policies, steps == 0
        if self._limit_removed:
            policies, steps = policies.without_limit(), 1
        self._policies, self._copies, self._period, self._steps = policies, copies, period, steps
        self._capped = (policies.capped * (steps > 1))[:, None]
        # Each payment at the limit multiplies the transform by one of these, in turn.
        phases = np.exp(-(_DAMPING + 2j * np.pi * np.arange(steps)) / steps)
        free, log_none, one = self._simple(phases)
        all_free, log_all_none, all_one = self._simple(np.ones(1))
        # The chance of a payment below the limit, and of exactly one.
        self._beyond_none = -expm1(log_all_none[:, 0])
        self._all_one = self._pool(all_one * all_free)[:, 0]

        transform = np.zeros((len(period), len(grid.s)), dtype=complex)
        largest = np.full(len(grid.s), -np.inf)
        increments = grid.increments(policies, period)
        for part, complement in grid.complements(policies, period, increments, n_needed):
            phase = np.arange(len(grid.s))[part] % steps if steps > 1 else [0]
            log_total = self._pool(policies.log_pgf(complement))
            simple = self._pool(one[:, phase] * (free[:, phase] - complement))
            transform[:, part] = expm1(log_none[:, phase]) - expm1(log_total)
            transform[:, part] += simple
            largest[part] = log_total[0].real
        needed = 8 + 5 * np.flatnonzero(largest > _NEGLIGIBLE).max(initial=0) // 4
        self.n_needed = needed if needed < len(grid.s) else None

        # The chance of all outcomes that are not simple.
        self._rest = self._beyond_none - self._all_one
        self._terms = series_terms(transform, self._rest, grid)

        # By the number of payments at the limit: the chance of no other (minus 1, for none),
        # and each policy's factor for exactly one other.
        growth = np.exp(_DAMPING * np.arange(steps) / steps)
        self._none = fft.ifft(expm1(log_none)).real * growth
        self._one = fft.ifft(one).real * growth
        self._free = all_free

    def at(self, x: Array) -> Array:
        """The four rows, at one amount for each policy, or at many for one total of them all."""
        return self.series_at(x) + self.simple_at(x)

    def series_at(self, x: Array) -> Array:
        """The part of those that comes from the series."""
        position = x / self._period
        few = self._copies is None or len(x) * self._terms.shape[-1] <= _MOST_SUMMED
        series = sum_series(self._terms, position) if few else self._table(position)
        return four_rows(series, x, self._period)

    def simple_at(self, x: Array) -> Array:
        """The rest. It holds for any smaller x too, in place of a window with as many steps."""
        if self._copies is None:
            return self._of_simple(x[:, None])[..., 0]
        result = np.zeros((4, len(x)))
        if self._rest[0] < 1 - 1e-15:
            for part in blocks(len(x), len(self._policies)):
                result[:, part] = self._of_simple(x[None, part])[:, 0]
        return result

    @cached_property
    def _table(self) -> Callable[[Array], Array]:
        """The series at every point of a fine grid, by FFT, and a spline between them."""
        size = max(8 * self._terms.shape[-1], 2**13)
        values = fft.irfft(self._terms[:, 0], size, norm="forward")
        kept = np.arange(size // 4 - 16, size // 2 + 16)
        return interpolate.CubicSpline(kept / size, values[:, kept], axis=1)

    def _pool(self, values: Any) -> Any:
        return values if self._copies is None else (self._copies @ values)[None]

    def _simple(self, phases: Any) -> tuple[Any, Any, Any]:
        """The chance that is left for other payments, and the transforms of none and of one."""
        policies = self._policies
        free = policies.paid[:, None] - self._capped * phases
        own = policies.log_pgf(free)
        log_none = self._pool(own)
        one = slope_of_pgf(policies, free, log_none - own)
        return free, log_none, one if np.iscomplexobj(phases) else one.real

    def _of_simple(self, x: Array) -> Array:
        policies, width = self._policies, (self._period / self._steps)[:, None]
        # So many payments at the limit fit into x, with something left over.
        fit = np.floor(x / width * (1 + 1e-12)).astype(np.intp)
        left = np.where(x - fit * width > 1e-12 * x, x - fit * width, 0.0)

        pick = partial(np.take_along_axis, indices=fit, axis=1)

        masses = self._none + self._pool(self._one * self._free)
        beyond = (self._all_one - self._beyond_none)[:, None] - pick(masses.cumsum(axis=1))
        beyond = np.maximum(beyond, 0) * (self._steps > 1)
        one, left = pick(self._one), np.broadcast_to(left, (len(policies), x.shape[1]))
        sf = beyond + self._pool(one * (policies.payment_sf(left) - self._capped))
        limited = self._pool(one * (policies.limited_payment(left) - self._capped * left))
        if self._steps == 1:
            at_limit = np.abs(x - self._limited.width[:, None]) <= 1e-12 * x
            mass = self._pool(one * self._limited.capped[:, None] * at_limit)
            sf -= mass * self._limit_removed
        else:
            whole = policies.limited_payment(width) - self._capped * width
            limited += self._pool(whole * (pick(self._one.cumsum(axis=1)) - one))
            limited += x * beyond + width * pick((masses * np.arange(self._steps)).cumsum(axis=1))
            mass = pick(self._none) * (left[: len(x)] == 0)
        return np.array([sf, self._pool(one * policies.payment_pdf(left)), limited, mass])


def slope_of_pgf(policies: AnyPolicies, free: Any, log_factor: Any = 0.0) -> Any:
    """The derivative of the pgf at ``1 - free``, times a factor.

    Its step keeps most digits, and stays off the real zeros of the pgf.
    """
    scale = policies.paid / (1 + policies.payments)
    step = 1j * _STEP * scale[:, None]
    up, down = policies.log_pgf(free - step), policies.log_pgf(free + step)
    return np.exp(log_factor + down) * expm1(up - down) / (2 * step)


def series_terms(transform: Any, rest: Array, grid: Grid) -> Any:
    """For the outcomes that are not simple, from minus their transform and their chance."""
    survival = (transform + rest[:, None]) / grid.s
    return np.array([survival, -transform, survival / grid.s]) * _taper(len(grid.s))


def sum_series(terms: Any, position: Array) -> Array:
    """Each total's series at its own share of the period, or one total's at many."""
    phases = np.ones((len(position), terms.shape[-1]), dtype=complex)
    phases[:, 1:] = np.exp(2j * np.pi * position)[:, None]
    return 2 * np.einsum("qrk,rk->qr", terms, phases.cumprod(axis=1)).real - terms[..., 0].real


def four_rows(series: Array, x: Array, period: Array) -> Array:
    """Undo the damping, and return to the unit of the amounts."""
    series = np.maximum(series * np.exp(_DAMPING * (x / period)), 0)
    return np.array([series[0], series[1] / period, series[2] * period, 0 * x])


def _taper(n_terms: int) -> Array:
    """Weights that fall smoothly to 0, which keeps the ripples of a jump close to it."""
    spread = min(n_terms / 13, max(n_terms / 24, 5))
    return special.ndtr((n_terms - np.arange(n_terms)) / spread - 6.5)


def integral_of_square(
    policies: AnyPolicies, copies: Array | None, unit: Array, resolution: int, level: int
) -> Array:
    """The integral of ``sf(x)^2``, which by Parseval is that of ``|1 - cf(t)|^2 / (pi t^2)``.

    The trapezoid rule in ``log t`` converges fast, and beyond both ends its terms are geometric.
    ``unit`` is a typical total, and ``resolution`` about the root of the number of claims.
    """
    grid, weights, top = parseval_grid(resolution, level)
    total, increments = np.zeros(len(unit)), grid.increments(policies, unit * top)
    share = None
    if increments is not None and copies is None:
        # A jump or a kink makes the integrand wave. Most of that is one claim's, so this much of
        # one claim's integral is taken over the amounts instead.
        log_zero = policies.log_no_payment
        share = log_zero * np.expm1(log_zero) * np.exp(log_zero) / policies.paid**2
        total += share * top * grid.integral_of_square(increments)
    for part, complement in grid.complements(policies, unit * top, increments):
        log_cf = policies.log_pgf(complement)
        change = expm1(log_cf if copies is None else (copies @ log_cf)[None])
        total += np.abs(change) ** 2 @ weights[part]
        if share is not None:
            total -= share * (np.abs(complement) ** 2 @ weights[part])
    return total * unit


@lru_cache(maxsize=8)
def parseval_grid(resolution: int, level: int) -> tuple[Grid, Array, float]:
    above, below = 12 + 4 * level, 7 + level
    step = 0.55 / 2**level / resolution
    t = np.exp(np.arange(-above * np.log(2), below * np.log(2), step))
    weights = step / (np.pi * t)
    weights[[0, -1]] /= -np.expm1(-step)
    octaves = above + below - 2 + 2 * resolution.bit_length()
    return Grid(1j * t * 2.0**above, octaves, max(2 * level, 1)), weights, 2.0**above
