"""The marks to beat on the development problems, for trying out ideas.

case, mark = DEVELOPMENT[name](seed), to_beat(name, seed)
ratio = case.excess(model.predict_params(case.test)) / mark.best
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .environments import LIGHTGBM
from .problems import DEVELOPMENT
from .results import cached_losses


class Mark(NamedTuple):
    best: float  # The excess loss of the distributional peer that is best over all seeds.
    lightgbm: float
    peer: str


def to_beat(name, seed=None):
    """Cached excess losses for one seed, or averaged over all. No peer is fitted."""
    excess = _excess(name)
    best = min(excess.keys() - {LIGHTGBM}, key=lambda peer: excess[peer].mean())
    seeds = slice(None) if seed is None else seed
    return Mark(*(float(excess[peer][seeds].mean()) for peer in (best, LIGHTGBM)), best.name)


@cache
def _excess(name):
    cases = [DEVELOPMENT[name](seed) for seed in DEVELOPMENT[name].seeds]
    true = np.array([case.losses(case.truth) for case in cases])
    found = cached_losses(name, cases)
    if LIGHTGBM not in found or len(found) < 2:
        raise LookupError(
            f"Fill the cache for {name}: python -m benchmarks.peers FOLDER --only cache"
        )
    return {peer: (losses - true).mean(axis=1) for peer, (_, losses) in found.items()}
