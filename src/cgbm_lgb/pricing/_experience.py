"""Policies with their claims, from totals or from a table of single claims, checked together."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, mistakes, rounding
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import count_rows, listing

#: Columns of our own: how many claims a row of amounts adds up, and the weight of that row.
NUMBER, WEIGHT = "number of claims", "weight of the policy"

#: The column that links a claim to its policy, or several that do so together.
Key = Label | Sequence[Label] | None


@dataclass(frozen=True)
class Experience:
    """What happened to some policies."""

    policies: pd.DataFrame
    counts: pd.Series
    weight: pd.Series
    #: A row for each amount, with the columns ``NUMBER`` and ``WEIGHT``.
    claims: pd.DataFrame
    amounts: pd.Series
    #: Whether each amount is one claim, or else the total of a policy.
    single: bool
    #: Columns that hold a response or link the tables, and so are never features.
    reserved: tuple[Any, ...]
    #: The position of each amount's policy, if the tables tell.
    owner: IntArray | None

    def average_claims(self) -> tuple[Array, Array]:
        """For each amount: the average of its claims, and their weighted number."""
        number = self.claims[NUMBER].to_numpy()
        return self.amounts.to_numpy() / number, number * self.claims[WEIGHT].to_numpy()


def from_totals(policies: pd.DataFrame, y: Any, weight: pd.Series) -> Experience:
    if y is not None and np.shape(y)[1:] != (2,):
        raise ValueError(
            "y must have two columns, the number of claims and their total amount, but has the "
            f"shape {np.shape(y)}. With the number alone, give the amounts as claims=."
        )
    counts, totals = frames.beside(y, policies, "y", 2)
    counts, totals = _counts(counts), _amounts(totals, "The total amount, y's second column,")
    check_order(counts.to_numpy(), totals.to_numpy())
    columns = {"the number of claims": counts.to_numpy(), "their amount": totals.to_numpy()}
    mistakes.check_totals_row(policies.index, columns)
    frames.refuse_rows(
        ((counts == 0) & (totals > 0)).to_numpy(),
        totals,
        "There is an amount without a claim",
        "y's first column is the number of claims, and its second their total.",
    )
    some = (counts > 0).to_numpy()
    claims = policies[some].assign(
        **{NUMBER: counts.to_numpy()[some], WEIGHT: weight.to_numpy()[some]}
    )
    owner = np.flatnonzero(some)
    return Experience(policies, counts, weight, claims, totals[some], False, _names(y), owner)


def check_order(counts: Array, totals: Array) -> None:
    """Refuse y's columns in the wrong order, which whole amounts would let pass."""
    some = (counts > 0) & (totals > 0)
    if some.sum() < 5 or (totals % 1).any():
        return
    ratio = np.median(counts[some] / totals[some])
    # A low ratio may come from rating cells with their amounts in whole thousands.
    like_policies = (totals <= 1).mean() > 0.7
    if ratio >= (2 if like_policies else 20):
        raise ValueError(
            f"y's columns seem to be swapped: the first is typically {ratio:,.0f} times the "
            "second, which holds whole numbers. The number of claims comes first, and then their "
            "total amount. If the order is right, give the amounts in a smaller unit."
        )


def from_counts(policies: pd.DataFrame, y: Any, weight: pd.Series) -> Experience:
    """Without any amounts."""
    counts = _counts(frames.beside(y, policies, "y")[0])
    return replace(from_totals(policies, np.zeros((len(counts), 2)), weight), counts=counts)


def from_claims(
    policies: pd.DataFrame,
    y: Any,
    weight: pd.Series,
    claims: Any,
    amount: Label | None,
    key: Key,
    roles: list[Label],
) -> Experience:
    """``roles`` are the severity's own columns, which a table of claims may bring along."""
    width = 2 if np.shape(y)[1:] == (2,) else 1
    counts = _counts(frames.beside(y, policies, "y", width)[0])
    mistakes.check_totals_row(policies.index, {"the number of claims": counts.to_numpy()})
    table, amounts = _split(claims, policies, amount, roles)
    with frames.located("claims"):
        given = np.nan_to_num(frames.numbers(amounts, "The amount of a claim"))
        mistakes.check_totals_row(table.index, {"the amount": np.abs(given)})
    shared = [c for c in table.columns if c in policies.columns and c not in roles]
    key = _likely_key(table, policies, shared) if key is None else key
    if has_features := key is None and bool(shared):
        owner = _evident_owners(table, policies, shared, counts)
    else:
        owner = _owners(table, policies, key)
    if owner is None:
        own_weight = _weight_of_unlinked(table, weight)
        if len(table) != counts.sum():
            raise ValueError(
                f"y counts {counts.sum():,.0f} claims, but claims has {count_rows(len(table))}. "
                f"{_ONE_ROW_EACH} If claims holds those of other policies too, link it with key=."
            )
    else:
        known = owner >= 0
        table, amounts, owner = table[known], amounts[known], owner[known]
        frames.refuse_rows(
            np.bincount(owner, minlength=len(counts)) != counts.to_numpy(),
            counts,
            "y differs from the policy's number of rows in claims",
            _ONE_ROW_EACH,
        )
        if not has_features:
            joined = policies.iloc[owner].set_axis(table.index)
            table = pd.concat([table, joined.loc[:, ~joined.columns.isin(table.columns)]], axis=1)
        own_weight = weight.to_numpy()[owner]
    table = table.assign(**{NUMBER: 1.0, WEIGHT: own_weight})
    amounts = _amounts(amounts, "The amount of a claim")
    reserved = (*_names(y), *_key_columns(key), amount)
    return Experience(policies, counts, weight, table, amounts, True, reserved, owner)


