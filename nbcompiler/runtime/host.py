"""Loads a host program."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

from nbcompiler.backends.host import generate_host
from nbcompiler.backends.text import source_of
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.runtime.tracebacks import HOST_CODE, HostCode, locate, tidy
from nbcompiler.tasks import Future, fork

Program = Callable[..., Sequence[Any]]
"""Takes a graph's inputs, and gives a sequence of its outputs."""
Entry = Callable[..., Sequence[Any] | None]
"""As a `Program`; or it gives None, having done nothing, to leave the work to Python."""

_serial = itertools.count()


def load_host(graph: Graph, namespace: dict[str, Any], link: Callable[[Node], Entry]) -> Program:
    lines, objects, names = generate_host(graph)
    tree, nodes = ast.parse(source_of(lines)), [line.node for line in lines]
    home = next((node.source.stack()[0] for node in nodes if node and node.source), None)
    file, name = (home.file.name, home.function) if home else ("<nbcompiler>", "<region>")
    locate(tree, nodes, file)
    make = next(c for c in compile(tree, file, "exec", dont_inherit=True).co_consts if isinstance(c, CodeType))
    linked = {x: _fork if x.kind == "prim::Fork" else link(x) for x in objects if isinstance(x, Node)}
    given = [linked[x] if isinstance(x, Node) else x for x in objects]
    program: FunctionType = FunctionType(make, namespace)(*given)
    program.__code__ = _registered(program.__code__, name, HostCode(nodes, names))
    return program


def _registered(code: CodeType, name: str, record: HostCode) -> CodeType:
    """A program's code, and that of the tasks in it, with the nodes of their lines on record."""
    constants = [_registered(c, name, record) if isinstance(c, CodeType) else c for c in code.co_consts]
    # Code objects compare by their contents, so a serial number keeps two programs of the same shape apart.
    code = code.replace(co_name=name, co_consts=(*constants, next(_serial)))
    HOST_CODE[code] = record
    return code


def note_originals(program: Program, inputs: Sequence[Value], originals: Sequence[Value]) -> None:
    """Say what a continuation's inputs were in its region, so that a traceback can tell whose variables they are."""
    HOST_CODE[program.__code__].originals.update(zip(inputs, originals))


def _fork(task: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """The future may outlive the compiled call, so a task tidies its own traceback."""

    def run() -> Any:
        try:
            return task(*arguments)
        except BaseException as error:
            if not isinstance(error, RecursionError):
                tidy(error)
            raise

    return fork(run)
