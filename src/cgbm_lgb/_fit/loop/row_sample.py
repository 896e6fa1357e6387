"""A weighted sample of the training rows, whose gradients stand for those of all rows.

A row's chance grows with its gradient and its information, so rare claims and large ones are all
in. What is known about all rows then corrects the sample's noise: at first their sums in each bin
of each feature, and later those in each leaf of each tree. So the sample sees a feature's own
effect about as sharply as all rows do, and a split on its noise is proposed only once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgbm_lgb._fit.byte_bins import ByteBins
from cgbm_lgb._fit.loop.parameter_booster import Derivatives
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray

#: A row of average information is as likely as one with this share of an average gradient.
_INFORMATION = 0.5
#: No row has less than this share of the average chance, since its gradient may yet grow.
_LEAST_CHANCE = 0.1


class Step(NamedTuple):
    """What a tree did on all rows."""

    leaves: IntArray
    #: By leaf: the sums of the gradient and the Hessian before the step, and the step.
    sums: Array
    values: Array


class RowSample:
    def __init__(
        self,
        table: ByteBins,
        features: Sequence[int],
        derivatives: Derivatives,
        size: int,
        random: np.random.Generator,
    ) -> None:
        from cgbm_lgb._fit.loop import leaf_kernels

        chances = _chances(*derivatives, size)
        #: Their positions among the training rows.
        self.rows = np.flatnonzero(random.random(len(chances), np.float32) < chances).astype(
            np.uint32
        )
        self._weights = 1 / chances[self.rows]
        #: What is added to each row's gradient, per unit of its Hessian.
        self._corrections = np.zeros(len(self.rows), np.float32)
        own = leaf_kernels.gather(self.rows, self._weights, self._corrections, *derivatives)
        for column in (table.values[k] for k in features):
            sums = leaf_kernels.sum_by_group(column, table.missing + 1, *derivatives)
            self._correct(own, Step(column, sums, np.zeros(len(sums))))

    def derivatives(self, of_all_rows: Derivatives, step: Step | None) -> Derivatives:
        """The sample's weighted and corrected derivatives, as they are after a step."""
        from cgbm_lgb._fit.loop import leaf_kernels

        own = leaf_kernels.gather(self.rows, self._weights, self._corrections, *of_all_rows)
        if step is not None:
            self._correct(own, step)
        return own

    def _correct(self, own: Derivatives, step: Step) -> None:
        """Give each group the Newton step that it has on all rows, less the step that was taken."""
        from cgbm_lgb._fit.loop import leaf_kernels

        groups = leaf_kernels.take(step.leaves, self.rows)
        here = leaf_kernels.sum_by_group(groups, len(step.sums), *own)
        gaps = _ratio(step.sums) - _ratio(here)
        both = np.array([gaps, gaps + step.values], np.float32)
        leaf_kernels.shift(groups, *both, self._corrections, *own)


def _ratio(sums: Array) -> Array:
    """The gradient over the Hessian. A group with hardly any information says nothing."""
    return sums[:, 0] / (sums[:, 1] + 1e-3)


def _chances(gradient: Float32Array, hessian: Float32Array, size: int) -> Float32Array:
    """Chances that add up to ``size``, with about the least variance in sums of the derivatives."""
    sizes = hessian * (_INFORMATION * np.abs(gradient).mean())
    sizes *= sizes
    sizes += gradient * gradient
    np.sqrt(sizes, out=sizes)
    # No chance is above 1, so the others make up for it. A part of the rows shows by how much.
    share, some = size / len(sizes), sizes[:: len(sizes) // 5000 + 1] + 1e-30
    factor = share / some.mean()
    for _ in range(8):
        factor *= share / np.minimum(factor * some, 1).mean()
    sizes *= factor
    return sizes.clip(_LEAST_CHANCE * share, 1, out=sizes)
