"""The caller's own device arrays: anything with `__cuda_array_interface__`.

For the length of a call each has a stand-in, a NumPy array of the same layout whose mirror is the caller's memory.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.ops.values.classes import is_named_tuple
from nbcompiler.runtime.cuda.device import Layout
from nbcompiler.runtime.cuda.mirrors import Mirror, Mirrors, NDArray, layout_of


class Loan(NamedTuple):
    original: Any
    layout: Layout
    is_writable: bool
    stream: int | None


def map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to a value, or to all that its tuples hold."""
    if type(value) is not tuple and not is_named_tuple(type(value)):
        return function(value)
    items = [map_items(function, item) for item in value]
    if all(new is old for new, old in zip(items, value)):
        return value
    return tuple(items) if type(value) is tuple else type(value)(*items)


def _is_from_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _loan_of(value: Any) -> Loan | None:
    if type(value) in (np.ndarray, int, float) or not (interface := getattr(value, "__cuda_array_interface__", None)):
        return None
    if interface.get("mask") is not None:
        raise TypeError("a device array with a mask cannot be given to compiled code")
    shape, dtype, (address, is_read_only) = tuple(interface["shape"]), np.dtype(interface["typestr"]), interface["data"]
    if not (strides := interface.get("strides")):
        strides, step = (), dtype.itemsize
        for size in shape[::-1]:
            strides, step = (step, *strides), step * size
    stream = (
        sys.modules["torch"].cuda.current_stream().cuda_stream if _is_from_torch(value) else interface.get("stream")
    )
    return Loan(value, Layout(address or 0, shape, tuple(strides), dtype), not is_read_only, stream)


class Loans:
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.loans: dict[int, Loan] = {}
        self.stand_ins: dict[int, NDArray] = {}
        """Both by the id of the original."""
        self.changeable: list[Mirror] = []

        def note(value: Any) -> Any:
            if loan := _loan_of(value):
                self.loans[id(value)] = loan
            return value

        map_items(note, arguments)

    def streams(self) -> list[int]:
        return [loan.stream for loan in self.loans.values() if loan.stream is not None]

    def borrow(self, arguments: tuple[Any, ...], mirrors: Mirrors) -> tuple[Any, ...]:
        """The arguments, with stand-ins. Arrays that overlap on the device overlap on the host."""
        groups: list[tuple[int, int, list[Loan]]] = []
        for (start, stop), _, loan in sorted((loan.layout.bounds(), key, loan) for key, loan in self.loans.items()):
            if groups and start < groups[-1][1]:
                groups[-1] = groups[-1][0], max(groups[-1][1], stop), [*groups[-1][2], loan]
            else:
                groups.append((start, stop, [loan]))
        for start, stop, loans in groups:
            self._stand_in(start, stop, loans, mirrors)
        return map_items(lambda value: self.stand_ins.get(id(value), value), arguments)  # type: ignore[no-any-return]

    def _stand_in(self, start: int, stop: int, loans: list[Loan], mirrors: Mirrors) -> None:
        if start < stop:
            mirrors.device.check_address(start)
        host = np.empty(stop - start, np.uint8)
        mirror = mirrors.adopt(host, start, [loan.original for loan in loans], is_lent=True)
        self.changeable += [mirror] if any(loan.is_writable for loan in loans) else []
        for original, (address, shape, strides, dtype), is_writable, _ in loans:
            stand_in: NDArray = np.ndarray(shape, dtype, host, 0 if 0 in shape else address - start, strides)
            stand_in.flags.writeable = is_writable
            self.stand_ins[id(original)] = stand_in

    def repay(self, result: Any, mirrors: Mirrors) -> Any:
        """A result with its arrays on the device: PyTorch's if the first argument was, and otherwise CuPy's."""
        made = {id(stand_in): self.loans[key].original for key, stand_in in self.stand_ins.items()}
        return map_items(partial(self._convert, made, mirrors), result)

    def _convert(self, made: dict[int, Any], mirrors: Mirrors, value: Any) -> Any:
        if id(value) not in made and type(value) is np.ndarray and value.dtype.kind in "biufc":
            made[id(value)] = self._on_device(value, mirrors)
        elif id(value) not in made and type(value) in (list, dict):
            made[id(value)] = value
            originals = value.copy()
            made[id(originals)] = originals  # an id is unique only while its object lives
            for key in range(len(value)) if type(value) is list else value:
                value[key] = map_items(partial(self._convert, made, mirrors), originals[key])
        return made.get(id(value), value)

    def _on_device(self, array: NDArray, mirrors: Mirrors) -> Any:
        mirror, layout = mirrors.upload(array), layout_of(array)
        moved = layout.shifted(mirror.shift) if mirror else layout
        result = mirrors.device.array(moved, mirror and mirror.memory)
        if not _is_from_torch(next(iter(self.loans.values())).original):
            return result
        return sys.modules["torch"].from_dlpack(result if min(array.strides, default=0) >= 0 else result.copy())

    def settle(self, mirrors: Mirrors) -> None:
        """Give the caller's arrays whatever the host has changed, and let go of the stand-ins."""
        for mirror in self.changeable:
            mirrors.refresh(mirror)
        self.stand_ins.clear()
