"""Files: replacing one safely, and the sealed JSON in which a model is kept."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

FORMAT = 1
LARGEST = 2**30

PathLike = str | os.PathLike[str]

_MAGIC = b"cgbm-lgb model "
_VERSION = re.compile(rb"format=(\d{1,9}) ")
_SEAL = re.compile(rb"bytes=(\d{1,20}) sha256=([0-9a-f]{64})\n")


def replace(path: PathLike, content: bytes) -> None:
    """Replace a file in one step, so that a crash leaves either the old one or the new."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write(path: PathLike, document: Mapping[str, Any]) -> None:
    replace(path, sealed(json.dumps(document, separators=(",", ":")).encode()))


def sealed(body: bytes) -> bytes:
    """JSON under the line that gives its format, length and checksum."""
    if len(body) > LARGEST:
        raise ValueError(f"The model takes {len(body):,} bytes, and a file may hold {LARGEST:,}.")
    header = f"format={FORMAT} bytes={len(body)} sha256={hashlib.sha256(body).hexdigest()}\n"
    return _MAGIC + header.encode() + body


def is_ours(path: PathLike) -> bool:
    with Path(path).expanduser().open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read(path: PathLike) -> bytes:
    """The JSON in a model file whose length and checksum are right."""
    with Path(path).expanduser().open("rb") as file:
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
        # Reading first would reserve as much memory as the file claims.
        if (found := os.fstat(file.fileno()).st_size - len(header)) != size:
            raise ValueError(
                f"{path} is damaged: it is {'cut short' if found < size else 'too long'}."
            )
        body = file.read(size)
    if hashlib.sha256(body).hexdigest() != seal[2].decode():
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    return body
