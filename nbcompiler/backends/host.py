"""The host program: Python source that runs a generic graph, and calls its regions.

It runs what joins regions to library calls, and finishes an iteration that native code has left. So that it is about
as quick as the user's own code, a temporary that is used once is written inside the expression that uses it.

Of the user's text only the names of attributes enter the source. Constants and callees are passed in as objects.
"""

from __future__ import annotations

import re
from functools import partial
from typing import Any, NamedTuple

from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.analysis.liveness import Lifetimes
from nbcompiler.backends.text import Line, Writer, as_tuple
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.schema import SCHEMAS, Schema, split_arguments
from nbcompiler.ir.types import Array
from nbcompiler.ops.python import IN_PLACE
from nbcompiler.ops.values.variables import Variable

DEEPEST_NESTING = 24
OPAQUE = ("prim::PythonOp", "py::call", "py::snippet", "py::getattr")
"""These may keep the address of an array, and so count on the variable that holds it."""


class HostProgram(NamedTuple):
    """The text of `def make(*objects)`, which gives the program. Among the objects, a region or a fork is its node."""

    lines: list[Line]
    objects: list[Any]
    names: dict[Value, str]


class Pending(NamedTuple):
    """A value whose expression has not been written yet."""

    value: Value
    text: str
    depth: int


def generate_host(graph: Graph) -> HostProgram:
    return HostWriter(graph).program()


