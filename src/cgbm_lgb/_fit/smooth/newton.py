"""One Newton step on the penalised likelihood of one parameter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.smooth.design import Blocks
from cgbm_lgb._fit.smooth.information import Information
from cgbm_lgb._utils.arrays import Array

#: By basis.
Coefficients = Mapping[Basis, Array]


@dataclass(frozen=True)
class Prior:
    """The penalties of one parameter's terms."""

    #: By basis: the strength of each of its penalties.
    strengths: Mapping[Basis, Array]
    #: On a log link, levels have gamma relativities with mean 1, and not lognormal ones. Then the
    #: estimate is the posterior mean, and an unseen level gets the average rate.
    gamma_levels: bool
    #: By curve: 1 if it must rise, and -1 if it must fall.
    signs: Mapping[Basis, int]

    def precision(self, basis: Basis) -> Array:
        return self.strengths[basis] @ basis.penalties

    def effects(self, basis: Basis, coefficients: Array) -> Array:
        """On the scale on which the precision is one over their variance."""
        return np.expm1(coefficients.clip(max=30)) if self._is_gamma(basis) else coefficients

    def penalty(self, coefficients: Coefficients) -> float:
        total = 0.0
        for basis, own in coefficients.items():
            sizes = np.expm1(own.clip(max=30)) - own if self._is_gamma(basis) else own**2 / 2
            total += float(self.precision(basis) @ sizes)
        return total

    def derivatives(self, basis: Basis, coefficients: Array) -> tuple[Array, Array]:
        precision = self.precision(basis)
        if self._is_gamma(basis):
            return precision * np.expm1(coefficients), precision * np.exp(coefficients)
        return precision * coefficients, precision

    def _is_gamma(self, basis: Basis) -> bool:
        return self.gamma_levels and basis.functions is None


class Posterior(NamedTuple):
    """Where a Newton step leads, and how much the rows say about each term there."""

    shift: float
    coefficients: dict[Basis, Array]
    #: The share of each coefficient that comes from the rows. They add up to degrees of freedom.
    credibility: dict[Basis, Array]
    #: The covariance of a dense term's coefficients, and the variances of a factor apart.
    covariance: dict[Basis, Array]

    def freedom(self, basis: Basis) -> float:
        return float(self.credibility[basis].sum())

    def evidence(self, basis: Basis, prior: Prior) -> float:
        """The log of the Bayes factor for having a term, by the ratio of Savage and Dickey."""
        own, covariance = self.coefficients[basis], self.covariance[basis]
        if covariance.ndim == 1:
            return float(own**2 @ (1 / covariance) + np.log1p(-self.credibility[basis]).sum()) / 2
        root = np.sqrt(prior.derivatives(basis, own)[1])
        variances, directions = np.linalg.eigh(covariance * np.outer(root, root))
        variances = variances.clip(1e-14, 1)
        return float(np.sum((own * root @ directions) ** 2 / variances + np.log(variances))) / 2


@dataclass(frozen=True)
class Quadratic:
    """The loss near some coefficients, in the dense terms and at most one factor apart."""

    blocks: Blocks
    apart: Basis | None
    information: Information
    #: The factor on that information.
    scale: float
    coefficients: Coefficients
    intercept_gradient: float
    gradient: Coefficients
    #: How far one step may move a cell. Beyond that, the loss is no longer close to quadratic.
    longest_step: float

    def minimum(self, prior: Prior, constrained: bool = True) -> Posterior:
        places, apart = self.blocks.places, self.apart
        bases = [*places, *filter(None, [apart])]
        slope, bend = {}, {}
        for basis in bases:
            slope[basis], bend[basis] = prior.derivatives(basis, self.coefficients[basis])
        gradient = np.concatenate(
            [[self.intercept_gradient], *(self.gradient[b] + slope[b] for b in places)]
        )
        matrix = self.scale * self.information.dense + np.diag(
            np.concatenate([[0.0], *(bend[b] for b in places)])
        )
        if apart:
            shared = self.information.shared[apart]
            own_gradient, penalty = self.gradient[apart] + slope[apart], bend[apart] / self.scale
            diagonal = shared.own + penalty
            matrix -= self.scale * shared.absorbed(penalty)
            gradient -= shared.weighted_sum(own_gradient / diagonal)
        covariance = inverse(matrix)
        step = -covariance @ gradient
        if constrained and any(prior.signs.get(basis) for basis in places):
            step = self._monotone(step, covariance, prior.signs)
        coefficients = {b: self.coefficients[b] + step[place] for b, place in places.items()}
        covariances = {basis: covariance[place, place] for basis, place in places.items()}
        variances = {basis: np.diagonal(own) for basis, own in covariances.items()}
        if apart:
            own_step = -(own_gradient / self.scale + shared.dot(step)) / diagonal
            coefficients[apart] = self.coefficients[apart] + own_step
            variances[apart] = (1 / self.scale + shared.variances(covariance) / diagonal) / diagonal
            covariances[apart] = variances[apart]
        coefficients = {
            basis: self._within_reach(basis, own) for basis, own in coefficients.items()
        }
        credibility = {b: (1 - bend[b] * variances[b]).clip(0, 1 - 1e-12) for b in bases}
        return Posterior(float(step[0]), coefficients, credibility, covariances)

    def _within_reach(self, basis: Basis, target: Array) -> Array:
        """One thin level or one wild curve must not hold back all other terms."""
        origin, most = self.coefficients[basis], self.longest_step
        if basis.functions is None:
            return target.clip(origin - most, origin + most)
        length = np.abs(basis.values(target - origin)[basis.counts > 0]).max()
        return target if length <= most else origin + (target - origin) * (most / length)

    def _monotone(self, step: Array, covariance: Array, signs: Mapping[Basis, int]) -> Array:
        """The nearest step after which no constrained curve goes the wrong way, from the dual."""
        rows, margins = [], []
        for basis, place in self.blocks.places.items():
            if signs.get(basis) and basis.steps is not None:
                rows.append(np.zeros((len(basis.steps), len(step))))
                rows[-1][:, place] = signs[basis] * basis.steps
                margins.append(rows[-1][:, place] @ (self.coefficients[basis] + step[place]))
        constraints = np.vstack(rows)
        product = constraints @ covariance @ constraints.T
        scale = np.sqrt(np.diagonal(product))
        root = np.linalg.cholesky(product / np.outer(scale, scale) + 1e-12 * np.eye(len(scale)))
        target = linalg.solve_triangular(root, -np.concatenate(margins) / scale, lower=True)
        forces = optimize.nnls(root.T, target, maxiter=100 * len(scale))[0] / scale
        return step + covariance @ (forces @ constraints)


def inverse(matrix: Array) -> Array:
    """Of a positive definite matrix whose diagonal spans many orders of magnitude."""
    scale = 1 / np.sqrt(np.diagonal(matrix).clip(1e-300))
    scales = np.outer(scale, scale)
    scaled = matrix * scales
    scaled.flat[:: len(matrix) + 1] += 1e-11
    root, failed = linalg.lapack.dpotrf(scaled)
    if failed:
        # Rounding can leave it not quite positive definite.
        return np.linalg.inv(scaled) * scales
    half = linalg.lapack.dpotri(root, overwrite_c=True)[0]
    whole = half + half.T
    np.fill_diagonal(whole, half.diagonal())
    return whole * scales
