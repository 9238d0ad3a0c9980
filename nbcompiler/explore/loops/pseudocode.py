"""A region's loops as indented pseudo-code.

Work on the heap is too long to read this way, so such a region shows the user's own lines around its array loops.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from nbcompiler.explore.extents import Extents
from nbcompiler.explore.loops.spelling import ATOM, Speller, counter_names, numbered
from nbcompiler.explore.loops.uses import UNWRITTEN, Uses
from nbcompiler.explore.nests import KERNEL, Place, cost_of, is_array_loop, is_nest, is_users, users_stack
from nbcompiler.ir.control import FOREVER, Loop
from nbcompiler.ir.graph import Block, Node, Value

LONGEST = 60
"""In characters. A longer expression gets a name, unless it is all of its statement."""
ONLY_SORTING = ("scalar::select", "scalar::eq", "scalar::not")
"""By themselves, these only tell the types of a union apart."""


class Row(NamedTuple):
    identity: str
    """It is the same from stage to stage."""
    depth: int
    text: str
    nodes: tuple[Node, ...]
    """Its own node first, and then those that are written into it."""
    nest: Node | None


def pseudocode(region: Node, extents: Extents) -> list[Row]:
    writer, graph = _Writer(Uses(region, extents)), region.subgraph
    for value in graph.inputs:
        writer.speller.name(value, -1)
    if any(node.kind.startswith("heap::") for node in graph.walk()):
        writer.outline(graph.block, set())
    else:
        writer.block(graph.block)
    return writer.rows


class _Writer:
    def __init__(self, uses: Uses) -> None:
        self.uses, self.speller = uses, Speller(uses)
        self.rows: list[Row] = []
        self.inlined: dict[Value, list[Node]] = {}
        self.nest: Node | None = None
        self.depth = 0

    def written_into(self, operands: Sequence[Value]) -> list[Node]:
        return [node for value in operands for node in self.inlined.get(self.uses.plain(value), ())]

    def row(self, node: Node, text: str, operands: Sequence[Value] = (), part: str = "") -> None:
        self.rows.append(Row(f"{node.id}{part}", self.depth, text, (node, *self.written_into(operands)), self.nest))

    @contextmanager
    def indented(self, steps: int = 1) -> Iterator[None]:
        self.depth += steps
        yield
        self.depth -= steps

    @contextmanager
    def in_nest(self, node: Node) -> Iterator[None]:
        outer, self.nest = self.nest, self.nest or (node if is_nest(node) else None)
        yield
        self.nest = outer

    def block(self, block: Block) -> None:
        for node in filter(self.uses.live.__contains__, block):
            with self.in_nest(node):
                self.statement(node)

    def statement(self, node: Node) -> None:
        speller, blocks = self.speller, self.uses.blocks_of(node)
        if node.kind == "prim::Loop":
            self.loop(Loop(node))
        elif len(blocks) == 2:
            self.branch(node)
        elif node.kind in (KERNEL, "prim::If"):
            self.block(blocks[0])
        elif blocks:
            self.reduction(node)
        elif node.kind == "array::store":
            array, value, *indices = node.inputs
            self.row(node, speller.assignment(speller.element(array, indices), speller.text(value), value), node.inputs)
        elif len(node.outputs) != 1:
            self.row(node, speller.expression(node).words, node.inputs)
        elif node.kind not in UNWRITTEN:
            self.definition(node)

    def definition(self, node: Node) -> None:
        text, users = self.speller.expression(node), self.uses.users[node.output]
        is_whole = [user.kind for user in users] in (["array::store"], ["prim::Return"])
        if self.uses.is_inlined(node.output) and (is_whole or len(text.words) <= LONGEST):
            self.speller.texts[node.output], self.inlined[node.output] = text, [node, *self.written_into(node.inputs)]
        else:
            name = self.speller.name(node.output, self.uses.position[node])
            self.row(node, self.speller.assignment(name, text, node.output), node.inputs)

    def flow(self, node: Node, part: str, names: Sequence[str], values: Sequence[Value]) -> None:
        speller = self.speller
        pairs = {name: value for name, value in zip(names, values) if speller.text(value).words not in (name, "None")}
        if len(pairs) == 1:
            ((name, value),) = pairs.items()
            self.row(node, speller.assignment(name, speller.text(value), value), [value], part)
        elif pairs:
            self.row(node, f"{', '.join(pairs)} = {speller.listed([*pairs.values()])}", [*pairs.values()], part)

    def branch(self, node: Node) -> None:
        speller, exit_flag = self.speller, self.exit_flag(node)
        slots = [k for k, value in enumerate(node.outputs) if self.uses.users[value] and value is not exit_flag]
        test, before, first = speller.text(node.inputs[0]), dict(speller.holders), len(self.rows)
        names = [speller.name(node.outputs[slot], self.uses.position[node.blocks[1].end]) for slot in slots]
        after = {name: speller.holders[name] for name in names}
        for number, arm in enumerate(node.blocks):
            speller.holders, start = dict(before), len(self.rows)
            otherwise = "else:" if start > first else f"if not {test.within(ATOM)}:"
            self.row(node, otherwise if number else f"if {test.words}:", node.inputs, f".{number}")
            with self.indented():
                self.block(arm)
                self.flow(node, f".{number}>", names, [arm.results[slot] for slot in slots])
                if exit_flag and not arm.results[node.outputs.index(exit_flag)].constant:
                    self.row(node, "break", part=f".{number}!")
            if len(self.rows) == start + 1:
                self.rows.pop()
        speller.holders = before | after

    def exit_flag(self, branch: Node) -> Value | None:
        """The output that says whether a loop goes on, if the branch is its last statement and each arm is sure."""
        if branch.kind != "prim::If" or not branch.parent or branch.parent.kind != "prim::Loop":
            return None
        again, last = Loop(branch.parent).again, [node for node in branch.block if node in self.uses.live][-1]
        is_sure = again.node is branch and all(
            arm.results[branch.outputs.index(again)].is_constant for arm in branch.blocks
        )
        return again if is_sure and last is branch and len(self.uses.users[again]) == 1 else None

    def loop(self, loop: Loop) -> None:
        node, speller, position = loop.node, self.speller, self.uses.position[loop.node]
        carried = [each for each in loop.carried if self.uses.users[each.param]]
        bounds = speller.listed([loop.stop] if speller.text(loop.start).words == "0" else [loop.start, loop.stop])
        condition = "" if loop.enter.constant else f"  # if {speller.text(loop.enter).words}"
        names = [speller.name(each.param, position) for each in carried]
        self.flow(node, "<", names, [each.initial for each in carried])
        if loop.stop.constant == FOREVER and not self.uses.users[loop.item]:
            self.row(node, f"while True:{condition}")
        else:
            self.row(
                node, f"for {speller.name(loop.item, position - 1, counter_names(loop))} in range({bounds}):{condition}"
            )
        with self.indented():
            self.block(loop.body)
            self.flow(node, ">", names, [each.next for each in carried])
            if not loop.again.constant and not self.exit_flag(loop.again.node):
                self.row(node, f"if not {speller.text(loop.again).within(ATOM)}: break", part="?")
        for name, each in zip(names, carried):
            speller.call(each.final, name)

    def reduction(self, node: Node) -> None:
        """A GPU's kernels keep these."""
        (body,), speller, position = node.blocks, self.speller, self.uses.position[node]
        totals = [speller.name(output, position, numbered("total")) for output in node.outputs]
        counters = [speller.name(param, position - 1, counter_names(None)) for param in body.params]
        self.row(node, f"for {', '.join(counters)} in ndindex({speller.listed(node.inputs)}):")
        with self.indented():
            self.block(body)
            for total, item in zip(totals, body.results):
                self.row(node, f"{total} = {node.attrs['op']}({total}, {speller.listed([item])})", [item], f">{total}")

    def outline(self, block: Block, shown: set[Place]) -> None:
        """`shown` has the lines that have been written since the last header."""
        for node in filter(self.uses.live.__contains__, block):
            if node.kind == KERNEL or is_array_loop(node):
                with self.in_nest(node):
                    self.statement(node)
                continue
            stack, blocks = users_stack(node.source), self.uses.blocks_of(node)
            line = _users_line(node) if stack else ""
            if line and self.is_header(node, line, stack[-1] in shown):
                with self.in_nest(node):
                    self.outline_under_header(node, line, stack[-1], shown)
                continue
            if (
                line
                and cost_of(node)
                and node.kind not in ONLY_SORTING
                and not line.endswith(":")
                and stack[-1] not in shown
            ):
                self.row(node, line)
                shown.add(stack[-1])
            for inner in blocks:
                self.outline(inner, shown)

    def is_header(self, node: Node, line: str, is_shown: bool) -> bool:
        """A comprehension heads the lines of the helpers that it calls."""
        if node.kind != "prim::Loop":
            return len(self.uses.blocks_of(node)) == 2 and line.startswith(("if ", "elif ")) and not is_shown
        if Loop(node).is_generated or not node.source or not is_users(node.source.file.name):
            return False
        if line.endswith(":"):
            return not is_shown
        return any(len(users_stack(inner.source)) > len(users_stack(node.source)) for inner in node.walk())

    def outline_under_header(self, node: Node, line: str, place: Place, shown: set[Place]) -> None:
        if self.rows and self.rows[-1].text == line and self.rows[-1].depth == self.depth and not line.endswith(":"):
            self.rows.pop()
        self.row(node, line.removeprefix("el") if line.startswith("elif ") else line)
        if node.kind == "prim::Loop":
            self.speller.name(Loop(node).item, self.uses.position[node] - 1, counter_names(Loop(node)))
        first = len(self.rows)
        for number, inner in enumerate(self.uses.blocks_of(node)):
            start = len(self.rows)
            with self.indented():
                self.outline(inner, {place})
            if number and len(self.rows) > start:
                self.rows.insert(start, Row(f"{node.id}.1", self.depth, "else:", (node,), self.nest))
        if node.kind == "prim::If" and len(self.rows) == first:  # it was only a part of the test
            self.rows.pop()
        else:
            shown.add(place)


def _users_line(node: Node) -> str:
    """A helper's `return` is written as its value, since it does not leave the loop around it."""
    *callers, own = users_stack(node.source)
    frame = next(frame for frame in reversed(node.source.stack() if node.source else []) if frame.file.name == own.file)
    line = frame.file.line(own.line).strip()
    return f"{line.removeprefix('return ')}  # from {own.function}" if callers and line.startswith("return ") else line