_ONE_ROW_EACH = (
    "Give one row for each claim of these policies, and count only the claims that have a row."
)


def _split(
    claims: Any, policies: pd.DataFrame, amount: Label | None, roles: list[Label]
) -> tuple[pd.DataFrame, pd.Series]:
    """The table of claims without its amounts, and those."""
    if isinstance(claims, Mapping):
        claims = pd.DataFrame(claims)
    if isinstance(claims, tuple | list) and len(claims) == 2 and np.ndim(claims[0]) == 2:
        table = frames.as_frame(claims[0])
        if list(table.columns) == [*range(table.shape[1])]:
            table = frames.align(table, frames.labels_of(policies))
        return table, frames.beside(claims[1], table, "The amounts in claims")[0]
    if isinstance(claims, pd.Series):
        return pd.DataFrame(index=claims.index), claims
    if np.ndim(claims) == 1:
        raise TypeError(
            "claims must say whose each amount is: give a table, a Series with X's index labels, "
            "or a pair (features, amounts)."
        )
    table = frames.as_frame(claims)
    if amount is None:
        known = {*policies.columns, *policies.index.names, *roles}
        others = [c for c in table.columns if c not in known]
        if len(others) != 1:
            raise ValueError(
                "Name the column of claims that holds the amounts, as FrequencySeverity(..., "
                f"amount=...). Its columns are {listing(list(table.columns))}."
            )
        amount = others[0]
    amounts = frames.column(table, amount, "the amount, looked for in claims")
    return table.drop(columns=amount), amounts


def _likely_key(table: pd.DataFrame, policies: pd.DataFrame, shared: list[Label]) -> Label | None:
    """A policy number that is the only shared column, or an index that is named as a column."""
    if len(shared) == 1 and _identifies(policies[shared[0]]):
        return shared[0]
    for indexed, other in ((policies, table), (table, policies)):
        if not shared and (name := indexed.index.name) in other.columns:
            return name
    return None


def _key_columns(key: Key) -> list[Label]:
    return [] if key is None else [key] if isinstance(key, Label | np.integer) else list(key)


def _labels(frame: pd.DataFrame, key: Key, role: str) -> pd.Index:
    """Each row's key. Any of its columns may be a level of the index."""
    parts = [
        frame.index.get_level_values(label)
        if label in frame.index.names and label not in frame.columns
        else pd.Index(frames.column(frame, label, role))
        for label in _key_columns(key)
    ]
    if len(parts) > 1:
        return pd.MultiIndex.from_arrays(parts)
    return parts[0] if parts else frame.index


def _owners(table: pd.DataFrame, policies: pd.DataFrame, key: Key) -> IntArray:
    """Each claim's policy, or -1 for one that is not in X."""
    labels = _labels(policies, key, "the key")
    what = "X's index" if key is None else f"The key {key!r}"
    if not labels.is_unique:
        frames.refuse_rows(
            labels.duplicated(),
            labels.to_series(index=policies.index),
            f"{what} links claims to policies, but repeats a label",
            "Give each row of X a key of its own, which may be a list of columns, or put the "
            "features into claims.",
        )
    return labels.get_indexer(_labels(table, key, "the key, looked for in claims"))


def _evident_owners(
    table: pd.DataFrame, policies: pd.DataFrame, shared: list[Label], counts: pd.Series
) -> IntArray | None:
    """For claims with their own features: by the index or a column, if that gives y's counts."""
    for key in (None, *shared):
        with suppress(ValueError):
            owner = _owners(table, policies, key)
            if (np.bincount(owner + 1, minlength=len(counts) + 1)[1:] == counts).all():
                return owner
    return None


def _identifies(values: pd.Series) -> bool:
    """Whether a column looks like a policy number, and not like a measurement."""
    return bool(values.is_unique and (values.dtype.kind != "f" or (values % 1 == 0).all()))


def _weight_of_unlinked(table: pd.DataFrame, weight: pd.Series) -> Any:
    if weight.nunique() == 1:
        return weight.iloc[0]
    if weight.name is None or weight.name not in table.columns:
        raise ValueError(
            "The policies have weights, but the claims do not say whose they are. Link the "
            "tables with key=, or give both a column that is named as weight=."
        )
    return table[weight.name].to_numpy()


def _counts(values: pd.Series) -> pd.Series:
    counts = _amounts(values, "The number of claims in y")
    frames.refuse_rows(
        (counts % 1 != 0).to_numpy(),
        counts,
        "The number of claims in y is not a whole number",
        "It comes first, before the total amount.",
    )
    return counts


def _amounts(values: pd.Series, name: str) -> pd.Series:
    numbers = frames.numbers(values, name)
    frames.refuse_rows(~np.isfinite(numbers), values, f"{name} is NaN or infinite")
    numbers = rounding.without_residues(numbers)
    frames.refuse_rows(numbers < 0, values, f"{name} is negative")
    return pd.Series(numbers, values.index)


def _names(y: Any) -> tuple[str, ...]:
    names = getattr(y, "columns", [getattr(y, "name", None)])
    return tuple(name for name in names if isinstance(name, str))
