"""Edits that span many nodes: inserting at a point, cloning, copying, inlining and outlining."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from nbcompiler.ir.graph import Block, Graph, Node, Value, free_values
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import ANY, NEVER, Type

Renaming = dict[Value, Value]


class Cursor:
    """An insert point. New nodes go before `anchor`, and are credited to `source` and `origins`."""

    def __init__(self, anchor: Node) -> None:
        self.anchor = anchor
        self.source: SourceRange | None = None
        self.origins: tuple[int, ...] = ()
        if anchor is not anchor.block.end:
            self.credit(anchor)

    @property
    def graph(self) -> Graph:
        return self.anchor.graph

    def credit(self, node: Node) -> None:
        self.source, self.origins = node.source, (node.id,)

    @contextmanager
    def before(self, anchor: Node) -> Iterator[None]:
        outer, self.anchor = self.anchor, anchor
        try:
            yield
        finally:
            self.anchor = outer

    def insert(self, kind: str, inputs: Iterable[Value] = (), types: Iterable[Type] = (), **attrs: Any) -> Node:
        node = Node(self.graph, kind, inputs, attrs, self.source).move_before(self.anchor)
        node.origins = self.origins
        for type_ in types:
            node.add_output(type_)
        return node

    def value(self, kind: str, inputs: Iterable[Value] = (), type_: Type = ANY, **attrs: Any) -> Value:
        return self.insert(kind, inputs, [type_], **attrs).output

    def uninitialized(self, type_: Type = NEVER) -> Value:
        """A value to fill a slot that this path never reads."""
        return self.value("prim::Uninitialized", type_=type_)

    def branch(self, condition: Value) -> Node:
        """An `If` with two empty arms."""
        node = self.insert("prim::If", [condition])
        node.add_block()
        node.add_block()
        return node

    def clone(self, node: Node, renaming: Renaming) -> Node:
        """Insert a clone of `node`, and add its outputs to `renaming`. Values that are not renamed are shared."""
        clone = Node(self.graph, node.kind, self.renamed(node.inputs, renaming), dict(node.attrs), node.source)
        clone.move_before(self.anchor).origins = (node.id,)
        for block in node.blocks:
            inner = clone.add_block()
            renaming.update({old: inner.head.add_output(old.type, old.hint) for old in block.params})
            with self.before(inner.end):
                inner.end.set_inputs(self.clone_block(block, renaming))
        renaming.update({old: clone.add_output(old.type, old.hint) for old in node.outputs})
        return clone

    def clone_block(self, block: Block, renaming: Renaming) -> list[Value]:
        """Insert clones of a block's nodes, and give the clones of its results."""
        for node in block:
            if node.kind != "prim::Constant":
                self.clone(node, renaming)
        return self.renamed(block.results, renaming)

    def renamed(self, values: Iterable[Value], renaming: Renaming) -> list[Value]:
        return [self.graph.constant(v.constant) if v.is_constant else renaming.get(v, v) for v in values]


def copy_graph(graph: Graph) -> Graph:
    clone = Graph(graph.level)
    renaming: Renaming = {}

    def copy_outputs(old: Node, new: Node) -> None:
        new.id, new.origins = old.id, old.origins
        for value in old.outputs:
            renaming[value] = new.add_output(value.type)
            renaming[value].id, renaming[value].name = value.id, value.name

    def copy_block(old: Block, new: Block) -> None:
        copy_outputs(old.head, new.head)
        for node in old:
            attrs = {name: value.copy() if name == "subgraph" else value for name, value in node.attrs.items()}
            copied = Node(clone, node.kind, [renaming[value] for value in node.inputs], attrs, node.source)
            copied.move_before(new.end)
            for block in node.blocks:
                copy_block(block, copied.add_block())
            copy_outputs(node, copied)
        new.end.set_inputs(renaming[value] for value in old.results)

    copy_block(graph.block, clone.block)
    clone._name_counts = dict(graph._name_counts)
    clone._constants = {
        key: renaming[node.output].node for key, node in graph._constants.items() if node.output in renaming
    }
    return clone


def splice(block: Block, anchor: Node, arguments: Sequence[Value] = ()) -> list[Value]:
    """Move a block's nodes before `anchor`, with `arguments` for its parameters, and give its results."""
    for param, argument in zip(block.params, arguments, strict=True):
        param.replace_with(argument)
    for node in block:
        node.move_before(anchor)
    return list(block.results)


def inline_call(call: Node, callee: Graph, arguments: Sequence[Value]) -> list[Node]:
    """Put a clone of `callee` in the place of `call`, in that call's scope. Gives the new nodes."""
    before = call.previous
    results = Cursor(call).clone_block(callee.block, dict(zip(callee.inputs, arguments, strict=True)))
    added = []
    while (before := before.next) is not call:
        added.append(before)
        for node in before.walk():
            node.source = node.source and node.source.called_from(call.source)
    call.replace_with(results)
    return added


def outline(nodes: Sequence[Node], kind: str, **attrs: Any) -> Node:
    """Move a run of neighbours into the subgraph of one new node. They keep their ids."""
    subgraph = Graph(nodes[0].graph.level)
    inner = {node for outer in nodes for node in outer.walk()}
    inner |= {block.end for node in inner for block in node.blocks}
    owner = Cursor(nodes[0]).insert(kind, subgraph=subgraph, **attrs)

    for value in free_values(nodes):
        if value.is_constant:
            stand_in = subgraph.constant(value.constant)
        else:
            owner.add_input(value)
            stand_in = subgraph.block.head.add_output(value.type, value.hint)
        for user, slot in [use for use in value.uses if use.node in inner]:
            user.set_input(slot, stand_in)

    for value in [value for node in nodes for value in node.outputs]:
        if outer_uses := [use for use in value.uses if use.node not in inner]:
            output = owner.add_output(value.type, value.hint)
            for user, slot in outer_uses:
                user.set_input(slot, output)
            subgraph.block.end.add_input(value)

    for outer in nodes:
        outer.move_before(subgraph.block.end)
        for node in outer.walk():
            for block in node.blocks:
                block.graph = block.head.graph = block.end.graph = subgraph
            node.graph = subgraph
            for value in [*(param for block in node.blocks for param in block.params), *node.outputs]:
                value.name = subgraph.unique_name(value.hint)
    return owner
