"""Amounts such as 1e-13, which rounding leaves where a subtraction should have given 0."""

import numpy as np

from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array

ADVICE = "An amount this near 0 is what rounding leaves of a subtraction, and counts as 0."

#: A float has 16 digits. What is left of amounts well above the mean is below this share of it.
_RESIDUE = 1e-11
#: No residue is larger than this, however enormous some amounts are.
_LARGEST = 1e-5
#: Amounts below this share of the mean are small, but real.
_SMALL = 1e-3
#: Between residues and this share of the mean there is next to nothing. A small segment with real
#: tiny amounts would have some there.
_GAP = 1e-7


def without_residues(amounts: Array) -> Array:
    """The amounts, with 0 in place of each such residue.

    Real amounts can be as tiny, as from a gamma of shape 0.1. But then there are many small ones
    too, whereas residues stand alone.
    """
    sizes = np.abs(amounts[amounts != 0])
    total, count = workers.allreduce_sum(np.array([sizes.sum(), len(sizes)]))
    mean = total / max(count, 1)
    limit = min(_RESIDUE * mean, _LARGEST)
    counts = [(sizes < bound).sum() for bound in (limit, _GAP * mean, _SMALL * mean)]
    n_tiny, n_below_gap, n_small = workers.allreduce_sum(np.array(counts))
    if n_below_gap > 1.1 * n_tiny:
        return amounts
    # Under a power law, the share that is tiny is the share that is small to the power of 11 / 3.
    # This allows for well over a hundred times as many, and for a few small ones more.
    small_share = (n_small - n_tiny + 3) / (count - n_tiny + 3)
    if n_tiny <= 100 * count * small_share**3:
        return amounts
    return np.where(np.abs(amounts) < limit, 0.0, amounts)
