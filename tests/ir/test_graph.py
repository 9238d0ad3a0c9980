"""Nodes, values and their order."""

import itertools
import random

import numpy as np
import pytest

from nbcompiler.ir import Cursor, Graph, parse
from nbcompiler.ir.schema import Effect
from tests.graphs import assert_sound, kinds

NESTED = """
graph(%c, %x):
  %a = py::neg(%x)
  %y = prim::If(%c)
    block0():
      %b = py::add(%a, %a)
      -> (%b)
    block1():
      %d = py::sub(%a, %x)
      -> (%d)
  %e = py::mul(%y, %a)
  return (%e)
"""


@pytest.fixture
def graph():
    return parse(NESTED)


def defining(graph, name):
    return next(node for node in graph.walk() if name in [value.name for value in node.outputs])


def test_is_before_follows_the_text_across_blocks(graph):
    for (i, first), (j, second) in itertools.product(enumerate(graph.walk()), repeat=2):
        assert first.is_before(second) == (i < j)


ANCHORS = {
    "at the front": lambda nodes, rng: 0,
    "at the back": lambda nodes, rng: len(nodes),
    "after the first": lambda nodes, rng: min(1, len(nodes)),
    "before the last": lambda nodes, rng: max(len(nodes) - 1, 0),
    "in the middle": lambda nodes, rng: len(nodes) // 2,
    "anywhere": lambda nodes, rng: rng.randint(0, len(nodes)),
}


@pytest.mark.parametrize("choose", ANCHORS.values(), ids=ANCHORS)
def test_positions_are_spread_again_when_they_run_out(choose):
    graph, nodes, rng = Graph(), [], random.Random(0)
    for _ in range(2000):
        at = choose(nodes, rng)
        nodes.insert(at, Cursor([*nodes, graph.block.end][at]).uninitialized().node)
    graph.lint()
    assert list(graph.block) == nodes
    assert all(first.is_before(second) for first, second in itertools.pairwise(nodes))


def test_insertions_at_one_point_renumber_few_neighbours():
    graph, renumbered = Graph(), 0
    nodes = [Cursor(graph.block.end).uninitialized().node for _ in range(300)]
    for _ in range(1000):
        before = [node.position for node in nodes]
        added = Cursor(nodes[150]).uninitialized().node
        renumbered += sum(node.position != position for node, position in zip(nodes, before))
        nodes.append(added)
    assert renumbered < 40 * 1000


def test_random_moves_keep_order_and_ids():
    graph, rng = Graph(), random.Random(1)
    nodes = [Cursor(graph.block.end).uninitialized().node for _ in range(12)]
    ids = {node: node.id for node in nodes}
    for _ in range(3000):
        node, anchor = rng.sample(nodes, 2)
        nodes.remove(node)
        is_after = rng.random() < 0.5
        nodes.insert(nodes.index(anchor) + is_after, node)
        node.move_after(anchor) if is_after else node.move_before(anchor)
    graph.lint()
    assert list(graph.block) == nodes
    assert {node: node.id for node in nodes} == ids


def test_a_node_moves_out_of_a_block(graph):
    inner, branch = defining(graph, "b"), defining(graph, "y")
    assert inner.is_inside(branch)
    inner.move_before(branch)
    assert not inner.is_inside(branch)
    assert kinds(graph.block) == ["py::neg", "py::add", "prim::If", "py::mul"]
    assert_sound(graph)


def test_moving_a_node_beside_itself_changes_nothing(graph):
    node, text = defining(graph, "y"), str(graph)
    node.move_before(node).move_after(node).move_after(node.previous)
    assert str(graph) == text


def test_use_lists_have_an_entry_for_each_slot(graph):
    a = defining(graph, "a").output
    assert sorted((user.kind, slot) for user, slot in a.uses) == [
        *[("py::add", 0), ("py::add", 1), ("py::mul", 1), ("py::sub", 0)]
    ]


def test_replacing_a_node_hands_over_its_uses(graph):
    node, x = defining(graph, "a"), graph.inputs[1]
    node.replace_with([x])
    assert not node.is_placed
    assert len(x.uses) == 5
    assert_sound(graph)


def test_destroying_a_node_frees_what_its_blocks_used(graph):
    a = defining(graph, "a").output
    defining(graph, "y").replace_with([a])
    assert [user.kind for user in a.users] == ["py::mul"]
    assert not graph.inputs[0].uses
    assert_sound(graph)


@pytest.mark.parametrize(
    ("value", "user", "is_visible"),
    [("a", "b", True), ("y", "e", True), ("b", "d", False), ("b", "e", False), ("y", "b", False), ("e", "a", False)],
)
def test_scope(graph, value, user, is_visible):
    assert defining(graph, value).output.is_visible_at(defining(graph, user)) == is_visible


def test_captures_are_the_values_from_outside(graph):
    assert [value.name for value in defining(graph, "y").captures()] == ["c", "a", "x"]


def test_effects_include_those_of_inner_blocks(graph):
    branch = defining(graph, "y")
    assert Effect.RAISES not in branch.schema.effects
    assert Effect.RAISES in branch.effects()


def test_iteration_skips_a_node_that_is_destroyed_before_its_turn():
    graph = Graph()
    first, second, third = (Cursor(graph.block.end).uninitialized().node for _ in range(3))
    seen = []
    for node in graph.block:
        seen.append(node)
        second.destroy()
    assert seen == [first, third]


def test_names_are_readable_and_unique():
    graph = Graph()
    assert [graph.unique_name(hint) for hint in ("x", "x", "", "", "x", "größe")] == [
        *("x", "x.1", "0", "1", "x.2", "größe")
    ]


def test_new_names_keep_clear_of_parsed_ones():
    graph = parse("graph(%x.4, %7):\n return ()")
    assert (graph.unique_name("x"), graph.unique_name("")) == ("x.5", "8")


def test_constants_are_shared_only_if_no_program_can_tell_them_apart():
    graph = Graph()
    values = [0, 0.0, -0.0, False, np.float32(0), np.float64(0), np.int64(0), (0,), (0.0,), "0", None, float("nan")]
    constants = [graph.constant(value) for value in values]
    assert len(set(constants)) == len(values)
    assert [graph.constant(value) for value in values] == constants
