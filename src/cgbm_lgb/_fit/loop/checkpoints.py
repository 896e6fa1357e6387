"""Saving a fit in progress, so that the same call goes on from there after it was killed."""

import hashlib
import io
import json
import time
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._model.trees import Tree
from cgbm_lgb._utils import files
from cgbm_lgb._utils.arrays import Array

#: A checkpoint is skipped if writing it would take more than this share of the time.
_SHARE = 0.1


class Loop(Protocol):
    """Runs on their way through the cycle."""

    runs: Sequence[CyclicBooster]

    def state(self) -> tuple[Any, list[Array]]:
        """What it knows beyond the runs: JSON, and arrays."""

    def restore(self, known: Any, arrays: list[Array]) -> None:
        """Take that back, once the runs have been restored."""


class Checkpoints:
    """One fit's files in a folder, one for each time it goes through the cycle.

    Their names hold a digest of the data and the settings, so no other fit takes them for its own.
    """

    def __init__(self, folder: files.PathLike, identity: Iterable[object]) -> None:
        digest = hashlib.sha256()
        for part in identity:
            if isinstance(part, pd.DataFrame):
                part = pd.util.hash_pandas_object(part, index=False).to_numpy()
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        self._folder, self._name = Path(folder).expanduser(), digest.hexdigest()[:32]
        self._folder.mkdir(parents=True, exist_ok=True)
        self._pass, self._not_before = 0, 0.0

    def resume(self, loop: Loop) -> int:
        """Begin the next pass through the cycle, and return how many of its rounds are done."""
        self._pass += 1
        if not self._path.exists():
            return 0
        try:
            with self._path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                text, *arrays = (saved[f"arr_{number}"] for number in range(len(saved)))
            document, features = json.loads(text.tobytes()), loop.runs[0].schema.features
            for run, learnt in zip(loop.runs, document["runs"], strict=True):
                for part in run.parts:
                    for name in part.scores:
                        part.move(name, arrays.pop(0).reshape(len(part.rows)))
                past = {
                    j: (grew, [*map(Tree.from_lists, own)]) for j, (grew, own) in learnt.items()
                }
                for tree in (tree for _, trees in past.values() for tree in trees):
                    tree.check(features)
                run.stage = {j: int(document["stage"][j]) for j in run.stage}
                run.restart(document["round"], past)
            loop.restore(document["loop"], arrays)
        except (EOFError, LookupError, OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"The checkpoint {self._path} is damaged. Delete it to repeat that part of the fit."
            ) from error
        return int(document["round"])

    def save(self, loop: Loop, k: int, last: bool) -> None:
        if last or time.monotonic() >= self._not_before:
            begun = time.monotonic()
            self._write(loop, k, [run.past() for run in loop.runs])
            self._not_before = begun + (time.monotonic() - begun) / _SHARE

    def clear(self) -> None:
        for path in self._folder.glob(f"{self._name}-*.npz"):
            path.unlink(missing_ok=True)

    def _write(self, loop: Loop, k: int, past: Sequence[dict[str, Any]]) -> None:
        known, arrays = loop.state()
        learnt = [
            {j: (grew, [tree.to_lists() for tree in trees]) for j, (grew, trees) in own.items()}
            for own in past
        ]
        text = json.dumps(
            {"round": k, "stage": loop.runs[0].stage, "runs": learnt, "loop": known}
        ).encode()
        scores = [own for run in loop.runs for part in run.parts for own in part.scores.values()]
        buffer = io.BytesIO()
        np.savez(buffer, np.frombuffer(text, np.uint8), *scores, *arrays)
        files.replace(self._path, buffer.getvalue())

    @property
    def _path(self) -> Path:
        return self._folder / f"{self._name}-{self._pass}.npz"
