"""Pictures of the tables in ``diagnostics``, each under its table's name.

A plot takes that table and optionally matplotlib axes, and returns the axes. Only without axes
does it use pyplot. matplotlib comes with the extra ``plots``, and is imported on first use.
"""

from cgbm_lgb.plots._confidence import partial_dependence, relativities
from cgbm_lgb.plots._drift import drift
from cgbm_lgb.plots._fairness import fairness
from cgbm_lgb.plots._interactions import interactions, two_way
from cgbm_lgb.plots._means import (
    actual_vs_expected,
    concentration_curve,
    double_lift,
    lift,
    limited_means,
    reliability,
)
from cgbm_lgb.plots._models import compare_models, loss_changes, premium_change
from cgbm_lgb.plots._shape import coverage, pit_histogram, quantile_residuals, rootogram
from cgbm_lgb.plots._tariff import tariff

__all__ = [
    "actual_vs_expected",
    "compare_models",
    "concentration_curve",
    "coverage",
    "double_lift",
    "drift",
    "fairness",
    "interactions",
    "lift",
    "limited_means",
    "loss_changes",
    "partial_dependence",
    "pit_histogram",
    "premium_change",
    "quantile_residuals",
    "relativities",
    "reliability",
    "rootogram",
    "tariff",
    "two_way",
]
