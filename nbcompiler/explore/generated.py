"""The code that the back end writes for the last stage, and what LLVM makes of it."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers.asm import GasLexer, LlvmLexer
from pygments.lexers.ptx import PtxLexer
from pygments.lexers.python import PythonLexer

from nbcompiler import pipeline
from nbcompiler.backends.cpu import RegionProgram
from nbcompiler.backends.cuda.driver import DeviceProgram
from nbcompiler.backends.cuda.kernel import Kernel
from nbcompiler.backends.text import Line, source_of
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.runner import kind_of
from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.highlight import MlirLexer, highlight
from nbcompiler.explore.remarks import vector_remarks
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.runtime.cuda.discovery import HOW_TO_INSTALL
from nbcompiler.runtime.cuda.ptx import ptx_of

UNWRITTEN = ("prim::Constant", "prim::Param")
NARROWEST = 60
"""The characters that fit in a narrow pane."""


def _native_regions(graph: Graph) -> list[Node]:
    subgraphs = pipeline.regions(graph)
    return [node for node in graph.walk() if node.attrs.get("subgraph") in subgraphs]


def numba_lines(graph: Graph) -> list[dict[str, Any]]:
    """Each region's function, and then its kernels."""
    rows: list[dict[str, Any]] = []
    for region in _native_regions(graph):
        program = kind_of(region).generate(region)
        functions = [program.lines, *(kernel.lines for kernel in program.kernels.values())]
        functions += [kernel.lines for kernel in _on_gpu(program)]
        shown_with = partial(_with_inlined, {line.node for lines in functions for line in lines})
        for (owner, title), lines in zip(_functions(region), functions):
            rows += _titled(owner, f"# {title}", _rows(lines, PythonLexer(), shown_with))
        for owner, function in zip(region.subgraph.find("prim::Recursion"), program.functions.values()):
            rows += _titled(owner, "# a function that calls itself", _rows(function.lines, PythonLexer(), shown_with))
    return rows


def _on_gpu(program: RegionProgram) -> list[Kernel]:
    requests = program.requests if isinstance(program, DeviceProgram) else []
    return [request.kernel for request in requests if request.kernel]


def _with_inlined(have_lines: Container[Node | None], node: Node) -> list[str]:
    """A line shows its own node, and those that were written into it as subexpressions."""
    found = [node]
    for user in found:  # grows as operands are met
        operands = dict.fromkeys(value.node for value in user.inputs if value.node.kind not in UNWRITTEN)
        found += [operand for operand in operands if operand not in have_lines and operand not in found]
    return [str(each.id) for each in found]


def mlir_rows(compilation: Compilation) -> list[dict[str, Any]]:
    """The export is a compilation of its own, so its lines find their nodes by their places in the source."""
    assert compilation.subject and compilation.subject.export
    try:
        lines = compilation.subject.export()
    except CompileError as refusal:
        told = [*str(refusal).removesuffix(refusal.advice).splitlines(), *textwrap.wrap(refusal.advice, NARROWEST)]
        return [{"runs": ["", f"// {line}"], "keys": []} for line in told]
    typed = [parts for stage, parts in zip(compilation.stages, compilation.parts) if stage.phase == "types"]
    keys = {part.node.source: [key] for key, part in typed[-1].items() if part.node.source and not part.is_constant}
    return _rows(lines, MlirLexer(), lambda node: keys.get(node.source, []) if node.source else [])


def _rows(lines: Sequence[Line], lexer: Lexer, keys_of: Callable[[Node], list[str]]) -> list[dict[str, Any]]:
    runs = highlight("\n".join(line.text for line in lines), lexer)
    return [{"runs": own, "keys": keys_of(line.node) if line.node else []} for own, line in zip(runs, lines)]


def _unmapped(text: str, lexer: Lexer) -> list[dict[str, Any]]:
    """Rows of text that has no map back to nodes."""
    return [{"runs": runs, "keys": []} for runs in highlight(text.expandtabs().rstrip(), lexer)]


def machine_code(graph: Graph) -> dict[str, Any]:
    """LLVM IR, assembly and PTX, and whether each innermost loop was vectorised. This compiles, so it is slow."""
    found: dict[str, Any] = {"llvm": [], "assembly": [], "vectors": {}}
    for region in _native_regions(graph):
        with compiling(graph):
            native = kind_of(region)(region)
        for (owner, title), kernel in zip(list(_functions(region))[1:], _on_gpu(native.program)):
            found["assembly"] += _titled(owner, f"// {title}, as PTX", _unmapped(_ptx(kernel), PtxLexer()))
        for (owner, title), code in zip(_functions(region), [native.code, *native.kernels.values()]):
            found["llvm"] += _titled(owner, f"; {title}", _unmapped(code.llvm, LlvmLexer()))
            found["assembly"] += _titled(owner, f"# {title}", _unmapped(code.assembly, GasLexer()))
            found["vectors"] |= dict(vector_remarks(owner, code.llvm))
    return found


def _ptx(kernel: Kernel) -> str:
    if not find_spec("numba_cuda"):
        return f"// PTX needs numba-cuda, though no GPU. {HOW_TO_INSTALL}"
    return ptx_of(source_of(kernel.lines), kernel.parameters)


def _functions(region: Node) -> Iterator[tuple[Node, str]]:
    """The nodes that become functions, in the order in which the back end writes them."""
    for node in [region, *region.subgraph.find("prim::FusionGroup")]:
        noun = "region" if node is region else "kernel"
        yield node, f"the {noun} at line {node.source.line}" if node.source else f"the {noun}"


def _titled(owner: Node, title: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"runs": ["comment", title], "keys": [str(owner.id)]}, *rows, {"runs": [], "keys": []}]
