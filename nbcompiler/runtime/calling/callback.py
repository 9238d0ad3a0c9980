"""A region of one float that gives a float, as C code can call it: `double (double x, void *words)`."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from nbcompiler.abi.calling_convention import ERROR, FIRST_INPUT
from nbcompiler.abi.slots import crossing_slots
from nbcompiler.ir.types import Array
from nbcompiler.locks import cached_property
from nbcompiler.runtime.calling import plan_words
from nbcompiler.runtime.calling.region import NativeRegion, _restore_error
from nbcompiler.runtime.jit.loader import machine_code

STATE, CALLS, WANTED_FLAGS, REGION, FRAME, ARGUMENT, RESULT, FREES_GIL = range(8)
"""The words of a callback. `ARGUMENT` and `RESULT` are places in the frame."""
FAILED, INTERRUPTED = 1, 2
"""The values of `STATE`, besides 0. A call has failed if it left the region early, raised a flag, or gave NaN."""

SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_void_p)


@cache
def callback_address() -> int:
    code, address = machine_code("def callback():\n    return write_callback()", ()), ctypes.c_int64()
    ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)(code.address)(ctypes.addressof(address), None)
    return address.value


class Callback:
    """A frame that is filled once for each call of a solver. One solver at a time may use it."""

    def __init__(self, native: NativeRegion, varying: Sequence[int | None]) -> None:
        """`varying` has the slot of `x`, and then those of any floats that `open` sets. None is for an unused one."""
        self.native, size = native, native.program.size
        self.frame, self.words = (ctypes.c_int64 * (size + 1))(), (ctypes.c_int64 * 8)()
        self.address = ctypes.addressof(self.words)
        argument = size if varying[0] is None else FIRST_INPUT + varying[0]
        self._outer = varying[1:]
        frees_gil = bool(native.kernels)  # the threads of a kernel take the GIL when they poll
        self.words[REGION:ARGUMENT] = [native.code.address, ctypes.addressof(self.frame)]
        self.words[ARGUMENT:] = [argument, native.program.exchange, frees_gil]
        slots = crossing_slots(value.type for value in native.fallback.inputs)
        self._arrays = [k for k, type_ in enumerate(slots) if isinstance(type_, Array)]
        codes = ("Q" if k in self._arrays else {"f": "d", "u": "Q"}.get(t.dtype.kind, "q") for k, t in enumerate(slots))
        self._flags = [k for k, type_ in enumerate(slots) if type_.dtype.kind == "b" and k not in self._arrays]
        self._plan = native.plan.words.data
        self._pack = struct.Struct("".join(codes)).pack_into
        self._bytes, self._template = memoryview(self.frame).cast("B")[: 8 * size], bytes(native.template)

    @cached_property
    def for_scipy(self) -> Any:
        return import_module("scipy").LowLevelCallable(SIGNATURE(callback_address()), ctypes.c_void_p(self.address))

    def open(self, slots: Sequence[Any], outer: Sequence[float]) -> None:
        """The caller must keep the slots alive until it has closed the callback."""
        words = list(slots)
        for slot, value in zip(self._outer, outer):
            if slot is not None:
                words[slot] = value
        for k in self._arrays:
            words[k] = id(words[k])
        for k in self._flags:
            words[k] = int(words[k])
        self._bytes[:] = self._template
        self._pack(self.frame, 8 * FIRST_INPUT, *words)
        self.words[:REGION] = [0, 0, self._plan[plan_words.WANTED_FLAGS]]

    def close(self) -> bool:
        """Gives whether every call succeeded. If one was interrupted, that is raised."""
        self._plan[plan_words.ENTRIES] += self.words[CALLS]
        if self.native.program.buffers:
            self.native.plan.release(ctypes.addressof(self.frame))
        if self.words[STATE] == INTERRUPTED:
            _restore_error(*self.frame[ERROR : ERROR + 3])
        return not self.words[STATE]
