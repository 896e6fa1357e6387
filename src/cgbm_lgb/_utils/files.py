"""Replacing a file safely."""

import os
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path

PathLike = str | os.PathLike[str]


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
        _retry_while_locked(lambda: draft.replace(target))
    finally:
        remove(draft)


def remove(path: PathLike) -> None:
    """Delete a file, if it exists."""
    _retry_while_locked(lambda: Path(path).expanduser().unlink(missing_ok=True))


def _retry_while_locked(action: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file that a virus scanner or a backup has open."""
    for seconds in (0.01, 0.04, 0.15, 0.3, 0.5, 1, 1):
        try:
            action()
            return
        except PermissionError:
            time.sleep(seconds)
    action()
