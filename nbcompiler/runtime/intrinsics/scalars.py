"""The scalar table's functions, as LLVM instructions. Each has NumPy's meaning, and none can trap."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from nbcompiler.ops.scalars import C_MATH, INSTRUCTIONS, SPECIAL, VECTOR_MATH
from nbcompiler.runtime.intrinsics import halves  # noqa: F401  (it defines the casts to and from float16)
from nbcompiler.runtime.intrinsics.kit import DOUBLE, I1, I32, I64, INTRINSICS, LLVM, Site, defines, first

with np.errstate(invalid="ignore"):
    SATURATES = np.array([np.inf]).astype(np.int64)[0] > 0
"""What this processor makes of a float that no integer holds: the nearest one (Arm), or the least (x86)."""


def _is_float(x: LLVM) -> bool:
    return not isinstance(x.type, ir.IntType)


def _is_signed(site: Site) -> bool:
    return bool(getattr(site.types[0], "signed", False))


def _less(site: Site, x: LLVM, y: LLVM) -> LLVM:
    on_integers = site.b.icmp_signed if _is_signed(site) else site.b.icmp_unsigned
    return (site.b.fcmp_ordered if _is_float(x) else on_integers)("<", x, y)


def _register_integer_op(name: str, instruction: str) -> None:
    @defines(first, f"wrapping_{name}")
    def wrapping(site: Site, x: LLVM, y: LLVM) -> LLVM:
        return getattr(site.b, name)(x, y)  # Numba's own operators promise LLVM that nothing wraps

    @defines(types.boolean, f"{name}_overflows")
    def overflows(site: Site, x: LLVM, y: LLVM) -> LLVM:
        return site.b.extract_value(getattr(site.b, instruction)(x, y), 1)


for _name in ("add", "sub", "mul"):
    _register_integer_op(_name, f"s{_name}_with_overflow")


wrapping_add, wrapping_mul = INTRINSICS["wrapping_add"], INTRINSICS["wrapping_mul"]


def _register_wrap_test(name: str) -> None:
    @defines(types.boolean, f"{name}_wraps")
    def wraps(site: Site, x: LLVM, y: LLVM) -> LLVM:
        """For integers of any type. Plain logic can be vectorised, which LLVM's own tests cannot."""
        b, is_signed = site.b, _is_signed(site)
        if name == "mul" and x.type.width == 64:
            return b.extract_value((b.smul_with_overflow if is_signed else b.umul_with_overflow)(x, y), 1)
        result = getattr(b, name)(x, y)
        if name == "mul":
            wide = partial(b.sext if is_signed else b.zext, typ=ir.IntType(2 * x.type.width))
            return b.icmp_unsigned("!=", b.mul(wide(x), wide(y)), wide(result))
        if not is_signed:
            return b.icmp_unsigned("<", *((result, x) if name == "add" else (x, y)))
        return b.icmp_signed("<", b.and_(b.xor(x, result), b.xor(y, result if name == "add" else x)), x.type(0))


for _name in ("add", "sub", "mul"):
    _register_wrap_test(_name)


@defines(first)
def saturating_mul(site: Site, x: LLVM, y: LLVM) -> LLVM:
    """For sizes. A product past 2**62 is 2**62, which is more than can be allocated, and is safe to add to."""
    b, limit = site.b, I64(2**62)
    product, overflows = (b.extract_value(b.umul_with_overflow(x, y), part) for part in (0, 1))
    return b.select(b.or_(overflows, b.icmp_unsigned(">", product, limit)), limit, product)


@defines(lambda arguments: arguments[1])
def select(site: Site, test: LLVM, yes: LLVM, no: LLVM) -> LLVM:
    return site.b.select(test, yes, no)


@defines(first)
def opaque(site: Site, x: LLVM) -> LLVM:
    """The same integer, of which LLVM knows nothing. It costs no instruction."""
    frozen = ir.Instruction(site.b.block, x.type, "freeze", [x])
    site.b._insert(frozen)
    return frozen


@defines(types.boolean)
def within(site: Site, index: LLVM, size: LLVM) -> LLVM:
    return site.b.icmp_unsigned("<", index, size)


