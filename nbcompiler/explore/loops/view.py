"""The Loops view's data: for each stage from lowering on, rows of pseudo-code, which are stored once each."""

from __future__ import annotations

from functools import partial
from itertools import groupby
from typing import Any

from pygments.lexers.python import PythonLexer

from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.drawing import Table
from nbcompiler.explore.extents import Extents
from nbcompiler.explore.highlight import highlight
from nbcompiler.explore.listing import Listing
from nbcompiler.explore.loops.pictures import picture_of
from nbcompiler.explore.loops.pseudocode import Row, pseudocode
from nbcompiler.explore.loops.schedules import notes_on
from nbcompiler.explore.nests import KERNEL, weights_in
from nbcompiler.explore.shapes import Shapes
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node
from nbcompiler.ir.schema import Level
from nbcompiler.passes.types.name_sizes import erase_shapes


class LoopView:
    def __init__(self, compilation: Compilation, shapes: Shapes, listing: Listing) -> None:
        self.compilation, self.shapes, self.listing = compilation, shapes, listing
        self.rows, self.nests, self._lexer = Table(), Table(), PythonLexer()
        self._runs: dict[str, list[str]] = {}
        self.stages: list[list[tuple[int | None, list[int]]]] = []
        """For each stage, runs of rows, each with the nest that it makes up."""
        for number, stage in enumerate(compilation.stages):
            is_alike = not compilation.marks[number] or stage.name == erase_shapes.__name__.replace("_", " ")
            self.stages.append(self.stages[-1] if number and is_alike and self.stages[-1] else self._write(number))

    def _write(self, number: int) -> list[tuple[int | None, list[int]]]:
        graph = self.compilation.stages[number].graph
        regions = [node for node in graph.walk() if "fallback" in node.attrs and node.subgraph.level == Level.LOOPS]
        extents = Extents(graph, self.shapes, self.compilation.subject) if regions else None
        runs: list[tuple[int | None, list[int]]] = []
        for region in regions:
            assert extents is not None
            for nest, own in groupby(pseudocode(region, extents), lambda row: row.nest):
                rows = [self._row(row, extents) for row in own]
                runs.append((nest and self.nests.index((nest.id, *rows), partial(self._nest, nest, extents)), rows))
        return runs

    def _row(self, row: Row, extents: Extents) -> int:
        node, text = row.nodes[0], "    " * row.depth + row.text
        is_header = node.kind == "prim::Loop" and row.identity == str(node.id)
        notes = notes_on(Loop(node), row.nest, extents) if is_header else []
        keys = [str(each.id) for each in row.nodes]
        keys += [str(row.nest.id)] if is_header and row.nest and row.nest.kind == KERNEL and not node.parent else []

        def describe() -> dict[str, Any]:
            if text not in self._runs:
                self._runs[text] = highlight(text, self._lexer)[0]
            runs = self._runs[text]
            return {
                "id": row.identity,
                "runs": runs,
                "keys": keys,
                "notes": notes,
                "row": self.listing.row_of(node.source),
            }

        return self.rows.index((row.identity, text, *keys, *notes), describe)

    def _nest(self, nest: Node, extents: Extents) -> dict[str, Any]:
        rows = self.listing.rows_of(weights_in([nest]) or [nest])
        return {
            "key": str(nest.id),
            "isKernel": nest.kind == KERNEL,
            "rows": rows,
            "picture": picture_of(nest, extents),
        }
