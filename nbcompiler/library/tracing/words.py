"""Words of the native heap, and the control flow that decompositions on them need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nbcompiler.abi import heap_layout as at
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import I64, Scalar
from nbcompiler.library.tracing.tracer import Unsupported
from nbcompiler.ops.build.builder import Builder
from nbcompiler.ops.build.simplify import Operand

LONGEST_CONSTANT = 128


def word(b: Builder, address: Value, offset: Value | int = 0) -> Value:
    return b.value("heap::get", [b.add(address, offset)], I64)


def set_word(b: Builder, address: Value, offset: Value | int, value: Operand) -> None:
    b.insert("heap::set", [b.add(address, offset), b.index(value)])


def new_block(b: Builder, words: Value | int) -> Value:
    return b.value("heap::new", [b.index(words)], I64)


def query(b: Builder, routine: Callable[..., Any], *operands: Value | int, type_: Scalar = I64) -> Value:
    """Inline a routine that changes nothing that a program can see, and allocates nothing."""
    return b.value("heap::query", map(b.index, operands), type_, routine=routine)


def call(b: Builder, routine: Callable[..., int], *words: Value | int) -> Value:
    return b.value("heap::call", map(b.index, words), I64, routine=routine)


def when(b: Builder, test: Value, act: Callable[[], object]) -> None:
    if not test.is_constant or test.constant:
        with b.before(b.branch(test).blocks[0].end):
            act()


def either(b: Builder, test: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    """As `select`, but only the chosen one is computed, so it may read memory."""
    if test.is_constant:
        return yes() if test.constant else no()
    branch = b.branch(test)
    for arm, compute in zip(branch.blocks, (yes, no)):
        with b.before(arm.end):
            arm.end.add_input(compute())
    return branch.add_output(branch.blocks[0].results[0].type)


def first_where(b: Builder, stop: Value, test: Callable[[Value], Value]) -> Value:
    """The least position below `stop` at which a test holds, or else `stop`."""
    loop = b.open_loop(0, stop, b.flag(True), [stop], role="fold")
    (body,) = loop.blocks
    with b.before(body.end):
        holds = test(body.params[0])
        body.end.set_inputs([b.op("not", holds), b.select(holds, body.params[0], stop)])
    if body.results[0].constant:  # the test never holds
        loop.destroy()
        return stop
    return loop.output


def new_string(b: Builder, length: Operand, first: Value, block: Value) -> Value:
    header = new_block(b, at.STRING_WORDS)
    for offset, value in ((at.LENGTH, length), (at.CHARACTERS, first), (at.BLOCK, block)):
        set_word(b, header, offset, value)
    return header


def constant_string(b: Builder, text: str) -> Value:
    if (short := at.packed(text)) is not None:
        return b.index(short)
    if len(text) > LONGEST_CONSTANT:
        raise Unsupported("the string is too long to be written out")
    block = new_block(b, at.BLOCK_WORDS + len(text))  # its end and its limit stay 0, so nothing grows into it
    for offset, character in enumerate(text, at.BLOCK_WORDS):
        set_word(b, block, offset, ord(character))
    return new_string(b, len(text), b.add(block, at.BLOCK_WORDS), block)