@defines(first)
def wrap(site: Site, index: LLVM, size: LLVM) -> LLVM:
    b = site.b
    lowered = b.select(b.icmp_signed("<", index, size), index, b.sub(index, size))
    return b.select(b.icmp_signed("<", index, I64(0)), b.add(index, size), lowered)


@defines(first)
def negative(site: Site, x: LLVM) -> LLVM:
    return site.b.fneg(x) if _is_float(x) else site.b.neg(x)


@defines(first)
def invert(site: Site, x: LLVM) -> LLVM:
    return site.b.not_(x)


@defines(first)
def absolute(site: Site, x: LLVM) -> LLVM:
    return site.builtin("fabs", x) if _is_float(x) else site.builtin("abs", x, I1(0))


@defines(first)
def fma(site: Site, x: LLVM, y: LLVM, z: LLVM) -> LLVM:
    return site.builtin("fma", x, y, z)


@defines(first)
def chain(site: Site, adjoint: LLVM, partial: LLVM) -> LLVM:
    return site.b.select(site.b.fcmp_ordered("==", adjoint, adjoint.type(0)), adjoint, site.b.fmul(adjoint, partial))


def _extreme(site: Site, name: str, wins: LLVM, x: LLVM, y: LLVM) -> LLVM:
    """A NaN always wins. Of two zeros, NumPy gives the second on x86, and on Arm takes -0.0 to be the less."""
    if not _is_float(x):
        return site.b.select(wins, x, y)
    if site.is_on_arm:
        return site.builtin(name, x, y)
    return site.b.select(site.b.or_(wins, site.b.fcmp_unordered("uno", x, x)), x, y)


@defines(first)
def minimum(site: Site, x: LLVM, y: LLVM) -> LLVM:
    return _extreme(site, "minimum", _less(site, x, y), x, y)


@defines(first)
def maximum(site: Site, x: LLVM, y: LLVM) -> LLVM:
    return _extreme(site, "maximum", _less(site, y, x), x, y)


def _divide_any(site: Site, x: LLVM, y: LLVM) -> tuple[LLVM, LLVM]:
    """Floor division and its remainder. The processor traps on 0, and may on -1, so those never reach it."""
    b, zero, one = site.b, x.type(0), x.type(1)
    by_zero = b.icmp_unsigned("==", y, zero)
    if not _is_signed(site):
        safe = b.select(by_zero, one, y)
        return b.select(by_zero, zero, b.udiv(x, safe)), b.urem(x, safe)
    by_minus_one = b.icmp_signed("==", y, x.type(-1))
    safe = b.select(b.or_(by_zero, by_minus_one), one, y)
    quotient, rest = b.sdiv(x, safe), b.srem(x, safe)
    rounded_up = b.and_(b.icmp_signed("!=", rest, zero), b.icmp_signed("<", b.xor(rest, y), zero))
    quotient = b.select(by_minus_one, b.neg(x), b.select(rounded_up, b.sub(quotient, one), quotient))
    return b.select(by_zero, zero, quotient), b.select(rounded_up, b.add(rest, y), rest)


def _divide(site: Site, x: LLVM, y: LLVM, part: int) -> LLVM:
    """The usual operands take branches that are shorter. LLVM divides by a constant with no branch at all."""
    b = site.b
    if site.is_on_gpu or not _is_signed(site):
        return _divide_any(site, x, y)[part]
    result = cgutils.alloca_once_value(b, (x.type(0), x)[part])
    is_constant = site.call(f"llvm.is.constant.{y.type.intrinsic_name}", I1, y)
    are_natural = b.and_(b.icmp_signed(">=", x, x.type(0)), b.icmp_signed(">", y, y.type(0)))
    with b.if_else(b.and_(are_natural, b.not_(is_constant)), likely=True) as (usual, other):
        with usual, b.if_then(b.icmp_signed(">=", x, y)):
            b.store((b.udiv, b.urem)[part](x, y), result)
        with other:
            b.store(_divide_any(site, x, y)[part], result)
    return b.load(result)


@defines(first)
def floor_divide(site: Site, x: LLVM, y: LLVM) -> LLVM:
    return _divide(site, x, y, 0)


@defines(first)
def remainder(site: Site, x: LLVM, y: LLVM) -> LLVM:
    return _divide(site, x, y, 1)


