"""The level of the spread on new rows.

A model fits its training rows a little too well, so a spread from those residuals is too narrow.
The validation rows show by how much.
"""

from collections.abc import Mapping

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import Boosted, TrainingData
from cgbm_lgb._fit.ties import SpreadFloor
from cgbm_lgb.distributions import Family


def estimate(
    data: TrainingData, family: Family, boosted: Boosted, on_validation: Mapping[str, float]
) -> dict[str, float]:
    """How much wider each spread is on the validation rows than at its best in training."""
    # A count's size is a spread too, though it cannot collapse into a spike.
    powers = {"size": -0.5, **family.spreads} if family.discrete else family.spreads
    if not (names := [name for name in on_validation if name in powers]):
        return {}
    whole = Objective.at(family, data.train.rows, boosted.scores)
    train = whole.subset(SpreadFloor(whole, boosted.intercepts).rows_above())
    on_training = intercepts.maximise(train, dict.fromkeys(on_validation, 0.0), list(on_validation))
    gaps = {name: on_validation[name] - on_training[name] for name in names}
    gaps = {name: gap for name, gap in gaps.items() if gap * powers[name] > 0}
    # A gap that costs more than the model has gained comes from a few odd rows, not from overfit.
    for share in (1, 0.5, 0.25) if gaps else ():
        for name, shift in on_training.items():
            whole.set_scores(name, boosted.scores[name] + shift + share * gaps.get(name, 0.0))
        if whole.loss() < boosted.constant_loss:
            return {name: share * gap for name, gap in gaps.items()}
    return {}
