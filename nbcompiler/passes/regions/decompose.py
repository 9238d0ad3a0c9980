"""Rewrite a region's generic ops as machine scalars and array primitives, for the usual case only.

This is *speculative lowering, with deoptimisation*. Each op's decomposition is traced. Whatever it takes for granted
becomes a guard. The generic graph stays with the region as its fallback, and a checkpoint says where to resume it.
There is one at the start of each iteration of a loop and after each visible write, so that Python never repeats a
write, nor much work.

    %y : f64[n] = py::add(%a, %b)    ->    prim::Guard(%sizes_agree, %checkpoint)
                                           %y : f64[n] = array::map(%n)
                                             block0(%i): -> (%a[%i] + %b[%i])
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.abi.slots import slot_types
from nbcompiler.analysis.aliases import ALLOCATIONS, VIEWS, Aliases, base_of, written_arrays
from nbcompiler.analysis.liveness import Lifetimes
from nbcompiler.ir.control import BRANCHES, FOREVER, Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.lattice import leaves, without_symbols
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import B8, CHECKPOINT, NEVER, SPAN, Array, Ref, Type, refs_in
from nbcompiler.library.python.iteration import items_of, range_fields
from nbcompiler.library.tracing.apply import narrow, trace
from nbcompiler.library.tracing.conversions import from_slots, to_slots
from nbcompiler.library.tracing.queries import is_array, machine_value
from nbcompiler.library.tracing.tracer import UNDEFINED, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.heap import HEAP_ALLOCATIONS
from nbcompiler.ops.python import IN_PLACE
from nbcompiler.passes.types.type_rules import warm_blocks, warm_nodes


def decompose(graph: Graph) -> None:
    decompose_with(Decomposer, graph)


def decompose_with(decomposer: type[Decomposer], graph: Graph) -> None:
    for region in graph.block.walk():
        if region.kind == "prim::Region" and not region.attrs.get("deferred"):
            native = decomposer(region.subgraph, region.attrs.get("device", "cpu")).graph
            aliases = Aliases()
            written = {root for node in native.block for array in written_arrays(node) for root in aliases.roots(array)}
            arrays = [(slot, value) for slot, value in enumerate(native.inputs) if isinstance(value.type, Array)]
            writes = tuple(slot for slot, value in arrays if aliases.roots(value) & written)
            region.attrs |= {"subgraph": native, "fallback": region.subgraph, "writes": writes}


@dataclass
class _Mark:
    """A place for a checkpoint, which is written only if some guard needs it."""

    after: Node
    resume: Node
    live: list[Value]
    loops: list[tuple[Value, Value]]
    """The counter and the start of each `for` loop around it, innermost first."""
    checkpoint: Value | None = None


def _holds_arrays(type_: Type, is_inside: bool = False) -> bool:
    fields = (field for leaf in leaves(type_) if isinstance(leaf, Ref) for _, field in leaf.fields)
    return (is_inside and any(isinstance(leaf, Array) for leaf in leaves(type_))) or any(
        _holds_arrays(f, True) for f in fields
    )


def _is_kept(value: Value) -> bool:
    return any(user.kind.startswith("prim::") or user.kind in ("py::is", "py::publish") for user in value.users)


def _may_wait(loop: Loop) -> bool:
    """Whether a loop may run for long, one iteration after another, while it reads what was read ahead or copied in.

    A loop that counts its way along an array ends soon, and is left free of a guard so that it can be vectorised.
    """
    reads = (node for node in warm_nodes(list(loop.body)) if node.kind in ("py::reread", "py::foreseen"))
    is_copy = any(ref.is_callers for param in loop.node.graph.inputs for ref in refs_in(param.type))
    if not is_copy and not any(not isinstance(n.inputs[0].type, Ref) or n.kind == "py::reread" for n in reads):
        return False
    if is_endless(loop.iterable):
        return not enclosing_loops(loop.node) or not loop.carried or _tests_a_variable(loop)
    users = {user.kind for user in loop.item.users} - {"py::publish"}
    is_an_index = bool(users) and not has_loop(loop.body) and any(n.kind == "py::getitem" for n in loop.body.walk())
    return (
        not enclosing_loops(loop.node) and not is_an_index and (not users or bool(loop.carried) or not loop.runs_to_end)
    )


def _may_show_arrays(loop: Loop) -> bool:
    """Whether what only Python runs, in a loop or in a handler around it, can see an array that the region has made."""
    around = [node for node in loop.node.ancestors() if node.kind == "prim::Try"]
    branches = (node for node in (*around, *loop.body.walk()) if node.kind in BRANCHES)
    cold = [n for node in branches for arm in node.blocks if arm not in warm_blocks(node) for n in arm.walk()]
    cold += [node for node in loop.body.walk() if node.kind == "prim::Raise" or NEVER in (v.type for v in node.outputs)]
    shown = (leaf for node in cold for v in node.inputs if v not in node.graph.inputs for leaf in leaves(v.type))
    return any(isinstance(leaf, Array) for leaf in shown)


def _tests_a_variable(loop: Loop) -> bool:
    """Whether a variable, such as a stop flag, is one of the conditions in a loop's body."""
    tests = (node.inputs[0].node for node in loop.body.walk() if node.kind == "py::truth")
    return any(test.kind == "py::bound" and test.inputs[0].node.kind == "py::reread" for test in tests)


