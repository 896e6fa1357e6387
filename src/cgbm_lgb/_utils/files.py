"""Replacing a file safely."""

import os
import shutil
import uuid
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
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
