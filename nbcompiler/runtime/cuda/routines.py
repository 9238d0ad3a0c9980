"""Calling one of CuPy's routines on the mirrors of NumPy's arrays."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from nbcompiler.library.numerics.gpu_routines import ROUTINES
from nbcompiler.runtime.cuda.mirrors import Mirrors, NDArray, layout_of
from nbcompiler.runtime.cuda.stopwatch import timed

FEWEST_ELEMENTS = 1 << 12
"""A smaller array is left to NumPy, since a routine has several launches and a wait of its own."""


def call_routine(name: str, mirrors: Mirrors, operands: Sequence[Any], keywords: dict[str, Any]) -> tuple[bool, Any]:
    """Whether the device has done the work, and the result. If not, nothing has changed."""
    routine, device, is_in_place = ROUTINES[name], mirrors.device, name == "sort"
    given = [*operands, *keywords.values()]
    arrays = [value for value in given if isinstance(value, np.ndarray)]
    if not all(_is_plain(value) if isinstance(value, np.ndarray) else _is_option(value) for value in given):
        return False, None
    if not _fits(routine, operands, keywords) or len(arrays) > 1 + (name == "np::linalg.solve"):
        return False, None
    if is_in_place and not (given[0].flags.writeable and given[0].flags.c_contiguous):
        return False, None

    def on_device(value: Any) -> Any:
        mirror = mirrors.upload(value) if isinstance(value, np.ndarray) else None
        return device.view(layout_of(value).shifted(mirror.shift), mirror.memory) if mirror else value

    for array in arrays:  # a mirror may move while later arrays go up
        if (mirror := mirrors.upload(array)) and (array.ctypes.data + mirror.shift) % array.itemsize:
            return False, None  # NumPy aligns a complex number only as its parts, and a GPU loads it whole
    try:
        with device.library() as xp, timed(device):
            result = routine(xp, *map(on_device, operands), **{key: on_device(x) for key, x in keywords.items()})
            if result is None:
                return False, None
            if is_in_place:
                on_device(given[0])[...] = result
                mirrors.upload(given[0], is_written=True)
                return True, None
            memory = device.keep(result)
    except (np.linalg.LinAlgError, MemoryError):
        return False, None
    mirrors.adopt(host := np.empty(result.shape, result.dtype), memory.ptr, memory)
    return True, host


_signature = cache(inspect.signature)


def _fits(routine: Callable[..., Any], operands: Sequence[Any], keywords: dict[str, Any]) -> bool:
    """Whether a call is worth the device, and the routine knows all its arguments. It would not report an underflow."""
    try:
        _signature(routine).bind(None, *operands, **keywords)
    except TypeError:
        return False
    is_large = any(isinstance(first, np.ndarray) and first.size >= FEWEST_ELEMENTS for first in operands[:1])
    return is_large and np.geterr()["under"] == "ignore"


def _is_plain(array: NDArray) -> bool:
    """NumPy lays out a result as its operand lies, so only one in C order is taken."""
    steps = [step for step, size in zip(array.strides, array.shape) if size > 1]
    is_in_order = steps == sorted(set(steps), reverse=True) and min(steps, default=1) > 0
    is_numeric = array.dtype.isnative and array.dtype.kind in "iufc" and array.dtype.char not in "egG"
    is_usual = type(array) is np.ndarray and bool(array.size and array.ndim) and array.flags.aligned
    return is_usual and is_numeric and is_in_order


def _is_option(value: Any) -> bool:
    items = value if type(value) in (tuple, list) else [value]
    return all(item is None or type(item) in (bool, int, str) for item in items)