class Decomposer(Tracer):
    def __init__(self, generic: Graph, device: str) -> None:
        super().__init__(Graph(Level.ARRAYS).block.end)
        self.lifetimes, self.device = Lifetimes(generic), device
        self.traced: dict[Value, Traced] = {}
        self.names: Counter[Value] = Counter()
        """For each native value, how many generic ones hold it or a view of it."""
        self.live: list[Value] = []
        self.loops: list[tuple[Value, Value]] = []
        self.iterations: list[tuple[Block, _Mark]] = []
        self.needs_mark = False
        self.given = [ref for param in generic.inputs for ref in refs_in(param.type)]
        self.credit(next((node for node in generic.block if node.kind != "prim::Constant"), generic.block.end))
        for param in generic.inputs:
            self.traced[param] = self.receive(self.graph.block.head, param)
        if any(_holds_arrays(param.type) for param in generic.inputs):  # those are not checked for overlap
            for slot in self.graph.inputs:
                slot.type = replace(slot.type, shared=True) if isinstance(slot.type, Array) else slot.type
        self.set_mark(generic.block.head.next)
        self.block(generic.block)
        self.graph.block.end.set_inputs(self.slots(generic.outputs, generic.outputs))
        self.collect_garbage()

    def operand(self, value: Value) -> Traced:
        return value.constant if value.is_constant else self.traced[value]

    def define(self, value: Value, traced: Traced) -> None:
        self.traced[value] = traced
        self.live.append(value)

    def receive(self, node: Node, value: Value) -> Traced:
        """Give a node an output for each slot of a generic value."""
        slots = [node.add_output(slot, value.hint) for slot in slot_types(value.type)]
        for array in filter(is_array, slots):
            self.shape(array)  # now, so that every branch has the same sizes, and what one proves holds for the others
        return from_slots(self, value.type, iter(slots))

    def slots(self, values: list[Value], targets: list[Value]) -> list[Value]:
        """The slots of some values as they flow into others, whose types may be wider."""
        pairs = ((value, target) for value, target in zip(values, targets) if slot_types(target.type))
        return [slot for value, target in pairs for slot in self.coerce(self.operand(value), target.type)]

    def coerce(self, traced: Traced, type_: Type) -> list[Value]:
        try:
            return to_slots(self, traced, type_)
        except Unsupported:  # more is known now than inference knew, and it shows the prediction to be wrong
            self.guard(self.flag(False))
            return to_slots(self, UNDEFINED, type_)

    def set_mark(self, resume: Node) -> None:
        self.live = [value for value in self.live if self.lifetimes.is_needed_from(value, resume)]
        self.mark = _Mark(self.anchor.previous, resume, list(self.live), self.loops[::-1])
        self.needs_mark = False
        self.forget_masks()  # an iteration of a loop may follow any of the loop's writes

    def did_write(self) -> None:
        super().did_write()
        self.needs_mark = True

    def widen(self, ref: Ref, field: str, type_: Type) -> None:
        raise Unsupported("inference did not foresee this store")

    def may_be_copied_in(self, ref: Ref) -> bool:
        return any(not ref.sites.isdisjoint(given.sites) for given in self.given)

    def leave_unless(self, test: Value) -> None:
        self.insert("prim::Guard", [test, self.checkpoint(self.mark)])

    def collect_garbage(self) -> None:
        """At the start of an iteration, the checkpoint holds every reference that is still in use."""
        keeps_arrays = any(isinstance(node.inputs[1].type, Array) for node in self.graph.find("heap::set"))
        for body, mark in self.iterations:
            if any(n.kind in HEAP_ALLOCATIONS or (keeps_arrays and n.kind in ALLOCATIONS) for n in body.walk()):
                checkpoint = self.checkpoint(mark)
                Cursor(checkpoint.node.next).insert("heap::collect", [checkpoint]).source = checkpoint.node.source

    def checkpoint(self, mark: _Mark) -> Value:
        if mark.checkpoint is None:
            with self.before(mark.after.next):
                slots = [slot for value in mark.live for slot in to_slots(self, self.traced[value], value.type)]
                slots += [self.add(self.sub(counter, start), 1) for counter, start in mark.loops]
                names, point = tuple(value.name for value in mark.live), self.lifetimes.point[mark.resume]
                mark.checkpoint = self.value("prim::Checkpoint", slots, CHECKPOINT, resume=point, values=names)
        return mark.checkpoint

    def test(self, value: Value) -> Value:
        return self.flag(False) if self.operand(value) is UNDEFINED else machine_value(self, self.operand(value))

    def block(self, block: Block) -> None:
        for node in block:
            self.credit(node)
            match node.kind:
                case "prim::Constant":
                    pass
                case "prim::Uninitialized":
                    self.define(node.output, UNDEFINED)
                case "prim::If":
                    self.conditional(node)
                case "prim::Try":  # native code never raises; the handler comes into it only once Python has taken over
                    self.block(node.blocks[0])
                    for output, result in zip(node.outputs, node.blocks[0].results):
                        self.settle(output, self.operand(result))
                case "prim::Loop":
                    self.loop(Loop(node))
                case "py::reread":
                    self.traced[node.output] = self.operand(node.inputs[0])
                case "py::publish":
                    self.insert("prim::Publish", self.slots(node.inputs, node.inputs), point=self.lifetimes.point[node])
                case _:
                    self.operation(node)
            if self.needs_mark:
                self.set_mark(node.next)

    def operation(self, node: Node) -> None:
        operands = [self.operand(value) for value in node.inputs]
        try:
            is_unreached = node.kind != "prim::TupleConstruct" and any(operand is UNDEFINED for operand in operands)
            if node.kind == "prim::Raise" or is_unreached:
                raise Unsupported("Python raises here")
            self.expected = node.outputs[0].type if node.outputs else NEVER
            self.disposable = operands[0] if self.is_disposable(node) else None
            results = self.trace(node, operands)
        except Unsupported:
            self.guard(self.flag(False))
            results = [UNDEFINED] * len(node.outputs)
        for output, result in zip(node.outputs, results):
            if isinstance(result, Value) and result.node.kind in VIEWS and result not in operands and _is_kept(output):
                result = self.clone(result.node, {}).output  # equal views are shared, but each is an object of its own
            self.settle(output, result)

    def trace(self, node: Node, operands: list[Traced]) -> list[Traced]:
        return trace(self, node, operands)

    def is_disposable(self, node: Node) -> bool:
        """Whether a node updates a new array that has no other name, as in `y[mask] += 1`. A new one can be fused."""
        array = self.operand(node.inputs[0]) if node.kind in IN_PLACE else None
        return (
            isinstance(array, Value)
            and array.node.kind == "array::map"
            and array.node.block is self.anchor.block
            and self.names[array] == 1
            and not self.lifetimes.is_needed_from(node.inputs[0], node.next)
            and all(user.kind in ("array::load", "prim::Checkpoint") for user in array.users)
        )

    def settle(self, output: Value, result: Traced) -> None:
        """Bring a result to the type that was predicted, which is the one that checkpoints go by."""
        slots = self.coerce(result, output.type)
        for slot, type_ in zip(slots, slot_types(output.type)):
            slot.suggest_name(output.hint)
            self.names[base_of(slot)] += 1
            if slot.node.origins == self.origins and without_symbols(slot.type) == without_symbols(type_):
                slot.type = type_
        self.define(output, from_slots(self, output.type, iter(slots)))

    def conditional(self, node: Node) -> None:
        test, arms = self.test(node.inputs[0]), warm_blocks(node)
        if "cold" in node.attrs:  # Python must not repeat the work of the iteration so far
            self.set_mark(node)
        if len(arms) < 2:
            conditions = [test if arm is node.blocks[0] else self.op("not", test) for arm in arms]
            self.guard(*conditions or [self.flag(False)])
            for arm in arms:
                self.block(arm)
            for slot, output in enumerate(node.outputs):
                self.settle(output, self.operand(arms[0].results[slot]) if arms else UNDEFINED)
            return
        branch, before, live = self.branch(test), self.mark, list(self.live)
        moved_on = False
        for arm, native in zip(arms, branch.blocks):
            with self.before(native.end):
                self.block(arm)
                native.end.set_inputs(self.slots(arm.results, node.outputs))
            moved_on |= self.mark is not before
            self.mark, self.live = before, list(live)
        for output in node.outputs:
            self.define(output, self.receive(branch, output))
        self.needs_mark = moved_on

    def loop(self, loop: Loop) -> None:
        iterable, endless = narrow(self, self.operand(loop.iterable), None), is_endless(loop.iterable)
        fields = range_fields(self, iterable)
        item_at: Callable[[Value], Traced]
        is_unchanged: Callable[[], list[Value]] = list
        if endless or iterable is UNDEFINED:
            self.guard(self.flag(endless))
            start, stop, item_at = self.index(0), self.index(FOREVER), lambda _: iterable
        elif fields and fields[2].constant == 1:
            start, stop, item_at = fields[0], fields[1], Number
        else:
            start, (stop, item_at, is_unchanged) = self.index(0), items_of(self, iterable)
        params = loop.body.params[1:]
        initial = self.slots(loop.node.inputs[2:], params)
        native = self.open_loop(start, stop, self.test(loop.enter), [])
        # Only a loop that Python too would run to its end may have its iterations checked early, or run out of order.
        is_whole = loop.runs_to_end and not endless
        span = (
            self.value("prim::Span", [start, stop, self.checkpoint(self.mark)], SPAN) if is_whole else native.inputs[0]
        )
        native.move_before(self.anchor).set_inputs([span, native.inputs[1], *initial])
        native.attrs |= {"watched": True} if _may_show_arrays(loop) else {}
        (body,) = native.blocks
        self.loops += [] if endless else [(body.params[0], start)]
        with self.before(body.end):
            for param in params:
                self.define(param, self.receive(body.head, param))
            self.settle(loop.item, item_at(body.params[0]))
            self.set_mark(loop.body.head.next)
            self.iterations.append((body, self.mark))
            if _may_wait(loop):
                self.guard(self.value("prim::IsCurrent", [], B8))
            self.block(loop.body)
            again = self.test(loop.again)
            self.guard(*(self.op("or", self.op("not", again), test) for test in is_unchanged()))
            body.end.set_inputs([again, *self.slots(loop.body.results[1:], params)])
        if not endless:
            self.loops.pop()
        for output in loop.node.outputs:
            self.define(output, self.receive(native, output))
        self.needs_mark = True
