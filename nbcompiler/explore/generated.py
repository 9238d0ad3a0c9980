"""The code that the back end writes for the last stage, and what LLVM makes of it."""

from __future__ import annotations

import re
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
from nbcompiler.dispatch import kind_of
from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.highlight import MlirLexer, highlight
from nbcompiler.ir.control import Loop
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph, Node, Remark
from nbcompiler.runtime.cuda.device import HOW_TO_INSTALL
from nbcompiler.runtime.cuda.ptx import ptx_of

UNWRITTEN = ("prim::Constant", "prim::Param")
VECTOR_ARITHMETIC = re.compile(
    r"= (?:tail )?(?:f?add|f?sub|f?mul|fdiv|fcmp|select|call|load)\b[a-z ]* <(\d+) x (float|double|i\d+)>"
    r"|store <(\d+) x (float|double|i\d+)>"
)


def native_regions(graph: Graph) -> list[Node]:
    subgraphs = pipeline.regions(graph)
    return [node for node in graph.walk() if node.attrs.get("subgraph") in subgraphs]


def numba_lines(graph: Graph) -> list[dict[str, Any]]:
    """Each region's function, and then its kernels."""
    rows: list[dict[str, Any]] = []
    for region in native_regions(graph):
        program = kind_of(region).generate(region)
        functions = [program.lines, *(kernel.lines for kernel in program.kernels.values())]
        functions += [kernel.lines for kernel in _on_gpu(program)]
        shown_with = partial(_with_inlined, {line.node for lines in functions for line in lines})
        for (owner, title), lines in zip(_functions(region), functions):
            rows += _titled(owner, f"# {title}", _rows(lines, PythonLexer(), shown_with))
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
        return [{"runs": ["comment", f"// {line}"], "keys": []} for line in str(refusal).splitlines()]
    typed = [parts for stage, parts in zip(compilation.stages, compilation.parts) if stage.phase == "types"]
    keys = {part.node.source: [key] for key, part in typed[-1].items() if part.node.source and not part.is_constant}
    return _rows(lines, MlirLexer(), lambda node: keys.get(node.source, []) if node.source else [])


def _rows(lines: Sequence[Line], lexer: Lexer, keys_of: Callable[[Node], list[str]]) -> list[dict[str, Any]]:
    runs = highlight("\n".join(line.text for line in lines), lexer)
    return [{"runs": own, "keys": keys_of(line.node) if line.node else []} for own, line in zip(runs, lines)]


def machine_code(graph: Graph) -> dict[str, Any]:
    """LLVM IR, assembly and PTX, and whether each innermost loop was vectorised. This compiles, so it is slow."""
    found: dict[str, Any] = {"llvm": [], "assembly": [], "vectors": {}}
    for region in native_regions(graph):
        with compiling(graph):
            native = kind_of(region)(region)
        for (owner, title), kernel in zip(list(_functions(region))[1:], _on_gpu(native.program)):
            rows = [{"runs": runs, "keys": []} for runs in highlight(_ptx(kernel), PtxLexer())]
            found["assembly"] += _titled(owner, f"// {title}, as PTX", rows)
        for (owner, title), code in zip(_functions(region), [native.code, *native.kernels.values()]):
            for view, text, lexer, sign in (
                ("llvm", code.llvm, LlvmLexer(), ";"),
                ("assembly", code.assembly, GasLexer(), "#"),
            ):
                rows = [{"runs": runs, "keys": []} for runs in highlight(text.expandtabs().rstrip(), lexer)]
                found[view] += _titled(owner, f"{sign} {title}", rows)
            found["vectors"] |= dict(_vector_remarks(owner, code.llvm))
    return found


def _ptx(kernel: Kernel) -> str:
    if not find_spec("numba_cuda"):
        return f"// PTX needs numba-cuda, though no GPU. {HOW_TO_INSTALL}"
    return ptx_of(source_of(kernel.lines), kernel.parameters).expandtabs().rstrip()


def _functions(region: Node) -> Iterator[tuple[Node, str]]:
    """The nodes that become functions, in the order in which the back end writes them."""
    for node in [region, *region.subgraph.find("prim::FusionGroup")]:
        yield (
            node,
            f"the {'region' if node is region else 'kernel'}" + (f" at line {node.source.line}" if node.source else ""),
        )


def _titled(owner: Node, title: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"runs": ["comment", title], "keys": [str(owner.id)]}, *rows, {"runs": [], "keys": []}]


def _vector_remarks(owner: Node, llvm: str) -> Iterator[tuple[str, str]]:
    """LLVM's output has no map back to loops, so the evidence is that of the whole function."""
    loops = [Loop(node) for node in owner.subgraph.walk() if node.kind == "prim::Loop" and _is_innermost(node)]
    vectors = [(int(match[1] or match[3]), match[2] or match[4]) for match in VECTOR_ARITHMETIC.finditer(llvm)]
    for loop in loops:
        if "vector.body" in llvm and vectors:
            lanes, element = max(vectors, key=lambda vector: (vector[1] in ("float", "double"), vector[0]))
            scope = "this loop" if len(loops) == 1 else f"at least one of the {len(loops)} inner loops in this function"
            yield str(loop.node.id), f"LLVM vectorised {scope}, {lanes} × {element} at a time"  # noqa: RUF001
        else:
            yield str(loop.node.id), f"not vectorised: {_vector_obstacle(loop)}"


def _is_innermost(loop: Node) -> bool:
    return not any(node.kind in ("prim::Loop", "prim::FusionGroup") for node in loop.blocks[0].walk())


def _vector_obstacle(loop: Loop) -> str:
    if not loop.runs_to_end:
        return "the loop may end early"
    if guard := next((node for node in loop.body.walk() if node.kind == "prim::Guard"), None):
        return f"a check{f' on line {guard.source.line}' if guard.source else ''} may leave the loop"
    if loop.carried:
        return f"each turn needs %{loop.carried[0].param.name} from the turn before"
    return "LLVM found it unsafe or not worth it"


def thread_remarks(graph: Graph) -> Iterator[Remark]:
    """Why each outermost loop that the user wrote is not a kernel."""
    for node in (node for part in pipeline.on_cpu(graph) for node in part.block if node.kind == "prim::Loop"):
        if not (loop := Loop(node)).is_generated:
            carried = [variable.param.hint for variable in loop.carried if variable.param.hint]
            why = (
                f"each turn needs {carried[0]} from the turn before"
                if carried
                else "they are not known to be independent"
            )
            yield Remark(node.id, node.source, f"its turns run in order, not in parallel: {why}")
