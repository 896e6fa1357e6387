"""The allocator of a worker's process."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From glibc's malloc.h, with its default for the second.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _USUAL_MMAP_THRESHOLD = -1, -3, 2**17


@contextmanager
def reusing_chunks() -> Iterator[None]:
    """Let the temporary arrays of one chunk of rows be used again for the next.

    Dask has glibc hand back all freed memory at once. Each of those arrays would then be mapped
    afresh, which doubles the time of a fit.
    """
    given = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not given.isdecimal() or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**26)
    mallopt(_M_MMAP_THRESHOLD, 2**25)
    try:
        yield
    finally:
        mallopt(_M_TRIM_THRESHOLD, int(given))
        mallopt(_M_MMAP_THRESHOLD, _USUAL_MMAP_THRESHOLD)
