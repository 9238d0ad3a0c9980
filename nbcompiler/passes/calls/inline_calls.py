"""Find out what each call calls. A helper's graph takes the place of the call, and a library function becomes an op.

This is *inlining and lambda lifting*. Modules, functions and classes are taken to be constants. That is checked before
each run, so an edited helper takes effect at once. Other globals are read afresh every time.

    %np = py::peek[variable=<global np>]()
    %f = py::getattr[name="exp"](%np)         ->    %y = np::exp(%x)
    %y = py::call(%f, %x)
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from functools import partial
from random import Random
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nbcompiler import tasks
from nbcompiler.frontend.names import rebound_by_functions
from nbcompiler.frontend.prelude import is_prelude
from nbcompiler.frontend.unit import (
    DEEPEST_BLOCK,
    DEEPEST_LOOP,
    Uncompilable,
    Unit,
    plain_signature,
    signature_of,
    unit_of,
)
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.rewrite import Cursor, inline_call
from nbcompiler.ir.schema import bind
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import ANY, CONTAINERS, NEVER, Array, Ref, Scalar, alternatives
from nbcompiler.library.composite import composite_of, definitions_read
from nbcompiler.library.declare import NUMPY_RECEIVERS
from nbcompiler.library.tracing.proxies import LIBRARIES
from nbcompiler.library.tracing.rules import RULES, has_formula, kind_of
from nbcompiler.ops import markers
from nbcompiler.ops.values.caches import CACHED
from nbcompiler.ops.values.classes import INSTALLED, class_attribute, is_named_tuple, is_plain_class
from nbcompiler.ops.values.scripted import original, script_of
from nbcompiler.ops.values.typeof import CLASS_METHODS, Closure, is_definition, type_of
from nbcompiler.ops.values.variables import CellVariable, ClassVariable, Variable
from nbcompiler.passes.calls.call_graph import inlined_size, is_recursive, times_running
from nbcompiler.passes.calls.closures import Lifted, captures_of, closure_called_by
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.calls.direct_calls import call_directly, name_keywords
from nbcompiler.passes.calls.remove_recursion import as_loop
from nbcompiler.passes.calls.specialise import substitute_constants
from nbcompiler.passes.calls.tree_methods import as_one_function, lookups_of, may_hold_own_kind, versions_of
from nbcompiler.passes.common.fold_constants import fold_constants
from nbcompiler.passes.common.remove_dead_code import remove_dead_code
from nbcompiler.passes.types.futures import as_fork, has_tasks
from nbcompiler.passes.types.type_rules import ITERATORS

MOST_INLINED_NODES = 12_000
LARGEST_HELPER = 4000
"""In bytecode instructions, with its own helpers."""
KNOWN_METHODS = frozenset(name for cls in (*NUMPY_RECEIVERS, *CONTAINERS, Random, int) for name in dir(cls))


class _DividesIntoTasks(Exception):
    """A recursive function has forks. Their stacks cannot be one loop's, so each call to it stays a call."""


def inline_calls(graph: Graph, call: Call) -> None:
    resolver = Resolver(graph, call, lifts_closures=False)
    if call.function and is_recursive(call.function):
        body = graph.copy()
        for param in body.inputs:  # its calls to itself may pass other types
            param.type = ANY
        try:
            loop = resolver.without_recursion(call.function, body, signature_of(call.function))
        except (TypeError, Uncompilable):
            resolver.unfolding.add(call.function)  # its calls to itself stay calls
        except _DividesIntoTasks:
            pass
        else:
            old, results = (
                list(graph.block),
                Cursor(graph.block.end).clone_block(loop.block, dict(zip(loop.inputs, graph.inputs))),
            )
            graph.block.end.set_inputs(results)
            for node in (node for node in old if node.kind != "prim::Constant"):
                node.destroy()
            resolver.published |= {node.attrs["variable"].key for node in graph.find("py::publish")}
        substitute_constants(graph)
    resolver.nodes(graph.block)


