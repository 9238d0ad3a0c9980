"""The threads that share kernels. `workers.py` has the code that they run."""

from __future__ import annotations

import ctypes
import threading
from functools import cache

from nbcompiler.locks import in_each_child
from nbcompiler.runtime.jit.loader import runtime_code
from nbcompiler.runtime.threads.pool_words import LIMIT, LINE, LOCK, SHARES, TAKEN, THREADS
from nbcompiler.tasks import cores
from nbcompiler.tasks.threads import CORES_TAKEN


class Pool:
    def __init__(self, count: int) -> None:
        self.words = (ctypes.c_int64 * (SHARES + count * LINE))(count)
        self.words[TAKEN], self.words[LIMIT] = ctypes.addressof(CORES_TAKEN), ctypes.addressof(cores.LIMIT)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # its threads outlive the interpreter's shutdown
        self.launcher = runtime_code("workers.spread")
        new_lock = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThread_allocate_lock", ctypes.pythonapi))
        entry = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, ctypes.c_int64)
        for thread in range(1, count):
            serve = entry(runtime_code("workers.serve").address)
            self.words[SHARES + thread * LINE + LOCK] = lock = new_lock()
            ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
            arguments = None, None, self.words, thread
            threading.Thread(target=serve, args=arguments, name=f"nbcompiler-{thread}", daemon=True).start()
        in_each_child(lambda: self.words.__setitem__(THREADS, 1))


def pool_size() -> int:
    """More threads than cores would only take turns, and every kernel would wait for the last of them."""
    return min(cores.configured_threads(), cores.usable_cores())


@cache
def pool(is_alone: bool = False) -> Pool:
    return Pool(1 if is_alone else pool_size())
