"""Floats and bits from the Mersenne Twister of a `random.Random`. `prelude/draws.py` has its methods."""

from __future__ import annotations

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import F64, I64
from nbcompiler.library.declare import decomposition
from nbcompiler.library.prelude.primitives import next_bits, next_float
from nbcompiler.library.tracing.conversions import as_index
from nbcompiler.library.tracing.tracer import Box, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import either
from nbcompiler.ops.draws import TWISTER, address_for


def _leading_bits(b: Tracer, source: Box, count: Value | int) -> Value:
    """Of the next 32."""
    if address_for(TWISTER) is None:
        raise Unsupported("this Python keeps the state of `random` in an unknown way")
    b.did_write()
    return b.op("shr", b.value("random::draw", [source.address], I64, routine=TWISTER), b.sub(32, count))


@decomposition(next_float)
def float_of_53_bits(b: Tracer, source: Box) -> Number:
    high, low = _leading_bits(b, source, 27), _leading_bits(b, source, 26)
    return Number(b.op("mul", b.cast(b.op("or", b.op("shl", high, 26), low), F64.dtype), 2.0**-53))


@decomposition(next_bits)
def bits(b: Tracer, source: Box, wanted: Traced) -> Number:
    b.guard(b.op("lt", 0, count := as_index(b, wanted)), b.op("lt", count, 64))
    low = _leading_bits(b, source, b.op("min", count, 32))

    def with_high_word() -> Value:
        return b.op("or", low, b.op("shl", _leading_bits(b, source, b.sub(count, 32)), 32))

    return Number(either(b, b.op("le", count, 32), lambda: low, with_high_word))
