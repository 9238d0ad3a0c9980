"""What the emitter is given: the syntax of a function or of a cell's statements, and the names around it."""

from __future__ import annotations

import ast
import copy
import dis
import inspect
import linecache
import re
import sys
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

from nbcompiler.frontend import grammar
from nbcompiler.frontend.memoise import memoised
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.source import SourceFile, SourceRange
from nbcompiler.ops.values import caches
from nbcompiler.ops.values.variables import Variable

DEEPEST_BLOCK, DEEPEST_LOOP, DEEPEST_EXPRESSION = 40, 12, 200
"""Generated code is Python too, and Python refuses 100 levels of indentation or 21 nested loops."""

LONGEST_NESTED_CHAIN = 12
"""The arms of a longer `elif` chain are written one after another, so that it is no deeper than one."""

FRAME_READERS = frozenset({"locals", "vars", "eval", "exec", "dir", "globals", "get_ipython"})
FRAME_READING_METHODS = frozenset({"_getframe", "currentframe", "breakpoint", "set_trace"})
"""These count after a dot too, as in `pdb.set_trace()`."""
INCIDENTAL_STEPS = frozenset({"PUSH_NULL", "EXTENDED_ARG", "NOP"})
"""The instructions that depend on how a function was compiled: alone, in a cell or in a module. Every other one counts
towards its fingerprint, whether or not we know it."""
JUMPS = frozenset(dis.hasjrel)
MARIMO_PREFIX = re.compile(r"_cell_[^\W_]+(?=_)")
"""marimo makes `_x` private to a cell by compiling it as `_cell_Hbol_x`."""
MANGLED = re.compile(r"_[^_]\w*__\w*(?<!__)")
GIVEN_UNIT = "_unit"
"""The attribute under which a function that was made of a graph holds its unit, or the reason why it has none."""


class Uncompilable(Exception):
    """A whole function has to stay in Python, for the reason given."""


@dataclass
class Unit:
    name: str
    file: SourceFile
    parameters: list[str]
    body: list[ast.stmt]
    namespace: dict[str, Any]
    cells: dict[str, CellType] = field(default_factory=dict)
    is_top_level: bool = False
    definition: ast.FunctionDef | ast.Lambda | None = None
    captured_values: list[str] = field(default_factory=list)
    captured_cells: list[str] = field(default_factory=list)
    """An inner function takes these, and before them `captured_values`, ahead of its own parameters."""
    names_itself: bool = False
    """If so, an inner function takes the function object first of all."""
    qualname: str = ""
    results: Sequence[str] | None = None
    """For some statements of a function. They give a tuple: `unbound` or what they return, then these variables."""
    variables: Mapping[str, Variable] = field(default_factory=dict)
    """Names that stand for something other than a global."""
    graph: Graph | None = None
    """If there is one, it stands for the statements, and the file holds its text."""

    def inner(self, syntax: ast.FunctionDef | ast.Lambda, values: list[str], cells: list[str]) -> Unit:
        name, parameters = getattr(syntax, "name", "<lambda>"), list(plain_signature(syntax.args).parameters)
        unit = Unit(name, self.file, parameters, _body_of(syntax), self.namespace, {}, False, syntax, values, cells)
        unit.qualname = f"{self.qualname}.<locals>.{name}" if self.qualname else name
        return unit

    def range_of(self, node: ast.stmt | ast.expr) -> SourceRange:
        end = node.end_lineno or node.lineno, node.end_col_offset or 0
        return SourceRange(self.file, self.name, node.lineno, node.col_offset, *end)


def _body_of(syntax: ast.FunctionDef | ast.Lambda) -> list[ast.stmt]:
    return [ast.copy_location(ast.Return(syntax.body), syntax.body)] if isinstance(syntax, ast.Lambda) else syntax.body


def plain_signature(arguments: ast.arguments) -> inspect.Signature:
    """The signature of a definition whose defaults are all literals."""
    bare = copy.deepcopy(arguments)
    for parameter in ast.walk(bare):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    tree = ast.fix_missing_locations(ast.Expression(ast.Lambda(bare, ast.Constant(None))))
    return inspect.signature(eval(compile(tree, "<signature>", "eval"), {}))


