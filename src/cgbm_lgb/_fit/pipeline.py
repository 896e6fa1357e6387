"""A fit from end to end."""

from cgbm_lgb._fit import misread_weights
from cgbm_lgb._fit.loop import checkpoints
from cgbm_lgb._fit.steps.boost import boost
from cgbm_lgb._fit.steps.calibrate import calibrate
from cgbm_lgb._fit.steps.initialise import initialise
from cgbm_lgb._fit.steps.prepare import Inputs, prepare
from cgbm_lgb._fit.steps.select import select
from cgbm_lgb._model.model import Model


def fit_model(inputs: Inputs) -> Model:
    """Each step returns plain data, which ``results`` defines, and leaves its arguments alone."""
    data, config = prepare(inputs)
    initial = initialise(data, config)
    selected = select(data, config, initial)
    boosted = boost(data, config, initial, selected)
    model = calibrate(data, config, initial, selected, boosted)
    misread_weights.warn_if_exposures(data, initial, boosted)
    checkpoints.clear(config.checkpoints)
    return model
