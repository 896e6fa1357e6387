"""Step 2: the family's constants, and the intercept and smooth terms of each parameter."""

from dataclasses import replace
from functools import partial

from cgbm_lgb._fit import evidence, first_guess, members
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.objective import Objective
from cgbm_lgb._fit.results import InitialValues, TrainingData
from cgbm_lgb._fit.smooth.fitting import fit_terms
from cgbm_lgb._fit.smooth.pairs import evidence_by_pair
from cgbm_lgb._fit.steps.boost import boost
from cgbm_lgb._fit.steps.select import select
from cgbm_lgb._utils import workers
from cgbm_lgb.distributions import Family


def initialise(data: TrainingData, config: FitConfig) -> InitialValues:
    family = data.family
    if stand_in := family.pilot():
        family = _from_pilot_fit(data, config, initial_values(data, config, stand_in))
    return initial_values(data, config, workers.agreed(family, "the constants of the family"))


def initial_values(data: TrainingData, config: FitConfig, family: Family) -> InitialValues:
    """For a family whose constants are all known."""
    initial = first_guess.of(data, config, family)
    wanted = config.structure.interactions
    if not config.needs_bases:
        return replace(initial, pairs=[] if isinstance(wanted, int) else wanted)
    smooth, objective = fit_terms(data, config, initial)
    evidence_of = partial(evidence_by_pair, objective, data.train.cells, config)
    if isinstance(wanted, int):
        found = evidence_of(range(len(data.schema.features)))
        wanted = sorted(found, key=lambda pair: -found[pair])[:wanted]
    if (clear := wanted) is None:
        found = evidence_of(large) if (large := members.large_factors(data.schema)) else {}
        clear = [pair for pair in found if found[pair] > evidence.LEAST_FOR_PAIR]
    return replace(initial, smooth=smooth, pairs=wanted, interacting={k for p in clear for k in p})


def _from_pilot_fit(data: TrainingData, config: FitConfig, pilot: InitialValues) -> Family:
    """A constant such as the Tweedie power can only be estimated once the means are known."""
    selected = select(data, config, pilot, only_first=True)
    rows, boosted = data.train.rows, boost(data, config, pilot, selected)
    predicted = Objective.at(pilot.family, rows, boosted.scores).distribution()
    varying = [name for name in boosted.trees if boosted.varies(name)]
    on_cluster = {"average": workers.mean} if workers.member() else {}
    return data.family.after_pilot(rows.y, rows.weights, predicted, varying, **on_cluster)
