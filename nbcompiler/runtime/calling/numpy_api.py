"""The addresses through which native code calls NumPy's C API."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Node
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.draws import address_for, capsule_pointer
from nbcompiler.ops.routines import lapack_address, ufunc_named
from nbcompiler.runtime.calling.handler_words import BLOCKS, PLACES

# Fields of NumPy's `PyArrayObject`, in words. They are part of its stable ABI.
ARRAY_DATA = object.__basicsize__ // ctypes.sizeof(ctypes.c_void_p)
ARRAY_RANK, ARRAY_SIZES, ARRAY_STRIDES, _, ARRAY_DTYPE, ARRAY_FLAGS = range(ARRAY_DATA + 1, ARRAY_DATA + 7)

_POINTERS = ctypes.POINTER(ctypes.c_void_p)
GET_ARR_FUNCS = 365
"""The place of `_PyDataType_GetArrFuncs` among NumPy's functions on arrays."""
DEFAULT_HANDLER, HANDLER_NAME = 306, b"mem_handler"
GET_FLOAT_FLAGS = 28
"""The place of `PyUFunc_getfperr` among its functions on ufuncs."""


class _Ufunc(ctypes.Structure):
    """How `PyUFuncObject` starts."""

    _fields_ = (
        ("header", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        ("functions", _POINTERS),
        ("data", _POINTERS),
    )


class _DtypeFunctions(ctypes.Structure):
    """How `PyArray_ArrFuncs` starts. There is a sort of each kind, and the first is the default."""

    _fields_ = (("others", ctypes.c_void_p * 33), ("sort", ctypes.c_void_p * 3), ("argsort", ctypes.c_void_p * 3))


def _dtype_functions(dtype: np.dtype[Any]) -> Any:
    find = ctypes.PYFUNCTYPE(ctypes.POINTER(_DtypeFunctions), ctypes.py_object)
    return find(ctypes.cast(array_functions(), _POINTERS)[GET_ARR_FUNCS])(dtype).contents


def _inner_loop(ufunc: np.ufunc, types: str) -> tuple[int, int]:
    """The C function that NumPy itself runs for one of a ufunc's `types`, and the data that goes with it."""
    own, number = _Ufunc.from_address(id(ufunc)), ufunc.types.index(types)
    return own.functions[number], (own.data[number] if own.data else None) or 0


def routine_of(node: Node) -> tuple[int, int]:
    """The two words through which a primitive calls NumPy or SciPy."""
    if node.kind == "random::draw":
        return address_for(node.attrs["routine"]) or 0, 0
    if node.kind == "array::sort":
        functions = _dtype_functions(dtype_of(node.inputs[-1]))
        return (functions.argsort if node.inputs[1:] else functions.sort)[0], 0
    if node.kind == "array::fortran":
        return lapack_address(node.attrs["routine"]) or 0, 0
    if node.kind == "array::matmul":
        return _inner_loop(np.matmul, "{0}{0}->{0}".format(dtype_of(node.inputs[0]).char))
    return _inner_loop(ufunc_named(node.attrs["routine"]), node.attrs["loop"])


def array_functions() -> int:
    """Where NumPy's table of functions on arrays is."""
    table = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    return int(capsule_pointer(table, None))


def float_flags_function() -> int:
    """`PyUFunc_getfperr`, which reads and clears the calling thread's floating-point flags, and needs no GIL."""
    table = capsule_pointer(np._core._multiarray_umath._UFUNC_API, None)  # type: ignore[attr-defined]
    return int(ctypes.cast(table, _POINTERS)[GET_FLOAT_FLAGS])


class _Handler(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


def default_handler() -> int:
    """The address of NumPy's capsule."""
    return int(ctypes.cast(ctypes.cast(array_functions(), _POINTERS)[DEFAULT_HANDLER], _POINTERS)[0])


def recycling_handler(malloc: int, free: int) -> int:
    """The address of a capsule with these functions, and otherwise NumPy's own, which ignore their context.

    It is never freed, since an array may die after every module has.
    """
    own = _Handler.from_address(capsule_pointer(ctypes.cast(default_handler(), ctypes.py_object).value, HANDLER_NAME))
    words = (ctypes.c_int64 * (BLOCKS + 2 * PLACES))(own.malloc, own.free)
    handler = _Handler(b"nbcompiler", 1, ctypes.addressof(words), malloc, own.calloc, own.realloc, free)
    new_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((words, handler, HANDLER_NAME)))
    return int(new_capsule(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(handler), HANDLER_NAME, None))
