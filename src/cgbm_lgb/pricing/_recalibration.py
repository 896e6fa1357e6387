"""Moving a fitted model's intercepts to fresh rows, with its trees left as they are."""

from contextlib import suppress
from copy import copy
from typing import Any, TypeVar

import numpy as np

from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit import intercepts
from cgbm_lgb.pricing import _fitting
from cgbm_lgb.pricing._frequency_severity import FrequencySeverity
from cgbm_lgb.pricing._part_data import View, with_model

Fitted = TypeVar("Fitted", CGBMRegressor, FrequencySeverity)


def recalibrate(
    model: Fitted, X: Any, y: Any, sample_weight: Any = None, *, claims: Any = None
) -> Fitted:
    """A copy of a fitted model, with the intercepts that these rows call for.

    This is the last step of a fit, on new rows: the mean is balanced where a fit would balance
    it, and other intercepts go to their maximum likelihood. A fixed parameter stays fixed. The
    arguments are those of the model's ``fit``.
    """
    if isinstance(model, FrequencySeverity):
        pair, settings = model.model_, model._fitted_with
        experience = model._read(
            pair.frequency, pair.severity, pair.frame(X), y, sample_weight, claims
        )
        result = copy(model)
        result._pair = _fitting.learn(
            pair.frequency, pair.severity, experience, settings["balance"], settings["cap"], _step
        )
        return result
    if not isinstance(model, CGBMRegressor):
        raise TypeError(f"model must be a CGBMRegressor or a FrequencySeverity, not {model!r}.")
    if claims is not None:
        raise TypeError("claims= is for a FrequencySeverity. Give this model its rows as X and y.")
    return with_model(model, **_moved(model, X, y, sample_weight))


def _step(estimator: CGBMRegressor, view: View) -> CGBMRegressor:
    return with_model(estimator, **_moved(view.seen_by(estimator), view.frame, view.y, None))


def _moved(estimator: CGBMRegressor, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
    model, likelihood = estimator.model_, estimator._likelihood(X, y, sample_weight)
    fixed = {name: model.intercepts[name] for name in _fitting.fixed_parameters(estimator)}
    # Rows that could not start a fit, such as counts without a claim, cannot set a level either.
    intercepts.guess(model.family, likelihood.rows.uncensored(), fixed)
    free = [name for name in model.family.parameters if name not in fixed]
    balance, rows = estimator._fitted_with.get("balance", True), np.full(len(likelihood.rows), True)
    moved, ratio = intercepts.reestimate(likelihood, model.intercepts, free, balance, rows), np.nan
    with suppress(NotImplementedError), np.errstate(divide="ignore", invalid="ignore"):
        ratio = float(np.divide(*likelihood.totals()))
    return {"intercepts": moved, "balance_ratio": ratio}
