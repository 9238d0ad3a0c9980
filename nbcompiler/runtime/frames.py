"""Frames for the user's functions where native code had none, with the variables that a debugger looks for.

The values come from the host program that raised, and from the real frame that entered native code. A variable whose
value was never kept, because nothing needed it any more, is left unbound.
"""

from __future__ import annotations

import ast
import contextlib
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.frontend.quiet import without_syntax_warnings
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.source import SourceFile, SourceRange

Variables = dict[str, Any]
Definition = ast.FunctionDef | ast.Lambda
ARITHMETIC = ast.BinOp | ast.UnaryOp | ast.Name | ast.Constant | ast.operator | ast.unaryop | ast.Load
NO_NAMESPACE: dict[str, Any] = {"__name__": "__main__"}

_handed = threading.local()
"""Made code reads its values from here, and so needs no global or parameter that the user's function lacks."""


class Held(NamedTuple):
    """A variable of a host program that stands for one of the user's."""

    host_name: str
    name: str
    source: SourceRange | None
    """Where it was assigned. None if it came from outside the region."""


class _Scope(NamedTuple):
    parameters: tuple[str, ...] = ()
    stores: tuple[tuple[str, int, bool], ...] = ()
    """Each assignment's name and line, and whether it is an update such as `+=`."""
    first_line: int = 1

    def has(self, name: str) -> bool:
        return name in self.parameters or any(name == store[0] for store in self.stores)


def held_at(node: Node, names: Mapping[Value, str], originals: Mapping[Value, Value]) -> list[Held]:
    """What a host program holds as it runs a node, oldest first. A later value of a variable hides an earlier one."""
    held = []
    for value, host_name in names.items():
        is_visible = value.node.graph is not node.graph or value.is_visible_at(node)
        if value.hint and is_visible and not value.is_constant:  # a constant is shared, and has any user's name
            definer = originals.get(value, value).node
            owner = definer.parent if definer.kind == "prim::Param" else definer
            held.append(Held(host_name, value.hint, owner.source if owner else None))
    return held


def locals_of(frame: FrameType) -> Variables:
    """Before Python 3.13 a frame keeps the snapshot that it gives, which would keep the values alive."""
    snapshot = frame.f_locals
    if snapshot is frame.f_globals:
        return {}
    variables = dict(snapshot)
    if type(snapshot) is dict:
        snapshot.clear()
    return variables


def frames_for(
    stack: Sequence[SourceRange],
    namespace: dict[str, Any],
    entry: TracebackType | None = None,
    held: Sequence[tuple[Held, Any]] = (),
) -> list[TracebackType]:
    """A frame for each inlined call. `entry` is the real frame of the first, as it stood when it left Python."""
    frames, caller = list[TracebackType](), Variables()
    for depth, place in enumerate(stack):
        scope, own_globals = _scope_of(place), _globals_of(place, namespace)
        if depth:
            variables = _arguments(stack[depth - 1], scope, caller, frames[-1].tb_frame.f_globals)
        else:
            variables = {k: v for k, v in locals_of(entry.tb_frame).items() if scope.has(k)} if entry else {}
        on_entry, first_line = dict(variables), entry.tb_lineno if entry and not depth else 0
        for (_, name, source), value in held:
            if value is not UNBOUND and scope.has(name) and (_is_in(source, place) if source else not depth):
                variables[name] = value
        for name, line, is_update in scope.stores:  # the value on entry is out of date once the name is assigned
            if first_line <= line < place.line and name in on_entry and variables.get(name) is on_entry[name]:
                if not (is_update and isinstance(on_entry[name], np.ndarray | list)):
                    del variables[name]
        frames.append(_frame_at(place, own_globals, caller := variables))
    return frames


def place_of_bare_frame(frame: FrameType) -> SourceRange | None:
    """Where a frame stands, if it was made with no namespace at hand."""
    return frame.f_code.co_consts[-1] if frame.f_globals is NO_NAMESPACE else None


def _is_in(source: SourceRange, place: SourceRange) -> bool:
    """Whether two ranges are in the same inlined call."""
    return (source.function, source.caller) == (place.function, place.caller)


def _globals_of(place: SourceRange, usual: dict[str, Any]) -> dict[str, Any]:
    if place.caller is None or usual is NO_NAMESPACE or place.file.name == place.stack()[0].file.name:
        return usual
    return vars(module) if (module := sys.modules.get(_module_named_for(place.file.name))) else usual


@lru_cache(maxsize=256)
def _module_named_for(file: str) -> str:
    modules = ((name, module) for name, module in list(sys.modules.items()) if type(module) is type(sys))
    return next((name for name, module in modules if vars(module).get("__file__") == file), "")


