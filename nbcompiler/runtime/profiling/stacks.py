"""Where CPython keeps a thread's stack, found by looking for things that are known in a live frame."""

from __future__ import annotations

import ctypes
import sys
from types import FrameType
from typing import NamedTuple

from nbcompiler.runtime.profiling.words import FRAME_WORDS

THREAD_STATE_WORDS, C_FRAME = 24, 7
"""Before Python 3.13, this word of a thread's state points to a C frame, which points to the current frame."""
TAG = 7
"""From Python 3.14, the low bits of a frame's references say how they are counted."""

_thread_state = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThreadState_Get", ctypes.pythonapi))


class Layout(NamedTuple):
    holder: int
    """The address of the word that leads to the thread's current frame."""
    hop: int
    """If it leads there through a C frame, which word of that. Otherwise -1."""
    code_at: int
    caller_at: int
    instruction_at: int
    """Words of a frame."""
    bytecode_at: int
    """Bytes into a code object."""


def address_of(frame: FrameType) -> int:
    """Of the interpreter's own record, to which a frame object points just after its `f_back`."""
    return ctypes.c_int64.from_address(id(frame) + object.__basicsize__ + 8).value


def layout() -> Layout:
    """For the calling thread. Raises `ValueError` on an interpreter that is laid out in some other way."""
    frame, state = sys._getframe(), _thread_state()
    own, fields = address_of(frame), (ctypes.c_int64 * THREAD_STATE_WORDS).from_address(state)[:]
    if sys.version_info >= (3, 13):
        holder, hop = fields.index(own), -1
    else:
        holder, hop = C_FRAME, (ctypes.c_int64 * 2).from_address(fields[C_FRAME])[:].index(own)
    found = Layout(state + 8 * holder, hop, *_fields_of(frame))
    del frame  # it would refer to itself, and so keep its callers' variables alive
    return found


def _fields_of(frame: FrameType) -> tuple[int, int, int, int]:
    assert frame.f_back is not None
    head, code = (ctypes.c_int64 * FRAME_WORDS).from_address(address_of(frame))[:], id(frame.f_code)
    instruction = [code < word < code + sys.getsizeof(frame.f_code) and word & ~TAG != code for word in head].index(
        True
    )
    code_at, caller_at = [word & ~TAG for word in head].index(code), head.index(address_of(frame.f_back))
    return code_at, caller_at, instruction, head[instruction] - code - frame.f_lasti
