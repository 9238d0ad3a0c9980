"""Strings as data. A short one is packed into its reference, and any other is in the heap (`abi/heap_layout.py`).

Only what needs the layout is here. Searches and joins are plain Python, in `prelude`.
"""

from __future__ import annotations

from collections.abc import Callable

from nbcompiler.abi import heap_layout as at
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import STR
from nbcompiler.library.declare import decomposition
from nbcompiler.library.python.iteration import ITEMS_OF_BOXES, Items, checked_index, slice_bounds
from nbcompiler.library.python.numbers import checked
from nbcompiler.library.tracing.conversions import as_index, to_slots
from nbcompiler.library.tracing.queries import describe, is_string
from nbcompiler.library.tracing.tracer import Box, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import either, first_where, new_block, new_string, set_word, when, word

LATIN, LAST_CODE, LONGEST = 256, 0x10FFFF, 2**28
FNV_PRIME = 0x100000001B3


def reference(b: Tracer, x: Traced) -> Value:
    if not is_string(x):
        raise Unsupported(f"a string is needed here, not {describe(x)}")
    return to_slots(b, x, STR)[0]


def _is_short(b: Tracer, text: Value) -> Value:
    return b.op("lt", text, 0)


def _length(b: Tracer, text: Value) -> Value:
    return either(b, _is_short(b, text), lambda: b.op("and", b.sub(-1, text), at.SHORT), lambda: word(b, text))


def _code_at(b: Tracer, text: Value, position: Value) -> Value:
    def unpacked() -> Value:
        return b.op("and", b.op("shr", b.sub(-1, text), b.add(b.mul(position, 8), at.LENGTH_BITS)), LATIN - 1)

    return either(b, _is_short(b, text), unpacked, lambda: word(b, word(b, text, at.CHARACTERS), position))


def _append(b: Tracer, block: Value, count: Value, code_at: Callable[[Value], Value]) -> None:
    end = word(b, block, at.END)
    b.fold_over(0, count, [], lambda k: set_word(b, end, k, code_at(k)) or [])  # type: ignore[func-returns-value]
    set_word(b, block, at.END, b.add(end, count))


def _empty_block(b: Tracer, room: Value) -> Value:
    block = new_block(b, b.add(room, at.BLOCK_WORDS))
    set_word(b, block, at.END, first := b.add(block, at.BLOCK_WORDS))
    set_word(b, block, at.LIMIT, b.add(first, room))
    return block


def _made(
    b: Tracer, length: Value, code_at: Callable[[Value], Value], in_heap: Callable[[], Value] | None = None
) -> Box:
    """A string that can be packed always is, so two short strings are equal only if their references are."""

    def pack(k: Value, bits: Value, codes: Value) -> list[Value]:
        shift = b.add(b.mul(k, 8), at.LENGTH_BITS)
        return [b.op("or", bits, b.op("shl", code := code_at(k), shift)), b.op("or", codes, code)]

    def copied() -> Value:
        _append(b, block := _empty_block(b, length), length, code_at)
        return new_string(b, length, b.add(block, at.BLOCK_WORDS), block)

    may_be_short = b.op("le", length, at.SHORT)
    start = [length, b.index(0)]
    count = b.select(may_be_short, length, 0)
    bits, codes = pack(b.index(0), *start) if length.constant == 1 else b.fold_over(0, count, start, pack)
    is_short = b.all(may_be_short, b.op("lt", codes, LATIN))
    return Box(either(b, is_short, lambda: b.sub(-1, bits), in_heap or copied), STR)


def _character(b: Tracer, code: Value) -> Box:
    return _made(b, b.index(1), lambda _: code)


def concatenated(b: Tracer, left: Value, right: Value) -> Box:
    """`text += more` in a loop takes linear time in all, as it does in CPython."""
    first, second = _length(b, left), _length(b, right)
    total = b.add(first, second)
    b.guard(b.op("lt", total, LONGEST))

    def code_at(k: Value) -> Value:
        return either(
            b, b.op("lt", k, first), lambda: _code_at(b, left, k), lambda: _code_at(b, right, b.sub(k, first))
        )

    def can_grow() -> Value:
        block, end = word(b, left, at.BLOCK), b.add(word(b, left, at.CHARACTERS), first)
        return b.all(b.op("eq", end, word(b, block, at.END)), b.op("le", b.add(end, second), word(b, block, at.LIMIT)))

    def moved() -> Value:
        _append(b, block := _empty_block(b, b.add(total, first)), first, lambda k: _code_at(b, left, k))
        return block

    def in_heap() -> Value:
        has_room = either(b, _is_short(b, left), lambda: b.flag(False), can_grow)
        block = either(b, has_room, lambda: word(b, left, at.BLOCK), moved)
        _append(b, block, second, lambda k: _code_at(b, right, k))
        return new_string(b, total, b.sub(word(b, block, at.END), total), block)

    return _made(b, total, code_at, in_heap)


