"""The intrinsics of a native function that calls itself. It takes the frame, a count of its work, and numbers."""

from __future__ import annotations

from numba.core import cgutils, types

from nbcompiler.abi.calling_convention import CHECK_FAILED, STOPPED
from nbcompiler.runtime.intrinsics.frame import WORK_BETWEEN_POLLS, add_work, from_word, leave, poll_now, to_word
from nbcompiler.runtime.intrinsics.kit import I8, I64, LLVM, Site, defines


def _call(site: Site, code: LLVM, frame: LLVM, work: LLVM, arguments: LLVM, position: int) -> LLVM:
    values = [site.b.zext(x, I8) if type_ == types.boolean else x for x, type_ in site.unpack(position, arguments)]
    return from_word(site.b, site.call_numba(code, frame, work, *values), site.context.get_value_type(site.result))


def _stopped(site: Site, frame: LLVM) -> LLVM:
    return site.b.load(site.word(frame, STOPPED))


@defines(lambda arguments: arguments[3].instance_type)
def start_recursion(site: Site, frame: LLVM, word: LLVM, arguments: LLVM, type_: LLVM, status: LLVM) -> LLVM:
    """Its address is in the frame. If it was interrupted, the caller is left."""
    work = cgutils.alloca_once_value(site.b, I64(0))
    result = _call(site, site.b.load(site.word(frame, word)), frame, work, arguments, 2)
    add_work(site, site.b.load(work))
    with site.b.if_then(site.b.icmp_signed(">", _stopped(site, frame), I64(CHECK_FAILED)), likely=False):
        leave(site, status)
    return result


@defines(lambda arguments: arguments[3].instance_type)
def recur(site: Site, frame: LLVM, work: LLVM, arguments: LLVM, type_: LLVM) -> LLVM:
    """If a check has failed further in, or a signal has come, this call ends too."""
    result = _call(site, site.b.ptrtoint(site.b.function, I64), frame, work, arguments, 2)
    with site.b.if_then(site.b.icmp_signed("!=", _stopped(site, frame), I64(0)), likely=False):
        leave(site, I64(0))
    return result


@defines()
def count_call(site: Site, frame: LLVM, work: LLVM, cost: LLVM) -> None:
    b = site.b
    b.store(done := b.add(b.load(work), cost), work)
    with b.if_then(b.icmp_unsigned(">", done, I64(WORK_BETWEEN_POLLS)), likely=False):
        b.store(I64(0), work)
        poll_now(site, frame, I64(0))


@defines(types.int64)
def as_word(site: Site, x: LLVM) -> LLVM:
    return to_word(site.b, x, site.types[0])
