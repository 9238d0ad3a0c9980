"""Tells LLVM that the iterations of a loop touch no common memory, so that it vectorises with no checks for overlap.

It would otherwise test each pair of pointers at run time, give up if there are many, and often test ranges so wide that
neighbouring rows of one array seem to overlap.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from llvmlite import ir


class _Distinct(ir.MDValue):  # type: ignore[misc]
    """Metadata that stands for itself, whatever it holds."""

    def __init__(self, module: Any) -> None:
        super().__init__(module, (), str(len(module.metadata)))

    def descr(self, text: list[str]) -> None:
        text.append("distinct ")
        super().descr(text)

    __eq__, __hash__ = object.__eq__, object.__hash__


def mark_parallel(blocks: Iterable[Any], latch: Any, vectors: int) -> None:
    """`latch` is the jump back to the start of the loop. It takes so many `vectors` at once; if 0, LLVM chooses."""
    module = latch.module
    group, loop = _Distinct(module), _Distinct(module)
    loop.operands = loop, module.add_metadata(["llvm.loop.parallel_accesses", group])
    if vectors:
        loop.operands += (module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(vectors)]),)
    latch.set_metadata("llvm.loop", loop)
    for step in (step for block in blocks for step in block.instructions):
        if isinstance(step, ir.LoadInstr | ir.StoreInstr):
            step.set_metadata("llvm.access.group", group)
