"""Work out the type and shape of every value, from the inputs on.

This is *abstract interpretation*. The arms of an `If` are joined, and a loop is run until the types of its variables
stop changing. An arm that the types rule out is skipped, and its values get the type `Never`. Types tell which methods
to inline, and those give more types, so inference runs again after each rewrite that needs types.

These types are predictions of the usual case: `2 ** k` is taken to be an int. The graph's meaning never rests on them.
Native code that does rest on them has guards.

    %y : Any = py::mul(%x, %two)    ->    %y : f32[n, m] = py::mul(%x, %two)
"""

from __future__ import annotations

from nbcompiler.ir.control import BRANCHES, Loop, enclosing_loops, unchecked
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.lattice import as_shared, join, join_all, leaves
from nbcompiler.ir.types import ANY, NEVER, Holder, Literal, Record, Ref, Scalar, Type
from nbcompiler.ops.values.typeof import ANYTHING_ELSE, APPENDED, closure_type, type_of
from nbcompiler.passes.calls.context import Call, example_of
from nbcompiler.passes.calls.devirtualise import classes_of, functions_in, is_array_or_number
from nbcompiler.passes.calls.formulas import formulas_of
from nbcompiler.passes.regions.form_regions import hosted_sites
from nbcompiler.passes.regions.mark_cold_arms import forget_cold_arm
from nbcompiler.passes.types.futures import future_of, gathered_by, has_holder, has_tasks, item_of, taken_from_holders
from nbcompiler.passes.types.heap_types import Sites
from nbcompiler.passes.types.predict_entries import is_mixed_entry
from nbcompiler.passes.types.read_entries_ahead import type_of_entry
from nbcompiler.passes.types.rpc import result_of_remote_call
from nbcompiler.passes.types.type_rules import MAKE_OBJECTS, READ_AHEAD, is_only_read, live_arms, predict, type_at_use


def infer_types(graph: Graph, call: Call) -> None:
    call.state(_Inference, graph).run()


def give_up_on_methods(graph: Graph, call: Call) -> bool:
    """Give the type `Any` to the results of methods, operators and formulas that could not be inlined.

    Until now they had the type `Never`, since `Any` would flow round a loop and erase the receiver's class.
    """
    inference = call.state(_Inference, graph)
    fresh = inference.waiting - inference.unresolved
    inference.unresolved |= fresh
    return bool(fresh)


def pin_arguments(graph: Graph, call: Call) -> bool:
    """Make constants of the arguments and globals that an op needs as constants, as `axis` is needed.

    This is *value specialisation*. Another value of such an argument is compiled separately.
    """
    inference = call.state(_Inference, graph)
    fresh = inference.wanted - inference.pinned
    for slot, param in enumerate(graph.inputs):
        if param in fresh:
            inference.given[param] = call.types[slot] = Literal(call.arguments[slot])
    inference.pinned |= fresh
    return bool(fresh)


def host_containers(graph: Graph, call: Call) -> bool:
    """Leave to Python, from the start, each list or dict that would have to enter a region from Python.

    This is *escape analysis*: only a container that stays inside one region can live in the native heap.
    """
    inference = call.state(_Inference, graph)
    fresh = hosted_sites(graph, call.device) - inference.hosted if inference.sites.types else set()
    inference.hosted |= fresh
    return bool(fresh)


def _may_be_resolved(node: Node) -> bool:
    if any(classes_of(value) or is_array_or_number(value) or functions_in(value) for value in node.inputs):
        return True
    if any(map(is_mixed_entry, node.inputs)):
        return True
    return bool(node.inputs and enclosing_loops(node) and formulas_of(node)[0])


def _forget(block: Block) -> None:
    for node in block.walk():
        for value in [] if node.kind == "prim::Constant" else node.outputs:
            value.type = NEVER
        for param in (param for inner in node.blocks for param in inner.params):
            param.type = NEVER


