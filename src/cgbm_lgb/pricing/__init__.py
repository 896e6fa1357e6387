"""From distributions to prices: totals of claims, portfolios, and what drives a premium."""

from cgbm_lgb.pricing._discrimination_free import discrimination_free
from cgbm_lgb.pricing._drivers import drivers
from cgbm_lgb.pricing._frequency_severity import FrequencySeverity
from cgbm_lgb.pricing._perils import Perils
from cgbm_lgb.pricing._recalibration import recalibrate
from cgbm_lgb.pricing._totals import Compound, CompoundSum, Portfolio

__all__ = [
    "Compound",
    "CompoundSum",
    "FrequencySeverity",
    "Perils",
    "Portfolio",
    "discrimination_free",
    "drivers",
    "recalibrate",
]
