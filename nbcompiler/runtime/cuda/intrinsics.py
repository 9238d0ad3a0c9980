"""What kernels may call, where that differs from the CPU. NVVM reads LLVM 7, and its mathematics is libdevice's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import types

from nbcompiler.ops.devices import ATOMIC
from nbcompiler.runtime.intrinsics import frame, kit, scalars  # noqa: F401  (they define the shared intrinsics)
from nbcompiler.runtime.intrinsics.kit import LLVM, Site, first

DEVICE_INTRINSICS: dict[str, Any] = dict(kit.INTRINSICS)

defines = partial(kit.defines, table=DEVICE_INTRINSICS)


def _libdevice(name: str) -> Callable[..., LLVM]:
    return lambda site, *operands: site.builtin(name, *operands)


for _name, (_c_name, _arity) in scalars.C_FUNCTIONS.items():
    scalars.register_function(_name, _arity, _libdevice(_c_name), DEVICE_INTRINSICS)


@defines(first)
def negative(site: Site, x: LLVM) -> LLVM:
    return site.b.neg(x) if isinstance(x.type, ir.IntType) else site.b.fsub(x.type(-0.0), x)


@defines(first)
def absolute(site: Site, x: LLVM) -> LLVM:
    if isinstance(x.type, ir.IntType):
        return site.b.select(site.b.icmp_signed("<", x, x.type(0)), site.b.neg(x), x)
    return site.builtin("fabs", x)


@defines(types.int64)
def quotient(site: Site, count: LLVM, size: LLVM) -> LLVM:
    """Of two numbers that are not negative, the second of which is not 0."""
    return site.b.udiv(count, size)


@defines(lambda arguments: arguments[0].dtype)
def glance(site: Site, data: LLVM) -> LLVM:
    """An element that other threads may be updating, where it is as right to see the old value as the new."""
    return site.b.load(data)


@defines(lambda arguments: types.CPointer(arguments[0].dtype))
def start_of(site: Site, array: LLVM) -> LLVM:
    """A pointer to the elements of one of Numba's arrays, whose own indexing would test for negative indices."""
    return site.context.make_array(site.types[0])(site.context, site.b, array).data


def _register_update(op: str) -> None:
    @defines(lambda arguments: arguments[0].dtype, f"update_{op}")
    def update(site: Site, data: LLVM, offset: LLVM, value: LLVM) -> LLVM:
        """Gives the element as it was."""
        instruction = op if op == "add" or site.result.signed else f"u{op}"
        return site.b.atomic_rmw(instruction, site.b.gep(data, [offset]), value, "monotonic")


for _op in ATOMIC:
    _register_update(_op)
