"""numba's cache after an upgrade, a crash or a full disk, in a small package that uses it."""

import errno
import importlib
import os
import runpy
import shutil
import sys

import numba
import numpy as np
import pytest

from cgbm_lgb._utils import jit

FORMULA = """
import runpy
from pathlib import Path

FACTOR = runpy.run_path(str(Path(__file__).with_name("constants.py")))["FACTOR"]

def scale(x):
    return FACTOR * x
"""


@pytest.fixture(params=[False, True], ids=["njit", "vectorize"])
def run(request, tmp_path, monkeypatch):
    """Loads and compiles the formula afresh, as a new process does, and calls it."""
    (tmp_path / "_utils").mkdir()
    copy = shutil.copy(jit.__file__, tmp_path / "_utils")
    (tmp_path / "formula.py").write_text(FORMULA)
    (tmp_path / "constants.py").write_text("FACTOR = 2.0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def run():
        compiled = runpy.run_path(copy)["_compiled"]
        formula = importlib.reload(importlib.import_module("formula"))
        with numba.core.event.install_recorder("numba:run_pass") as compiler:
            result = compiled(formula.scale, request.param)(np.float64(10))
        return result, "compiled" if compiler.buffer else "loaded"

    yield run
    del sys.modules["formula"]


def test_a_change_in_another_file_gives_the_new_code(run, tmp_path):
    assert [run(), run()] == [(20, "compiled"), (20, "loaded")]
    (tmp_path / "constants.py").write_text("FACTOR = 3.0")
    assert [run(), run()] == [(30, "compiled"), (30, "loaded")]


DAMAGE = {
    "empty index": ("*.nbi", lambda content: b""),
    "empty code": ("*.nbc", lambda content: b""),
    "zeros in the code": ("*.nbc", lambda content: content[:500] + bytes(500) + content[1000:]),
}


@pytest.mark.parametrize(("pattern", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_cache_is_written_anew(run, tmp_path, pattern, damage):
    run()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(20, "compiled"), (20, "loaded")]


def test_a_disk_that_fills_after_the_index_leaves_no_old_code_in_use(run, tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if str(target).endswith(".nbc"):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(source, target)

    run()
    (tmp_path / "constants.py").write_text("FACTOR = 3.0")
    monkeypatch.setattr(os, "replace", replace)
    assert [run(), run()] == [(30, "compiled"), (30, "compiled")]
