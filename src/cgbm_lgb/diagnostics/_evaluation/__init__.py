"""Predictions beside observations, for the scorers and the diagnostics."""

from cgbm_lgb.diagnostics._evaluation.reading import evaluate, is_ours, parts, quote, takes_counts
from cgbm_lgb.diagnostics._evaluation.scores import Evaluation
from cgbm_lgb.pricing._pipelines import final, unwrap

__all__ = ["Evaluation", "evaluate", "final", "is_ours", "parts", "quote", "takes_counts", "unwrap"]
