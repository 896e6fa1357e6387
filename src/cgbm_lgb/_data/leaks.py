"""Features that give the response away, because they are only known once it is."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import Family

#: So many rows with a claim, and as many without, settle the matter in a table of any size.
_SAMPLE = 2000
#: In a smaller table, or with fewer claims, an agreement could be chance.
_LEAST_ROWS, _LEAST_CLAIMS = 50, 10
#: A copy may be off by this share of a typical value, as after rounding.
_ROUNDING = 0.005
#: Whether a cut lies in a gap of the responses is judged by so many of them on either side.
_NEIGHBOURS = 20


def check_features(
    family: Family,
    frame: pd.DataFrame,
    rows: Observations,
    features: Sequence[Label],
    per_parameter: Mapping[str, Mapping[str, Collection[Label]]] | None,
    totals: bool = False,
) -> None:
    """Refuse such a feature. If ``per_parameter`` names it, it may be meant, so only warn.

    ``totals`` says that the rows are policies with their total claims, and not the family's own.
    """
    takes_zeros = totals or (family.support.lower == 0 and family.support.includes_lower)
    meant = {label for own in (per_parameter or {}).values() for label in _named(own)}
    usable = rows.informative()
    if rows.bounds:
        usable &= rows.y < rows.bounds["censoring"]
    for y in rows.y.reshape(len(rows), int(np.prod(family.response_shape))).T:
        for label, fault in _leaks(frame, rows, y, usable, features, takes_zeros).items():
            message = (
                f"Column {label!r} gives the response away: {fault}. New business has no such "
                "value, and would be mispriced. Drop it from X, or leave it out of features=."
            )
            if label not in meant:
                raise ValueError(
                    f"{message} If it really is known beforehand, say so by listing it in "
                    f"per_parameter={{{family.parameters[0]!r}: {{'features': [...]}}}}."
                )
            warn(message)


def _named(settings: Mapping[str, Collection[Label]]) -> Collection[Label]:
    return () if settings.get("features") is None else settings["features"]


def _leaks(
    frame: pd.DataFrame,
    rows: Observations,
    y: Array,
    usable: Mask,
    features: Sequence[Label],
    takes_zeros: bool,
) -> dict[Label, str]:
    """Each such feature, with its fault in words. A claim is any response but 0."""
    sides = [np.flatnonzero(usable & side) for side in (y == 0, y != 0)]
    samples = [side[:: 1 + len(side) // _SAMPLE] for side in sides]
    chosen = np.concatenate(samples)
    y, forms = y[chosen], _forms(y[chosen], rows[chosen])
    # Counts that never come down to 1 would never come to 0 by chance either.
    spread_out = (y == 1).sum() + (y % 1 > 0).sum() + (y > 1000).sum()
    facts = np.array([*map(len, sides), (y != y[:1]).any(), spread_out], dtype=float)
    n_zeros, n_claims, varies, n_spread_out = workers.allreduce_sum(facts)
    if not varies or n_zeros + n_claims < _LEAST_ROWS or n_claims < _LEAST_CLAIMS:
        return {}
    # Elsewhere, the zeros may be a segment in which nothing can happen, such as a cover not taken.
    zeros_by_chance = (
        takes_zeros
        and n_zeros >= max(_LEAST_CLAIMS, n_claims / 2)
        and (n_spread_out >= _LEAST_CLAIMS or n_zeros > 2 * n_claims)
    )
    strides = [len(sides[k]) / max(len(samples[k]), 1) for k in (0, 1)]
    stands_for = np.where(y == 0, *strides)
    differs, tables = np.ones((len(features), len(forms))), np.zeros((len(features), 4))
    # For each way to follow the order of y: the workers that find it, and those that refute it.
    votes = np.zeros((len(features), 1 + len(forms), 2))
    ranked = [_claims_in_order(y, form) for form in forms.values()]
    for k, label in enumerate(features):
        values = _sample(frame, label, chosen)
        if frames.holds_numbers(values):
            x = np.nan_to_num(frames.numbers(values, ""), nan=0.0, posinf=0.0, neginf=0.0)
            differs[k] = [not _is_multiple(x, form) for form in forms.values()]
            votes[k, 0] = _vote(_numbers_sorted_rows(x, y))
        with suppress(TypeError):
            votes[k, 1:] = [_vote(_follows_order(values, *own)) for own in ranked]
        if zeros_by_chance:
            with suppress(TypeError):  # Values that cannot be compared get their own error later.
                tables[k] = _against_claims(values, y != 0, stands_for)
    differs, tables = workers.allreduce_sum(differs), workers.allreduce_sum(tables)
    votes = workers.allreduce_sum(votes)
    in_order = (votes[..., 0] > 0) & (votes[..., 1] == 0)

    found = {}
    for label, own, table, (numbers_rows, *follows) in zip(
        features, differs, tables, in_order, strict=True
    ):
        if not own.all():
            found[label] = f"it is {[*forms][own.argmin()]}, or a multiple of that"
        elif zeros_by_chance and _marks_claims(table, n_zeros + n_claims):
            found[label] = "it tells the rows with a claim from those without"
        elif numbers_rows:
            found[label] = "it is in the order of y, as a policy number is in a table sorted by y"
        elif any(follows):
            name = [*forms][follows.index(True)]
            found[label] = f"it follows {name} without exception, as a log or bands of that do"
    return found


def _sample(frame: pd.DataFrame, label: Label, rows: IntArray) -> pd.Series:
    return frames.without_arrow(frames.column(frame, label, "a feature").iloc[rows])


def _forms(y: Array, rows: Observations) -> dict[str, Array]:
    """The forms in which a response is kept in a table."""
    forms = {"y": y}
    for name, size in (("exposure", rows.exposure), ("weight", rows.weight)):
        if size is not None:
            forms |= {f"y over the {name}": y / size, f"y times the {name}": y * size}
    return forms


@np.errstate(all="ignore")
def _is_multiple(x: Array, y: Array) -> bool:
    if not (x.any() and y.any()):
        return not (x.any() or y.any())
    factor = np.sign(x @ y) * np.abs(x).sum() / np.abs(y).sum()
    # The second term is for a copy in float32.
    error, spread = (np.abs(x - factor * y) - 1e-6 * np.abs(x)).max(), x.std()
    if len(x) > 1 and not error < _ROUNDING * spread:
        return False
    return bool(error <= _ROUNDING * np.median(np.abs(x[x != 0])))


def _vote(found: bool | None) -> tuple[bool, bool]:
    """For and against. None is from too few rows to tell."""
    return found is True, found is False


def _numbers_sorted_rows(x: Array, y: Array) -> bool | None:
    """Whether these are serial numbers, given after sorting by y, or by y within a few blocks."""
    if (x % 1).any() or len(np.unique(x)) < len(x):
        return False
    shares = np.unique(y, return_counts=True)[1] / max(len(y), 1)
    # In a random order, y would fall so often from one row to the next, and rise as often.
    if (by_chance := len(y) * (1 - shares @ shares) / 2) < 2 * _LEAST_CLAIMS:
        return None
    steps = np.diff(y[np.argsort(x)])
    return bool(min((steps < 0).sum(), (steps > 0).sum()) < by_chance / 20)


def _claims_in_order(y: Array, form: Array) -> tuple[IntArray, Array]:
    """The rows with a claim, sorted by one form of y, and that form. No rows if y has few values.

    A count over the exposure is mostly one over the exposure, which an honest feature may follow.
    """
    rows = np.flatnonzero((y != 0) & (len(np.unique(y)) >= _LEAST_ROWS))
    rows = rows[np.argsort(form[rows], kind="stable")]
    return rows, form[rows]


def _follows_order(values: pd.Series, rows: IntArray, y: Array) -> bool | None:
    """Whether a column is a monotone function of the sorted y, or names its bands.

    One exception clears it, since last year's premium can have any rank correlation short of 1.
    """
    if not len(rows):
        return None
    numeric = frames.holds_numbers(values)
    x = frames.numbers(values, "") if numeric else pd.factorize(values)[0].astype(float)
    x = x[rows]
    known = ~np.isnan(x) if numeric else x >= 0
    x, y = x[known], y[known]
    if (n_responses := len(np.unique(y))) < _LEAST_ROWS:
        return None
    if not numeric:
        x = pd.factorize(x)[0]
        # A level for each response would be in any order.
        if x.max() > n_responses / 5:
            return False
    for signed in (x, -x):
        # Rounding can tie responses whose logs differ.
        own = signed[np.lexsort((signed, y))]
        if (own[1:] >= own[:-1]).all():
            return _cuts_through(y, np.flatnonzero(own[1:] > own[:-1]))
    return False


def _cuts_through(y: Array, cuts: IntArray) -> bool:
    """Whether the sorted y runs on across these cuts. Honest segments that never meet leave gaps.

    One cut says too little: two such segments could nearly touch by chance.
    """
    if len(cuts) < 2:
        return False
    low, high = (cuts - _NEIGHBOURS).clip(0), (cuts + 1 + _NEIGHBOURS).clip(max=len(y) - 1)
    usual = (y[high] - y[low]) / (high - low)
    # Rounded amounts lie at least this far apart, however dense they are.
    step = np.diff(np.unique(y)).min()
    return bool(np.mean(y[cuts + 1] - y[cuts] <= 3 * np.maximum(usual, step)) >= 0.5)


def _against_claims(values: pd.Series, claim: Mask, stands_for: Array) -> list[float]:
    """A row is marked if it lacks the value that is usual without a claim.

    The counts of rows with a mark and a claim, with only a mark, and with only a claim. Last,
    whether the marks differ, as counts and amounts do, and a flag does not.
    """
    codes = pd.factorize(values)[0] + 1
    marked = codes != np.bincount(codes[~claim], minlength=1).argmax()
    cells = (marked & claim, marked & ~claim, ~marked & claim)
    return [*(stands_for[cell].sum() for cell in cells), (codes[marked] != codes[marked][:1]).any()]


def _marks_claims(table: Array, n_rows: float) -> bool:
    both, only_marked, only_claim, marks_differ = table
    if only_marked and only_claim:
        return False
    if not (either := both + only_marked + only_claim) > both:
        return True
    # Claims that were closed without a cost have a count, but no amount.
    agree = both / either >= (0.5 if marks_differ else 0.9)
    return bool(agree and both >= 2 * _LEAST_CLAIMS and either <= n_rows / 3)
