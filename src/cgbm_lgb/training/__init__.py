"""LightGBM's ``train`` and ``cv``, over our loop."""

from cgbm_lgb.training._functions import TrainedRegressor, cv, train

__all__ = ["TrainedRegressor", "cv", "train"]
