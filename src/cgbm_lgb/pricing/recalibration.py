"""Moving a fitted estimator's intercepts to fresh rows, with its trees left as they are."""

from typing import Any

import numpy as np

from cgbm_lgb import intercepts
from cgbm_lgb.estimator import CGBMRegressor
from cgbm_lgb.pricing import parts


def shift_intercepts(estimator: CGBMRegressor, X: Any, y: Any, sample_weight: Any) -> CGBMRegressor:
    """A copy whose free intercepts have been through the last step of a fit on these rows."""
    model, likelihood = estimator._fitted, estimator._likelihood(X, y, sample_weight)
    fixed = fixed_parameters(estimator)
    # Rows that could not start a fit, such as counts without a claim, cannot set a level either.
    intercepts.guess(model.family, likelihood.rows.uncensored(), {})
    free = [name for name in model.family.parameters if name not in fixed]
    balance, rows = estimator._fitted_with["balance"], np.ones(len(likelihood.rows), dtype=bool)
    moved = intercepts.reestimate(likelihood, model.intercepts, free, balance, rows)
    try:
        ratio = float(np.divide(*likelihood.totals()))
    except NotImplementedError:
        ratio = np.nan
    return parts.with_model(estimator, intercepts=moved, balance_ratio=ratio)


def fixed_parameters(estimator: CGBMRegressor) -> set[str]:
    """The parameters that the fit was told to hold at a value."""
    arguments = estimator._fitted_with
    own = arguments["per_parameter"] or {}
    return {
        name
        for name in estimator.family_.parameters
        if own.get(name, {}).get("fixed", arguments.get("fixed")) is not None
    }
