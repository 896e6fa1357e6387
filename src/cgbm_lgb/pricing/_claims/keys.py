"""Matching the policy numbers of two tables, whatever types their files have given them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, levels
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import IntArray
from cgbm_lgb._utils.messages import listing, suggestion, warn

#: The column that links a claim to its policy, or several that do so together.
Key = Label | Sequence[Label] | None


def labels(key: Key) -> list[Label]:
    return [] if key is None else [key] if isinstance(key, Label | np.integer) else list(key)


def columns(frame: pd.DataFrame, key: Key, role: str) -> list[pd.Series]:
    """Any column of a key may be a level of the index. Without a key, they all are."""
    index = frame.index
    if key is None:
        return [index.get_level_values(k).to_series(index) for k in range(index.nlevels)]
    return [
        index.get_level_values(label).to_series(index)
        if label in index.names and label not in frame.columns
        else frames.column(frame, label, role)
        for label in labels(key)
    ]


def of_claims(table: pd.DataFrame, key: Key, role: str) -> list[pd.Series]:
    """As ``columns``, but an error speaks of the claims and not of X."""
    for label in labels(key):
        if label not in table.columns and label not in table.index.names:
            hint = suggestion(label, table.columns)
            raise ValueError(f"claims has no column {label!r} ({role}). {hint}")
    return columns(table, key, role)


def numbered(values: pd.Series) -> IntArray:
    """A number for each distinct value, whatever its type, and -1 for a missing or blank one."""
    if values.dtype.kind in "iu":  # Spelling these out as text would be slow.
        return pd.factorize(values)[0]
    positions, texts = _texts(values)
    return np.append(pd.factorize(texts)[0], -1)[positions]


def match(policies: Sequence[pd.Series], claims: Sequence[pd.Series]) -> tuple[IntArray, IntArray]:
    """A number for each key in the claims, on both sides. It is -1 for any other, or for none."""
    if len(policies) != len(claims):
        raise ValueError(
            f"X's index has {len(policies)} levels, and that of claims {len(claims)}. Name the "
            "columns that link the tables as key=."
        )
    own, claimed = (np.zeros(len(side[0]), dtype=np.intp) for side in (policies, claims))
    for pair in zip(policies, claims, strict=True):
        own, claimed = (
            np.where((so_far < 0) | (codes < 0), -1, so_far * len(claimed) + codes)
            for so_far, codes in zip((own, claimed), _codes(*pair), strict=True)
        )
        distinct = pd.Index(pd.unique(claimed[claimed >= 0]))
        own, claimed = distinct.get_indexer(own), distinct.get_indexer(claimed)
    return own, claimed


def _codes(own: pd.Series, claimed: pd.Series) -> tuple[IntArray, IntArray]:
    if own.dtype.kind in "iu" and claimed.dtype.kind in "iu":
        codes, distinct = pd.factorize(claimed)
        return distinct.get_indexer(own), codes
    for values, where in ((own, "X"), (claimed, "claims")):
        _check_digits(values, where)
    (at, known), (claimed_at, texts) = _texts(own), _texts(claimed)
    if (strange := ~texts.isin(known)).any():
        as_number = frames.holds_numbers(own) or frames.holds_numbers(claimed)
        texts = texts.mask(strange, _respelt(texts[strange], known, own.name, as_number))
    codes, distinct = pd.factorize(texts)
    by_claim = np.append(codes, -1)[claimed_at]
    return np.append(distinct.get_indexer(known), -1)[at], by_claim


def _check_digits(values: pd.Series, where: str) -> None:
    """A long policy number that was rounded to a float may be that of another policy."""
    if values.dtype.kind == "f":
        numbers = frames.without_arrow(values).dropna().to_numpy()
        frames.refuse_rows(
            np.abs(numbers) > 2.0 ** (np.finfo(numbers.dtype).nmant + 1),
            values.dropna(),
            f"The key {values.name!r} in {where} is a float too large to have kept its last digits",
            "Read that column as text, or as whole numbers with dtype='Int64'.",
        )


def _texts(values: pd.Series) -> tuple[IntArray, pd.Series]:
    """Without the levels that a categorical column does not use. Blank text is missing."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.remove_unused_categories()
    positions, found = levels.factorize(values)
    texts = pd.Series(found, dtype="string[pyarrow]")
    filled = (texts.str.strip() != "").to_numpy(dtype=bool)
    return np.append(np.where(filled, filled.cumsum() - 1, -1), -1)[positions], texts[filled]


def _respelt(strange: pd.Series, known: pd.Series, name: object, quietly: bool) -> pd.Series:
    """X's spelling of keys that differ in case, outer spaces or leading zeros. Others stay."""

    def loose(texts: pd.Series) -> pd.Series:
        return texts.str.strip().str.lower().str.removesuffix(".0").str.lstrip("0")

    spellings = known.set_axis(loose(known))
    # If X itself tells such spellings apart, they are different policies.
    if not spellings.index.is_unique:
        return strange
    found = loose(strange).map(spellings).astype(strange.dtype)
    if (matched := found.notna()).any() and not quietly:
        warn(
            f"The claims spell the key {name!r} otherwise than X does: "
            f"{listing(strange[matched].tolist(), 3)} are taken as "
            f"{listing(found[matched].tolist(), 3)}."
        )
    return found.fillna(strange)