@lru_cache(maxsize=32)
def _syntax_of(file: SourceFile) -> list[ast.AST]:
    """Outer nodes come before those inside them."""
    try:
        with without_syntax_warnings():
            return list(ast.walk(ast.parse("".join(file.lines))))
    except (SyntaxError, ValueError):
        return []


@lru_cache(maxsize=256)
def _scope_of(place: SourceRange) -> _Scope:
    definitions = (node for node in reversed(_syntax_of(place.file)) if isinstance(node, Definition))
    for node in definitions:
        if getattr(node, "name", "<lambda>") == place.function and node.lineno <= place.line <= (node.end_lineno or 0):
            given = node.args
            parameters = filter(None, [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg])
            inside = list(ast.walk(node))
            updated = {inner.target for inner in inside if isinstance(inner, ast.AugAssign)}
            shared = {name for inner in inside if isinstance(inner, ast.Global) for name in inner.names}
            targets = (inner for inner in inside if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store))
            stores = tuple((name.id, name.lineno, name in updated) for name in targets if name.id not in shared)
            return _Scope(tuple(parameter.arg for parameter in parameters), stores, node.lineno)
    return _Scope(first_line=1 if place.function == "<module>" else place.line)


def _arguments(call: SourceRange, callee: _Scope, variables: Variables, namespace: dict[str, Any]) -> Variables:
    """Inlining forgets a helper's parameters. Those that were given a name or arithmetic on numbers can be found."""
    arguments, hidden = {}, _scope_of(call)
    for parameter, code in _simple_arguments(call, callee):
        given = {n: variables.get(n, UNBOUND) if hidden.has(n) else namespace.get(n, UNBOUND) for n in code.co_names}
        is_name = code.co_name == "<name>" and all(value is not UNBOUND for value in given.values())
        if is_name or all(type(x) in (int, float) or isinstance(x, np.number) for x in given.values()):
            with contextlib.suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
                arguments[parameter] = eval(code, {}, given)
    return arguments


@lru_cache(maxsize=256)
def _simple_arguments(place: SourceRange, callee: _Scope) -> list[tuple[str, CodeType]]:
    span = place.line, place.column, place.end_line, place.end_column
    calls = (node for node in _syntax_of(place.file) if isinstance(node, ast.Call))
    call = next((c for c in calls if (c.lineno, c.col_offset, c.end_lineno, c.end_col_offset) == span), None)
    if call is None or any(isinstance(argument, ast.Starred) for argument in call.args):
        return []
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) and callee.parameters[:1] == ("self",) else []
    pairs = [*zip(callee.parameters, [*receiver, *call.args]), *((named.arg, named.value) for named in call.keywords)]
    return [
        (name, compile(ast.Expression(value), "", "eval").replace(co_name=f"<{type(value).__name__.lower()}>"))
        for name, value in pairs
        if name in callee.parameters and all(isinstance(node, ARITHMETIC) for node in ast.walk(value))
    ]


@lru_cache(maxsize=256)
def _code_raising_at(place: SourceRange, names: tuple[str, ...]) -> CodeType:
    """Its last constant is the place."""
    scope, text = _scope_of(place), "raise '\\0'.stop"
    if place.function != "<module>":
        parameters = ", ".join(scope.parameters)
        text = f"def f({parameters}): del [{parameters}]; [{', '.join(names)}] = '\\0'.values; {text}"
    tree = ast.parse(text)
    for syntax in ast.walk(tree):
        vars(syntax).update(lineno=place.line, end_lineno=place.end_line)
        vars(syntax).update(col_offset=place.column, end_col_offset=place.end_column)
        if isinstance(syntax, ast.FunctionDef):  # `inspect`, and so IPython, looks here for the lines to show
            vars(syntax).update(lineno=scope.first_line, end_lineno=place.end_line + 1)
    code = compile(tree, place.file.name, "exec", dont_inherit=True)
    code = next((inner for inner in code.co_consts if isinstance(inner, CodeType)), code)
    constants = (*(_handed if value == "\0" else value for value in code.co_consts), place)
    return code.replace(co_name=place.function, co_qualname=place.function, co_consts=constants)


def _frame_at(place: SourceRange, namespace: dict[str, Any], variables: Variables) -> TracebackType:
    code = _code_raising_at(place, tuple(variables))
    _handed.stop, _handed.values = StopIteration, list(variables.values())
    try:
        FunctionType(code, namespace)(*[None] * code.co_argcount)
    except StopIteration as stop:
        assert stop.__traceback__ is not None and stop.__traceback__.tb_next is not None
        return stop.__traceback__.tb_next
    finally:
        del _handed.values
    raise AssertionError("unreachable")
