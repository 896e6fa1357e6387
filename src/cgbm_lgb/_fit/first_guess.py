"""Rough intercepts to start from, and the exact ones of fixed or frozen parameters."""

from cgbm_lgb._fit import intercepts
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.results import InitialValues, TrainingData
from cgbm_lgb.distributions import Family


def of(data: TrainingData, config: FitConfig, family: Family) -> InitialValues:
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
