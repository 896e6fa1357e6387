"""Replacing a model's estimated trend with a selected rate."""

from dataclasses import replace
from typing import Any

from cgbm_lgb._model.model import Model
from cgbm_lgb._model.trend import Slope
from cgbm_lgb._utils import checks

NO_TREND = "This model has no trend. Name a column of years or dates as trend=, and fit again."


def with_selected(model: Model, rate: float, since: Any, error: float | None) -> Model:
    if (trend := model.trend) is None:
        raise ValueError(NO_TREND)
    checks.NUMBER.check("rate", rate)
    if not -1 < rate < 1:
        raise ValueError(f"rate must lie between -1 and 1, as 0.04 does for 4%, but is {rate}.")
    if error is None:
        error = trend.estimate.as_rate()["standard_error"]
    checks.NUMBER.check("standard_error", error)
    if not 0 <= error < 1:
        raise ValueError(f"standard_error must be at least 0 and below 1, but is {error}.")
    time = model.schema.features[trend.feature]
    first, last = time.span or (trend.centre, trend.centre)
    start = last if since is None else float(time.encode_values([since])[0])
    if start < first:
        raise ValueError(
            f"since must not be before {time.time_text(first)}, where the training rows begin, "
            "since that would move the level of all of them."
        )
    slope = Slope.of_rate(float(rate), float(error))
    record = {**slope.as_rate(), "since": time.time_text(start)}
    return replace(
        model.with_trend(replace(trend, selected=(start, slope))),
        fit_summary={**model.fit_summary, "selected_trend": record},
    )
