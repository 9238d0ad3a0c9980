"""A region and its kernels as Numba source for the CPU. A region's one argument is its frame."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbcompiler.abi.calling_convention import ARRAY, BUFFER_WORDS, FIRST_INPUT, IS_STALE, STOPPED
from nbcompiler.abi.deoptimise import resume_points
from nbcompiler.abi.heap_layout import words_in
from nbcompiler.abi.slots import crossing_slots
from nbcompiler.analysis.affine import EXACT, WRAPPING
from nbcompiler.analysis.aliases import Aliases, written_arrays
from nbcompiler.analysis.bottlenecks import computed_from
from nbcompiler.analysis.costs import own_cost
from nbcompiler.analysis.dependence import indices_of
from nbcompiler.backends.loops import Memory, element_name, plus, scalar_name
from nbcompiler.backends.routines import RoutineWriter
from nbcompiler.backends.signals import FlagTable
from nbcompiler.backends.text import Line, as_tuple
from nbcompiler.ir.control import FOREVER, Loop, enclosing_loops, has_loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.types import Array, Scalar
from nbcompiler.ops.arrays import array_type, dtype_of
from nbcompiler.ops.draws import OWN_ROUTINES, WITH_SCRATCH
from nbcompiler.ops.pairs import has_parts
from nbcompiler.passes.regions.float_errors import risks_in

LONGEST_CHAIN = 12
WORK_OF_A_CALL, LONG_CHAIN = 8, 96


def routine_name(routine: Any) -> str:
    return f"{routine.__module__.rpartition('.')[2]}.{routine.__name__}"


class Kernel(NamedTuple):
    lines: list[Line]
    parameters: tuple[str, ...]
    is_disjoint: bool
    """Whether nothing that it writes can be reached through another of its pointers."""


class Allocation(NamedTuple):
    node: Node
    loop: int
    """The number of the outermost loop around it, or 0."""


@dataclass
class RegionProgram:
    """Source, and where things are in the frame."""

    lines: list[Line] = field(default_factory=list)
    kernels: dict[int, Kernel] = field(default_factory=dict)
    """By the word that must hold each one's address."""
    functions: dict[int, Kernel] = field(default_factory=dict)
    """Those that call themselves, in the same way."""
    routines: dict[int, Node] = field(default_factory=dict)
    """The nodes that call out, each by the first of two words that must hold its routine and that routine's data."""
    streams: int = 0
    """If it draws random numbers, the word for the `bitgen_t` of `np.random`."""
    checkpoints: list[Node] = field(default_factory=list)
    failures: list[Node] = field(default_factory=list)
    allocations: list[Allocation] = field(default_factory=list)
    buffers: list[int] = field(default_factory=list)
    """The word at which each buffer starts."""
    keeps_arrays: bool = False
    """Whether it allocates arrays that may be stored in an object. The collector frees those."""
    publications: dict[int, Node] = field(default_factory=dict)
    """By the word at which each one's slots start."""
    latest: list[int] = field(default_factory=list)
    """For each published variable, the word that says which publication was its last."""
    flags: FlagTable = field(default_factory=FlagTable)
    counts_work: bool = False
    exchange: int = 0
    """Where results, checkpoints and the arguments of kernels go."""
    size: int = 0


def generate_region(region: Node) -> RegionProgram:
    is_replayable = not region.attrs["writes"] and not _reads_heap(region.subgraph)
    risks = {} if "gradient" in region.attrs else risks_in(region.attrs["fallback"])  # a gradient gives no warnings
    program = RegionProgram(flags=FlagTable(risks, is_replayable))
    RegionWriter(region, program).write_region()
    return program


def _reads_heap(graph: Graph) -> bool:
    return any(node.kind in ("heap::get", "heap::query", "heap::call") for node in graph.walk())


def _shares_no_memory(loop: Loop) -> bool:
    """Whether a loop is innermost and parallel, with no scratch space that its iterations take in turn."""
    if not (loop.is_parallel or loop.node.attrs.get("schedule") == "lanes") or has_loop(loop.body):
        return False
    moving, nodes = computed_from([loop.item], loop.body), list(loop.body.walk())
    stores = (node for node in nodes if node.kind == "array::store")
    has_own_places = all(not moving.isdisjoint(indices_of(store)) for store in stores)
    return has_own_places and not any(node.kind == "array::empty" for node in nodes)