def renamed(function: FunctionType, qualname: str) -> FunctionType:
    """A copy that shares a function's code, globals and defaults, and has nothing that a decorator added."""
    clone = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    clone.__kwdefaults__, clone.__qualname__ = function.__kwdefaults__, qualname
    return clone


def signature_of(function: FunctionType) -> inspect.Signature:
    """The parameters that a function's own code takes."""
    return inspect.signature(renamed(function, function.__qualname__))


def header_of(function: FunctionType) -> SourceRange:
    """A function's first line, for an error that has no better one."""
    file, line = file_of(function), function.__code__.co_firstlineno
    text = file.line(line)
    return SourceRange(file, function.__code__.co_name, line, len(text) - len(text.lstrip()), line, len(text.encode()))


def file_of(function: FunctionType) -> SourceFile:
    name = function.__code__.co_filename
    return _source_file(name, tuple(linecache.getlines(name, function.__globals__)))


_source_file = lru_cache(maxsize=32)(SourceFile)


def unit_of(function: FunctionType, may_yield: bool = False) -> Unit:
    """Find a function's syntax. Raises `Uncompilable` if there is none that the emitter can use."""
    code, given = function.__code__, vars(function).get(GIVEN_UNIT)
    if isinstance(given, Unit) and given.file.name == code.co_filename:  # a decorator may have copied the attribute
        return given
    if isinstance(given, str):
        raise Uncompilable(given)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Uncompilable("coroutines are not compiled")
    if code.co_flags & inspect.CO_GENERATOR and not may_yield:
        raise Uncompilable("generators are compiled only into a loop that consumes them")
    fingerprint, renamings = _fingerprint(code), _renamings(code)
    if fingerprint not in _definitions(file_of(function), renamings):
        linecache.checkcache(code.co_filename)  # its module may have been edited and reloaded
    file = file_of(function)
    syntax = _definitions(file, renamings).get(fingerprint)
    if syntax is None:
        raise Uncompilable("its source cannot be found, or has changed since it was defined")
    if any(MANGLED.fullmatch(name) for inner in code_objects(code) for name in (*inner.co_names, *inner.co_varnames)):
        raise Uncompilable("it uses a class's private names")
    cells = dict(zip(code.co_freevars, function.__closure__ or ()))
    parameters = list(signature_of(function).parameters)
    namespace, variables = function.__globals__, vars(function).get(caches.VARIABLES, {})
    if variables and not (
        isinstance(syntax, ast.FunctionDef) and (syntax := memoised(syntax, {*namespace, *cells}, counts=True))
    ):
        raise Uncompilable("its cache cannot be written into it")
    unit = Unit(code.co_name, file, parameters, _body_of(syntax), namespace, cells, definition=syntax)
    return replace(unit, qualname=code.co_qualname, variables=variables)


def _fingerprint(code: CodeType) -> tuple[Any, ...]:
    """Enough of a code object to tell it from its neighbours on a line, and from an edited version of itself."""
    if any(name.startswith("@") for inner in code_objects(code) for name in inner.co_names):
        return code.co_name, code.co_firstlineno  # a tool such as pytest rewrote it, so only its place is left
    steps = [step for step in dis.get_instructions(code) if step.opname not in INCIDENTAL_STEPS]
    offsets = [step.offset for step in steps]

    def described(step: dis.Instruction) -> tuple[Any, ...]:
        operand = bisect_left(offsets, step.argval) if step.opcode in JUMPS else step.argval
        return (
            "LOAD_ATTR" if step.opname == "LOAD_METHOD" else step.opname,  # as it is on a module that the file imports
            _comparable(operand),
            step.positions if code.co_name == "<lambda>" else None,
        )

    return code.co_name, code.co_firstlineno, tuple(map(described, steps))


def _comparable(operand: Any) -> Hashable:
    """Equal constants may differ, as 1 and 1.0 do, and the same set may print in two orders."""
    if isinstance(operand, CodeType):
        return _fingerprint(operand)
    return frozenset(map(repr, operand)) if isinstance(operand, frozenset) else repr(operand)


def _renamings(code: CodeType) -> frozenset[tuple[str, str]]:
    """The names that marimo has changed, as they are in the source and in the code."""
    names = (name for inner in code_objects(code) for name in (inner.co_name, *inner.co_names, *inner.co_varnames))
    return frozenset((name[prefix.end() :], name) for name in names if (prefix := MARIMO_PREFIX.match(name)))


