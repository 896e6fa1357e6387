"""Keeping later trees to the features that earlier ones have found to matter.

Once the large effects are learnt, a feature of pure noise wins a split about as often as one with
a small effect left. So in a default fit, each feature's gain is weighted by the evidence for it.
"""

from collections.abc import Sequence

import numpy as np

from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils.arrays import Array

#: The best of many splits on noise gains about this much, as a chi-squared statistic.
BY_CHANCE = 8.0
#: A feature with this much evidence beyond chance gets half the way to its full weight.
HALF_WAY = 10.0
#: The weight of a feature without any, which can still come in with a clear enough effect.
LEAST = 0.1


def weights(trees: Sequence[Tree], n_features: int, noise: float, learning_rate: float) -> Array:
    """A factor on each feature's gain. ``noise`` is the size of one row's gradient."""
    features = np.concatenate([tree.split_feature for tree in trees])
    gains = np.concatenate([tree.split_gain for tree in trees]) / max(noise**2, 1e-100)
    # A shrunk step takes only this share of the gain, and leaves the rest to be found again.
    share = 2 * min(learning_rate, 0.5)
    evidence = share * np.bincount(features, (gains - BY_CHANCE).clip(0, 1e9), n_features)
    return LEAST + (1 - LEAST) * evidence / (evidence + HALF_WAY)
