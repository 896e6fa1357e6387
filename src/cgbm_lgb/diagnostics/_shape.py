"""Whether the whole predicted distribution is right, by where each response falls within it."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cgbm_lgb._utils import checks, status
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.diagnostics._backtest import Backtest, Source, Z
from cgbm_lgb.pricing._progress import shows_progress

_QQ_POINTS = 201


@shows_progress
def pit_histogram(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    bins: int = 20,
    random_state: Any = 0,
    sample_weight: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The histogram of the probability integral transform (PIT), ``cdf(y)``.

    Where y is a point mass, as a count is, the value is drawn within that step of the cdf.

    Parameters
    ----------
    model : fitted model or PredictedDistribution
        A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution, it may be left out.
    y : array-like
        The observed responses.
    bins : int, default 20
        The number of equal bins from 0 to 1.
    random_state : int or numpy.random.Generator, default 0
        The seed of the draws at point masses.
    sample_weight : array-like, optional
        Each row's weight.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        The ``density`` in each bin from ``start`` to ``stop``. Under the true model it is near 1,
        and between ``lower`` and ``upper`` in 95% of the bins.

    References
    ----------
    Czado, Gneiting and Held (2009). Predictive model assessment for count data. Biometrics 65(4),
    1254-1261.
    """
    checks.whole(1).check("bins", bins)
    data = Backtest.of(model, Source(X, y, sample_weight, claims=claims))
    survival, weight = _randomised(data, random_state)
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


