"""`random::draw`: one number from a real random stream, by the routine that NumPy or CPython itself would run.

A stream is the address of a `Generator` or a `random.Random` in the native heap, or `GLOBAL_STREAM`. Its state is never
copied, so Python may take over after any draw. NumPy exports the routines of `distributions.h`, which take a `bitgen_t`
and then the parameters. The runtime has two of `np.random` that it does not export, and the Mersenne Twister.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache
from random import Random
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Node
from nbcompiler.ir.schema import Effect, Level, declare
from nbcompiler.ir.types import F64
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.values.typeof import GLOBAL_STATE

GLOBAL_STREAM = 0
"""That of the functions in `np.random`."""
GAUSS, EXPONENTIAL = "legacy_gauss", "legacy_standard_exponential"
TWISTER = "twister_word"
OWN_ROUTINES: dict[str, Callable[[Any], Any]] = {
    GAUSS: lambda _: GLOBAL_STATE.standard_normal(),
    EXPONENTIAL: lambda _: GLOBAL_STATE.standard_exponential(),
    TWISTER: lambda source: source.getrandbits(32),
}
"""The runtime's routines, with what each must give for a stream."""
WITH_SCRATCH, SCRATCH_WORDS = ("random_binomial",), 32
"""These routines last take a struct, in which they keep constants for a later call. One of zeros holds none."""
STREAMS = (np.random.Generator, Random)
TWISTER_WORDS = 624

declare("random::draw", "stream, *parameters", Level.NATIVE, effects=Effect.RANDOM, attributes={"routine": str})

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def bit_generator_of(generator: np.random.Generator | None) -> np.random.BitGenerator:
    """None is what the heap has at the address `GLOBAL_STREAM`."""
    return np.random.mtrand.get_bit_generator() if generator is None else generator.bit_generator


def bitgen_address(bit_generator: np.random.BitGenerator) -> int:
    return int(capsule_pointer(bit_generator.capsule, b"BitGenerator"))


@cache
def address_for(routine: str) -> int | None:
    """Where an exported routine is; for one of the runtime's, where its state is. None if NumPy has no such thing."""
    if routine in OWN_ROUTINES:
        return _twister_offset() if routine == TWISTER else _spare_gauss()
    exported = getattr(ctypes.CDLL(np.random._generator.__file__), routine, None)
    return None if exported is None else ctypes.cast(exported, ctypes.c_void_p).value


def _twister_offset() -> int | None:
    """Where in a `Random` its state is: a C int for the position, and then the words."""
    *words, position = (source := Random(0)).getstate()[1]
    memory = ctypes.string_at(id(source), Random.__basicsize__)
    offset = memory.find(struct.pack(f"i{TWISTER_WORDS}I", position, *words))
    return offset if offset > 0 else None


def _spare_gauss() -> int | None:
    """Where `np.random` keeps the second of a pair of normal numbers: a C int that says if it has one, then a double.

    That layout is private, so it is found in a state of our own. The runtime rounds after each step, so a NumPy that
    was built to fuse multiplies with adds is ruled out as well.
    """
    state, clone = np.random.RandomState(0), np.random.RandomState(0)
    if any(state.normal(0.3, 0.7) != 0.3 + 0.7 * clone.standard_normal() for _ in range(63)):
        return None
    memory = ctypes.string_at(id(state), type(state).__basicsize__)
    offset = memory.find(struct.pack("id", True, state.standard_normal()))
    return id(GLOBAL_STATE) + offset if offset > 0 else None


def draw(node: Node, generator: Any, parameters: Sequence[Any]) -> Any:
    """The meaning of a `random::draw`."""
    if (routine := node.attrs["routine"]) in OWN_ROUTINES:
        return dtype_of(node.output).type(OWN_ROUTINES[routine](generator))
    bit_generator = bit_generator_of(generator)
    result, *taken = (ctypes.c_double if v.type == F64 else ctypes.c_int64 for v in (node.output, *node.inputs))
    scratch = [(ctypes.c_int64 * SCRATCH_WORDS)()] if routine in WITH_SCRATCH else []
    function = ctypes.CFUNCTYPE(result, *taken, *[ctypes.c_void_p] * len(scratch))(address_for(routine) or 0)
    numbers = [x.item() for x in parameters]
    with bit_generator.lock:
        return dtype_of(node.output).type(function(bitgen_address(bit_generator), *numbers, *scratch))
