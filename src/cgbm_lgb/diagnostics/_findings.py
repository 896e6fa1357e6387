"""Findings in plain words: where the rows depart from the predictions by more than noise."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils.arrays import Mask
from cgbm_lgb.diagnostics._scan import Hit, Scan, search
from cgbm_lgb.diagnostics._segments import Segments, text
from cgbm_lgb.diagnostics._shape import beyond
from cgbm_lgb.diagnostics._study import Check, Study

#: How the chance of a false finding is divided among the kinds.
_SHARES = {"mean": 0.45, "dispersion": 0.35, "tail": 0.2}
_TAILS = (0.01, 0.001)
_COLUMNS = ["kind", "feature", "segment", "ratio", "z", "message"]

Findings = Iterator[tuple[Hit, str]]


def findings(
    model: Any,
    X: Any = None,
    y: Any = None,
    by: Any = None,
    *,
    significance: float = 0.05,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """What is wrong with a model, with one ``message`` for each fault. Empty if nothing shows.

    The ``kind`` of a finding is ``"mean"``, ``"frequency"``, ``"dispersion"`` or ``"tail"``. The
    true model gets any finding at all with a chance below ``significance``.

    ``by`` lists the columns to search for faulty segments. By default those are all of X's,
    features or not, but for identifiers and for columns that give away the response.
    """
    if not 0 < significance < 1:
        raise ValueError(f"significance must be between 0 and 1, not {significance!r}.")
    study = Study.of(model, X, y, sample_weight)
    labels = searched(study) if by is None else by if isinstance(by, list | pd.Index) else [by]
    columns = [study.whole, *map(study.by, labels)]
    if np.isfinite(study.mean).all():
        columns.append(study.by_mean)
    scans = [Scan(column) for column in columns]
    level = {kind: significance * share for kind, share in _SHARES.items()}

    found = [("mean", *each) for each in _means(study, scans, level["mean"])]
    if not study.is_frequency:
        causes = [hit for _, hit, _ in found]
        if 0 in study.ground_up.family.atoms:
            share = level["dispersion"] = level["dispersion"] / 2
            found += [("frequency", *each) for each in _frequencies(study, scans, share, causes)]
        spreads = list(_spreads(study, scans, level["dispersion"], causes))
        causes += [hit for hit, _ in spreads if hit.feature is not None]
        tails = list(_tails(study, level["tail"], causes))
        # A fit makes up for too light a tail with too wide a body. That is one fault, not two.
        light = any(hit.z > 0 for hit, _ in tails)
        spreads = [f for f in spreads if not (light and f[0].feature is None and f[0].z < 0)]
        found += [("dispersion", *f) for f in spreads] + [("tail", *f) for f in tails]
    with np.errstate(divide="ignore"):
        rows = [
            (kind, hit.feature, hit.segment, np.divide(hit.actual, hit.expected), hit.z, words)
            for kind, hit, words in found
        ]
    return pd.DataFrame(rows, columns=_COLUMNS, dtype=object).astype({"ratio": float, "z": float})


def searched(study: Study) -> list[Any]:
    """The features, and the other columns of X in which a rating factor may have been missed."""
    labels = study.given.columns.drop_duplicates(keep=False)
    y, claims = study.split(study.y, "y"), study.split(study.y > 0, "y")

    def is_factor(label: Any) -> bool:
        try:
            values, segments = study.given[label], study.by(label)
        except TypeError:  # Lists and the like, which cannot be told apart.
            return False
        may_identify = not segments.ordered or values.dtype.kind in "iu"
        if may_identify and len(segments) > max(0.9 * len(study.y), 20):
            return False
        if not frames.holds_numbers(values):
            return True
        # With many claims, their number and their total rank differently, but are 0 together.
        positive = study.split(frames.numbers(values, repr(label))[study.kept] > 0, "")
        return not (abs(_correlation(segments, y)) > 0.9 or _correlation(positive, claims) > 0.9)

    return [*study.features, *(c for c in labels if c not in study.features and is_factor(c))]


@np.errstate(divide="ignore", invalid="ignore")
def _correlation(*columns: Segments) -> float:
    """Spearman's, which is near 1 between the response and any other measure of the claims."""
    counts = (column.sum(None) for column in columns)
    ranks = [(n.cumsum() - n / 2)[c.codes] for n, c in zip(counts, columns, strict=True)]
    first, second = (rank - rank.mean() for rank in ranks)
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))


