"""Choosing how strongly each term is penalised, and which terms to keep.

Each penalty is a prior on its coefficients. Its strength comes from the update of Fellner and
Schall, as generalised by Wood and Fasiolo (2017), which maximises the marginal likelihood. For the
levels of a factor that is credibility, with Bichsel and Straub's variance between the levels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cgbm_lgb._fit import winsorise
from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.smooth.design import Cells
from cgbm_lgb._fit.smooth.newton import Prior, Quadratic
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

#: The cost grows with the square of the number of terms, so only the most promising are fitted.
_MOST_TERMS = 60


def dispersion(gradient: Array, hessian: Array, groups: IntArray | None, freedom: float) -> float:
    """How much noisier the gradients are than the family says, with a group taken as one row."""
    # One enormous claim must not shrink every term away.
    most = 2 * winsorise.fifth_largest(np.abs(gradient)) or np.inf
    capped, shares = gradient.clip(-most, most), hessian / workers.allreduce_sum(hessian.sum())
    sums = [np.sum(capped**2), hessian.sum(), np.sum(shares**2)]
    squares, information, concentration = workers.allreduce_sum(np.array(sums))
    if groups is not None:
        squares = max(squares, np.sum(workers.bincount(groups, capped) ** 2))
    # Residuals are too small by the share of the rows that the terms have used up.
    return max(squares / information, 1e-100) / max(1 - freedom * concentration, 0.2)


def least_promising(
    bases: Sequence[Basis], cells: Cells, gradient: Array, hessian: Array
) -> list[Basis]:
    """Of too many terms, those whose own score statistic is the least above chance."""
    if len(bases) <= _MOST_TERMS:
        return []
    noise = workers.ratio(np.sum(gradient**2), hessian.sum())

    def promise(basis: Basis) -> float:
        sums = [np.bincount(cells[basis], own, len(basis.counts)) for own in (gradient, hessian)]
        g, h = workers.allreduce_sum(np.array(sums, dtype=float))
        if basis.functions is not None:
            g, h = basis.project(g)[:4], (h @ basis.functions**2)[:4]
        ratios = g[h > 0] ** 2 / h[h > 0] / noise
        return float((ratios - 1).sum() / np.sqrt(2 * max(len(ratios), 1))) / (
            1 + 9 * basis.is_by_value
        )

    return sorted((basis for basis in bases if basis.is_shrunk), key=promise)[:-_MOST_TERMS]


def first_strengths(bases: Sequence[Basis], information: float) -> dict[Basis, Array]:
    """Penalties under which a level is about half credible, and a curve is nearly free."""
    strengths = {}
    for basis in bases:
        shares = basis.counts / basis.counts.sum()
        if not basis.is_shrunk:
            # Where a line and levels say the same, the line takes it.
            share = 1e-8 if basis.size == 1 else 1e-4 / basis.size
            strengths[basis] = np.array([share * information])
            continue
        if basis.functions is None:
            strengths[basis] = np.array([information / np.count_nonzero(shares)])
            continue
        own = information * shares @ basis.functions**2 + 1e-9 * information
        strengths[basis] = np.array([np.mean(own[p > 0] / p[p > 0]) / 10 for p in basis.penalties])
    return strengths


def best(quadratic: Quadratic, prior: Prior, rounds: int = 8) -> Prior:
    """Until each penalty's size equals the degrees of freedom that it leaves."""
    for _ in range(rounds):
        posterior, strengths = quadratic.minimum(prior, constrained=False), dict(prior.strengths)
        gap = 0.0
        for basis, coefficients in posterior.coefficients.items():
            if not basis.is_shrunk:
                continue
            shares = strengths[basis][:, None] * basis.penalties / prior.precision(basis)
            freedom = shares @ posterior.credibility[basis]
            size = strengths[basis] * (basis.penalties @ prior.effects(basis, coefficients) ** 2)
            strengths[basis] = strengths[basis] * ((freedom + 1e-6) / (size + 1e-6)).clip(
                1 / 30, 30
            )
            gap = max(gap, np.max(np.abs(freedom - size) / np.sqrt(1 + freedom)))
        prior = replace(prior, strengths=strengths)
        if gap < 0.01:
            break
    return prior


def towards(origin: Prior, target: Prior, share: float) -> Prior:
    """A share of the way, on a log scale."""
    strengths = {
        basis: origin.strengths[basis] ** (1 - share) * own**share
        for basis, own in target.strengths.items()
    }
    return replace(target, strengths=strengths)


def without_weak_terms(
    quadratic: Quadratic, prior: Prior, least_evidence: Mapping[Basis, float]
) -> tuple[Prior, list[Basis]]:
    """Penalise the terms with too little evidence away, and name them.

    They go one at a time, since two features that say the same each look needless beside the other.
    """
    weak: list[Basis] = []
    while True:
        posterior = quadratic.minimum(prior, constrained=False)
        margins = {
            basis: posterior.evidence(basis, prior) - least_evidence[basis]
            for basis in posterior.coefficients
            if least_evidence[basis] > 0 and basis.is_shrunk and basis not in weak
        }
        if min(margins.values(), default=0) >= 0:
            return prior, weak
        # A term with hardly any freedom hides no other, so all of those can go at once.
        going = [b for b in margins if margins[b] < 0 and posterior.freedom(b) < 0.2]
        going = going or [min(margins, key=margins.__getitem__)]
        weak += going
        strengths = {**prior.strengths, **{b: 1e8 * prior.strengths[b] for b in going}}
        prior = replace(prior, strengths=strengths)
