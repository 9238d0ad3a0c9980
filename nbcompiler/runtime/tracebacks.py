"""Tracebacks that show the user's lines, inlined helpers included, and nothing of ours."""

from __future__ import annotations

import ast
import itertools
import re
from types import CodeType, FrameType, TracebackType
from typing import TypeVar
from weakref import WeakKeyDictionary

from nbcompiler.ir.graph import Node
from nbcompiler.ir.source import SourceRange
from nbcompiler.ops.classes import PACKAGE

E = TypeVar("E", bound=BaseException)

HOST_NODES: WeakKeyDictionary[CodeType, list[Node | None]] = WeakKeyDictionary()
"""For each host program, the node of each generated line."""


def locate(tree: ast.AST, nodes: list[Node | None]) -> None:
    """Put generated code on the user's lines, for warnings. Its column then says which generated line it was."""
    for syntax in ast.walk(tree):
        if isinstance(syntax, ast.stmt | ast.expr | ast.arg | ast.keyword):
            number, node = syntax.lineno - 1, nodes[syntax.lineno - 1]
            syntax.lineno = node.source.stack()[0].line if node and node.source else 1
            syntax.end_lineno, syntax.col_offset, syntax.end_col_offset = syntax.lineno, number, number


def _first_line(source: SourceRange) -> int:
    """Where the function starts. `inspect`, and so IPython, looks there for the lines to show."""
    if source.function == "<module>":
        return 1
    header = re.compile(rf"\s*def\s+{re.escape(source.function)}\b")
    return next((line for line in range(source.line, 0, -1) if header.match(source.file.line(line))), source.line)


def _frame_at(source: SourceRange) -> TracebackType:
    statement, first = ast.Raise(ast.Name("stop", ast.Load())), _first_line(source)
    for syntax in ast.walk(statement):
        vars(syntax).update(lineno=source.line - first + 1, end_lineno=source.end_line - first + 1)
        vars(syntax).update(col_offset=source.column, end_col_offset=source.end_column)
    code = compile(ast.Module([statement], []), source.file.name, "exec")
    code = code.replace(co_name=source.function, co_qualname=source.function, co_firstlineno=first)
    try:
        exec(code, {"stop": StopIteration, "__name__": "__main__"})
    except StopIteration as stop:
        assert stop.__traceback__ is not None and stop.__traceback__.tb_next is not None
        return stop.__traceback__.tb_next
    raise AssertionError("unreachable")


def _linked(entries: list[TracebackType]) -> TracebackType | None:
    head = None
    for entry in reversed(entries):
        head = TracebackType(head, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return head


def raised_at(error: E, source: SourceRange | None) -> E:
    return error.with_traceback(_linked([_frame_at(frame) for frame in source.stack()] if source else []))


def _is_ours(frame: FrameType) -> bool:
    """By its module's file, since the methods that `dataclass` writes have no file of their own."""
    return any(str(file).startswith(PACKAGE) for file in (frame.f_code.co_filename, frame.f_globals.get("__file__")))


def tidy(error: BaseException) -> None:
    """Replace the host's frames with the user's, and drop the compiler's."""
    entries, entry = list[TracebackType](), error.__traceback__
    unnamed: tuple[int, SourceRange] | None = None  # a region that has not yet named a line, and its place
    while entry is not None:
        code = entry.tb_frame.f_code
        if code in HOST_NODES:
            _, _, column, _ = next(itertools.islice(code.co_positions(), entry.tb_lasti // 2, None))
            node = HOST_NODES[code][column or 0]
            unnamed = (len(entries), node.source) if node and node.source and node.kind == "prim::Region" else None
            if node and node.source and node.kind != "prim::Region":  # a region names its own line, as a snippet does
                entries += map(_frame_at, node.source.stack()[: -1 if "code" in node.attrs else None])
        elif not _is_ours(entry.tb_frame):
            entries.append(entry)
            unnamed = None if entry.tb_frame.f_globals.get("__name__") == "__main__" else unnamed
        entry = entry.tb_next
    if unnamed and isinstance(error, KeyboardInterrupt):  # it came while the region was being compiled or entered
        entries[unnamed[0] :] = map(_frame_at, unnamed[1].stack())
    BaseException.with_traceback(error, _linked(entries))  # its class may forbid setting attributes
