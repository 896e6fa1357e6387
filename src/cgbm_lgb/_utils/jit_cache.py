"""numba's cache on disk, made safe against upgrades, crashes and full disks.

numba notices a change only in the file that defines a function, although the machine code also
holds the constants and functions that it takes from other files. And it raises whatever goes wrong
in reading or writing the cache. It has no public setting for either, so we extend its classes.
"""

# mypy: allow-untyped-calls

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core import caching, serialize


def enable(dispatcher: Any, function: Callable[..., Any], source_hash: str) -> None:
    """Keep what ``numba.njit`` or ``numba.vectorize`` compiles, until the source changes."""
    try:
        cache = _Cache(function, source_hash)
    except RuntimeError:
        # Neither the install nor the home folder can be written to.
        return
    if hasattr(dispatcher, "py_func"):
        dispatcher._cache = cache
    else:
        dispatcher._dispatcher.cache = cache


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any], source_hash: str) -> None:
        super().__init__(function)
        stamp = source_hash, self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        # On a full disk, the next process compiles again.
        with suppress(OSError):
            super().save_overload(sig, data)


class _CheckedFiles(caching.IndexDataCacheFile):
    """An index and the files of machine code that it lists. A damaged file counts as absent."""

    def load(self, key: Any) -> Any:
        try:
            checksum, code = super().load(key)
        except Exception:  # Unpickling a damaged file can raise any error.
            return None
        return pickle.loads(code) if checksum == self._checksum(key, code) else None

    def save(self, key: Any, data: Any) -> None:
        code = serialize.dumps(data)
        super().save(key, (self._checksum(key, code), code))

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:
            return {}

    def _checksum(self, key: Any, code: bytes) -> bytes:
        """numba writes the index first, so after a failed write it can list a file of old code."""
        return hashlib.sha256(f"{self._version}{self._source_stamp}{key}".encode() + code).digest()
