"""Columns that are not what they seem: misread numbers and dates, and identifiers."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from cgbm_lgb._data import levels
from cgbm_lgb._data.frames import UNNAMED, Label
from cgbm_lgb._utils.messages import count_rows, listing, warn

#: Up to this many amounts or dates may well be the levels of a rating factor.
_FEW_LEVELS = 20

_TIME_KINDS = {"date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NUMERIC_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
_WRITTEN_DATE = rf"(\d\d?[-. ]+{_MONTH}|{_MONTH} \d\d?,?)[- ]\d{{2,4}}"
_DATE = re.compile(rf"(?i)\s*({_NUMERIC_DATE}|{_WRITTEN_DATE})([ T].*)?\s*")
_SEPARATED = re.compile(r"(?i)\s*[+-]?([\d.\s]*,[\d.,]+(e[+-]?\d+)?|\d{1,3}([\s'\u2019]\d{3})+)\s*")
_SIGN = r"[\s$€£¥%()+\-\u2212]"
_AMOUNT = re.compile(rf"{_SIGN}*\d[\d.,]*{_SIGN}*")
_NO_VALUE = re.compile(r"(?i)\s*([.?\-\u2013]*|n[./]?a\.?|nan|null|<na>|#[a-z/0]+[!?]?)\s*")
_LEADING_ZERO = re.compile(r"0\d")
_CONFIRM = "If these are levels, confirm it with astype('category')."


def check_name(label: Label, values: pd.Series) -> None:
    if UNNAMED.fullmatch(str(label)) and values.notna().any():
        raise ValueError(
            f"Column {label!r} had no name in its file, so it is a saved index, or the header is "
            "on another line. Read the file with index_col= or header=, or rename the column."
        )


def check_numbers(label: Label, values: pd.Series) -> None:
    """Warn of a likely identifier: whole numbers that are all different in a narrow range."""
    if values.dtype.kind not in "iu" or len(values) < 100 or not isinstance(label, str):
        return
    if values.iloc[:10_000].is_unique and values.is_unique:
        expected_repeats = len(values) ** 2 / 2 / (float(values.max()) - float(values.min()))
        if expected_repeats > 20:
            warn(
                f"Column {label!r} has another whole number in each of {count_rows(len(values))}. "
                "If it is an identifier, leave it out of features=; if not, convert it to floats."
            )


def check_text(label: Label, values: pd.Series, texts: Sequence[str]) -> None:
    """Refuse a column that is surely not categories, and warn of one that is probably not."""
    kind = types.infer_dtype(values, skipna=True)
    filled = [text for text in texts if not _NO_VALUE.fullmatch(text)]
    many = len(filled) > _FEW_LEVELS
    dates = many and np.mean([bool(_DATE.fullmatch(text)) for text in filled]) >= 0.9
    if dates or kind in _TIME_KINDS or values.dtype.kind in "mM":
        raise ValueError(
            f"Column {label!r} holds dates or times, in which trees cannot extrapolate. Derive a "
            f"number from it, such as an age or a year, or leave it out of features=. {_CONFIRM}"
        )
    if kind == "complex":
        raise ValueError(f"Complex data not supported, as in column {label!r}.")
    if fault := _misread_numbers(texts, filled):
        raise ValueError(f"Column {label!r} is text, but looks like numbers {fault}. {_CONFIRM}")
    others = [text for text in filled if not levels.NUMBER.fullmatch(text)]
    if many and len(others) <= len(filled) / 10 and not _has_many_levels(texts, len(values)):
        apart = f", apart from {listing(others)}" if others else ""
        warn(
            f"Column {label!r} is text, and is learnt as unordered levels, but looks like "
            f"numbers{apart}. Convert it to numbers. {_CONFIRM}"
        )


def _misread_numbers(texts: Sequence[str], filled: Sequence[str]) -> str | None:
    """What has kept a column from being read as numbers, and what to do about it."""
    others = [text for text in filled if not levels.NUMBER.fullmatch(text)]
    separated = [text for text in others if _SEPARATED.fullmatch(text)]
    if separated and len(others) - len(separated) <= len(filled) / 10:
        return (
            f"with decimal commas or thousands separators, such as {separated[0]!r}. "
            "Read the file with decimal= or thousands="
        )
    if len(others) > _FEW_LEVELS and all(map(_AMOUNT.fullmatch, others)):
        return f"with units or signs, such as {others[0]!r}. Convert it to plain numbers"
    # Leading zeros suggest codes, such as postcodes.
    if any(map(_LEADING_ZERO.match, filled)):
        return None
    if not others and 1 < len(filled) < len(texts):
        gaps = listing(sorted({*texts} - {*filled}))
        return f"with {gaps} for a missing value. Read the file with na_values="
    if len(others) <= len(filled) / 10 and sum("." in text for text in filled) > _FEW_LEVELS:
        return f"with decimals, such as {(others or filled)[0]!r}. Convert it to numbers"
    return None


def check_count(label: Label, texts: Sequence[str], n_rows: int) -> None:
    if _has_many_levels(texts, n_rows):
        warn(
            f"Column {label!r} has {len(texts):,} levels in {count_rows(n_rows)}. If it is an "
            "identifier, leave it out of features=; if it holds numbers, convert it."
        )


def check_spellings(label: Label, texts: Sequence[str], had_missing: bool) -> None:
    alike: list[object] = [own for own in levels.by_loose_spelling(texts).values() if len(own) > 1]
    if had_missing and (like_missing := levels.READ_AS_MISSING.intersection(texts)):
        alike.append([*sorted(like_missing), np.nan])
    if alike:
        warn(f"Column {label!r} has levels that look alike, and are kept apart: {listing(alike)}.")


def check_unseen(label: Label, unseen: Collection[str], known: Sequence[str]) -> None:
    """Refuse dates and numbers in another format, which would all be taken for new levels."""
    odd = [text for text in unseen if _SEPARATED.fullmatch(text)]
    advice = "Look for decimal commas or thousands separators."
    if all(map(_DATE.fullmatch, known)):
        formats = set(map(_date_format, known))
        odd = [
            text for text in unseen if re.search(r"\d", text) and _date_format(text) not in formats
        ]
        advice = "Convert the dates with pd.to_datetime(..., format=...), in training too."
    elif not (odd and all(map(levels.NUMBER.fullmatch, known))):
        return
    if odd and known:
        raise ValueError(
            f"Column {label!r} had levels such as {known[0]!r} in training, but has {odd[0]!r} in "
            f"another format. {advice}"
        )


def _has_many_levels(texts: Sequence[str], n_rows: int) -> bool:
    return len(texts) > min(max(n_rows / 2, _FEW_LEVELS), 10_000)


def _date_format(date: str) -> str:
    """A date's separators, and the place of its year."""
    return re.sub(r"[^\W\d]+|(\d{4})|\d\d?", lambda part: "Y" if part[1] else "_", date.strip())
