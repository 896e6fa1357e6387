"""Step 2: the family's constants, and where each parameter starts."""

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import InitialValues, TrainingData
from cgbm_lgb._fit.steps.boost import boost
from cgbm_lgb._fit.steps.select import cross_validate, first_schedules
from cgbm_lgb._utils import workers
from cgbm_lgb.distributions import Family


def initialise(data: TrainingData, config: FitConfig) -> InitialValues:
    family = data.family
    if stand_in := family.pilot():
        family = _from_pilot_fit(data, config, initial_values(data, config, stand_in))
    return initial_values(data, config, workers.agreed(family, "the constants of the family"))


def initial_values(data: TrainingData, config: FitConfig, family: Family) -> InitialValues:
    """For a family whose constants are all known."""
    known = {}
    for name, own in config.parameters.items():
        if own.fixed is not None and data.init_model.n_trees(name):
            raise ValueError(f"{name!r} is fixed, but init_model has trees for it.")
        if own.fixed is not None:
            known[name] = float(family.links[name](own.fixed))
        elif name in data.init_model.terms and not own.max_rounds:
            known[name] = data.init_model.intercepts[name]
    free = [name for name in family.parameters if name not in known]
    return InitialValues(family, intercepts.guess(family, data.train.rows, known), free)


def _from_pilot_fit(data: TrainingData, config: FitConfig, pilot: InitialValues) -> Family:
    """A constant such as the Tweedie power can only be estimated once the means are known."""
    selected = cross_validate(data, first_schedules(data, config), pilot)
    rows, scores = data.train.rows, boost(data, config, pilot, selected).scores[0]
    predicted = Objective.at(pilot.family, rows, scores).distribution()
    boosted = [name for name, rounds in selected.rounds.items() if rounds]
    on_cluster = {"average": workers.mean} if workers.member() else {}
    return data.family.after_pilot(rows.y, rows.weights, predicted, boosted, **on_cluster)