def repeated(b: Tracer, text: Value, times: Value) -> Box:
    total = checked(b, "mul", length := _length(b, text), b.op("max", times, 0))
    b.guard(b.op("lt", total, LONGEST))
    return _made(b, total, lambda k: _code_at(b, text, b.op("mod", k, length)))


def are_equal(b: Tracer, left: Value, right: Value) -> Value:
    def alike() -> Value:
        first, second, length = word(b, left, at.CHARACTERS), word(b, right, at.CHARACTERS), word(b, left)
        count = b.select(b.op("eq", length, word(b, right)), length, 0)
        return b.op("eq", first_where(b, count, lambda k: b.op("ne", word(b, first, k), word(b, second, k))), length)

    if left.is_constant or right.is_constant:
        return b.op("eq", left, right)
    are_long = b.all(b.op("le", 0, b.op("or", left, right)), b.op("ne", left, right))
    return either(b, are_long, alike, lambda: b.op("eq", left, right))


def difference(b: Tracer, left: Value, right: Value) -> Value:
    """Negative if `left` comes first, and 0 if the two are equal."""
    first, second = _length(b, left), _length(b, right)
    shared = b.op("min", first, second)

    def gap(k: Value) -> Value:
        return b.sub(_code_at(b, left, k), _code_at(b, right, k))

    place = first_where(b, shared, lambda k: b.op("ne", gap(k), 0))
    return either(b, b.op("lt", place, shared), lambda: gap(place), lambda: b.sub(first, second))


def hash_of(b: Tracer, text: Value) -> Value:
    def compute() -> None:
        first = word(b, text, at.CHARACTERS)
        (mixed,) = b.fold_over(
            0, word(b, text), [b.index(0)], lambda k, h: [b.op("mul", b.op("xor", h, word(b, first, k)), FNV_PRIME)]
        )
        set_word(b, text, at.HASH, b.op("or", mixed, 1))

    def remembered() -> Value:
        when(b, b.op("eq", word(b, text, at.HASH), 0), compute)
        return word(b, text, at.HASH)

    return either(b, _is_short(b, text), lambda: text, remembered)


@decomposition("builtins::len", on=str)
def length(b: Tracer, x: Traced) -> Traced:
    return len(x) if type(x) is str else Number(_length(b, reference(b, x)))


@decomposition("py::truth", on=str)
def is_not_empty(b: Tracer, x: Traced) -> Traced:
    return bool(x) if type(x) is str else Number(b.op("ne", reference(b, x), reference(b, "")))


@decomposition("py::getitem", on=str)
def part(b: Tracer, x: Traced, index: Traced) -> Box:
    size = _length(b, text := reference(b, x))
    if type(index) is not slice:
        return _character(b, _code_at(b, text, checked_index(b, as_index(b, index), size)))
    start, step, count = slice_bounds(b, index, size)

    def shared() -> Value:
        return new_string(b, count, b.add(word(b, text, at.CHARACTERS), start), word(b, text, at.BLOCK))

    return _made(
        b, count, lambda k: _code_at(b, text, b.add(start, b.mul(k, step))), shared if step.constant == 1 else None
    )


@decomposition(ord)
def ord_(b: Tracer, x: Traced, /) -> Number:
    b.guard(b.op("eq", _length(b, text := reference(b, x)), 1))
    return Number(_code_at(b, text, b.index(0)))


@decomposition(chr)
def chr_(b: Tracer, number: Traced, /) -> Box:
    b.guard(b.op("index::within", code := as_index(b, number), LAST_CODE + 1))
    return _character(b, code)


def _characters(b: Tracer, x: Traced) -> Items:
    text = reference(b, x)
    return Items(_length(b, text), lambda position: _character(b, _code_at(b, text, position)))


ITEMS_OF_BOXES[str] = _characters
