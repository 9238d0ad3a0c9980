"""Source as typed Numba IR, in one walk over its syntax.

Numba's own front end recovers control flow from bytecode, and infers types to a fixed point. That takes most of its
time, and our source needs neither: it has only `if`, `while` and `for` over a range, and each variable keeps the type
of its first value. A plain function that it calls is inlined.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import count
from types import FunctionType
from typing import Any

from numba.core import ir, registry, types

from nbcompiler.abi import routines
from nbcompiler.runtime.intrinsics.frame import save_checkpoint, usually
from nbcompiler.runtime.intrinsics.heap import IN_ROUTINES

Variable = Any
"""An `ir.Var`. One whose name starts with `$` is assigned once, before all its uses, and so needs no memory."""

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.LShift: operator.lshift},
    **{ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Eq: operator.eq},
    **{ast.NotEq: operator.ne, ast.USub: operator.neg, ast.Not: operator.not_, ast.Invert: operator.invert},
}
NOWHERE = ir.Loc("<generated>", 1)
_NO_SCOPE = ir.Scope(None, NOWHERE)
TYPING = registry.cpu_target.typing_context


@cache
def _signature(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Numba tries every array overload of `+` each time that it is asked."""
    if (signature := TYPING.resolve_function_type(function, arguments, {})) is None:
        raise TypeError(f"{function} does not take {arguments}")
    return signature


@cache
def definition_of(function: FunctionType) -> Any:
    return ast.parse(inspect.getsource(function)).body[0]


class _Scope:
    """The function that is being read, or one that is inlined in it."""

    def __init__(self, definition: ast.FunctionDef, namespace: Mapping[str, Any], suffix: str) -> None:
        self.namespace, self.suffix, self.suite_end = namespace, suffix, definition.end_lineno or 0
        self.natives = IN_ROUTINES if namespace.get("__package__") == routines.__name__ else {}
        self.variables: dict[str, Variable] = {}
        self.returns: list[Any] = []
        self.assignments, self.last_lines = Counter(each.arg for each in definition.args.args), Counter[str]()
        for node in ast.walk(definition):
            if isinstance(node, ast.Name):
                self.assignments[node.id] += isinstance(node.ctx, ast.Store)
                self.last_lines[node.id] = max(self.last_lines[node.id], node.lineno)


