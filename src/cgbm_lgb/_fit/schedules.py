"""What kinds of tree a parameter grows when the user has not said.

No one depth suits every effect. Stumps learn additive effects with the least noise, trees with
random thresholds learn smooth ones, and only deeper trees find interactions. So a parameter follows
a schedule of phases, and moves to the next each time that its validation loss stops falling.
"""

from typing import Any, NamedTuple


class Phase(NamedTuple):
    depth: int
    #: Whether thresholds are drawn at random, which averages out to a smooth curve.
    extra_trees: bool = False
    #: In units of one row's gradient, so that noise alone moves no leaf.
    lambda_l1: float = 0.0
    #: Times the learning rate.
    rate_factor: float = 1.0

    def settings(self, learning_rate: float) -> dict[str, Any]:
        return {
            "max_depth": self.depth,
            "num_leaves": 2**self.depth,
            "extra_trees": self.extra_trees,
            "learning_rate": min(learning_rate * self.rate_factor, max(learning_rate, 0.5)),
        }


Schedule = tuple[Phase, ...]

#: A longer phase gives way to the next, so a schedule needs this many rounds.
LONGEST_PHASE = 400
ROUNDS_FOR_A_SCHEDULE = 1000
#: From this many rows on, noise matters less than time.
LARGE = 400_000

# Once shallow trees have taken the main effects, greedy ones no longer see an interaction. So a
# parameter tries schedules that begin ever deeper.
_FIRST = (
    (Phase(2, extra_trees=True, rate_factor=1.5), Phase(1), Phase(3)),
    (Phase(3, lambda_l1=20), Phase(3, extra_trees=True), Phase(6, lambda_l1=30)),
    (Phase(6, lambda_l1=40), Phase(3, extra_trees=True)),
)
# The data say less about the other parameters, so those begin with the simplest trees.
_OTHERS = (
    (Phase(1), Phase(2, extra_trees=True), Phase(3)),
    (Phase(3, lambda_l1=20), Phase(3, extra_trees=True)),
)
_FIRST_IF_LARGE = (
    (Phase(3, lambda_l1=15, rate_factor=1.5), Phase(6, lambda_l1=40, rate_factor=1.5)),
)
_OTHERS_IF_LARGE = (
    (Phase(2, lambda_l1=15, rate_factor=1.5), Phase(4, lambda_l1=30, rate_factor=1.5)),
)


def candidates(first: bool, n_rows: int) -> tuple[Schedule, ...]:
    """The schedules that a parameter tries in turn, for as long as each validates better."""
    if n_rows >= LARGE:
        return _FIRST_IF_LARGE if first else _OTHERS_IF_LARGE
    return _FIRST if first else _OTHERS
