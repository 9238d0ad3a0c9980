"""Ways to get at the graphs of a program, for tests of structure."""

import nbcompiler
from nbcompiler.ops.values.scripted import script_of
from tests.oracle import compiled, worst_of


def kinds(nodes):
    """The kind of each node that is not a constant, in the order of the text."""
    return [node.kind for node in nodes if node.kind != "prim::Constant"]


def depth(graph, kind):
    """How deeply the nodes of one kind nest."""
    return max((1 + sum(outer.kind == kind for outer in node.ancestors()) for node in graph.find(kind)), default=0)


def after(run_pass, text):
    """The graph that a pass makes of some IR text. It must lint both before and after."""
    graph = nbcompiler.ir.parse(text)
    graph.lint()
    run_pass(graph)
    graph.lint()
    return graph


def at_end_of(phase, source, *arguments):
    """The graph of `f` in `source` as the last pass of one phase leaves it."""
    return [stage for stage in compiled(source).stages(*arguments) if stage.phase == phase][-1].graph


def worst_placement(function, *arguments):
    return worst_of(function.explain(*arguments))


def assert_sound(graph):
    """The graph lints, and its text parses to a graph that lints and has the same text."""
    graph.lint()
    parsed = nbcompiler.ir.parse(text := str(graph))
    parsed.lint()
    assert str(parsed) == text


def dispatcher_of(function):
    return script_of(function).dispatcher


def machine_code(function):
    """The assembly of all that the latest variant of a function has run natively."""
    natives = [runner.native for runner in dispatcher_of(function).variants[0].regions.values()]
    return "\n".join(code.assembly for native in natives for code in (native.code, *native.kernels.values()))
