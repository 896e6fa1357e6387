"""Each row's parameters from a model that has not seen it."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import folds, frames, repeats
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._data.roles import Roles, finite, read_sample_weight
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._utils import messages
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import get_family


def cross_val_params(
    estimator: CGBMRegressor,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    cv: Any = 5,
    init_model: Any = None,
    init_score: Any = None,
) -> pd.DataFrame:
    """``predict_params`` for every row of X, from a clone that was fitted on the other folds.

    An overfitted mean leaves residuals that are too small on its own training rows. These are
    out of sample, so a dispersion can be learnt from them.

    Parameters
    ----------
    estimator : CGBMRegressor
        Fitted or not. It may be a result of ``train``.
    X, y, sample_weight
        As for ``fit``.
    cv : int, splitter or list of splits
        It keeps the estimator's ``groups`` together.
    init_model, init_score
        A starting model or a Dataset's ``init_score`` that the estimator had must be given again.

    Returns
    -------
    DataFrame
        A row for each row of X, and a column for each parameter.
    """
    if not isinstance(estimator, CGBMRegressor):
        raise TypeError(
            f"Give a CGBMRegressor or a result of train, not {type(estimator).__name__}. "
            "For other estimators, use scikit-learn's cross_val_predict."
        )
    if estimator.__sklearn_is_fitted__():
        if estimator.model_.terms.has_inherited and init_model is None:
            raise ValueError("This estimator was fitted with an init_model, so give that too.")
        if estimator.model_.roles.init_score and init_score is None:
            raise ValueError("This model was trained with an init_score, so give that too.")
    frame = frames.as_frame(X)
    scores = None if init_score is None else frames.beside(init_score, frame, "init_score")[0]
    width = np.shape(y)[1] if np.ndim(y) == 2 else 1
    responses = pd.concat(frames.beside(y, frame, "y", width), axis=1).squeeze(axis=1)
    weight = read_sample_weight(frame, sample_weight)
    splits = _splits(estimator, cv, frame, responses, weight)
    scored = np.concatenate([held_out for _, held_out in splits])
    if not np.array_equal(np.sort(scored), np.arange(len(frame))):
        raise ValueError("cv must hold out every row exactly once, as a number of folds does.")
    parts = []
    for train, held_out in splits:
        own = None if weight is None else weight[train]
        offset = {} if scores is None else {"init_score": scores.iloc[train]}
        model = clone(estimator).fit(
            frame.iloc[train], responses.iloc[train], own, init_model=init_model, **offset
        )
        with messages.without(folds.UNSEEN):
            parts.append(model.predict_params(frame.iloc[held_out]))
    return pd.concat(parts).iloc[np.argsort(scored)]


def _splits(
    estimator: CGBMRegressor,
    cv: Any,
    frame: pd.DataFrame,
    responses: pd.Series | pd.DataFrame,
    weight: Array | None,
) -> list[folds.Fold]:
    family, arguments = get_family(estimator.distribution), estimator.get_params(deep=False)
    roles = Roles.from_arguments(family, frame.columns, arguments, averages=False)
    y = np.column_stack([finite(own, "y") for _, own in pd.DataFrame(responses).items()])
    rows = Observations(
        y.reshape(responses.shape),
        roles.read_exposure(frame),
        roles.read_offsets(frame),
        weight,
        bounds={},
        groups=folds.read_groups(frame, roles.groups),
    )
    columns = [label for label in frames.labels_of(frame) if label not in roles.labels]
    features = [c for c in columns if estimator.features is None or c in list(estimator.features)]
    declared = arguments.get("categorical_feature")
    keep = () if declared is None or isinstance(declared, str) else list(declared)
    rows, features = repeats.for_folds(cv, frame, rows, features, keep)
    seed = int(estimator.random_state) if isinstance(estimator.random_state, Integral) else 0
    return folds.split(cv, frame, rows, features, np.ones(len(frame), dtype=bool), seed)