class _FrameWriter(RoutineWriter):
    """A region and its kernels share one frame."""

    def __init__(self, program: RegionProgram) -> None:
        super().__init__(program.flags)
        self.program = program
        self.depths: dict[Value, int] = {}
        self.sharing_owners: list[str] = []

    def spelling(self, node: Node) -> str:
        """LLVM takes exponential time over a long chain of integer sums that share terms, so chains are cut."""
        text = super().spelling(node)
        if node.kind in (*EXACT, *WRAPPING) and dtype_of(node.output).kind != "f":
            depth = self.depths[node.output] = (1 + max(self.depths.get(v, 0) for v in node.inputs)) % LONGEST_CHAIN
            return text if depth or dtype_of(node.output).kind == "b" else f"opaque({text})"
        return text

    def repeating(self, loop: Loop, test: str) -> AbstractContextManager[None]:
        """One long chain of arithmetic, as in a power, fills the processor only if several vectors go through it."""
        if not _shares_no_memory(loop):
            return super().repeating(loop, test)
        costs = [own_cost(node) for node in loop.body]
        is_one_chain = loop.is_generated and max(costs, default=0) >= LONG_CHAIN > sum(costs) - max(costs, default=0)
        return super().repeating(loop, f"in_any_order({test}{', 4' if is_one_chain else ''})")

    def reserve(self, words: int) -> int:
        self.program.size += words
        return self.program.size - words

    def routine(self, node: Node) -> int:
        self.program.routines[word := self.reserve(2)] = node
        return word

    def write_query(self, node: Node) -> None:
        operands = ", ".join(map(self.text, node.inputs))
        call = f"{routine_name(node.attrs['routine'])}(frame, {operands})"
        self.scalars[node.output] = self.let(self.fresh(node.output.hint), call)

    def write_intrinsic(self, node: Node) -> None:
        call = f"{node.attrs['name']}({', '.join(['frame', *map(self.text, node.inputs)])})"
        self.scalars.update({value: self.fresh(value.hint) for value in node.outputs})
        self.line(" = ".join([*map(self.text, node.outputs), call]))

    def call_gufunc(self, node: Node, sizes: Sequence[str]) -> None:
        arrays = [self.arrays[value] for value in (*node.inputs[1:], node.inputs[0])]
        data, strides = [each.data for each in arrays], [stride for each in arrays for stride in each.strides]
        self.line(f"gufunc(frame, {self.routine(node)}, {as_tuple(data)}, {as_tuple(sizes)}, {as_tuple(strides)})")

    def write_matmul(self, node: Node) -> None:
        out, left, _ = (self.arrays[value] for value in node.inputs)
        self.call_gufunc(node, [*left.sizes, out.sizes[1]])

    def take_buffers(self, node: Node, name: str, first: int) -> str:
        """The one of an allocation's buffers that no live array uses. They start at this word."""
        free = f"free_buffer({first}, {as_tuple(self.sharing_owners)})" if node.attrs["buffers"] > 1 else str(first)
        return self.let(f"{name}_owner", free)

    def write_recursion(self, node: Node) -> None:
        (held, result), word = node.outputs, self.reserve(1)
        self.program.functions[word] = _RecursionWriter(self.program).write_function(node.subgraph)
        arguments, type_ = as_tuple([*map(self.text, node.inputs)]), scalar_name(dtype_of(result))
        self.scalars[result] = name = self.fresh(result.hint)
        self.line(f"{name} = start_recursion(frame, {word}, {arguments}, {type_}, {self.failure(node)})")
        self.scalars[held] = self.let(self.fresh("held"), f"frame[{STOPPED}] == 0")

    def failure(self, node: Node) -> int:
        """What to return if Python raises at a node. Only a region says where."""
        return 0

    def write_require(self, node: Node) -> None:
        self.line(f"require({self.text(node.inputs[0])}, frame)")

    def write_sort(self, node: Node) -> None:
        vectors = [self.arrays[value] for value in reversed(node.inputs)]
        (length,) = vectors[0].sizes
        self.line(f"sort(frame[{self.routine(node)}], {as_tuple([vector.data for vector in vectors])}, {length})")


