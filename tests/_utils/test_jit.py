"""Compiled code in a new process, which has no cache and nowhere to write one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import cgbm_lgb as cg

SCRIPT = """
import threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pandas as pd, cgbm_lgb as cg

model, (X, y) = cg.load("model"), pd.read_pickle("rows")
together = threading.Barrier(6)

def first_calls(number):
    together.wait()
    predicted = model.predict_dist(X)
    together.wait()
    time.sleep(number / 20)  # Some arrive while another is compiling.
    return predicted.mean(), predicted.logpdf(y)

with ThreadPoolExecutor(6) as pool:
    np.save("results", list(pool.map(first_calls, range(6))))
print(cg.__file__)
"""


def test_first_calls_from_several_threads_on_a_read_only_install(tmp_path, quick, X):
    y = np.random.default_rng(0).gamma(2, X["BonusMalus"])
    fitted = quick("gamma").fit(X, y)
    package = tmp_path / "cgbm_lgb"
    shutil.copytree(Path(cg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but nobody can make a folder where a file is.
    for folder in [own for own in package.glob("**") if own.is_dir()]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    fitted.save(tmp_path / "model")
    pd.to_pickle((X, y), tmp_path / "rows")

    child = subprocess.run(
        [sys.executable, "-W", "error", "-c", SCRIPT],
        cwd=tmp_path,
        env=os.environ | places | {"NUMBA_OPT": "0"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert child.returncode == 0, child.stderr
    assert Path(child.stdout.strip()).parent.samefile(package)
    assert not list(tmp_path.rglob("*.nbi"))
    expected = fitted.predict(X), fitted.predict_dist(X).logpdf(y)
    assert_allclose(np.load(tmp_path / "results.npy"), [expected] * 6, rtol=1e-12)