class _Inference:
    def __init__(self, graph: Graph, call: Call) -> None:
        self.graph, self.call = graph, call
        self.given = {param: param.type for param in graph.inputs}
        self.pinned: set[Value] = set()
        self.wanted: set[Value] = set()
        self.hosted: set[int] = set()
        self.waiting: set[Node] = set()
        self.unresolved: set[Node] = set()
        for branch in graph.find("prim::If"):  # a graph that is compiled again is judged afresh
            forget_cold_arm(branch)

    def run(self) -> None:
        """A store may widen an object's field, and so change the type of a read that came before it."""
        self.sites, version = Sites(), -1
        self.gathered: dict[Node, Type] = {}
        """The lists of futures, or of their arguments or results, each with the type of its items."""
        self.waiting.clear()
        self.has_tasks = any(map(has_tasks, self.graph.block))
        while version != self.sites.version:
            version = self.sites.version
            for param, type_ in self.given.items():
                param.type = self.sites.current(self.call.adopted.get(param, type_))
            _forget(self.graph.block)
            self.block(self.graph.block)
            if self.sites.types:
                self.sites.note_all(self.graph)

    def block(self, block: Block) -> None:
        for node in block:
            if node.kind in BRANCHES:
                self.branch(node)
            elif node.kind == "prim::Loop":
                self.loop(Loop(node))
            elif node.kind == "prim::Fork":
                self.block(node.blocks[0])
                node.output.type = future_of(type_at_use(node.blocks[0].results[0]))
            elif node.kind == "prim::RpcAsync":
                node.output.type = future_of(result_of_remote_call(node, self.call))
            elif node.kind == "py::entry":
                node.output.type = type_of_entry(node.inputs[0], node.attrs["key"], self.call)
            elif node.kind == "py::appender":
                node.output.type = self.sites.current(APPENDED)
            elif node.kind == "py::captured":
                example = example_of(node.output, self.call)
                adopted = self.call.adopted.get(node.output)
                node.output.type = closure_type(example) or self.sites.current(adopted or type_of(example))
            elif node.kind == "py::peek":
                node.output.type = self.type_of_variable(node)
            elif node.kind not in ("prim::Constant", "prim::Uninitialized") and (node.outputs or node.inputs):
                if not self.on_tasks(node):
                    self.operation(node)
            if node.kind in READ_AHEAD and self.call.shared:
                node.output.type = as_shared(node.output.type)

    def type_of_variable(self, peek: Node) -> Type:
        variable = peek.attrs["variable"]
        if peek.output in self.pinned:
            return Literal(variable.get())
        if variable.key in self.call.adopted:
            return self.sites.current(self.call.adopted[variable.key])
        return ANYTHING_ELSE if variable.key in self.call.general else self.sites.current(type_of(variable.get()))

    def on_tasks(self, node: Node) -> bool:
        """Gives whether a node takes from a future, or makes or reads a list of tasks."""
        if not (self.has_tasks or node in self.gathered or any(map(has_holder, node.inputs))):
            return False
        if found := gathered_by(node, self.hosted):
            made, items = found
            wider = join_all([self.gathered.get(made, NEVER), *map(type_at_use, (*made.inputs, *items))])
            self.sites.version += wider != self.gathered.get(made)
            self.gathered[made] = wider
        taken = [Holder("list", self.gathered[node])] if node in self.gathered else taken_from_holders(node)
        for output, type_ in zip(node.outputs, taken or ()):
            output.type = self.sites.current(type_)
        return taken is not None

    def operation(self, node: Node) -> None:
        if node.kind in MAKE_OBJECTS:
            is_display = node.kind == "prim::ListConstruct" and is_only_read(node.output)
            node.output.type = ANY if is_display or node.id in self.hosted else self.sites.made_by(node)
        if node.kind == "py::set_field" and isinstance(owner := node.inputs[0].type, Ref):
            self.sites.note(Ref(owner.cls, ((node.attrs["name"], NEVER),), owner.sites))  # fields keep the text's order
        prediction = predict(node)
        if prediction.refusal and node not in self.unresolved and _may_be_resolved(node):
            self.waiting.add(node)
            prediction = prediction._replace(types=[NEVER] * len(node.outputs))
        for output, type_ in zip(node.outputs, prediction.types):
            output.type = self.call.adopted.get(output, type_)
        for wider in prediction.widenings:
            self.sites.note(wider)
        if prediction.wants_constant is not None:
            self.want(node.inputs[prediction.wants_constant])

    def want(self, value: Value) -> None:
        value = unchecked(value)
        is_tuple = isinstance(value.type, Record) and value.type.cls is tuple
        parts = leaves(value.type) if is_tuple else [value.type]
        is_count = all(isinstance(part, Scalar) and part.cls in (int, bool) for part in parts)
        if is_count and ((value in self.given and self.call.arguments) or value.node.kind == "py::peek"):
            self.wanted.add(value)

    def branch(self, node: Node) -> None:
        arms = live_arms(node)
        for arm in node.blocks:
            self.block(arm) if arm in arms else _forget(arm)
        for slot, output in enumerate(node.outputs):
            output.type = join_all([type_at_use(arm.results[slot]) for arm in arms])

    def loop(self, loop: Loop) -> None:
        """Types only grow, also from one visit to the next, so nested loops do not multiply the work."""
        (loop.item.type,) = [item_of(loop.iterable.type)] if has_holder(loop.iterable) else predict(loop.node).types
        for carried in loop.carried:
            carried.param.type = join(carried.param.type, type_at_use(carried.initial))
        changed = True
        while changed:
            self.block(loop.body)
            joined = [join(carried.param.type, type_at_use(carried.next)) for carried in loop.carried]
            changed = joined != [carried.param.type for carried in loop.carried]
            for carried, type_ in zip(loop.carried, joined):
                carried.param.type = carried.final.type = type_
