"""Findings in plain words: where the rows depart from the predictions by more than noise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Mask
from cgbm_lgb.diagnostics._apart import Book
from cgbm_lgb.diagnostics._backtest import Backtest, Comparison, Source
from cgbm_lgb.diagnostics._dominant_claims import dominant_claims
from cgbm_lgb.diagnostics._factors import rating_factors
from cgbm_lgb.diagnostics._scan import SIGNIFICANCE, Flag, Scan, search
from cgbm_lgb.diagnostics._segments import text
from cgbm_lgb.diagnostics._shape import tail_share
from cgbm_lgb.pricing._progress import shows_progress

#: How the significance level is divided among the kinds of finding.
_SHARES = {"mean": 0.45, "dispersion": 0.35, "tail": 0.19, "large claim": 0.01}
#: An overall level that is off by this share is stated, even if one segment accounts for it.
_MATERIAL = 0.05
_TAILS = (0.01, 0.001)

Findings = Iterator[tuple[Flag, str]]


class Finding(NamedTuple):
    """A row of the table of findings, and how much it matters."""

    kind: str
    feature: Any
    segment: str
    ratio: float
    z: float
    message: str
    #: By how much the total of the response is misstated. 0 for a fault in the shape.
    amount: float

    @classmethod
    @np.errstate(divide="ignore")
    def of(cls, kind: str, flag: Flag, message: str, of_totals: bool) -> Finding:
        ratio, gap = np.divide(flag.actual, flag.expected), abs(flag.actual - flag.expected)
        return cls(kind, flag.feature, flag.segment, ratio, flag.z, message, gap * of_totals)


@shows_progress
def findings(
    model: Any,
    X: Any = None,
    y: Any = None,
    by: Any = None,
    *,
    significance: float = 0.05,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """The significant faults of a model, in plain words.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows. With a predicted distribution or an array, it may be left out.
    y : array-like
        The observed responses.
    by : column label or list, optional
        The columns to search for faulty segments. By default all of X's, features or not, except
        identifiers and columns that give away the response.
    significance : float, default 0.05
        An upper bound on the probability that the true model gets any finding.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        A row for each fault, and none if nothing shows: its ``kind`` (``"mean"``, ``"frequency"``,
        ``"dispersion"``, ``"tail"`` or ``"large claim"``), ``feature``, ``segment``, ``ratio`` of
        actual to expected, ``z`` score and ``message``.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> dist = cg.distributions.Poisson().distribution(mean=[0.5] * 300)
    >>> print(cg.diagnostics.findings(dist, [0, 1, 2] * 100)["message"][0])
    Claims are 100% above prediction overall: a mean of 1, against 0.5.
    """
    SIGNIFICANCE.check("significance", significance)
    book = Book.of(model, Source(X, y, sample_weight, exposure, claims))
    by = rating_factors(book.whole) if by is None else by
    found = find(book, list(by) if isinstance(by, list | pd.Index) else [by], significance)
    table = pd.DataFrame(found, columns=Finding._fields, dtype=object).drop(columns="amount")
    return table.astype({"ratio": float, "z": float})


@status.step("searching for findings")
def find(book: Book, labels: Sequence[Any], significance: float) -> list[Finding]:
    data = book.whole
    columns = [data.overall, *map(data.by, labels)]
    if np.isfinite(data.mean).all():
        columns.append(data.by_mean)
    scans = [Scan(column) for column in columns]
    shares = {"mean": 1.0} if data.means_only else _SHARES
    level = {kind: significance * share for kind, share in shares.items()}

    finite, heavy = np.isfinite(data.mean).all(), not np.isfinite(data.noise).all()
    level["mean"] /= 1 + (finite and heavy)
    totals = [("mean", *each) for each in _means(data, scans, level["mean"])] if finite else []
    found = [("mean", *each) for each in _medians(data, scans, level["mean"])] if heavy else []
    if not (data.is_frequency or data.means_only):
        causes = [flag for _, flag, _ in totals + found]
        if 0 in data.ground_up.family.atoms:
            share = level["dispersion"] = level["dispersion"] / 2
            found += [("frequency", *each) for each in _frequency(data, scans, share, causes)]
        spreads = list(_spreads(data, scans, level["dispersion"], causes))
        causes += [flag for flag, _ in spreads if flag.feature is not None]
        tails = list(_tails(data, level["tail"], causes))
        # A fit makes up for too light a tail with too wide a body. That is one fault, not two.
        light = any(flag.z > 0 for flag, _ in tails)
        spreads = [f for f in spreads if not (light and f[0].feature is None and f[0].z < 0)]
        found += [("dispersion", *f) for f in spreads] + [("tail", *f) for f in tails]
        totals += [("large claim", *f) for f in dominant_claims(book, level["large claim"])]
    return [Finding.of(*f, True) for f in totals] + [Finding.of(*f, False) for f in found]


def _means(data: Backtest, scans: Sequence[Scan], level: float) -> Findings:
    material = np.inf if data.is_signed else _MATERIAL
    for flag in search(data.mean_comparison, scans, level, data.is_signed, (), material):
        actual, expected = np.array([flag.actual, flag.expected]) / (data.volume @ flag.rows)
        gap = text(abs(actual - expected)) if data.is_signed else _percent(actual / expected - 1)
        per = "" if (data.rows.units == 1).all() else " per unit of exposure"
        per = " per claim" if data.per_claim else per
        fault = f"{_noun(data)} are {gap} {'above' if flag.z > 0 else 'below'} prediction"
        evidence = f"a mean of {text(actual, 4)}{per}, against {text(expected, 4)}"
        yield flag, f"{fault} {_place(flag)}: {evidence}."


def _medians(data: Backtest, scans: Sequence[Scan], level: float) -> Findings:
    """Without a variance no total is beyond noise, but the middle of the claims can be."""
    comparison, counted = _outside(data, 0, 0.5)
    for flag in search(comparison, scans, level):
        fault = f"{_noun(data)} run {'above' if flag.z > 0 else 'below'} prediction"
        evidence = _shares(data, flag, counted, "exceed their predicted median")
        yield flag, f"{fault} {_place(flag)}: {evidence}."


def _frequency(data: Backtest, scans: Sequence[Scan], level: float, causes: list[Flag]) -> Findings:
    """Among amounts with zeros, a fault shows far sooner in their number than in their sum."""
    for flag in search(data.event(data.y > 0, data.sf(0.0)), scans, level, causes=causes):
        more, low, high = ("more", "low", "high") if flag.z > 0 else ("less", "high", "low")
        evidence = _shares(data, flag, None, "of the rows have one")
        why = f"The mean is too {low} there, or the dispersion too {high}."
        yield flag, f"Claims are {more} frequent than predicted {_place(flag)}: {evidence}. {why}"


def _spreads(data: Backtest, scans: Sequence[Scan], level: float, causes: list[Flag]) -> Findings:
    family = data.ground_up.family
    # Counts are too coarse for a narrow tail.
    tail, what = (
        (0.2, "have an unusual count")
        if family.discrete
        else (0.1, "are outside their 80% interval")
    )
    comparison, counted = _outside(data, tail, tail)
    for flag in search(comparison, scans, level, causes=causes):
        low, more = ("low", "more") if flag.z > 0 else ("high", "less")
        evidence = _shares(data, flag, counted, what)
        fault = f"{_noun(data)} vary {more} than predicted {_place(flag)}"
        yield flag, f"{fault}, so the dispersion is too {low}: {evidence}."


def _tails(data: Backtest, level: float, causes: list[Flag]) -> Findings:
    sides = ["upper", "lower"] if data.ground_up.family.support.lower < 0 else ["upper"]
    scans, level = [Scan(data.overall)], level / len(sides) / len(_TAILS)
    for side in sides:
        # The furthest tail that shows a fault says the most about large claims.
        for tail in sorted(_TAILS):
            comparison, counted = _outside(data, *((0, tail) if side == "upper" else (tail, 0)))
            if flag := next(search(comparison, scans, level), None):
                quantile = f"{100 * (1 - tail if side == 'upper' else tail):g}% quantile"
                evidence = _shares(data, flag, counted, f"are beyond their predicted {quantile}")
                fault = f"The {side} tail is too {'light' if flag.z > 0 else 'heavy'}"
                caused = any(cause.z * flag.z > 0 for cause in causes)
                yield (flag, f"{fault}: {evidence}.{' The faults above may cause this.' * caused}")
                break


def _outside(data: Backtest, low: float, high: float) -> tuple[Comparison, Mask]:
    """Whether each claim is in a tail of the given chance, and which rows have a claim.

    Where 0 has a probability of its own, the tails are those given a claim: most rows have none,
    and say nothing about the shape.
    """
    y, family = data.y, data.ground_up.family
    counted, any_claim = np.ones(len(y), dtype=bool), np.ones(1)
    happened, chance = np.zeros((2, len(y)))
    if _has_zeros(data):
        claims = data.ground_up[counted := y > 0]
        any_claim = claims.sf(0).clip(1e-300)
    if family.discrete:
        least, most = claims.ppf(1 - any_claim * (1 - low)), claims.ppf(1 - any_claim * high)
        happened[counted] = (y[counted] < least) | (y[counted] > most)
        inside = claims.sf(np.maximum(least - 1, 0)) - claims.sf(most)
        chance[counted] = (1 - inside / any_claim).clip(0, 1)
    else:
        above, at_least = (chances[counted] / any_claim for chances in data.survival)
        below = 1 - tail_share(above, at_least, 1 - low) if low else 0
        happened[counted], chance[counted] = below + tail_share(above, at_least, high), low + high
    return data.event(happened, chance), counted


def _has_zeros(data: Backtest) -> bool:
    return data.ground_up.family.discrete or 0 in data.ground_up.family.atoms


def _noun(data: Backtest) -> str:
    return "Responses" if data.ground_up.family.support.lower < 0 else "Claims"


def _place(flag: Flag) -> str:
    return "overall" if flag.feature is None else f"for {flag.feature} {flag.segment}"


def _shares(data: Backtest, flag: Flag, counted: Mask | None, what: str) -> str:
    total = data.rows.weights.sum(where=flag.rows if counted is None else flag.rows & counted)
    among = " of the rows with a claim" * (counted is not None and _has_zeros(data))
    actual, expected = _percent(flag.actual / total), _percent(flag.expected / total)
    return f"{actual}{among} {what}, against an expected {expected}"


def _percent(share: float) -> str:
    return f"{text(100 * abs(share), 2)}%"
