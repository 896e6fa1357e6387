"""Choosing, round by round, between a block and all rows for a tree's splits.

A block does as well as all rows while effects are strong, and again once nothing is left to learn.
In between, its noise hides effects that all rows would show.
"""

from collections import deque

from cgbm_lgb._model.trees import Tree

#: All rows get a try if they bear out less than this share of the gain that a block has claimed.
_DOUBTFUL = 0.6
#: On all rows, a split on noise gains about this much, as a chi-squared statistic.
_BY_CHANCE = 10.0
#: The rounds until the next try. They double after each one that has not paid.
_FIRST_WAIT = 2


class RowChoice:
    def __init__(self, n_blocks: int) -> None:
        #: Whether the next tree is for all rows.
        self.all_rows = False
        self._n_blocks = n_blocks
        #: Of the last trees from blocks: the gain on all rows, and the one that was claimed.
        self._real: deque[float] = deque(maxlen=3)
        self._claimed: deque[float] = deque(maxlen=3)
        self._wait = self._waiting = _FIRST_WAIT

    def after_block(self, on_block: Tree, on_all: Tree) -> None:
        self._real.append(on_all.split_gain.sum())
        self._claimed.append(self._n_blocks * on_block.split_gain.sum())
        self._waiting -= 1
        self.all_rows = self._waiting <= 0 and sum(self._real) < _DOUBTFUL * sum(self._claimed)

    def after_all_rows(self, tree: Tree, noise: float) -> None:
        """Stay on all rows while they gain more beyond chance than the blocks did."""
        beyond_chance = tree.split_gain.sum() - _BY_CHANCE * noise**2 * len(tree.split_gain)
        self.all_rows = beyond_chance > sum(self._real) / len(self._real)
        self._wait = self._waiting = _FIRST_WAIT if self.all_rows else 2 * self._wait
