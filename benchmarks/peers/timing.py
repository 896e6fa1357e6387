"""Time and memory of a call."""

import ctypes
import re
import statistics
import time
from contextlib import suppress
from pathlib import Path

#: Writing 5 here makes Linux forget the process's peak memory.
PEAK = Path("/proc/self/clear_refs")


def timed(job):
    """The seconds of one call, and what it returned."""
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def seconds(*jobs, turns=7, calls=1):
    """The median time of one call of each job, after a turn that warms it up.

    Jobs take turns, so that a slow spell of the machine falls on all of them.
    """
    times = [[] for _ in jobs]
    for _ in range(1 + turns):
        for job, own in zip(jobs, times, strict=True):
            own.append(statistics.fmean(timed(job)[0] for _ in range(calls)))
    return [statistics.median(own[1:]) for own in times]


def measured(job):
    """Seconds, and peak resident megabytes: of the process, and above what it began with."""
    reset_peak()
    before = peak()
    took, _ = timed(job)
    return took, peak(), peak() - before


def reset_peak():
    with suppress(AttributeError):  # Else a job could hide in memory that glibc has kept.
        ctypes.CDLL(None).malloc_trim(0)
    PEAK.write_text("5")


def peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
