"""The mathematics of a total of claims, in the form that a predicted distribution asks for."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import special

from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions import NON_NEGATIVE, Family, PredictedDistribution
from cgbm_lgb.pricing._totals.window import DENSITY, LIMITED_MEAN, MASS, SF

#: Two grids in a row must agree to this share of the result, or else to the floor.
_TOLERANCE = 1e-4
#: The rounding error of a series, as a share of the chance of a payment.
_FLOOR = 1e-9
#: How often a grid may be refined.
_LEVELS = 7
#: On the finest grid, this many times the floor is accepted.
_FINAL_SLACK = 1e4


class Total(Family):
    """Some totals of claims. In place of parameters, methods get the ``row`` of each argument."""

    links = {}
    support = NON_NEGATIVE
    atoms = (0.0,)

    #: For each total: the log of the chance that it is 0, its expected number of payments,
    #: a typical size if it is not 0, and its greatest value.
    log_zero: Array
    payments: Array
    typical: Array
    greatest: Array
    #: The largest payment, if all policies in a total have the same, and else inf.
    width: Array
    #: A search for a quantile ends with a step of Newton's below this, which about squares it.
    last_step = 1e-3

    @property
    def widths(self) -> Array:
        """Amounts whose multiples have a mass, in a column for each total. inf is none."""
        return self.width[None]

    @abstractmethod
    def on_grid(self, x: Array, row: IntArray, level: int) -> Array:
        """The four rows of a window, for ``x > 0``."""

    def on_grids(self, x: Array, row: IntArray, levels: Sequence[int]) -> Sequence[Array]:
        """The same for some rising levels, which may share their work."""
        return [self.on_grid(x, row, level) for level in levels]

    @abstractmethod
    def square_on_grid(self, row: IntArray, level: int) -> Array:
        """The integral of the squared survival function."""

    @abstractmethod
    def max_payments(self, row: IntArray) -> Array:
        """A number of payments that is as good as never exceeded."""

    def logpdf(self, y: Array, row: IntArray) -> Array:
        result, above = self.log_zero[row], y > 0
        found = self.evaluate(y[above], row[above], DENSITY)
        result[above] = np.log(np.where(found[MASS] > 0, found[MASS], found[DENSITY]))
        return result

    def sf(self, y: Array, row: IntArray) -> Array:
        result, above = self._any_payment(row), y > 0
        result[above] = self.evaluate(y[above], row[above], SF)[SF].clip(0, result[above])
        return result

    def cdf(self, y: Array, row: IntArray) -> Array:
        return np.where(y > 0, 1 - self.sf(y, row), np.exp(self.log_zero[row]))

    def limited_mean(self, x: Array, row: IntArray) -> Array:
        result, above = np.zeros(len(x)), x > 0
        result[above] = self.evaluate(x[above], row[above], LIMITED_MEAN)[LIMITED_MEAN]
        return np.minimum(result, np.minimum(x, self.mean(row=row)))

    def excess(self, x: Array, row: IntArray) -> Array:
        return self.mean(row=row) - self.limited_mean(x, row)

    def layer(self, x: Array, top: Array, row: IntArray) -> Array:
        return (self.limited_mean(top, row) - self.limited_mean(x, row)).clip(0, top - x)

    def mean_of_minimum(self, row: IntArray) -> Array:
        rows, place = np.unique(row, return_inverse=True)
        found = self._refine(
            lambda pending, levels: [self.square_on_grid(rows[pending], k)[None] for k in levels],
            lambda _, values: (_TOLERANCE * values[0], 1e-3 / _FINAL_SLACK * values[0]),
            len(rows),
            0,
            "CRPS",
        )
        return found[0, place]

    def ppf(self, q: Array, row: IntArray) -> Array:
        result = np.where(q < 1, 0.0, self.greatest[row])
        above = (q > np.exp(self.log_zero[row])) & (q < 1)
        result[above] = self._isf(1 - q[above], row[above])
        return result

    def evaluate(self, x: Array, row: IntArray, wanted: int, target: Array | None = None) -> Array:
        """The four rows of a window, on a grid that is fine enough for the ``wanted`` one.

        A probability that is far from its ``target`` only needs to be on the right side of it.
        """
        chance = self._any_payment(row)
        x = self._within_reach(x, row)

        def tolerance(pending: IntArray, values: Array) -> tuple[Array, Array]:
            value, floor = values[wanted], _FLOOR * chance[pending]
            if wanted == DENSITY:
                allowed = np.where(values[MASS] > 0, np.inf, 10 * _TOLERANCE * value)
                return allowed, 100 * floor / x[pending]
            if wanted == SF:
                slack = 0 if target is None else np.abs(value - target[pending]) / 20
                return _TOLERANCE * np.minimum(value, 1 - value) + slack, floor
            excess = self.mean(row=row[pending]) - value
            return _TOLERANCE * np.minimum(value, excess), _FLOOR * value

        return self._refine(
            lambda pending, levels: self.on_grids(x[pending], row[pending], levels),
            tolerance,
            len(x),
            wanted,
            "distribution",
        )

    def first_guess(self, tail: Array, row: IntArray) -> Array:
        """Near the amount that is exceeded with probability ``tail``, by the coarsest grid."""
        # About the spread of many claims. A step that overshoots would lay a window for nothing.
        payments = self.payments[row]
        spread = np.where(payments > 20, np.sqrt(2 / payments), 0)
        start = self.typical[row] * np.exp(-special.ndtri(tail) * spread)
        return self._coarse_isf(tail, row, start)

    def min_tail(self, row: IntArray) -> Array:
        """The least probability, on either side, that has a quantile."""
        return 10 * _FLOOR * self._any_payment(row)

    def n_terms(self, x: Array, row: IntArray, shared: Mask | bool) -> IntArray:
        """The length of a first series: a power of two, doubled if a window is ``shared``."""
        # Many claims make a narrow peak, and claims of nearly one size make a ripple for each.
        payments, width = self.payments[row], self.widths[:, row]
        needed = 24 + np.minimum(3 * payments, 512) + 6 * np.sqrt(payments)
        # The other claims pile up just beyond each multiple of a high limit.
        beyond = np.abs(x - width * np.round(x / width))
        sharpness = np.where(x > width * (1 + 1e-12), x / np.maximum(beyond, self.typical[row]), 0)
        needed = np.maximum(needed, np.minimum(2 * sharpness.max(axis=0), 512))
        return 2 ** (np.ceil(np.log2(needed)).astype(np.intp) + shared)

    def _any_payment(self, row: IntArray) -> Array:
        return -np.expm1(self.log_zero[row])

    def _refine(
        self,
        compute: Callable[[IntArray, Sequence[int]], Sequence[Array]],
        tolerance: Callable[[IntArray, Array], tuple[Array, Array]],
        count: int,
        wanted: int,
        what: str,
    ) -> Array:
        """Refine the grid of each result until two in a row agree."""
        pending = np.arange(count)
        result, finer = compute(pending, [0, 1])
        for level in range(1, _LEVELS + 1):
            if level > 1:
                (finer,) = compute(pending, [level])
            allowed, floor = tolerance(pending, finer)
            floor = floor * (_FINAL_SLACK if level == _LEVELS else 1)
            done = np.abs(finer[wanted] - result[wanted, pending]) <= np.maximum(allowed, floor)
            result[:, pending] = finer
            if not (pending := pending[~done]).size:
                return result
        raise ValueError(
            f"The {what} of total claims does not settle on the finest grid, for {pending.size:,} "
            "of the values asked for. The tail may be too heavy, or the payments nearly all equal. "
            "Set a limit= on each claim, or use sample()."
        )

    def _coarse_isf(self, tail: Array, row: IntArray, start: Array) -> Array:
        def roughly(x: Array, pending: IntArray) -> Array:
            return self.on_grid(self._within_reach(x, row[pending]), row[pending], 0)

        return self._search(roughly, tail, row, start, 12, 0.03)[0]

    def _within_reach(self, x: Array, row: IntArray) -> Array:
        """With a limit, going further takes more claims than any family of counts makes likely."""
        return np.minimum(x, self.width[row] * self.max_payments(row))

    def _isf(self, tail: Array, row: IntArray) -> Array:
        if (far := np.minimum(tail, 1 - tail) < self.min_tail(row)).any():
            raise ValueError(
                f"The level {1 - tail[far][0]:.15g} is too far in the tail: the "
                f"probabilities of this total are good to about {_FLOOR:g}."
            )

        def exactly(x: Array, pending: IntArray) -> Array:
            return self.evaluate(x, row[pending], SF, tail[pending])

        start = self.first_guess(tail, row)
        result, found = self._search(exactly, tail, row, start, 400, self.last_step)
        if not found:
            raise ValueError("A quantile of total claims is beyond the range of a float.")
        return result

    def _search(
        self,
        evaluate: Callable[[Array, IntArray], Array],
        tail: Array,
        row: IntArray,
        start: Array,
        attempts: int,
        last_step: float,
    ) -> tuple[Array, bool]:
        """Newton's method on the log-odds of the tail against the log amount, within a bracket."""
        chance, widths = self._any_payment(row), self.widths[:, row]
        target = np.log(tail / np.maximum(chance - tail, 1e-300))
        result = start.copy()
        low, high = np.zeros(len(row)), np.full(len(row), np.inf)
        pending = np.arange(len(row))
        for attempt in range(attempts):
            if not pending.size:
                break
            x, whole, width = result[pending], chance[pending], widths[:, pending]
            with status.step(f"{len(pending):,} quantiles to find"):
                sf, density, _, mass = evaluate(x, pending)
            reached = sf <= tail[pending]
            below = low[pending] = np.where(reached, low[pending], x)
            above = high[pending] = np.where(reached, x, high[pending])

            miss = np.log(sf / (whole - sf)) - target[pending]
            reach = 0.7 * 1.5 ** min(attempt, 12)
            step = (miss * sf * (whole - sf) / (x * density * whole)).clip(-2 * reach, 2 * reach)
            trial = x * np.exp(step)
            newton = (trial >= below) & (trial <= above) & ((attempt < 12) | (attempt % 2 == 1))
            outwards = x * np.exp(np.where(reached, -reach, reach))
            bracketed = (below > 0) & (above < np.inf)
            middle = np.where(bracketed, np.sqrt(below) * np.sqrt(above), outwards)
            trial = np.where(newton, trial, middle)
            # A multiple of the largest payment has a mass, so it is tried before it is passed.
            upper = np.fmin.reduce(width * np.ceil(trial / width))
            multiple = np.where(reached, upper, np.fmax.reduce(width * np.floor(trial / width)))
            passing = (multiple > below) & (multiple < above)

            exact = (reached & (sf + mass > tail[pending])) | (above <= below * (1 + 1e-13))
            exact |= above < 1e-290
            result[pending] = np.select([exact, passing], [above, multiple], trial)
            # Between the peaks of nearly equal claims, a small miss still makes a wild step.
            near = np.maximum(np.abs(miss), np.abs(step)) < last_step
            pending = pending[~(exact | (newton & ~passing & near))]
        return result, not pending.size


class PredictedTotals(PredictedDistribution):
    """A predicted distribution whose family knows each row by its position."""

    #: Whether a long calculation shows its progress. An estimator passes its own setting on.
    verbose: int | None = False

    def showing(self, verbose: int | None) -> Self:
        """Set ``verbose``, on totals that have just been made.

        :meta private:
        """
        self.verbose = verbose
        return self

    def _evaluate(self, *arguments: Any) -> Array:
        with status.working("distribution of total claims", self.verbose):
            return super()._evaluate(*arguments)

    def _set_rows(self, family: Total, rows: IntArray, exposure: Array, possible: Any) -> None:
        self.family = self._evaluator = family
        self.exposure, self._exposed = exposure, possible
        self.totals: dict[str, Any] = {"row": rows}


def aligned(size: Array, corner: Array) -> Array:
    """About ``size``, but such that a cell ends at any ``corner`` of the survival function."""
    near = corner * 2.0 ** np.round(np.log2(size / corner))
    return np.where(near > 0, near, size)


def resolution(payments: Array) -> IntArray:
    return 2 ** np.round(np.log2(1 + payments) / 2).astype(np.intp)
