"""Cyclic gradient boosting on LightGBM: learn every parameter of a distribution."""

from importlib.metadata import version

from cgbm_lgb import dask, datasets, diagnostics, distributions, plots, pricing, scorers, tuning
from cgbm_lgb._compare_families import compare_families
from cgbm_lgb._cross_val_params import cross_val_params
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._load import load
from cgbm_lgb._report import report
from cgbm_lgb.pricing import FrequencySeverity, Perils
from cgbm_lgb.tariff import Tariff
from cgbm_lgb.training import cv, train

__all__ = [
    "CGBMRegressor",
    "FrequencySeverity",
    "Perils",
    "Tariff",
    "compare_families",
    "cross_val_params",
    "cv",
    "dask",
    "datasets",
    "diagnostics",
    "distributions",
    "load",
    "plots",
    "pricing",
    "report",
    "scorers",
    "train",
    "tuning",
]
__version__ = version("cgbm-lgb")
