"""Finding the pairs of features that interact, in what the one-way terms leave unexplained."""

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.structure import Pair
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray

#: A number is cut into this many bands, and a factor keeps this many of its largest levels.
_BANDS, _LEVELS = 8, 24


def evidence_by_pair(
    objective: Objective, cells: Mapping[Basis, IntArray], config: FitConfig, of: Collection[int]
) -> dict[Pair, float]:
    """For each pair with one of these features, the most over all parameters that use both."""
    bands = {
        b.axes[-1].feature: _bands(b)[own]
        for b, own in cells.items()
        if not (b.is_surface or b.is_by_value)
    }
    evidence: dict[Pair, float] = {}
    for name, own in config.parameters.items():
        gradient, hessian = objective.row_derivatives(name)
        dispersion = workers.ratio(np.sum(gradient**2), hessian.sum())
        usable = sorted(set(own.features) & set(bands)) if own.max_rounds and dispersion > 0 else []
        for pair in (p for p in combinations(usable, 2) if p[0] in of or p[1] in of):
            joint = bands[pair[0]].astype(np.intp) * (_LEVELS + 1) + bands[pair[1]]
            sums = np.array(
                [np.bincount(joint, w, (_LEVELS + 1) ** 2) for w in (gradient, hessian)]
            )
            g, h = workers.allreduce_sum(sums).reshape(2, _LEVELS + 1, -1)
            found = _evidence(g, h * dispersion, h)
            evidence[pair] = max(evidence.get(pair, -np.inf), found)
    return evidence


def _bands(basis: Basis) -> IntArray:
    """For each cell of a term, its band."""
    if basis.functions is None:
        rank = np.argsort(np.argsort(-basis.counts, kind="stable"))
        return np.minimum(rank, _LEVELS).astype(np.uint8)
    known = len(basis.counts) - 1
    return np.append(np.arange(known) * _BANDS // known, _BANDS).astype(np.uint8)


def _evidence(gradients: Array, variances: Array, information: Array) -> float:
    """By how many standard errors the strongest pattern in a two-way table exceeds chance.

    That is the largest singular value of its standardised residuals, once both one-way effects
    are out. For noise in r rows and c columns, it is about sqrt(r - 1) + sqrt(c - 1).
    """
    information = information.clip(1e-300)
    for axis in (0, 1) * 10:
        step = gradients.sum(axis, keepdims=True) / information.sum(axis, keepdims=True)
        gradients = gradients - step * information
    # In a cell with next to no information, one claim would look like a strong effect.
    residuals = gradients / np.sqrt(variances + 0.05 * variances[variances > 0].mean())
    sides = np.array([variances.any(axis).sum() for axis in (0, 1)])
    return float(np.linalg.norm(residuals, 2) - np.sqrt(sides - 1).sum())
