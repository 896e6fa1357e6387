import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.fuzzing
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_damaged_files_neither_crash_nor_hang(tmp_path, thorough):
    count = 10_000 if thorough else 300
    # Code with bounds checks must stay out of the usual cache. Unoptimised, it compiles sooner.
    numba = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    child = subprocess.run(
        [sys.executable, Path(__file__).with_name("fuzzing.py"), tmp_path, str(count)],
        env=os.environ | numba | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=200 + count / 4,
    )
    last = child.stdout.rstrip().rpartition("\n")[2]
    assert child.returncode == 0, f"{last}, kept in {tmp_path}:\n{child.stderr}"
    print(last)
    outcomes = json.loads(last)
    assert sum(outcomes.values()) > count * 1.25
    # The damage must be both severe enough to refuse, and mild enough to reach the scorer.
    assert min(outcomes["load refused"], outcomes["load predicted"]) > count / 10
    assert min(outcomes["started_from refused"], outcomes["started_from predicted"]) > count / 40
    # Those that are huge but valid test nothing unless they are used.
    assert outcomes["large predicted"] == 4
