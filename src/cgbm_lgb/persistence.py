"""The model file. ``docs/model-file.md`` describes the format.

A file is data only: nothing in it is imported, evaluated or handed to LightGBM as it stands.
"""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from cgbm_lgb.distributions import FAMILIES, Family, get_family
from cgbm_lgb.frames import Label
from cgbm_lgb.model import Model
from cgbm_lgb.observations import Roles
from cgbm_lgb.schema import Feature, Kind, Schema
from cgbm_lgb.stopping import HISTORY
from cgbm_lgb.trees import Tree

FORMAT = 1
LARGEST = 2**30

_MAGIC = b"cgbm-lgb model "
_VERSION = re.compile(rb"format=(\d{1,9}) ")
_SEAL = re.compile(rb"bytes=(\d{1,20}) sha256=([0-9a-f]{64})\n")


def describe(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of an estimator's arguments, as they will come back from a file."""
    if isinstance(cv := arguments["cv"], list | tuple):
        arguments = {**arguments, "cv": f"{len(cv)} given splits"}
    described = {name: _restored(_plain(value)) for name, value in arguments.items()}
    return described | {"distribution": arguments["distribution"]}


def write(path: str | os.PathLike[str], model: Model, arguments: Mapping[str, Any]) -> None:
    """Replace the file in one step, so that a crash leaves either the old one or the new."""
    body = json.dumps(_document(model, arguments), separators=(",", ":")).encode()
    if len(body) > LARGEST:
        raise ValueError(f"The model takes {len(body):,} bytes, and a file may hold {LARGEST:,}.")
    header = f"format={FORMAT} bytes={len(body)} sha256={hashlib.sha256(body).hexdigest()}\n"
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(_MAGIC + header.encode() + body)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], own_family: Family | None) -> tuple[Model, dict[str, Any]]:
    """The model in a file, and the arguments of the estimator that made it."""
    body = _verified_body(Path(path).expanduser())
    try:
        document = json.loads(body)
        arguments = {name: _restored(value) for name, value in document["arguments"].items()}
        family = _family(document["family"], own_family)
        # The family as it was asked for, before the fit estimated any constant in it.
        asked = document["distribution"]
        arguments["distribution"] = asked if isinstance(asked, str) else _family(asked, own_family)
        return _model(document, family), arguments
    except _FamilyError as error:
        raise ValueError(f"{path} {error}") from None
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as e:
        raise ValueError(f"{path} does not hold a valid model: {e!r}") from e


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


def _verified_body(path: Path) -> bytes:
    with path.open("rb") as file:
        header = file.readline(200)
        version = header.startswith(_MAGIC) and _VERSION.match(header, len(_MAGIC))
        if not version:
            raise ValueError(f"{path} is not a cgbm-lgb model file.")
        if int(version[1]) != FORMAT:
            raise ValueError(
                f"{path} has format version {int(version[1])}, and this release reads version "
                f"{FORMAT}. If a newer release wrote it, upgrade cgbm-lgb."
            )
        seal = _SEAL.fullmatch(header, version.end())
        if not seal:
            raise ValueError(f"{path} is damaged: its first line is cut short or altered.")
        if (size := int(seal[1])) > LARGEST:
            raise ValueError(f"{path} claims {size:,} bytes, and a model has at most {LARGEST:,}.")
        body = file.read(size + 1)
    if len(body) != size:
        raise ValueError(
            f"{path} is damaged: it is {'cut short' if len(body) < size else 'too long'}."
        )
    if hashlib.sha256(body).hexdigest() != seal[2].decode():
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    return body


def _document(model: Model, arguments: Mapping[str, Any]) -> dict[str, Any]:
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
    schema = Schema(columns, tuple(map(_feature, document["schema"]["features"])))
    named = document["roles"]
    roles = Roles.from_arguments(family, columns, named | {"offset": named["offsets"]})
    if not {*roles.labels, *(feature.label for feature in schema.features)} <= set(columns):
        raise ValueError("a feature or a role is not among the columns")
    saved = {name: document["parameters"][name] for name in family.parameters}
    start = {name: float(saved[name]["start"]) for name in saved}
    intercepts = {name: float(saved[name]["intercept"]) for name in saved}
    if not np.isfinite([*start.values(), *intercepts.values()]).all():
        raise ValueError("an intercept is not finite")
    trees = {name: [Tree.from_lists(lists) for lists in saved[name]["trees"]] for name in saved}
    for name in saved:
        for tree in trees[name]:
            tree.check(schema.features)
    history = pd.DataFrame({name: document["history"][name] for name in HISTORY}).astype(HISTORY)
    ratio, n_rows = float(document["balance_ratio"]), int(document["n_rows"])
    return Model(family, schema, roles, start, intercepts, trees, history, ratio, n_rows)


def _feature(entry: Mapping[str, Any]) -> Feature:
    if entry["kind"] not in get_args(Kind):
        raise ValueError(f"a feature is of the unknown kind {entry['kind']!r}")
    levels = _typed(entry["levels"], str)
    return Feature(entry["label"], entry["kind"], levels, bool(entry["had_missing"]))


def _typed(values: Any, kind: Any) -> tuple[Any, ...]:
    if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
        raise TypeError("a list of names holds something else")
    return tuple(values)


def _plain(value: Any) -> Any:
    """An argument as JSON. An object such as a splitter leaves only its description."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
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
