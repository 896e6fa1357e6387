"""Rating tables: a base rate times relativities, to be filed or loaded into a rating engine."""

from cgbm_lgb.tariff._tariff import Tariff

__all__ = ["Tariff"]
