"""Each row's parameters from a model that has not seen it."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb import folds, frames
from cgbm_lgb.estimator import CGBMRegressor
from cgbm_lgb.observations import read_groups, read_sample_weight


def cross_val_params(
    estimator: CGBMRegressor, X: Any, y: Any, sample_weight: Any = None, *, cv: Any = 5
) -> pd.DataFrame:
    """``predict_params`` for every row of X, from a clone that was fitted on the other folds.

    An overfitted mean leaves residuals that are too small on its own training rows. These are
    honest, so a dispersion can be learnt from them. The estimator may be a result of ``train``.
    ``cv`` is a number of folds, a splitter or a list of splits, and keeps ``groups`` together.
    """
    if not isinstance(estimator, CGBMRegressor):
        raise TypeError(
            f"Give a CGBMRegressor or a result of train, not {type(estimator).__name__}. "
            "For other estimators, use scikit-learn's cross_val_predict."
        )
    frame = frames.as_frame(X)
    width = np.shape(y)[1] if np.ndim(y) == 2 else 1
    responses = pd.concat(frames.beside(y, frame, "y", width), axis=1).squeeze(axis=1)
    weight = read_sample_weight(frame, sample_weight)
    groups, every = read_groups(frame, estimator.groups), np.ones(len(frame), dtype=bool)
    seed = estimator.random_state if isinstance(estimator.random_state, int) else 0
    splits = folds.split(cv, frame, responses.to_numpy(), groups, every, seed)
    scored = np.concatenate([held_out for _, held_out in splits])
    if not np.array_equal(np.sort(scored), np.arange(len(frame))):
        raise ValueError("cv must hold out every row exactly once, as a number of folds does.")
    parts = []
    for train, held_out in splits:
        own = None if weight is None else weight[train]
        model = clone(estimator).fit(frame.iloc[train], responses.iloc[train], own)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", folds.UNSEEN)
            parts.append(model.predict_params(frame.iloc[held_out]))
    return pd.concat(parts).iloc[np.argsort(scored)]
