"""A set of tables as a generalised linear model, with a coefficient for each cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg, optimize, sparse

from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.tariff._fitting.policies import Policies
from cgbm_lgb.tariff._fitting.segments import sums_by

#: The share of the portfolio's weight that holds a cell at its start, which settles an empty one.
_RIDGE = 1e-5
#: In a two-way table, so does this share of the weight that independent factors would give it.
_PAIR_RIDGE = 0.003
#: The errors of the relativities are worked out on this many policies.
_ROWS_FOR_ERRORS = 50_000
_MOST_STEPS, _TOLERANCE = 50, 1e-5

#: From all coefficients to the limits ``matrix @ coefficients >= bounds`` that they break.
Broken = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Term:
    """One table. Its coefficients are log relativities, along the flattened table."""

    #: Each policy's cell.
    cells: IntArray
    #: For each side, each row's share of the exposure. Under those, the changes from the start
    #: average to 0 along every line of the table, unless ``is_centred`` is off.
    margins: Sequence[Array]
    start: Array
    #: The cells that stay at their start.
    held: Mask
    is_centred: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.margins))

    @cached_property
    def ridge(self) -> Array:
        if len(self.margins) == 1:
            return np.full(len(self.start), _RIDGE)
        return _RIDGE + _PAIR_RIDGE * np.outer(*self.margins).ravel()

    @cached_property
    def basis(self) -> Array:
        """The directions in which the coefficients may move."""
        lines = self.margins[0][None]
        if len(self.margins) > 1:
            rows, columns = self.margins
            lines = np.vstack(
                [np.kron(rows, np.eye(len(columns))), np.kron(np.eye(len(rows)), columns)]
            )
        free = np.eye(len(self.start))[:, ~self.held]
        return free @ linalg.null_space(lines @ free) if self.is_centred and free.size else free


class Design:
    """Terms on some policies. The first coefficient is the log of the base rate."""

    def __init__(self, policies: Policies, terms: Sequence[Term], like: Design | None = None):
        """A design that is ``like`` another reuses the sums of the terms that both have."""
        self.policies, self.terms = policies, list(terms)
        self.weights: Array = like.weights if like else policies.weights
        self.target: Array = like.target if like else np.log(policies.rates)
        self.base: Term = like.base if like else _base(self.target, self.weights)
        self.all = [self.base, *terms]
        ends = np.cumsum([0, *(len(term.start) for term in self.all)]).tolist()
        self.places = dict(zip(self.all, (slice(*own) for own in pairwise(ends)), strict=True))
        self.start = np.concatenate([term.start for term in self.all])
        self.ridge = np.concatenate([[0], *(term.ridge for term in terms)])
        self.basis = sparse.csr_array(sparse.block_diag([term.basis for term in self.all]))
        self.cross_tables: dict[tuple[Term, Term], Array] = like.cross_tables if like else {}

    def predict(self, coefficients: Array) -> Array:
        total = np.full(len(self.target), coefficients[0])
        for term in self.terms:
            total += coefficients[self.places[term]].take(term.cells)
        return total

    def sums(self, values: Array) -> Array:
        return np.concatenate([np.bincount(t.cells, values, len(t.start)) for t in self.all])

    @cached_property
    def gram(self) -> Array:
        """For each two cells, the weight of the policies that are in both."""
        gram = np.zeros((len(self.start),) * 2)
        for number, first in enumerate(self.all):
            for second in self.all[: number + 1]:
                if (table := self.cross_tables.get((first, second))) is None:
                    shape = len(first.start), len(second.start)
                    table = cross_table(first.cells, second.cells, shape, self.weights)
                    self.cross_tables[first, second] = table
                gram[self.places[first], self.places[second]] = table
                gram[self.places[second], self.places[first]] = table.T
        return gram

    @cached_property
    def root(self) -> Array:
        """Times its transpose, this is the inverse of the Hessian in the free directions."""
        return self._root(self._cholesky)

    def least_squares(self) -> Array:
        """The coefficients that best fit the log prices."""
        gradient = self.sums(self.weights * self.target) - self.gram @ self.start
        step = linalg.cho_solve((self._cholesky, True), self.basis.T @ gradient)
        return self.start + self.basis @ step

    def needless(self, terms: Sequence[Term], least_loss: float) -> list[Term]:
        """Those that backward elimination takes out, while each costs less than ``least_loss``."""
        coefficients, inverse, left = self.least_squares(), self.root @ self.root.T, list(terms)
        while left:
            # In a term's free directions its block of the inverse has full rank.
            blocks = [(self.places[term], term.basis) for term in left]
            precisions = [b @ np.linalg.solve(b.T @ inverse[at, at] @ b, b.T) for at, b in blocks]
            losses = [
                coefficients[at] @ own @ coefficients[at]
                for (at, _), own in zip(blocks, precisions, strict=True)
            ]
            if losses[number := int(np.argmin(losses))] >= least_loss:
                break
            at = self.places[left.pop(number)]
            making_up = inverse[:, at] @ precisions[number]
            coefficients = coefficients - making_up @ coefficients[at]
            inverse = inverse - making_up @ inverse[at]
        return [term for term in terms if term not in left]

    def fit(self, coefficients: Array, broken: Broken | None = None) -> Array:
        """Minimise the Poisson deviance from the model's prices, which balances each free row.

        The Hessian stays that at the model's prices, since the tariff's are close to them.
        """
        limits, bounds = np.empty((0, len(self.start))), np.empty(0)
        residuals, pace, last = self.predict(coefficients) - self.target, 1.0, np.inf
        for _ in range(_MOST_STEPS):
            gradient = self.sums(self.weights * np.expm1(residuals))
            gradient += self.ridge * (coefficients - self.start)
            free = coefficients - self.root @ (self.root.T @ gradient * pace)
            proposed = self._nearest(free, limits, bounds)
            while broken is not None and len((found := broken(proposed))[1]):
                known = {row.tobytes() for row in limits}
                if all(row.tobytes() in known for row in found[0]):
                    break  # Only by rounding.
                limits, bounds = np.vstack([limits, found[0]]), np.append(bounds, found[1])
                proposed = self._nearest(free, limits, bounds)
            step, coefficients = proposed - coefficients, proposed
            if (size := float(abs(step @ self.gram @ step)) ** 0.5) < _TOLERANCE * pace:
                break
            # Steps that do not shrink overshoot, where the tariff is far above the model.
            pace, last = (pace / 2, np.inf) if size > 0.9 * last else (pace, size)
            residuals = self.predict(coefficients) - self.target
        return coefficients

    def covariance(self) -> Array | None:
        """That of the least-squares coefficients, which are sums of the model's log prices."""
        n_rows = min(len(self.target), _ROWS_FOR_ERRORS)
        columns = np.transpose([t.cells[:n_rows] + self.places[t].start for t in self.all]).ravel()
        starts = np.arange(0, len(columns) + 1, len(self.all))
        rows = sparse.csr_array((np.ones(len(columns)), columns, starts), (n_rows, len(self.start)))
        weights = sparse.csr_array(rows.T * (self.weights[:n_rows] / self.weights[:n_rows].sum()))
        if (of_sums := self.policies.covariance_of_sums(weights)) is None:
            return None
        root = self.root
        if n_rows < len(self.target):
            root = self._root(self._factorised((weights @ rows).toarray()))
        inverse = root @ root.T
        return inverse @ of_sums @ inverse

    @cached_property
    def _cholesky(self) -> Array:
        return self._factorised(self.gram)

    def _factorised(self, gram: Array) -> Array:
        return np.linalg.cholesky(self.basis.T @ (gram + np.diag(self.ridge)) @ self.basis)

    def _root(self, cholesky: Array) -> Array:
        return self.basis @ linalg.lapack.dtrtri(cholesky, lower=1)[0].T

    def _nearest(self, coefficients: Array, limits: Array, bounds: Array) -> Array:
        """The nearest coefficients within some limits, as in Lawson and Hanson's chapter 23."""
        if not len(bounds) or (gaps := bounds - limits @ coefficients).max() <= 0:
            return coefficients
        system = np.vstack([(sparse.csr_array(limits) @ self.root).T, gaps])
        unit = np.append(np.zeros(len(system) - 1), 1)
        residual = system @ optimize.nnls(system, unit, maxiter=50 * len(gaps))[0] - unit
        if abs(residual[-1]) < 1e-9:
            raise ValueError(
                "The relativities that are held go against a monotone constraint of the model. "
                "Override them so that they keep it."
            )
        return coefficients - self.root @ residual[:-1] / residual[-1]


def cross_table(first: IntArray, second: IntArray, shape: tuple[int, int], values: Array) -> Array:
    return sums_by(first * shape[1] + second, values, shape[0] * shape[1]).reshape(shape)


def _base(target: Array, weights: Array) -> Term:
    cells, start = np.zeros(len(target), dtype=np.int32), weights @ target
    return Term(cells, [np.ones(1)], np.array([start]), np.zeros(1, dtype=bool), is_centred=False)
