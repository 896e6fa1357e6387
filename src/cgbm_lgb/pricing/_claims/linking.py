"""Reading a table of claims, and finding the row of X that each of its rows belongs to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, levels, mistakes
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import IntArray, Mask
from cgbm_lgb._utils.messages import listing
from cgbm_lgb.pricing._claims import keys, periods
from cgbm_lgb.pricing._claims.keys import Key


class Layout(NamedTuple):
    """The arguments that say what the columns of the two tables are."""

    amount: Label | None
    key: Key
    date: Label | None
    period: Key
    claim_id: Key

    @classmethod
    def of(cls, estimator: Any) -> Layout:
        return cls(*(getattr(estimator, name) for name in cls._fields))

    def check(self) -> None:
        for name, given in self._asdict().items():
            several = name not in ("amount", "date")
            own = given if several and isinstance(given, list | tuple) and given else [given]
            if given is not None and not all(isinstance(c, Label | np.integer) for c in own):
                lists = ", or be a list of columns" if several else ""
                raise TypeError(f"{name} must name a column{lists}, not {given!r}.")
        if (self.date is None) != (self.period is None) or len(keys.labels(self.period)) > 2:
            raise ValueError(
                "To place claims in periods, give both date=, a column of claims, and period=, "
                "which is X's column of years or the pair of its start and end dates."
            )

    @property
    def labels(self) -> list[Label]:
        return [label for given in self for label in keys.labels(given)]


@dataclass(frozen=True)
class Linked:
    """The rows of a table of claims, each with its place in X."""

    table: pd.DataFrame
    amounts: pd.Series
    #: A position in X, or a reason from ``periods``. None if the claims do not say whose they are.
    owner: IntArray | None
    #: The rows of one claim share a number. None if every row stands alone.
    claim: IntArray | None
    #: Whether the table brings the features along, or else takes them from X.
    has_features: bool
    #: The columns that are no features.
    reserved: tuple[Label, ...]
    date_readings: Mapping[str, str] = field(default_factory=dict)
    #: Whether these are the rows of one peril among several, whose cover may be optional.
    of_one_peril: bool = False

    def __getitem__(self, rows: Mask) -> Linked:
        return replace(
            self,
            table=self.table[rows],
            amounts=self.amounts[rows],
            owner=None if self.owner is None else self.owner[rows],
            claim=None if self.claim is None else self.claim[rows],
        )

    def split(self, n_rows: int) -> tuple[Linked, Linked]:
        """After linking to X and the validation rows together: as each of those sees the claims."""
        if (owner := self.owner) is None:
            raise ValueError("Give the claims of X_val as claims_val, or link the tables by key=.")
        first = np.where(owner >= n_rows, periods.VALIDATION, owner)
        second = np.where(owner >= n_rows, owner - n_rows, periods.NO_POLICY)
        return replace(self, owner=first), replace(self, owner=second)


def link(
    tables: Sequence[pd.DataFrame],
    claims: Any,
    layout: Layout,
    roles: list[Label],
    counts: pd.Series | None = None,
    peril: Label | None = None,
) -> Linked:
    """Link claims to the rows of some tables of policies, taken one after the other.

    ``roles`` are the severity's own columns, which the claims may bring along. ``counts`` are the
    first table's numbers of claims, if the user gave them.
    """
    policies, described = tables[0], [*layout.labels, *keys.labels(peril)]
    table, amounts = _split(claims, policies, layout.amount, [*roles, *described])
    with frames.located("claims"):
        given = np.nan_to_num(frames.numbers(amounts, "The amount of a claim"))
        mistakes.check_totals_row(table.index, {"the amount": np.abs(given)})
    if peril is not None and peril in table.index.names and peril not in table.columns:
        table = table.assign(**{str(peril): table.index.get_level_values(peril)})
    shared = [c for c in table.columns if c in policies.columns and c not in [*roles, *described]]
    key = _likely_key(table, policies, shared, layout) if layout.key is None else layout.key
    # An array's column 2 has nothing to do with another array's.
    named = [label for label in described if isinstance(label, str)]
    reserved = (*named, *keys.labels(layout.period), *keys.labels(key))
    has_features = key is None and bool(shared)
    unsure = key is None and not _index_is_meant(table, policies, [*roles, *described])
    if (has_features or unsure) and (
        counts is None or layout.date is not None or layout.claim_id is not None
    ):
        raise ValueError(
            "Name the column, or list of columns, that links a claim to its policy as key=. "
            + (f"The tables share {listing(shared)}." if shared else "Both tables must have it.")
        )
    if has_features and counts is not None:
        owner = _evident_owners(table, policies, shared, counts)
        return Linked(table, amounts, owner if len(tables) == 1 else None, None, True, reserved)
    owner, policy, readings = _owners(table, tables, layout._replace(key=key))
    claim = None
    if layout.claim_id is not None:
        claim = _claim_numbers(table, layout.claim_id, policy, owner, peril)
    # A price is made from X, so its Region holds, and not that in which the loss happened.
    return Linked(table.drop(columns=shared), amounts, owner, claim, False, reserved, readings)


def peril_positions(table: pd.DataFrame, column: Label, names: Sequence[Any]) -> IntArray:
    """Each row's place among some perils, or -1."""
    (values,) = keys.of_claims(table, column, "the peril")
    positions, texts = levels.factorize(values)
    exact = {levels.level_text(name): k for k, name in enumerate(names)}
    alike = levels.by_loose_spelling(exact)

    def place(text: str) -> int:
        near = alike.get(levels.loose(text), [])
        return exact.get(near[0] if len(near) == 1 else text, -1)

    return np.array([*map(place, texts), -1])[positions]


