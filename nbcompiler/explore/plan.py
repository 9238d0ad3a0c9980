"""The Plan view's data: the last stage as a short list of cards, and the temporary arrays that remain."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from nbcompiler_widgets.quantities import line_numbers

from nbcompiler.analysis.aliases import base_of, read_arrays, written_arrays
from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.extents import Extents
from nbcompiler.explore.listing import Listing
from nbcompiler.explore.loops.schedules import threads_of
from nbcompiler.explore.nests import (
    KERNEL,
    ONE_THREAD,
    innermost_loops,
    inside,
    is_array_loop,
    is_nest,
    is_routine,
    only_copies,
    repeats,
    text_of,
    vector_obstacle,
    weights_in,
)
from nbcompiler.explore.remarks import FUSING, RemarkIndex
from nbcompiler.explore.shapes import Shapes
from nbcompiler.explore.temporaries import PARTIAL, Temporaries
from nbcompiler.ir.control import FOREVER, Loop
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.types import Array
from nbcompiler.ops.devices import is_on_gpu
from nbcompiler.ops.python import IN_PLACE
from nbcompiler.passes.regions.report import KNOCK_ON
from nbcompiler.passes.types.type_rules import warm_blocks

Item = dict[str, Any]

NAMES = {"kernel": "kernel", "loop": "loop", "scalar": "small step", "library": "library call", "repeat": "repeat"}
NAMES |= {"python": "Python", "later": "compiled later"}
FIELDS = ("py::field", "py::set_field")
"""Placement counts these as library calls when the field holds an object of NumPy's."""
LEAST_WORK = 16
"""A run of scalar code with less work than this gets no card."""


def plan(compilation: Compilation, shapes: Shapes, listing: Listing) -> dict[str, Any]:
    planner = _Planner(compilation, shapes, listing)
    items = _merged(list(planner.on_host(compilation.stages[-1].graph.block)))
    return {
        "items": [_in_words(item, listing) for item in items],
        "temporaries": planner.temporaries.largest_first(),
    }


def _in_words(item: Item, listing: Listing) -> Item:
    """Each fact has a tone."""
    facts = [("free", item["note"])] if item.get("note") else []
    if "threads" in item:
        count = item["threads"]
        words = {None: "threads if long", 1: "1 thread", "GPU": "GPU"}.get(count, f"{count} threads")
        facts.append(("free" if count == 1 else "threads", words))
    if item.get("mayVectorise") is not None:
        facts.append(("vectors", "vectors") if item["mayVectorise"] else ("free", "no vectors"))
    facts += [("order", "only copies")] if item.get("onlyCopies") else []
    sides = ((verb, item.get(verb)) for verb in ("reads", "writes", "fused"))
    numbers = [listing.rows[row]["number"] for row in item.get("rows", [item["row"]]) if row is not None]
    count = item.get("count", 1)
    return {
        **{name: item[name] for name in ("kind", "keys", "row", "rows", "title") if name in item},
        "name": NAMES[item["kind"]] if count == 1 else f"{count} {NAMES[item['kind']]}s",
        "lines": line_numbers(numbers) if numbers else "",
        "arrays": "; ".join(
            f"{verb.replace('fused', 'never stores')} {', '.join(names)}" for verb, names in sides if names
        ),
        "facts": facts,
        "why": item.get("why"),
        **({"items": [_in_words(inner, listing) for inner in item["items"]]} if "items" in item else {}),
    }


