"""A fitted model as rating tables."""

from cgbm_lgb.tariff._tables import Tariff

__all__ = ["Tariff"]
