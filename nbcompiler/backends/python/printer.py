"""Writes the statements. Expressions nest as in the host program, so they keep the graph's order of evaluation.

%again, %x.6 = prim::If(%small)              if small:
  block0(): -> (False, %x.2)         ->          again = False
  block1(): -> (True, %y)                    else:
                                                 again, x = True, y
"""

from __future__ import annotations

import ast
import builtins
import math
import re
import sys
from collections.abc import Collection, Sequence
from types import CellType, ModuleType
from typing import Any

import numpy as np

from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.backends.host import DEEPEST_NESTING, HostWriter, Pending
from nbcompiler.backends.python import snippets
from nbcompiler.backends.python.names import Names, hint_for
from nbcompiler.backends.python.tidy import tidied
from nbcompiler.backends.python.unbound import READS, WRITES, maybe_unbound
from nbcompiler.backends.text import Line, Writer, as_tuple, source_of
from nbcompiler.frontend.snippets import Snippet
from nbcompiler.ir.control import Loop, enclosing_loops
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND, Opaque, spell
from nbcompiler.ir.schema import Schema, split_arguments
from nbcompiler.ops.python import unbound_local

FORMS = {
    "py::truth": "{bool}({0})",
    "py::slice": "{slice}({0}, {1}, {2})",
    "py::iterable": "{0}",
    "py::spread": "(*{0},)",
    "py::apply": "{0}(*{1})",
    "py::delitem": "del {0}[{1}]",
    "py::spread_into": "{0}.update({{**{1}}})",
    "prim::Enter": "{0}.__enter__()",
}
"""The ops that the host spells otherwise, or not at all. A name between braces is a built-in."""
LEAVING = ("prim::Raise", "prim::ReturnStmt", "prim::BreakStmt", "prim::ContinueStmt")


def to_python(graph: Graph) -> str:
    """A graph from the front end as the text of a Python function, which takes the graph's inputs by position.

    Run among the globals of the function that the graph came from, it gives the same answers. Raises `CompileError`
    for a graph with an op that Python has no syntax for, as those of the later stages have.
    """
    return source_of(python_lines(graph))


def python_lines(graph: Graph) -> list[Line]:
    """Each with the node that it came from."""
    if not isinstance(graph, Graph):
        raise TypeError(f"a graph is needed, such as `f.graph`, not {type(graph).__name__}")
    return _Printer(graph).function()


def _names_in(graph: Graph) -> set[str]:
    """The globals, and whatever the syntax that is held whole mentions apart from its own operands."""
    found = set[str]()
    for node in graph.walk():
        found.update([_variable_of(node)] if "variable" in node.attrs else [])
        if isinstance(code := node.attrs.get("code"), Snippet):
            mentioned = {each.id for each in ast.walk(code.syntax) if isinstance(each, ast.Name)}
            found |= mentioned - set(code.values) | {*code.cells, *code.global_names}
    return found


def _variable_of(node: Node) -> str:
    name: str = node.attrs["variable"].label.rpartition(" ")[2]
    return name


