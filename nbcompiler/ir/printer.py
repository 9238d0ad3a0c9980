"""Graphs as text, in TorchScript's form. `parser.py` reads the same text back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import spell


class TextLine(NamedTuple):
    text: str
    node: Node | None


def print_graph(graph: Graph) -> str:
    return "".join(line.text + "\n" for line in text_lines(graph))


def text_lines(graph: Graph, hidden: tuple[str, ...] = ()) -> Iterator[TextLine]:
    """Each line of a graph's text, with the node that it belongs to. Attributes in `hidden` are left out."""
    pending: list[tuple[str, Graph, Node | None]] = [("", graph, None)]

    def attribute(node: Node, name: str) -> str:
        value = node.attrs[name]
        if not isinstance(value, Graph):
            return f"{name}={spell(value)}"
        reference = f"@{name}_{len(pending)}"
        pending.append((f"with {reference} = ", value, node))
        return f"{name}={reference}"

    def lines(block: Block, indent: str) -> Iterator[TextLine]:
        for node in block:
            outputs = f"{_typed(node.outputs)} = " if node.outputs else ""
            attrs = ", ".join(attribute(node, name) for name in node.attrs if name not in hidden)
            call = f"{node.kind}{f'[{attrs}]' if attrs else ''}({_names(node.inputs)})"
            yield TextLine(f"{indent}{outputs}{call}{_place(node)}", node)
            for number, inner in enumerate(node.blocks):
                yield TextLine(f"{indent}  block{number}({_typed(inner.params)}):", node)
                yield from lines(inner, indent + "    ")
                yield TextLine(f"{indent}    -> ({_names(inner.results)})", node)

    for prefix, part, owner in pending:  # grows as subgraphs are met
        yield TextLine(f"{prefix}graph({_typed(part.inputs)}):", owner)
        yield from lines(part.block, "  ")
        yield TextLine(f"  return ({_names(part.outputs)})", owner)


def _names(values: Iterable[Value]) -> str:
    return ", ".join(f"%{value.name}" for value in values)


def _typed(values: Iterable[Value]) -> str:
    return ", ".join(f"%{value.name} : {value.type}" for value in values)


def _place(node: Node) -> str:
    if node.source is None or node.kind == "prim::Constant":
        return ""
    scope = re.sub(r"\s", "_", node.source.scope)
    return f"  # {scope}:{node.source.line}:{node.source.column}"