def of_peril(linked: Linked, column: Label, name: Any) -> Linked:
    """One peril's rows. A table without that column is taken to have no other peril."""
    linked = replace(linked, of_one_peril=True)
    if column in linked.table.columns:
        return linked[peril_positions(linked.table, column, [name]) == 0]
    for label in linked.table.columns if isinstance(name, str) else ():
        with suppress(TypeError):  # Lists, for example, which name no peril.
            if set(peril_positions(linked.table, label, [name])) == {0, -1}:
                raise ValueError(
                    f"claims has no column {column!r} (the peril), but {label!r} holds {name!r} "
                    f"among others. Rename it, or give only the claims of {name!r}."
                )
    return linked


def _split(
    claims: Any, policies: pd.DataFrame, amount: Label | None, described: list[Label]
) -> tuple[pd.DataFrame, pd.Series]:
    """The table of claims without its amounts, and those."""
    if isinstance(claims, Mapping):
        claims = pd.DataFrame(claims)
    if isinstance(claims, tuple | list) and len(claims) == 2 and len(np.shape(claims[0])) == 2:
        table = frames.as_frame(claims[0])
        if list(table.columns) == [*range(table.shape[1])]:
            table = frames.align(table, frames.labels_of(policies))
        return table, frames.beside(claims[1], table, "The amounts in claims")[0]
    if isinstance(claims, pd.Series):
        return pd.DataFrame(index=claims.index), claims
    if len(np.shape(claims)) == 1:
        raise TypeError(
            "claims must say whose each amount is: give a table, a Series with X's index labels, "
            "or a pair (features, amounts)."
        )
    table = frames.as_frame(claims)
    if amount is None:
        known = {*policies.columns, *policies.index.names, *described}
        others = [c for c in table.columns if c not in known]
        if len(others) != 1:
            raise ValueError(
                "Name the column of claims that holds the amounts, as the model's amount=. Its "
                f"columns are {listing(list(table.columns))}."
            )
        amount = others[0]
    (amounts,) = keys.of_claims(table, amount, "the amount")
    return table.loc[:, table.columns != amount], amounts


