"""A kernel's source to PTX, through numba-cuda. This needs no GPU."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from importlib import metadata
from types import ModuleType

import numpy as np

from nbcompiler.backends.cuda.geometry import constants
from nbcompiler.runtime.jit import cache

HOPPER = (9, 0)
"""The compute capability that is shown where there is no card to ask."""


def numba_cuda() -> ModuleType:
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped
    from numba import cuda

    return cuda  # type: ignore[no-any-return]


def ptx_of(source: str, parameters: Sequence[str], capability: tuple[int, int] = HOPPER) -> str:
    key = repr((source, parameters, capability, constants(), metadata.version("numba-cuda")))
    if entry := cache.read(key):
        return entry.decode()
    cuda = numba_cuda()
    from nbcompiler.runtime.cuda.intrinsics import DEVICE_INTRINSICS
    from nbcompiler.runtime.jit.compiler import NUMBER_TYPES, signature_of

    device = {"cuda": cuda, "inf": math.inf, "nan": math.nan, "__name__": "generated", **constants()}
    namespace = {**DEVICE_INTRINSICS, **NUMBER_TYPES, **device}
    exec(source, namespace)
    ptx, _ = cuda.compile_ptx(namespace["kernel"], signature_of(parameters), cc=capability)
    (entry_name,) = re.findall(r"\.entry (\w+)", ptx)
    readable: str = ptx.replace(entry_name, "kernel")
    cache.write(key, readable.encode())
    return readable
