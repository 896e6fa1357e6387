"""Checking an estimator's arguments together with those of its ``fit``."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from sklearn.exceptions import DataConversionWarning

from cgbm_lgb._data import frames, leaks, mistakes
from cgbm_lgb._data.observations import read_observations
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._estimator.init_model import read_init_model
from cgbm_lgb._fit import lightgbm_params
from cgbm_lgb._fit.settings import Settings
from cgbm_lgb._fit.steps.prepare import Inputs
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import get_family


def verbosity(arguments: Mapping[str, Any]) -> int | None:
    """``verbose`` under either of its names, which is needed before the rest is checked."""
    given = {name: arguments.get(name) for name in ("verbose", "verbosity")}
    return lightgbm_params.resolve(given).get("verbose")


def check_inputs(
    arguments: Mapping[str, Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    init_model: Any = None,
) -> Inputs:
    if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
        raise ValueError("To validate on your own rows, give both X_val and y_val.")
    frame = frames.as_frame(X)
    if getattr(y, "shape", ())[1:] == (1,):
        warn(
            "A column-vector y was passed when a 1d array was expected. Its column is used.",
            DataConversionWarning,
        )
    inputs = check_training_rows(arguments, frame, y, sample_weight)
    if X_val is not None:
        with frames.located("X_val, y_val or sample_weight_val"):
            own = frames.align(frames.as_frame(X_val), frames.labels_of(frame))
            rows = read_observations(inputs.family, inputs.roles, own, y_val, sample_weight_val)
            mistakes.check_rows_for_totals(own, rows)
        inputs = inputs._replace(validation=[(own, rows)])
    start = read_init_model(init_model, inputs.family)
    return inputs._replace(init_model=start, cv=arguments["cv"], checkpoint=arguments["checkpoint"])


def check_training_rows(
    arguments: Mapping[str, Any],
    frame: pd.DataFrame,
    y: Any,
    sample_weight: Any,
    averages: bool = False,
    make_settings: Callable[..., Settings] = Settings,
) -> Inputs:
    """``averages`` says that y is per unit of exposure, and that the weight is the exposure."""
    if not (workers.allreduce_sum(len(frame)) and frame.shape[1]):
        raise ValueError(
            f"X has {len(frame)} sample(s) and {frame.shape[1]} feature(s) "
            f"(shape={frame.shape}) while a minimum of 1 is required."
        )
    family = get_family(arguments["distribution"])
    roles = Roles.from_arguments(family, frame.columns, arguments, averages)
    settings = make_settings(family, arguments)
    rows = read_observations(family, roles, frame, y, sample_weight)
    mistakes.check_rows_for_totals(frame, rows)
    settings.unshrunk.check(frame, roles.labels)
    features = settings.features(frames.labels_of(frame), roles.labels)
    features = [label for label in features if label not in settings.unshrunk.roles]
    leaks.check_features(family, frame, rows, features, arguments["per_parameter"])
    mistakes.check_offsets(family, roles, rows)
    mistakes.check_averages(family, roles, rows)
    return Inputs(family, roles, settings, frame, rows)
