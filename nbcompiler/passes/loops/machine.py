"""What schedules are fitted to. No result depends on it: a block size that decides the order of a sum is fixed."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nbcompiler.tasks.threads import thread_count


class Machine(NamedTuple):
    """Sizes are in bytes. The defaults are modest, for a system that does not list its caches."""

    vector: int = 16
    l1: int = 32 << 10
    l2: int = 512 << 10
    l3: int = 8 << 20
    threads: int = 1
    least_work: int = 1 << 12
    """For each thread in each time step, in the units of `analysis.costs`."""


def machine() -> Machine:
    return detected()._replace(threads=thread_count())


@cache
def detected() -> Machine:
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    sizes = {"vector": 64 if features.get("AVX512F") else 32 if features.get("AVX2") else 16}
    for listed in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        level, kind = (listed.with_name(name).read_text().strip() for name in ("level", "type"))
        if kind != "Instruction" and f"l{level}" in Machine._fields:
            sizes[f"l{level}"] = int(listed.read_text().strip().removesuffix("K")) << 10
    return Machine(**sizes)
