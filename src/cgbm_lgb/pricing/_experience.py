"""Policies with their claims, from totals or from a table of single claims, checked together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames, mistakes, rounding
from cgbm_lgb._utils.arrays import Array, IntArray, Mask
from cgbm_lgb._utils.messages import count_rows, warn
from cgbm_lgb.pricing._claims import counting
from cgbm_lgb.pricing._claims.linking import Linked

#: Columns of our own: how many claims a row of amounts adds up, and the weight of that row.
NUMBER, WEIGHT = "number of claims", "weight of the policy"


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
    reconciliation: pd.DataFrame
    #: How the tables' dates were read, if they have any.
    date_readings: Mapping[str, str] = field(default_factory=dict)
    #: For each row of a table of claims: its position in ``counting.LINES``.
    lines: pd.Series | None = None

    def average_claims(self) -> tuple[Array, Array]:
        """For each amount: the average of its claims, and their weighted number."""
        number = self.claims[NUMBER].to_numpy()
        return self.amounts.to_numpy() / number, number * self.claims[WEIGHT].to_numpy()

    def by_claim(self) -> pd.Series:
        """The line of the reconciliation that each row of the claims is in."""
        if self.lines is None:
            raise ValueError("by='claim' needs a table of claims, as claims=.")
        return pd.Series(np.take(counting.LINES, self.lines), self.lines.index, name="line")

    def by_policy(self) -> pd.DataFrame:
        """Each policy's number of claims and their total."""
        columns = {"claims": self.counts.to_numpy(), "amount": self.totals(self.amounts)}
        return pd.DataFrame(columns, self.policies.index).astype({"claims": "int64"})

    def totals(self, amounts: Any) -> Array:
        """Add up a value of each claim by policy."""
        if self.owner is None:
            raise ValueError(
                "The claims do not say whose they are, so they cannot be added up by policy. Give "
                "them X's index labels, or give y the totals as a second column."
            )
        return np.bincount(self.owner, amounts, len(self.policies)).astype(float)


def from_totals(policies: pd.DataFrame, y: Any, weight: pd.Series, keep_nil: bool) -> Experience:
    """``keep_nil`` says that the severity has a mass at 0, and so takes claims without a cost."""
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. Give the number of "
            "claims and their total as y, or a table of claims as claims=."
        )
    if np.shape(y)[1:] != (2,):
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
    nil = ((counts > 0) & (totals == 0)).to_numpy() & (not keep_nil)
    table = counting.of_totals(counts.to_numpy(), totals.to_numpy(), nil)
    counts = counts.mask(nil, 0.0)
    some = (counts > 0).to_numpy()
    claims = policies[some].assign(
        **{NUMBER: counts.to_numpy()[some], WEIGHT: weight.to_numpy()[some]}
    )
    owner = np.flatnonzero(some)
    return Experience(
        policies, counts, weight, claims, totals[some], False, _names(y), owner, table
    )


def warn_of_nil_totals(seen: Experience) -> None:
    """In a table of totals, a 0 may also stand for an amount that is not known."""
    if not seen.single and (rows := seen.reconciliation["rows"][counting.NIL]):
        warn(
            f"y has claims but a total of 0 in {count_rows(rows)}. Those are taken as nil claims, "
            "and are not counted. If their amounts are missing, the premium is too low."
        )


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
    return replace(from_totals(policies, np.zeros((len(counts), 2)), weight, True), counts=counts)


def given_counts(policies: pd.DataFrame, y: Any) -> pd.Series | None:
    """The numbers of claims in a y that comes beside a table of claims, if one does."""
    if y is None:
        return None
    counts = _counts(frames.beside(y, policies, "y", 2 if np.shape(y)[1:] == (2,) else 1)[0])
    mistakes.check_totals_row(policies.index, {"the number of claims": counts.to_numpy()})
    return counts


def from_claims(
    policies: pd.DataFrame,
    y: Any,
    weight: pd.Series,
    linked: Linked,
    keep_nil: bool,
    uncovered: Mask | None,
) -> Experience:
    """Count each row's claims. Any y must agree. ``uncovered`` rows have none."""
    counts, owner = given_counts(policies, y), linked.owner
    if owner is None:
        assert counts is not None
        table, own_weight = linked.table, _weight_of_unlinked(linked.table, weight)
        if len(table) != counts.sum():
            raise ValueError(
                f"y counts {counts.sum():,.0f} claims, but claims has {count_rows(len(table))}. "
                f"{_ONE_ROW_EACH} If claims holds those of other policies too, link it with key=."
            )
        amounts = _amounts(linked.amounts, "The amount of a claim")
        account = counting.of_totals(np.ones(len(table)), amounts.to_numpy(), [False] * len(table))
        line = np.full(len(table), counting.LINES.index(counting.COUNTED))
    else:
        first, owner, net, left_out, account, line = counting.count(
            linked, owner, keep_nil, uncovered
        )
        found, more = (np.bincount(own, minlength=len(policies)) for own in (owner, left_out))
        if counts is not None:
            frames.refuse_rows(
                ((counts != found) & (counts != found + more)).to_numpy(),
                counts,
                "y differs from the policy's number of rows in claims",
                f"{_ONE_ROW_EACH} Or leave y out, to have the claims counted.",
            )
        counts = pd.Series(found.astype(float), policies.index)
        table, own_weight = linked.table.iloc[first], weight.to_numpy()[owner]
        amounts = pd.Series(net, table.index)
        if not linked.has_features:
            joined = policies.iloc[owner].set_axis(table.index)
            # The policy's own key and period hold, and so does its column at an array's position.
            ours = [c for c in joined.columns if c in linked.reserved or not isinstance(c, str)]
            table = table.loc[:, ~table.columns.isin(ours)]
            table = pd.concat([table, joined.loc[:, ~joined.columns.isin(table.columns)]], axis=1)
    table = table.assign(**{NUMBER: 1.0, WEIGHT: own_weight})
    reserved, readings = (*_names(y), *linked.reserved), linked.date_readings
    lines = pd.Series(line, linked.table.index)
    return Experience(
        policies, counts, weight, table, amounts, True, reserved, owner, account, readings, lines
    )


_ONE_ROW_EACH = (
    "Give one row for each claim of these policies, and count only the claims that have a row."
)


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
