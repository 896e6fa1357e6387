"""The names that the report's tables import."""

from cgbm_lgb.diagnostics._backtest import Backtest as Study
from cgbm_lgb.diagnostics._backtest import Z

__all__ = ["Study", "Z"]