def lift_closures(graph: Graph, call: Call) -> None:
    """Inline the calls to inner functions and lambdas, with what they capture as extra arguments.

    A variable that may change after it is captured is shared through a cell, and any other is passed as a value. Once
    all its calls are inlined, the function object is never made. A forked one is inlined into its fork's block.

        %f = py::closure[code=<a lambda>](%k)
        %y = py::call(%f, %x)                    ->    %y = py::mul(%k, %x)
    """
    Resolver(graph, call).nodes(graph.block)


def _is_simple_constant(value: Any) -> bool:
    return value is None or isinstance(value, str | Enum) or is_definition(value) or isinstance(type_of(value), Scalar)


def _is_final(cls: type) -> bool:
    return not type.__subclasses__(cls)


def _is_surely_bound(value: Value) -> bool:
    return (
        value.node.kind in ("py::closure", "py::call", "py::apply", "py::method", *ITERATORS)
        or (value.node.kind == "py::snippet" and value.node.attrs["code"].inner is not None)
        or isinstance(value.type, Closure)
        or (value.is_constant and value.constant is not UNBOUND)
    )


def _deepest(nodes: Iterable[Node]) -> tuple[int, int]:
    """The most blocks that are around any of some nodes, and the most that count against Python's limit on loops."""
    chains = [[], *([outer.kind for outer in node.ancestors()] for node in nodes)]
    return max(map(len, chains)), max(len(kinds) - kinds.count("prim::If") for kinds in chains)


