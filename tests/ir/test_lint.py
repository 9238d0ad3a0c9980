"""`lint` on broken graphs."""

import pytest

from nbcompiler.ir import LintError, parse
from nbcompiler.ir.graph import Use
from nbcompiler.ir.schema import Level

GOOD = """
graph(%c : b8, %x : f64, %n : i64):
  %a : f64 = scalar::neg(%x)
  %y : f64 = prim::If(%c)
    block0():
      %b : f64 = scalar::add(%a, %a)
      -> (%b)
    block1():
      -> (%a)
  %z : f64 = scalar::mul(%y, %a)
  return (%z)
"""

KERNEL = """
graph(%n : i64, %x : f64[n]{{device={}}}, %y : f64[n]{{device={}}}):
  prim::FusionGroup[subgraph=@kernel, device="{}"](%n, %n, %n, %x, %y)
  return ()
with @kernel = graph(%start : i64, %stop : i64, %work : i64, %x : f64[n], %y : f64[n]):
  return ()
"""


def with_body(body):
    return f"graph(%c : b8, %x : f64, %n : i64, %v : f64[n]):\n{body}\n return ()"


BROKEN_TEXT = {
    "not in scope": GOOD.replace("mul(%y", "mul(%b"),
    "no such op": with_body("scalar::frobnicate(%x)"),
    "inputs do not match": with_body("%y : f64 = scalar::add(%x)"),
    "differ in type": with_body("%y : f64 = scalar::add(%x, %n)"),
    "gives b8": with_body("%y : f64 = scalar::lt(%x, %x)"),
    "not defined on i64": with_body("%y : i64 = scalar::sqrt(%n)"),
    "no attribute colour": with_body("%y : f64 = scalar::neg[colour=1](%x)"),
    "axis must be of type int": with_body('%y : i64 = array::size[axis="0"](%v)'),
    "must have 2 blocks": with_body("prim::If(%c) block0(): -> ()"),
    "its condition is f64": with_body("prim::If(%x) block0(): -> () block1(): -> ()"),
    "0 values for 1 slots": with_body("%y = prim::If(%c) block0(): -> (%x) block1(): -> ()"),
    "an item and a condition": with_body("prim::Loop(%n, %c) block0(): -> ()"),
    "the entry has 1 values": with_body("prim::Loop(%n, %c, %x) block0(%i): -> (%c)"),
    "an i64 for each axis": with_body("%y : f64 = array::load(%v, %n, %n)"),
    "does not hold i64": with_body("array::store(%v, %n, %n)"),
    "a b8 and a checkpoint": with_body("prim::Guard(%c, %n)"),
    "it holds int": with_body("%y : float = prim::Constant[value=1]()"),
    "one device": KERNEL.format("cpu", "cuda", "cpu"),
    "runs on one device": KERNEL.format("cpu", "cpu", "cuda"),
    "frobnicate": KERNEL.format("cpu", "cpu", "cpu").removesuffix("  return ()\n") + "py::frobnicate() return ()",
}

MISSHAPEN_TEXT = {
    "an op with no output": with_body("scalar::neg(%x)"),
    "an op with two outputs": with_body("%y : f64, %z : f64 = scalar::neg(%x)"),
    "a constant with no value": with_body("%y = prim::Constant()"),
    "a region with no subgraph": with_body("prim::Region()"),
    "a kernel with no subgraph": with_body("prim::FusionGroup(%n, %n, %n)"),
}


def first(graph):
    return graph.block.head.next


def last(graph):
    return graph.block.end.previous


def narrow_an_arm(graph):
    graph.level = Level.LOOPS
    graph.find("prim::If")[0].blocks[1].end.set_inputs(graph.inputs[2:])


BROKEN_BY_EDITS = {
    "%a is not in scope": lambda graph: first(graph).move_before(graph.block.end),
    "stale entry": lambda graph: graph.inputs[0].uses.update({Use(last(graph), 0): None}),
    "lacks this node": lambda graph: graph.inputs[1].uses.clear(),
    "out of order": lambda graph: setattr(last(graph), "position", 1),
    "links disagree": lambda graph: setattr(last(graph), "previous", first(graph)),
    "name %a is taken": lambda graph: setattr(last(graph).output, "name", "a"),
    "id is taken": lambda graph: setattr(last(graph), "id", first(graph).id),
    "belongs to another node": lambda graph: setattr(last(graph).output, "node", first(graph)),
    "another owner": lambda graph: setattr(graph.find("prim::If")[0].blocks[0], "owner", first(graph)),
    "not legal at level PYTHON": lambda graph: setattr(graph, "level", Level.PYTHON),
    "puts i64 where f64 belongs": narrow_an_arm,
}


@pytest.mark.parametrize("problem", BROKEN_TEXT)
def test_broken_text(problem):
    with pytest.raises(LintError, match=problem):
        parse(BROKEN_TEXT[problem]).lint()


@pytest.mark.parametrize("text", MISSHAPEN_TEXT.values(), ids=MISSHAPEN_TEXT)
def test_a_misshapen_node_is_reported_and_does_not_crash_lint(text):
    with pytest.raises(LintError):
        parse(text).lint()


@pytest.mark.parametrize("problem", BROKEN_BY_EDITS)
def test_broken_by_an_edit(problem):
    graph = parse(GOOD)
    graph.lint()
    BROKEN_BY_EDITS[problem](graph)
    with pytest.raises(LintError, match=problem):
        graph.lint()


def test_a_destroyed_node_may_not_be_used():
    graph = parse(GOOD)
    first(graph).destroy()
    with pytest.raises(LintError, match="not in scope"):
        graph.lint()
