"""The host program: Python source that runs a generic graph, and calls its regions.

Of the user's text only the names of attributes enter the source. Constants and callees are passed in as objects.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from nbcompiler.analysis.liveness import Lifetimes
from nbcompiler.backends.text import Line, Writer, as_tuple
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.schema import SCHEMAS, Schema, split_arguments
from nbcompiler.ir.types import Array
from nbcompiler.ops.regions import is_endless


class HostProgram(NamedTuple):
    """The text of `def make(*objects)`, which gives the program. Among the objects, a region or a fork is its node."""

    lines: list[Line]
    objects: list[Any]


def generate_host(graph: Graph) -> HostProgram:
    return _HostWriter(graph).program()


class _HostWriter(Writer):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.lifetimes = graph, Lifetimes(graph)
        self.names: dict[Value, str] = {}
        self.objects: dict[str, Any] = {}

    def program(self) -> HostProgram:
        with self.suite(""):
            with self.suite(f"def run({', '.join(self.declare(self.graph.inputs))}):"):
                self.block(self.graph.block)
                self.line(f"return {as_tuple(self.use(self.graph.outputs))}")
            self.line("return run")
        self.lines[0] = Line(f"def make({', '.join(self.objects)}):", None)
        return HostProgram(self.lines, list(self.objects.values()))

    def object(self, value: Any, hint: str) -> str:
        self.objects[name := self.fresh(hint)] = value
        return name

    def declare(self, values: list[Value]) -> list[str]:
        self.names.update({value: self.fresh(value.hint) for value in values})
        return self.use(values)

    def use(self, values: list[Value]) -> list[str]:
        return [self.names[value] for value in values]

    def block(self, block: Block) -> None:
        temporaries: list[Value] = []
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
                case _:
                    self.operation(node)
            # Python frees a temporary at once. Freeing a named object early could be seen, unless it is an array.
            temporaries += [value for value in node.outputs if not value.hint or isinstance(value.type, Array)]
            if dead := [value for value in temporaries if not self.lifetimes.is_needed_from(value, node.next)]:
                self.line(f"del {', '.join(self.use(dead))}")
                temporaries = [value for value in temporaries if value not in dead]

    def operation(self, node: Node) -> None:
        attrs = {name: value for name, value in node.attrs.items() if name not in ("op", "reason")}
        schema, operands = SCHEMAS[node.attrs.get("op", node.kind)], self.use(node.inputs)
        if schema.kind == "prim::Raise" and not operands:
            return self.line("raise")
        if schema.kind in ("py::call", "py::method"):  # made from here, so that the callee sees the user's globals
            positional, named = split_arguments(operands[1:], attrs.get("keywords", ()))
            pairs = ", ".join(f"{self.object(name, 'keyword')}: {value}" for name, value in named.items())
            callee = self.spelled(SCHEMAS["py::getattr"], operands, attrs) if "name" in attrs else operands[0]
            expression = f"{callee}({', '.join([*positional, *([f'**{{{pairs}}}'] if named else [])])})"
        elif schema.evaluate is None:
            expression = f"{self.object(node, 'region')}({', '.join(operands)})"
        else:
            expression = self.spelled(schema, operands, attrs)
        outputs = self.declare(node.outputs)
        is_sequence = schema.variadic_results or node.kind == "prim::Region"
        self.line(f"{as_tuple(outputs) if is_sequence else outputs[0]} = {expression}" if outputs else expression)

    def spelled(self, schema: Schema, operands: list[str], attrs: dict[str, Any]) -> str:
        assert schema.evaluate is not None
        evaluate = partial(schema.evaluate, **attrs) if attrs else getattr(schema.evaluate, "function", schema.evaluate)
        objects, template = {**attrs, "evaluate": evaluate, "unbound": UNBOUND}, schema.python
        template = template or "{evaluate}({all})"
        names = {name: self.object(value, name) for name, value in objects.items() if f"{{{name}}}" in template}
        names["attribute"] = attrs["name"] if attrs.get("name", "").isidentifier() else ""
        return template.format(*operands, all="".join(f"{operand}, " for operand in operands), **names)

    def branch(self, node: Node) -> None:
        outputs = self.declare(node.outputs)
        if node.kind == "prim::If":
            headers = f"if {self.names[node.inputs[0]]}:", "else:"
        else:
            headers = "try:", f"except {self.object(BaseException, 'anything')}:"
        for header, arm in zip(headers, node.blocks):
            with self.suite(header):
                self.block(arm)
                self.node = node
                self.assign_all(outputs, self.use(arm.results))

    def fork(self, node: Node) -> None:
        """What a task uses is passed to it, since this function's variables move on while it runs."""
        variables = [v for v in node.captures() if v.node.kind not in ("prim::Constant", "prim::Uninitialized")]
        task, arguments = self.fresh("task"), ", ".join(dict.fromkeys(self.use(variables)))
        with self.suite(f"def {task}({arguments}):"):
            self.block(node.blocks[0])
            self.node = node
            self.line(f"return {self.use(node.blocks[0].results)[0]}")
        self.line(f"{self.declare(node.outputs)[0]} = {self.object(node, 'fork')}({task}, {arguments})")

    def loop(self, loop: Loop) -> None:
        item, *carried = self.declare(loop.body.params)
        self.assign_all(carried, self.use(loop.node.inputs[2:]))
        items = self.names[loop.iterable]
        if loop.enter.constant is not True and not is_endless(loop.iterable):
            items = f"({items} if {self.names[loop.enter]} else ())"
        again = self.fresh("again")
        self.line(f"{again} = {self.names[loop.enter]}")
        with self.suite(f"while {again}:" if is_endless(loop.iterable) else f"for {item} in {items}:"):
            self.block(loop.body)
            self.node = loop.node
            self.assign_all([again, *carried], self.use(loop.body.results))
            if loop.again.constant is not True:
                self.line(f"if not {again}: break")
        self.names.update(zip(loop.node.outputs, carried))
