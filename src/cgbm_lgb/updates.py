"""The update rules: what a tree is fitted to, and what its leaves then hold."""

from dataclasses import replace

import numpy as np
from scipy.optimize import elementwise

from cgbm_lgb.arrays import Array, IntArray
from cgbm_lgb.distributions.links import IDENTITY
from cgbm_lgb.likelihood import Curvature, Likelihood
from cgbm_lgb.settings import Plan
from cgbm_lgb.ties import Floor

#: Without a curvature, LightGBM's Newton step is least squares on the negative gradient.
CURVATURES: dict[str, Curvature] = {
    "fisher": "expected",
    "newton": "observed",
    "gradient": "none",
    "line_search": "none",
}

#: By default, a leaf with this much information takes half of its Newton step.
CREDIBILITY = 20.0


def for_lightgbm(plan: Plan, update: str, likelihood: Likelihood, name: str) -> Plan:
    """The plan that LightGBM gets under an update rule, or an error if the rule cannot work."""
    if update == "newton" and likelihood.is_straight(name):
        raise ValueError(
            f"update='newton' divides by the Hessian, which is 0 for {name!r} of "
            f"{likelihood.family.name!r}. Use 'fisher' or 'line_search'."
        )
    trees = dict(plan.trees)
    if update == "line_search":
        trees["max_delta_step"] = 0.0  # It caps the search, not the tree that only finds leaves.
    if CURVATURES[update] != "none" and "lambda_l2" not in trees:
        trees["lambda_l2"] = _credible_rows(likelihood, name)
    return replace(plan, trees=trees)


def _credible_rows(likelihood: Likelihood, name: str) -> float:
    """How many average rows hold CREDIBILITY units of information.

    One row's information is taken as the inverse variance of its Newton step. That is the
    Fisher information if the family is right, and less under heavier tails, which then get
    more shrinkage. A location has a unit, so it is measured in its own standard deviations.
    """
    if likelihood.family.links[name] is IDENTITY:
        return CREDIBILITY
    squares = np.square(likelihood.direction(name, "expected")[0], dtype=float)
    # One enormous claim must not shrink every tree away,
    # so a step counts as at most ten times the fifth largest.
    fifth = np.partition(squares, rank := max(len(squares) - 5, 0))[rank]
    return CREDIBILITY * float(np.minimum(squares, 100 * fifth).mean())


def line_search(
    likelihood: Likelihood, name: str, leaves: IntArray, cap: float, floor: Floor
) -> Array:
    """For each leaf, the step that minimises the loss of its rows, up to any cap above 0."""
    origin, numbers = likelihood.scores[name], np.arange(leaves.max() + 1)
    unit = 1 / np.sqrt(likelihood.derivatives([name])[1][0])

    def slope(steps: Array, which: IntArray) -> Array:
        everywhere = np.zeros(len(numbers))
        everywhere[which] = steps
        likelihood.move(name, origin + everywhere[leaves])
        gradient = likelihood.gradient(name)
        likelihood.move(name, origin)
        floor.hold(name, gradient)
        return np.bincount(leaves, gradient).astype(float)[which]

    # Go downhill in growing strides until the slope turns, and then find where it did.
    downhill = -np.sign(slope(np.zeros(len(numbers)), numbers))
    near, far = np.zeros(len(numbers)), downhill * min(unit / 4, cap if cap > 0 else np.inf)
    limit = cap if cap > 0 else 1e6 * unit if likelihood.family.links[name] is IDENTITY else 30.0
    while (onwards := (slope(far, numbers) * downhill < 0) & (np.abs(far) < limit)).any():
        near, far = (
            np.where(onwards, far, near),
            np.where(onwards, 4 * far, far).clip(-limit, limit),
        )
    bracket = np.minimum(near, far), np.maximum(near, far)
    precision = {"xatol": 1e-9 * min(unit, limit)}
    root = elementwise.find_root(slope, bracket, args=(numbers,), tolerances=precision)
    return np.where(root.success, root.x, far)
