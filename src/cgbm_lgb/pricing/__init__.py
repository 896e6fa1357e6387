"""From distributions to prices: totals of claims, portfolios, and what drives a premium."""

from cgbm_lgb.pricing.attribution import drivers
from cgbm_lgb.pricing.frequency_severity import FrequencySeverity
from cgbm_lgb.pricing.recalibration import recalibrate
from cgbm_lgb.pricing.totals import Compound, Portfolio

__all__ = ["Compound", "FrequencySeverity", "Portfolio", "drivers", "recalibrate"]
