"""Whether the whole predicted distribution is right, by where each response falls within it."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.diagnostics._study import Study, Z

_QQ_POINTS = 201


def pit_histogram(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    bins: int = 20,
    random_state: Any = 0,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """The ``density`` of ``cdf(y)`` from ``start`` to ``stop``, which is 1 for the true model.

    Where y has a probability of its own, the value is drawn within that step of the cdf. Under
    the true model, 95% of the bins lie between ``lower`` and ``upper``.
    """
    checks.whole(1).check("bins", bins)
    study = Study.of(model, X, y, sample_weight)
    survival, weight = _randomised(study, random_state)
    cells = np.minimum((1 - survival) * bins, bins - 1).astype(int)
    edges, margin = np.linspace(0, 1, bins + 1), Z * np.sqrt((bins - 1) / _effective_rows(weight))
    return pd.DataFrame(
        {
            "start": edges[:-1],
            "stop": edges[1:],
            "density": np.bincount(cells, weight, bins) * bins / weight.sum(),
            "lower": max(1 - margin, 0.0),
            "upper": 1 + margin,
        }
    )


def quantile_residuals(
    model: Any, X: Any = None, y: Any = None, *, random_state: Any = 0, sample_weight: Any = None
) -> pd.DataFrame:
    """The points of a QQ plot: ``actual`` quantiles of the normal scores of the PIT values.

    Under the true model each is near the ``expected`` normal quantile, and with a chance of 95%
    between ``lower`` and ``upper``. The points are thinned in the middle, and not in the tails.
    """
    survival, weight = _randomised(Study.of(model, X, y, sample_weight), random_state)
    order = np.argsort(-survival)
    survival, weight, n = survival[order], weight[order], _effective_rows(weight)
    levels = (weight.cumsum() - weight / 2) / weight.sum()
    normal = special.ndtri(levels.clip(1e-15, 1 - 1e-15))
    shown = np.arange(len(normal))
    if len(normal) > _QQ_POINTS:
        # Off the centre, where rounding would decide between two equally near points.
        grid = np.linspace(normal[0], normal[-1], _QQ_POINTS) - 1e-7
        shown = np.unique(np.searchsorted(normal, grid))
    rank = n * levels[shown] + 0.5
    lower, upper = (
        special.ndtri(special.betaincinv(rank, n + 1 - rank, q)) for q in (0.025, 0.975)
    )
    actual = -special.ndtri(survival[shown].clip(1e-300, 1 - 1e-16))
    return pd.DataFrame(
        {"expected": normal[shown], "actual": actual, "lower": lower, "upper": upper}
    )


def coverage(
    model: Any,
    X: Any = None,
    y: Any = None,
    by: Any = None,
    *,
    confidence: float = 0.9,
    bins: int | None = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """The ``actual`` share of rows within their central interval, in each segment.

    A value whose own probability straddles an end of the interval counts in part, so that the
    ``expected`` share is ``confidence`` for counts too.
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}.")
    study = Study.of(model, X, y, sample_weight)
    tail = (1 - confidence) / 2
    inside = beyond(*study.survival, 1 - tail) - beyond(*study.survival, tail)
    segments = study.whole if by is None else study.by(by).pooled(bins)
    table = study.table(study.event(inside, confidence), segments, per=study.rows.weights)
    table["upper"] = table["upper"].clip(upper=1)
    return table


def rootogram(
    model: Any, X: Any = None, y: Any = None, *, bins: int = 15, sample_weight: Any = None
) -> pd.DataFrame:
    """The ``actual`` and ``expected`` weighted number of rows with each count, or in each range.

    A range includes its upper end, and the last is open, so both columns have the same total.
    """
    checks.whole(2).check("bins", bins)
    study = Study.of(model, X, y, sample_weight)
    y, edges = study.need_totals(), _edges(study, bins)
    cells, more, rows = np.searchsorted(edges, y), np.ones(len(y)), []
    for cell, edge in enumerate([*edges, None]):
        from_here, more = more, np.zeros(len(y)) if edge is None else study.sf(edge)
        check = study.event(cells == cell, (from_here - more).clip(0, 1))
        actual, margin = check.actual.sum(), Z * check.errors(study.whole)[0]
        rows.append((actual, check.expected.sum(), max(actual - margin, 0.0), actual + margin))
    labels = pd.Index(_ranges(study, edges), name="response")
    return pd.DataFrame(rows, labels, ["actual", "expected", "lower", "upper"])


@np.errstate(divide="ignore", invalid="ignore")
def beyond(more: Array, from_here: Array, chance: float) -> Array:
    """How much of each response's step lies in the upper tail that has this chance."""
    return np.where(from_here > more, (chance - more) / (from_here - more), more < chance).clip(
        0, 1
    )


def _randomised(study: Study, random_state: Any) -> tuple[Array, Array]:
    """``1 - cdf(y)``, which keeps its digits in the upper tail, and the weights in that order."""
    more, from_here = study.survival
    # Draws go to the rows in the order of their content. Rows that tie in it are exchangeable.
    logs, weight = np.log([more + 1e-300, from_here + 1e-300]), study.rows.weights
    order = np.argsort(logs[0] + math.pi * logs[1] + math.e * weight / weight.max())
    draws = np.random.default_rng(random_state).random(len(order))
    return more[order] + draws * (from_here - more)[order], weight[order]


def _effective_rows(weight: Array) -> float:
    return float(weight.sum() ** 2 / np.sum(weight**2))


def _edges(study: Study, bins: int) -> Array:
    y, family = study.y, study.ground_up.family
    if family.discrete:
        return np.unique(np.linspace(max(y.min() - 1, 0), y.max(), bins - 1).round())
    if family.support.lower < 0 or family.support.upper < np.inf:
        edges = np.linspace(y.min(), y.max(), bins + 1)[1:-1]
    else:
        claims = y[y > 0] if y.any() else np.ones(1)
        edges = np.geomspace(np.quantile(claims, 0.01), claims.max(), bins)[:-1]
    # Round ends, as far as they stay apart.
    digits = next((d for d in range(2, 15) if len({f"{x:.{d}g}" for x in edges}) == len(edges)), 3)
    zero = [0.0] if 0 in family.atoms and study.sf(0.0).min() < 1 else []
    return np.unique([*zero, *(float(f"{x:.{digits}g}") for x in edges)][: bins - 1])


def _ranges(study: Study, edges: Array) -> list[str]:
    family, names = study.ground_up.family, [f"{edge:,.15g}" for edge in edges]
    first = names[0] if edges[0] == family.support.lower else f"up to {names[0]}"
    if not family.discrete:
        return [first, *(f"{a} to {b}" for a, b in pairwise(names)), f"over {names[-1]}"]
    middle = (f"{b:.0f}" if b == a + 1 else f"{a + 1:.0f} to {b:.0f}" for a, b in pairwise(edges))
    return [first, *middle, f"{edges[-1] + 1:.0f}+"]
