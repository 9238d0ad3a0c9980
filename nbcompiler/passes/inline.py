"""Find out what each call calls. A helper's graph takes the place of the call, and a library function becomes an op.

Modules, functions and classes are taken to be constants. That is checked before each run, so an edited helper takes
effect at once. Other globals are read afresh every time.

    %np = py::peek[variable=<global np>]()
    %f = py::getattr[name="exp"](%np)         ->    %y = np::exp(%x)
    %y = py::call(%f, %x)
"""

from __future__ import annotations

import site
import sysconfig
from collections.abc import Iterable
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nbcompiler.frontend.names import rebound_by_functions
from nbcompiler.frontend.unit import DEEPEST_BLOCK, DEEPEST_LOOP, Uncompilable, signature_of
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.rewrite import Cursor, inline_call
from nbcompiler.ir.schema import SCHEMAS, bind
from nbcompiler.ir.types import Scalar
from nbcompiler.library.registry import FUNCTIONS
from nbcompiler.ops.typeof import Scripted, is_definition, type_of
from nbcompiler.ops.variables import CellVariable, Variable
from nbcompiler.passes.call import Call

MOST_INLINED_NODES = 20_000
FIXED_MODULES = ("math", "numpy", "scipy")
"""Their attributes, such as `np.pi`, are constants even when they are not functions."""
INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), "<frozen")
NUMPY_METHODS = frozenset(dir(np.ndarray) + dir(np.ufunc) + dir(np.random.Generator))


def inline_calls(graph: Graph, call: Call) -> None:
    _Resolver(graph, call).nodes(graph.block, (call.function.__code__,) if call.function else ())


def _depth(graph: Graph) -> tuple[int, int]:
    """How deeply blocks nest, and how deeply loops do."""
    depths = [(len([*node.ancestors()]), len(enclosing_loops(node))) for node in graph.walk()]
    return max((blocks for blocks, _ in depths), default=0), max((loops for _, loops in depths), default=0)


class _Resolver:
    def __init__(self, graph: Graph, call: Call) -> None:
        self.graph, self.call, self.budget = graph, call, MOST_INLINED_NODES
        self.published = {node.attrs["variable"].key for node in graph.find("py::publish")}
        self.rebound: dict[int, set[str]] = {}
        self.graphs: dict[FunctionType, Graph] = {}

    def nodes(self, nodes: Iterable[Node], callers: tuple[CodeType, ...]) -> None:
        for node in nodes:
            for block in node.blocks:
                self.nodes(block, callers)
            if node.kind == "py::peek":
                self.variable(node, node.attrs["variable"])
            elif node.kind == "py::bound" and node.inputs[0].is_constant and node.inputs[0].constant is not UNBOUND:
                node.replace_with(node.inputs)
            elif node.kind == "py::getattr" and isinstance(node.inputs[0].constant, ModuleType):
                self.module_attribute(node, node.inputs[0].constant, node.attrs["name"])
            elif node.kind == "py::call":
                self.called(node, callers)

    def may_change(self, variable: Variable) -> bool:
        """Whether a variable may be rebound while the graph runs."""
        if variable.key in self.published or isinstance(variable, CellVariable):
            return variable.key in self.published
        if id(variable.namespace) not in self.rebound:
            self.rebound[id(variable.namespace)] = rebound_by_functions(variable.namespace)
        return variable.name in self.rebound[id(variable.namespace)]

    def variable(self, node: Node, variable: Variable) -> None:
        value = variable.get()
        if (value is UNBOUND or is_definition(value)) and not self.may_change(variable):
            self.call.assumptions[variable.key] = variable.get, value
            if value is not UNBOUND:
                node.replace_with([self.graph.constant(value)])

    def module_attribute(self, node: Node, module: ModuleType, name: str) -> None:
        variable = Variable(vars(module), name)
        if module.__name__.partition(".")[0] in FIXED_MODULES:
            value = getattr(module, name, UNBOUND)  # NumPy imports some submodules only when they are asked for
            if value is not UNBOUND and name in vars(module) and not isinstance(value, np.ndarray | list | dict):
                self.call.assumptions[variable.key] = variable.get, value
                node.replace_with([self.graph.constant(value)])
        elif name in vars(module):
            node.kind, node.attrs = "py::peek", {"variable": variable}
            node.set_inputs([])
            self.variable(node, variable)

    def called(self, node: Node, callers: tuple[CodeType, ...]) -> None:
        callee, *arguments = node.inputs
        target = callee.constant.py_func if isinstance(callee.constant, Scripted) else callee.constant
        try:
            if (kind := FUNCTIONS.get(id(target))) is not None:
                SCHEMAS[kind].match(arguments, node.attrs.get("keywords", ()))
                node.kind = kind
                node.set_inputs(arguments)
            elif isinstance(target, FunctionType):
                is_users = target is not callee.constant or not target.__code__.co_filename.startswith(INSTALLED)
                if is_users:
                    self.inline(node, target, callers)
            elif _is_plain_method_call(node):
                node.kind, node.attrs["name"] = "py::method", callee.node.attrs["name"]
                node.set_input(0, callee.node.inputs[0])
                callee.node.destroy()
        except (TypeError, Uncompilable) as error:  # Python makes the call, and raises if the arguments are wrong
            node.remark(f"not inlined: {error}")

    def inline(self, node: Node, function: FunctionType, callers: tuple[CodeType, ...]) -> None:
        if function.__code__ in callers:
            raise Uncompilable(f"{function.__name__} is recursive")
        if function not in self.graphs:
            self.graphs[function] = self.call.front_end(function)
        graph, signature = self.graphs[function], signature_of(function)
        blocks, loops = _depth(graph)
        self.budget -= sum(1 for _ in graph.walk())
        too_deep = (
            len([*node.ancestors()]) + blocks > DEEPEST_BLOCK or len(enclosing_loops(node)) + loops > DEEPEST_LOOP
        )
        if self.budget < 0 or too_deep:
            raise Uncompilable("the program would grow too large")
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            raise Uncompilable(f"{function.__name__} takes **keywords")

        bound = bind(signature, node.inputs[1:], node.attrs.get("keywords", ()))
        cursor, arguments = Cursor(node), []
        for name, given in bound.arguments.items():
            if signature.parameters[name].kind is signature.parameters[name].VAR_POSITIONAL:
                given = cursor.value("prim::TupleConstruct", given)
            arguments.append(given if isinstance(given, Value) else self.default(cursor, name, given))
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            self.call.assumptions[id(function), part] = partial(getattr, function, part), getattr(function, part)
        self.published |= {inner.attrs["variable"].key for inner in graph.find("py::publish")}
        self.nodes(inline_call(node, graph, arguments), (*callers, function.__code__))

    def default(self, cursor: Cursor, name: str, value: Any) -> Value:
        if value is None or type(value) is str or is_definition(value) or isinstance(type_of(value), Scalar):
            return self.graph.constant(value)
        return cursor.value("py::peek", variable=Variable({name: value}, name))


def _is_plain_method_call(call: Node) -> bool:
    """Whether a method of NumPy's may be meant, and nothing can change which between the lookup and the call."""
    lookup = call.inputs[0].node
    if lookup.kind != "py::getattr" or lookup.attrs["name"] not in NUMPY_METHODS:
        return False
    if len(lookup.output.uses) > 1 or lookup.block is not call.block:
        return False
    node = lookup.next
    while node is not call and not {"py::call", "py::snippet", "py::setattr"} & {inner.kind for inner in node.walk()}:
        node = node.next
    return node is call
