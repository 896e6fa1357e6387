"""The update rules: what a tree is fitted to, and what its leaves then hold."""

from dataclasses import replace

import numpy as np
from scipy.optimize import elementwise

from cgbm_lgb._fit import winsorise
from cgbm_lgb._fit.config import ParameterConfig
from cgbm_lgb._fit.objective import Curvature, Objective
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray
from cgbm_lgb.distributions._links import IDENTITY

#: Without a curvature, LightGBM's Newton step is least squares on the negative gradient.
CURVATURES: dict[str, Curvature] = {
    "fisher": "expected",
    "newton": "observed",
    "gradient": "none",
    "line_search": "none",
}

#: By default, a leaf with this much information takes half of its Newton step.
CREDIBILITY = 20.0


def for_lightgbm(
    config: ParameterConfig, update: str, objective: Objective, name: str
) -> ParameterConfig:
    """The settings that LightGBM gets under an update rule, or an error if the rule cannot work."""
    if update == "newton" and objective.has_no_curvature(name):
        raise ValueError(
            f"update='newton' divides by the Hessian, which is 0 for {name!r} of "
            f"{objective.family.name!r}. Use 'fisher' or 'line_search'."
        )
    trees = dict(config.trees)
    if update == "line_search":
        trees["max_delta_step"] = 0.0  # It caps the search, not the tree that only finds leaves.
    if CURVATURES[update] != "none" and "lambda_l2" not in trees:
        trees["lambda_l2"] = _credible_rows(objective, name)
    return replace(config, trees=trees)


def _credible_rows(objective: Objective, name: str) -> float:
    """How many average rows hold CREDIBILITY units of information.

    One row's information is taken as the inverse variance of its Newton step. That is the
    Fisher information if the family is right, and less under heavier tails, which then get
    more shrinkage, though not so much that one enormous claim shrinks every tree away. A location
    has a unit, so it is measured in its own standard deviations.
    """
    if objective.family.links[name] is IDENTITY:
        return CREDIBILITY
    steps = np.abs(objective.gradient_and_hessian(name, "expected")[0], dtype=float)
    capped = np.minimum(steps, 10 * winsorise.fifth_largest(steps))
    return CREDIBILITY * float(workers.mean(capped**2))


def gradient_size(gradient: Float32Array) -> float:
    """The root mean square of the rows' gradients."""
    # Not np.dot, whose threads would spin on against LightGBM's.
    return float(np.sqrt(workers.ratio(np.einsum("i,i", gradient, gradient), len(gradient))))


class EfficientScore:
    """Keeps the other parameters from learning what the first one is still missing.

    Under a deductible or a limit, their gradients correlate with the first parameter's. A tail
    parameter would then soak up the error of an unfinished scale, and the ground-up mean, which
    rests on both, would come out too high. So their trees get the gradient less its regression on
    the first's, which is the efficient score. Once the first has stopped, they get the plain one.
    """

    #: With all of it taken out, a tree's gain would show only after the first parameter's next.
    SHARE = 0.9

    def __init__(self, first: str) -> None:
        self._first = first
        self._round = 0
        self._gradient = np.empty(0, dtype=np.float32)

    def apply(self, k: int, name: str, gradient: Float32Array) -> None:
        if name == self._first:
            self._round, self._gradient = k, gradient
        elif k == self._round and (square := workers.mean(self._gradient**2)):
            slope = workers.mean(gradient * self._gradient) / square
            gradient -= np.float32(self.SHARE * slope) * self._gradient


def line_search(
    objective: Objective, name: str, leaves: IntArray, config: ParameterConfig, floor: SpreadFloor
) -> Array:
    """Each leaf's value: the step that minimises the loss of its rows, capped and shrunk.

    SciPy's ``bracket_root`` finds the same steps, but made the search about 30% slower.
    """
    cap, weights = config.trees["max_delta_step"], objective.rows.weights
    origin, numbers = objective.scores[name], np.arange(workers.largest(leaves) + 1)
    unit = 1 / np.sqrt(objective.intercept_derivatives([name])[1][0])

    def slope(steps: Array, which: IntArray) -> Array:
        everywhere = np.zeros(len(numbers))
        everywhere[which] = steps
        objective.set_scores(name, origin + everywhere[leaves])
        gradient = objective.gradient(name)
        objective.set_scores(name, origin)
        floor.stop_narrowing(name, gradient)
        return workers.bincount(leaves, gradient)[which]

    # Go downhill in growing strides until the slope turns, and then find where it did.
    downhill = -np.sign(slope(np.zeros(len(numbers)), numbers))
    near, far = np.zeros(len(numbers)), downhill * min(unit / 4, cap if cap > 0 else np.inf)
    limit = cap if cap > 0 else 1e6 * unit if objective.family.links[name] is IDENTITY else 30.0
    while (onwards := (slope(far, numbers) * downhill < 0) & (np.abs(far) < limit)).any():
        near[onwards] = far[onwards]
        far[onwards] = (4 * far[onwards]).clip(-limit, limit)
    bracket = np.minimum(near, far), np.maximum(near, far)
    precision = {"xatol": 1e-9 * min(unit, limit)}
    root = elementwise.find_root(slope, bracket, args=(numbers,), tolerances=precision)
    rows = workers.bincount(leaves, weights) / workers.mean(weights)
    share = config.trees["learning_rate"] * rows / (rows + config.trees.get("lambda_l2", 0.0))
    return share * np.where(root.success, root.x, far)
