"""Each stage as lists of parts and of lines of text. Most outlive many passes, so each is stored once, in a table."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from typing import Any

from nbcompiler.explore import schemas
from nbcompiler.explore.highlight import highlight
from nbcompiler.explore.listing import Listing
from nbcompiler.explore.nests import is_compilers_branch
from nbcompiler.explore.shapes import Shapes
from nbcompiler.ir.diff import HIDDEN, Part, blocks_of, plain_attributes
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lexer import GraphLexer
from nbcompiler.ir.literals import spell
from nbcompiler.ir.printer import text_lines
from nbcompiler.ops.devices import is_on_gpu

TONES = {
    **{"prim::Region": "native", "prim::LibraryCall": "library", "prim::PythonOp": "python"},
    **{"prim::FusionGroup": "kernel", "prim::Loop": "loop", "prim::If": "branch", "prim::Fork": "library"},
    **dict.fromkeys(("prim::Guard", "prim::Checkpoint", "prim::Span", "prim::Uninitialized", "array::size"), "quiet"),
}
"""How a node is coloured. Bookkeeping is quiet, so that real work stands out."""

NAMING_ATTRIBUTES = ("op", "name", "variable", "axis", "code", "role", "across", "deferred")
"""Those that say most about what a node does. The rest are shown when it is selected."""


class Table:
    def __init__(self) -> None:
        self.rows: list[Any] = []
        self._index: dict[Hashable, int] = {}

    def index(self, key: Hashable, make: Callable[[], Any] = lambda: None) -> int:
        if key not in self._index:
            self.rows.append(make())
            self._index[key] = len(self.rows) - 1
        return self._index[key]


class Drawings:
    def __init__(self, shapes: Shapes, listing: Listing) -> None:
        self.shapes, self.listing = shapes, listing
        self.parts, self.lines, self.types, self._meanings = Table(), Table(), Table(), Table()
        self._lexer = GraphLexer()

    def draw(self, parts: Mapping[str, Part]) -> list[int]:
        homes = {value: (part.key, slot) for part in parts.values() for slot, value in enumerate(part.outputs)}
        drawn = []
        for part in parts.values():
            values = tuple((value.name, value.type) for value in (*part.node.inputs, *part.outputs, *_targets(part)))
            sources = tuple(homes[value] for value in part.node.inputs)
            key = part.key, part.parent, part.block, part.meaning, values, sources, len(blocks_of(part.node))
            drawn.append(self.parts.index(key, partial(self._part, part, homes)))
        return drawn

    def _part(self, part: Part, homes: Mapping[Value, tuple[str, int]]) -> dict[str, Any]:
        node, attributes = part.node, plain_attributes(part.node)
        role = {"prim::Param": "parameter", "prim::Return": "result", "prim::Constant": "constant"}.get(node.kind)
        broadcasts = self.shapes.broadcasts(node)
        inputs = [
            {"label": label, "text": _short(spell(value.constant))}
            if value.is_constant
            else {"label": label, "text": f"%{value.name}", "from": homes[value], "broadcast": broadcasts.get(value)}
            for label, value in zip(_labels(part), node.inputs)
        ]
        owner = node.parent if role in ("parameter", "result") else node
        return {
            "key": part.key,
            "parent": part.parent,
            "block": part.block,
            "meaning": self._meanings.index((part.meaning, len(part.outputs))),
            "role": role or ("box" if blocks_of(node) else "op"),
            "kind": node.kind,
            "detail": " ".join(_detail(name, attributes[name]) for name in NAMING_ATTRIBUTES if name in attributes),
            "tone": TONES.get(node.kind, ""),
            "isCompilersTest": is_compilers_branch(node),
            "isOnGpu": is_on_gpu(node),
            "attributes": attributes,
            "inputs": inputs,
            "outputs": [{"name": f"%{value.name}", "type": self._type(value)} for value in part.outputs],
            "place": self.listing.place(owner.source if owner else None),
            "origins": [str(origin) for origin in node.origins],
            "misfit": self.shapes.misfit(node),
            "schema": None if role else schemas.shown_schema(node),
        }

    def _type(self, value: Value) -> int:
        return self.types.index(value.type, lambda: self.shapes.describe(value.type))

    def write(self, graph: Graph, parts: Mapping[str, Part]) -> list[int]:
        """Each line has an identity of its own, and the keys of the parts that it shows."""
        keys: defaultdict[Node, list[str]] = defaultdict(list)
        for part in parts.values():
            keys[part.node].append(part.key)
        seen: Counter[Node | None] = Counter()
        written = []
        for line in text_lines(graph, HIDDEN):
            # The lines of a node come in a fixed order: its own, then the first and the last of each block.
            blocks = blocks_of(line.node) if line.node else [graph.block]
            markers = [*filter(None, [line.node]), *(marker for block in blocks for marker in (block.head, block.end))]
            shown = keys[markers[seen[line.node] % len(markers)]]
            written.append(self._line(f"{line.node.id if line.node else ''}/{seen[line.node]}", line.text, shown))
            seen[line.node] += 1
        return written

    def _line(self, identity: str, text: str, keys: list[str]) -> int:
        return self.lines.index(
            (identity, text, *keys), lambda: {"id": identity, "keys": keys, "runs": highlight(text, self._lexer)[0]}
        )


def _targets(part: Part) -> list[Value]:
    """Where a block's results go: to the next iteration of a loop, or out of the node that owns the block."""
    owner = part.node.parent
    if part.node.kind != "prim::Return" or owner is None:
        return []
    if owner.kind == "prim::Loop":
        return part.node.block.params[1:]
    return owner.outputs if owner.kind == "prim::If" else []


def _labels(part: Part) -> Iterator[str]:
    """What goes before each operand: the keyword that it is passed by, or the value that it flows into."""
    node, keywords = part.node, part.node.attrs.get("keywords")
    if node.kind == "prim::Loop" and node.blocks:
        named = [f"%{param.name} ← " for param in node.blocks[0].params[1:]]
    elif isinstance(keywords, tuple):
        named = [f"{keyword}=" for keyword in keywords]
    else:
        named = [f"%{target.name} ← " for target in _targets(part)]
    yield from [""] * (len(node.inputs) - len(named))
    yield from named


def _short(constant: str) -> str:
    """`i64(3)` as `3`, and `<builtins.print>` as `print`. The text view has the full spelling."""
    match = re.fullmatch(r"[biuf]\d+\((.*)\)|<(?:builtins\.)?(.*)>", constant)
    return match[1] or match[2] or constant if match else constant


def _detail(name: str, text: str) -> str:
    word = "compiled when reached" if name == "deferred" else _short(text).strip('"')
    return f"{name} {word}" if name in ("axis", "across") else word
