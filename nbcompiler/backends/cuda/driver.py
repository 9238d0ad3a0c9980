"""A region for a GPU as Numba source for the CPU. It is the CPU's own region, whose pointers are the device's.

It never reads or writes through them. For memory, a launch, a product or an element it leaves some words in its frame,
and asks the heap, in Python, to do what one of its `requests` says.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from nbcompiler.abi.calling_convention import SYNCHRONISE
from nbcompiler.analysis.aliases import base_of
from nbcompiler.backends.cpu import RegionProgram, RegionWriter
from nbcompiler.backends.cuda.kernel import Kernel, generate_kernel, team_loops
from nbcompiler.backends.loops import element_name, scalar_name
from nbcompiler.backends.text import as_tuple
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import Scalar
from nbcompiler.ops.arrays import dtype_of

FIRST_REQUEST = SYNCHRONISE - 1
"""Requests count down from here, below those that the CPU's heap knows."""


class Request(NamedTuple):
    node: Node
    word: int
    """Where its operands are, and where its answer goes."""
    kernel: Kernel | None = None
    status: int = 0
    """For a kernel that has checks, the number of its checkpoint, whose values are then in the exchange area."""


@dataclass
class DeviceProgram(RegionProgram):
    requests: list[Request] = field(default_factory=list)
    addresses: dict[int, int] = field(default_factory=dict)
    """For each slot that is an array, the word that must hold its address on the device."""
    has_checks: bool = False
    """Whether any of its kernels has."""


def generate_driver(region: Node) -> DeviceProgram:
    program = DeviceProgram(has_checks=bool(region.subgraph.find("prim::Require")))
    _DriverWriter(region, program).write_region()
    return program


class _DriverWriter(RegionWriter):
    program: DeviceProgram

    def data_of(self, value: Value, owner: str) -> str:
        word = self.program.addresses[self.graph.inputs.index(value)] = self.reserve(1)
        return f"pointer(frame[{word}], {element_name(dtype_of(value))})"

    def number(self, request: Request) -> int:
        self.program.requests.append(request)
        return FIRST_REQUEST + 1 - len(self.program.requests)

    def ask(self, node: Node, operands: list[str], kernel: Kernel | None = None, status: int = 0) -> int:
        word = self.reserve(len(operands))
        self.line(f"put(frame, {word}, {as_tuple(operands)})")
        self.line(f"ask(frame, {self.number(Request(node, word, kernel, status))}, {self.failure(node)})")
        return word

    def write_fusiongroup(self, node: Node) -> None:
        outer = dict(zip(node.subgraph.inputs, node.inputs))

        def overlap(first: list[Value], second: list[Value]) -> bool:
            bases = ([outer.get(base, base) for base in map(base_of, own)] for own in (first, second))
            return self.aliases.any_overlap(*bases)

        def argument(slot: int, place: int) -> str:
            type_, text = node.inputs[slot].type, self.parts(node.inputs[slot])[place]
            return f"bits({text})" if isinstance(type_, Scalar) and type_.dtype.kind == "f" else text

        for value in node.inputs:
            if isinstance(value.type, Scalar):
                self.named(value)
        kernel, places = generate_kernel(node.subgraph, overlap, self.program.has_checks)
        bounds = ([self.text(outer.get(v, v)) for v in (loop.stop, loop.start)] for loop in team_loops(node.subgraph))
        iterations = " * ".join(f"maximum({stop} - {start}, 0)" for stop, start in bounds) or "1"
        status = 0
        for held in node.outputs:  # the heap reads the check later, and takes the frame back here if it has failed
            checkpoint = held.users[0].inputs[1].node
            self.scalars[held], status = "True", self.program.checkpoints.index(checkpoint) + 1
            self.line(f"put(frame, {self.program.exchange}, {self.words(checkpoint.inputs)})")
        self.ask(node, [iterations, self.text(node.inputs[2]), *(argument(*place) for place in places)], kernel, status)

    def write_matmul(self, node: Node) -> None:
        out, left, right = (self.arrays[value] for value in node.inputs)
        self.ask(node, [out.data, left.data, right.data, *out.sizes, left.sizes[1]])

    def write_fetch(self, node: Node) -> None:
        array, *indices = node.inputs
        word = self.ask(node, [f"advance({self.arrays[array].data}, {self.offset(array, indices)})"])
        element = f"take(frame, {word}, {scalar_name(dtype_of(array))})"
        self.scalars[node.output] = self.let(self.fresh(node.output.hint), element)

    def write_load(self, node: Node) -> None:
        raise AssertionError("the CPU cannot reach the device's memory")

    write_store = write_load
