"""Files that another program has open, which Windows refuses to replace or delete."""

import time
from pathlib import Path

import pytest

from cgbm_lgb._utils import files


@pytest.fixture
def locked_file(tmp_path, monkeypatch):
    """Makes a file that is locked for so many seconds of a simulated clock."""

    def make(seconds):
        (path := tmp_path.resolve() / "model").write_bytes(b"old")
        waited = []

        def guarded(real):
            def method(*paths, **options):
                if path in paths and sum(waited) < seconds:
                    raise PermissionError("The file is in use.")
                return real(*paths, **options)

            return method

        monkeypatch.setattr(time, "sleep", waited.append)
        for name in ("replace", "unlink"):
            monkeypatch.setattr(Path, name, guarded(getattr(Path, name)))
        return path

    return make


def test_a_briefly_locked_file_is_replaced(locked_file):
    files.replace(path := locked_file(seconds=2), b"new")
    assert [own.read_bytes() for own in path.parent.iterdir()] == [b"new"]


def test_a_briefly_locked_file_is_removed(locked_file):
    files.remove(path := locked_file(seconds=2))
    assert not path.exists()
    files.remove(path)


def test_a_file_that_stays_locked_is_kept_and_reported(locked_file):
    path = locked_file(seconds=60)
    with pytest.raises(PermissionError, match="in use"):
        files.replace(path, b"new")
    with pytest.raises(PermissionError, match="in use"):
        files.remove(path)
    assert [own.read_bytes() for own in path.parent.iterdir()] == [b"old"]
