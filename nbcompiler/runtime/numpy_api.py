"""The addresses through which native code calls NumPy's C API."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

_POINTERS = ctypes.POINTER(ctypes.c_void_p)


class _Ufunc(ctypes.Structure):
    """How `PyUFuncObject` starts."""

    _fields_ = (
        ("header", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        ("functions", _POINTERS),
        ("data", _POINTERS),
    )


def inner_loop(ufunc: np.ufunc, dtype: np.dtype[Any]) -> tuple[int, int]:
    """The C function that NumPy itself runs for operands of one dtype, and the data that goes with it."""
    own, number = _Ufunc.from_address(id(ufunc)), ufunc.types.index(f"{dtype.char * ufunc.nin}->{dtype.char}")
    return own.functions[number], (own.data[number] if own.data else None) or 0


def array_functions() -> int:
    """Where NumPy's table of functions on arrays is."""
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    return int(read(("PyCapsule_GetPointer", ctypes.pythonapi))(table, None))
