"""Tables that show whether a model is right. ``plots`` draws each under the same name.

Most take ``(model, X, y)`` and a ``sample_weight``. The model is a fitted one, a Pipeline that
ends in one, or a predicted distribution, with which X may be left out. Those of the mean also take
a Tariff, or each row's premium. All are of the loss as it is observed under any deductibles and
limits, and none depends on the order of the rows.

``by`` is a column of X, or a value for each row. ``baseline`` is another model, or the expected
total of each row. ``lower`` and ``upper`` are a 95% confidence band around ``actual``.
"""

from cgbm_lgb.diagnostics._drift import drift
from cgbm_lgb.diagnostics._fairness import fairness
from cgbm_lgb.diagnostics._findings import findings
from cgbm_lgb.diagnostics._interactions import interactions, two_way
from cgbm_lgb.diagnostics._means import (
    actual_vs_expected,
    concentration_curve,
    double_lift,
    gini,
    lift,
    limited_means,
    reliability,
)
from cgbm_lgb.diagnostics._models import compare_models, loss_changes, premium_change
from cgbm_lgb.diagnostics._shape import coverage, pit_histogram, quantile_residuals, rootogram
from cgbm_lgb.diagnostics._shock import common_shock

__all__ = [
    "actual_vs_expected",
    "common_shock",
    "compare_models",
    "concentration_curve",
    "coverage",
    "double_lift",
    "drift",
    "fairness",
    "findings",
    "gini",
    "interactions",
    "lift",
    "limited_means",
    "loss_changes",
    "pit_histogram",
    "premium_change",
    "quantile_residuals",
    "reliability",
    "rootogram",
    "two_way",
]