class _RecursionWriter(_FrameWriter):
    def write_function(self, graph: Graph) -> Kernel:
        names = [own[0] for own in self.bind_all(graph.inputs)]
        with self.suite(f"def recursion(frame, work, {', '.join(names)}):"):
            self.line(f"count_call(frame, work, {WORK_OF_A_CALL})")
            self.block(graph.block)
            self.node = None
            self.line(f"return as_word({self.text(graph.outputs[0])})")
        types = (scalar_name(dtype_of(value)) for value in graph.inputs)
        return Kernel(self.finish(), ("int64*", "int64*", *types), False)

    def write_recur(self, node: Node) -> None:
        self.scalars[node.output] = name = self.fresh(node.output.hint)
        arguments = as_tuple([*map(self.text, node.inputs)])
        self.line(f"{name} = recur(frame, work, {arguments}, {scalar_name(dtype_of(node.output))})")


class _KernelWriter(_FrameWriter):
    def __init__(self, program: RegionProgram) -> None:
        super().__init__(program)
        self.buffers = 0

    def write_kernel(self, graph: Graph) -> tuple[Kernel, list[tuple[int, int]]]:
        """Also gives, for each parameter after `start`, `stop` and `frame`, which part of which input it is."""
        with self.suite(""):
            variables = self.bind_all(graph.inputs)
            buffers = sum(node.attrs.get("buffers", 0) for node in graph.find("array::empty"))
            if buffers:
                self.line(f"open_scratch({buffers})")
            self.block(graph.block)
            self.node = None
            if buffers:
                self.line("close_scratch()")
            self.report_signals()
            self.line("return 0")
        lines = self.finish()
        names, types, places = self.parameters(lines, graph.inputs, [{}, {}, *variables[2:]])
        lines[0] = Line(f"def kernel({', '.join([variables[0][0], variables[1][0], 'frame', *names])}):", None)
        return Kernel(lines, ("int64", "int64", "int64*", *types), True), places

    def write_poll(self, node: Node) -> None:
        self.line(f"poll(frame, {self.text(node.inputs[0])}, 0)")

    def write_live(self, node: Node) -> None:
        self.sharing_owners = [self.arrays[value].owner for value in node.inputs[: node.attrs.get("sharing", 0)]]

    def allocate(self, node: Node, name: str, element: str, count: str) -> str:
        owner = self.take_buffers(node, name, self.buffers * BUFFER_WORDS)
        self.buffers += node.attrs["buffers"]
        self.line(f"{name} = scratch(frame, {owner}, {count}, {element}, {bool(node.attrs.get('zeroed'))})")
        return owner


