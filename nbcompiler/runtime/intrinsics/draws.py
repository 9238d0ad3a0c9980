"""The intrinsics that draw from random streams. Those for NumPy's take the address of a `bitgen_t`."""

from __future__ import annotations

from llvmlite import ir
from numba.core import cgutils, types

from nbcompiler.ops.draws import SCRATCH_WORDS, TWISTER_WORDS
from nbcompiler.runtime.intrinsics.kit import DOUBLE, I32, I64, LLVM, Site, defines

STATE, NEXT_DOUBLE = 0, 3
"""Fields of `bitgen_t`, in words."""
TWISTED_TOGETHER = 8


@defines(lambda arguments: arguments[3].instance_type)
def draw(site: Site, routine: LLVM, bitgen: LLVM, parameters: LLVM, type_: LLVM) -> LLVM:
    arguments = [value for value, _ in site.unpack(2, parameters)]
    return site.call_address(routine, site.context.get_value_type(site.result), bitgen, *arguments)


@defines(types.int64)
def zeroed_scratch(site: Site) -> LLVM:
    words = cgutils.alloca_once(site.b, I64, size=SCRATCH_WORDS)
    cgutils.memset(site.b, words, I64(8 * SCRATCH_WORDS), 0)
    return site.b.ptrtoint(words, I64)


def _uniform(site: Site, bitgen: LLVM) -> LLVM:
    fields = site.b.inttoptr(bitgen, I64.as_pointer())
    function, state = (site.b.load(site.word(fields, field)) for field in (NEXT_DOUBLE, STATE))
    return site.call_address(function, DOUBLE, state)


@defines(types.float64)
def legacy_standard_exponential(site: Site, spare: LLVM, bitgen: LLVM) -> LLVM:
    return site.b.fneg(site.builtin("log", site.b.fsub(DOUBLE(1), _uniform(site, bitgen))))


def _point_in_disc(site: Site, bitgen: LLVM) -> tuple[LLVM, LLVM, LLVM]:
    """Two coordinates and the square of the radius, which is neither 0 nor 1."""
    b = site.b
    again, found = b.append_basic_block("again"), b.append_basic_block("found")
    b.branch(again)
    b.position_at_end(again)
    x, y = (b.fsub(b.fmul(DOUBLE(2), _uniform(site, bitgen)), DOUBLE(1)) for _ in range(2))
    square = b.fadd(b.fmul(x, x), b.fmul(y, y))
    b.cbranch(b.and_(b.fcmp_ordered("<", square, DOUBLE(1)), b.fcmp_ordered("!=", square, DOUBLE(0))), found, again)
    b.position_at_end(found)
    return x, y, square


@defines(types.float64)
def legacy_gauss(site: Site, spare: LLVM, bitgen: LLVM) -> LLVM:
    """Marsaglia's polar method, which makes two normal numbers. One waits where NumPy's next call will look for it."""
    b, result = site.b, cgutils.alloca_once(site.b, DOUBLE)
    has_spare, kept = b.inttoptr(spare, I32.as_pointer()), site.word(b.inttoptr(spare, DOUBLE.as_pointer()), 1)
    with b.if_else(had_spare := b.icmp_signed("!=", b.load(has_spare), I32(0))) as (waiting, fresh):
        with waiting:
            b.store(b.load(kept), result)
            b.store(DOUBLE(0), kept)
        with fresh:
            x, y, square = _point_in_disc(site, bitgen)
            stretch = site.builtin("sqrt", b.fdiv(b.fmul(DOUBLE(-2), site.builtin("log", square)), square))
            b.store(b.fmul(stretch, x), kept)
            b.store(b.fmul(stretch, y), result)
    b.store(b.zext(b.not_(had_spare), I32), has_spare)
    return b.load(result)


def _twist(site: Site, words: LLVM) -> LLVM:
    """Make the next 624 words of MT19937. They are written after a copy of the last, so that no index wraps."""
    b, vector = site.b, ir.VectorType(I32, TWISTED_TOGETHER)
    both = cgutils.alloca_once(b, I32, size=2 * TWISTER_WORDS)
    cgutils.raw_memcpy(b, both, words, I64(TWISTER_WORDS), 4)
    with cgutils.for_range_slice(b, I64(0), I64(TWISTER_WORDS), I64(TWISTED_TOGETHER)) as (first, _):
        places = (site.word(both, b.add(first, I64(ahead))) for ahead in (0, 1, 397, TWISTER_WORDS))
        *sources, target = (b.bitcast(place, vector.as_pointer()) for place in places)
        own, following, far = (b.load(source, align=4) for source in sources)
        joined = b.or_(b.and_(own, vector(0x80000000)), b.and_(following, vector(0x7FFFFFFF)))
        twisted = b.xor(b.lshr(joined, vector(1)), b.and_(b.neg(b.and_(joined, vector(1))), vector(0x9908B0DF)))
        b.store(b.xor(far, twisted), target, align=4)
    cgutils.raw_memcpy(b, words, site.word(both, TWISTER_WORDS), I64(TWISTER_WORDS), 4)
    return I64(0)


@defines(types.int64)
def twister_word(site: Site, offset: LLVM, instance: LLVM) -> LLVM:
    """The next 32 bits of a `random.Random`. Only the GIL guards its state, so the region must hold that."""
    b = site.b
    position = b.inttoptr(b.add(instance, offset), I32.as_pointer())
    words = b.gep(position, [I32(1)])
    with b.if_then(b.icmp_unsigned(">=", b.load(position), I32(TWISTER_WORDS)), likely=False):
        site.outlined(_twist, words)
        b.store(I32(0), position)
    word = b.load(b.gep(words, [taken := b.load(position)]))
    b.store(b.add(taken, I32(1)), position)
    word = b.xor(word, b.lshr(word, I32(11)))
    for shift, mask in ((7, 0x9D2C5680), (15, 0xEFC60000)):
        word = b.xor(word, b.and_(b.shl(word, I32(shift)), I32(mask)))
    return b.zext(b.xor(word, b.lshr(word, I32(18))), I64)
