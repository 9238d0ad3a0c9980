"""The intrinsics on the native heap, and those through which `abi.routines` reach it."""

from __future__ import annotations

import operator
from typing import Any

from numba.core import cgutils, types

from nbcompiler.abi import calling_convention as convention
from nbcompiler.abi.routines import kit
from nbcompiler.runtime.intrinsics.frame import (
    answer_of_heap,
    ask_heap,
    from_word,
    in_python,
    leave_if,
    to_word,
    write_words,
)
from nbcompiler.runtime.intrinsics.kit import I64, LLVM, Site, defines
from nbcompiler.runtime.intrinsics.scalars import maximum, minimum, wrapping_add, wrapping_mul

FAILED = -(2**63)
"""What a routine gives if Python has raised."""


def _heap_words(site: Site, address: LLVM) -> LLVM:
    return site.b.inttoptr(site.b.shl(address, I64(3)), I64.as_pointer())


def _next_page(site: Site, frame: LLVM, words: LLVM) -> LLVM:
    """Make room for a block. Gives -1 if Python has raised."""
    b, height = site.b, site.word(frame, convention.FREE_COUNT)
    is_large = b.icmp_unsigned(">=", words, size := I64(convention.PAGE_WORDS))
    with b.if_then(b.or_(is_large, b.icmp_unsigned("==", b.load(height), I64(0)))):
        answer = answer_of_heap(site, frame, I64(convention.MAKE_ROOM), I64(0), words)
        with b.if_then(b.or_(is_large, b.icmp_signed("<", answer, I64(0)))):
            b.ret(answer)
    b.store(top := b.sub(b.load(height), I64(1)), height)
    page = b.load(site.word(b.inttoptr(b.load(site.word(frame, convention.FREE_PAGES)), I64.as_pointer()), top))
    cgutils.memset(b, _heap_words(site, page), I64(8 * convention.PAGE_WORDS), 0)
    b.store(page, site.word(frame, convention.NEXT_FREE))
    b.store(b.add(page, size), site.word(frame, convention.FREE_END))
    b.store(b.sub(b.load(credit := site.word(frame, convention.HEAP_CREDIT)), I64(8 * convention.PAGE_WORDS)), credit)
    return I64(0)


def _new_block(site: Site, frame: LLVM, words: LLVM, status: LLVM) -> LLVM:
    b, next_free = site.b, site.word(frame, convention.NEXT_FREE)
    with b.if_then(
        b.icmp_unsigned(">=", b.add(b.load(next_free), words), b.load(site.word(frame, convention.FREE_END))),
        likely=False,
    ):
        leave_if(site, site.outlined(_next_page, frame, words), "<", status)
    block = b.load(next_free)
    b.store(b.add(block, words), next_free)
    return block


new_block = defines(types.int64, "new_block")(_new_block)


@defines(lambda arguments: arguments[1].instance_type)
def get(site: Site, address: LLVM, type_: LLVM) -> LLVM:
    return from_word(site.b, site.b.load(_heap_words(site, address)), site.context.get_value_type(site.result))


@defines()
def set_words(site: Site, address: LLVM, values: LLVM) -> None:
    write_words(site, _heap_words(site, address), I64(0), site.unpack(1, values))


@defines(name="move_words")
def _move_words(site: Site, frame: LLVM, target: LLVM, source: LLVM, count: LLVM) -> None:
    cgutils.raw_memmove(site.b, _heap_words(site, target), _heap_words(site, source), count, 8)


@defines()
def collect(site: Site, status: LLVM, checkpoint: LLVM, frame: LLVM, start: LLVM, values: LLVM) -> None:
    credit = site.b.load(site.word(frame, convention.HEAP_CREDIT))
    with site.b.if_then(site.b.icmp_signed("<", credit, I64(0)), likely=False):
        write_words(site, frame, start, site.unpack(4, values))
        ask_heap(site, frame, status, I64(convention.COLLECT), I64(0), checkpoint)


def _unless_failed(site: Site, result: LLVM, status: LLVM) -> LLVM:
    leave_if(site, site.b.sub(result, I64(FAILED)), "==", status)
    return result


@defines(types.int64)
def call(site: Site, frame: LLVM, word: LLVM, arguments: LLVM, status: LLVM) -> LLVM:
    routine, words = site.b.load(site.word(frame, word)), (value for value, _ in site.unpack(2, arguments))
    return _unless_failed(site, site.call_numba(routine, frame, *words), status)


@defines(types.boolean)
def call_out(site: Site, frame: LLVM, word: LLVM, operands: LLVM, answer: LLVM, status: LLVM) -> LLVM:
    b = site.b
    words = [to_word(b, *operand) for operand in site.unpack(2, operands)]
    listed = cgutils.alloca_once_value(b, cgutils.pack_array(b, words, I64))
    routine, description = (b.load(site.word(frame, b.add(word, I64(offset)))) for offset in (0, 1))
    with in_python(site, frame):
        held = site.call_numba(routine, frame, description, listed, site.word(frame, answer))
    return b.icmp_signed("!=", _unless_failed(site, held, status), I64(0))


@defines(types.int64, table={})
def _load_word(site: Site, frame: LLVM, address: LLVM) -> LLVM:
    return site.b.load(_heap_words(site, address))


@defines(table={})
def _store_word(site: Site, frame: LLVM, address: LLVM, word: LLVM) -> None:
    site.b.store(word, _heap_words(site, address))


@defines(table={})
def _copy_words(site: Site, frame: LLVM, target: LLVM, source: LLVM, count: LLVM) -> None:
    """Two to four words go as the first pair and the last. A loop or a call would cost more than the copy."""
    b = site.b
    with b.if_else(b.icmp_unsigned("<=", last := b.sub(count, I64(2)), I64(2)), likely=True) as (few, many):
        with few:
            for first in (I64(0), last):
                cgutils.raw_memcpy(b, *(_heap_words(site, b.add(end, first)) for end in (target, source)), I64(2), 8)
        with many:
            cgutils.raw_memcpy(b, _heap_words(site, target), _heap_words(site, source), count, 8)


@defines(types.int64, table={})
def _new_words(site: Site, frame: LLVM, count: LLVM) -> LLVM:
    return _new_block(site, frame, count, I64(FAILED))


@defines(types.int64, table={})
def _hash_of_bytes(site: Site, frame: LLVM, address: LLVM, count: LLVM) -> LLVM:
    b, function = site.b, site.b.load(site.call("PyHash_GetFuncDef", I64.as_pointer()))
    hashed = site.call_address(function, I64, _heap_words(site, address), count)
    hashed = b.select(b.icmp_signed("==", hashed, I64(-1)), I64(-2), hashed)
    return b.select(b.icmp_signed("==", count, I64(0)), I64(0), hashed)


IN_ROUTINES: dict[Any, Any] = {
    **{operator.getitem: _load_word, operator.setitem: _store_word, kit.new_words: _new_words, kit.bits_at: _load_word},
    **{kit.hash_of_bytes: _hash_of_bytes, min: minimum, max: maximum, int: types.int64, bool: types.boolean},
    **{kit.wrapping_add: wrapping_add, kit.wrapping_mul: wrapping_mul, kit.move_words: _move_words},
    kit.copy_words: _copy_words,
}
"""What stands for a function inside a routine. There the heap is the frame."""
