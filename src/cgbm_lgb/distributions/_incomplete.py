"""Losses as they are observed under a deductible and a limit, for any continuous family."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient
from cgbm_lgb.distributions._numerics import take


class Incomplete(Family):
    """A family's response, given that it reached ``truncation``, and capped at ``censoring``.

    Both come as further arguments with a value for each row, which is infinite where there is none.
    """

    def __init__(self, ground_up: Family) -> None:
        self.ground_up = ground_up
        self.name, self.links, self.support = ground_up.name, ground_up.links, ground_up.support

    def logpdf(self, y: Array, truncation: Array, censoring: Array, **values: Array) -> Array:
        result = self.ground_up.logpdf(y, **values)
        return _as_observed(result, self.ground_up.logsf, y, truncation, censoring, values)

    def gradient(
        self, parameter: str, y: Array, truncation: Array, censoring: Array, **values: Array
    ) -> Gradient:
        of_survival = partial(self.ground_up.tail_gradient, parameter, upper=True)
        # The ground-up information is mostly above what is left of it, which makes steps cautious.
        gradient, information = self.ground_up.gradient(parameter, y, **values)
        return _as_observed(gradient, of_survival, y, truncation, censoring, values), information

    def mean(self, truncation: Array, censoring: Array, **values: Array) -> Array:
        losses = self.ground_up.distribution(**values)
        cut = truncation > -np.inf
        start = np.where(cut, truncation, np.inf)
        above = start + losses.layer(start, np.where(cut, censoring - start, 0)) / losses.sf(start)
        return np.where(cut, above, losses.limited_mean(np.where(cut, np.inf, censoring)))


def _as_observed(
    exact: Array,
    at_least: Callable[..., Array],
    y: Array,
    truncation: Array,
    censoring: Array,
    values: Mapping[str, Array],
) -> Array:
    """A censored row counts by its chance of reaching the limit, and a truncated row is divided by
    its chance of being seen. That holds for the log-likelihood and for its derivatives alike.
    """
    result = exact.copy()
    if (capped := np.flatnonzero(y >= censoring)).size:
        result[capped] = at_least(censoring[capped], **take(values, capped))
    if (cut := truncation > -np.inf).any():
        rows = slice(None) if cut.all() else np.flatnonzero(cut)
        result[rows] -= at_least(truncation[rows], **take(values, rows))
    return result