def _rename(tree: ast.Module, names: Mapping[str, str]) -> None:
    for node in ast.walk(tree) if names else ():
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.FunctionDef):
            node.name = names.get(node.name, node.name)


@lru_cache(maxsize=32)
def _definitions(
    file: SourceFile, renamings: frozenset[tuple[str, str]]
) -> dict[tuple[Any, ...], ast.FunctionDef | ast.Lambda]:
    """The functions in a file, by the fingerprints of the code that Python makes of them."""
    try:
        tree = ast.parse("".join(file.lines))
        _rename(tree, dict(renamings))
        module = compile(tree, file.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    by_line: dict[tuple[str, int], list[ast.FunctionDef | ast.Lambda]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            by_line.setdefault((node.name, min([node.lineno, *(d.lineno for d in node.decorator_list)])), []).append(
                node
            )
        elif isinstance(node, ast.Lambda):
            by_line.setdefault(("<lambda>", node.lineno), []).append(node)
    found: dict[tuple[Any, ...], ast.FunctionDef | ast.Lambda] = {}
    for code in code_objects(module):
        for node in by_line.get((code.co_name, code.co_firstlineno), []):
            if isinstance(node, ast.FunctionDef):
                found[code.co_name, code.co_firstlineno] = found[_fingerprint(code)] = node
            elif _spans(node.body, code):
                found[_fingerprint(code)] = node  # the walk meets the innermost lambda last
    return found


def _spans(body: ast.expr, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [(line, column) for line, _, column, stop in code.co_positions() if line and column and stop]
    return any(start <= place <= end for place in places) and all(place <= end for place in places)


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def check_compilable(body: list[ast.stmt]) -> None:
    """Raise `Uncompilable` for code that looks at its own frame, has unknown syntax, or is nested past the limits."""
    pending: list[tuple[ast.AST, int, int, int]] = [(statement, 0, 0, 0) for statement in body]
    while pending:
        node, blocks, loops, depth = pending.pop()
        if not grammar.is_known(node):
            raise Uncompilable("it has syntax that is newer than the compiler")
        blocks += min(len(node.cases), LONGEST_NESTED_CHAIN) if isinstance(node, ast.Match) else 0
        blocks += len(node.patterns) if isinstance(node, ast.MatchOr | ast.MatchSequence) else 0
        blocks += isinstance(node, ast.If | ast.IfExp | ast.For | ast.While)
        blocks += len(node.values) if isinstance(node, ast.BoolOp) else 0
        blocks += len(node.ops) - 1 if isinstance(node, ast.Compare) else 0
        loops += 1 if isinstance(node, ast.For | ast.While | ast.withitem | ast.comprehension) else 0
        loops += len([part for part in (node.handlers, node.finalbody) if part]) if isinstance(node, ast.Try) else 0
        if blocks > DEEPEST_BLOCK or loops > DEEPEST_LOOP or depth > DEEPEST_EXPRESSION:
            raise Uncompilable(
                f"it nests more than {DEEPEST_BLOCK} branches, {DEEPEST_LOOP} loops or {DEEPEST_EXPRESSION} operators"
            )
        if isinstance(node, ast.Call):
            name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
            is_builtin = name in FRAME_READERS and isinstance(node.func, ast.Name)
            if name in FRAME_READING_METHODS or (is_builtin and not (name in ("vars", "dir") and node.args)):
                raise Uncompilable(f"{name}() looks at the running frame")
        if sys.version_info >= (3, 14) and _resizes_in_place(node):
            raise Uncompilable("resize() counts the references to its array, which depend on the very bytecode")
        arms = elif_chain(node) if isinstance(node, ast.If) else []
        if len(arms) > LONGEST_NESTED_CHAIN:
            children = [child for arm in arms for child in (arm.test, *arm.body)] + arms[-1].orelse
            pending += [(child, blocks + 2, loops, depth + 1) for child in children]
        else:
            pending += [(child, blocks, loops, depth + 1) for child in ast.iter_child_nodes(node)]


def _resizes_in_place(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(), "resize"), _, [])):
            return True
    return False


def elif_chain(syntax: ast.If) -> list[ast.If]:
    arms = [syntax]
    while len(arms[-1].orelse) == 1 and isinstance(following := arms[-1].orelse[0], ast.If):
        arms.append(following)
    return arms
