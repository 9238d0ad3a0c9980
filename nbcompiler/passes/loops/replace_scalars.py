"""Where an iteration loads what the iteration before it stored, carry that value in a variable.

This is *scalar replacement*. A recurrence is as slow as its longest chain of dependent steps, and a trip through memory
is the longest step in it.

    for i in range(1, n):                 last = y[0]
        y[i] = x[i] + k * y[i - 1]   ->   for i in range(1, n):
                                              y[i] = last = x[i] + k * last
"""

from nbcompiler.analysis.affine import is_affine
from nbcompiler.analysis.aliases import Aliases, written_arrays
from nbcompiler.analysis.dependence import indices_of
from nbcompiler.analysis.linear import Forms
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.schema import Effect
from nbcompiler.ops.build.builder import Builder
from nbcompiler.passes.guards.hoist_guards import at_iteration


def replace_scalars(graph: Graph) -> None:
    aliases = Aliases()
    for loop in (Loop(node) for node in graph.find("prim::Loop")):
        if (
            loop.is_generated
            or loop.node.graph is not graph
            or any(n.kind == "prim::FusionGroup" for n in loop.body.walk())
        ):
            continue
        writes = [(node, array) for node in loop.body for array in written_arrays(node)]
        for load in loop.body:
            if Effect.RAISES in load.effects():
                break  # what follows is known to be in range only once the guard has held
            if load.kind == "array::load" and not loop.defines(load.inputs[0]):
                rivals = [node for node, array in writes if aliases.may_overlap(array, load.inputs[0])]
                if len(rivals) == 1 and _reads_last_store(load, rivals[0], loop):
                    _carry(load, rivals[0].inputs[1], loop)


def _reads_last_store(load: Node, store: Node, loop: Loop) -> bool:
    if store.kind != "array::store" or store.inputs[0] is not load.inputs[0] or not load.is_before(store):
        return False
    form, pairs = Forms(), list(zip(indices_of(load), indices_of(store)))

    def offset_is_fixed(index: Value) -> bool:
        return all(atom is loop.item or not loop.defines(atom) for atom, _ in form(index).terms)

    is_linear = all(is_affine(index, loop) and offset_is_fixed(index) for pair in pairs for index in pair)
    return is_linear and all(form(read) == form(at) - form(at).factor_of(loop.item) for read, at in pairs)


def _carry(load: Node, stored: Value, loop: Loop) -> None:
    b = Builder(loop.node)
    b.credit(load)
    runs = b.branch(b.all(loop.enter, b.op("lt", loop.start, loop.stop)))
    with b.before(runs.blocks[0].end):
        first = b.load(load.inputs[0], [at_iteration(b, index, loop, loop.start) for index in indices_of(load)])
        runs.blocks[0].end.add_input(first)
    with b.before(runs.blocks[1].end):
        runs.blocks[1].end.add_input(b.uninitialized(first.type))
    loop.node.add_input(runs.add_output(first.type))
    loop.node.add_output(first.type)
    loop.body.end.add_input(stored)
    load.replace_with([loop.body.head.add_output(first.type, "last")])
