"""Write Python's syntax down as a graph, with no types yet.

Variables become `prim::Load` and `prim::Store`, and jumps stay as statements. Later passes remove both.

    y = x + 1          %0 = prim::Load[name="x"]()
                       %y = py::add(%0, %one)
                       prim::Store[name="y"](%y)
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from nbcompiler.frontend import patterns, snippets
from nbcompiler.frontend.expressions import is_inlinable
from nbcompiler.frontend.memoise import is_only_called, memoised
from nbcompiler.frontend.scopes import cache_decorator
from nbcompiler.frontend.unit import LONGEST_NESTED_CHAIN, Unit, check_compilable, elif_chain
from nbcompiler.frontend.unwinding import UnwindingEmitter
from nbcompiler.ir.graph import Block, Graph, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import ANY
from nbcompiler.ops.python import BINARY
from nbcompiler.ops.values.caches import TABLE


def emit(unit: Unit) -> Graph:
    if unit.graph is not None:
        return unit.graph.copy()
    check_compilable(unit.body)
    emitter = _StatementEmitter(unit)
    for name, annotation in _annotated(unit.definition.args) if unit.definition else ():
        emitter.expect(emitter.load(name), annotation, name)
    emitter.statements(unit.body)
    has_no_end = unit.results is None and _only_returns(unit.body[-1])
    emitter.graph.block.end.add_input(emitter.uninitialized() if has_no_end else emitter.outcome(None))
    return emitter.graph


def _only_returns(statement: ast.stmt) -> bool:
    """Whether it is a loop that ends by returning, so that the None after it is no part of the result's type."""
    match statement:
        case ast.While(ast.Constant(True), body):
            ways = {way for inner in body for way in snippets.ways_out(inner)}
            return snippets.RETURN in ways and snippets.BREAK not in ways
    return False


def _annotated(arguments: ast.arguments) -> Iterator[tuple[str, ast.expr]]:
    """A default of None allows None. The annotations of `*args` and `**keywords` describe their items."""
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = dict(
        [*zip(positional[::-1], arguments.defaults[::-1]), *zip(arguments.kwonlyargs, arguments.kw_defaults)]
    )
    for parameter in (*positional, *arguments.kwonlyargs):
        if annotation := parameter.annotation:
            if isinstance(default := defaults.get(parameter), ast.Constant) and default.value is None:
                annotation = ast.copy_location(ast.BinOp(annotation, ast.BitOr(), default), annotation)
            yield parameter.arg, annotation


