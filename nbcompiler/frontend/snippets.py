"""The one way in which the front end falls back: a statement or an expression that Python compiles for itself.

try:                         def f(x, y):                # the variables that it mentions
    y = g(x)                     try:
except E:            ->              y = g(x)
    return 0                     except E:
                                     return RETURN, 0, {}
                                 return NEXT, None, locals()
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

from nbcompiler.frontend.scopes import Function, in_scope
from nbcompiler.frontend.unit import Uncompilable, Unit
from nbcompiler.ir.literals import UNBOUND, Labelled
from nbcompiler.ops.python import unbound_local
from nbcompiler.ops.values.variables import Variable

NEXT, BREAK, CONTINUE, RETURN = range(4)

# Names that begin with `$` are ours: no user can write one. In this text they begin with `OUR_`.
TEMPLATE = f"""
OUR_way = {BREAK}
for OUR_again in (False, True):
    if OUR_again:
        OUR_way = {CONTINUE}
        break
    OUR_way = {NEXT}
    break
return OUR_way, None, OUR_locals()
"""

PHRASES: dict[type[ast.AST], str] = {
    ast.Try: "an except clause",
    ast.TryStar: "an except* clause",
    ast.Match: "a pattern that takes a value apart",
    ast.FunctionDef: "an inner function",
    ast.Lambda: "a lambda",
    ast.ClassDef: "a class definition",
    ast.Set: "a set",
    ast.ListComp: "a list comprehension",
    ast.SetComp: "a set comprehension",
    ast.DictComp: "a dict comprehension",
    ast.GeneratorExp: "a generator expression",
    ast.Import: "an import",
    ast.ImportFrom: "an import",
    ast.Delete: "this kind of del",
    ast.Call: "unpacking with a star",
}


class Snippet(Labelled):
    """Takes `values`, then `cells`. Gives how it ended, its value, and then the variables in `results`."""

    def __init__(
        self,
        unit: Unit,
        syntax: ast.stmt | ast.expr,
        values: Sequence[str],
        cells: Sequence[str],
        results: Sequence[str],
        global_names: Sequence[str],
    ) -> None:
        self.label = PHRASES.get(type(syntax), "this syntax")
        self.is_import = isinstance(syntax, ast.Import | ast.ImportFrom)
        self.is_handler = isinstance(syntax, ast.Try)
        self.inner: Unit | None = None
        """The function or the generator that it defines, if that can be inlined."""
        if any(
            isinstance(n, ast.Call) and getattr(n.func, "id", "") == "super" and not n.args for n in ast.walk(syntax)
        ):
            raise Uncompilable(f"super() is used inside {self.label}")
        self.syntax, self.values, self.global_names = syntax, list(values), list(global_names)
        self._namespace, self.cells, self.results = unit.namespace, list(cells), list(results)
        self._own_cells = set(cells) - {*unit.cells, *unit.captured_cells}
        self._code = _compile(unit, syntax, values, cells, global_names)
        self._function = None if self._code.co_freevars else FunctionType(self._code, self._namespace)

    def __call__(self, *operands: Any) -> list[Any]:
        split = len(operands) - len(self.cells)
        try:
            run = self._function or self._with_cells(operands[split:])
            way, value, variables = run(UNBOUND, locals if self.results else tuple, *operands[:split])
        except NameError as error:  # to the snippet the function's own cells are free variables, but they are locals
            own_frame = error.__traceback__ and error.__traceback__.tb_next
            if error.name in self._own_cells and own_frame and not own_frame.tb_next:
                raise unbound_local(str(error.name)).with_traceback(own_frame) from None
            raise
        return [way, value, *(variables.get(name, UNBOUND) for name in self.results)]

    def variables(self) -> list[Variable]:
        """The globals that it may read."""
        names = {node.id for node in ast.walk(self.syntax) if isinstance(node, ast.Name)}
        return [Variable(self._namespace, name) for name in names - {*self.values, *self.cells}]

    def _with_cells(self, given: Sequence[Any]) -> FunctionType:
        cells = dict(zip(self.cells, given))
        return FunctionType(self._code, self._namespace, closure=tuple(cells[name] for name in self._code.co_freevars))


def ways_out(statement: ast.stmt) -> list[int]:
    """The jumps that may leave a statement."""
    nodes = list(in_scope([statement]))
    loops = [node for node in nodes if isinstance(node, ast.For | ast.While)]
    caught = {inner for loop in loops for inner in in_scope(loop.body) if not isinstance(inner, ast.Return)}
    kinds = {type(node) for node in nodes if node not in caught}
    return [way for way, kind in ((BREAK, ast.Break), (CONTINUE, ast.Continue), (RETURN, ast.Return)) if kind in kinds]


class _Rewriter(ast.NodeTransformer):
    """Makes a statement report a `return`, and leaves inner scopes alone."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, Function | ast.ClassDef):
            return node
        if isinstance(node, ast.Return):
            parts = [ast.Constant(RETURN), node.value or ast.Constant(None), ast.Dict([], [])]
            return ast.copy_location(ast.Return(ast.Tuple(parts, ast.Load())), node)
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        if isinstance(node, ast.AnnAssign):  # Python refuses an annotation on a global
            return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)
        return self.generic_visit(node)


def _compile(
    unit: Unit, syntax: ast.stmt | ast.expr, values: Sequence[str], cells: Sequence[str], global_names: Sequence[str]
) -> CodeType:
    lines = [
        f"def OUR_inner(OUR_unbound, OUR_locals, {', '.join(values)}):",
        *(f" nonlocal {name}" for name in cells),
        *(f" global {name}" for name in global_names),
        *(f" if {name} is OUR_unbound: del {name}" for name in values),
        *(f" {line}" for line in TEMPLATE.splitlines()),
    ]
    module: Any = ast.parse("\n".join(lines))
    for node in ast.walk(module):
        for field in ("id", "arg"):
            if (name := getattr(node, field, "")).startswith("OUR_") and name not in (*values, *cells):
                setattr(node, field, name.replace("OUR_", "$"))
        if hasattr(node, "lineno"):
            ast.copy_location(node, syntax)
    (inner,) = module.body
    if isinstance(syntax, ast.expr):
        inner.body[-1].value.elts[1] = syntax
    else:
        inner.body[-2].body.insert(1, _Rewriter().visit(copy.deepcopy(syntax)))
    try:
        return compile_function(inner, unit, cells)
    except SyntaxError as error:
        raise Uncompilable(f"line {syntax.lineno} cannot be run by itself ({error.msg})") from None


def compile_function(definition: ast.FunctionDef, unit: Unit, free: Sequence[str], flags: int = 0) -> CodeType:
    """Compile a definition as if it stood where a unit does, so that whatever it defines is named as Python would."""
    definition.name = "$function"
    outer = ast.parse(f"def outer({', '.join(free)}): pass").body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.body = [ast.Global([definition.name]), definition]
    code = compile(ast.fix_missing_locations(ast.Module([outer], [])), unit.file.name, "exec", flags, dont_inherit=True)
    for _ in ("outer", "inner"):
        code = [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]
    return _requalified(code, f"{unit.qualname}.<locals>." if unit.qualname else "").replace(
        co_name=unit.name, co_qualname=unit.qualname or unit.name
    )


def _requalified(code: CodeType, prefix: str) -> CodeType:
    def renamed(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _requalified(value, prefix)
        return value.replace("$function.<locals>.", prefix) if type(value) is str else value

    return code.replace(co_qualname=renamed(code.co_qualname), co_consts=tuple(map(renamed, code.co_consts)))
