"""Whether Check and Profile may run a program: they ask first if it could do what copies cannot undo."""

from __future__ import annotations

from collections.abc import Iterator

from nbcompiler.explore.compilation import Compilation, Subject
from nbcompiler.explore.sandbox import CannotRun
from nbcompiler.ir.graph import Node
from nbcompiler.ir.types import Array, Scalar
from nbcompiler.passes.regions.form_regions import TOO_SMALL
from nbcompiler.passes.regions.report import in_python
from nbcompiler.passes.types.broadcasts import ELEMENTWISE

WRITES_FILES = ("save", "savez", "savez_compressed", "savetxt", "tofile", "dump", "memmap")
OUT_OF_SIGHT = ("prim::RpcAsync", "prim::CallFunction")
"""These run code that is not in the graph."""


class UnknownEffects(CannotRun):
    """The program calls Python that may do what copies cannot undo."""


def runnable(compilation: Compilation, allow_effects: bool) -> Subject:
    """The subject, if it may be run. Otherwise raises `CannotRun`."""
    subject = compilation.subject
    if subject is None or subject.arguments is None:
        raise CannotRun("There is no call to run. Explore a function with its arguments.")
    if not allow_effects and (suspects := list(_suspects(compilation))):
        place = next((f"Line {node.source.line}" for node in suspects if node.source), "This program")
        raise UnknownEffects(
            f"{place} calls Python whose effects are unknown, and it would run many times. Arguments, globals, "
            "printed text and random state are protected; files and anything else that it reaches are not."
        )
    return subject


def _suspects(compilation: Compilation) -> Iterator[Node]:
    graph = compilation.stages[-1].graph
    yield from (node for node, _, reason in in_python(graph) if reason != TOO_SMALL and not _is_arithmetic(node))
    yield from (node for node in graph.walk() if node.attrs.get("deferred"))
    yield from filter(_reaches_outside, graph.find("prim::LibraryCall"))
    if compilation.failure:  # nothing may have been placed yet, so any call is suspect
        yield from graph.find("py::call")


def _is_arithmetic(node: Node) -> bool:
    """Whether Python runs only an operator, on plain numbers and arrays."""
    is_operator = node.attrs.get("op") in ELEMENTWISE
    return is_operator and all(isinstance(value.type, Array | Scalar) for value in node.inputs)


def _reaches_outside(call: Node) -> bool:
    names = [call.attrs.get("name"), *(getattr(value.constant, "__name__", "") for value in call.inputs)]
    return call.attrs["op"] in OUT_OF_SIGHT or any(name in WRITES_FILES for name in names)
