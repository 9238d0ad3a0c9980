"""The primitives that call NumPy's and SciPy's own compiled routines: inner loops of ufuncs, and LAPACK.

A routine is named by a string, so that a graph prints and parses. Complex operands are passed as their pairs of floats.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np

from nbcompiler.ir.schema import Effect, Level, declare
from nbcompiler.ops.draws import capsule_pointer
from nbcompiler.ops.pairs import NDArray, as_complex

UFUNC_MODULES = {
    "numpy": "numpy",
    "linalg": "numpy.linalg._umath_linalg",
    "fft": "numpy.fft._pocketfft_umath",
    "special": "scipy.special._ufuncs",
    "boost": "scipy.stats._boost",
}
"""By the first part of a routine's name. Most are private, so a ufunc that is not found there is never called."""
ROUTINE_CALLS = ("array::gufunc", "array::fortran")
"""Each of these writes the first `results` of its inputs."""
WIDEST_SCALAR = 16
"""In bytes."""

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))


@cache
def ufunc_named(routine: str) -> Any:
    """The ufunc that a name such as `linalg.inv` stands for, or None if this version has none."""
    family, _, name = routine.partition(".")
    with suppress(ImportError, KeyError):
        found = getattr(import_module(UFUNC_MODULES[family]), name, None)
        return found if isinstance(found, np.ufunc) else None
    return None


def may_raise(routine: str) -> bool:
    """Whether an inner loop may leave a Python exception pending, as those that SciPy takes from Boost do."""
    return routine.startswith(("special._", "boost."))


def dtypes_in(loop: str) -> tuple[list[np.dtype[Any]], list[np.dtype[Any]]]:
    """The operands and the results of a loop such as `ld->d`."""
    operands, results = (list(map(np.dtype, side)) for side in loop.split("->"))
    return operands, results


def core_axes(ufunc: np.ufunc) -> list[list[str]]:
    """The names of the axes that a gufunc's inner loop takes whole, for each operand and then each result."""
    groups = re.findall(r"\((.*?)\)", ufunc.signature or "()" * ufunc.nargs)
    return [re.findall(r"\w+", group) for group in groups]


def capsule_address(module: Any, name: str, signature: bytes) -> int | None:
    """Where a function that a Cython module exports is, if a pattern is found in its signature."""
    capsule = getattr(module, "__pyx_capi__", {}).get(name)
    own = _capsule_name(capsule) if capsule else b""
    return int(capsule_pointer(capsule, own)) if re.search(signature, own) else None


@cache
def lapack_address(routine: str) -> int | None:
    """Where one of SciPy's LAPACK routines is. None if it is missing, or does not count in 32 bits."""
    return capsule_address(import_module("scipy.linalg.cython_lapack"), routine, rb"[ (]int \*")


def _gufunc(*arrays: NDArray, routine: str, loop: str, results: int, cost: int) -> None:
    operands, outputs = dtypes_in(loop)
    whole = [as_complex(a) if dtype.kind == "c" else a for a, dtype in zip(arrays, (*outputs, *operands))]
    try:
        ufunc_named(routine)(*whole[results:], out=tuple(whole[:results]), signature=loop)
    except ArithmeticError:
        whole[0][...] = np.nan


def _joined(parts: Iterator[Any], dtype: np.dtype[Any]) -> Any:
    return dtype.type(complex(*islice(parts, 2)) if dtype.kind == "c" else next(parts))


def _element(*parts: Any, routine: str, loop: str) -> list[Any]:
    (operands, outputs), remaining = dtypes_in(loop), iter(parts)
    try:
        given = ufunc_named(routine)(*(_joined(remaining, dtype) for dtype in operands), signature=loop)
    except ArithmeticError:
        given = outputs[0].type(np.nan)
    results = given if outputs[1:] else [given]
    return [part for x in results for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]


def _fortran(*operands: Any, routine: str, results: int, order: Sequence[int]) -> None:
    held = [np.asarray(operands[slot]) for slot in order]
    call = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(held))(lapack_address(routine) or 0)
    call(*(array.ctypes.data for array in held))


_LOOP, _UPDATE = {"routine": str, "loop": str}, Effect.READS | Effect.WRITES

# A ufunc's inner loop, along the first axis of all the arrays. An operand whose first axis is 1 is repeated. The other
# axes are the core axes. `cost` is for each element. If the loop raises, the first element of its result is NaN.
declare(
    "array::gufunc",
    "*results_and_operands",
    Level.NATIVE,
    effects=_UPDATE,
    attributes={**_LOOP, "results": int, "cost": int},
    evaluate=_gufunc,
)
# The same on scalars.
declare("routine::element", "*operands", Level.NATIVE, attributes=_LOOP, evaluate=_element, variadic_results=True)
# A routine of LAPACK's, which takes everything by address. `order` gives the input that each of its parameters is.
declare(
    "array::fortran",
    "*results_and_operands",
    Level.NATIVE,
    effects=_UPDATE,
    attributes={"routine": str, "results": int, "order": tuple},
    evaluate=_fortran,
)