class _StatementEmitter(UnwindingEmitter):
    def statements(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            with self.at(statement):
                self.statement(statement)

    def fill(self, block: Block, body: Sequence[ast.stmt]) -> None:
        with self.before(block.end):
            self.statements(body)

    def statement(self, syntax: ast.stmt) -> None:
        match syntax:
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None) | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.expression(value)
            case ast.Assign(targets, value):
                result = self.expression(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, annotation, annotated):
                self.expect(result := self.expression(annotated), annotation, ast.unparse(target))
                self.assign(target, result)
            case ast.FunctionDef(name) if is_inlinable(syntax) and name in self.locals and not self.unit.is_top_level:
                self.store(name, self.closure(syntax))
            case ast.FunctionDef(name) if name in self.locals and (rewritten := self.with_own_cache(syntax)):
                self.cached_function(syntax, rewritten)
            case ast.With(items):
                self.with_statement(syntax, items)
            case ast.Try():
                self.try_statement(syntax)
            case ast.Delete([ast.Subscript(container, index)]):
                self.insert("py::delitem", [self.expression(container), self.expression(index)])
            case ast.If() if len(arms := elif_chain(syntax)) > LONGEST_NESTED_CHAIN:
                self.long_chain(arms)
            case ast.AugAssign(target, op, value):
                self.update(target, f"py::i{BINARY[type(op)].name}", value)
            case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
                for name in map(ast.unparse, targets):
                    self.load(name)
                    self.store(name, self.graph.constant(UNBOUND), unsure=True)
            case ast.If(test, body, orelse):
                for arm, part in zip(self.branch(self.condition(test)).blocks, (body, orelse)):
                    self.fill(arm, part)
            case ast.Match(subject, cases) if all(patterns.is_plain(case.pattern, subject) for case in cases):
                result = self.expression(subject)
                with self.hiding([patterns.SUBJECT]):
                    self.store(patterns.SUBJECT, result)
                    self.statements(patterns.as_branches(syntax))
            case ast.While():
                self.loop(syntax, self.graph.constant(None))
            case ast.For(iter=iterable):
                self.loop(syntax, self.value("py::iterable", [self.expression(iterable)]))
            case ast.Break():
                self.jump(snippets.BREAK)
            case ast.Continue():
                self.jump(snippets.CONTINUE)
            case ast.Return(returned):
                self.expect(
                    result := self.expression(returned), getattr(self.unit.definition, "returns", None), "the result"
                )
                self.give(result)
            case ast.Raise(error, cause):
                self.insert("prim::Raise", [self.expression(part) for part in (error, cause) if part])
            case ast.Assert(test, message):
                if __debug__:
                    with self.before(self.branch(self.condition(test)).blocks[1].end):
                        parts = [self.graph.constant(AssertionError), *([self.expression(message)] if message else [])]
                        self.insert("prim::Raise", [self.value("py::call", parts)])
            case _:
                self.leave_to_python(syntax)

    def with_own_cache(self, syntax: ast.FunctionDef) -> ast.FunctionDef | None:
        """An inner function with the work of its cache written into it, if nothing can see the wrapper."""
        if self.unit.is_top_level or self.unit.results is not None or not cache_decorator(syntax):
            return None
        rewritten = memoised(syntax, {*self.unit.namespace, *self.unit.cells, *self.locals, *self.cells}, counts=False)
        return rewritten if rewritten and is_inlinable(rewritten) and is_only_called(syntax, self.unit.body) else None

    def cached_function(self, syntax: ast.FunctionDef, rewritten: ast.FunctionDef) -> None:
        name, meaning = cache_decorator(syntax) or (None, None)
        usual, other = self.branch(self.value("py::is", [self.expression(name), self.graph.constant(meaning)])).blocks
        with self.before(usual.end), self.hiding([TABLE]):
            self.store(TABLE, self.value("prim::DictConstruct"))
            self.store(syntax.name, self.closure(rewritten))
        with self.before(other.end):
            self.leave_to_python(syntax)

    def assign(self, target: ast.expr, value: Value) -> None:
        with self.at(target):
            match target:
                case ast.Name(name):
                    self.store(name, value)
                case ast.Subscript(container, index):
                    self.insert("py::setitem", [self.expression(container), self.expression(index), value])
                case ast.Attribute(owner, name):
                    self.insert("py::setattr", [self.expression(owner), value], name=name)
                case ast.Tuple(parts) | ast.List(parts):
                    unpack = self.insert("prim::TupleUnpack", [value], [ANY] * len(parts), count=len(parts))
                    unpack.attrs.update(("star", k) for k, part in enumerate(parts) if isinstance(part, ast.Starred))
                    for part, item in zip(parts, unpack.outputs):
                        self.assign(part, item)
                case ast.Starred(rest):
                    self.assign(rest, self.value("py::call", [self.graph.constant(list), value]))

    def update(self, target: ast.expr, kind: str, right: ast.expr) -> None:
        """Augmented assignment, which evaluates the parts of its target once."""
        match target:
            case ast.Name(name):
                self.store(name, self.value(kind, [self.expression(target), self.expression(right)]))
            case ast.Subscript(container, index):
                place = [self.expression(container), self.expression(index)]
                result = self.value(kind, [self.value("py::getitem", place), self.expression(right)])
                self.insert("py::setitem", [*place, result])
            case ast.Attribute(owner, name):
                place = [self.expression(owner)]
                result = self.value(kind, [self.value("py::getattr", place, name=name), self.expression(right)])
                self.insert("py::setattr", [*place, result], name=name)

    def loop(self, syntax: ast.For | ast.While, iterable: Value) -> None:
        true = self.graph.constant(True)
        flag = f"$completed{len(self.open)}" if syntax.orelse else ""
        if flag:
            self.insert("prim::Store", [true], name=flag)
        body = self.insert("prim::Loop", [iterable, true]).add_block()
        item = body.head.add_output()
        body.end.add_input(true)
        with self.before(body.end):
            if isinstance(syntax, ast.For):
                self.assign(syntax.target, item)
            else:
                with self.before(self.branch(self.condition(syntax.test)).blocks[1].end):
                    self.insert("prim::BreakStmt")
            self.open = [*self.open, flag]
            self.statements(syntax.body)
            self.open = self.open[:-1]
        if flag:
            self.fill(self.branch(self.value("prim::Load", name=flag)).blocks[0], syntax.orelse)

    def long_chain(self, arms: list[ast.If]) -> None:
        undecided, constant = f"$undecided{arms[0].lineno}", self.graph.constant
        self.insert("prim::Store", [constant(True)], name=undecided)
        for arm in arms:
            with self.at(arm.test), self.before(self.branch(self.value("prim::Load", name=undecided)).blocks[0].end):
                taken, passed = self.branch(self.condition(arm.test)).blocks
                Cursor(taken.end).insert("prim::Store", [constant(False)], name=undecided)
                self.fill(taken, arm.body)
                self.fill(passed, arm.orelse if arm is arms[-1] else [])

    def give(self, result: Value) -> None:
        self.unwind(to_loop=False)
        self.insert("prim::ReturnStmt", [self.outcome(result)])

    def outcome(self, returned: Value | None) -> Value:
        """What the unit gives, if it returns a value or if it reaches its end."""
        if self.unit.results is None:
            return returned or self.graph.constant(None)
        variables = [self.uninitialized() if returned else self.current(name) for name in self.unit.results]
        return self.value("prim::TupleConstruct", [returned or self.graph.constant(UNBOUND), *variables])

    def jump(self, way: int) -> None:
        if (flag := self.unwind(to_loop=True)) and way == snippets.BREAK:
            self.insert("prim::Store", [self.graph.constant(False)], name=flag)
        self.insert("prim::BreakStmt" if way == snippets.BREAK else "prim::ContinueStmt")

    def leave_to_python(self, syntax: ast.stmt) -> None:
        ended, value = self.snippet(syntax)
        for way in snippets.ways_out(syntax):
            test = self.value("py::is", [ended, self.graph.constant(way)])
            with self.before(self.branch(test).blocks[0].end):
                if way == snippets.RETURN:
                    self.give(value)
                else:
                    self.jump(way)
