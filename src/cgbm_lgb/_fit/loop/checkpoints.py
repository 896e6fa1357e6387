"""Saving a fit in progress, so that the same call goes on from there after it was killed."""

import hashlib
import io
import json
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from cgbm_lgb._fit.config import FitConfig, ParameterConfig
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.results import InitialValues
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils import files
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import warn

#: A checkpoint is skipped if writing it would take more than this share of the time.
_SHARE = 0.1


class Loop(Protocol):
    """Folds on their way through the cycle."""

    folds: Sequence[CyclicBooster]

    def state(self) -> tuple[Any, list[Array]]:
        """What it knows beyond the folds: JSON, and arrays."""

    def restore(self, known: Any, arrays: list[Array]) -> None:
        """Take that back, once the folds have been restored."""


def prefix_for(folder: files.PathLike, identity: Iterable[object]) -> Path:
    """How a fit's files begin: a digest of its data and settings, so that no other takes them."""
    Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
    return Path(folder).expanduser() / _digest(identity)


def clear(prefix: Path | None) -> None:
    for path in prefix.parent.glob(f"{prefix.name}-*.npz") if prefix else ():
        with _only_warning():
            files.remove(path)


@contextmanager
def _only_warning() -> Iterator[None]:
    """A checkpoint is there to save a fit, so a locked file or a full disk must not end it."""
    try:
        yield
    except OSError as error:
        warn(f"A checkpoint could not be written or removed, and the fit goes on: {error}")


def _digest(identity: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in identity:
        if isinstance(part, pd.DataFrame):
            part = pd.util.hash_pandas_object(part, index=False).to_numpy()
        elif isinstance(part, ParameterConfig):
            # A set of names has another order in each process.
            part = replace(part, given=frozenset()), sorted(part.given)
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:32]


class Checkpoint:
    """The file of one pass through the cycle. A fit may take several, to select and to refit."""

    def __init__(self, path: Path) -> None:
        self._path, self._not_before = path, 0.0

    @classmethod
    def of(cls, step: str, config: FitConfig, initial: InitialValues) -> "Checkpoint | None":
        if config.checkpoints is None:
            return None
        return cls(Path(f"{config.checkpoints}-{_digest([step, initial.family])}.npz"))

    def resume(self, loop: Loop) -> int:
        """Restore the loop if there is a file, and return how many of its rounds are done."""
        if not self._path.exists():
            return 0
        try:
            with self._path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                text, *arrays = (saved[f"arr_{number}"] for number in range(len(saved)))
            document, features = json.loads(text.tobytes()), loop.folds[0].schema.features
            for fold, learnt in zip(loop.folds, document["folds"], strict=True):
                for part in fold.objectives:
                    for name in part.scores:
                        part.set_scores(name, arrays.pop(0).reshape(len(part.rows)))
                grown = {
                    j: (grew, [*map(Tree.from_lists, own)]) for j, (grew, own) in learnt.items()
                }
                for tree in (tree for _, trees in grown.values() for tree in trees):
                    tree.check(features)
                fold.restart(document["round"], grown)
            loop.restore(document["loop"], arrays)
        except (EOFError, LookupError, OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"The checkpoint {self._path} is damaged. Delete it to repeat that part of the fit."
            ) from error
        return int(document["round"])

    def save(self, loop: Loop, k: int, last: bool) -> None:
        if last or time.monotonic() >= self._not_before:
            begun = time.monotonic()
            self._write(loop, k, [fold.grown() for fold in loop.folds])
            self._not_before = begun + (time.monotonic() - begun) / _SHARE

    def _write(self, loop: Loop, k: int, grown: Sequence[dict[str, Any]]) -> None:
        known, arrays = loop.state()
        learnt = [
            {j: (grew, [tree.to_lists() for tree in trees]) for j, (grew, trees) in own.items()}
            for own in grown
        ]
        text = json.dumps({"round": k, "folds": learnt, "loop": known}).encode()
        scores = [
            own for fold in loop.folds for part in fold.objectives for own in part.scores.values()
        ]
        buffer = io.BytesIO()
        np.savez(buffer, np.frombuffer(text, np.uint8), *scores, *arrays)
        with _only_warning():
            files.replace(self._path, buffer.getvalue())
