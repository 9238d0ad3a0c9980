"""The intrinsics that call the inner loops of ufuncs, and LAPACK. A routine's address and its data are in the frame."""

from __future__ import annotations

import math

from numba.core import cgutils, types

from nbcompiler.ops.routines import WIDEST_SCALAR
from nbcompiler.runtime.intrinsics.kit import DOUBLE, I8, I32, I64, LLVM, VOID, Site, defines


def _listed(site: Site, values: list[LLVM]) -> LLVM:
    return cgutils.alloca_once_value(site.b, cgutils.pack_array(site.b, values))


def _items(site: Site, position: int, values: LLVM) -> list[LLVM]:
    return [value for value, _ in site.unpack(position, values)]


def _run_loop(site: Site, frame: LLVM, word: LLVM, *lists: list[LLVM]) -> None:
    loop, data = (site.b.load(site.word(frame, site.b.add(word, I64(offset)))) for offset in (0, 1))
    site.call_address(loop, VOID, *(_listed(site, values) for values in lists), data)


@defines()
def inner_loop(site: Site, frame: LLVM, word: LLVM, arrays: LLVM, sizes: LLVM, steps: LLVM) -> None:
    """The three tuples are the arguments of a `PyUFuncGenericFunction`."""
    addresses = [site.b.ptrtoint(data, I64) for data in _items(site, 2, arrays)]
    _run_loop(site, frame, word, addresses, _items(site, 3, sizes), _items(site, 4, steps))


@defines(lambda arguments: types.CPointer(arguments[5].instance_type))
def inner_loop_once(
    site: Site, frame: LLVM, word: LLVM, parts: LLVM, places: LLVM, starts: LLVM, element: LLVM
) -> LLVM:
    """Gives a block on the stack in which the loop's arguments lie at `starts`. The `parts` are put at `places`."""
    b, offsets = site.b, _items(site, 4, starts)
    block = b.bitcast(cgutils.alloca_once(b, DOUBLE, len(offsets) * WIDEST_SCALAR // 8), I8.as_pointer())
    for part, place in zip(_items(site, 2, parts), _items(site, 3, places)):
        b.store(part, b.bitcast(b.gep(block, [place]), part.type.as_pointer()))
    addresses = [b.ptrtoint(b.gep(block, [offset]), I64) for offset in offsets]
    _run_loop(site, frame, word, addresses, [I64(1)], [I64(0)] * len(addresses))
    return b.bitcast(block, site.context.get_value_type(site.result))


@defines()
def exception_as_nan(site: Site, result: LLVM, count: LLVM) -> None:
    """Drop the exception that an inner loop has left pending, if any, and make its first result NaN.

    A loop that raises gives 0 for that element, so the GIL is taken only if one of `count` results is 0.
    """
    b, element = site.b, site.context.get_value_type(site.types[0].dtype)
    has_zero = cgutils.alloca_once_value(b, cgutils.false_bit)
    with cgutils.for_range(b, count) as loop:
        is_zero = b.fcmp_ordered("==", b.load(b.gep(result, [loop.index])), element(0))
        b.store(b.or_(b.load(has_zero), is_zero), has_zero)
    with b.if_then(b.load(has_zero), likely=False):
        state = site.call("PyGILState_Ensure", I32)
        with b.if_then(b.icmp_unsigned("!=", site.call("PyErr_Occurred", I64), I64(0))):
            site.call("PyErr_Clear", VOID)
            b.store(element(math.nan), result)
        site.call("PyGILState_Release", VOID, state)


@defines()
def fortran(site: Site, routine: LLVM, arguments: LLVM) -> None:
    """A scalar is passed by the address of a copy."""
    addresses = (
        value if isinstance(type_, types.CPointer) else cgutils.alloca_once_value(site.b, value)
        for value, type_ in site.unpack(1, arguments)
    )
    site.call_address(routine, VOID, *addresses)
