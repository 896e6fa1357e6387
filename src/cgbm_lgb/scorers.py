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
        return float(self._score(estimator, X, y, sample_weight))

    def __repr__(self) -> str:
        return f"scorers.{self._score.__name__.lstrip('_')}"

    def get_metadata_routing(self) -> Any:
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
    found = evaluate(*given)
    return -np.average(found.deviance(found.mean), weights=found.volume)


def _neg_crps(*given: Any) -> float:
    found = evaluate(*given)
    return -np.average(found.crps(), weights=found.rows.weights)


#: The weighted mean log-likelihood per row, as the model's ``score`` gives it.
log_likelihood = _Scorer(_log_likelihood)
#: Less the mean deviance per unit of exposure. It judges the mean alone.
neg_deviance = _Scorer(_neg_deviance)
#: Less the weighted mean CRPS of the rows' totals.
neg_crps = _Scorer(_neg_crps)
