"""How fast one core of this machine can stream memory and do arithmetic, measured on loops compiled as kernels are."""

from __future__ import annotations

import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from nbcompiler.runtime.jit.loader import machine_code

LEAST_BYTES, MOST_BYTES = 1 << 13, 1 << 27
ELEMENTS, TRIALS = 1 << 21, 5
"""A trial visits at least this many elements, and the best trial counts."""

CHAINS, STEPS = 6, 3
"""Enough independent work for each element to keep the arithmetic units full."""
_CHAINS = " + ".join(f"({'(' * STEPS}x{f' * 0.{k + 1}1 + 0.{k + 1}3)' * STEPS})" for k in range(CHAINS))
_OPERATIONS = CHAINS * (2 * STEPS + 1) - 1

_LOOP = """def limit(a, b, length, repeats):
    while repeats > 0:
        i = 0
        while i < length:
            x = b[i]
            a[i] = {}
            i += 1
        repeats -= 1
    return 0
"""


def bytes_per_second(footprint: float, threads: int) -> float:
    """For each of some threads that together go over this many bytes again and again, in whichever cache fits."""
    size = 1 << int(min(max(footprint, LEAST_BYTES), MOST_BYTES)).bit_length() - 1
    return 24 * _elements_per_second("a[i] + x", size // 16 // threads, threads)


def operations_per_second(threads: int) -> float:
    """Of additions and multiplications of float64, for each of some threads."""
    return _OPERATIONS * _elements_per_second(_CHAINS, LEAST_BYTES // 16, threads)


@cache
def _elements_per_second(element: str, length: int, threads: int) -> float:
    code = machine_code(_LOOP.format(element), ("float64*", "float64*", "int64", "int64"), True)
    loop = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 6)(code.address)
    repeats, together = max(ELEMENTS // length, 1), threading.Barrier(threads)

    def best(thread: int) -> float:
        a, b, result, times = np.ones(length), np.ones(length), ctypes.c_int64(), []
        for _ in range(TRIALS):
            together.wait(timeout=60)
            start = time.perf_counter()
            loop(ctypes.addressof(result), 0, a.ctypes.data, b.ctypes.data, length, repeats)
            times.append(time.perf_counter() - start)
        return min(times)

    with ThreadPoolExecutor(threads) as pool:
        return length * repeats / min(pool.map(best, range(threads)))
