"""The part of the emitter that turns expressions into generic ops, in Python's order of evaluation."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from nbcompiler.frontend.comprehensions import HIDDEN, can_expand, consumer_of, expand
from nbcompiler.frontend.names import NameEmitter
from nbcompiler.frontend.scopes import Comprehension, mentioned, written
from nbcompiler.ir.graph import Value
from nbcompiler.ops import markers
from nbcompiler.ops.python import BINARY, COMPARISONS, UNARY
from nbcompiler.ops.values.typeof import is_definition

CONVERSIONS: dict[int, Any] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def has_star(items: Sequence[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


def is_inlinable(syntax: ast.Lambda | ast.FunctionDef) -> bool:
    """Whether defining an inner function does nothing else, and calling it just runs its body."""
    defaults = [default for default in (*syntax.args.defaults, *syntax.args.kw_defaults) if default]
    is_plain = all(isinstance(default, ast.Constant) for default in defaults) and not syntax.args.kwarg
    suspends = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(syntax))
    return is_plain and not suspends and not getattr(syntax, "decorator_list", None)


def is_inlinable_generator(syntax: ast.GeneratorExp) -> bool:
    is_async = any(loop.is_async for loop in syntax.generators)
    return not is_async and not any(isinstance(node, ast.NamedExpr | ast.Await) for node in ast.walk(syntax))


def _is_for_typing(value: object) -> bool:
    return is_definition(value) or type(value).__module__ in ("typing", "types", markers.__name__)


class ExpressionEmitter(NameEmitter):
    def expression(self, syntax: ast.expr | None) -> Value:
        if syntax is None:
            return self.graph.constant(None)
        with self.at(syntax):
            return self._expression(syntax)

    def _expression(self, syntax: ast.expr) -> Value:
        emit = self.expression
        match syntax:
            case ast.Constant(value):
                return self.graph.constant(value)
            case ast.Name(name):
                return self.load(name)
            case ast.NamedExpr(ast.Name(name), right):
                self.store(name, result := emit(right))
                return result
            case ast.BinOp(left, op, right):
                return self.value(f"py::{BINARY[type(op)].name}", [emit(left), emit(right)])
            case ast.UnaryOp(ast.Not()):
                return self.condition(syntax)
            case ast.UnaryOp(unary, operand):
                return self.value(f"py::{UNARY[type(unary)].name}", [emit(operand)])
            case ast.BoolOp(connective, operands):
                return self._short_circuit(isinstance(connective, ast.And), operands, as_test=False)
            case ast.Compare(left, ops, rights):
                return self._chain(emit(left), ops, rights, as_test=False)
            case ast.IfExp(test, yes, no):
                return self.choose(self.condition(test), lambda: emit(yes), lambda: emit(no))
            case ast.Attribute(owner, name):
                return self.value("py::getattr", [emit(owner)], name=name)
            case ast.Subscript(container, index):
                return self.value("py::getitem", [emit(container), emit(index)])
            case ast.Slice(start, stop, step):
                return self.value("py::slice", [emit(start), emit(stop), emit(step)])
            case ast.Tuple(items) if not has_star(items):
                return self.value("prim::TupleConstruct", [emit(item) for item in items])
            case ast.List(items) if not has_star(items):
                return self.value("prim::ListConstruct", [emit(item) for item in items])
            case ast.Tuple(items):
                return self._spread(items)
            case ast.List(items):
                return self.value("py::call", [self.graph.constant(list), self._spread(items)])
            case ast.JoinedStr(parts):
                return self.value("py::join", list(map(emit, parts))) if len(parts) != 1 else emit(parts[0])
            case ast.FormattedValue(shown, conversion, specification):
                given = [emit(shown), emit(specification or ast.copy_location(ast.Constant(""), syntax))]
                return self.value("py::format", given, conversion=CONVERSIONS.get(conversion))
            case ast.GeneratorExp(_, [first, *_]) if is_inlinable_generator(syntax):
                return self.generator(syntax, emit(first.iter))
            case ast.Call(callee, [ast.Starred(items)], []):
                return self.value("py::apply", [emit(callee), emit(items)])
            case ast.Call(callee, arguments, []) if has_star(arguments):
                return self.value("py::apply", [emit(callee), self._spread(arguments)])
            case ast.Dict(keys, values) if all(keys):
                return self.value("prim::DictConstruct", [emit(part) for pair in zip(keys, values) for part in pair])
            case ast.Dict(keys, values):
                return self._merged(keys, values)
            case ast.Set(items) if not has_star(items) and (len(items) < 3 or any(map(mentioned, items))):
                return self._set([emit(item) for item in items])  # CPython builds a longer constant one in another way
            case ast.SetComp() if can_expand(syntax):
                return self._comprehension(syntax, set)
            case ast.Lambda() if is_inlinable(syntax):
                return self.closure(syntax)
            case ast.ListComp() | ast.DictComp() if can_expand(syntax):
                return self._comprehension(syntax, list if isinstance(syntax, ast.ListComp) else dict)
            case ast.Call(callee, [ast.GeneratorExp() as items, *start]) if consumer_of(syntax) and can_expand(items):
                is_builtin = self.value("py::is", [emit(callee), self.graph.constant(consumer := consumer_of(syntax))])
                return self.choose(
                    is_builtin, lambda: self._comprehension(items, consumer, *start), lambda: self.snippet(syntax)[1]
                )
            case ast.Call(ast.Name("super"), [], []) if "__class__" in self.unit.cells and self.unit.parameters:
                return self.value("py::super", [self.load("__class__"), self.load(self.unit.parameters[0])])
            case ast.Call(callee, [annotation, operand], []) if self._is_annotate(callee):
                self.expect(result := emit(operand), annotation, markers.ANNOTATED_VALUE)
                return result
            case ast.Call(callee, arguments, named) if not has_star(arguments) and all(item.arg for item in named):
                inputs = [emit(item) for item in (callee, *arguments, *(item.value for item in named))]
                call = self.insert("py::call", inputs)
                if named:
                    call.attrs["keywords"] = tuple(item.arg for item in named)
                return call.add_output()
            case ast.Call(callee, arguments, [*named, last]) if not has_star(arguments) and all(k.arg for k in named):
                inputs = [emit(item) for item in (callee, *arguments, *(item.value for item in (*named, last)))]
                return self.value("py::call_with", inputs, keywords=tuple(item.arg for item in named))
        return self.snippet(syntax)[1]

    def statements(self, body: Sequence[ast.stmt]) -> None:
        raise NotImplementedError

    def _spread(self, items: Sequence[ast.expr]) -> Value:
        """The tuple of some items, of which some have a star."""
        whole = self.graph.constant(())
        for item in items:
            kind, operand = (
                ("py::spread", item.value) if isinstance(item, ast.Starred) else ("prim::TupleConstruct", item)
            )
            whole = self.value("py::add", [whole, self.value(kind, [self.expression(operand)])])
        return whole

    def _merged(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> Value:
        """A dict display in which some items have stars, and so no key."""
        made = self.value("prim::DictConstruct")
        for key, value in zip(keys, values):
            if key is None:
                self.value("py::spread_into", [made, self.expression(value)])
            else:
                self.insert("py::setitem", [made, self.expression(key), self.expression(value)])
        return made

    def _set(self, items: Sequence[Value]) -> Value:
        made = self.value("py::new_container", of=set, arguments=())
        for item in items:
            self.value("py::method", [made, item], name="add")
        return made

    def _comprehension(self, syntax: Comprehension, consumer: object, start: ast.expr | None = None) -> Value:
        first = self.expression(syntax.generators[0].iter)
        initial = self.expression(start) if start else self.graph.constant(0)
        prefix = f"${len(self.private)}"
        with self.hiding([*written(loop.target for loop in syntax.generators), *(prefix + name for name in HIDDEN)]):
            for name, value in (("first", first), ("start", initial), ("result", self.uninitialized())):
                self.store(prefix + name, value)
            self.statements(expand(syntax, consumer, prefix))
            return self.load(prefix + "result")

    def _is_annotate(self, callee: ast.expr) -> bool:
        name = getattr(callee, "id", None) or getattr(callee, "attr", None)
        return name == "annotate" and self.evaluated(callee) is markers.annotate

    def evaluated(self, syntax: ast.expr) -> object:
        """What an annotation, or a dotted name, means among the globals. `Any` if that cannot be told without harm."""
        try:
            if isinstance(syntax, ast.Constant) and isinstance(syntax.value, str):
                syntax = ast.parse(syntax.value, mode="eval").body
            names = {node.id for node in ast.walk(syntax) if isinstance(node, ast.Name)}
            is_data = not all(_is_for_typing(self.unit.namespace.get(name, int)) for name in names)
            if is_data or names & {*self.locals, *self.cells, *self.unit.cells}:
                return Any
            if any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(syntax)):
                return Any
            return eval(compile(ast.Expression(syntax), self.unit.file.name, "eval"), self.unit.namespace)
        except Exception:  # Python itself never evaluates most annotations, so a broken one does no harm
            return Any

    def expect(self, value: Value, annotation: ast.expr | None, name: str) -> None:
        if annotation is not None and (meaning := self.evaluated(annotation)) is not Any:
            with self.at(annotation):
                self.insert("py::expect", [value], name=name, annotation=meaning)

    def condition(self, syntax: ast.expr) -> Value:
        """A bool. Python asks each operand for its truth just once, so tests are not built from values."""
        with self.at(syntax):
            match syntax:
                case ast.UnaryOp(ast.Not(), operand):
                    return self.value("py::not", [self.condition(operand)])
                case ast.BoolOp(connective, operands):
                    return self._short_circuit(isinstance(connective, ast.And), operands, as_test=True)
                case ast.Compare(left, ops, rights):
                    return self._chain(self.expression(left), ops, rights, as_test=True)
            return self.value("py::truth", [self.expression(syntax)])

    def choose(self, test: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        branch = self.branch(test)
        for arm, emit in zip(branch.blocks, (yes, no)):
            with self.before(arm.end):
                arm.end.add_input(emit())
        return branch.add_output()

    def _short_circuit(self, is_and: bool, operands: Sequence[ast.expr], as_test: bool) -> Value:
        first = self.condition(operands[0]) if as_test else self.expression(operands[0])
        if len(operands) == 1:
            return first
        test = first if as_test else self.value("py::truth", [first])
        decided = self.graph.constant(not is_and) if as_test else first
        arms = [lambda: self._short_circuit(is_and, operands[1:], as_test), lambda: decided]
        return self.choose(test, *(arms if is_and else reversed(arms)))

    def _chain(self, left: Value, ops: Sequence[ast.cmpop], rights: Sequence[ast.expr], as_test: bool) -> Value:
        right = self._searched(rights[0]) if isinstance(ops[0], ast.In | ast.NotIn) else self.expression(rights[0])
        result = self._compare(left, ops[0], right)
        if len(ops) == 1:
            return self.value("py::truth", [result]) if as_test else result
        return self.choose(
            self.value("py::truth", [result]),
            lambda: self._chain(right, ops[1:], rights[1:], as_test),
            lambda: self.graph.constant(False) if as_test else result,
        )

    def _searched(self, syntax: ast.expr) -> Value:
        """After `in`, CPython too takes a display of constants for a frozen set."""
        if isinstance(syntax, ast.Set) and all(isinstance(item, ast.Constant) for item in syntax.elts):
            return self.graph.constant(frozenset(ast.literal_eval(syntax)))
        return self.expression(syntax)

    def _compare(self, left: Value, op: ast.cmpop, right: Value) -> Value:
        if isinstance(op, ast.Is | ast.IsNot):
            result = self.value("py::is", [left, right])
        elif isinstance(op, ast.In | ast.NotIn):
            result = self.value("py::contains", [right, left])
        else:
            return self.value(f"py::{COMPARISONS[type(op)].name}", [left, right])
        return self.value("py::not", [result]) if isinstance(op, ast.IsNot | ast.NotIn) else result