class Reader:
    def __init__(self, definition: ast.FunctionDef, parameters: Sequence[Any], namespace: Mapping[str, Any]) -> None:
        self.scope, self.numbers = _Scope(definition, namespace, ""), count()
        self.blocks: dict[int, Any] = {}
        self.typemap: dict[str, Any] = {}
        self.calltypes: dict[Any, Any] = {}
        self.constants: dict[str | int, Variable] = {}
        self.exits: dict[tuple[str, ...], int] = {}
        self.prologue = self.blocks[self.new_block()]
        for position, (parameter, type_) in enumerate(zip(definition.args.args, parameters, strict=True)):
            self.typemap[f"arg.{parameter.arg}"] = type_
            self.store(parameter.arg, self.temporary(ir.Arg(parameter.arg, position, NOWHERE), type_))
        self.new_block()
        self.suite(definition.body)
        self.block.append(ir.Return(self.constant(0), NOWHERE))
        self.prologue.append(ir.Jump(1, NOWHERE))

    def new_block(self, *jumps: Any) -> int:
        """Blocks are numbered in the order of the text, in which Numba lowers them."""
        self.block = self.blocks[label := len(self.blocks)] = ir.Block(_NO_SCOPE, NOWHERE)
        for jump in jumps:
            jump.target = label
        return label

    def jump(self, label: int = -1) -> Any:
        self.block.append(jump := ir.Jump(label, NOWHERE))
        return jump

    def choose(self, test: Variable, yes: Callable[[], object], no: Callable[[], object]) -> None:
        self.block.append(branch := ir.Branch(test, -1, -1, NOWHERE))
        branch.truebr = self.new_block()
        yes()
        leave = self.jump()
        branch.falsebr = self.new_block()
        no()
        if self.block.body:
            self.new_block(self.jump())
        leave.target = len(self.blocks) - 1

    def declare(self, name: str, type_: Any) -> Variable:
        if self.typemap.setdefault(name, type_) != type_:
            raise TypeError(f"{name} holds {self.typemap[name]}, and is given {type_}")
        return ir.Var(_NO_SCOPE, name, NOWHERE)

    def temporary(self, value: Any, type_: Any, block: Any = None) -> Variable:
        target = self.declare(f"${len(self.typemap)}", type_)
        (block or self.block).append(ir.Assign(value, target, NOWHERE))
        return target

    def constant(self, value: Any) -> Variable:
        key = repr(value) if isinstance(value, int | float) else id(value)
        if key not in self.constants:
            type_ = TYPING.resolve_value_type(value)
            self.constants[key] = self.temporary(ir.Const(value, NOWHERE), type_, self.prologue)
        return self.constants[key]

    def call(self, function: Any, *arguments: Variable) -> Variable:
        if isinstance(function := self.scope.natives.get(function, function), FunctionType):
            return self.inline(function, arguments)
        callee = self.constant(function)
        call = ir.Expr.call(callee, arguments, (), NOWHERE)
        self.calltypes[call] = _signature(self.typemap[callee.name], tuple(self.typemap[x.name] for x in arguments))
        return self.temporary(call, self.calltypes[call].return_type)

    def inline(self, function: FunctionType, arguments: Sequence[Variable]) -> Variable:
        definition, outer = definition_of(function), self.scope
        self.scope = inner = _Scope(definition, function.__globals__, f".{next(self.numbers)}")
        for parameter, argument in zip(definition.args.args, arguments, strict=True):
            self.store(parameter.arg, argument)
        self.suite(definition.body)
        self.new_block(*inner.returns, self.jump())
        result, self.scope = self.load("return") if inner.returns else None, outer
        return result

    def store(self, name: str, value: Variable) -> None:
        scope = self.scope
        if scope.assignments[name] == 1 and scope.last_lines[name] <= scope.suite_end:
            scope.variables[name] = value
        else:
            scope.variables[name] = self.declare(name + scope.suffix, self.typemap[value.name])
            self.block.append(ir.Assign(value, scope.variables[name], NOWHERE))

    def load(self, name: str) -> Variable:
        variable = self.scope.variables[name]
        return variable if variable.name.startswith("$") else self.temporary(variable, self.typemap[variable.name])

    def suite(self, statements: Sequence[ast.stmt]) -> None:
        outer = self.scope.suite_end
        for statement in statements:
            self.scope.suite_end = statements[-1].end_lineno or 0
            self.statement(statement)
        self.scope.suite_end = outer

    def loop(self, test: Callable[[], Variable], body: Callable[[], object]) -> None:
        start = self.new_block(self.jump())
        holds = test()
        self.block.append(branch := ir.Branch(holds, -1, -1, NOWHERE))
        branch.truebr = self.new_block()
        body()
        self.jump(start)
        branch.falsebr = self.new_block()

    def counted_loop(self, name: str, start: Variable, stop: Variable, body: Sequence[ast.stmt]) -> None:
        def iteration() -> None:
            self.store(name, position := self.load(counter))
            self.suite(body)
            self.store(counter, self.call(operator.add, position, self.constant(1)))

        self.store(counter := f"counter.{next(self.numbers)}", start)
        self.loop(lambda: self.call(operator.lt, self.load(counter), stop), iteration)

    def guard(self, holds: Variable, arguments: list[ast.expr]) -> None:
        """The guards of one checkpoint share the block that saves it, which would otherwise be a third of the code."""
        self.block.append(branch := ir.Branch(self.call(usually, holds), -1, -1, NOWHERE))
        if (key := tuple(map(ast.dump, arguments))) not in self.exits:
            self.exits[key] = self.new_block()
            self.call(save_checkpoint, *map(self.expression, arguments[1:]))
            self.block.append(ir.Return(self.expression(arguments[0]), NOWHERE))
        branch.truebr, branch.falsebr = self.new_block(), self.exits[key]

    def statement(self, syntax: ast.stmt) -> None:
        match syntax:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(items)):
                for target, value in list(zip(targets, map(self.expression, items), strict=True)):
                    self.assign(target, value)
            case ast.Assign(targets, right):
                value = self.expression(right)
                for target in targets:
                    self.assign(target, value)
            case ast.AugAssign(target, op, right):
                self.assign(target, self.expression(ast.BinOp(target, op, right)))
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(ast.Call(ast.Name("leave_unless"), [test, *exit_])):
                self.guard(self.expression(test), exit_)
            case ast.Expr(call):
                self.expression(call)
            case ast.If(test, body, orelse):
                self.choose(self.expression(test), lambda: self.suite(body), lambda: self.suite(orelse))
            case ast.While(ast.Call(ast.Name("in_any_order"), [test, *vectors]), body, []):
                first = len(self.blocks)
                self.loop(lambda: self.expression(test), lambda: self.suite(body))
                *own, latch = (self.blocks[label] for label in range(first, len(self.blocks) - 1))
                latch.closes = [*own, latch], self.known(vectors[0]) if vectors else 0
            case ast.While(test, body, []):
                self.loop(lambda: self.expression(test), lambda: self.suite(body))
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body, []) if len(bounds) < 3:
                start, stop = [self.constant(0), *map(self.expression, bounds)][-2:]
                self.counted_loop(name, start, stop, body)
            case ast.Return(ast.expr() as result) if self.scope.suffix:
                self.store("return", self.expression(result))
                self.scope.returns.append(self.jump())
                self.new_block()
            case ast.Return(ast.expr() as result):
                word = self.call(types.int64, self.expression(result))
                self.block.append(ir.Return(word, NOWHERE))
                self.new_block()
            case _:
                raise TypeError(f"line {syntax.lineno} is not in the subset that is compiled")

    def assign(self, target: ast.expr, value: Variable) -> None:
        if isinstance(target, ast.Subscript):
            self.call(operator.setitem, self.expression(target.value), self.expression(target.slice), value)
        else:
            assert isinstance(target, ast.Name)
            self.store(target.id, value)

    def expression(self, syntax: ast.expr) -> Variable:
        read = self.expression
        match syntax:
            case ast.Name(name) if name in self.scope.variables:
                return self.load(name)
            case ast.Name() | ast.Attribute() | ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
                return self.constant(self.known(syntax))
            case ast.Call(callee, arguments, []):
                return self.call(self.known(callee), *map(read, arguments))
            case ast.Compare(left, [ast.In()], [ast.Tuple(items)]):
                return read(ast.BoolOp(ast.Or(), [ast.Compare(left, [ast.Eq()], [item]) for item in items]))
            case ast.Compare(left, [below, above], [middle, right]):  # the middle operand has no effects
                tests: list[ast.expr] = [ast.Compare(left, [below], [middle]), ast.Compare(middle, [above], [right])]
                return read(ast.BoolOp(ast.And(), tests))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.call(OPERATORS[type(op)], read(left), read(right))
            case ast.UnaryOp(unary, operand):
                return self.call(OPERATORS[type(unary)], read(operand))
            case ast.Subscript(pointer, index):
                return self.call(operator.getitem, read(pointer), read(index))
            case ast.Tuple(parts):
                values = list(map(read, parts))
                type_ = types.BaseTuple.from_types([self.typemap[value.name] for value in values])
                return self.temporary(ir.Expr.build_tuple(values, NOWHERE), type_)
            case ast.IfExp(test, yes, no):
                name = f"choice.{next(self.numbers)}"
                self.choose(read(test), lambda: self.store(name, read(yes)), lambda: self.store(name, read(no)))
                return self.load(name)
            case ast.BoolOp(connective, [first, *others]):
                rest = ast.BoolOp(connective, others) if others[1:] else others[0]
                is_and = isinstance(connective, ast.And)
                return read(ast.IfExp(first, *[ast.Constant(not is_and), rest][:: -1 if is_and else 1]))
        raise TypeError(f"line {syntax.lineno} is not in the subset that is compiled")

    def known(self, syntax: ast.expr) -> Any:
        """A global, an attribute of one, or a literal."""
        if isinstance(syntax, ast.Attribute):
            return getattr(self.known(syntax.value), syntax.attr)
        if isinstance(syntax, ast.Name):
            return (
                self.scope.namespace[syntax.id] if syntax.id in self.scope.namespace else getattr(builtins, syntax.id)
            )
        return ast.literal_eval(syntax)