def _means(study: Study, scans: Sequence[Scan], level: float) -> Findings:
    finite, heavy = np.isfinite(study.mean).all(), not np.isfinite(study.variance).all()
    level /= 1 + (finite and heavy)
    for hit in search(study.of_mean, scans, level, study.is_signed) if finite else ():
        actual, expected = np.array([hit.actual, hit.expected]) / (study.volume @ hit.rows)
        gap = text(abs(actual - expected)) if study.is_signed else _percent(actual / expected - 1)
        per = "" if (study.rows.units == 1).all() else " per unit of exposure"
        fault = f"{_noun(study)} are {gap} {'above' if hit.z > 0 else 'below'} prediction"
        evidence = f"a mean of {text(actual, 4)}{per}, against {text(expected, 4)}"
        yield hit, f"{fault} {_place(hit)}: {evidence}."
    if heavy:
        # Without a variance no total is beyond noise, but the middle of the claims can be.
        check, counted = _outside(study, 0, 0.5)
        for hit in search(check, scans, level):
            fault = f"{_noun(study)} run {'above' if hit.z > 0 else 'below'} prediction"
            evidence = _shares(study, hit, counted, "exceed their predicted median")
            yield hit, f"{fault} {_place(hit)}: {evidence}."


def _frequencies(study: Study, scans: Sequence[Scan], level: float, causes: list[Hit]) -> Findings:
    """Among amounts with zeros, a fault shows far sooner in their number than in their sum."""
    for hit in search(study.event(study.y > 0, study.sf(0.0)), scans, level, causes=causes):
        more, low, high = ("more", "low", "high") if hit.z > 0 else ("less", "high", "low")
        evidence = _shares(study, hit, None, "of the rows have one")
        fault = f"The mean is too {low} there, or the dispersion too {high}."
        yield hit, f"Claims are {more} frequent than predicted {_place(hit)}: {evidence}. {fault}"


def _spreads(study: Study, scans: Sequence[Scan], level: float, causes: list[Hit]) -> Findings:
    family = study.ground_up.family
    # Counts are too coarse for a narrow tail.
    tail, what = (
        (0.2, "have an unusual count")
        if family.discrete
        else (0.1, "are outside their 80% interval")
    )
    check, counted = _outside(study, tail, tail)
    for hit in search(check, scans, level, causes=causes):
        low, more = ("low", "more") if hit.z > 0 else ("high", "less")
        evidence = _shares(study, hit, counted, what)
        fault = f"{_noun(study)} vary {more} than predicted {_place(hit)}"
        yield hit, f"{fault}, so the dispersion is too {low}: {evidence}."


def _tails(study: Study, level: float, causes: list[Hit]) -> Findings:
    sides = ["upper", "lower"] if study.ground_up.family.support.lower < 0 else ["upper"]
    scans, level = [Scan(study.whole)], level / len(sides) / len(_TAILS)
    for side in sides:
        # The furthest tail that shows a fault says the most about large claims.
        for tail in sorted(_TAILS):
            check, counted = _outside(study, *((0, tail) if side == "upper" else (tail, 0)))
            if hit := next(search(check, scans, level), None):
                quantile = f"{100 * (1 - tail if side == 'upper' else tail):g}% quantile"
                evidence = _shares(study, hit, counted, f"are beyond their predicted {quantile}")
                fault = f"The {side} tail is too {'light' if hit.z > 0 else 'heavy'}"
                echo = any(cause.z * hit.z > 0 for cause in causes)
                yield hit, f"{fault}: {evidence}.{' The faults above may cause this.' * echo}"
                break


def _outside(study: Study, low: float, high: float) -> tuple[Check, Mask]:
    """Whether each claim is in a tail of the given chance, and which rows have a claim.

    Where 0 has a probability of its own, the tails are those given a claim: most rows have none,
    and say nothing about the shape.
    """
    y, family = study.y, study.ground_up.family
    counted, any_claim = np.ones(len(y), dtype=bool), np.ones(1)
    happened, chance = np.zeros((2, len(y)))
    if _has_zeros(study):
        claims = study.ground_up[counted := y > 0]
        any_claim = claims.sf(0).clip(1e-300)
    if family.discrete:
        least, most = claims.ppf(1 - any_claim * (1 - low)), claims.ppf(1 - any_claim * high)
        happened[counted] = (y[counted] < least) | (y[counted] > most)
        inside = claims.sf(np.maximum(least - 1, 0)) - claims.sf(most)
        chance[counted] = (1 - inside / any_claim).clip(0, 1)
    else:
        more, from_here = (chances[counted] / any_claim for chances in study.survival)
        below = 1 - beyond(more, from_here, 1 - low) if low else 0
        happened[counted], chance[counted] = below + beyond(more, from_here, high), low + high
    return study.event(happened, chance), counted


def _has_zeros(study: Study) -> bool:
    return study.ground_up.family.discrete or 0 in study.ground_up.family.atoms


def _noun(study: Study) -> str:
    return "Responses" if study.ground_up.family.support.lower < 0 else "Claims"


def _place(hit: Hit) -> str:
    return "overall" if hit.feature is None else f"for {hit.feature} {hit.segment}"


def _shares(study: Study, hit: Hit, counted: Mask | None, what: str) -> str:
    total = study.rows.weights.sum(where=hit.rows if counted is None else hit.rows & counted)
    among = " of the rows with a claim" * (counted is not None and _has_zeros(study))
    actual, expected = _percent(hit.actual / total), _percent(hit.expected / total)
    return f"{actual}{among} {what}, against an expected {expected}"


def _percent(share: float) -> str:
    return f"{text(100 * abs(share), 2)}%"
