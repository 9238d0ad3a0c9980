"""A region as a C function `double (double x, void *words)`, which QUADPACK and the root finders call directly."""

from __future__ import annotations

import copy

from llvmlite import ir
from numba.core import types

from nbcompiler.abi import calling_convention as convention
from nbcompiler.runtime.calling.callback import (
    ARGUMENT,
    CALLS,
    FAILED,
    FRAME,
    FREES_GIL,
    INTERRUPTED,
    REGION,
    RESULT,
    STATE,
    WANTED_FLAGS,
)
from nbcompiler.runtime.intrinsics.kit import DOUBLE, I32, I64, LLVM, VOID, Site, defines

CALLS_BETWEEN_PAUSES = 256


def _write_body(site: Site, x: LLVM, words: LLVM) -> None:
    """Once a call has failed, all that follow give 0 at once, so the solver soon ends."""
    b = site.b

    def get(index: int) -> LLVM:
        return b.load(site.word(words, index))

    def holds(word: LLVM) -> LLVM:
        return b.icmp_unsigned("!=", word, I64(0))

    def fail_if(test: LLVM, state: LLVM) -> None:
        with b.if_then(test, likely=False):
            b.store(state, site.word(words, STATE))
            b.ret(DOUBLE(0))

    fail_if(holds(get(STATE)), get(STATE))
    frame = b.inttoptr(get(FRAME), I64.as_pointer())
    reader = b.load(site.word(frame, convention.FLAG_READER))
    b.store(b.bitcast(x, I64), site.word(frame, get(ARGUMENT)))
    b.store(calls := b.add(get(CALLS), I64(1)), site.word(words, CALLS))

    def run() -> None:
        site.call_address(reader, I32)
        b.store(site.call_numba(get(REGION), frame), site.word(frame, convention.STATUS))
        raised = b.zext(site.call_address(reader, I32), I64)
        for word in (convention.NEW_FLAGS, convention.ALL_FLAGS):
            raised = b.or_(raised, b.load(site.word(frame, word)))
        b.store(b.and_(raised, get(WANTED_FLAGS)), site.word(frame, convention.ALL_FLAGS))

    is_due = b.not_(holds(b.urem(calls, I64(CALLS_BETWEEN_PAUSES))))
    with b.if_else(b.or_(is_due, holds(get(FREES_GIL)))) as (without_gil, with_gil):
        with without_gil:
            thread = site.call("PyEval_SaveThread", I64)
            run()
            site.call("PyEval_RestoreThread", VOID, thread)
        with with_gil:
            run()
    status = b.load(site.word(frame, convention.STATUS))
    fail_if(b.icmp_signed("<", status, I64(0)), I64(INTERRUPTED))
    with b.if_then(b.icmp_signed("!=", site.call("PyErr_CheckSignals", I32), I32(0)), likely=False):
        site.call("PyErr_Fetch", VOID, *(site.word(frame, convention.ERROR + part) for part in range(3)))
        fail_if(ir.Constant(ir.IntType(1), 1), I64(INTERRUPTED))
    result = b.bitcast(b.load(site.word(frame, get(RESULT))), DOUBLE)
    is_unusual = holds(b.or_(status, b.load(site.word(frame, convention.ALL_FLAGS))))
    fail_if(b.or_(is_unusual, b.fcmp_unordered("uno", result, result)), I64(FAILED))
    b.ret(result)


@defines(types.int64)
def write_callback(site: Site) -> LLVM:
    """Gives the function's address."""
    function = ir.Function(site.b.module, ir.FunctionType(DOUBLE, [DOUBLE, I64.as_pointer()]), "callback")
    function.linkage = "internal"
    inner = copy.copy(site)
    inner.b = ir.IRBuilder(function.append_basic_block())
    _write_body(inner, *function.args)
    return site.b.ptrtoint(function, I64)
