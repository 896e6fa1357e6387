"""The joint error of one parameter's terms: the inverse of their penalised information."""

from collections.abc import Mapping

import numpy as np
from scipy import linalg

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb._fit.results import JointError, TermError
from cgbm_lgb._fit.smooth.information import Blocks, Information
from cgbm_lgb._fit.smooth.newton import inverse
from cgbm_lgb._model.errors import root_of
from cgbm_lgb._utils.arrays import Array

#: A pattern of a term's error is left out if its variance is below this share of the level's.
_NEGLIGIBLE = 0.02


def joint_error(
    blocks: Blocks, information: Information, precisions: Mapping[Basis, Array]
) -> JointError:
    """``precisions`` are those of the priors, by coefficient."""
    places, total = blocks.places, information.dense[0, 0]
    matrix = information.dense + np.diag(np.concatenate([[0.0], *map(precisions.get, places)]))
    covariance = without_factors = inverse(matrix)
    diagonals, leanings = {}, {}
    for factor, shared in information.shared.items():
        diagonals[factor] = shared[:, 0] + precisions[factor]
        leanings[factor] = shared / diagonals[factor][:, None]
        # The blocks between two such factors are not summed, so each adds its own part.
        covariance = covariance + inverse(matrix - shared.T @ leanings[factor]) - without_factors
    root = root_of(covariance)

    terms, rows = {}, []
    for basis in (*places, *blocks.apart):
        own, functions = np.zeros(len(basis.counts)), None
        if basis in blocks.apart:
            own = 1 / diagonals[basis]
            functions, mixture = _main_patterns(-leanings[basis], root, basis.counts, total)
            credibility = 1 - precisions[basis] * own
        elif basis.functions is None:
            mixture, place = root[places[basis]], places[basis]
            from_rows = np.diagonal(information.dense)[place]
            credibility = from_rows / (from_rows + precisions[basis])
        else:
            own_root = root[places[basis]]
            functions, mixture = _main_patterns(basis.functions, own_root, basis.counts, total)
            credibility = np.empty(0)
        terms[basis] = TermError(credibility, own, functions)
        rows.append(mixture)
    stacked = np.vstack([np.empty((0, len(root))), *rows])
    return JointError(terms, np.asarray(np.linalg.qr(stacked.T, mode="r")).T)


def _main_patterns(
    functions: Array, root: Array, counts: Array, information: float
) -> tuple[Array, Array]:
    """Two thin matrices whose product is nearly ``functions @ root``, but for a constant."""
    # Thin cells count too, since they have the largest errors.
    weights = (counts / counts.sum() + 1 / len(counts)) / 2
    centred = functions - weights @ functions
    variances, directions = np.linalg.eigh(root.T @ (centred.T * weights @ centred) @ root)
    kept = directions[:, variances * information > _NEGLIGIBLE]
    return centred @ (root @ kept), kept.T


def with_dropped(joint: JointError, informations: Mapping[Basis, Array]) -> JointError:
    """Add the terms that the rows could not tell from 0, given their information by coefficient.

    That does not make them 0. The variance of such a term's prior is taken as half the standard
    error with which the rows can estimate it.
    """
    terms, n_rows = dict(joint.terms), 0
    for basis, information in informations.items():
        shape = basis.penalties.sum(axis=0)
        largest = np.max(information / shape)
        precision = shape * largest * np.sqrt(2 * np.sum((information / shape / largest) ** 2))
        variances, none = 1 / (information + precision), np.zeros(len(basis.counts))
        if basis.functions is None:
            terms[basis] = TermError(none, variances, np.empty((len(none), 0)))
            continue
        kept = variances * information > _NEGLIGIBLE
        terms[basis] = TermError(np.empty(0), none, (basis.functions * np.sqrt(variances))[:, kept])
        n_rows += kept.sum()
    return JointError(terms, linalg.block_diag(joint.root, np.eye(n_rows)))
