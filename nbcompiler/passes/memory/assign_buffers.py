"""Say where each new array's memory comes from, since native code counts no references.

This is *buffer assignment* by liveness. A small array that only loads and stores see is on the stack. One that an
object may hold is kept until the collector frees it. Any other takes one of its own few buffers, which in a kernel are
its thread's scratch space. There is one more of them than there are live arrays that may still be using one, so a time
loop allocates on its first iterations only. `array::live` lists all live arrays, and the allocator may free the rest.

    prim::Loop(%steps, %true, %x)             prim::Loop(%steps, %true, %x)
      block0(%i, %x.1):                         block0(%i, %x.1):
        %y = array::empty(%n)          ->         array::live[sharing=1](%x.1)
        ... -> (%true, %y)                        %y = array::empty[storage="buffer", buffers=2](%n)
"""

from __future__ import annotations

from nbcompiler.analysis.aliases import Aliases, base_of
from nbcompiler.analysis.liveness import Lifetimes
from nbcompiler.analysis.parallelism import fits_on_stack
from nbcompiler.ir.control import enclosing_loops
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.types import Array
from nbcompiler.ops.devices import is_on_gpu


def assign_buffers(graph: Graph) -> None:
    for region in (node for node in graph.walk() if "fallback" in node.attrs):
        _assign(region.subgraph, "buffer", has_stack=not is_on_gpu(region))  # a GPU cannot reach the host's stack
        for kernel in region.subgraph.find("prim::FusionGroup"):
            _assign(kernel.subgraph, "scratch", has_stack=True)


def _published_arrays(graph: Graph) -> list[Value]:
    """A variable that has been published holds its array from then on, whether or not the graph reads it again."""
    return [value for node in graph.find("prim::Publish") for value in node.inputs if isinstance(value.type, Array)]


def _needs(node: Node) -> list[Value]:
    """A guard needs what its checkpoint holds, and a view needs its base."""
    values = node.inputs[-1].node.inputs if node.kind in ("prim::Guard", "heap::collect") else node.inputs
    return [base_of(value) for value in values]


def _assign(graph: Graph, storage: str, has_stack: bool) -> None:
    aliases, lifetimes, published = Aliases(), Lifetimes(graph, _needs), _published_arrays(graph)
    stored = (node.inputs[1] for node in graph.find("heap::set") if isinstance(node.inputs[1].type, Array))
    kept = {root for array in stored for root in aliases.roots(array)}
    # What is in the shared memory of a GPU's block has its storage already.
    allocations = [n for n in graph.walk() if n.kind == "array::empty" and n.attrs.get("storage") != "shared"]
    for node in allocations:
        if has_stack and fits_on_stack(node):
            node.attrs["storage"] = "stack"
        else:
            node.attrs["storage"] = "kept" if node.output in kept else storage
    arrays = [value for value in lifetimes.last_use if isinstance(value.type, Array) and value not in graph.inputs]
    arrays = [value for value in arrays if value.node.attrs.get("storage") != "stack"]

    for node in (node for node in allocations if node.attrs["storage"] == storage):
        live = [value for value in arrays if lifetimes.is_needed_from(value, node) and value.is_visible_at(node)]
        candidates = (*live, *published) if enclosing_loops(node) else ()
        from_here = {value for value in candidates if node.output in aliases.roots(value)}
        sharing = [value for value in live if value in from_here]
        records = [number for number, value in enumerate(published) if value in from_here]
        facts = {"sharing": len(sharing), "published": tuple(records)}
        others = (value for value in live if value not in sharing)
        Cursor(node).insert("array::live", [*sharing, *others]).attrs = {name: x for name, x in facts.items() if x}
        node.attrs["buffers"] = 1 + len(sharing) + len(records)
