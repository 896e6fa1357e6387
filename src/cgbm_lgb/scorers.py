"""Scorers for ``scoring=`` in scikit-learn. For each of them, higher is better.

They read exposure, weights, deductibles and limits from X as the model does, and work on a
Pipeline that ends in the model. Rows without exposure or weight are left out.
Call one as ``scorer(estimator, X, y, sample_weight=None)``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from cgbm_lgb.diagnostics._evaluation import evaluate, unwrap

__all__ = ["log_likelihood", "neg_crps", "neg_deviance"]


@dataclass(frozen=True)
class _Scorer:
    """Call it as ``scorer(estimator, X, y, sample_weight=None)``. Higher is better."""

    _score: Callable[..., float]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score a fitted model on some rows.

        Parameters
        ----------
        estimator : fitted model
            A Pipeline that ends in a model will do too.
        X : table
            The rows, with any columns for exposure, weights, deductibles and limits.
        y : array-like
            The observed responses.
        sample_weight : array-like, optional
            Each row's weight.

        Returns
        -------
        float
            Higher is better.
        """
        return float(self._score(estimator, X, y, sample_weight))

    def __repr__(self) -> str:
        return f"scorers.{self._score.__name__.lstrip('_')}"

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn to pass ``sample_weight`` on.

        Returns
        -------
        MetadataRequest
        """
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """A search with several scorers asks this of each, and fails on a plain function."""
        return True


def _log_likelihood(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    model, X = unwrap(estimator, X)
    return model.score(X, y, sample_weight)


def _neg_deviance(*given: Any) -> float:
    evaluation = evaluate(*given)
    return -np.average(evaluation.deviance(evaluation.mean), weights=evaluation.volume)


def _neg_crps(*given: Any) -> float:
    evaluation = evaluate(*given)
    return -np.average(evaluation.crps(), weights=evaluation.rows.weights)


#: The weighted mean log-likelihood per row, as the model's ``score`` gives it.
log_likelihood = _Scorer(_log_likelihood)
#: Negative mean deviance per unit of exposure. It judges the mean alone.
neg_deviance = _Scorer(_neg_deviance)
#: Negative weighted mean of the continuous ranked probability score (CRPS) of the rows' totals.
neg_crps = _Scorer(_neg_crps)
