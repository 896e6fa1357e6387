"""What the features do: relativities with their bands, importance, and a tariff's tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cgbm_lgb import plots
from cgbm_lgb._estimator.base import Estimator
from cgbm_lgb._report import figures
from cgbm_lgb._report.figures import Panel, try_panel
from cgbm_lgb._report.page import Page
from cgbm_lgb._report.prices import LEVEL
from cgbm_lgb.diagnostics._backtest import Backtest
from cgbm_lgb.distributions import LOG
from cgbm_lgb.pricing._means_only import NotApplicable

#: The rows that an effect averages over, and those that its band is taken from.
_ROWS, _BAND_ROWS = 2_000, 100
#: The most that are shown of a parameter's features, their effects, a feature's levels, and tables.
_IMPORTANT, _EFFECTS, _LEVELS, _TABLES = 12, 3, 30, 20

Block = tuple[str, list[Panel]]


def blocks(page: Page) -> Iterator[Block]:
    """The price as a whole, unless it is one parameter, and then each parameter."""
    if page.tariff is not None:
        tables = page.tariff.rating_tables[:_TABLES]
        title = "Tables" + f", the first {_TABLES}" * (len(page.tariff.rating_tables) > _TABLES)
        yield (
            title,
            [
                Panel(own.name, figures.svg(partial(plots.tariff, page.tariff, own.key)))
                for own in tables
            ],
        )
    if page.estimator is None:
        return
    rows = page.sample(_ROWS)
    timeless = [own.label for own in page.estimator.model_.schema.features if not own.role]
    if len(page.parts) != 1:
        labels = [label for label in page.leading_features if label in timeless][: 2 * _EFFECTS]
        yield (
            "The price",
            [_effect(page.estimator, "mean", own, rows, not rows.is_signed) for own in labels],
        )
    for prefix, part in page.parts.items():
        importance = part.importance("gain").loc[lambda table: table.index.isin(timeless)]
        # Each peril has as many parameters as a whole model.
        for name in importance.columns[: 1 if page.has_perils else None]:
            gains, is_log = importance[name], part.family_.links[name] is LOG
            shares = gains[gains > 0].nlargest(_IMPORTANT) / gains.sum()
            labels = list(shares.index[: 2 if page.has_perils else _EFFECTS])
            panels = [_effect(part, name, label, rows, is_log) for label in labels]
            if panels and not page.has_perils:
                panels.insert(0, Panel("Importance", figures.svg(figures.importance, shares)))
            yield f"Parameter: {prefix}{name}", panels


def _effect(model: Estimator[Any], of: str, label: Any, rows: Backtest, relative: bool) -> Panel:
    schema, title = model.model_.schema, f"Effect of {label}"
    feature, grid = schema.features[schema.position(label)], None
    if len(feature.levels) > _LEVELS:
        feature.encode(rows.frame[label], codes := np.empty(len(rows.frame)))
        counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(feature.levels))
        grid = [feature.levels[i] for i in np.sort(np.argsort(-counts, kind="stable")[:_LEVELS])]
        title += f", for its {_LEVELS} largest levels"

    def plot(ax: Any) -> Any:
        curve = model.partial_dependence(rows.frame, label, of, grid, rows.volume)
        if curve.empty or not np.isfinite(curve).all():
            raise NotApplicable(f"{label} is missing in all sampled rows, or there is no mean.")
        table = _with_band(model, curve, rows.frame[:_BAND_ROWS])
        if relative:
            own = model.errors(rows.frame, of, per_unit=True).values
            table = table.rename(columns={of: "relativity"}) / np.average(own, weights=rows.volume)
        return figures.effect(table, ax)

    return try_panel(title, plot)


def _with_band(model: Estimator[Any], curve: pd.Series, frame: pd.DataFrame) -> pd.DataFrame:
    """The band comes from a few rows at all values at once, which is many times as quick."""
    count, label = len(frame), curve.index.name
    stacked = frame.iloc[np.tile(np.arange(count), len(curve))].reset_index(drop=True)
    stacked[label] = curve.index.repeat(count)
    averaging = sparse.kron(sparse.eye_array(len(curve)), np.full((1, count), 1 / count), "csr")
    errors = model.errors(stacked, curve.name, per_unit=True)
    means = errors.sums(averaging)
    if means.floor == 0:
        # An error is in proportion to a value that cannot be negative.
        means = errors.sums(sparse.diags_array(curve.to_numpy() / means.values) @ averaging)
    lower, upper = replace(means, values=curve.to_numpy()).band(LEVEL)
    return curve.to_frame().assign(lower=lower, upper=upper)
