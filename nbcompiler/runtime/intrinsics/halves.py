"""Half floats. An element is 16 bits in memory, and in a register it is the float32 of the same value.

Most processors convert with one instruction. On the others LLVM would call a library that is not linked, so there, and
on a GPU, the conversions are written out. Either way a value that is too large raises the flag for overflow.
"""

from __future__ import annotations

import copy

import numpy as np
from llvmlite import ir
from numba.core import types

from nbcompiler.runtime.intrinsics.kit import DOUBLE, I32, I64, LLVM, Site, defines

I16, HALF, FLOAT = ir.IntType(16), ir.HalfType(), ir.FloatType()
LIMITS, SINGLE = np.finfo(np.float16), np.finfo(np.float32)

SIGN, INFINITY, LEAST_NORMAL = 0x8000, 0x7C00, 0x0400
"""As the bits of a half."""
SPARE_BITS = SINGLE.nmant - LIMITS.nmant
SPARE_EXPONENT = SINGLE.maxexp - LIMITS.maxexp
ONE_HALF = int(np.float32(0.5).view(np.int32))
"""Just above 0.5, float32s are spaced as the subnormal halves are."""
NARROWING = "__truncdfhf2"


def _with_precision_of_half(site: Site, x: LLVM) -> LLVM:
    """Round to the bits that a half has, by adding a power of two that pushes the others out, and taking it away."""
    b, (word, own) = site.b, (I64, np.finfo(np.float64)) if x.type == DOUBLE else (I32, SINGLE)

    def bits_of(number: float) -> LLVM:
        return word(int(own.dtype.type(number).view(f"i{own.dtype.itemsize}")))

    power = b.and_(bits := b.bitcast(x, word), bits_of(np.inf))
    for comparison, bound in (("<", bits_of(2.0**LIMITS.minexp)), (">", bits_of(2.0**LIMITS.maxexp))):
        power = b.select(b.icmp_signed(comparison, power, bound), bound, power)
    large = b.bitcast(b.add(power, word((own.nmant - LIMITS.nmant) << own.nmant)), x.type)
    size = b.fptrunc(b.fsub(b.fadd(site.builtin("fabs", x), large), large), FLOAT)
    sign = b.shl(b.trunc(b.lshr(bits, word(word.width - 1)), I32), I32(31))
    return b.bitcast(b.or_(b.bitcast(size, I32), sign), FLOAT)


def _rounded(site: Site, x: LLVM) -> LLVM:
    overflowing = site.b.fmul(_with_precision_of_half(site, x), FLOAT(2.0**SPARE_EXPONENT))
    return site.b.fmul(overflowing, FLOAT(2.0**-SPARE_EXPONENT))


def _packed(site: Site, x: LLVM) -> LLVM:
    b, size = site.b, site.builtin("fabs", x)
    shifted = b.lshr(b.bitcast(size, I32), I32(SPARE_BITS))
    normal = b.sub(shifted, I32(SPARE_EXPONENT << LIMITS.nmant))
    subnormal = b.sub(b.bitcast(b.fadd(size, FLOAT(0.5)), I32), I32(ONE_HALF))
    finite = b.select(b.icmp_signed("<", normal, I32(LEAST_NORMAL)), subnormal, normal)
    bits = b.select(b.icmp_signed("<", normal, I32(INFINITY)), finite, b.and_(shifted, I32(SIGN - 1)))
    return b.trunc(b.or_(bits, b.and_(b.lshr(b.bitcast(x, I32), I32(16)), I32(SIGN))), I16)


def _define_narrowing(site: Site) -> None:
    """LLVM may merge two conversions into one from float64, for which x86 has no instruction, and then calls this."""
    if NARROWING not in site.b.module.globals:
        function = ir.Function(site.b.module, ir.FunctionType(HALF, [DOUBLE]), NARROWING)
        function.linkage, inner = "weak_odr", copy.copy(site)
        inner.b = ir.IRBuilder(function.append_basic_block())
        inner.b.ret(inner.b.bitcast(_packed(inner, _rounded(inner, *function.args)), HALF))


@defines(types.float32)
def round_to_half(site: Site, x: LLVM) -> LLVM:
    """The nearest half to any number. A float64 is rounded just once, as NumPy rounds it."""
    x = x if x.type == DOUBLE else site.context.cast(site.b, x, site.types[0], types.float32)
    if not site.has("f16c"):
        return _rounded(site, x)
    _define_narrowing(site)
    return site.b.fpext(site.b.fptrunc(_with_precision_of_half(site, x) if x.type == DOUBLE else x, HALF), FLOAT)


@defines(types.uint16)
def pack_half(site: Site, x: LLVM) -> LLVM:
    """The bits of a value that a half holds exactly."""
    if not site.has("f16c"):
        return _packed(site, x)
    _define_narrowing(site)
    return site.b.bitcast(site.b.fptrunc(x, HALF), I16)


@defines(types.float32)
def unpack_half(site: Site, bits: LLVM) -> LLVM:
    b = site.b
    if site.has("f16c"):
        return b.fpext(b.bitcast(bits, HALF), FLOAT)
    size, sign = (b.and_(b.zext(bits, I32), I32(mask)) for mask in (SIGN - 1, SIGN))
    bias = I32(SPARE_EXPONENT << SINGLE.nmant)
    normal = b.add(b.shl(size, I32(SPARE_BITS)), bias)
    subnormal = b.bitcast(b.fsub(b.bitcast(b.add(size, I32(ONE_HALF)), FLOAT), FLOAT(0.5)), I32)
    finite = b.select(b.icmp_signed("<", size, I32(LEAST_NORMAL)), subnormal, normal)
    wide = b.select(b.icmp_signed("<", size, I32(INFINITY)), finite, b.add(normal, bias))
    return b.bitcast(b.or_(wide, b.shl(sign, I32(16))), FLOAT)