class HostWriter(Writer):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.lifetimes = {graph: Lifetimes(graph)}
        self.names: dict[Value, str] = {}
        self.objects: dict[str, Any] = {}
        self.pending: list[Pending] = []
        """In the order in which they must be evaluated."""
        self.tagged: list[Node | None] = []
        self.depth = 0

    def program(self) -> HostProgram:
        with self.suite(""):
            with self.suite(f"def run({', '.join(self.declare(self.graph.inputs))}):"):
                self.line(f"return {as_tuple(self.block(self.graph.block))}")
            self.line("return run")
        self.lines[0] = Line(f"def make({', '.join(self.objects)}):", None)
        return HostProgram(self.lines, list(self.objects.values()), self.names)

    def line(self, text: str) -> None:
        """A nested expression is on lines of its own, each tagged with its node, so that an error can name it."""
        first, *others = text.split("\n")
        super().line(first)
        for tag, _, rest in (other.partition(" ") for other in others):
            self.lines.append(Line(rest, self.tagged[int(tag)]))

    def tag(self, node: Node | None) -> str:
        self.tagged.append(node)
        return f"\n{len(self.tagged) - 1} "

    def object(self, value: Any, hint: str) -> str:
        self.objects[name := self.fresh(hint)] = value
        return name

    def declare(self, values: list[Value]) -> list[str]:
        self.names.update({value: self.fresh(value.hint) for value in values})
        return [self.names[value] for value in values]

    def flush(self, keep: int = 0) -> None:
        """Evaluate the pending expressions into variables, all but the last few."""
        current, count = self.node, len(self.pending) - keep
        for value, text, _ in self.pending[:count]:
            self.node = value.node
            self.line(f"{self.declare([value])[0]} = {text}")
        self.pending, self.node = self.pending[count:], current

    def operands(self, values: list[Value], order: list[int] | None = None) -> list[str]:
        """Expressions for some values, which Python will evaluate in some order."""
        waiting = {pending.value for pending in self.pending}
        wanted = [values[slot] for slot in (range(len(values)) if order is None else order) if values[slot] in waiting]
        is_in_order = wanted == [pending.value for pending in self.pending[len(self.pending) - len(wanted) :]]
        if not is_in_order or set(wanted) != waiting.intersection(values):
            self.flush()
            wanted = []
        taken, self.pending = (
            self.pending[len(self.pending) - len(wanted) :],
            self.pending[: len(self.pending) - len(wanted)],
        )
        self.depth = 1 + max((pending.depth for pending in taken), default=0)
        nested = {value: f"({self.tag(value.node)}{text}{self.tag(self.node)})" for value, text, _ in taken}
        return [nested.get(value) or self.names[value] for value in values]

    def statement(self, text: str) -> None:
        self.flush()
        self.line(text)

    def define(self, value: Value, text: str) -> None:
        users = [user for user, _ in value.uses]
        is_used_nearby = len(users) == 1 and users[0].block is value.node.block
        if is_used_nearby and self.depth < DEEPEST_NESTING and not value.hint:
            self.pending.append(Pending(value, text, self.depth))
        else:
            self.flush()
            self.line(f"{self.declare([value])[0]} = {text}")

    def block(self, block: Block) -> list[str]:
        """Gives expressions for the block's results, which must be written next."""
        temporaries: list[Value] = []
        lifetimes, owner = self.lifetimes[block.graph], self.node
        for node in block:
            self.node = node
            match node.kind:
                case "prim::Constant":
                    self.names[node.output] = self.object(node.attrs["value"], "constant")
                    continue
                case "prim::Uninitialized":
                    self.names[node.output] = "None"
                    continue
                case "prim::If" | "prim::Try":
                    self.branch(node)
                case "prim::Loop":
                    self.loop(Loop(node))
                case "prim::Fork":
                    self.fork(node)
                case "prim::Region":
                    self.region(node)
                case _:
                    self.operation(node)
            temporaries += filter(_may_be_freed_early, node.outputs)
            if not self.pending:
                dead = {value for value in temporaries if not lifetimes.is_needed_from(value, node.next)}
                if names := [self.names[value] for value in temporaries if value in dead and value in self.names]:
                    self.line(f"del {', '.join(names)}")
                temporaries = [value for value in temporaries if value not in dead]
        self.flush()
        self.node = owner
        return [self.names[value] for value in block.results]

    def operation(self, node: Node) -> None:
        attrs = {name: value for name, value in node.attrs.items() if name not in ("op", "reason")}
        schema = SCHEMAS[node.op]
        if schema.kind == "prim::Raise":
            return self.statement(f"raise {' from '.join(self.operands(node.inputs))}")
        if schema.kind in IN_PLACE:
            return self.update(node, IN_PLACE[schema.kind].symbol)
        if schema.kind == "prim::TupleUnpack" and "star" not in attrs and node.outputs:
            (items,) = self.operands(node.inputs)
            self.flush()
            return self.line(f"{as_tuple(self.declare(node.outputs))} = {items}")
        if schema.kind in ("py::call", "py::method") or hasattr(schema.evaluate, "function"):
            text = self.call(node, schema, attrs)
        else:
            text = self.spelled(node, schema, attrs)
        if len(node.outputs) == 1 and not schema.variadic_results:
            return self.define(node.output, text)
        self.flush()
        return self.line(f"{as_tuple(self.declare(node.outputs))} = {text}" if node.outputs else text)

    def update(self, node: Node, symbol: str) -> None:
        target, value = self.operands(node.inputs)
        self.statement(f"{(name := self.fresh(node.output.hint))} = {target}")
        self.line(f"{name} {symbol}= {value}")
        self.names[node.output] = name

    def call(self, node: Node, schema: Schema, attrs: dict[str, Any]) -> str:
        """A call is made from here, so that the callee sees the user's globals and line."""
        operands = self.operands(node.inputs)
        callee = self.object(function, "function") if (function := getattr(schema.evaluate, "function", None)) else ""
        if not callee:
            callee = operands.pop(0) + (f".{attrs['name']}" if "name" in attrs else "")
        positional, named = split_arguments(operands, attrs.get("keywords", ()))
        return f"{callee}({', '.join([*positional, *(f'{name}={value}' for name, value in named.items())])})"

    def spelled(self, node: Node, schema: Schema, attrs: dict[str, Any]) -> str:
        assert schema.evaluate is not None
        evaluate = partial(schema.evaluate, **attrs) if attrs else schema.evaluate
        objects, template = {**attrs, "evaluate": evaluate, "unbound": UNBOUND}, schema.python or "{evaluate}({all})"
        if type(variable := attrs.get("variable")) is Variable and node.outputs:
            objects |= {"namespace": variable.namespace, "key": variable.name}
            template = "{namespace}[{key}] if {key} in {namespace} else {variable}.get()"
        target, _, value = template.rpartition(" = ")
        order = [int(slot) for slot in re.findall(r"\{(\d)\}", value + target)]
        operands = self.operands(node.inputs, None if "{all}" in template else order)
        names = {name: self.object(value, name) for name, value in objects.items() if f"{{{name}}}" in template}
        names["attribute"] = attrs["name"] if attrs.get("name", "").isidentifier() else ""
        return template.format(*operands, all="".join(f"{operand}, " for operand in operands), **names)

    def branch(self, node: Node) -> None:
        if node.kind == "prim::If":
            headers = f"if {self.operands(node.inputs)[0]}:", "else:"
        else:
            headers = "try:", f"except {self.object(BaseException, 'anything')}:"
        self.flush()
        outputs = self.declare(node.outputs)
        for header, arm in zip(headers, node.blocks):
            with self.suite(header):
                self.assign_all(outputs, self.block(arm))

    def region(self, node: Node) -> None:
        """If the region declines, its generic nodes run right here."""
        self.flush()
        generic: Graph = node.attrs.get("fallback", node.subgraph)
        inputs, given, outputs = self.operands(node.inputs), self.fresh("given"), self.declare(node.outputs)
        self.line(f"{given} = {self.object(node, 'region')}({', '.join(inputs)})")
        if not node.attrs.get("resumed"):
            with self.suite(f"if {given} is None:"):
                self.lifetimes[generic] = Lifetimes(generic)
                self.names.update(zip(generic.inputs, inputs))
                self.assign_all(outputs, results := self.block(generic.block))
                own = {self.names[value] for value in generic.outputs if value.node.inputs} & set(results)
                if own:
                    self.line(f"del {', '.join(sorted(own))}")
        with self.suite("else:" if not node.attrs.get("resumed") else "if True:"):
            self.line(f"{as_tuple(outputs)} = {given}")
            self.line(f"del {given}")

    def fork(self, node: Node) -> None:
        """What a task uses is passed to it, since this function's variables move on while it runs."""
        self.flush()
        variables = [v for v in node.captures() if v.node.kind not in ("prim::Constant", "prim::Uninitialized")]
        task, arguments = self.fresh("task"), ", ".join(dict.fromkeys(self.names[value] for value in variables))
        with self.suite(f"def {task}({arguments}):"):
            self.line(f"return {self.block(node.blocks[0])[0]}")
        self.line(f"{self.declare(node.outputs)[0]} = {self.object(node, 'fork')}({task}, {arguments})")

    def loop(self, loop: Loop) -> None:
        self.flush()
        item, *carried = self.declare(loop.body.params)
        items, enter, *initial = self.operands(loop.node.inputs)
        self.assign_all(carried, initial)
        again = [] if loop.again.constant is True else [self.fresh("again")]
        if is_endless(loop.iterable):
            self.assign_all(again, [enter] * len(again))
            header = f"while {again[0] if again else enter}:"
        else:
            header = f"for {item} in {items if loop.enter.constant is True else f'({items} if {enter} else ())'}:"
        with self.suite(header):
            self.assign_all([*again, *carried], self.block(loop.body)[1 - len(again) :])
            if again and not is_endless(loop.iterable):
                self.line(f"if not {again[0]}: break")
        self.names.update(zip(loop.node.outputs, carried))


def _is_opaque(user: Node) -> bool:
    return user.kind in OPAQUE


def _may_be_freed_early(value: Value) -> bool:
    """Python frees a temporary at once. Freeing a named object early could be seen, unless it is an array that only
    NumPy and native code have had."""
    return not value.hint or (isinstance(value.type, Array) and not any(map(_is_opaque, value.users)))
