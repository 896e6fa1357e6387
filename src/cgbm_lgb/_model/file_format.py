"""The model file: its first line, and each kind of estimator in it.

``model_entry`` has the keys of one model, and ``docs/model-file.md`` describes both for users.
A file is data only: nothing in it is imported, evaluated or handed to LightGBM as it stands.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from cgbm_lgb._model.model import Model
from cgbm_lgb._model.model_entry import FamilyError, from_entry, migrated, to_entry
from cgbm_lgb._utils import files
from cgbm_lgb.distributions import Family

FORMAT = 3
LARGEST = 2**30

_MAGIC = b"cgbm-lgb model "
_VERSION = re.compile(rb"format=(\d{1,9}) ")
#: The only line end in a file follows the seal. git on Windows may have changed it.
_SEAL = re.compile(rb"bytes=(\d{1,20}) sha256=([0-9a-f]{64})\r?\n")
_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)

#: By kind of estimator: the keys of its models, where None is the document itself. And its
#: further keys, each with the function that reads it.
_KINDS: dict[str, tuple[Sequence[str | None], dict[str, Callable[[Any], Any]]]] = {
    "CGBMRegressor": ([None], {}),
    "TrainedRegressor": (
        [None],
        {
            "best_iteration": int,
            "best_score": lambda sets: {
                name: {metric: float(value) for metric, value in scores.items()}
                for name, scores in sets.items()
            },
        },
    ),
    "FrequencySeverity": (
        ["frequency", "severity"],
        {
            "arguments": lambda own: (
                {k: own[k] for k in ("balance", "cap", "amount", "key")}
                | {k: own.get(k) for k in ("peril", "date", "period", "claim_id")}
            ),
            **dict.fromkeys(["large_loss_load", "balance_factor", "balance_ratio"], float),
            "large_claims": lambda own: own,
            "claims": lambda own: own,
        },
    ),
    "DiscriminationFree": ([], {"average": lambda own: own}),
    "Perils": ([], {"names": list, "arguments": dict, "widest": int}),
    "Tariff": ([], {"tariff": lambda own: own}),
}


class ModelFile(NamedTuple):
    """An estimator's kind, with its models and further values in the order of ``_KINDS``."""

    kind: str
    models: Sequence[Model]
    values: Sequence[Any] = ()
    #: The estimators that it is made of, each with a whole document of its own.
    estimators: Sequence["ModelFile"] = ()

    @property
    def all_models(self) -> list[Model]:
        return [*self.models, *(model for own in self.estimators for model in own.all_models)]


def write(path: files.PathLike, content: ModelFile) -> None:
    files.replace(path, sealed(json.dumps(_document(content), separators=(",", ":")).encode()))


def _document(content: ModelFile) -> dict[str, Any]:
    parts, further = _KINDS[content.kind]
    document: dict[str, Any] = {} if content.kind == "CGBMRegressor" else {"kind": content.kind}
    for key, model in zip(parts, content.models, strict=True):
        document |= to_entry(model) if key is None else {key: to_entry(model)}
    document |= zip(further, content.values, strict=True)
    if content.estimators:
        document["estimators"] = [_document(own) for own in content.estimators]
    return document


@contextmanager
def opened(path: files.PathLike, own_families: Sequence[Family | None]) -> Iterator[ModelFile]:
    """A file's content. Whatever goes wrong while it is being used becomes a ValueError.

    A family that is not built in is taken from ``own_families``: one for all models, or one each.
    """
    version, body = _checked_body(path)
    try:
        yield _content(json.loads(body), version, cycle(own_families))
    except FamilyError as error:
        raise ValueError(f"{path} {error}") from None
    except _MALFORMED as error:
        raise ValueError(f"{path} does not hold a valid model: {error!r}") from error


def _content(document: Any, version: int, families: Iterator[Family | None]) -> ModelFile:
    if version == 1:
        document["large_claims"] = None
    document.setdefault("claims", None)
    parts, further = _KINDS[kind := document.get("kind", "CGBMRegressor")]
    models = [
        from_entry(migrated(document if key is None else document[key], version), next(families))
        for key in parts
    ]
    values = [read(document[key]) for key, read in further.items()]
    within = [_content(own, version, families) for own in document.get("estimators", [])]
    return ModelFile(kind, models, values, within)


def sealed(body: bytes) -> bytes:
    """JSON under the line that gives its format, length and checksum."""
    if len(body) > LARGEST:
        raise ValueError(f"The model takes {len(body):,} bytes, and a file may hold {LARGEST:,}.")
    header = f"format={FORMAT} bytes={len(body)} sha256={hashlib.sha256(body).hexdigest()}\n"
    return _MAGIC + header.encode() + body


def is_model_file(path: files.PathLike) -> bool:
    with Path(path).expanduser().open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _checked_body(path: files.PathLike) -> tuple[int, bytes]:
    """The format and the JSON of a model file whose length and checksum are right."""
    with Path(path).expanduser().open("rb") as file:
        header = file.readline(200)
        version = header.startswith(_MAGIC) and _VERSION.match(header, len(_MAGIC))
        if not version:
            raise ValueError(f"{path} is not a cgbm-lgb model file.")
        if not 1 <= int(version[1]) <= FORMAT:
            raise ValueError(
                f"{path} has format version {int(version[1])}, and this release reads "
                f"versions up to {FORMAT}. If a newer release wrote it, upgrade cgbm-lgb."
            )
        seal = _SEAL.fullmatch(header, version.end())
        if not seal:
            raise ValueError(f"{path} is damaged: its first line is cut short or altered.")
        if (size := int(seal[1])) > LARGEST:
            raise ValueError(f"{path} claims {size:,} bytes, and a model has at most {LARGEST:,}.")
        # Reading first would reserve as much memory as the file claims.
        if (found := os.fstat(file.fileno()).st_size - len(header)) != size:
            raise ValueError(
                f"{path} is damaged: it is {'cut short' if found < size else 'too long'}."
            )
        body = file.read(size)
    if hashlib.sha256(body).hexdigest() != seal[2].decode():
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    return int(version[1]), body
