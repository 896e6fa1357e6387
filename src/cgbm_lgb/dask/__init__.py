"""Fitting on a Dask cluster, for more rows than one machine holds. It needs the extra ``dask``."""

from cgbm_lgb.dask._estimator import DaskCGBMRegressor

__all__ = ["DaskCGBMRegressor"]
