"""Complex values at the array level, and the pairs of floats that they come down to.

Machine code knows only real numbers. A complex element is a `complex::make` of its two parts, and a complex array is a
`complex::join`, a view of a real array that has one more axis, of length 2. Slots hold that real array. These ops last
until the arrays have been fused, and `split_complex` then removes them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from nbcompiler.ir.schema import Level, declare
from nbcompiler.ir.types import Array, Scalar, Type

NDArray = np.ndarray[Any, Any]

PARTS = ("complex::real", "complex::imag")


def has_parts(type_: Type) -> bool:
    """Whether this is the type of a complex array, or of an element of one."""
    return isinstance(type_, Array | Scalar) and type_.dtype.kind == "c"


def part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"f{dtype.itemsize // 2}")


def complex_dtype(part: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"c{part.itemsize * 2}")


def pairs_type(type_: Array) -> Array:
    packing = "dense" if type_.packing == "dense" else "rows"
    order = (*type_.order, type_.rank)
    return replace(type_, dtype=part_dtype(type_.dtype), shape=(*type_.shape, 2), order=order, packing=packing)


def as_pairs(array: NDArray) -> NDArray:
    return array[..., None].view(part_dtype(array.dtype))


def as_complex(pairs: NDArray) -> NDArray:
    dtype = complex_dtype(pairs.dtype)
    if pairs.shape[-1] != 2:  # a placeholder
        return np.zeros(pairs.shape[:-1], dtype)
    return pairs.view(dtype)[..., 0]


def _make(real: np.floating[Any], imag: np.floating[Any]) -> Any:
    return complex_dtype(real.dtype).type(complex(real, imag))


declare("complex::make", "real, imag", Level.ARRAYS, evaluate=_make)
declare("complex::real", "element", Level.ARRAYS, evaluate=lambda element: element.real)
declare("complex::imag", "element", Level.ARRAYS, evaluate=lambda element: element.imag)
declare("complex::join", "pairs", Level.ARRAYS, evaluate=as_complex)
declare("complex::split", "array", Level.ARRAYS, evaluate=as_pairs)