def _likely_key(
    table: pd.DataFrame, policies: pd.DataFrame, shared: list[Label], layout: Layout
) -> Label | None:
    """A policy number that is the only shared column, or an index that is named as a column."""
    if len(shared) == 1 and (layout.date is not None or _identifies(policies[shared[0]])):
        return shared[0]
    for indexed, other in ((policies, table), (table, policies)):
        if not shared and (name := indexed.index.name) in other.columns:
            return name
    return None


def _index_is_meant(table: pd.DataFrame, policies: pd.DataFrame, known: list[Label]) -> bool:
    """Whether the index of the claims holds X's labels, and not just the numbers of their rows."""
    index = table.index
    if any(name is not None for name in index.names) or not len(index):
        return True
    numbered = index.equals(pd.RangeIndex(len(index))) and len(index) != len(policies)
    return bool(table.columns.isin(known).all()) and not numbered


def _identifies(values: pd.Series) -> bool:
    """Whether a column looks like a policy number, and not like a measurement."""
    return bool(values.is_unique and (values.dtype.kind != "f" or (values % 1 == 0).all()))


def _owners(
    table: pd.DataFrame, tables: Sequence[pd.DataFrame], layout: Layout
) -> tuple[IntArray, IntArray, dict[str, str]]:
    """Each row's place in X, a number for its policy, and how any dates were read."""

    def stacked(labels: Key, role: str) -> list[pd.Series]:
        each = [keys.columns(own, labels, role) for own in tables]
        return [pd.concat(parts) for parts in zip(*each, strict=True)]

    key = stacked(layout.key, "the key")
    own, claimed = keys.match(key, keys.of_claims(table, layout.key, "the key"))
    if layout.date is None:
        what = "X's index" if layout.key is None else f"The key {layout.key!r}"
        what += ", over X and X_val together," if len(tables) > 1 else ""
        return periods.by_key(own, claimed, key[0], what), claimed, {}
    (date,) = keys.of_claims(table, layout.date, "the date")
    when = periods.read(stacked(layout.period, "the period"), date)
    return periods.by_date(own, claimed, when, date), claimed, when.readings


def _evident_owners(
    table: pd.DataFrame, policies: pd.DataFrame, shared: list[Label], counts: pd.Series
) -> IntArray | None:
    """For claims with their own features: by the index or a column, if that gives y's counts."""
    for key in (None, *shared):
        with suppress(ValueError):
            owner = _owners(table, [policies], Layout(None, key, None, None, None))[0]
            if (np.bincount(owner + 1, minlength=len(counts) + 1)[1:] == counts).all():
                return owner
    return None


def _claim_numbers(
    table: pd.DataFrame, claim_id: Key, policy: IntArray, owner: IntArray, peril: Label | None
) -> IntArray:
    """Rows are one claim if they share their policy, their number and their peril."""
    ids = keys.of_claims(table, claim_id, "the claim's number")
    codes = [keys.numbered(own) for own in ids]
    # A row without a number stands alone.
    alone = np.where(np.min(codes, axis=0) < 0, np.arange(len(table)), -1)
    parts = [policy, alone, *codes]
    if peril in table.columns:
        positions, texts = levels.factorize(table[peril])
        parts.append(pd.factorize(np.array([*map(levels.loose, texts), ""]))[0][positions])
    claim = pd.DataFrame(dict(enumerate(parts))).groupby([*range(len(parts))]).ngroup().to_numpy()
    first = np.unique(claim, return_index=True)[1]
    apart = (owner != owner[first][claim]) & (np.maximum(owner, owner[first][claim]) >= 0)
    frames.refuse_rows(
        apart,
        ids[0],
        "The dates of one claim do not lie in one period of its policy",
        "date= must be the date of the loss, and not that of a payment. If the numbers start "
        "again each year, give claim_id= a list of columns.",
    )
    return claim
