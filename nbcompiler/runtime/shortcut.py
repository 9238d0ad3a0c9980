"""A way into a region that runs no Python, for small calls that are made often.

It is a built-in function whose body is `runtime.entry.enter`, and which reads all that is particular to its region
from a *plan*. It gives a tuple of the output slots. For anything unusual (a failed guard, an error, a buffer that is
too large) it gives a list of the frame's bytes and the buffers, and the ordinary `Heap` takes over from there.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from nbcompiler.backends.cpu import RegionProgram
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.types import Array, Scalar, Type
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.runtime.code import machine_code
from nbcompiler.runtime.numpy_api import array_functions

# The words of a plan. The last three say where its tables start.
BODY, ALLOCATE, FINISH, NEW_VIEW, ALLOCATOR, NUMPY, REGION, TEMPLATE = range(8)
SIZE, EXCHANGE, OUTPUT_COUNT, INPUTS, OUTPUTS, SITES = range(8, 14)
KIND, DTYPE, ITEM_SIZE, IS_WRITABLE, IN_C_ORDER, OUTPUT_WORDS = range(6)
"""The words that describe one output."""
BOOL, SIGNED, UNSIGNED, FLOAT = range(-4, 0)
"""The kinds of slot. That of an array is its rank."""
IN_A_LOOP = -1
LARGEST_FRAME = 1024
"""In words. The frame is on the stack."""

BODIES = ("enter", "allocate", "finish", "new_view")
METH_FASTCALL = 0x80
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("body", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


@cache
def _shared() -> tuple[_MethodDefinition, list[int]]:
    """The definition of every such function, and the addresses of the bodies."""
    result = ctypes.c_int64()
    find = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)(
        machine_code("entry.trampoline", ()).address
    )
    find(ctypes.byref(result), None)
    bodies = (machine_code(f"entry.{name}", ("int64*", "int64*", "int64")) for name in BODIES)
    return _MethodDefinition(b"region", result.value, METH_FASTCALL, None), [body.address for body in bodies]


def _kind(type_: Type) -> int:
    if isinstance(type_, Array):
        return type_.rank
    assert isinstance(type_, Scalar)
    return {"b": BOOL, "i": SIGNED, "u": UNSIGNED, "f": FLOAT}[type_.dtype.kind]


def _output_words(type_: Type) -> list[int]:
    if not isinstance(type_, Array):
        return [_kind(type_), *[0] * (OUTPUT_WORDS - 1)]
    return [_kind(type_), id(type_.dtype), type_.dtype.itemsize, type_.writable, type_.in_c_order]


class _Plan(int):
    """The address of a plan, which keeps alive all that the plan points to."""

    held: object


def make_shortcut(graph: Graph, program: RegionProgram, region: int, template: Any) -> Callable[..., Any] | None:
    uses_objects = program.publications or any(node.kind.startswith("heap::") for node in graph.walk())
    if uses_objects or program.size > LARGEST_FRAME:
        return None
    definition, bodies = _shared()
    dtypes = [dtype_of(site.node.output) for site in program.allocations]
    types = [value.type for value in graph.outputs]
    inputs, outputs = [_kind(value.type) for value in graph.inputs], [w for t in types for w in _output_words(t)]
    sites = [
        word
        for (node, live_owners, _), dtype in zip(program.allocations, dtypes)
        for word in (id(dtype), "zeroed" in node.attrs, IN_A_LOOP if live_owners is None else live_owners)
    ]
    addresses = [*bodies, ctypes.addressof(definition), array_functions(), region, ctypes.addressof(template)]
    starts = np.cumsum([SITES + 1, len(inputs), len(outputs)]).tolist()
    words = np.array([*addresses, program.size, program.exchange, len(types), *starts, *inputs, *outputs, *sites])
    plan = _Plan(words.ctypes.data)
    plan.held = words, dtypes, types, template
    function: Callable[..., Any] = _new_function(ctypes.addressof(definition), plan, None)
    return function
