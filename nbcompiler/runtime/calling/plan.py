"""A region's *plan*: the table of words from which `entry.py` reads all that is particular to that region."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.abi.calling_convention import ALLOCATOR, FLAG_READER, KEEPER, PLAN
from nbcompiler.abi.deoptimise import pairs_kept_apart
from nbcompiler.abi.slots import crossing_slots
from nbcompiler.backends.cpu import RegionProgram
from nbcompiler.ir.graph import Node
from nbcompiler.ir.types import Array, Scalar
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.devices import is_on_gpu
from nbcompiler.ops.pairs import has_parts, pairs_type
from nbcompiler.runtime.calling import plan_words
from nbcompiler.runtime.calling.numpy_api import (
    array_functions,
    default_handler,
    float_flags_function,
    recycling_handler,
)
from nbcompiler.runtime.jit.loader import RUNTIME, runtime_code

METH_FASTCALL = 0x80
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_decref = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_DecRef", ctypes.pythonapi))


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("body", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class _Compiled(NamedTuple):
    address: int
    function: Any

    def __call__(self, *words: int) -> int:
        result = ctypes.c_int64()
        self.function(ctypes.addressof(result), 0, *words)
        return result.value


@cache
def compiled(name: str) -> _Compiled:
    """One of the runtime's functions, which Python can also call, with the GIL."""
    address, count = runtime_code(name).address, sum(RUNTIME[name])
    return _Compiled(address, ctypes.PYFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * (2 + count))(address))


@cache
def _method_definition() -> _MethodDefinition:
    return _MethodDefinition(b"region", compiled("entry.trampoline")(), METH_FASTCALL, None)


@cache
def _memory_handlers() -> tuple[int, int]:
    """The addresses of our capsule, and of NumPy's own."""
    addresses = (ctypes.c_int64 * 2)()
    compiled("recycling.functions")(ctypes.addressof(addresses))
    return recycling_handler(*addresses), default_handler()


def _kind(slot: Array | Scalar) -> int:
    if isinstance(slot, Array):
        return slot.rank
    return {"b": plan_words.BOOL, "i": plan_words.SIGNED, "u": plan_words.UNSIGNED, "f": plan_words.FLOAT}[
        slot.dtype.kind
    ]


def _output_words(type_: Array | Scalar) -> list[int]:
    if not isinstance(type_, Array):
        return [_kind(type_), *[0] * (plan_words.OUTPUT_WORDS - 1)]
    slot = pairs_type(type_) if has_parts(type_) else type_
    dtype = np.dtype(type_.dtype.type)  # NumPy keeps this one object alive
    return [slot.rank, id(dtype), slot.dtype.itemsize, type_.in_c_order, has_parts(type_)]


def _site_words(allocation: Node, is_on_device: bool, loop: int) -> list[int]:
    dtype = np.dtype(dtype_of(allocation.output).type)
    return [id(dtype), dtype.itemsize, "zeroed" in allocation.attrs, is_on_device, loop]


class _Address(int):
    """The address of a plan, which keeps alive all that the plan points to."""

    held: object


class Plan:
    def __init__(self, region: Node, program: RegionProgram, code: int, template: Any) -> None:
        fallback = region.attrs["fallback"]
        slots, outputs = (crossing_slots(value.type for value in side) for side in (fallback.inputs, fallback.outputs))
        paired = (slot for pair in pairs_kept_apart(region) for slot in pair)
        tables: list[Sequence[int]] = [
            [_kind(slot) for slot in slots],
            [word for slot in outputs for word in _output_words(slot)],
            [word for node, loop in program.allocations for word in _site_words(node, is_on_gpu(region), loop)],
            program.buffers,
            [word for slot in paired for word in (slot, slots[slot].dtype.itemsize)],
        ]
        self._box, self._release = compiled("entry.box"), compiled("entry.release")
        bodies = compiled("entry.enter"), self._box, compiled("entry.box_outputs"), self._release
        addresses = [array_functions(), code, ctypes.addressof(template), id(False), id(True), *_memory_handlers()]
        counts = [*[0] * 6, program.size, program.exchange, len(outputs), len(program.buffers), len(tables[-1])]
        starts = np.cumsum([plan_words.PAIRS + 1, *map(len, tables[:-1])]).tolist()
        header = [*(body.address for body in bodies), *addresses, *counts, *starts]
        self.words = np.array([*header, *(word for table in tables for word in table)], np.int64)
        self.address = _Address(self.words.ctypes.data)
        self.address.held = self.words, template
        template[PLAN], template[ALLOCATOR] = self.address, compiled("entry.allocate").address
        template[FLAG_READER] = float_flags_function()
        template[KEEPER] = compiled("entry.keep").address if program.keeps_arrays else 0
        self.enter: Callable[..., Any] = _new_function(ctypes.addressof(_method_definition()), self.address, None)
        self._outputs: dict[int, tuple[Array, Any]] = {}

    @property
    def entries(self) -> int:
        """How often the region's machine code has been entered."""
        return int(self.words[plan_words.ENTRIES])

    def box(self, type_: Array, words: int, base: Any, data: int, origin: int) -> Any:
        if id(type_) not in self._outputs:
            self._outputs[id(type_)] = type_, (ctypes.c_int64 * plan_words.OUTPUT_WORDS)(*_output_words(type_))
        made = self._box(self.address, ctypes.addressof(self._outputs[id(type_)][1]), words, id(base), data, origin)
        return taken_over(made)

    def release(self, frame: int) -> None:
        self._release(self.address, frame)


def object_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.py_object).value


def taken_over(address: int) -> Any:
    """The object of a new reference."""
    try:
        return object_at(address)
    finally:
        _decref(address)
