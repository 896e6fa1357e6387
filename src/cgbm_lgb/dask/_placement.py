"""Each worker's share of the rows: the partitions that it holds, as one table."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils.messages import extra
from cgbm_lgb.dask import _partitions
from cgbm_lgb.dask._partitions import Table
from cgbm_lgb.dask._waiting import wait


class Share(NamedTuple):
    #: A restarted worker may keep its address, but gets a new id.
    worker_id: str
    #: Futures of the training table, and of any for validation.
    tables: list[Any]


def place(client: Any, train: Table, validation: Table) -> dict[str, Share]:
    """The share of each worker that has training rows."""
    tables = _run_on_each(
        client, _concatenate, _by_worker(client, _partitions.computed(client, train))
    )
    found = client.gather(_run_on_each(client, _row_count_and_id, tables))
    # If there are no rows at all, one worker runs the fit and raises the usual error.
    active = sorted(worker for worker, (n_rows, _) in found.items() if n_rows) or [*tables][:1]
    shares = {worker: Share(found[worker][1], [tables[worker]]) for worker in active}
    if validation:
        parts = _by_worker(client, _partitions.computed(client, validation), active)
        tables = _run_on_each(client, _concatenate, parts)
        (empty,) = _run_on_each(client, _without_rows, dict([tables.copy().popitem()])).values()
        for worker, share in shares.items():
            share.tables.append(tables.get(worker, empty))
    return shares


def _run_on_each(
    client: Any, function: Callable[..., Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Call a function on each worker with that worker's argument, and wait for the futures."""
    tasks = {w: client.submit(function, own, workers=[w], pure=False) for w, own in given.items()}
    wait(client, list(tasks.values()), tasks)
    return tasks


def _by_worker(
    client: Any, parts: Sequence[Any], among: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """The partitions that each worker holds. Those held outside ``among`` go to them in turn."""
    holders, turns = client.who_has(parts), cycle(among)
    shares = defaultdict(list)
    for part in parts:
        own = sorted(worker for worker in holders[part.key] if not among or worker in among)
        if not (own or among):
            raise RuntimeError("A partition was lost with its worker. Fit again.")
        shares[own[0] if own else next(turns)].append(part)
    return dict(shares)


def _row_count_and_id(table: Table) -> tuple[int, str]:
    return len(table["X"]), extra("distributed", "dask").get_worker().id


def _without_rows(table: Table) -> Table:
    return {name: values.iloc[:0].copy() for name, values in table.items()}


def _concatenate(parts: Sequence[Table]) -> Table:
    """A worker's partitions, one below the other."""
    X, *others = parts[0]
    for part in parts:
        for other in others:
            if len(part[other]) != len(part[X]):
                raise ValueError(
                    f"A partition of {X} has {len(part[X]):,} rows, and that of {other} "
                    f"{len(part[other]):,}. Take them from one Dask DataFrame."
                )
    # An empty partition may have lost its types.
    filled = [part for part in parts if len(part[X])] or parts[:1]
    frame = pd.concat(_with_same_categories([frames.as_frame(part[X]) for part in filled]))
    return {X: frame} | {other: pd.concat([part[other] for part in filled]) for other in others}


def _with_same_categories(parts: Sequence[pd.DataFrame]) -> Sequence[pd.DataFrame]:
    """pandas would turn categories that differ into plain text, or even into numbers."""
    common = {}
    for label in {label for part in parts for label in part.select_dtypes("category")}:
        columns = [frames.column(part, label, "in another partition") for part in parts]
        if len({column.dtype for column in columns}) > 1:
            declared = [column.astype("category").dtype for column in columns]
            if any(dtype.ordered for dtype in declared):
                raise ValueError(
                    f"The partitions differ in the ordered categories of {label!r}. "
                    "Give all partitions the same list."
                )
            levels = pd.unique(np.concatenate([own.categories.astype(object) for own in declared]))
            common[label] = pd.CategoricalDtype(levels)
    return [part.astype(common) for part in parts] if common else parts
