"""LightGBM's ``train`` and ``cv``, over our loop."""

from cgbm_lgb.training._functions import cv, train
from cgbm_lgb.training._trained import TrainedRegressor

__all__ = ["TrainedRegressor", "cv", "train"]
