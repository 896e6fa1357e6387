"""Cyclic gradient boosting on LightGBM: learn every parameter of a distribution."""

from importlib.metadata import version

from cgbm_lgb import datasets, distributions
from cgbm_lgb.comparison import compare_families
from cgbm_lgb.estimator import CGBMRegressor, load
from cgbm_lgb.pricing import FrequencySeverity

__all__ = [
    "CGBMRegressor",
    "FrequencySeverity",
    "compare_families",
    "datasets",
    "distributions",
    "load",
]
__version__ = version("cgbm-lgb")
