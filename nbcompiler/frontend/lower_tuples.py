"""Remove tuples that are built only to be taken apart.

    %t = prim::TupleConstruct(%b, %a)
    %a.1, %b.1 = prim::TupleUnpack(%t)     ->     %a.1 is %b, and %b.1 is %a

A tuple that both arms of an `If` build is built once after it, where the same rule can reach it.
"""

from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor


def lower_tuples(graph: Graph) -> None:
    _lower_in(graph.block)


def items_of_tuple(value: Value) -> list[Value] | None:
    if type(value.constant) is tuple:
        return [value.node.graph.constant(item) for item in value.constant]
    return list(value.node.inputs) if value.node.kind == "prim::TupleConstruct" else None


def _lower_in(block: Block) -> None:
    for node in block:
        for inner in node.blocks:
            _lower_in(inner)
        if node.kind == "prim::If":
            _split_outputs(node)
        elif (
            node.kind in ("prim::TupleUnpack", "py::getitem") and (items := items_of_tuple(node.inputs[0])) is not None
        ):
            index = node.inputs[-1].constant
            if node.kind == "prim::TupleUnpack" and len(items) == len(node.outputs) and "star" not in node.attrs:
                node.replace_with(items)
            elif node.kind == "py::getitem" and type(index) is int and -len(items) <= index < len(items):
                node.replace_with([items[index]])


def _split_outputs(branch: Node) -> None:
    for slot, output in enumerate(list(branch.outputs)):
        yes, no = (items_of_tuple(arm.results[slot]) for arm in branch.blocks)
        is_built_here = all(arm.results[slot].node.block is arm for arm in branch.blocks)
        if yes is not None and no is not None and len(yes) == len(no) and is_built_here and output.uses:
            for arm, items in zip(branch.blocks, (yes, no)):
                arm.end.set_inputs([*arm.results, *items])
            after = Cursor(branch.next)
            after.credit(branch)
            output.replace_with(after.value("prim::TupleConstruct", [branch.add_output() for _ in yes]))