class RegionWriter(_FrameWriter):
    def __init__(self, region: Node, program: RegionProgram) -> None:
        super().__init__(program)
        graph, self.fallback = region.subgraph, region.attrs["fallback"]
        self.graph, self.aliases = graph, Aliases()
        program.size = FIRST_INPUT + len(graph.inputs)
        self.checkpoints: dict[Value, str] = {}
        self.loops: dict[Node, int] = {}
        program.streams = self.reserve(1) if graph.find("random::draw") else 0
        points = list(resume_points(self.fallback.block))
        variable_of = {node: points[node.attrs["point"]].attrs["variable"].key for node in graph.find("prim::Publish")}

        latest = {variable: self.reserve(1) for variable in dict.fromkeys(variable_of.values())}
        self.program.latest = list(latest.values())
        self.records: dict[Node, tuple[int, int]] = {}
        self.published_owners: list[str] = []
        for node, variable in variable_of.items():
            self.records[node] = latest[variable], self.program.size
            self.program.publications[self.program.size] = node
            for value in node.inputs:
                word = self.reserve(words_in(value.type))
                self.published_owners += [f"frame[{word + 1}]"] if isinstance(value.type, Array) else []
            self.reserve(1)
        users = [graph.block.end, *(n for n in graph.walk() if n.kind in ("prim::Checkpoint", "prim::FusionGroup"))]
        arrays = len(self.published_owners) + max((len(node.inputs) for node in graph.find("array::live")), default=0)
        self.program.exchange = self.reserve(max(arrays, *(sum(words_in(v.type) for v in n.inputs) for n in users)))

    def write_region(self) -> None:
        with self.suite("def region(frame):"):
            given = crossing_slots(value.type for value in self.fallback.inputs)
            for word, (value, slot) in enumerate(zip(self.graph.inputs, given), FIRST_INPUT):
                self.receive(value, word, has_parts(slot))
            loops = [node for node in self.graph.block if node.blocks or node.kind == "prim::FusionGroup"]
            for node in self.graph.block:
                if node.kind == "prim::Loop" and not Loop(node).is_generated:
                    self.end_stretch()
                self.write(node)
                if node in loops[:-1]:
                    self.end_stretch()
            self.node = None
            self.report_signals()
            self.line(f"put(frame, {self.program.exchange}, {self.words(self.graph.outputs)})")
            is_endless = any(Loop(node).stop.constant == FOREVER for node in self.graph.find("prim::Loop"))
            self.program.counts_work = is_endless or _reads_heap(self.graph) or bool(self.program.functions)
            if self.program.counts_work:
                self.line("report_work(frame)")
            self.line("return 0")
        self.program.lines = self.finish()

    def receive(self, value: Value, word: int, is_complex: bool) -> None:
        """An array arrives as the address of its `ndarray`, which is its owner. A complex one lacks the last axis."""
        name, dtype = self.fresh(value.hint), dtype_of(value)
        if isinstance(value.type, Scalar):
            self.scalars[value] = self.let(name, f"take(frame, {word}, {scalar_name(dtype)})")
            return
        owner, axes = (
            self.let(f"{name}_owner", f"frame[{word}]"),
            range(array_type(value).rank - (1 if is_complex else 0)),
        )
        data = self.let(name, self.data_of(value, owner))
        sizes = tuple(self.let(f"{name}_n{k}", f"array_size({owner}, {k})") for k in axes)
        strides = tuple(self.let(f"{name}_t{k}", f"array_stride({owner}, {k}, {data})") for k in axes)
        if is_complex:
            sizes, strides = (*sizes, "2"), (*strides, "1")
        self.arrays[value] = self.complete(name, array_type(value), Memory(data, owner, "0", sizes, strides))

    def data_of(self, value: Value, owner: str) -> str:
        return f"array_data({owner}, {element_name(dtype_of(value))})"

    def words(self, values: list[Value]) -> str:
        return as_tuple([part for value in values for part in self.parts(value)])

    def failure(self, node: Node) -> int:
        self.program.failures.append(node)
        return -len(self.program.failures)

    def write_checkpoint(self, node: Node) -> None:
        self.program.checkpoints.append(node)
        words = self.let(self.fresh("checkpoint"), self.words(node.inputs))
        self.checkpoints[node.output] = f"{len(self.program.checkpoints)}, frame, {self.program.exchange}, {words}"

    def write_guard(self, node: Node) -> None:
        self.line(f"leave_unless({self.text(node.inputs[0])}, {self.checkpoints[node.inputs[1]]})")

    def write_publish(self, node: Node) -> None:
        latest, record = self.records[node]
        self.line(f"put(frame, {record}, {self.words(node.inputs)})")
        self.line(f"frame[{latest}] = {record}")

    def write_poll(self, node: Node) -> None:
        self.line(f"poll_and_synchronise(frame, {self.text(node.inputs[0])}, {self.failure(node)})")

    def write_iscurrent(self, node: Node) -> None:
        self.scalars[node.output] = self.let(self.fresh("is_current"), f"frame[{IS_STALE}] == 0")

    def write_live(self, node: Node) -> None:
        owners = [self.arrays[value].owner for value in node.inputs]
        published = [self.published_owners[number] for number in node.attrs.get("published", ())]
        self.sharing_owners = [*owners[: node.attrs.get("sharing", 0)], *published]
        self.live_owners = [*owners, *self.published_owners]

    def allocate(self, node: Node, name: str, element: str, count: str) -> str:
        loops, site, failure = enclosing_loops(node), len(self.program.allocations), self.failure(node)
        number = self.loops.setdefault(loops[-1].node, len(self.loops) + 1) if loops else 0
        self.program.allocations.append(Allocation(node, number))
        if node.attrs["storage"] == "kept":
            self.program.keeps_arrays = True
            word = self.reserve(BUFFER_WORDS)
            self.line(f"{name} = allocate_kept(frame, {site}, {word}, {count}, {element}, {failure})")
            return self.let(f"{name}_owner", f"frame[{word + ARRAY}]")
        buffers = [self.reserve(BUFFER_WORDS) for _ in range(node.attrs["buffers"])]
        self.program.buffers += buffers
        owner = self.take_buffers(node, name, buffers[0])
        function = "allocate_zeros" if node.attrs.get("zeroed") else "allocate"
        arguments = f"frame, {site}, {owner}, {count}, {element}, {failure}, {self.program.exchange}"
        self.line(f"{name} = {function}({arguments}, {as_tuple(self.live_owners)})")
        return owner

    def write_new(self, node: Node) -> None:
        self.scalars[node.output] = name = self.fresh(node.output.hint)
        self.line(f"{name} = new_block(frame, {self.text(node.inputs[0])}, {self.failure(node)})")

    def write_get(self, node: Node) -> None:
        variables, address = self.variables(node.output), self.named(node.inputs[0])
        dtype = dtype_of(node.output)
        for place, name in variables.items():
            is_data = place == 0 and isinstance(node.output.type, Array)
            held = "int64" if place or is_data else scalar_name(dtype)
            word = f"get({plus([address, str(place)])}, {held})"
            variables[place] = self.let(name, f"pointer({word}, {element_name(dtype)})" if is_data else word)
        self.bind(node.output, variables)

    def write_set(self, node: Node) -> None:
        self.line(f"set_words({self.text(node.inputs[0])}, {self.words(node.inputs[1:])})")

    def write_copy(self, node: Node) -> None:
        self.line(f"move_words(frame, {', '.join(map(self.text, node.inputs))})")

    def write_call(self, node: Node) -> None:
        self.scalars[node.output] = name = self.fresh(node.output.hint or node.attrs["routine"].__name__.strip("_"))
        self.line(f"{name} = call(frame, {self.routine(node)}, {self.words(node.inputs)}, {self.failure(node)})")

    def write_call_out(self, node: Node) -> None:
        (held, result), word = node.outputs, self.routine(node)
        self.scalars[held], answer = self.fresh("held"), self.reserve(1)
        self.line(
            f"{self.text(held)} = call_out(frame, {word}, {self.words(node.inputs)}, {answer}, {self.failure(node)})"
        )
        self.scalars[result] = self.let(
            self.fresh(result.hint), f"take(frame, {answer}, {scalar_name(dtype_of(result))})"
        )

    def write_collect(self, node: Node) -> None:
        self.line(f"collect({self.failure(node)}, {self.checkpoints[node.inputs[0]]})")

    def write_fusiongroup(self, node: Node) -> None:
        kernel, places = _KernelWriter(self.program).write_kernel(node.subgraph)
        arrays = [value for value in node.inputs if isinstance(value.type, Array)]
        overlaps = any(a is not b and self.aliases.may_overlap(a, b) for a in written_arrays(node) for b in arrays)
        word = self.reserve(1)
        self.program.kernels[word] = kernel._replace(is_disjoint=not overlaps)
        start, stop, work = map(self.named, node.inputs[:3])
        arguments = as_tuple([self.parts(node.inputs[slot])[place] for slot, place in places])
        exchange = self.program.exchange
        launch = f"launch(frame, {word}, {start}, {stop}, {work}, {exchange}, {arguments}, {self.failure(node)})"
        self.scalars.update({value: self.fresh(value.hint) for value in node.outputs})
        self.line(" = ".join([*map(self.text, node.outputs), launch]))

    def write_draw(self, node: Node) -> None:
        (stream, *parameters), routine = node.inputs, node.attrs["routine"]
        bitgen = f"frame[{self.program.streams}]" if stream.is_constant else f"get({self.text(stream)}, int64)"
        given = f"frame[{self.routine(node)}], {bitgen}"
        arguments = as_tuple([*map(self.text, parameters), *["zeroed_scratch()"] * (routine in WITH_SCRATCH)])
        exported = f"draw({given}, {arguments}, {scalar_name(dtype_of(node.output))})"
        call = f"{routine}({given})" if routine in OWN_ROUTINES else exported
        self.scalars[node.output] = name = self.fresh(node.output.hint)
        self.line(f"{name} = {call}")  # a `let` would be dropped if nothing read it
