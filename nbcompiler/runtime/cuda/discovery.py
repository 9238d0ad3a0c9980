"""Finding a GPU, or saying what is missing."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec

from nbcompiler.ir.errors import CompileError
from nbcompiler.runtime.cuda.device import Device

NO_DEVICE = 100
"""What the driver's `cuInit` gives when it finds no GPU."""
EXTRA = {"numba_cuda": "numba-cuda", "cupy": "CuPy"}
HOW_TO_INSTALL = 'In a clone of nbcompiler, run: pip install ".[cuda]", or ".[cuda12]" for CUDA 12, as on Colab.'
OLDEST_NUMBA_CUDA = (0, 30)
"""Colab's images come with an older one."""


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"


@cache
def what_is_missing() -> str | None:
    """Why there is no GPU to run on, with the way to get one."""
    absent = [name for module, name in EXTRA.items() if not find_spec(module)]
    if is_simulated() and find_spec("numba_cuda"):
        return None
    verb = "are" if absent[1:] else "is"
    problems = [f"{' and '.join(absent)} {verb} not installed. {HOW_TO_INSTALL}"] if absent else []
    if not absent and tuple(map(int, (found := version("numba-cuda")).split(".")[:2])) < OLDEST_NUMBA_CUDA:
        problems.append(f"numba-cuda {found} is too old. {HOW_TO_INSTALL}")
    try:
        status = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0)
    except OSError:
        problems.append("NVIDIA's driver is not installed. Get it, on a machine with an NVIDIA GPU. CUDA 13 needs 580.")
    else:
        if status == NO_DEVICE:
            problems.append("NVIDIA's driver finds no GPU. Check nvidia-smi, and CUDA_VISIBLE_DEVICES.")
        elif status:
            problems.append(
                f"NVIDIA's driver does not start (error {status}). Check nvidia-smi, or restart the kernel."
            )
    return " ".join(problems) or None


_own = threading.local()


def current_device() -> Device:
    """Each thread has its own, so that one's failed check or interrupt is not another's."""
    if missing := what_is_missing():
        advice = "To run on the CPU, leave out --device cuda. `explain` and `explore` need no GPU."
        raise CompileError(f"there is no GPU to run on: {missing}".rstrip("."), advice=advice)
    if is_simulated():
        from nbcompiler.runtime.cuda.simulator import Simulator

        kind, number = Simulator, 0
    else:
        from nbcompiler.runtime.cuda.card import Card, number_in_use

        kind, number = Card, number_in_use()  # type: ignore[assignment]
    devices: dict[int, Device] = vars(_own).setdefault("devices", {})
    if number not in devices:
        devices[number] = kind()
    return devices[number]
