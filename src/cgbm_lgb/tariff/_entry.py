"""A tariff as the JSON of a model file, key by key, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb.tariff._axes import Axis, Bands, Groups
from cgbm_lgb.tariff._changes import Plan
from cgbm_lgb.tariff._plan import Change, RatingPlan
from cgbm_lgb.tariff._table import RatingTable

_ARRAYS = ("selected", "indicated", "lower", "upper", "exposure", "zones")


def to_entry(plan: RatingPlan) -> dict[str, Any]:
    fidelity = plan.fidelity_
    return {
        "parameter": plan.parameter,
        "base": plan.base,
        "exposure": plan.exposure,
        "offsets": plan.offsets,
        "columns": plan.columns,
        "renamed": plan.renamed,
        "as_of": plan.as_of,
        "tables": [_table_entry(table) for table in plan.rating_tables],
        "changes": [list(change) for change in plan.change_log],
        "fidelity": None if fidelity is None else {k: _plain(v) for k, v in fidelity.items()},
        "other_parameters": {name: to_entry(own) for name, own in plan.other_parameters.items()},
    }


def from_entry(kind: type[Plan], entry: Mapping[str, Any]) -> Plan:
    fidelity, others = entry["fidelity"], entry["other_parameters"]
    return kind(
        _typed(entry["base"], float | int),
        [_table(own) for own in _typed(entry["tables"], list)],
        exposure=_typed(entry["exposure"], Label | None),
        offsets=_each(entry["offsets"], Label),
        columns=_each(entry["columns"], Label),
        renamed=_typed(entry["renamed"], bool),
        parameter=_typed(entry["parameter"], str),
        as_of=_typed(entry["as_of"], str | None),
        fidelity_=None if fidelity is None else {k: _restored(v) for k, v in fidelity.items()},
        other_parameters={name: from_entry(kind, own) for name, own in others.items()},
        change_log=[
            Change(str(action), str(table), str(row), float(before), float(after), str(reason))
            for action, table, row, before, after, reason in entry["changes"]
        ],
    )


def _table_entry(table: RatingTable) -> dict[str, Any]:
    arrays = {name: getattr(table, name) for name in _ARRAYS}
    lists = {name: None if own is None else own.ravel().tolist() for name, own in arrays.items()}
    return {"axes": [_axis_entry(axis) for axis in table.axes], **lists}


def _table(entry: Mapping[str, Any]) -> RatingTable:
    _each(entry["selected"], float | int)
    _each(entry["zones"] or [], str)
    return RatingTable([_axis(own) for own in entry["axes"]], *(entry[name] for name in _ARRAYS))


def _axis_entry(axis: Axis) -> dict[str, Any]:
    shared = {"column": axis.column, "had_missing": bool(axis.had_missing)}
    if isinstance(axis, Bands):
        return shared | {"edges": axis.edges, "closed": axis.closed}
    return shared | {"members": axis.members, "names": axis.names}


def _axis(entry: Mapping[str, Any]) -> Axis:
    column, had_missing = _typed(entry["column"], Label), _typed(entry["had_missing"], bool)
    if "edges" in entry:
        return Bands(column, _each(entry["edges"], float | int), had_missing, entry["closed"])
    members = [_each(own, str) for own in entry["members"]]
    return Groups(column, members, _each(entry["names"], str), had_missing)


def _plain(value: Any) -> Any:
    """A number, a text or a frame from ``fidelity_`` as JSON."""
    if isinstance(value, pd.DataFrame):
        return {
            "index_names": list(value.index.names),
            "index": _plain(value.index.tolist()),
            "columns": _plain(value.columns.tolist()),
            "values": [_plain(column.tolist()) for _, column in value.items()],
        }
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_restored, value))
    if not isinstance(value, dict):
        return value
    several = len(names := value["index_names"]) > 1
    index = pd.Index(list(_restored(value["index"])), tupleize_cols=several).set_names(names)
    columns = {place: list(own) for place, own in enumerate(_restored(value["values"]))}
    return pd.DataFrame(columns, index).set_axis(list(_restored(value["columns"])), axis=1)


def _typed(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"a {type(value).__name__} stands in place of {kind}")
    return value


def _each(values: Any, kind: Any) -> list[Any]:
    return [_typed(value, kind) for value in _typed(values, list)]
