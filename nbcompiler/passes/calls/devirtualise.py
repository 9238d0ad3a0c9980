"""Resolve what only types can: methods, operators and attributes of the user's classes, and built-ins on containers.

This is *guarded devirtualisation*. A type is a prediction, so the method is inlined under a test of the class, and the
generic op stays in the other arm.

    %c = py::add(%a : Vec, %b)    ->    %c = prim::If(py::has_class[of=<Vec>](%a))
                                          block0(): ... Vec.__add__, inlined ...
                                          block1(): -> (py::add(%a, %b))
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from inspect import CO_VARARGS
from random import Random
from types import CellType, FunctionType
from typing import Any

import numpy as np

from nbcompiler.frontend.unit import Uncompilable, signature_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import Effect
from nbcompiler.ir.types import (
    ANY,
    CONTAINERS,
    NEVER,
    Array,
    Literal,
    Record,
    Ref,
    Scalar,
    Type,
    alternatives,
    class_in,
)
from nbcompiler.library.prelude import sequences
from nbcompiler.library.tracing.rules import RULES, rule_for
from nbcompiler.ops.python import IN_PLACE, OPERATORS, Exactly
from nbcompiler.ops.values.classes import class_attribute, has_room_for, is_named_tuple
from nbcompiler.ops.values.scripted import original
from nbcompiler.ops.values.typeof import StoredClosure, is_definition
from nbcompiler.ops.values.variables import ClassVariable
from nbcompiler.passes.calls.closures import Lifted
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.calls.formulas import inline_formula
from nbcompiler.passes.calls.generators import inline_generator
from nbcompiler.passes.calls.inline_calls import KNOWN_METHODS, Resolver, as_method_call
from nbcompiler.passes.calls.transients import has_own, is_generator_function, is_typed, only_class
from nbcompiler.passes.types.futures import has_holder, is_host_list
from nbcompiler.passes.types.read_entries_ahead import read_all_ahead
from nbcompiler.passes.types.type_rules import is_reached, live_nodes, predict, type_at_use
from nbcompiler.passes.types.unroll_tuples import as_usual_case, pair_up_display, unroll

Rewrite = Callable[[Cursor, list[Value]], Value | None]
"""Writes the usual case of a node, given its inputs, and gives its result."""

SPECIAL_METHODS: dict[str, tuple[str, ...]] = {
    **{kind: (f"__{op.name}__",) for kind, op in OPERATORS.items()},
    **{kind: (f"__i{op.name}__", f"__{op.name}__") for kind, op in IN_PLACE.items()},
    **{f"py::{name}": (f"__{name}__",) for name in ("getitem", "setitem", "delitem", "contains", "call")},
    **{f"builtins::{name}": (f"__{name}__",) for name in ("len", "abs", "float", "int", "round")},
    **dict.fromkeys(("py::truth", "builtins::bool"), ("__bool__", "__len__")),
    "prim::Enter": ("__enter__",),
    "prim::Exit": ("__exit__",),
}
"""The methods that an op tries, in order."""
ATTRIBUTE_OPS = ("py::getattr", "py::setattr", "py::field", "py::set_field")
GIVE_TRUTH = ("py::truth", "builtins::bool", "py::contains")

SIZED = (list, tuple, np.ndarray)
BUILT_IN = (*CONTAINERS, str, CellType, Random)


def devirtualise(graph: Graph, call: Call) -> bool:
    return call.state(MethodResolver, graph).resolve()


def classes_of(value: Value) -> list[type]:
    """The classes that a value is predicted to have, if all are ones to look into. None is left to raise."""
    members = [member for member in alternatives(value.type) if member != Literal(None)]
    known = [m.cls for m in members if isinstance(m, Ref) or (isinstance(m, Record) and is_named_tuple(m.cls))]
    if members and all(class_in(member) is str for member in members):
        return [str]
    return known if len(known) == len(members) else []


def _has_fixed_arity(function: FunctionType) -> bool:
    return not function.__defaults__ and not function.__code__.co_flags & CO_VARARGS


def is_array_or_number(value: Value) -> bool:
    """As `total` is, after `total = 0` and `total += row`."""
    kinds = [type(member) for member in alternatives(value.type)]
    return kinds.count(Array) == 1 and Scalar in kinds


def functions_in(value: Value) -> list[Type]:
    """The functions that a value which is no constant is predicted to be. None is left to raise."""
    members = [member for member in alternatives(value.type) if member != Literal(None)]
    are_all = all(
        (isinstance(m, Literal) and is_definition(m.value) and callable(m.value))
        or (isinstance(m, Ref) and issubclass(m.cls, StoredClosure))
        for m in members
    )
    return members if are_all and not value.is_constant else []


class MethodResolver(Resolver):
    def __init__(self, graph: Graph, call: Call) -> None:
        super().__init__(graph, call)
        self.tried: set[Node] = set()

    def resolve(self) -> bool:
        """Gives whether the graph changed."""
        changed = False
        for node in list(live_nodes(self.graph.block)):
            operands = node.inputs[:1] if node.blocks else node.inputs
            if node.is_placed and operands and all(map(is_typed, operands)):
                changed |= self.on_node(node)
        return changed

    def on_node(self, node: Node) -> bool:
        if node.kind == "prim::Loop":
            return unroll(node, bool(self.call.differentiated)) or inline_generator(self, Loop(node))
        if node.kind == "py::method" and pair_up_display(node):
            return True
        if node.kind == "py::apply":
            return self.on_spread_arguments(node)
        if node.kind == "py::call_with":
            return self.on_spread_keywords(node)
        if node.kind == "py::call" and self.on_function(node):
            return True
        return self.on_instance(node) or inline_formula(self, node) or self.on_array_or_number(node)

    def calling(self, function: Any, keywords: Sequence[str] = (), leading: Sequence[Any] | None = None) -> Rewrite:
        """`leading` takes the place of the first input."""

        def rewrite(cursor: Cursor, inputs: list[Value]) -> Value:
            first = inputs[:1] if leading is None else map(self.graph.constant, leading)
            call = cursor.insert("py::call", [self.graph.constant(function), *first, *inputs[1:]])
            call.attrs.update({"keywords": tuple(keywords)} if keywords else {})
            self.pending.append(call)
            return call.add_output()

        return rewrite

    def under_test(self, node: Node, cls: type | Exactly, rewrite: Rewrite, subject: int = 0) -> bool:
        """The node stays for all other classes, and is resolved again if one of them is predicted too."""
        self.pending: list[Node] = []
        cursor, inputs = Cursor(node), list(node.inputs)
        branch = cursor.branch(cursor.value("py::has_class", [inputs[subject]], of=cls))
        known, other = branch.blocks
        node.move_before(other.end).set_input(subject, Cursor(node).value("py::other_class", [inputs[subject]], of=cls))
        with cursor.before(known.end):
            inputs[subject] = cursor.value("py::as_class", [inputs[subject]], of=cls)
            result = rewrite(cursor, inputs)
        for output in node.outputs:
            output.replace_with(branch.add_output(hint=output.hint))
            known.end.add_input(result or self.graph.constant(None))
            other.end.add_input(output)
        self.nodes(self.pending)
        return True

    def on_function(self, call: Node) -> bool:
        """A call of a function that is data, or of an inner one that has come to light since closures were lifted."""
        callee, keywords = call.inputs[0], call.attrs.get("keywords", ())
        if callee.node.kind == "py::closure" and call not in self.tried:
            self.tried.add(call)
            self.called(call)
            return not call.is_placed
        if not (functions := functions_in(callee)) or not is_reached(call) or callee.node.kind == "py::as_class":
            return False
        if isinstance(first := functions[0], Literal):
            return self.under_test(call, Exactly(first.value), self.calling(first.value, keywords, []))

        def rewrite(cursor: Cursor, inputs: list[Value]) -> Value:
            example = cls.example
            cells = [cursor.value("py::field", inputs[:1], name=name, of=cls) for name in example.__code__.co_freevars]
            own = cursor.insert("py::call", inputs, [ANY], **call.attrs)
            closures.append((own, example, cells))
            return own.output

        cls: Any = class_in(first)
        closures: list[tuple[Node, FunctionType, list[Value]]] = []
        self.under_test(call, cls, rewrite)
        for own, example, cells in closures:
            with contextlib.suppress(TypeError, Uncompilable):
                self.inline(own, self.lifted.setdefault(example, Lifted(example, True)), signature_of(example), cells)
        return True

    def on_instance(self, node: Node) -> bool:
        first = node.inputs[0]
        if node.kind == "py::getattr" and self.is_method(node):
            as_method_call(node.output.users[0])
            return True
        if node.kind == "py::method" and first.node.kind == "py::super":
            return self.on_super(node, *first.node.inputs)
        classes = classes_of(first)
        if node.kind in ATTRIBUTE_OPS and len(classes) == 1:
            if node.attrs.get("of") is classes[0]:
                return False
            if self.is_field(node, classes[0]):
                self.as_field(node, classes[0])
                return True
        if classes and (rewrite := self.rewrite_for(node, classes[0])):
            return self.under_test(node, classes[0], rewrite)
        return node.kind in OPERATORS and len(node.inputs) == 2 and self.on_right_operand(node)

    def is_method(self, lookup: Node) -> bool:
        """Whether an attribute is only called, and is predicted to be a method, of a class or of a container."""
        uses, owner, name = list(lookup.output.uses), lookup.inputs[0], lookup.attrs["name"]
        if len(uses) != 1 or uses[0].node.kind != "py::call" or uses[0].slot:
            return False
        call, fork = uses[0].node, uses[0].node.parent
        # A task that looks up a method of the class finds what its fork would have found, unless it is assigned.
        is_forked = fork and fork.kind == "prim::Fork" and fork.block is lookup.block and not has_own(owner, name)
        is_forked = is_forked and all(write.attrs["name"] != name for write in self.graph.find("py::setattr"))
        if call.block is not lookup.block and not is_forked and only_class(owner) not in CONTAINERS:
            return False
        if owner.node.kind == "py::super" or (name in KNOWN_METHODS and isinstance(owner.type, Array)):
            return True
        if (is_host_list(owner) and callable(getattr(list, name, None))) or (has_holder(owner) and name == "done"):
            return True
        return bool(classes_of(owner)) and all(callable(getattr(cls, name, None)) for cls in classes_of(owner))

    def is_field(self, node: Node, cls: type) -> bool:
        """Whether an attribute is read or written with no code of the class's in the way."""
        name = node.attrs["name"]
        if is_named_tuple(cls):
            return name in cls._fields and bool(node.outputs)  # type: ignore[attr-defined]
        if cls in BUILT_IN:
            return (cls, name) == (Random, "gauss_next")
        if hasattr(type(class_attribute(cls, name)), "__get__"):
            return False
        if class_attribute(cls, name) is UNBOUND:
            self.look_up(cls, name)
        is_stored = not node.outputs and self.look_up(cls, "__setattr__") is object.__setattr__
        return bool(node.outputs) or (is_stored and has_room_for(cls, name))

    def as_field(self, node: Node, cls: type) -> Node:
        """A read also takes what the class has under that name, for an instance that has nothing."""
        name = node.attrs["name"]
        node.kind, node.attrs = "py::field" if node.outputs else "py::set_field", {"name": name, "of": cls}
        if node.outputs:
            is_shared = not is_named_tuple(cls) and class_attribute(cls, name) is not UNBOUND
            shared = [Cursor(node).value("py::peek", variable=ClassVariable(cls, name))] if is_shared else []
            node.set_inputs([node.inputs[0], *shared])
        return node

    def rewrite_for(self, node: Node, cls: type) -> Rewrite | None:
        name, keywords = node.attrs.get("name", ""), node.attrs.get("keywords", ())
        if cls in BUILT_IN:
            return None
        if node.kind in ATTRIBUTE_OPS:
            if self.is_field(node, cls):

                def access(cursor: Cursor, inputs: list[Value]) -> Value | None:
                    clone = cursor.insert(node.kind, inputs, [NEVER] * len(node.outputs), name=name)
                    return next(iter(self.as_field(clone, cls).outputs), None)

                return access
            found = self.look_up(cls, name)
            accessor = type(found) is property and (found.fget if node.outputs else found.fset)
            is_hooked = not node.outputs and self.look_up(cls, "__setattr__") is not object.__setattr__
            return self.calling(accessor) if accessor and not is_hooked else None
        if node.kind == "py::method":
            found = self.look_up(cls, name)
            if has_own(node.inputs[0], name) or is_generator_function(found):
                return None
            if isinstance(found, staticmethod | classmethod):
                return self.calling(found.__func__, keywords, [cls] if isinstance(found, classmethod) else [])
            return self.calling(found, keywords) if isinstance(found, FunctionType) else None
        return self.special_method(node, cls, SPECIAL_METHODS.get(node.kind, ()))

    def special_method(self, node: Node, cls: type, names: Sequence[str]) -> Rewrite | None:
        found = next((method for name in names if (method := self.look_up(cls, name)) is not UNBOUND), None)
        function = original(found)
        if not isinstance(function, FunctionType) or node.attrs.get("failed"):
            return None
        if node.kind in OPERATORS and any(c is not cls and issubclass(c, cls) for c in classes_of(node.inputs[-1])):
            return None  # a subclass on the right is asked first
        if node.kind in OPERATORS and is_dataclass(cls) and function.__code__.co_filename == "<string>":
            return self.comparing_fields(node, cls, function)
        call = self.calling(found, node.attrs.get("keywords", ()))

        def rewrite(cursor: Cursor, inputs: list[Value]) -> Value | None:
            no_exception = [self.graph.constant(None)] * 3 if node.kind == "prim::Exit" else []
            result = call(cursor, inputs + no_exception)
            assert result is not None
            if node.kind == "builtins::len":
                result = cursor.value("py::as_length", [result])
            if node.kind in ("builtins::float", "builtins::int"):
                result = cursor.value("py::as_result", [result], of=RULES[None, node.kind].subject)
            if "NotImplemented" not in function.__code__.co_names:
                return cursor.value("py::truth", [result]) if node.kind in GIVE_TRUTH else result
            declined = cursor.value("py::is", [result, self.graph.constant(NotImplemented)])
            branch = cursor.branch(cursor.value("py::not", [declined]))
            branch.attrs["usual"] = True
            branch.blocks[0].end.add_input(result)
            again = Cursor(branch.blocks[1].end).clone(node, dict(zip(node.inputs, inputs)))
            branch.blocks[1].end.set_inputs(again.outputs)
            return branch.add_output()

        return rewrite

    def comparing_fields(self, node: Node, cls: Any, method: FunctionType) -> Rewrite | None:
        """The comparisons that `dataclass` writes have no source. Natively, they are those of tuples."""
        names = [field.name for field in fields(cls) if field.compare]
        if only_class(node.inputs[1]) is not cls or set(method.__code__.co_names) != {
            *names,
            "__class__",
            "NotImplemented",
        }:
            return None

        def rewrite(cursor: Cursor, inputs: list[Value]) -> Value:
            is_alike = cursor.value("py::has_class", inputs[1:], of=cls)
            branch = cursor.branch(cursor.value("prelude::usually", [is_alike]))
            branch.attrs["usual"] = True
            with cursor.before(branch.blocks[0].end):
                sides = [inputs[0], cursor.value("py::as_class", inputs[1:], of=cls)]
                rows = [[cursor.value("py::getattr", [side], name=name) for name in names] for side in sides]
                cursor.anchor.add_input(
                    cursor.value(node.kind, [cursor.value("prim::TupleConstruct", r) for r in rows])
                )
            branch.blocks[1].end.add_input(
                Cursor(branch.blocks[1].end).clone(node, dict(zip(node.inputs, inputs))).output
            )
            return branch.add_output()

        return rewrite

    def on_right_operand(self, node: Node) -> bool:
        """`2 * v`: Python's numbers decline, and the reflected method is called."""
        left, classes = widen(type_at_use(node.inputs[0])), classes_of(node.inputs[1])
        if not (isinstance(left, Scalar) and left.is_python and len(classes) == 1):
            return False
        if classes == [list] and node.kind == "py::mul" and left.cls is int:
            method: Any = sequences.repeated
        else:
            method = self.look_up(classes[0], f"__r{OPERATORS[node.kind].name}__")
        if not isinstance(method, FunctionType) or "NotImplemented" in original(method).__code__.co_names:
            return False
        return self.under_test(node, classes[0], lambda c, inputs: self.calling(method)(c, inputs[::-1]), subject=1)

    def on_super(self, node: Node, after: Value, instance: Value) -> bool:
        classes = classes_of(instance)
        if len(classes) != 1 or not isinstance(after.constant, type) or len(node.inputs[0].uses) > 1:
            return False
        found, proxy = self.look_up(classes[0], node.attrs["name"], after.constant), node.inputs[0].node
        if found is object.__init__ and len(node.inputs) == 1:
            rewrite: Rewrite = lambda cursor, inputs: None  # noqa: E731
        elif isinstance(found, FunctionType):
            rewrite = self.calling(found, node.attrs.get("keywords", ()))
        else:
            return False
        node.set_input(0, instance)
        self.under_test(node, classes[0], rewrite)
        assert node.parent is not None
        node.parent.attrs["usual"] = True
        node.set_input(0, proxy.move_before(node).output)
        return True

    def on_array_or_number(self, node: Node) -> bool:
        """One copy of the node for the array, and one for the number."""
        subject = next((slot for slot, value in enumerate(node.inputs) if is_array_or_number(value)), None)
        if subject is None or node.blocks or node.schema.effects != Effect.UNKNOWN or len(node.outputs) > 1:
            return False
        if rule_for(node) is None or predict(node).refusal is None:
            return False

        def rewrite(cursor: Cursor, inputs: list[Value]) -> Value | None:
            return next(iter(cursor.insert(node.kind, inputs, [NEVER] * len(node.outputs), **node.attrs).outputs), None)

        return self.under_test(node, np.ndarray, rewrite, subject)

    def on_spread_arguments(self, node: Node) -> bool:
        """`f(*arguments)`, once their number is predicted."""
        callee, arguments = node.inputs
        type_, function, cursor = widen(type_at_use(arguments)), original(callee.constant), Cursor(node)
        if isinstance(type_, Record) and type_.cls is tuple:
            test = cursor.value("py::are_tuples", [arguments], count=(count := len(type_.fields)))
        elif class_in(type_) in SIZED and isinstance(function, FunctionType) and _has_fixed_arity(function):
            count = function.__code__.co_argcount
            test = cursor.value("prelude::has_length", [arguments, self.graph.constant(count)])
        elif class_in(type_) in (list, tuple) and (function is min or function is max):
            return self.on_spread_items(node)
        else:
            return False
        with cursor.before(as_usual_case(node, test).end):
            items = cursor.insert("prim::TupleUnpack", [arguments], [NEVER] * count, count=count).outputs
            if self.finds_plain_method(callee):  # each arm gets its own lookup, so that this one can be inlined
                callee = cursor.clone(callee.node.move_before(node), {}).output
            cursor.anchor.add_input(result := cursor.value("py::call", [callee, *items]))
        self.called(result.node)
        return True

    def finds_plain_method(self, callee: Value) -> bool:
        if (lookup := callee.node).kind != "py::getattr" or len(callee.uses) != 1:
            return False
        owner, name = lookup.inputs[0], lookup.attrs["name"]
        methods = [class_attribute(cls, name) for cls in classes_of(owner)]
        return bool(methods) and all(type(each) is FunctionType for each in methods) and not has_own(owner, name)

    def on_spread_items(self, node: Node) -> bool:
        """`max(*items)` is `max(items)`, unless there are fewer than two."""
        cursor = Cursor(node)
        are_several = cursor.value("py::gt", [cursor.value("builtins::len", node.inputs[1:]), self.graph.constant(1)])
        with cursor.before(as_usual_case(node, cursor.value("prelude::usually", [are_several])).end):
            cursor.anchor.add_input(result := cursor.value("py::call", node.inputs))
        self.called(result.node)
        return True

    def on_spread_keywords(self, node: Node) -> bool:
        """`f(x, **settings)`, for a dict whose entries can be read ahead."""
        if not (found := read_all_ahead(node, self.call)):
            return False
        cursor, (usual, entries) = Cursor(node), found
        with cursor.before(usual.end):
            cursor.anchor.add_input(result := cursor.value("py::call", [*node.inputs[:-1], *entries.values()]))
        if keywords := (*node.attrs["keywords"], *entries):
            result.node.attrs["keywords"] = keywords
        self.called(result.node)
        return True
