"""What kinds of tree a parameter grows when the user has not said.

No one depth suits every effect. Stumps learn additive effects with the least noise, trees with
random thresholds learn smooth ones, and only deeper trees find interactions. So a parameter goes
along a *route* of stages, and moves on each time that its validation loss stops falling.
"""

from typing import Any, NamedTuple


class Stage(NamedTuple):
    depth: int
    #: Whether thresholds are drawn at random, which averages out to a smooth curve.
    smooth: bool = False
    #: A leaf's sum of gradients is shrunk by this many times one row's, so noise moves no leaf.
    threshold: float = 0.0
    #: Times the learning rate.
    pace: float = 1.0

    def settings(self, learning_rate: float) -> dict[str, Any]:
        return {
            "max_depth": self.depth,
            "num_leaves": 2**self.depth,
            "extra_trees": self.smooth,
            "learning_rate": min(learning_rate * self.pace, max(learning_rate, 0.5)),
        }


Route = tuple[Stage, ...]

#: A stage that would go on for longer gives way to the next, so a route needs this many rounds.
LONGEST_STAGE = 400
ROUNDS_FOR_A_ROUTE = 1000
#: From this many rows on, noise matters less than time.
LARGE = 400_000

# Once shallow trees have taken the main effects, greedy ones no longer see an interaction. So a
# parameter tries routes that begin ever deeper.
_FIRST = (
    (Stage(2, smooth=True, pace=1.5), Stage(1), Stage(3)),
    (Stage(3, threshold=20), Stage(3, smooth=True), Stage(6, threshold=30)),
    (Stage(6, threshold=40), Stage(3, smooth=True)),
)
# The data say less about the other parameters, so those begin with the simplest trees.
_OTHERS = (
    (Stage(1), Stage(2, smooth=True), Stage(3)),
    (Stage(3, threshold=20), Stage(3, smooth=True)),
)
_FIRST_IF_LARGE = ((Stage(3, threshold=15, pace=1.5), Stage(6, threshold=40, pace=1.5)),)
_OTHERS_IF_LARGE = ((Stage(2, threshold=15, pace=1.5), Stage(4, threshold=30, pace=1.5)),)


def routes(first: bool, n_rows: int) -> tuple[Route, ...]:
    """The routes that a parameter tries in turn, for as long as each validates better."""
    if n_rows >= LARGE:
        return _FIRST_IF_LARGE if first else _OTHERS_IF_LARGE
    return _FIRST if first else _OTHERS
