"""Keeping one enormous claim from deciding a whole fit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions import Family
from cgbm_lgb.likelihood import Likelihood
from cgbm_lgb.observations import Observations


def fifth_largest(sizes: Array) -> float:
    """A yardstick for the largest sizes that up to four outliers cannot stretch."""
    rank = max(len(sizes) - 5, 0)
    return float(np.partition(sizes, rank)[rank])


def validation_loss(family: Family, rows: Observations, start: Mapping[str, float]) -> Likelihood:
    """The validation rows, with no weight on one that would decide every stopping time alone."""
    likelihood = Likelihood(family, rows, start)
    pull = np.abs(likelihood.gradient(family.parameters[0]))
    ordinary = pull <= 100 * fifth_largest(pull)
    # Among very few claims, any claim would count as enormous.
    if ordinary.all() or np.count_nonzero(rows.y) < 100:
        return likelihood
    return Likelihood(family, replace(rows, weight=rows.weights * ordinary), start)