@shows_progress
def quantile_residuals(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    random_state: Any = 0,
    sample_weight: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The points of a QQ plot of the randomised quantile residuals.

    A residual is the standard normal quantile of ``cdf(y)``, which is drawn as in
    ``pit_histogram``. The points are thinned in the middle, and not in the tails.

    Parameters
    ----------
    model : fitted model or PredictedDistribution
        A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution, it may be left out.
    y : array-like
        The observed responses.
    random_state : int or numpy.random.Generator, default 0
        The seed of the draws at point masses.
    sample_weight : array-like, optional
        Each row's weight.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        The ``actual`` quantiles of the residuals. Under the true model each is near the
        ``expected`` normal quantile, and between ``lower`` and ``upper`` with probability 95%.

    References
    ----------
    Dunn and Smyth (1996). Randomized quantile residuals. Journal of Computational and Graphical
    Statistics 5(3), 236-244.
    """
    survival, weight = _randomised(
        Backtest.of(model, Source(X, y, sample_weight, claims=claims)), random_state
    )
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


@shows_progress
def coverage(
    model: Any,
    X: Any = None,
    y: Any = None,
    by: Any = None,
    *,
    confidence: float = 0.9,
    bins: int | None = None,
    sample_weight: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The share of rows within their central prediction interval, in each segment.

    A point mass that straddles an end of the interval counts in part, so that the expected share is
    ``confidence`` for counts too.

    Parameters
    ----------
    model : fitted model or PredictedDistribution
        A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution, it may be left out.
    y : array-like
        The observed responses.
    by : column label or array-like, optional
        A column of X, or each row's segment. By default all rows form one segment.
    confidence : float, default 0.9
        The probability of each interval.
    bins : int, optional
        The most segments. By default more than 15 ordered values form 10 bands of about equal
        exposure, and of more than 30 levels the smallest are pooled.
    sample_weight : array-like, optional
        Each row's weight.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        The columns of ``actual_vs_expected``, with ``actual`` and ``expected`` as shares of the
        rows.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> dist = cg.distributions.Normal().distribution(mean=[0, 0, 0, 0], sigma=1)
    >>> cg.diagnostics.coverage(dist, [-1, 0, 1, 3])["actual"].item()
    0.75
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}.")
    data = Backtest.of(model, Source(X, y, sample_weight, claims=claims))
    tail = (1 - confidence) / 2
    inside = tail_share(*data.survival, 1 - tail) - tail_share(*data.survival, tail)
    segments = data.overall if by is None else data.by(by).pooled(bins)
    table = data.table(data.event(inside, confidence), segments, per=data.rows.weights)
    table["upper"] = table["upper"].clip(upper=1)
    return table


@shows_progress
def rootogram(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    bins: int = 15,
    sample_weight: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The actual and the expected number of rows with each count, or in each range of amounts.

    A range includes its upper end, and the last is open, so both have the same total.

    Parameters
    ----------
    model : fitted model or PredictedDistribution
        A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution, it may be left out.
    y : array-like
        The observed responses.
    bins : int, default 15
        The most counts or ranges.
    sample_weight : array-like, optional
        Each row's weight.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        For each count or range: the ``actual`` and ``expected`` weighted number of rows, and a 95%
        band around ``actual`` from ``lower`` to ``upper``.

    References
    ----------
    Kleiber and Zeileis (2016). Visualizing count data regressions using rootograms. The American
    Statistician 70(3), 296-303.
    """
    checks.whole(2).check("bins", bins)
    data = Backtest.of(model, Source(X, y, sample_weight, claims=claims))
    y, edges = data.require_totals(), _edges(data, bins)
    cells, above, rows = np.searchsorted(edges, y), np.ones(len(y)), []
    for cell, edge in enumerate(status.counted([*edges, None], "range")):
        at_least, above = above, np.zeros(len(y)) if edge is None else data.sf(edge)
        comparison = data.event(cells == cell, (at_least - above).clip(0, 1))
        actual, margin = comparison.actual.sum(), Z * comparison.errors(data.overall)[0]
        rows.append((actual, comparison.expected.sum(), max(actual - margin, 0.0), actual + margin))
    labels = pd.Index(_ranges(data, edges), name="response")
    return pd.DataFrame(rows, labels, ["actual", "expected", "lower", "upper"])


@np.errstate(divide="ignore", invalid="ignore")
def tail_share(above: Array, at_least: Array, chance: float) -> Array:
    """The share of the cdf's step at each response that lies in the upper tail of this size."""
    share = np.where(at_least > above, (chance - above) / (at_least - above), above < chance)
    return share.clip(0, 1)


def _randomised(data: Backtest, random_state: Any) -> tuple[Array, Array]:
    """``1 - cdf(y)``, which keeps its digits in the upper tail, and the weights in that order."""
    above, at_least = data.survival
    # Draws go to the rows in the order of their content. Rows that tie in it are exchangeable.
    logs, weight = np.log([above + 1e-300, at_least + 1e-300]), data.rows.weights
    order = np.argsort(logs[0] + math.pi * logs[1] + math.e * weight / weight.max())
    draws = np.random.default_rng(random_state).random(len(order))
    return above[order] + draws * (at_least - above)[order], weight[order]


def _effective_rows(weight: Array) -> float:
    return float(weight.sum() ** 2 / np.sum(weight**2))


def _edges(data: Backtest, bins: int) -> Array:
    y, family = data.y, data.ground_up.family
    if family.discrete:
        return np.unique(np.linspace(max(y.min() - 1, 0), y.max(), bins - 1).round())
    if family.support.lower < 0 or family.support.upper < np.inf:
        edges = np.linspace(y.min(), y.max(), bins + 1)[1:-1]
    else:
        claims = y[y > 0] if y.any() else np.ones(1)
        edges = np.geomspace(np.quantile(claims, 0.01), claims.max(), bins)[:-1]
    # Round ends, as far as they stay apart.
    digits = next((d for d in range(2, 15) if len({f"{x:.{d}g}" for x in edges}) == len(edges)), 3)
    zero = [0.0] if 0 in family.atoms and data.sf(0.0).min() < 1 else []
    return np.unique([*zero, *(float(f"{x:.{digits}g}") for x in edges)][: bins - 1])


def _ranges(data: Backtest, edges: Array) -> list[str]:
    family, names = data.ground_up.family, [f"{edge:,.15g}" for edge in edges]
    first = names[0] if edges[0] == family.support.lower else f"up to {names[0]}"
    if not family.discrete:
        return [first, *(f"{a} to {b}" for a, b in pairwise(names)), f"over {names[-1]}"]
    middle = (f"{b:.0f}" if b == a + 1 else f"{a + 1:.0f} to {b:.0f}" for a, b in pairwise(edges))
    return [first, *middle, f"{edges[-1] + 1:.0f}+"]
