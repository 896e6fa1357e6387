"""How far some estimates differ beyond their own errors, after DerSimonian and Laird (1986)."""

import numpy as np

from cgbm_lgb._utils.arrays import Array


def variance_between(estimates: Array, weights: Array, design: Array) -> float:
    """The variance of the true values around a linear fit, by the method of moments.

    ``weights`` are the inverse variances of the estimates. ``design`` has a row for each estimate,
    and fewer columns than rows.
    """
    roots = np.sqrt(weights)
    basis = np.linalg.qr(roots[:, None] * design)[0]
    scaled = roots * estimates
    freedom = len(estimates) - design.shape[1]
    excess = np.sum((scaled - basis @ (basis.T @ scaled)) ** 2) - freedom
    return float(max(excess, 0) / (weights @ (1 - np.sum(basis**2, axis=1))))
