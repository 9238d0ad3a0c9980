"""A memory handler for NumPy that keeps the last few large arrays' memory, for the next ones of the same size.

The C library hands large blocks back to the system, and new pages cost more to clear than a fused loop does to fill
them. Only our own large arrays get this handler. They are ordinary arrays, and NumPy calls it with the GIL held.
"""

from __future__ import annotations

from typing import Any

from nbcompiler.runtime.calling.handler_words import BLOCKS, FREE, LEAST_BYTES, MALLOC, MOST_BYTES, PLACES
from nbcompiler.runtime.intrinsics.kit import I64, LLVM, VOID, Site, defines


def _place(site: Site, words: LLVM, number: int) -> tuple[LLVM, LLVM]:
    """Where a block's address is kept, and its size, which is 0 if there is none. The newest comes first."""
    return site.word(words, BLOCKS + 2 * number), site.word(words, BLOCKS + 2 * number + 1)


def _take(site: Site, words: LLVM, size: LLVM) -> None:
    b = site.b
    for number in range(PLACES):
        block, held = _place(site, words, number)
        with b.if_then(b.and_(b.icmp_unsigned("==", b.load(held), size), b.icmp_unsigned("!=", size, I64(0)))):
            b.store(I64(0), held)
            b.ret(b.load(block))
    b.ret(site.call_address(b.load(site.word(words, MALLOC)), I64, I64(0), size))


def _keep(site: Site, words: LLVM, block: LLVM, size: LLVM) -> None:
    """Each block moves down a place, as far as the first empty one. Whatever passes the limits is freed."""
    b, total = site.b, I64(0)

    def free(address: LLVM, length: LLVM) -> None:
        site.call_address(b.load(site.word(words, FREE)), VOID, I64(0), address, length)

    with b.if_then(b.icmp_unsigned(">", b.sub(size, I64(LEAST_BYTES)), I64(MOST_BYTES - LEAST_BYTES))):
        free(block, size)
        b.ret_void()
    for number in range(PLACES):
        place, held = _place(site, words, number)
        is_moving, old_block, old_size = b.icmp_unsigned("!=", size, I64(0)), b.load(place), b.load(held)
        b.store(b.select(is_moving, block, old_block), place)
        b.store(here := b.select(is_moving, size, old_size), held)
        block, size, total = old_block, b.select(is_moving, old_size, I64(0)), b.add(total, here)
        with b.if_then(b.and_(b.icmp_unsigned(">", total, I64(MOST_BYTES)), b.icmp_unsigned("!=", here, I64(0)))):
            free(b.load(place), here)
            b.store(I64(0), held)
    with b.if_then(b.icmp_unsigned("!=", size, I64(0))):
        free(block, size)
    b.ret_void()


@defines(table={})
def write_functions(site: Site, addresses: LLVM) -> None:
    site.b.store(site.c_function(_take, I64, I64.as_pointer(), I64), site.word(addresses, 0))
    site.b.store(site.c_function(_keep, VOID, I64.as_pointer(), I64, I64), site.word(addresses, 1))


def functions(addresses: Any) -> Any:
    """Give the addresses of the handler's `malloc` and `free`."""
    write_functions(addresses)
    return 0
