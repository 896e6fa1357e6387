"""Finding our estimators inside scikit-learn's pipelines and searches."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from cgbm_lgb._estimator.base import Estimator


def unwrap(estimator: Any, X: Any) -> tuple[Estimator[Any], Any]:
    """The ``final`` model, and X as it reaches it."""
    for step in layers(estimator)[:-1]:
        X = step.transform(X)
    return final(estimator), X


def final(estimator: Any) -> Estimator[Any]:
    """The model inside any pipelines and searches."""
    if not isinstance(model := layers(estimator)[-1], Estimator):
        raise TypeError(
            "The model must be a fitted CGBMRegressor or FrequencySeverity, or a Pipeline that "
            f"ends in one, not a {type(model).__name__}."
        )
    return model


def layers(estimator: Any) -> list[Any]:
    """Any transformers, and then the model."""
    if isinstance(estimator, Pipeline):
        return [*([estimator[:-1]] if len(estimator) > 1 else []), *layers(estimator[-1])]
    if isinstance(estimator, BaseEstimator) and hasattr(estimator, "best_estimator_"):
        return layers(estimator.best_estimator_)
    return [estimator]
