"""Predictions beside observations, for the scorers and the diagnostics."""

from cgbm_lgb._estimator.pipelines import final, unwrap
from cgbm_lgb.diagnostics._evaluation.reading import (
    evaluate,
    is_ours,
    keys_of,
    lead_of,
    parts,
    quote,
    takes_counts,
)
from cgbm_lgb.diagnostics._evaluation.scores import Evaluation

__all__ = [
    "Evaluation",
    "evaluate",
    "final",
    "is_ours",
    "keys_of",
    "lead_of",
    "parts",
    "quote",
    "takes_counts",
    "unwrap",
]
