"""Machine code on disk, so that a restarted kernel neither compiles it again nor even imports Numba.

An entry is named by all that decides the code: its source, the versions, the compiler's own text and the processor.
An entry is run as it is, so a folder that another user can write to is neither read nor written.
Entries are written whole under another name and then renamed, so several processes may share the folder. Any trouble
with the disk costs only a compilation.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
import tempfile
from functools import cache
from importlib import metadata
from pathlib import Path

from llvmlite import binding

from nbcompiler.ops.values.classes import PACKAGE

MOST_BYTES = 256 * 2**20
SUFFIX = ".code"
DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("NBCOMPILER_CACHE_DIR"):
        return Path(chosen)
    from platformdirs import user_cache_path  # a machine that only runs the GPU's tests may lack it

    return user_cache_path("nbcompiler")


def _stamps() -> list[tuple[int, int]]:
    return [(status.st_mtime_ns, status.st_size) for status in map(os.stat, SOURCE_FILES)]


SOURCE_FILES = sorted(Path(PACKAGE).glob("**/*.py"))
LOADED_STAMPS = _stamps()
LOADED_SOURCE = hashlib.sha256(b"".join(file.read_bytes() for file in SOURCE_FILES)).digest()


@cache
def _surroundings() -> bytes:
    facts = [metadata.version(name) for name in ("numba", "llvmlite", "numpy")] + [sys.version]
    facts += [binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()]
    facts += [f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith("NUMBA_")]
    facts = [fact for fact in facts if not fact.startswith("NUMBA_NUM_THREADS")] + [str(object.__basicsize__)]
    return LOADED_SOURCE + "\n".join(facts).encode()


@cache
def _source_is_unchanged() -> bool:
    """The runtime is imported only when it is first needed, and may have been upgraded by then."""
    return _stamps() == LOADED_STAMPS


def _path(key: str) -> Path:
    return folder() / (hashlib.sha256(_surroundings() + key.encode()).hexdigest() + SUFFIX)


def _is_private(status: os.stat_result) -> bool:
    """Whether no other user can write to a file or a folder. Windows keeps a user's own folders private."""
    return os.name == "nt" or (status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def read(key: str) -> bytes | None:
    with contextlib.suppress(OSError), (path := _path(key)).open("rb") as file:
        entry = file.read() if _is_private(folder().stat()) and _is_private(os.fstat(file.fileno())) else b""
        if hashlib.sha256(entry[DIGEST_BYTES:]).digest() == entry[:DIGEST_BYTES]:
            with contextlib.suppress(OSError):
                path.touch()
            return entry[DIGEST_BYTES:]
    return None


def write(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder().stat()) and _source_is_unchanged():
            with tempfile.TemporaryDirectory(dir=folder()) as private:
                (partial := Path(private, "entry")).touch(mode=0o600)
                partial.write_bytes(hashlib.sha256(content).digest() + content)
                partial.replace(_path(key))
            _note_growth(folder(), len(content))


_unchecked_bytes: dict[Path, int] = {}


def _note_growth(place: Path, size: int) -> None:
    """On the first write, and now and then after it, drop the entries that were used longest ago."""
    _unchecked_bytes[place] = _unchecked_bytes.get(place, MOST_BYTES) + size
    if _unchecked_bytes[place] > MOST_BYTES // 64:
        _unchecked_bytes[place], total = 0, 0
        entries = [(path.stat(), path) for path in place.glob(f"*{SUFFIX}")]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > MOST_BYTES:
                path.unlink(missing_ok=True)
