"""Tracebacks that show the user's lines, inlined helpers included, and nothing of ours."""

from __future__ import annotations

import ast
import itertools
import sys
from dataclasses import dataclass, field
from types import CodeType, FrameType, TracebackType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.source import SourceRange
from nbcompiler.ops.values.classes import PACKAGE
from nbcompiler.runtime.frames import NO_NAMESPACE, Held, frames_for, held_at, locals_of, place_of_bare_frame

E = TypeVar("E", bound=BaseException)


@dataclass
class HostCode:
    """What a traceback needs to know of a host program."""

    nodes: list[Node | None]
    """The node of each generated line."""
    names: dict[Value, str]
    originals: dict[Value, Value] = field(default_factory=dict)
    _held: dict[Node, list[Held]] = field(default_factory=dict)

    def variables_at(self, node: Node, frame: FrameType) -> list[tuple[Held, Any]]:
        if node not in self._held:
            self._held[node] = held_at(node, self.names, self.originals)
        values = locals_of(frame)
        return [(held, values[held.host_name]) for held in self._held[node] if held.host_name in values]


HOST_CODE: WeakKeyDictionary[CodeType, HostCode] = WeakKeyDictionary()
ENTERS_STATEMENTS = "__enters_statements__"
"""A global of the generated functions through which the user's code enters a compiled stretch of itself."""


def locate(tree: ast.AST, nodes: list[Node | None], file: str) -> None:
    """Put generated code on the user's lines, for warnings. Its column then says which generated line it was."""
    for syntax in ast.walk(tree):
        if isinstance(syntax, ast.stmt | ast.expr | ast.arg | ast.keyword):
            number, node = syntax.lineno - 1, nodes[syntax.lineno - 1]
            stack = node.source.stack() if node and node.source else []
            syntax.lineno = next((frame.line for frame in reversed(stack) if frame.file.name == file), 1)
            syntax.end_lineno, syntax.col_offset, syntax.end_col_offset = syntax.lineno, number, number


def _linked(entries: list[TracebackType]) -> TracebackType | None:
    """The entries at the end that are linked already stay the objects that they are."""
    head = None
    for entry in reversed(entries):
        head = entry if entry.tb_next is head else TracebackType(head, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return head


def raised_at(error: E, source: SourceRange | None) -> E:
    return error.with_traceback(_linked(frames_for(source.stack(), NO_NAMESPACE) if source else []))


def _is_ours(frame: FrameType) -> bool:
    """By its module's file, since the methods that `dataclass` writes have no file of their own."""
    return any(str(file).startswith(PACKAGE) for file in (frame.f_code.co_filename, frame.f_globals.get("__file__")))


def node_running_in(frame: FrameType, instruction: int | None = None) -> Node | None:
    """The node at which a host program's frame stands. None for any other frame."""
    if frame.f_code not in HOST_CODE:
        return None
    position = (frame.f_lasti if instruction is None else instruction) // 2
    _, _, column, _ = next(itertools.islice(frame.f_code.co_positions(), position, None))
    return HOST_CODE[frame.f_code].nodes[column or 0]


def tidy(error: BaseException | None = None) -> None:
    """Replace the host's frames with the user's, and drop the compiler's. By default, for the exception in flight.

    A frame that has called a compiled stretch of its own statements gives way to the frame that is made for the line
    at fault, if there is one.
    """
    error = error or sys.exception()
    assert error is not None
    entries, entry = list[TracebackType](), error.__traceback__
    caller: int | None = None  # the place of such a frame
    unnamed: tuple[int, SourceRange] | None = None  # a region that has not yet named a line, and its place
    namespace, held = NO_NAMESPACE, list[tuple[Held, Any]]()  # of the host programs since the last frame of the user's

    def frames_at(stack: list[SourceRange]) -> list[TracebackType]:
        is_own = stack and caller is not None and _place_of(entries[caller]) == (stack[0].file.name, stack[0].function)
        return frames_for(stack, namespace, entries[caller] if is_own and caller is not None else None, held)

    while entry is not None:
        frame, made = entry.tb_frame, []
        if node := node_running_in(frame, entry.tb_lasti):
            namespace, held = frame.f_globals, held + HOST_CODE[frame.f_code].variables_at(node, frame)
            unnamed = (len(entries), node.source) if node.source and node.kind == "prim::Region" else None
            if node.source and node.kind != "prim::Region":  # a region names its own line, as a snippet does
                made = frames_at(node.source.stack()[: -1 if "code" in node.attrs else None])
        elif place := place_of_bare_frame(frame):
            made, unnamed = frames_at([place]), None
        elif _is_ours(frame):
            caller = len(entries) - 1 if entries and frame.f_globals.get(ENTERS_STATEMENTS) else caller
        elif frame.f_code not in HOST_CODE:
            made, namespace = [entry], frame.f_globals
            unnamed = None if frame.f_globals.get("__name__") == "__main__" else unnamed
        if made and caller is not None:
            if _place_of(made[0]) == _place_of(entries[caller]):
                del entries[caller]
            caller = None
        entries, held = entries + made, [] if made else held
        entry = entry.tb_next
    if isinstance(error, KeyboardInterrupt) and caller is not None:  # it came during a compilation or an entry
        del entries[caller + 1 :]
    elif isinstance(error, KeyboardInterrupt) and unnamed:
        entries[unnamed[0] :] = frames_at(unnamed[1].stack())
    BaseException.with_traceback(error, _linked(entries))  # its class may forbid setting attributes


def _place_of(entry: TracebackType) -> tuple[str, str]:
    return entry.tb_frame.f_code.co_filename, entry.tb_frame.f_code.co_name
