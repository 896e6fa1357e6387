"""The joint error of one parameter's terms: the inverse of their penalised information."""

from collections.abc import Mapping

import numpy as np
from scipy import linalg

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.results import JointError, TermError
from cgbm_lgb._fit.smooth.design import Blocks
from cgbm_lgb._fit.smooth.information import Information
from cgbm_lgb._fit.smooth.newton import inverse
from cgbm_lgb._model.errors import root_of
from cgbm_lgb._utils.arrays import Array

#: A pattern of a term's error is left out if its variance is below this share of the level's.
_NEGLIGIBLE = 0.02


def joint_error(
    blocks: Blocks, information: Information, scale: float, priors: Mapping[Basis, Array]
) -> JointError:
    """``scale`` is the factor on the information.

    ``priors`` are the precisions under which the terms were fitted, by coefficient.
    """
    places, dense = blocks.places, scale * information.dense
    total, from_rows = dense[0, 0], {b: np.diagonal(dense)[place] for b, place in places.items()}
    from_rows |= {factor: scale * shared.own for factor, shared in information.shared.items()}
    precisions = {b: np.minimum(priors[b], _unproven(b, own)) for b, own in from_rows.items()}
    matrix = dense + np.diag(np.concatenate([[0.0], *map(precisions.get, places)]))
    covariance = without_factors = inverse(matrix)
    diagonals, leanings = {}, {}
    for factor, shared in information.shared.items():
        diagonals[factor] = from_rows[factor] + precisions[factor]
        # These are the largest arrays of a fit with many levels, so they are changed in place.
        scaled, deviations = shared.rows(), 1 / np.sqrt(diagonals[factor])[:, None]
        scaled *= scale * deviations
        # The blocks between two such factors are not summed, so each adds its own part.
        covariance = covariance + inverse(matrix - scaled.T @ scaled) - without_factors
        leanings[factor] = np.multiply(scaled, -deviations, out=scaled)
    root = root_of(covariance)

    terms, rows = {}, []
    for basis in (*places, *blocks.apart):
        own, functions = np.zeros(len(basis.counts)), None
        if basis in blocks.apart:
            own = 1 / diagonals[basis]
            functions, mixture = _main_patterns(leanings.pop(basis), root, basis.counts, total)
        elif basis.functions is None:
            mixture = root[places[basis]]
        else:
            functions, own_root = basis.functions.copy(), root[places[basis]]
            functions, mixture = _main_patterns(functions, own_root, basis.counts, total)
        credibility = from_rows[basis] / (from_rows[basis] + priors[basis])
        terms[basis] = TermError(
            credibility if basis.functions is None else np.empty(0), own, functions
        )
        rows.append(mixture)
    stacked = np.vstack([np.empty((0, len(root))), *rows])
    return JointError(terms, np.asarray(np.linalg.qr(stacked.T, mode="r")).T)


def _main_patterns(
    functions: Array, root: Array, counts: Array, information: float
) -> tuple[Array, Array]:
    """Two thin matrices whose product is nearly ``functions @ root``, but for a constant.

    ``functions`` is overwritten.
    """
    # Thin cells count too, since they have the largest errors.
    weights = (counts / counts.sum() + 1 / len(counts)) / 2
    functions -= weights @ functions
    functions *= np.sqrt(weights)[:, None]
    variances, directions = np.linalg.eigh(root.T @ (functions.T @ functions) @ root)
    kept = directions[:, variances * information > _NEGLIGIBLE]
    return functions @ (root @ kept) / np.sqrt(weights)[:, None], kept.T


def _unproven(basis: Basis, information: Array) -> Array:
    """The precision, by coefficient, of a term that the rows cannot tell from 0.

    That does not make it 0. The variance of its prior is taken as half the standard error with
    which the rows can estimate that variance.
    """
    shape = basis.penalties.sum(axis=0)
    return shape * np.sqrt(2) * (linalg.norm(information / shape) or np.inf)


def with_dropped(joint: JointError, informations: Mapping[Basis, Array]) -> JointError:
    """Add the terms that the fit has dropped, given their information by coefficient."""
    terms, n_rows = dict(joint.terms), 0
    for basis, information in informations.items():
        variances, none = (
            1 / (information + _unproven(basis, information)),
            np.zeros(len(basis.counts)),
        )
        if basis.functions is None:
            terms[basis] = TermError(none, variances, np.empty((len(none), 0)))
            continue
        kept = variances * information > _NEGLIGIBLE
        terms[basis] = TermError(np.empty(0), none, (basis.functions * np.sqrt(variances))[:, kept])
        n_rows += kept.sum()
    return JointError(terms, linalg.block_diag(joint.root, np.eye(n_rows)))
