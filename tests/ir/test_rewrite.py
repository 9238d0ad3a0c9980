"""Cloning, copying, inlining and outlining."""

from nbcompiler.interpreter import interpret
from nbcompiler.ir import Cursor, parse
from nbcompiler.ir.rewrite import inline_call, outline, splice
from tests.graphs import assert_sound, kinds

DOUBLE_OR_NEGATE = """
graph(%c, %x):
  %two : int = prim::Constant[value=2]()
  %y = prim::If(%c)  # helper:2:4
    block0():
      %a = py::mul(%x, %two)  # helper:3:8
      -> (%a)
    block1():
      %b = py::neg(%x)  # helper:5:8
      -> (%b)
  %z = py::add(%y, %x)  # helper:6:4
  return (%z)
"""


def answers(graph):
    return [interpret(graph, (c, 5))[0] for c in (True, False)]


def ids(graph):
    return [node.id for node in graph.walk()]


def test_a_cursor_inserts_before_its_anchor_and_credits_it():
    graph = parse(DOUBLE_OR_NEGATE)
    (anchor,) = graph.find("py::add")
    cursor = Cursor(anchor)
    with cursor.before(graph.block.end):
        last = cursor.insert("py::neg", graph.inputs[1:])
    first = cursor.insert("py::pos", graph.inputs[1:])
    assert (first.next, last.previous) == (anchor, anchor)
    assert (first.source, first.origins) == (anchor.source, (anchor.id,))


def test_a_clone_has_new_ids_and_remembers_its_origin():
    graph = parse(DOUBLE_OR_NEGATE)
    (branch,), renaming = graph.find("prim::If"), {}
    twin = Cursor(graph.block.end).clone(branch, renaming)
    assert [node.origins for node in twin.walk()] == [(node.id,) for node in branch.walk()]
    assert renaming[branch.output] is twin.output
    graph.block.end.set_inputs(twin.outputs)
    assert_sound(graph)
    assert answers(graph) == [10, -5]


def test_a_copy_keeps_ids_and_names_and_is_independent():
    graph = parse(DOUBLE_OR_NEGATE)
    graph.pool(graph.find("prim::Constant")[0])
    copy, text = graph.copy(), str(graph)
    assert (str(copy), ids(copy)) == (text, ids(graph))
    assert copy.constant(2) is copy.find("py::mul")[0].inputs[1]
    copy.find("prim::If")[0].replace_with([copy.constant(1)])
    assert_sound(copy)
    assert (answers(copy), str(graph)) == ([6, 6], text)


def test_ids_are_never_reused():
    graph = parse(DOUBLE_OR_NEGATE)
    taken = ids(graph)
    graph.find("prim::If")[0].replace_with(graph.inputs[1:])
    assert Cursor(graph.copy().block.end).uninitialized().node.id not in taken


def test_splicing_an_arm_replaces_a_branch():
    graph = parse(DOUBLE_OR_NEGATE)
    (branch,) = graph.find("prim::If")
    branch.replace_with(splice(branch.blocks[0], branch))
    assert_sound(graph)
    assert answers(graph) == [15, 15]


def test_inlining_puts_the_callee_in_the_scope_of_each_call():
    callee = parse(DOUBLE_OR_NEGATE)
    graph = parse("""
        graph(%c, %x):
          %y = py::call(%c, %x)  # main:8:4
          %z = py::call(%c, %y)  # main:9:4
          return (%z)
    """)
    for call in graph.find("py::call"):
        assert kinds(inline_call(call, callee, list(call.inputs))) == ["prim::If", "py::add"]
    assert_sound(graph)
    assert answers(graph) == [45, 0]
    assert [[frame.line for frame in node.source.stack()] for node in graph.find("py::mul")] == [[8, 3], [9, 3]]
    assert str(callee) == str(parse(DOUBLE_OR_NEGATE))


def test_outlining_moves_nodes_into_a_subgraph_with_their_ids():
    graph = parse(DOUBLE_OR_NEGATE)
    (branch,) = graph.find("prim::If")
    moved = [node.id for node in branch.walk()]
    region = outline([branch], "prim::Region")
    assert kinds(graph.block) == ["prim::Region", "py::add"]
    assert region.inputs == graph.inputs, "a constant is not an input"
    assert [node.id for node in region.subgraph.walk() if node.kind != "prim::Constant"] == moved
    assert_sound(graph)
    assert answers(graph) == [15, 0]
    assert graph.copy().find("prim::Region")[0].subgraph is not region.subgraph