def _shifted(site: Site, shift: Callable[..., LLVM], x: LLVM, count: LLVM, beyond: LLVM) -> LLVM:
    return site.b.select(site.b.icmp_unsigned("<", count, x.type(x.type.width)), shift(x, count), beyond)


@defines(first)
def left_shift(site: Site, x: LLVM, count: LLVM) -> LLVM:
    return _shifted(site, site.b.shl, x, count, x.type(0))


@defines(first)
def right_shift(site: Site, x: LLVM, count: LLVM) -> LLVM:
    if _is_signed(site):
        return _shifted(site, site.b.ashr, x, count, site.b.ashr(x, x.type(x.type.width - 1)))
    return _shifted(site, site.b.lshr, x, count, x.type(0))


@defines(lambda arguments: arguments[1].instance_type)
def cast(site: Site, x: LLVM, target: LLVM) -> LLVM:
    if not _is_float(x) or not isinstance(site.result, types.Integer):
        return site.context.cast(site.b, x, site.types[0], site.result)
    b, type_ = site.b, site.context.get_value_type(site.result)
    via = I32 if type_.width < 32 or site.result == types.int32 else I64
    if SATURATES and not site.is_on_gpu:  # NVVM lacks the instruction
        name = f"llvm.fpto{'s' if site.result.signed or type_.width < 32 else 'u'}i.sat"
        via = I32 if type_.width <= 32 else I64
        return b.trunc(site.call(f"{name}.{via.intrinsic_name}.{x.type.intrinsic_name}", via, x), type_)

    def truncated(value: LLVM) -> LLVM:
        fits = b.fcmp_ordered("<", site.builtin("fabs", value), x.type(2.0 ** (via.width - 1)))
        return b.select(fits, b.fptosi(value, via), via(-(2 ** (via.width - 1))))

    if site.result != types.uint64:
        return b.trunc(truncated(x), type_)
    upper_half = b.xor(truncated(b.fsub(x, x.type(2.0**63))), I64(-(2**63)))
    return b.select(b.fcmp_ordered(">=", x, x.type(2.0**63)), upper_half, truncated(x))


@defines(first)
def reorderable_add(site: Site, total: LLVM, x: LLVM) -> LLVM:
    return site.b.fadd(total, x, flags=("reassoc",))


def _extreme_number(site: Site, name: str, best: LLVM, x: LLVM, nothing: float) -> LLVM:
    """Skips a NaN. The step itself then meets none, and so is one instruction."""
    step = site.builtin(name, best, site.builtin(name, x, x.type(nothing)))
    for flag in ("nnan", "nsz"):
        step.fastmath.add(flag)
    return step


@defines(first)
def reorderable_min(site: Site, best: LLVM, x: LLVM) -> LLVM:
    return _extreme_number(site, "minnum", best, x, np.inf)


@defines(first)
def reorderable_max(site: Site, best: LLVM, x: LLVM) -> LLVM:
    return _extreme_number(site, "maxnum", best, x, -np.inf)


def register_function(name: str, arity: int, write: Callable[..., LLVM], table: dict[str, Any] = INTRINSICS) -> None:
    define = defines(first, name, table)
    define((lambda site, x: write(site, x)) if arity == 1 else (lambda site, x, y: write(site, x, y)))


def _builtin(name: str) -> Callable[..., LLVM]:
    return lambda site, *operands: site.builtin(name, *operands)


def from_c(name: str) -> Callable[..., LLVM]:
    def write(site: Site, *operands: LLVM) -> LLVM:
        type_ = operands[0].type
        return site.call(name if type_ == DOUBLE else f"{name}f", type_, *operands, pure=True)

    return write


C_FUNCTIONS = {
    **{name: (name, 1) for name in SPECIAL},
    **{
        f.__name__: (f.__name__.replace("arc", "a").replace("power", "pow"), f.nin)
        for f in (*C_MATH, *VECTOR_MATH, *INSTRUCTIONS, np.sqrt)
    },
}
"""The scalar table's functions, each with its name in the C library and its arity."""

for _name, (_c_name, _arity) in C_FUNCTIONS.items():
    _is_instruction = getattr(np, _name, None) in (*INSTRUCTIONS, np.sqrt)
    register_function(_name, _arity, _builtin(_name) if _is_instruction else from_c(_c_name))
