"""Which features drive any figure of a predicted distribution, such as a loaded premium."""

from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._estimator.pipelines import unwrap
from cgbm_lgb._model.explain import MOMENTS, Statistic, with_base
from cgbm_lgb._utils import checks, status
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.pricing._progress import shows_progress
from cgbm_lgb.pricing._totals.policies import blocks


@shows_progress
def drivers(
    model: Any,
    X: Any,
    of: str | Statistic = "variance",
    *,
    background: Any = None,
    n_draws: int = 32,
    random_state: Any = 0,
    **terms: Any,
) -> pd.DataFrame:
    """Each feature's Shapley value for a figure, and a last column ``base``. A row adds up to it.

    Parameters
    ----------
    model : CGBMRegressor, FrequencySeverity or Perils
        Or a Pipeline or a search that ends in one. The features are those that reach the model.
    X : table
        The rows to explain. Each keeps its own exposure and offsets throughout.
    of : "mean", "variance" or a function of the predicted distribution
        For example ``lambda d: d.premium("standard_deviation", 0.1)``.
    background : table
        The policies to compare with. By default X.
    n_draws : int
        For each row, this many of them are turned into that row, one feature at a time, in a
        random order and in its reverse. The noise falls as the root of this number.
    **terms : column or float
        The ``deductible`` and ``limit`` of a FrequencySeverity or of Perils.

    Returns
    -------
    DataFrame
        A row for each row of X, with a column for each feature and ``base``.

    References
    ----------
    Štrumbelj and Kononenko (2014), Explaining prediction models and individual predictions with
    feature contributions.
    """
    checks.whole(1).check("n_draws", n_draws)
    if not callable(of):
        checks.one_of(*MOMENTS).check("of, unless it is a function,", of)
    figure, (estimator, inner) = of if callable(of) else MOMENTS[of], unwrap(model, X)
    fitted = estimator.model_
    frame = fitted.frame(inner)
    others = frame if background is None else fitted.frame(unwrap(model, background)[1])
    if len(others) < (2 if background is None else 1):
        raise ValueError(
            "There is no other row to compare with. Give some policies as background=."
        )
    labels = list(dict.fromkeys(f.label for f in fitted.schema.features if f.held is None))
    both = pd.concat([_columns(table, labels) for table in (frame, others)], ignore_index=True)
    rest = frame.drop(columns=labels)

    rng, count = np.random.default_rng(random_state), len(labels)
    result = np.empty((len(frame), count + 1))
    for part in status.counted(blocks(len(frame), 2 * n_draws * (count + 1)), "block"):
        rows = np.arange(len(frame))[part, None, None]
        # By row, draw and feature: the step at which that feature takes the row's own value.
        turn = rng.random((len(rows), n_draws, count)).argsort(axis=-1)
        turn = np.concatenate([turn, count - 1 - turn], axis=1)
        start = len(frame) + np.tile(
            rng.integers(len(others), size=(len(rows), n_draws, 1)), (2, 1)
        )
        steps = np.arange(count + 1)
        mixed = rest.iloc[np.repeat(rows, 2 * n_draws * (count + 1))].reset_index(drop=True)
        for k, label in enumerate(labels):
            mixed[label] = both[label].array.take(
                np.where(turn[..., [k]] < steps, rows, start).ravel()
            )
        path = _checked(
            figure(estimator.predict_dist(mixed[frame.columns.unique()], **terms)), len(mixed)
        )
        path = path.reshape(len(rows), -1, count + 1)
        result[part, :-1] = np.take_along_axis(np.diff(path), turn, axis=-1).mean(axis=1)
        result[part, -1] = path[..., 0].mean(axis=1)
    return with_base(pd.DataFrame(result[:, :-1], frame.index, labels), result[:, -1])


def _columns(table: pd.DataFrame, labels: list[frames.Label]) -> pd.DataFrame:
    return pd.DataFrame({label: frames.column(table, label, "a feature").array for label in labels})


def _checked(values: Array, n_rows: int) -> Array:
    if np.shape(values) != (n_rows,):
        raise ValueError(
            f"of must give one number for each row, but gave the shape {np.shape(values)} for "
            f"{count_rows(n_rows)}. It is called on mixtures of the rows, not on X itself."
        )
    if not np.isfinite(values).all():
        raise ValueError(
            "The figure is not finite for every policy, so it cannot be shared out. Under so heavy "
            "a tail, set a limit=, or explain a quantile."
        )
    return np.asarray(values)
