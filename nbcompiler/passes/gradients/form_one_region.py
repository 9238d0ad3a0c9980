"""Make one region of all that a gradient depends on, or refuse the line that cannot be in it.

This is `form regions` for a function that must be native throughout. The host reads the globals first. It also runs
any Python that comes before the work on the arguments and does not depend on them, such as making a random generator.

    %rng = py::call(<default_rng>, 0)         %rng = prim::LibraryCall(<default_rng>, 0)
    %y = py::mul(%x, ...)               ->    %y = prim::Region[gradient=1](%x, %rng)
"""

from __future__ import annotations

from nbcompiler.abi.slots import is_native
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.rewrite import Cursor, outline
from nbcompiler.ir.types import ANY, NEVER, Array, Scalar, alternatives
from nbcompiler.library.declare import decomposition
from nbcompiler.library.tracing.apply import narrow
from nbcompiler.library.tracing.conversions import each_option
from nbcompiler.library.tracing.queries import is_array, machine_value
from nbcompiler.library.tracing.tracer import Number, Traced, Tracer
from nbcompiler.ops.python import OPERATORS
from nbcompiler.passes.calls.context import Call
from nbcompiler.passes.gradients.refusals import NotAScalar, no_gradient
from nbcompiler.passes.gradients.stand_ins import needs_stand_in
from nbcompiler.passes.regions.form_regions import Place, Placer, read_ahead, reason_of
from nbcompiler.passes.types.type_rules import GLUE, READ_AHEAD, predict, type_at_use, warm_nodes

MEASURES = ("shape", "size", "ndim", "dtype")
PURE_ROUTINES = ("np::", "scipy::", "numpy.polynomial.", "scipy.special.")


def form_one_region(graph: Graph, call: Call) -> None:
    arguments, placer = [graph.inputs[position] for position in call.differentiated], Placer()
    nodes = [node for node in graph.block if node.kind != "prim::Constant"]
    hosted = _preamble(nodes, arguments, placer)
    rest = [node for node in nodes if node not in hosted]
    is_deferred = any(value.type == ANY and value.uses for node in hosted for value in node.outputs)
    for node in rest:
        node.move_before(graph.block.end)
    if not is_deferred:
        _refuse_python(rest, placer)
    type_ = ANY if is_deferred else _result_type(graph.outputs[0])
    result = Cursor(graph.block.end).value("grad::as_scalar", graph.outputs, type_)
    result.node.source = rest[-1].source if rest else None
    graph.block.end.set_inputs([result])
    rest.append(result.node)

    for node in hosted:
        placer.host(node)
    if not is_deferred:
        rest = read_ahead(rest, [node for node in warm_nodes(rest) if node.kind in READ_AHEAD])
    region = outline(rest, "prim::Region", gradient=len(arguments), **({"deferred": True} if is_deferred else {}))
    _put_first(region, arguments)


def _is_python(node: Node, placer: Placer) -> bool:
    if (needs_stand_in(node) or node.kind == "prim::Try") and all(is_native(value.type) for value in node.outputs):
        return False
    if node.kind == "prim::Loop" and all(is_native(value.type) for value in (*node.inputs, *node.outputs)):
        return predict(node).refusal is not None
    return placer.own_place(node) is not Place.NATIVE


def _refuse_python(nodes: list[Node], placer: Placer) -> None:
    """A cause is named before whatever only stands around it or passes its result on."""
    found = [node for node in warm_nodes(nodes) if _is_python(node, placer)]
    for node in sorted(found, key=lambda node: bool(node.blocks) or node.kind in GLUE):
        place = placer.own_place(node)
        if place is Place.LIBRARY:
            raise no_gradient("it calls a routine that has no rule for its derivative", node.source)
        raise no_gradient(f"it runs as Python, since {reason_of(node, place)}", node.source)


def _preamble(nodes: list[Node], arguments: list[Value], placer: Placer) -> list[Node]:
    """The nodes that may go ahead of all that depends on the arguments, as far as the last that is Python's.

    At first that is any node which does not depend on them, for as long as those that do touch nothing else that can
    change. After that it is only a call of NumPy's on numbers, and the taking apart of what that gives.
    """
    ahead, needed, is_entwined = list[Node](), 0, False
    behind, untouched = set(arguments), set[Value]()
    numbers = set(filter(_is_number, arguments[0].node.outputs))
    for node in nodes:
        operands = {value for value in node.captures() if not value.is_constant}
        is_measure = node.kind == "builtins::len" or (node.kind == "py::getattr" and node.attrs["name"] in MEASURES)
        if is_measure and node.inputs[0] in arguments:
            goes_ahead = True
        elif is_entwined:
            goes_ahead = operands <= (numbers - behind) | untouched and _has_no_effects(node, placer)
        else:
            goes_ahead = operands.isdisjoint(behind)
        if goes_ahead:
            ahead.append(node)
            needed = len(ahead) if any(_is_python(inner, placer) for inner in warm_nodes([node])) else needed
            numbers.update(filter(_is_number, node.outputs))
            untouched.update(node.outputs if is_entwined else ())
        else:
            behind.update(node.outputs)
            is_entwined |= bool(node.blocks) or not operands <= behind | numbers
            untouched = untouched if operands.isdisjoint(untouched - numbers) else set()
    return ahead[:needed]


def _is_number(value: Value) -> bool:
    return isinstance(value.type, Scalar)


def _has_no_effects(node: Node, placer: Placer) -> bool:
    """As far as can be told from its kind, if nothing else holds its operands. Draws must keep their order."""
    callee = node.inputs[0].constant if node.kind == "py::call" else None
    name = node.kind if callee is None else f"{getattr(callee, '__module__', '')}.{getattr(callee, '__name__', '')}"
    is_routine = placer.own_place(node) is Place.LIBRARY and name.startswith(PURE_ROUTINES) and "random" not in name
    return is_routine or node.kind in ("py::getitem", "prim::TupleUnpack", "prim::TupleConstruct", *OPERATORS)


def _result_type(result: Value) -> Scalar:
    """A sum that starts from the int 0 may be either kind of number."""
    members = [widen(member) for member in alternatives(type_at_use(result))]
    numbers = [t for t in members if isinstance(t, Scalar) or (isinstance(t, Array) and not t.rank)]
    floats = [type_ for type_ in numbers if type_.dtype.kind == "f"]
    if result.type != NEVER and not floats:
        problem = f"a gradient needs a function that gives a real scalar, and this one gives {result.type}"
        raise NotAScalar(problem, result.node.source, "Reduce the result to one float, as `.sum()` does.")
    widest = max(floats, key=lambda type_: type_.dtype.itemsize, default=Scalar(float))
    return Scalar(widest.dtype.type if isinstance(widest, Array) else widest.cls)


@decomposition("grad::as_scalar", choices="keep")
def _as_scalar(b: Tracer, result: Traced) -> Traced:
    if not isinstance(type_ := b.expected, Scalar):
        return result

    def convert(option: Traced) -> Value:
        value = machine_value(b, option)
        return b.cast(b.load(value, []) if is_array(value) else value, type_.dtype)

    value = each_option(b, narrow(b, result, None), convert)
    return Number(value) if type_.is_python else value


def _put_first(region: Node, arguments: list[Value]) -> None:
    """Whether or not the region uses them."""
    head = region.subgraph.block.head
    params = dict(zip(region.inputs, head.outputs))
    first = {value: params.get(value) or head.add_output(value.type, value.hint) for value in arguments}
    region.set_inputs(first | params)
    head.outputs = list((first | params).values())