class _Planner:
    def __init__(self, compilation: Compilation, shapes: Shapes, listing: Listing) -> None:
        graph, self.listing = compilation.stages[-1].graph, listing
        self.extents, self.remarks = Extents(graph, shapes, compilation.subject), RemarkIndex(compilation)
        self.temporaries = Temporaries(self.extents, listing, self.remarks)
        self.fused = {
            part.node.output.hint
            for stage, before, after in zip(compilation.stages[1:], compilation.parts, compilation.parts[1:])
            for key, part in before.items()
            if stage.name in FUSING and part.node.kind == "array::map" and key not in after
        } - {""}

    def on_host(self, block: Block) -> Iterator[Item]:
        nodes = [
            node
            for node in block
            if node.blocks or node.kind in ("prim::Region", "prim::LibraryCall", "prim::PythonOp")
        ]
        for is_python, run in groupby(nodes, _is_all_python):
            if is_python:
                yield self.python_card(list(run))
                continue
            for node in run:
                if "fallback" in node.attrs:
                    self.temporaries.add_from_region(node)
                    yield from list(self.native(node.subgraph.block, is_on_gpu(node))) or [self.scalar_card([node])]
                elif node.kind == "prim::Region":
                    inner = [each for each in node.subgraph.walk() if each.kind != "prim::Constant"]
                    yield self.card(
                        "later", [node], dict.fromkeys(inner, 1.0), why="its types are known only at run time"
                    )
                elif node.kind == "prim::LibraryCall":
                    self.temporaries.add_from_call(node)
                    yield self.card("library", [node], {node: 1}, *_operands_of([node]), title=text_of(node.source))
                else:
                    yield from self.frame(
                        node, [item for inner in warm_blocks(node) for item in self.on_host(inner)], "in Python"
                    )

    def native(self, block: Block, on_gpu: bool) -> Iterator[Item]:
        last: Item | None = None
        for is_straight, run in groupby(block, lambda node: not any(map(repeats, node.walk()))):
            nodes = list(run)
            if is_straight and not _are_sizes(nodes, self.extents):
                yield (last := self.scalar_card(nodes))
            for node in [] if is_straight else nodes:
                arrays = [base_of(array).hint for array in read_arrays(node)]
                if last and is_array_loop(node) and set(arrays) == {PARTIAL}:
                    last["keys"].append(str(node.id))
                elif is_routine(node):
                    given = [value for value in node.inputs if isinstance(value.type, Array)]
                    yield (
                        last := self.card(
                            "library", [node], {node: 1}, given[1:] or given, given[:1], title=text_of(node.source)
                        )
                    )
                elif node.attrs.get("schedule") == "tiles of steps":
                    yield self.tiled_frame(Loop(node), on_gpu)
                    last = None
                elif is_nest(node):
                    yield (last := self.nest_card(node, on_gpu))
                elif node.kind == "prim::Loop" and Loop(node).is_generated:
                    yield (last := self.scalar_card([node]))
                else:
                    blocks = [arm] if (arm := self.extents.foregone_arm(node)) else node.blocks
                    yield from self.frame(node, [item for inner in blocks for item in self.native(inner, on_gpu)], "")
                    last = None

    def frame(self, node: Node, items: list[Item], where: str) -> Iterator[Item]:
        """A loop holds its cards. Those of a branch stand in line with their neighbours."""
        if node.kind != "prim::Loop":
            yield from items
            return
        span = Loop(node).iterable.node
        start, stop = map(self.extents.integer, span.inputs[:2]) if span.kind == "prim::Span" else (None, None)
        count = None if start is None or stop is None or stop == FOREVER else max(stop - start, 0)
        times = "" if count is None else f"{'' if Loop(node).runs_to_end else 'up to '}{count:,} times"
        own = {"keys": [str(node.id)], "row": self.listing.row_of(node.source)}
        yield {"kind": "repeat", **own, "note": ", ".join(filter(None, [times, where])), "items": _merged(items)}

    def tiled_frame(self, tiles: Loop, on_gpu: bool) -> Item:
        """It stands for the user's loop over time, whose steps are all in one card."""
        bands = next(node for node in tiles.body.walk() if node.kind == KERNEL or node.attrs.get("schedule") == "bands")
        own = {"keys": [str(tiles.node.id)], "row": self.listing.row_of(tiles.node.source)}
        if on_gpu:
            note = "several steps at a time, in shared memory"
            return {"kind": "repeat", **own, "note": note, "items": [self.nest_card(bands, on_gpu)]}
        steps = Loop(next(node for node in inside(bands) if node.attrs.get("schedule") == "steps")).stop
        count = self.extents.integer(tiles.stop) or 0
        each, last = (self.extents.integer(steps, {tiles.item: number}) for number in (0, count - 1))
        note = f"{(count - 1) * each + last:,} times, {each:,} at a time" if count and each and last else "in tiles"
        return {"kind": "repeat", **own, "note": note, "items": [self.nest_card(bands, on_gpu)]}

    def card(
        self,
        kind: str,
        nodes: Sequence[Node],
        weights: dict[Node, float],
        reads: Iterable[Value] = (),
        writes: Iterable[Value] = (),
        **facts: Any,
    ) -> Item:
        by_row = Counter[int | None]()
        for node, weight in (weights or dict.fromkeys(nodes, 1)).items():
            by_row[self.listing.row_of(node.source)] += round(weight)
        rows = [row for row, _ in by_row.most_common() if row is not None]
        arrays = {"reads": self.named(reads), "writes": self.named(writes)}
        return {
            "kind": kind,
            "keys": [str(node.id) for node in nodes],
            "row": next(iter(rows), None),
            "rows": sorted(rows),
            **arrays,
            **facts,
        }

    def named(self, arrays: Iterable[Value]) -> list[str]:
        bases = [base_of(self.extents.outer(base_of(array))) for array in arrays]
        names = (
            self.temporaries.names.get(base) or base.hint or _attribute(base) for base in bases if base.hint != PARTIAL
        )
        return list(dict.fromkeys(filter(None, names)))

    def scalar_card(self, nodes: Sequence[Node]) -> Item:
        inner = [each for node in nodes for each in (node.subgraph.block if node.kind == "prim::Region" else [node])]
        return self.card("scalar", nodes, weights_in(inner), *_accessed_by(inner))

    def python_card(self, nodes: Sequence[Node]) -> Item:
        ops = [inner for node in nodes for inner in node.walk() if inner.kind == "prim::PythonOp"] or nodes
        reasons = sorted(
            (node.attrs["reason"] for node in ops if node.kind == "prim::PythonOp"),
            key=lambda reason: KNOCK_ON.get(reason, 0),
        )
        weights = {node: 1.0 if node.attrs.get("reason") in KNOCK_ON else 100.0 for node in ops}
        return self.card("python", nodes, weights, *_operands_of(ops), why=next(iter(reasons), None))

    def nest_card(self, node: Node, on_gpu: bool) -> Item:
        loops = innermost_loops(node)
        busiest = max(loops, key=lambda loop: sum(weights_in(loop.body).values()), default=None)
        is_kernel, obstacle = node.kind == KERNEL, vector_obstacle(busiest) if busiest else "its loops are short"
        threads = threads_of(node, self.extents) if is_kernel else 1
        alone = "there is too little work" if is_kernel else self.remarks.about(node, ONE_THREAD)
        why = f"one thread: {alone}" if threads == 1 and alone else obstacle and f"no vectors: {obstacle}"
        hints = {value.hint for inner in inside(node) for value in inner.outputs if not isinstance(value.type, Array)}
        reads, writes = _accessed_by([node])
        loop = next(inner for inner in inside(node) if inner.kind == "prim::Loop")
        stores = [inner for inner in inside(node) if inner.kind == "array::store" and Loop(loop).is_generated]
        return self.card(
            "kernel" if is_kernel else "loop",
            [node],
            weights_in([node]),
            reads,
            writes,
            row=self.listing.row_of([loop, *stores][-1].source),
            onlyCopies=only_copies(node),
            threads="GPU" if on_gpu and is_kernel else threads,
            mayVectorise=None if on_gpu else not obstacle,
            why=None if on_gpu else why,
            fused=sorted((hints & self.fused) - {*self.named(writes)}),
        )


