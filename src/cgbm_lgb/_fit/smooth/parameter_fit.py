"""One parameter's terms on their way to the maximum of the penalised likelihood."""

from __future__ import annotations

from collections.abc import Collection
from copy import copy

import numpy as np

from cgbm_lgb._fit import evidence
from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.config import ParameterConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import JointError
from cgbm_lgb._fit.smooth import penalties
from cgbm_lgb._fit.smooth.design import Cells, Design
from cgbm_lgb._fit.smooth.information import Information, own_information
from cgbm_lgb._fit.smooth.newton import Coefficients, Posterior, Prior, Quadratic
from cgbm_lgb._fit.smooth.posterior import joint_error, with_dropped
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._model.tables import Table
from cgbm_lgb._utils import status, workers
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.distributions import IDENTITY, LOG

#: Newton steps end once one gains less than this in total log-likelihood, or after this many.
_TOLERANCE, MOST_STEPS = 0.05, 15
#: On any link but the identity, one step moves no cell of a term further than this.
_LONGEST_STEP = 1.5
#: The information is summed again once the rows' shares of it have moved by this much in all.
_STALE = 0.15


class ParameterFit:
    """It moves the objective's scores along with its coefficients."""

    def __init__(
        self,
        name: str,
        objective: Objective,
        floor: SpreadFloor,
        cells: Cells,
        config: ParameterConfig,
    ) -> None:
        self._name, self._objective, self._floor, self._cells = name, objective, floor, cells
        self._link, signs = objective.family.links[name], config.monotone_signs
        self._signs = {b: signs[k] for b in cells if signs.get(k := b.axes[0].feature)}
        #: The terms that are still in the model.
        self.bases = [
            basis
            for basis in cells
            if config.allows([axis.feature for axis in basis.axes])
            and not (basis.is_by_value and basis in self._signs)
        ]
        self._design = Design.of(self.bases, cells)
        self._candidates = [basis for basis in self.bases if not basis.is_by_value]
        self._coefficients: Coefficients = {basis: np.zeros(basis.size) for basis in self.bases}
        self._prior: Prior | None = None
        self._freedom: dict[Basis, float] = {}
        #: The share of the way to their best strengths that the penalties go in one step.
        self._pace = 1.0
        #: The variance of the gradients over their information: 1 if the family is right.
        self._dispersion = 1.0
        #: How much each row counts, if not once. Only a fit on all rows chooses the penalties.
        self._weights: Array | None = None
        self._on_all_rows = True
        #: The information, with the rows' Hessians from which it was summed.
        self._summed: tuple[Information, Array] | None = None

    def converge(self, most_steps: int = MOST_STEPS) -> float:
        """Take Newton steps, and return what they have gained in penalised log-likelihood."""
        if self._on_all_rows and self.bases:
            hessian = self._objective.row_derivatives(self._name)[1]
            self._weights = self._floor.weight_caps(self._name, hessian)
        total, gain, loss, changes = 0.0, np.inf, self._loss(), [0.0, 0.0]
        for _ in range(most_steps):
            before, freedom = len(self.bases), sum(self._freedom.values())
            # A term is only judged once the others have settled.
            judge, gain = gain < 1, 0.0
            for turn in range(max(len(self._design.apart), 1)):
                with status.step(f"{self._name}, step {len(changes) - 1}"):
                    gained, loss = self._step(turn, loss, judge) if self.bases else (0.0, loss)
                gain += gained
            total += gain
            changes.append(sum(self._freedom.values()) - freedom)
            moved = abs(changes[-1]) > 0.1 + freedom / 100
            if moved and _swings(*changes[-3:]):
                self._pace /= 2
            settled = not self._on_all_rows or (judge and not moved and len(self.bases) == before)
            if gain < _TOLERANCE and settled:
                break
        return total

    def on_part(self, repeats: IntArray) -> ParameterFit:
        """The fit in which each row counts so many times, under the same penalties."""
        part = copy(self)
        part.converge_on(repeats)
        return part

    def converge_on(self, repeats: IntArray) -> None:
        if self._summed:
            # Taking out the validation rows is cheaper than summing the others again.
            (whole, hessian), rows = self._summed, np.flatnonzero(repeats != 1)
            change = (repeats[rows] - 1) * hessian[rows]
            whole = whole.plus(Information.of(self._design.on(rows), change))
            self._summed = whole, repeats * hessian
        counted = repeats.astype(float)
        self._weights = counted if self._weights is None else counted * self._weights
        self._on_all_rows = False
        self.converge()

    def values(self) -> dict[Basis, Array]:
        """By term, its value in each cell."""
        values = {basis: basis.values(self._coefficients[basis]) for basis in self.bases}
        for basis in filter(self._signs.__contains__, values):
            # The constraint holds up to rounding, and must hold exactly.
            own, sign = values[basis], self._signs[basis]
            own[:-1] = sign * np.maximum.accumulate(sign * own[:-1])
        return values

    def tables(self) -> dict[Basis, Table]:
        hessian, tables = self._derivatives()[1], {}
        hessian = hessian / workers.mean(hessian)
        for basis, values in self.values().items():
            if basis.functions is None:
                values = np.where(basis.counts > 0, values, self._average(basis, values))
            rows = workers.allreduce_sum(np.bincount(self._cells[basis], hessian, len(values)))
            gain = float(rows @ (values - np.average(values, weights=rows)) ** 2)
            shape = [axis.n_cells for axis in basis.axes]
            counts = basis.counts.clip(1).astype(np.int64).reshape(shape)
            freedom = self._freedom[basis]
            tables[basis] = Table(basis.axes, values.reshape(shape), counts, gain, freedom)
        return tables

    def error(self) -> JointError:
        """The posterior of the terms, and of those that were dropped for want of evidence."""
        hessian = self._derivatives()[1]
        if self._prior is None:
            return JointError({}, np.empty((0, 0)))
        scale, prior = 1 / self._dispersion, self._prior
        precisions = {b: prior.derivatives(b, self._coefficients[b])[1] for b in self.bases}
        dropped = {
            basis: scale * own
            for basis in self._candidates
            if basis not in self.bases
            and (own := own_information(basis, self._cells, hessian)).any()
        }
        information, growth = self._information(hessian)
        joint = joint_error(self._design.blocks, information, scale * growth, precisions)
        return with_dropped(joint, dropped)

    def _average(self, basis: Basis, values: Array) -> float:
        """A term's effect on the whole portfolio, which is what a level without rows gets."""
        rows, own = self._objective.rows, values.take(self._cells[basis])
        sizes = rows.units * rows.weights
        if self._link is LOG:
            return float(np.log(workers.mean(np.exp(own), sizes)))
        return workers.mean(own, sizes)

    def _step(self, turn: int, loss: float, judge: bool) -> tuple[float, float]:
        """What one Newton step gains, and the loss after it."""
        gradient, hessian = self._derivatives()
        total, noise = workers.allreduce_sum(np.array([hessian.sum(), np.sum(gradient**2)]))
        if not (1e-200 < total < 1e200 and 1e-200 < noise < 1e200):
            # The rows say nothing about this parameter, or nothing more.
            self._drop([basis for basis in self.bases if basis not in self._freedom])
            return 0.0, self._loss()
        if self._on_all_rows:
            freedom, groups = sum(self._freedom.values()), self._objective.rows.groups
            self._dispersion = penalties.dispersion(gradient, hessian, groups, freedom)
        if self._prior is None:
            self._drop(penalties.least_promising(self.bases, self._cells, gradient, hessian))
            strengths = penalties.first_strengths(self.bases, total / self._dispersion)
            self._prior = Prior(strengths, self._link is LOG, self._signs)

        blocks, scale = self._design.blocks, 1 / self._dispersion
        information, growth = self._information(hessian)
        slopes = scale * workers.allreduce_sum(self._design.sums(gradient))
        quadratic = Quadratic(
            blocks,
            blocks.apart[turn % len(blocks.apart)] if blocks.apart else None,
            information,
            scale * growth,
            self._coefficients,
            slopes[0],
            self._design.by_basis(slopes),
            np.inf if self._link is IDENTITY else _LONGEST_STEP,
        )
        if not self._on_all_rows:
            return self._move_towards(quadratic.minimum(self._prior), self._prior, loss)
        self._prior = penalties.towards(
            self._prior, penalties.best(quadratic, self._prior), self._pace
        )
        weak: list[Basis] = []
        if judge:
            least = {
                b: evidence.least_for_term(self._objective.family, self._name, b)
                for b in self.bases
            }
            self._prior, weak = penalties.without_weak_terms(quadratic, self._prior, least)
        posterior = quadratic.minimum(self._prior)
        vanished = [
            b for b in posterior.coefficients if b in self._freedom and posterior.freedom(b) < 0.02
        ]
        self._freedom |= {basis: posterior.freedom(basis) for basis in posterior.coefficients}
        gain, loss = self._move_towards(posterior, self._prior, loss)
        self._drop({*weak, *vanished})
        return gain, self._loss() if weak or vanished else loss

    def _move_towards(self, target: Posterior, prior: Prior, loss: float) -> tuple[float, float]:
        """As far as the penalised loss falls."""
        origin, scores = self._coefficients, self._objective.scores[self._name]
        steps = {basis: own - origin[basis] for basis, own in target.coefficients.items()}
        change = np.full(len(scores), target.shift)
        self._design.add(steps, change)
        share, before = 1.0, loss / self._dispersion + prior.penalty(origin)
        if self._link is not IDENTITY:
            share = 2 * _LONGEST_STEP / max(workers.largest(np.abs(change)), 2 * _LONGEST_STEP)
        for _ in range(6):
            moved = {**origin, **{basis: origin[basis] + share * s for basis, s in steps.items()}}
            self._objective.set_scores(self._name, scores + share * change)
            new_loss = self._loss()
            if (gain := before - new_loss / self._dispersion - prior.penalty(moved)) >= 0:
                self._coefficients = moved
                return gain, new_loss
            if gain > -1e-3:
                break
            share /= 2
        self._objective.set_scores(self._name, scores)
        return 0.0, loss

    def _loss(self) -> float:
        losses = self._objective.row_losses()
        own = losses.sum() if self._weights is None else np.sum(losses * self._weights)
        return float(workers.allreduce_sum(own))

    def _derivatives(self) -> tuple[Array, Array]:
        gradient, hessian = self._objective.row_derivatives(self._name)
        self._floor.stop_narrowing(self._name, gradient)
        if self._weights is None:
            return gradient, hessian
        return gradient * self._weights, hessian * self._weights

    def _information(self, hessian: Array) -> tuple[Information, float]:
        """The information, and the factor by which it has grown since it was summed.

        It only sets the steps, and not where they lead, so a recent one will do.
        """
        if self._summed and self._summed[0].dense[0, 0] > 0:
            information, earlier = self._summed
            scale = workers.allreduce_sum(hessian.sum()) / information.dense[0, 0]
            if workers.ratio(np.abs(hessian - scale * earlier).sum(), hessian.sum()) < _STALE:
                return information, scale
        self._summed = Information.of(self._design, hessian), hessian
        return self._summed[0], 1.0

    def _drop(self, bases: Collection[Basis]) -> None:
        if not bases:
            return
        scores = self._objective.scores[self._name].copy()
        for basis in filter(bases.__contains__, self.bases):
            scores -= basis.values(self._coefficients[basis]).take(self._cells[basis])
        self._objective.set_scores(self._name, scores)
        self.bases = [basis for basis in self.bases if basis not in bases]
        self._coefficients = {basis: self._coefficients[basis] for basis in self.bases}
        self._freedom = {b: own for b, own in self._freedom.items() if b not in bases}
        self._design, self._summed = Design.of(self.bases, self._cells), None


def _swings(first: float, second: float, third: float) -> bool:
    """Whether each change has undone the one before, which could go on for ever."""
    return max(abs(first + second), abs(second + third)) < abs(third) / 4
