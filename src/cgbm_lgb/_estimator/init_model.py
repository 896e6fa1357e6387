"""Reading the argument ``init_model``, in whichever form it comes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm as lgb

from cgbm_lgb._estimator.predicting import SingleFamily
from cgbm_lgb._model import file_format
from cgbm_lgb._model.model import Model
from cgbm_lgb.distributions import Family


@dataclass(frozen=True)
class AlreadyRead:
    """A Dask client reads the file, since its workers may not see it."""

    content: Model | str | None


def read_init_model(given: Any, family: Family) -> Model | str | None:
    """One of our models, or the text of one of LightGBM's, up to its best iteration."""
    if given is None:
        return None
    if isinstance(given, AlreadyRead):
        return given.content
    if isinstance(given, SingleFamily):
        return given.model_
    if isinstance(given, lgb.LGBMModel | lgb.Booster):
        return (given.booster_ if isinstance(given, lgb.LGBMModel) else given).model_to_string()
    if not isinstance(given, str | os.PathLike):
        raise TypeError(
            "init_model must be a LightGBM Booster or estimator, a fitted CGBMRegressor, or the "
            f"path of a file with either, not {type(given).__name__}. Give a GLM as an offset."
        )
    if not file_format.is_model_file(given):
        return Path(given).expanduser().read_text(encoding="utf-8", errors="replace")
    with file_format.opened(given, [family]) as content:
        if len(content.models) == 1:
            return content.models[0]
    raise ValueError(f"{given} holds a {content.kind}. Start from its frequency_ or its severity_.")
