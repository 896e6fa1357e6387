"""The page's tables, as plain text."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb.diagnostics._backtest import Backtest, Z
from cgbm_lgb.diagnostics._evaluation import parts
from cgbm_lgb.diagnostics._segments import text

_SCORES = {"log_likelihood": "Log-likelihood", "deviance": "Deviance", "crps": "CRPS"}


def facts(data: Backtest, rows_left_out: int) -> dict[str, str]:
    rows = data.rows
    found = {} if data.means_only else {"Family": data.ground_up.family.name}
    found["Rows"] = f"{len(rows):,}"
    if rows_left_out:
        found["Rows without exposure or weight"] = f"{rows_left_out:,}"
    weighted = "" if rows.weight is None else ", weighted"
    found[f"Exposure{weighted}"] = text(data.volume.sum(), 4)
    actual = rows.weights @ rows.y
    found[f"Actual total{weighted}"] = _numbers(actual)
    with suppress(NotImplementedError):
        expected = rows.weights @ data.mean
        found[f"Expected total{weighted}"] = _numbers(expected)
        if rows.y.ndim == 1 and not data.is_signed and 0 < expected < np.inf:
            found["Actual / expected"] = f"{actual / expected:.3f}"
    return found


def score(table: pd.DataFrame, name: str, note: str) -> list[str]:
    """One score of a baseline and the model, and whether they differ by more than noise."""
    baseline, model = table[name]
    difference, error = table[[f"{name}_difference", f"{name}_standard_error"]].iloc[1]
    better = (difference > 0) == (name == "log_likelihood")
    verdict = "within noise"
    if abs(difference) > Z * error:
        verdict = "model is better" if better else "model is worse"
    elif np.isnan(error):
        verdict = "not comparable"
    figures = (model, 6), (baseline, 6), (difference, 3), (error, 2)
    return [_SCORES[name] + note, *(_numbers(*figure) for figure in figures), verdict]


def settings(model: Any) -> dict[str, str]:
    """The arguments of the fit that were not left at their defaults, and a family's constants."""
    defaults = inspect.signature(CGBMRegressor).parameters
    found = {}
    for prefix, part in parts(model).items():
        given = {**part.model_.arguments} | {"distribution": part.family_.name} | vars(part.family_)
        for name, value in given.items():
            default = defaults[name].default if name in defaults else None
            if name == "distribution" or repr(value) != repr(default):
                listed = isinstance(value, list | tuple)
                found[prefix + name] = ", ".join(map(str, value)) if listed else str(value)
        found[f"{prefix}training rows"] = f"{part.model_.n_rows:,}"
    return found


def choices(summary: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """The entries of ``fit_summary_``, with one row for each dict of plain values."""
    for key, value in summary.items():
        name = prefix + str(key).replace("_", " ")
        if isinstance(value, dict) and any(isinstance(own, dict) for own in value.values()):
            yield from choices(value, f"{name}: ")
        elif value not in (None, [], {}):
            yield name, _in_words(value)


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key} {_in_words(own)}" for key, own in value.items())
    if isinstance(value, list):
        return ", ".join(map(_in_words, value))
    return text(float(f"{value:.4g}"), 4) if isinstance(value, float) else str(value)


def parameters(model: Any) -> list[list[str]]:
    """Each parameter's link, trees, and the change in validation loss from those trees."""
    rows = []
    for prefix, part in parts(model).items():
        history = part.history_
        for name, trees in part.n_trees_.items():
            changes = history.loc[history["parameter"] == name, "validation"].head(trees)
            link = part.family_.links[name].name
            rows.append([prefix + name, link, f"{trees:,}", _numbers(changes.sum(min_count=1), 3)])
    return rows


def columns(data: Backtest) -> list[list[str]]:
    """Each feature's range or levels, and its share of missing values."""
    rows = []
    for label in data.features:
        values = data.by(label)
        count = len(values)
        span = f"{count:,} level{'s' * (count != 1)}"
        if values.ordered and count:
            span = " to ".join(dict.fromkeys(text(v) for v in (values.first[0], values.last[-1])))
        missing = np.mean(values.codes == count)
        rows.append([str(label), span, f"{text(100 * missing, 2)}%" if missing else "none"])
    return rows


def _numbers(values: ArrayLike, digits: int = 4) -> str:
    return " and ".join("n/a" if np.isnan(v) else text(v, digits) for v in np.ravel(values))
