"""Checking the arguments of a ``FrequencySeverity``."""

from numbers import Real
from typing import Any

from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._utils import checks
from cgbm_lgb.distributions import get_family
from cgbm_lgb.pricing._claims.linking import Layout
from cgbm_lgb.pricing._totals.policies import check_families


def check_arguments(model: Any) -> None:
    for name in ("frequency", "severity"):
        if not isinstance(part := getattr(model, name), CGBMRegressor):
            raise TypeError(f"{name} must be a CGBMRegressor, not {part!r}.")
    check_families(*(get_family(part.distribution) for part in (model.frequency, model.severity)))
    checks.FLAG.check("balance", model.balance)
    Layout.of(model).check()
    if model.peril is not None and not (
        isinstance(model.peril, list | tuple) and len(model.peril) == 2
    ):
        raise TypeError(
            f"peril must be a column and a value, such as ('Peril', 'Theft'), not {model.peril!r}. "
            "For a model of each peril, use cgbm_lgb.Perils."
        )
    if model.cap is None:
        return
    if not (isinstance(model.cap, Real) and float(model.cap) > 0):
        raise ValueError(f"cap must be an amount above 0, not {model.cap!r}.")
    if model.severity.truncation is not None or model.severity.censoring is not None:
        raise ValueError(
            "cap cannot go with truncation or censoring, which hide the total that its load "
            "restores. To keep large claims from ruling the fit, lower the censoring."
        )
