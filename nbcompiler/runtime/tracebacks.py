"""Tracebacks that show the user's lines, inlined helpers included, and nothing of ours."""

from __future__ import annotations

import ast
import itertools
import re
import sys
from functools import lru_cache
from types import CodeType, FrameType, TracebackType
from typing import TypeVar
from weakref import WeakKeyDictionary

from nbcompiler.ir.graph import Node
from nbcompiler.ir.source import SourceRange
from nbcompiler.ops.values.classes import PACKAGE

E = TypeVar("E", bound=BaseException)

HOST_NODES: WeakKeyDictionary[CodeType, list[Node | None]] = WeakKeyDictionary()
"""For each host program, the node of each generated line."""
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


def _first_line(source: SourceRange) -> int:
    """Where the function starts. `inspect`, and so IPython, looks there for the lines to show."""
    if source.function == "<module>":
        return 1
    header = re.compile(rf"\s*def\s+{re.escape(source.function)}\b")
    return next((line for line in range(source.line, 0, -1) if header.match(source.file.line(line))), source.line)


@lru_cache(maxsize=256)
def _code_raising_at(source: SourceRange) -> CodeType:
    statement, first = ast.Raise(ast.Name("stop", ast.Load())), _first_line(source)
    for syntax in ast.walk(statement):
        vars(syntax).update(lineno=source.line - first + 1, end_lineno=source.end_line - first + 1)
        vars(syntax).update(col_offset=source.column, end_col_offset=source.end_column)
    code = compile(ast.Module([statement], []), source.file.name, "exec")
    return code.replace(co_name=source.function, co_qualname=source.function, co_firstlineno=first)


def _frame_at(source: SourceRange) -> TracebackType:
    try:
        exec(_code_raising_at(source), {"stop": StopIteration, "__name__": "__main__"})
    except StopIteration as stop:
        assert stop.__traceback__ is not None and stop.__traceback__.tb_next is not None
        return stop.__traceback__.tb_next
    raise AssertionError("unreachable")


def _linked(entries: list[TracebackType]) -> TracebackType | None:
    """The entries at the end that are linked already stay the objects that they are."""
    head = None
    for entry in reversed(entries):
        head = entry if entry.tb_next is head else TracebackType(head, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return head


def raised_at(error: E, source: SourceRange | None) -> E:
    return error.with_traceback(_linked([_frame_at(frame) for frame in source.stack()] if source else []))


def _is_ours(frame: FrameType) -> bool:
    """By its module's file, since the methods that `dataclass` writes have no file of their own."""
    return any(str(file).startswith(PACKAGE) for file in (frame.f_code.co_filename, frame.f_globals.get("__file__")))


def node_running_in(frame: FrameType, instruction: int | None = None) -> Node | None:
    """The node at which a host program's frame stands. None for any other frame."""
    if frame.f_code not in HOST_NODES:
        return None
    position = (frame.f_lasti if instruction is None else instruction) // 2
    _, _, column, _ = next(itertools.islice(frame.f_code.co_positions(), position, None))
    return HOST_NODES[frame.f_code][column or 0]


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
    while entry is not None:
        frame, made = entry.tb_frame, []
        if node := node_running_in(frame, entry.tb_lasti):
            unnamed = (len(entries), node.source) if node.source and node.kind == "prim::Region" else None
            if node.source and node.kind != "prim::Region":  # a region names its own line, as a snippet does
                made = [_frame_at(place) for place in node.source.stack()[: -1 if "code" in node.attrs else None]]
        elif _is_ours(frame):
            caller = len(entries) - 1 if entries and frame.f_globals.get(ENTERS_STATEMENTS) else caller
        elif frame.f_code not in HOST_NODES:
            made = [entry]
            unnamed = None if frame.f_globals.get("__name__") == "__main__" else unnamed
        if made and caller is not None:
            if _place_of(made[0]) == _place_of(entries[caller]):
                del entries[caller]
            caller = None
        entries += made
        entry = entry.tb_next
    if isinstance(error, KeyboardInterrupt) and caller is not None:  # it came during a compilation or an entry
        del entries[caller + 1 :]
    elif isinstance(error, KeyboardInterrupt) and unnamed:
        entries[unnamed[0] :] = map(_frame_at, unnamed[1].stack())
    BaseException.with_traceback(error, _linked(entries))  # its class may forbid setting attributes


def _place_of(entry: TracebackType) -> tuple[str, str]:
    return entry.tb_frame.f_code.co_filename, entry.tb_frame.f_code.co_name
