"""From Dask collections to futures. Each holds a partition of X, with its y and weights."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils.messages import extra
from cgbm_lgb.dask._object_columns import restore_numbers
from cgbm_lgb.dask._waiting import wait

#: Some rows of X, y and sample_weight, or of those for validation, by the argument's name.
Table = dict[str, Any]


def as_lazy_frame(values: Any) -> Any:
    """A Dask array as a frame or a series, whose columns are labelled by their positions."""
    if _is_array(values):
        whole_rows = values.rechunk({1: -1}) if values.ndim == 2 else values
        return extra("dask.dataframe", "dask").from_dask_array(whole_rows)
    return values


def _is_array(values: Any) -> bool:
    return frames.is_dask(values) and hasattr(values, "chunks")


def computed(client: Any, table: Table) -> list[Any]:
    """The finished futures. A table in the client's memory is split among the workers."""
    if not any(map(frames.is_dask, table.values())):
        return _scatter(client, table)
    graph, keys = _graph(table)
    homes = _worker_restrictions(client, graph, keys)
    layered = extra("dask.highlevelgraph", "dask")
    layer = layered.MaterializedLayer(graph, annotations={"workers": homes.__getitem__})
    parts = client.get(layered.HighLevelGraph({"rows": layer}, {"rows": set()}), keys, sync=False)
    wait(client, parts, {worker for own in homes.values() for worker in own})
    return parts


def _scatter(client: Any, table: Table) -> list[Any]:
    (name, X), *others = table.items()
    whole = {name: (frame := frames.as_frame(X))}
    for other, values in others:
        columns = frames.beside(values, frame, other, *np.shape(values)[1:])
        whole[other] = pd.concat(columns, axis=1).squeeze(axis=1)
    addresses, parts = sorted(client.nthreads()), []
    for k, worker in enumerate(addresses):
        part = {name: values.iloc[k :: len(addresses)] for name, values in whole.items()}
        parts += client.scatter([part], [worker], hash=False)
    return parts


def _graph(table: Table) -> tuple[dict[Any, Any], list[Any]]:
    """The tasks that make the partitions, and the key of each partition."""
    (name, X), *others = ((k, restore_numbers(as_lazy_frame(v))) for k, v in table.items())
    for other, values in others:
        lazy = frames.is_dask(X) and frames.is_dask(values)
        alike = _is_array(table[name]) == _is_array(table[other])
        if not (lazy and alike and values.npartitions == X.npartitions):
            raise ValueError(
                f"{name} and {other} must be Dask collections with the same partitions, either "
                "both arrays or neither. Take both from one Dask DataFrame, after any repartition."
            )
    parts = X.map_partitions(
        _bundle,
        *dict(others).values(),
        names=(*table,),
        meta=(None, object),
        enforce_metadata=False,
    )
    # Dask's optimiser would give y a read or a shuffle of its own, with other partitions or
    # another order of rows than X. So tasks are only fused, which keeps a partition in one place.
    fuse = extra("dask.dataframe.dask_expr._expr", "dask").optimize_blockwise_fusion
    fused = fuse(parts.expr.lower_completely())
    return dict(fused.__dask_graph__()), fused.__dask_keys__()


def _bundle(*parts: Any, names: Sequence[str]) -> Table:
    return dict(zip(names, parts, strict=True))


def _worker_restrictions(
    client: Any, graph: dict[Any, Any], keys: Sequence[Any]
) -> dict[Any, list[str]]:
    """Pin each task to the worker with its persisted rows, or an idle worker would steal it."""
    wait(client, extra("distributed", "dask").futures_of(graph), ())
    held = {key: own for key, own in client.who_has().items() if own}
    sizes = client.nbytes(summary=False)
    needs, needed_by = extra("dask.core", "dask").get_deps(graph | dict.fromkeys(held))
    homes: dict[Any, list[str]] = defaultdict(list)
    for key in keys:
        # The tasks that serve this partition alone.
        own, todo = {key}, [key]
        while todo:
            found = {task for task in needs[todo.pop()] if needed_by[task] <= own} - own
            own |= found
            todo += found
        if rows := own & held.keys():
            largest = max(rows, key=lambda task: sizes.get(task, 0))
            homes |= {task: [min(held[largest])] for task in own - rows}
    return homes
