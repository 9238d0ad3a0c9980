import os
import subprocess
import sys

import pytest

from nbcompiler.runtime.jit import cache

PROGRAM = """
import sys, numpy as np, nbcompiler
f = nbcompiler.define("import numpy as np\\ndef f(x): return np.sin(x * 2).sum()", strict=True).f
x = np.linspace(0, 1, 100_000)
print(np.isclose(f(x), f.py_func(x)), "numba" in sys.modules)
"""


def run(folder):
    environment = os.environ | {"NBCOMPILER_CACHE_DIR": str(folder)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_new_process_needs_no_numba_unless_an_entry_is_damaged(tmp_path):
    assert run(tmp_path) == "True True"
    assert run(tmp_path) == "True False"
    entry = next(tmp_path.iterdir())
    entry.write_bytes(entry.read_bytes()[:100])
    assert run(tmp_path) == "True True"


def test_a_folder_that_cannot_be_made_costs_only_a_compilation(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NBCOMPILER_CACHE_DIR", str(tmp_path / "file" / "cache"))
    cache.write("key", b"code")
    assert cache.read("key") is None


def test_the_entries_used_longest_ago_go_first(tmp_path, monkeypatch):
    monkeypatch.setenv("NBCOMPILER_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    for age, key in enumerate("ab"):
        cache.write(key, bytes(1000))
        os.utime(cache._path(key), (age, age))
    assert cache.read("a") == bytes(1000)
    cache.write("c", bytes(1000))
    assert [cache.read(key) is not None for key in "abc"] == [True, False, True]


@pytest.mark.skipif(os.name == "nt", reason="a folder has no such mode on Windows")
def test_a_folder_that_others_can_write_to_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("NBCOMPILER_CACHE_DIR", str(tmp_path))
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    tmp_path.chmod(0o777)
    cache.write("other", b"code")
    assert cache.read("key") is None and len(list(tmp_path.iterdir())) == 1


def test_nothing_is_stored_once_the_source_on_disk_is_not_what_was_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("NBCOMPILER_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_stamps", lambda: [(0, 0), *cache.LOADED_STAMPS[1:]])
    monkeypatch.setattr(cache, "_source_is_unchanged", cache._source_is_unchanged.__wrapped__)
    cache.write("key", b"code")
    assert not list(tmp_path.iterdir())
