"""Moving a fitted model's intercepts to fresh rows, with its trees left as they are."""

from typing import Any, TypeVar

from cgbm_lgb._estimator.base import Estimator

Fitted = TypeVar("Fitted", bound=Estimator[Any])


def recalibrate(
    model: Fitted, X: Any, y: Any = None, sample_weight: Any = None, *, claims: Any = None
) -> Fitted:
    """Repeat the last step of a fit on new rows.

    The mean is balanced where a fit would balance it, and other intercepts go to their maximum
    likelihood. A fixed parameter stays fixed.

    Parameters
    ----------
    model : CGBMRegressor, FrequencySeverity or Perils
        A fitted model, which is not changed.
    X, y, sample_weight, claims
        As for its ``fit``.

    Returns
    -------
    estimator
        A copy with the same trees, and the intercepts that these rows call for.
    """
    if not isinstance(model, Estimator):
        raise TypeError(
            f"model must be a CGBMRegressor, FrequencySeverity or Perils, not {model!r}."
        )
    return model.recalibrated(X, y, sample_weight, claims)