class Resolver:
    def __init__(self, graph: Graph, call: Call, lifts_closures: bool = True) -> None:
        self.graph, self.call, self.lifts_closures = graph, call, lifts_closures
        self.published = {node.attrs["variable"].key for node in graph.find("py::publish")}
        self.assigned = {node.attrs["name"] for node in graph.find("py::setattr")}
        self.sizes: dict[FunctionType, int] = {}
        self.rebound: dict[int, set[str]] = {}
        self.graphs: dict[object, tuple[Unit, Graph]] = {}
        self.lifted: dict[object, Lifted] = {}
        self.unfolding: set[FunctionType] = set()
        """The recursive functions whose bodies this graph is part of. Calls to them stay as they are."""
        self.receivers: dict[Value, Ref] = {}
        """In the body of a recursive method, the type of its instance."""
        self.budget = MOST_INLINED_NODES - sum(1 for _ in graph.walk())

    def nodes(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            for block in node.blocks:
                self.nodes(block)
            subject = node.inputs[0].constant if node.inputs else None
            if node.kind in ("py::read_cell", "py::write_cell") and isinstance(subject, CellType):
                node.kind = "py::peek" if node.outputs else "py::publish"
                node.attrs = {"variable": CellVariable(subject, node.outputs[0].hint if node.outputs else "")}
                node.set_inputs(node.inputs[1:])
            elif node.kind in ("py::peek", "py::reread"):
                node.kind = "py::peek"
                node.set_inputs([])
                self.variable(node, node.attrs["variable"])
            elif node.kind == "py::bound" and _is_surely_bound(node.inputs[0]):
                node.replace_with(node.inputs)
            elif node.kind == "py::getattr" and isinstance(subject, ModuleType):
                self.module_attribute(node, subject, node.attrs["name"])
            elif node.kind == "py::getattr" and isinstance(subject, type):
                self.attribute_of_class(node, subject, node.attrs["name"])
            elif node.kind == "py::setattr" and type(subject) is type:
                self.store_in_class(node, ClassVariable(subject, node.attrs["name"]))
            elif node.kind == "py::call" or (node.kind == "py::call_with" and name_keywords(node)):
                self.called(node)
            elif node.kind == "py::apply" and subject is tasks.fork:
                as_fork(node)

    def may_change(self, variable: Variable) -> bool:
        """Whether a variable may be rebound while the graph runs."""
        if variable.key in self.published or type(variable) is not Variable:
            return variable.key in self.published
        if id(variable.namespace) not in self.rebound:
            self.rebound[id(variable.namespace)] = rebound_by_functions(variable.namespace)
        return variable.name in self.rebound[id(variable.namespace)]

    def variable(self, node: Node, variable: Variable) -> None:
        value = variable.get()
        is_fixed = not self.may_change(variable) and variable.key not in self.call.general
        if (value is UNBOUND or is_definition(value) or type(value) is partial) and is_fixed:
            self.call.assumptions[variable.key] = variable, value
            if value is not UNBOUND:
                node.replace_with([self.graph.constant(value)])

    def look_up(self, cls: type, name: str, after: type | None = None) -> Any:
        """What a class has under a name. If the graph itself may replace that, nothing is known of it."""
        found = class_attribute(cls, name, after)
        if name in self.assigned and callable(found):
            return None
        self.call.assumptions[id(cls), name, after] = partial(class_attribute, cls, name, after), found
        return found

    def module_attribute(self, node: Node, module: ModuleType, name: str) -> None:
        variable = Variable(vars(module), name)
        if module.__name__.partition(".")[0] in LIBRARIES:
            value = getattr(module, name, UNBOUND)  # NumPy imports some submodules only when they are asked for
            if value is not UNBOUND and name in vars(module) and not isinstance(value, np.ndarray | list | dict):
                self.call.assumptions[variable.key] = variable, value
                node.replace_with([self.graph.constant(value)])
        elif name in vars(module):
            node.kind, node.attrs = "py::peek", {"variable": variable}
            node.set_inputs([])
            if name not in self.assigned:
                self.variable(node, variable)

    def attribute_of_class(self, node: Node, cls: type, name: str) -> None:
        if name in self.assigned and callable(class_attribute(cls, name)):
            return
        if (cls, name) in CLASS_METHODS:
            node.replace_with([self.graph.constant(CLASS_METHODS[cls, name])])
        elif issubclass(cls, Enum) and name in cls.__members__:
            node.replace_with([self.graph.constant(cls[name])])
        elif is_plain_class(cls) and isinstance(class_attribute(cls, name), FunctionType | staticmethod):
            node.replace_with([self.graph.constant(self.look_up(cls, name).__get__(None, cls))])
        elif is_plain_class(cls) and isinstance(type_of(class_attribute(cls, name)), Scalar | Array):
            node.kind, node.attrs = "py::peek", {"variable": ClassVariable(cls, name)}
            node.set_inputs([])

    def store_in_class(self, node: Node, variable: ClassVariable) -> None:
        """A counter that a class keeps is a variable, unless a subclass gives it a second name."""
        cls = variable.cls
        if is_plain_class(cls) and isinstance(type_of(vars(cls).get(variable.name)), Scalar) and _is_final(cls):
            self.call.assumptions[id(cls), "is final"] = partial(_is_final, cls), True
            self.published.add(variable.key)
            node.kind, node.attrs = "py::publish", {"variable": variable}
            node.set_inputs(node.inputs[1:])

    def called(self, node: Node) -> None:
        callee, *arguments = node.inputs
        target = original(callee.constant)
        try:
            if (kind := kind_of(target)) is not None:
                if (rule := RULES[None, kind]).example is None:
                    bind(rule.signature, arguments, node.attrs.get("keywords", ()))
                if op := composite_of(target):
                    self.call.assumptions.update(definitions_read(op.function).items())
                node.kind = kind
                node.set_inputs(arguments)
            elif target is markers.is_scripting and not arguments:
                node.replace_with([self.graph.constant(True)])
                self.call.must_compile = True
            elif target is tasks.fork:
                if as_fork(node):
                    self.called(node)
            elif target is tasks.wait or target is tasks.rpc_async:
                node.set_inputs(self.arguments(node, inspect.signature(target)))
                node.kind, node.attrs = "prim::Wait" if target is tasks.wait else "prim::RpcAsync", {}
            elif isinstance(target, FunctionType):
                function = target if type(callee.constant) is CACHED else callee.constant
                if self.may_inline(function) and not inspect.isgeneratorfunction(target):
                    self.assume_unchanged(function)
                    self.inline(node, target, signature_of(function), [])
            elif call_directly(node, self.call):
                self.nodes([node])
            elif isinstance(target, type):
                self.construct(node, target)
            elif callee.node.kind == "py::closure" and self.lifts_closures:
                unit = callee.node.attrs["code"].inner
                captures = [callee, *callee.node.inputs] if unit.names_itself else list(callee.node.inputs)
                self.inline(node, callee.node.attrs["code"], plain_signature(unit.definition.args), captures)
            elif closure := closure_called_by(node, self.call):
                lifted = self.lifted.setdefault(closure.__code__, Lifted(closure))
                self.inline(node, lifted, signature_of(closure), captures_of(node, closure))
            elif method := self.method_of_receiver(callee.node):
                node.set_inputs([self.graph.constant(method), callee.node.inputs[0], *arguments])
                if not callee.uses:
                    callee.node.destroy()
                self.called(node)
            elif callee.node.kind == "py::getattr" and callee.node.attrs["name"] in KNOWN_METHODS:
                if _is_looked_up_just_before(node):
                    as_method_call(node)
        except (TypeError, Uncompilable) as error:  # Python makes the call, and raises if the arguments are wrong
            if not has_formula(node):
                node.remark(f"not compiled: {error}")
        except _DividesIntoTasks:
            node.kind = "prim::CallFunction" if script_of(callee.constant) else node.kind

    def may_inline(self, function: FunctionType) -> bool:
        """An installed library's function is left as it is, unless it is compiled. One for a GPU stays on it."""
        if (script := script_of(function)) and script.device not in ("cpu", self.call.device):
            return False
        target = original(function)
        is_ours = target is not function or is_prelude(target.__globals__)
        return target not in markers.IGNORED and (is_ours or not target.__code__.co_filename.startswith(INSTALLED))

    def assume_unchanged(self, function: FunctionType) -> None:
        """A compiled function has the code of its original, and defaults of its own."""
        source = original(function)
        facts = {"__defaults__": function, "__kwdefaults__": function, "__code__": source}
        for part, owner in facts.items():
            self.call.assumptions[id(owner), part] = partial(getattr, owner, part), getattr(owner, part)
        if source is not function:
            self.call.assumptions[id(function), "original"] = partial(original, function), source
        if inlined_size(source, self.sizes) > LARGEST_HELPER:
            raise Uncompilable("the program would grow too large")
        if any(cell is given for cell in source.__closure__ or () for given in self.call.arguments):
            raise Uncompilable("it shares a variable with its caller")

    def without_recursion(
        self, callee: Any, body: Graph, signature: inspect.Signature, receiver: Ref | None = None
    ) -> Graph:
        """Other functions in its cycle are inlined first, which leaves only calls to itself."""
        inner, first = Resolver(body, self.call), body.inputs[:1]
        inner.unfolding, inner.assigned = self.unfolding | {callee}, inner.assigned | self.assigned
        inner.receivers = {first[0]: receiver} if receiver else {}
        inner.nodes(body.block)
        for clean_up in (fold_constants, remove_dead_code):
            clean_up(body)
        if isinstance(callee, FunctionType):
            calls = [node for node in body.find("py::call") if original(node.inputs[0].constant) is callee]
        else:
            calls = [node for node in body.find("py::call") if node.inputs[:1] == first]
        if calls and any(map(has_tasks, body.block)):
            raise _DividesIntoTasks
        if receiver and any(call.inputs[1:2] != first for call in calls):
            raise Uncompilable("it calls itself on another instance")
        captures = body.inputs[: len(body.inputs) - len(signature.parameters)]
        arguments = {call: [*captures, *inner.arguments(call, signature)] for call in calls}
        return as_loop(body, arguments) if calls else body

    def receiver(self, value: Value) -> Ref | None:
        """The type of an instance whose class is certain, because it has been tested."""
        if value.node.kind != "py::as_class":
            return self.receivers.get(value)
        tested = alternatives(value.node.inputs[0].type)
        return next((ref for ref in tested if isinstance(ref, Ref) and ref.cls is value.node.attrs["of"]), None)

    def method_of_receiver(self, lookup: Node) -> FunctionType | None:
        ref = self.receivers.get(lookup.inputs[0]) if lookup.kind == "py::getattr" else None
        name = lookup.attrs.get("name", "")
        found = self.look_up(ref.cls, name) if ref and ref.field(name) == NEVER else None
        return found if isinstance(found, FunctionType) else None

    def graph_of(
        self, callee: Any, signature: inspect.Signature, receiver: Ref | None, is_tree: bool
    ) -> tuple[Unit, Graph]:
        unit = unit_of(callee) if isinstance(callee, FunctionType) else callee.inner
        if receiver:
            with contextlib.suppress(Uncompilable, _DividesIntoTasks):  # its first level can still be inlined
                body = self.call.front_end(unit)
                if is_tree and any(n.inputs[0] is not body.inputs[0] for n in lookups_of(callee.__name__, body)):
                    return unit, self.without_recursion(callee, self.all_versions(callee, receiver), signature)
                return unit, self.without_recursion(callee, body, signature, receiver)
        graph = self.call.front_end(unit)
        calls_itself = is_recursive(callee) if isinstance(callee, FunctionType) else unit.names_itself
        return unit, self.without_recursion(callee, graph, signature) if calls_itself else graph

    def all_versions(self, method: FunctionType, receiver: Ref) -> Graph:
        versions = versions_of(method, receiver)
        found = [self.look_up(cls, method.__name__) for classes in versions.values() for cls in classes]
        if not found or None in found:
            raise Uncompilable("it may be replaced")
        for function in found:
            self.assume_unchanged(function)
        return as_one_function(method, versions, lambda function: self.call.front_end(unit_of(function)))

    def inline(self, node: Node, callee: Any, signature: inspect.Signature, captures: Sequence[Value]) -> None:
        if callee in self.unfolding:
            return
        is_function = isinstance(callee, FunctionType)
        receiver = self.receiver(node.inputs[1]) if is_function and len(node.inputs) > 1 else None
        receiver = receiver if receiver and is_recursive(callee, receiver.cls) else None
        is_tree = receiver is not None and (may_hold_own_kind(receiver) or times_running(unit_of(callee), node) > 0)
        if (key := (callee, receiver, is_tree)) not in self.graphs:
            self.graphs[key] = self.graph_of(callee, signature, receiver, is_tree)
        unit, graph = self.graphs[key]
        # A method that Python calls is running already when its class becomes known, and may be unfolded in itself.
        if times_running(unit, node) > bool(receiver or (is_function and is_recursive(callee))):
            raise Uncompilable(f"{unit.name} is recursive")
        self.make_room(node, graph)
        arguments = self.arguments(node, signature)
        source, added = node.source, inline_call(node, graph, [*captures, *arguments])
        credit_to_call(unit, [inner for outer in added for inner in outer.walk()], source)
        self.nodes(inner for inner in added if inner.is_placed)

    def make_room(self, call: Node, graph: Graph, copied: Sequence[Node] = ()) -> None:
        """For a graph in the place of a call. `copied` are the caller's nodes that will be put inside it."""
        own = list(graph.walk())
        blocks, loops = map(operator.add, _deepest(own), _deepest([call, *copied]))
        if len(own) + len(copied) > self.budget or blocks > DEEPEST_BLOCK or loops > DEEPEST_LOOP:
            raise Uncompilable("the program would grow too large")
        self.budget -= len(own) + len(copied)
        self.published |= {inner.attrs["variable"].key for inner in graph.find("py::publish")}

    def arguments(self, node: Node, signature: inspect.Signature) -> list[Value]:
        """A value for each parameter."""
        return self.bound(node, signature, node.inputs[1:])

    def bound(self, node: Node, signature: inspect.Signature, written: Sequence[Value]) -> list[Value]:
        cursor, values = Cursor(node), []
        for name, given in bind(signature, written, node.attrs.get("keywords", ())).arguments.items():
            if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                given = cursor.value("prim::TupleConstruct", given)
            elif signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                given = self.dict_of(cursor, given)
            elif not isinstance(given, Value) and not _is_simple_constant(given):
                given = cursor.value("py::peek", variable=Variable({name: given}, name))
            values.append(given if isinstance(given, Value) else self.graph.constant(given))
        return values

    def dict_of(self, cursor: Cursor, named: Mapping[str, Value]) -> Value:
        return cursor.value(
            "prim::DictConstruct", [v for name in named for v in (self.graph.constant(name), named[name])]
        )

    def construct(self, node: Node, cls: type) -> None:
        cursor = Cursor(node)
        given = tuple(value.constant for value in node.inputs[1:])
        has_factory = len(given) == 1 and callable(given[0]) and not node.attrs
        keywords = node.attrs.get("keywords", ())
        if cls is dict and given and len(given) == len(keywords):
            node.replace_with([self.dict_of(cursor, dict(zip(keywords, node.inputs[1:])))])
            return
        if cls is deque and keywords == ("maxlen",) and len(given) == 1:
            node.replace_with([cursor.value("py::new_container", node.inputs[1:], of=cls, arguments=((),))])
            return
        if cls in CONTAINERS and (has_factory if cls is defaultdict else not given):
            node.replace_with([cursor.value("py::new_container", of=cls, arguments=given)])
            return
        if is_named_tuple(cls):
            node.replace_with([cursor.value("py::record", self.arguments(node, _without_self(cls.__new__)), of=cls)])
            return
        if not is_plain_class(cls) or inspect.isabstract(cls):
            return
        initialiser = self.look_up(cls, "__init__")
        if _is_plain_dataclass(cls, initialiser):
            values = self.arguments(node, _without_self(initialiser))
            instance, made = cursor.value("py::new", of=cls), []
            omitted = {
                field.name: value
                for field, value in zip(dataclasses.fields(cls), values)
                if field.default_factory is not dataclasses.MISSING and value not in node.inputs
            }
            for field, value in zip(dataclasses.fields(cls), values):
                if value is omitted.get(field.name):
                    value = cursor.value("py::call", [self.graph.constant(field.default_factory)])
                    made.append(value.node)
                cursor.insert("py::set_field", [instance, value], name=field.name, of=cls)
            if hasattr(cls, "__post_init__"):
                cursor.value("py::method", [instance], name="__post_init__")
            node.replace_with([instance])
            self.nodes(made)
        elif isinstance(initialiser, FunctionType):
            node.output.replace_with(instance := cursor.value("py::new", of=cls))
            node.set_inputs([self.graph.constant(initialiser), instance, *node.inputs[1:]])
            self.called(node)
        elif initialiser is object.__init__ and len(node.inputs) == 1:
            node.replace_with([cursor.value("py::new", of=cls)])


def credit_to_call(unit: Unit, inlined: Sequence[Node], call: SourceRange | None) -> None:
    """To the user, all of a formula is part of the one operation."""
    for node in inlined if is_prelude(unit.namespace) else ():
        node.source = call
        if node.kind == "py::expect":
            node.destroy()


def _without_self(function: Any) -> inspect.Signature:
    return inspect.Signature(list(signature_of(function).parameters.values())[1:])


def _is_plain_dataclass(cls: Any, initialiser: Any) -> bool:
    """Whether its `__init__` is the generated one, and only stores its arguments."""
    if not dataclasses.is_dataclass(cls) or not isinstance(initialiser, FunctionType):
        return False
    fields = dataclasses.fields(cls)
    return (
        initialiser.__code__.co_filename == "<string>"
        and [field.name for field in fields] == list(_without_self(initialiser).parameters)
        and not any(hasattr(class_attribute(cls, field.name), "__set__") for field in fields)  # type: ignore[arg-type]
        and (cls.__dataclass_params__.frozen or cls.__setattr__ is object.__setattr__)  # type: ignore[union-attr]
    )


def _is_looked_up_just_before(call: Node) -> bool:
    """Whether nothing between the lookup of a method and its call can change which method that is."""
    lookup = call.inputs[0].node
    if len(lookup.output.uses) > 1 or lookup.block is not call.block:
        return False
    if lookup.inputs[0].node.kind in ("prim::ListConstruct", "prim::DictConstruct", "py::new_container"):
        return True
    node = lookup.next
    while node is not call and not {"py::call", "py::snippet", "py::setattr"} & {inner.kind for inner in node.walk()}:
        node = node.next
    return node is call


def as_method_call(call: Node) -> None:
    lookup = call.inputs[0].node
    call.kind, call.attrs["name"] = "py::method", lookup.attrs["name"]
    call.set_input(0, lookup.inputs[0])
    lookup.destroy()
