"""What it takes to compare the scores of two models."""

import numpy as np

from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb.distributions import Family


def masses(family: Family, y: Array) -> Mask:
    """The rows whose likelihood is a probability. A density changes with the unit of y."""
    return family.discrete | np.isin(y, family.atoms)


def mean_and_error(values: Array, weight: Array, units: IntArray | None) -> tuple[float, float]:
    """A weighted mean and its standard error. Rows of one unit count as one observation."""
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = float(workers.mean(values, weight))
        errors = weight * (values - mean) / workers.allreduce_sum(weight.sum())
        if units is not None:
            errors = workers.bincount(units, errors)[workers.bincount(units) > 0]
        return mean, float(np.sqrt(np.sum(errors**2) * len(errors) / (len(errors) - 1)))
