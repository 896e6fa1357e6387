"""A model as a JSON document. ``docs/model-file.md`` describes the format.

A file is data only: nothing in it is imported, evaluated or handed to LightGBM as it stands.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Roles
from cgbm_lgb._data.schema import Feature, Kind, Schema
from cgbm_lgb._fit.loop.early_stopping import HISTORY
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils import files
from cgbm_lgb.distributions import FAMILIES, Family, get_family

_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


def describe(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of an estimator's arguments, as they will come back from a file."""
    if isinstance(cv := arguments["cv"], list | tuple):
        arguments = {**arguments, "cv": f"{len(cv)} given splits"}
    described = {name: _restored(_plain(value)) for name, value in arguments.items()}
    return described | {"distribution": arguments["distribution"]}


@contextmanager
def opened(path: files.PathLike) -> Iterator[Any]:
    """A file's document. Whatever goes wrong while it is being read becomes a ValueError."""
    body = files.read(path)
    try:
        yield json.loads(body)
    except _FamilyError as error:
        raise ValueError(f"{path} {error}") from None
    except _MALFORMED as error:
        raise ValueError(f"{path} does not hold a valid model: {error!r}") from error


def from_document(document: Any, own_family: Family | None) -> tuple[Model, dict[str, Any]]:
    """A model, and the arguments of the estimator that made it."""
    arguments = {name: _restored(value) for name, value in document["arguments"].items()}
    family = _family(document["family"], own_family)
    # The family as it was asked for, before the fit estimated any constant in it.
    asked = document["distribution"]
    arguments["distribution"] = asked if isinstance(asked, str) else _family(asked, own_family)
    return _model(document, family), arguments


class _FamilyError(Exception):
    """The file may be sound, but its family is not the one at hand."""


def _family_entry(family: Family) -> dict[str, Any]:
    constants = {k: v for k, v in vars(family).items() if v is None or np.isscalar(v)}
    return {
        "name": family.name,
        "built_in": FAMILIES.get(family.name) is type(family),
        "links": [[name, link.name] for name, link in family.links.items()],
        "constants": {name: _plain(value) for name, value in constants.items()},
    }


def _family(entry: Mapping[str, Any], own: Family | None) -> Family:
    """A built-in family is looked up in the registry. Any other can only come from the caller."""
    if entry["built_in"]:
        family = type(get_family(entry["name"]))(**entry["constants"])
        if own is not None and type(get_family(own)) is not type(family):
            raise _FamilyError(f"is a model of {family!r}, not of {own!r}.")
        return family
    if own is None:
        raise _FamilyError(
            f"is a model of the family {entry['name']!r}, which is not built in. "
            "Pass an instance of it: load(path, distribution=...)."
        )
    if (offered := _family_entry(get_family(own))) != entry:
        raise _FamilyError(f"is a model of the family {entry}, but distribution is {offered}.")
    return own


def to_document(model: Model, arguments: Mapping[str, Any]) -> dict[str, Any]:
    others = dict(arguments)
    asked = others.pop("distribution")
    return {
        "family": _family_entry(model.family),
        "distribution": asked if isinstance(asked, str) else _family_entry(asked),
        "arguments": {name: _plain(value) for name, value in others.items()},
        "schema": asdict(model.schema),
        "roles": asdict(model.roles),
        "parameters": {
            name: {
                "start": model.start[name],
                "intercept": model.intercepts[name],
                "earlier": [
                    [tree.to_lists() for tree in fit] for fit in model.earlier.get(name, ())
                ],
                "trees": [tree.to_lists() for tree in model.trees[name]],
            }
            for name in model.family.parameters
        },
        "history": model.history.to_dict("list"),
        "balance_ratio": model.balance_ratio,
        "n_rows": model.n_rows,
    }


def _model(document: Mapping[str, Any], family: Family) -> Model:
    columns = _typed(document["schema"]["columns"], Label)
    features = tuple(map(_feature, document["schema"]["features"]))
    schema = Schema(columns, features, bool(document["schema"].get("renamed")))
    named = document["roles"]
    arguments = named | {"offset": named["offsets"]}
    roles = Roles.from_arguments(family, columns, arguments, bool(named.get("averages")))
    roles = replace(roles, init_score=bool(named.get("init_score")))
    if not {*roles.labels, *schema.labels} <= set(columns):
        raise ValueError("a feature or a role is not among the columns")
    _check_distinct(schema.labels, "features")
    saved = {name: document["parameters"][name] for name in family.parameters}
    start = {name: float(saved[name]["start"]) for name in saved}
    intercepts = {name: float(saved[name]["intercept"]) for name in saved}
    # Only a model that LightGBM's objective trained can be without its second parameter.
    known = family.parameters[: 1 if "objective" in document["arguments"] else None]
    both = np.array([list(start.values()), list(intercepts.values())])
    if np.isinf(both).any() or np.isnan(both[:, : len(known)]).any():
        raise ValueError("an intercept is not finite")

    def checked(entries: Any) -> list[Tree]:
        trees = [Tree.from_lists(lists) for lists in entries]
        for tree in trees:
            tree.check(schema.features)
        return trees

    earlier = {name: [checked(fit) for fit in saved[name].get("earlier", [])] for name in saved}
    trees = {name: checked(saved[name]["trees"]) for name in saved}
    record = {name: _typed(document["history"][name], str | int | float) for name in HISTORY}
    history = pd.DataFrame({name: [*values] for name, values in record.items()}).astype(HISTORY)
    ratio, n_rows = float(document["balance_ratio"]), int(document["n_rows"])
    return Model(family, schema, roles, start, intercepts, earlier, trees, history, ratio, n_rows)


def _feature(entry: Mapping[str, Any]) -> Feature:
    if entry["kind"] not in get_args(Kind):
        raise ValueError(f"a feature is of the unknown kind {entry['kind']!r}")
    (label,), levels = _typed([entry["label"]], Label), _typed(entry["levels"], str)
    _check_distinct(levels, "levels")
    held = None if entry.get("held") is None else float(entry["held"])
    if entry["kind"] == "numeric":
        if levels:
            raise ValueError(f"the number {label!r} has levels")
    elif not (held is None or np.isnan(held) or held in range(len(levels))):
        raise ValueError(f"{label!r} is held at none of its levels")
    return Feature(label, entry["kind"], levels, bool(entry["had_missing"]), held)


def _typed(values: Any, kind: Any) -> tuple[Any, ...]:
    if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
        raise TypeError(f"a list of {kind} holds something else")
    return tuple(values)


def _check_distinct(names: Sequence[Label], what: str) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"two {what} have the same name")


def _plain(value: Any) -> Any:
    """An argument as JSON. An object such as a splitter leaves only its description."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping | pd.Series):
        # JSON's own objects would turn a column position into a string.
        return {"items": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if is_list_like(value) and hasattr(value, "__len__"):
        return [_plain(item) for item in value]
    return repr(value)


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _restored(item) for key, item in value["items"]}
    return [_restored(item) for item in value] if isinstance(value, list) else value
