"""From Dask's collections to one table on each worker, without moving rows between them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb import frames
from cgbm_lgb.messages import extra

#: The arguments X, y and sample_weight, for some rows.
Table = tuple[Any, ...]


def as_lazy_frame(values: Any) -> Any:
    """A Dask array as a frame or a series, whose columns are labelled by their positions."""
    if hasattr(values, "chunks"):
        whole_rows = values.rechunk({1: -1}) if values.ndim == 2 else values
        return extra("dask.dataframe", "dask").from_dask_array(whole_rows)
    return values


def partitions(client: Any, table: Mapping[str, Any], n_workers: int) -> list[Any]:
    """A future for each partition of X, with its part of y and the weights.

    A table in the client's memory is dealt out to the workers.
    """
    (name, X), *others = ((k, as_lazy_frame(v)) for k, v in table.items() if v is not None)
    if not frames.is_dask(X) and not any(frames.is_dask(values) for _, values in others):
        return _dealt_out(client, frames.as_frame(X), dict(others), n_workers)
    for other, values in others:
        if not (
            frames.is_dask(X) and frames.is_dask(values) and values.npartitions == X.npartitions
        ):
            raise ValueError(
                f"{name} and {other} must be Dask collections with the same partitions. Take both "
                "from one Dask DataFrame, after any repartition."
            )
    # In one expression, a partition is read once, and its parts stay together.
    parts = X.map_partitions(
        _bundle, *dict(others).values(), meta=(None, object), enforce_metadata=False
    )
    return client.compute(parts.to_delayed())


def _bundle(*parts: Any) -> Table:
    return parts


def _dealt_out(client: Any, frame: pd.DataFrame, others: Mapping[str, Any], n: int) -> list[Any]:
    columns = [
        pd.concat(frames.beside(own, frame, name, *np.shape(own)[1:]), axis=1).squeeze(axis=1)
        for name, own in others.items()
    ]
    return [
        client.scatter([tuple(own.iloc[k::n] for own in (frame, *columns))], [worker], hash=False)[
            0
        ]
        for k, worker in enumerate(sorted(client.nthreads())[:n])
    ]


def by_worker(client: Any, parts: Sequence[Any], among: Sequence[str] = ()) -> dict[str, list[Any]]:
    """The partitions that each worker holds. Any that none of ``among`` holds are dealt to them."""
    holders, turns = client.who_has(parts), cycle(among)
    shares = defaultdict(list)
    for part in parts:
        own = sorted(worker for worker in holders[part.key] if not among or worker in among)
        if not (own or among):
            raise RuntimeError("A partition was lost with its worker. Fit again.")
        shares[own[0] if own else next(turns)].append(part)
    return dict(shares)


def stacked(parts: Sequence[Table]) -> Table:
    """A worker's partitions, one below the other."""
    for X, *others in parts:
        for own in others:
            if len(own) != len(X):
                raise ValueError(
                    f"A partition of X has {len(X):,} rows, and that of y or the weights "
                    f"{len(own):,}. Take them from one Dask DataFrame."
                )
    # An empty partition may have lost its types.
    filled = [part for part in parts if len(part[0])] or parts[:1]
    X, *others = zip(*filled, strict=True)
    return pd.concat(_with_same_categories(X)), *map(pd.concat, others)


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
