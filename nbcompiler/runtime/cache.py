"""Machine code on disk, so that a restarted kernel neither compiles it again nor even imports Numba.

An entry is named by all that decides the code: its source, the versions, the runtime's own text and the processor.
Entries are written whole under another name and then renamed, so several processes may share the folder. Any trouble
with the disk costs only a compilation.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from functools import cache
from importlib import metadata
from pathlib import Path

from llvmlite import binding

MOST_BYTES = 256 * 2**20
SUFFIX = ".code"
DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("NBCOMPILER_CACHE_DIR"):
        return Path(chosen)
    from platformdirs import user_cache_path  # a machine that only runs the GPU's tests may lack it

    return user_cache_path("nbcompiler")


@cache
def _surroundings() -> bytes:
    package = Path(__file__).parent.parent
    files = [*sorted(package.glob("runtime/**/*.py")), package / "backends/cpu.py", package / "ops/builder.py"]
    facts = [metadata.version(name) for name in ("numba", "llvmlite", "numpy")]
    facts += [binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()]
    facts += [f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith("NUMBA_")]
    facts = [fact for fact in facts if not fact.startswith("NUMBA_NUM_THREADS")] + [str(object.__basicsize__)]
    return hashlib.sha256(b"".join([*(file.read_bytes() for file in files), "\n".join(facts).encode()])).digest()


def _path(key: str) -> Path:
    return folder() / (hashlib.sha256(_surroundings() + key.encode()).hexdigest() + SUFFIX)


def read(key: str) -> bytes | None:
    with contextlib.suppress(OSError):
        entry = (path := _path(key)).read_bytes()
        if hashlib.sha256(entry[DIGEST_BYTES:]).digest() == entry[:DIGEST_BYTES]:
            with contextlib.suppress(OSError):
                path.touch()
            return entry[DIGEST_BYTES:]
    return None


def write(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as private:
            (partial := Path(private, "entry")).write_bytes(hashlib.sha256(content).digest() + content)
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