def _merged(items: list[Item]) -> list[Item]:
    """Neighbouring cards of one kind for the same lines, as when one line pads three arrays, are one card."""
    merged: list[Item] = []
    for item in items:
        last = merged[-1] if merged else {}
        if item["kind"] != "repeat" and all(
            last.get(name) == item.get(name) for name in ("kind", "rows", "threads", "title", "onlyCopies")
        ):
            for name in "keys", "reads", "writes":
                last[name] = list(dict.fromkeys([*last[name], *item[name]]))
            last["count"] = last.get("count", 1) + 1
        else:
            merged.append(item)
    return merged


def _are_sizes(nodes: Sequence[Node], extents: Extents) -> bool:
    """Whether some scalar code does little but work out sizes."""
    others = [n for n in nodes if n.kind != "array::empty" and not (n.outputs and extents.is_known(n.outputs[0]))]
    return sum(weights_in(others).values()) < LEAST_WORK


def _is_all_python(node: Node) -> bool:
    calls = (inner for inner in node.walk() if inner.kind == "prim::LibraryCall")
    return all(inner.kind != "prim::Region" for inner in node.walk()) and all(call.op in FIELDS for call in calls)


def _operands_of(nodes: Sequence[Node]) -> tuple[list[Value], list[Value]]:
    """The arrays that some of the host's ops read, and those that they make or change."""
    changed = [node.inputs[0] for node in nodes if node.op in ("py::setitem", *IN_PLACE)]
    sides = [value for node in nodes for value in node.inputs], [*(v for node in nodes for v in node.outputs), *changed]
    reads, writes = ([value for value in side if isinstance(value.type, Array)] for side in sides)
    return reads, writes


def _accessed_by(nodes: Sequence[Node]) -> tuple[list[Value], list[Value]]:
    return [a for node in nodes for a in read_arrays(node)], [a for node in nodes for a in written_arrays(node)]


def _attribute(array: Value) -> str:
    """Such as `self.weights`, for an array that has no name of its own."""
    text = text_of(array.node.source)
    return text if text.replace(".", "").isidentifier() else ""
