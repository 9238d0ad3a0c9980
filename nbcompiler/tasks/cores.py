"""How many cores the process may use: those that it can run on, its container's quota, and threadpoolctl's limit."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

LIMIT = ctypes.c_int64(sys.maxsize)
"""The most threads that threadpoolctl allows. The launcher of kernels reads it at each launch."""


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, quota(Path("/")) or cores)


def configured_threads() -> int:
    """`OMP_NUM_THREADS` is how Dask, joblib and batch systems divide a machine. It may list a count for each level."""
    if own := os.environ.get("NUMBA_NUM_THREADS"):
        return max(int(own), 1)
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(usable_cores(), (outermost.isdecimal() and int(outermost)) or sys.maxsize)


@cache
def quota(root: Path) -> int | None:
    """The whole cores that Linux's control groups allow, if they set a limit. A group is bound by its parents too."""
    found = []
    for group in _control_groups(root):
        for files in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):  # for no limit, version 2 has "max", and version 1 has -1
                allowed, period = (int(word) for file in files for word in (group / file).read_text().split())
                found += [max(allowed // period, 1)] if allowed > 0 else []
    return min(found, default=None)


def _control_groups(root: Path) -> Iterator[Path]:
    with suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = PurePosixPath(path.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))


with suppress(ImportError):  # where threadpoolctl is not installed, nothing can call it
    from threadpoolctl import LibController, register

    class _Controller(LibController):  # type: ignore[misc]
        """threadpoolctl knows a pool by a shared library. Ours has none, so it goes by NumPy's, which is loaded."""

        user_api = internal_api = "nbcompiler"
        filename_prefixes = ("_multiarray_umath",)

        def get_num_threads(self) -> int:
            return min(configured_threads(), LIMIT.value)

        def set_num_threads(self, count: int) -> None:
            LIMIT.value = max(count, 1)

        def get_version(self) -> None:
            return None

    register(_Controller)
