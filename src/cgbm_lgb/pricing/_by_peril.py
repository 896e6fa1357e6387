"""Splitting the arguments of a model of several perils into those of each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.messages import count_rows, listing, suggestion
from cgbm_lgb.pricing._claims import counting
from cgbm_lgb.pricing._claims.linking import Linked, peril_positions
from cgbm_lgb.pricing._reading import Rows


def argument(given: Any, names: Sequence[Label], what: str) -> dict[Label, Any]:
    """One value for all perils, or a dict by peril, in which one that is not named gets None."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, given)
    for name in given:
        if name not in names:
            raise ValueError(f"{what} names {name!r}, which is no peril. {suggestion(name, names)}")
    return {name: given.get(name) for name in names}


def rows(given: Rows, names: Sequence[Label], peril: Label | None) -> dict[Label, Rows]:
    """X is a frame, and any claims are linked."""
    claims: Mapping[Label, Linked | None]
    if given.claims is None:
        ys, claims = responses(given.X, given.y, names), dict.fromkeys(names)
    else:
        ys = dict.fromkeys(names) if given.y is None else responses(given.X, given.y, names)
        claims = _claims(given.claims, names, peril)
    return {name: given._replace(y=ys[name], claims=claims[name]) for name in names}


def is_split(y: Any, names: Sequence[Label]) -> bool:
    return isinstance(y, Mapping) or np.shape(y)[1:] == (2 * len(names),)


def responses(frame: pd.DataFrame, y: Any, names: Sequence[Label]) -> dict[Label, Any]:
    """Each peril's two columns: the number of claims, and their total."""
    if y is None or not is_split(y, names):
        raise ValueError(
            "Give a table of claims as claims=, and no y. Or give each peril's number of claims "
            f"and their total as y: a dict such as {{{names[0]!r}: (count column, total column)}}, "
            f"or a table of {2 * len(names)} columns in the order of the perils."
        )
    if not isinstance(y, Mapping):
        labels = [*getattr(y, "columns", ())]
        table = pd.concat(frames.beside(y, frame, "y", 2 * len(names)), axis=1)
        if labels and all(isinstance(label, str) for label in labels):
            table.columns = labels
        return {name: table.iloc[:, 2 * k : 2 * k + 2] for k, name in enumerate(names)}
    result = argument(y, names, "y")
    for name, own in result.items():
        if own is None:
            raise ValueError(f"y has no number of claims and total for the peril {name!r}.")
        if isinstance(own, list | tuple) and len(own) == 2 and np.ndim(own[0]) == 0:
            columns = [frames.column(frame, label, f"y of {name!r}") for label in own]
            result[name] = pd.concat(columns, axis=1)
    return result


def response_labels(y: Any) -> list[Any]:
    """The columns of X that y names or repeats, and that so are no features."""
    if isinstance(y, Mapping):
        return [label for own in y.values() for label in response_labels(own)]
    if isinstance(y, list | tuple):
        return [label for label in y[:2] if isinstance(label, Label)]
    return [label for label in getattr(y, "columns", ()) if isinstance(label, str)]


def _claims(linked: Linked, names: Sequence[Label], peril: Label | None) -> dict[Label, Linked]:
    if peril is None:
        raise ValueError("Name the column of claims that holds the peril, as Perils(..., peril=).")
    position = peril_positions(linked.table, peril, names)
    if (unknown := linked.table[peril][position < 0]).size:
        frames.refuse_rows(unknown.isna().to_numpy(), unknown, "The peril of a claim is missing")
        strange = unknown.unique().tolist()
        raise ValueError(
            f"claims has perils without a model, in {count_rows(len(unknown))}: "
            f"{listing(strange)}. {suggestion(strange[0], names)} Give each a model, rename it to "
            "a peril that has one, or remove those rows."
        )
    return {name: replace(linked[position == k], of_one_peril=True) for k, name in enumerate(names)}


def lines(each: Mapping[Label, pd.Series], table: pd.DataFrame, peril: Label) -> pd.Series:
    """The lines of each peril's rows, back in the order of the whole table of claims."""
    order = np.argsort(peril_positions(table, peril, list(each)), kind="stable")
    return pd.concat(each.values()).iloc[np.argsort(order)]


def reconciliation(each: Mapping[Label, pd.DataFrame]) -> pd.DataFrame:
    """The perils' reconciliations, under that of their sum."""
    tables = {counting.TOTAL: sum(each.values()), **each}
    return pd.concat(tables, names=["peril"])
