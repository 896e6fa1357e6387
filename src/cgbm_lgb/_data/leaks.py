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
    for k, label in enumerate(features):
        values = _sample(frame, label, chosen)
        if frames.holds_numbers(values):
            x = np.nan_to_num(frames.numbers(values, ""), nan=0.0, posinf=0.0, neginf=0.0)
            differs[k] = [not _is_multiple(x, form) for form in forms.values()]
        if zeros_by_chance:
            with suppress(TypeError):  # Values that cannot be compared get their own error later.
                tables[k] = _against_claims(values, y != 0, stands_for)
    differs, tables = workers.allreduce_sum(differs), workers.allreduce_sum(tables)

    found = {}
    for label, own, table in zip(features, differs, tables, strict=True):
        if not own.all():
            found[label] = f"it is {[*forms][own.argmin()]}, or a multiple of that"
        elif zeros_by_chance and _marks_claims(table, n_zeros + n_claims):
            found[label] = "it tells the rows with a claim from those without"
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
