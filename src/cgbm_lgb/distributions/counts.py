"""What the families on 0, 1, 2, ... share."""

from typing import Any

import numpy as np

from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions.base import Family
from cgbm_lgb.distributions.support import COUNTS


class CountFamily(Family):
    """A family of counts, whose quantiles come from searching its own cdf."""

    support = COUNTS
    discrete = True

    def ppf(self, q: Array, *args: Any, **parameters: Any) -> Array:
        # Throughout, cdf(below) < q <= cdf(above).
        below, above = np.full(q.shape, -1.0), np.full(q.shape, np.inf)
        trial = np.floor(self.mean(**parameters))
        stride = np.ceil(np.sqrt(self.var(**parameters))).clip(1, trial + 1)
        rows = np.flatnonzero(q < 1)
        while rows.size:
            k = trial[rows]
            reached = self.cdf(k, **{name: p[rows] for name, p in parameters.items()}) >= q[rows]
            low = below[rows] = np.where(reached, below[rows], k)
            high = above[rows] = np.where(reached, k, above[rows])
            # Stride away from the mean until the quantile is passed, and bisect from then on.
            middle, step = np.floor((low + high) / 2), stride[rows]
            k = np.where(reached, np.maximum(middle, high - step), np.minimum(middle, low + step))
            trial[rows], stride[rows] = k, 2 * step
            rows = rows[(low < k) & (k < high)]
        return above