class _Printer(HostWriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.hidden = _names_in(graph) | {
            value.hint for node in (graph.block.head, *graph.walk()) for value in node.outputs
        }
        self.namer, self.unsure = Names(_names_in(graph)), maybe_unbound(graph)
        self.variables: dict[Value | str, str] = {}
        """The name of each cell, and of each variable that is still loaded and stored."""
        self.preamble: dict[str, str] = {}
        """The names that the text defines for itself, by what they stand for."""
        self.loops: dict[Node, list[str]] = {}

    def function(self) -> list[Line]:
        graph, nodes = self.graph, list(self.graph.walk())
        for node in nodes:
            if isinstance(code := node.attrs.get("code"), Snippet):
                self.variables.update(zip(node.inputs[len(code.values) :], code.cells))
        for name in dict.fromkeys(node.attrs["name"] for node in nodes if node.kind in ("prim::Load", "prim::Store")):
            self.variables[name] = self.namer.reserve(re.sub(r"\$\d*", "", name) or "flag")
        for value in graph.inputs:  # a parameter that only sets its own variable or cell is that variable
            homes = [self.home(user) for user in value.users if user.kind in WRITES]
            if homes == [value.hint] and len(value.uses) == 1:
                self.names[value] = value.hint
        self.declare([value for value in graph.inputs if value not in self.names])
        title = next((node.source.stack()[0].function for node in nodes if node.source), "graph")
        with self.suite(f"def {title if title.isidentifier() else 'f'}({', '.join(self.operands(graph.inputs))}):"):
            if (results := self.results(graph.block)) is not None:
                self.line(f"return {', '.join(results)}")
        published = sorted({_variable_of(node) for node in nodes if node.kind == "py::publish"})
        first = [f"global {', '.join(published)}"] if published else []
        for meaning, name in self.preamble.items():
            first.append(
                f"{name} = {meaning}" if "(" in meaning else f"import {meaning}" + f" as {name}" * (name != meaning)
            )
        return [self.lines[0], *(Line(f"    {text}", None) for text in first), *self.lines[1:]]

    def refuse(self, what: str) -> CompileError:
        advice = "Only the graphs of the front end can be printed as Python."
        return CompileError(f"{what} has no spelling in Python", self.node.source if self.node else None, advice)

    def line(self, text: str) -> None:
        Writer.line(self, tidied(text, self.hidden))

    def tag(self, node: Node | None) -> str:
        return ""

    def defined(self, meaning: str, hint: str) -> str:
        if meaning not in self.preamble:
            self.preamble[meaning] = self.namer.reserve(f"{hint}_" if hint in self.hidden else hint)
        return self.preamble[meaning]

    def builtin(self, name: str) -> str:
        return f"{self.defined('builtins', 'builtins')}.{name}" if name in self.hidden else name

    def object(self, value: Any, hint: str = "") -> str:
        """The text of a constant."""
        if value is UNBOUND:
            return self.defined(f"{self.builtin('object')}()", "unbound")
        if type(value) is tuple:
            return as_tuple(list(map(self.object, value)))
        if type(value) is frozenset:
            return f"{self.object(frozenset)}({self.object(tuple(value))})"
        if type(value) in (slice, range):
            return f"{self.object(type(value))}{self.object((value.start, value.stop, value.step))}"
        if type(value) is complex or isinstance(value, np.generic):
            parts = (value.item(),) if isinstance(value, np.generic) else (value.real, value.imag)
            return f"{self.object(type(value))}({', '.join(map(self.object, parts))})"
        if type(value) is float and not math.isfinite(value):
            return f"{self.builtin('float')}({spell(value).replace('<numpy.nan>', 'nan')!r})"
        if value is None or value is ... or type(value) in (bool, int, float, str, bytes):
            return f"({spell(value) if type(value) is int else '...' if value is ... else repr(value)})"
        if isinstance(value, ModuleType):
            return self.defined(value.__name__, value.__name__.rpartition(".")[2])
        name, module = getattr(value, "__name__", ""), sys.modules.get(getattr(value, "__module__", None) or "numpy")
        if isinstance(value, Opaque) or getattr(module, name, None) is not value:
            raise self.refuse(spell(value))
        return self.builtin(name) if module is builtins else f"{self.object(module)}.{name}"

    def choose(self, values: Sequence[Value], after: Node, taken: Collection[str] = ()) -> list[str]:
        """Names for values that are set together. One that waits to be written may still read an old name."""
        names = list[str]()
        for value in values:
            hint = hint_for(value)
            names.append(
                self.namer.reserve(hint) if self.pending else self.namer.free_after(hint, after, {*taken, *names})
            )
        return names

    def hold(self, values: Sequence[Value], names: list[str]) -> list[str]:
        for value, name in zip(values, names):
            self.names[value] = name
            self.namer.holders[name].append(value)
        return names

    def declare(self, values: list[Value]) -> list[str]:
        return self.hold(values, self.choose(values, values[0].node)) if values else []

    def define(self, value: Value, text: str) -> None:
        """A value that only goes into a variable or out of its block needs no name of its own."""
        user = value.users[0] if len(value.uses) == 1 else None
        is_passed_on = user and (user.kind in (*WRITES, "py::publish") or user is user.block.end)
        is_read = value.node.kind in (*READS, "py::bound")
        if not value.uses:
            self.statement(text)
        elif user and user.block is value.node.block and (is_passed_on or is_read) and self.depth < DEEPEST_NESTING:
            self.pending.append(Pending(value, text, self.depth))
        else:
            super().define(value, text)

    def results(self, block: Block) -> list[str] | None:
        """Write a block. Gives expressions for its results, which must be written next; or None if it has left."""
        owner, is_reached = self.node, True
        for node in block:
            self.node = node
            if is_reached:
                self.write(node)
                is_reached = node.kind not in LEAVING
        self.node = owner
        if block.owner and block.owner.kind == "prim::Try":  # its handler must not find some results assigned
            self.flush()
        results = self.operands(block.results) if is_reached else None
        self.flush()
        return results

    def assign_all(self, targets: Sequence[str], sources: Sequence[str]) -> None:
        pairs = [(target, source) for target, source in zip(targets, sources) if source.strip("()") != target]
        super().assign_all([target for target, _ in pairs], [source for _, source in pairs])

    def write(self, node: Node) -> None:
        match node.kind:
            case "prim::Constant":
                self.names[node.output] = "" if _is_spelled_by_users(node.output) else self.object(node.attrs["value"])
            case "prim::Uninitialized":
                self.names[node.output] = "None"
            case "py::expect":
                self.flush()
            case "prim::If" | "prim::Try":
                self.branch(node)
            case "prim::Loop":
                self.loop(Loop(node))
            case "prim::ReturnStmt":
                self.statement(f"return {', '.join(self.operands(node.inputs))}")
            case "prim::BreakStmt" | "prim::ContinueStmt":
                carried = self.operands(node.inputs)
                self.flush()
                self.assign_all(self.loops[enclosing_loops(node)[0].node], carried)
                self.line("break" if node.kind == "prim::BreakStmt" else "continue")
            case "py::new_cell":
                self.statement(f"{self.name_of_cell(node.output)}: object")
            case "py::peek" | "py::read_cell" | "prim::Load":
                self.read(node)
            case "py::publish" | "py::write_cell" | "prim::Store":
                self.set_variable(node)
            case "py::bound":
                self.check_bound(node)
            case "py::snippet" | "py::closure":
                self.snippet(node)
            case "prim::TupleUnpack":
                self.unpack(node)
            case _ if node.blocks or "op" in node.attrs:
                raise self.refuse(node.kind)
            case _:
                self.operation(node)

    def name_of_cell(self, cell: Value) -> str:
        if cell not in self.variables:
            values = (value for user in cell.users for value in (*user.inputs[1:], *user.outputs))
            self.variables[cell] = self.namer.reserve(next((value.hint for value in values if value.hint), "armed"))
        return self.variables[cell]

    def home(self, access: Node) -> str:
        """The variable that a node reads or writes."""
        if "variable" in access.attrs:
            return _variable_of(access)
        return self.variables[access.attrs["name"]] if "name" in access.attrs else self.name_of_cell(access.inputs[0])

    def read(self, node: Node) -> None:
        name, value, self.depth = self.home(node), node.output, 0
        if value in self.unsure and not _is_checked_at_once(value):
            scope = self.builtin("globals" if node.kind == "py::peek" else "locals")
            otherwise = name if node.kind == "py::peek" and hasattr(builtins, name) else self.object(UNBOUND)
            name = f"{scope}().get({name!r}, {otherwise})"
        self.define(value, name)

    def set_variable(self, node: Node) -> None:
        name, (text,) = self.home(node), self.operands(node.inputs[-1:])
        self.flush()
        self.assign_all([name], [text])
        if node.inputs[-1] in self.unsure:
            with self.suite(f"if {name} is {self.object(UNBOUND)}:"):
                self.line(f"del {name}")

    def check_bound(self, node: Node) -> None:
        (value,), (text,), name = node.inputs, self.operands(node.inputs), node.attrs["name"]
        if value not in self.unsure or _is_checked_at_once(value):
            return self.define(node.output, text)
        self.flush()
        self.assign_all(names := self.declare(node.outputs), [text])
        error = unbound_local(name) if node.attrs["local"] else NameError(f"name '{name}' is not defined")
        with self.suite(f"if {names[0]} is {self.object(UNBOUND)}:"):
            return self.line(f"raise {self.object(type(error))}({str(error)!r})")

    def snippet(self, node: Node) -> None:
        if not isinstance(code := node.attrs["code"], Snippet):
            raise self.refuse(spell(code))
        given = node.inputs[: len(code.values)]
        if any(pending.value in given for pending in self.pending):
            self.flush()
        operands, unsure = self.operands(given), [name for name, v in zip(code.values, given) if v in self.unsure]
        is_closure = node.kind == "py::closure"
        outputs = node.outputs if is_closure else node.outputs[snippets.outputs_given(code)]
        self.names.update(dict.fromkeys(node.outputs, "None"))
        if snippets.can_stand_alone(code) and operands == code.values and not unsure:
            return self.define(outputs[0], f"({ast.unparse(code.syntax)})")
        self.flush()
        name = self.namer.reserve(re.sub(r"\W+", "_", code.label.removeprefix("an ").removeprefix("a ")))
        outer = {name for name, cell in zip(code.cells, node.inputs[len(given) :]) if not cell.is_constant}
        unbound = self.object(UNBOUND) if not self.unsure.isdisjoint([*given, *outputs]) else ""
        for text in snippets.definition(code, name, outer, unsure, unbound).split("\n"):
            Writer.line(self, text)
        call = f"{name}({', '.join(operands)})"
        if len(outputs) == 1:
            return self.define(outputs[0], call)
        return self.line(f"{', '.join(self.declare(outputs))} = {call}" if outputs else call)

    def unpack(self, node: Node) -> None:
        (items,), star = self.operands(node.inputs), node.attrs.get("star")
        self.flush()
        names = self.declare(node.outputs)
        self.line(f"{as_tuple(['*' * (k == star) + name for k, name in enumerate(names)])} = {items}")
        if star is not None:
            self.line(f"{names[star]} = {self.builtin('tuple')}({names[star]})")

    def update(self, node: Node, symbol: str) -> None:
        target, value = self.operands(node.inputs)
        self.flush()
        (name,) = self.choose(node.outputs, node, set(re.findall(r"\w+", value)) - {target.strip("()")})
        self.assign_all(self.hold(node.outputs, [name]), [target])
        self.line(f"{name} {symbol}= {value}")

    def spelled(self, node: Node, schema: Schema, attrs: dict[str, Any]) -> str:
        is_way_out = (
            node.kind == "py::is" and type(node.inputs[1].constant) is int and node.inputs[0].node.kind == "py::snippet"
        )
        if form := "{0} == {1}" if is_way_out else FORMS.get(node.kind):
            names = {name: self.builtin(name) for name in re.findall(r"\{([a-z]+)\}", form)}
            return form.format(*self.operands(node.inputs), **names)
        if schema.python and not re.search(r"\{(evaluate|unbound)\}", schema.python):
            return super().spelled(node, schema, attrs)
        operands = self.operands(node.inputs)
        match node.kind:
            case "prim::DictConstruct":
                return "{" + ", ".join(map("{}: {}".format, operands[::2], operands[1::2])) + "}"
            case "prim::Exit":
                failure = f"*{self.object(sys)}.exc_info()" if attrs.get("failed") else "None, None, None"
                return f"{operands[0]}.__exit__({failure})"
            case "py::new_container":
                return f"{self.object(attrs['of'])}({', '.join([*map(self.object, attrs['arguments']), *operands])})"
            case "py::format":
                shown = f"{self.object(convert)}({operands[0]})" if (convert := attrs["conversion"]) else operands[0]
                return f"{self.builtin('format')}({shown}, {operands[1]})"
            case "py::join":
                return f"''.join([{', '.join(operands)}])"
            case "py::call_with":
                positional, named = split_arguments(operands[1:-1], attrs["keywords"])
                arguments = *positional, *map("{}={}".format, named, named.values()), f"**{operands[-1]}"
                return f"{operands[0]}({', '.join(arguments)})"
        raise self.refuse(node.kind)

    def branch(self, node: Node) -> None:
        is_if = node.kind == "prim::If"
        headers = (f"if {self.operands(node.inputs)[0]}:", "else:") if is_if else ("try:", "except BaseException:")
        self.flush()
        outputs = self.choose(node.outputs, node)
        self.hold(node.outputs, outputs)
        start = len(self.lines)
        for header, arm in zip(headers, node.blocks):
            with self.suite(header):
                self.assign_all(outputs, self.results(arm) or ())
        if [line.text for line in self.lines[-2:]] == [f"{self._indent}else:", f"{self._indent}    pass"]:
            del self.lines[-2:]
        elif [line.text.strip() for line in self.lines[start + 1 : start + 3]] == ["pass", "else:"]:
            self.lines[start : start + 3] = [self.header(f"if not ({headers[0][3:-1]}):", node)]

    def header(self, text: str, node: Node | None) -> Line:
        return Line(self._indent + tidied(text, self.hidden), node)

    def loop(self, loop: Loop) -> None:
        node, body, is_while = loop.node, loop.body, is_endless(loop.iterable)
        if any(value in (pending.value for pending in self.pending) for value in node.inputs[2:]):
            self.flush()
        items, enter, *initial = self.operands(node.inputs)
        self.flush()
        # The first values are assigned before the header is evaluated, so they must not take a name that it reads.
        read = set(re.findall(r"\w+", f"{items} {enter}"))
        self.loops[node] = carried = list[str]()
        for param, first in zip(body.params[1:], initial):
            carried += self.choose([param], body.head, {*carried, *read - {first}})
        self.assign_all(self.hold(body.params[1:], carried), initial)

        stops = loop.again.constant is not True
        again = [self.namer.reserve("again")] if is_while and stops and loop.enter.constant is not True else []
        if is_while:
            self.names[loop.item] = "None"
            self.assign_all(again, [enter])
            header = f"while {again[0] if again else enter}:"
            if not stops and loop.enter.constant is not True:
                self.line(f"{(once := self.namer.reserve('enters'))} = {enter}")
                header = f"while {once}:"
        else:
            items = items if loop.enter.constant is True else f"({items} if {enter} else ())"
            header = f"for {self.declare([loop.item])[0]} in {items}:"
        start = len(self.lines)
        with self.suite(header):
            if (results := self.results(body)) is not None:
                self.end_iteration(carried, results, again, stops)
        self.hold(node.outputs, carried)
        self.write_test_in_header(start, again)

    def end_iteration(self, carried: list[str], results: list[str], again: list[str], stops: bool) -> None:
        goes_on, *following = results
        is_settled = all(text.strip("()") == name for text, name in zip(following, carried))
        is_apart = goes_on.isidentifier() and goes_on not in carried
        if again or (stops and not is_settled and not is_apart):
            flag = again[0] if again else self.namer.reserve("again")
            self.assign_all([flag, *carried], results)
            goes_on = flag
        else:
            self.assign_all(carried, following)
        if stops and not again:
            with self.suite(f"if not {goes_on}:"):
                self.line("break")

    def write_test_in_header(self, start: int, again: list[str]) -> None:
        """A `while` loop whose flag is set in the same way before it and at its end needs no flag."""
        before, header, last = self.lines[start - 1], self.lines[start], self.lines[-1]
        is_flag = bool(again) and before.text.lstrip().startswith(f"{again[0]} = ")
        if is_flag and last.text == f"    {before.text}" and len(self.lines) > start + 2:
            test = before.text.partition(" = ")[2]
            self.lines[start - 1 : start + 1] = [self.header(f"while {test}:", header.node)]
            self.lines.pop()


def _is_checked_at_once(value: Value) -> bool:
    """Whether a read is only followed by the check that it is bound. Python's own reading of the name is both."""
    return (
        value.node.kind in ("py::peek", *READS)
        and [user.kind for user in value.users] == ["py::bound"]
        and value.node.next is value.users[0]
    )


def _is_spelled_by_users(constant: Value) -> bool:
    """An enclosing function's cell goes by its variable's name, and what nothing reads needs no text."""
    return not constant.uses or isinstance(constant.constant, CellType)
