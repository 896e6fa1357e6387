"""Predictions beside observations, for the scorers and the diagnostics."""

from cgbm_lgb.evaluation.reading import evaluate, final, is_ours, parts, quote, takes_counts, unwrap
from cgbm_lgb.evaluation.scores import Evaluation

__all__ = ["Evaluation", "evaluate", "final", "is_ours", "parts", "quote", "takes_counts", "unwrap"]
