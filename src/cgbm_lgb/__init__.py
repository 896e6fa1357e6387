"""Cyclic gradient boosting on LightGBM: learn every parameter of a distribution."""

from importlib.metadata import version

from cgbm_lgb import datasets, diagnostics, distributions, plots, scorers
from cgbm_lgb.comparison import compare_families
from cgbm_lgb.estimator import CGBMRegressor, load
from cgbm_lgb.reporting import report

__all__ = [
    "CGBMRegressor",
    "compare_families",
    "datasets",
    "diagnostics",
    "distributions",
    "load",
    "plots",
    "report",
    "scorers",
]
__version__ = version("cgbm-lgb")
