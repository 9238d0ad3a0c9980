"""Diffs by identity, of snapshots and of graphs that were given as text."""

import pytest

from nbcompiler.explore import explore_graphs
from nbcompiler.explore.document import document
from nbcompiler.explore.session import read_graph
from nbcompiler.ir import Cursor, ParseError, parse
from nbcompiler.ir.diff import diff, parts_of
from nbcompiler.ir.rewrite import outline
from nbcompiler.ir.types import F64

TEXT = """graph(%x, %y):
  %two = prim::Constant[value=2]()
  %a = py::mul(%x, %two)
  %b = py::neg(%y)
  %c = py::pos(%y)
  %d = py::add(%a, %b)
  return (%d)
"""

TORCHSCRIPT = """graph(%self : __torch__.Net,
      %x.1 : Float(4, 3, strides=[3, 1], requires_grad=0, device=cpu),
      %table : Dict(str, Tensor),
      %sizes : int[]?):
  %3 : NoneType = prim::Constant()
  %4 : bool = prim::Constant[value=1]() # <ipython-input-1-a>:3:4
  %5 : int[] = prim::Constant[value=[1, 2]]()
  %6 : Float(2, strides=[1], device=cpu) = prim::Constant[value= 1  2 [ CPUFloatType{2} ]]()
  %7 : str = prim::Constant[value="a, ] # b"]()
  %self.fc.weight : Tensor = prim::GetAttr[name="weight"](%self), scope: __module.fc # model.py:8:0
  %y : Float(*, 3, device=cuda:0), %z : (int, Tensor) = mine::opaque(%x.1, %self.fc.weight)
   = prim::Print(%7)
  %r : Tensor = prim::If(%4)
    block0():
      %t : Tensor = prim::TensorExprGroup_0(%y)
      -> (%t)
    block1():
      %u : Tensor = ^Square(2)(%y)
      -> (%u)
  return (%r)
with prim::TensorExprGroup_0 = graph(%y : Tensor):
  %1 : Tensor = aten::relu(%y)
  return (%1)
"""


def marks_after(edit):
    """The marks that an edit earns, by the name of each node's output."""
    graph = parse(TEXT)
    before = parts_of(graph.copy())
    edit({node.output.name: node for node in graph.walk()})
    after = parts_of(graph)
    return {"".join(v.name for v in (before | after)[key].outputs): mark for key, mark in diff(before, after).items()}


@pytest.mark.parametrize(
    ("edit", "marks"),
    [
        (lambda nodes: setattr(nodes["a"].output, "name", "renamed"), {}),
        (lambda nodes: nodes["c"].destroy(), {"c": "removed"}),
        (lambda nodes: Cursor(nodes["d"]).value("py::neg", nodes["a"].outputs).suggest_name("e"), {"e": "added"}),
        (lambda nodes: nodes["d"].set_input(1, nodes["c"].output), {"d": "changed"}),
        (lambda nodes: nodes["a"].set_input(1, nodes["a"].graph.constant(2.0)), {"a": "changed"}),
        (lambda nodes: nodes["c"].move_before(nodes["a"]), {"c": "moved"}),
        (lambda nodes: setattr(nodes["b"].output, "type", F64), {"b": "retyped"}),
        (lambda nodes: outline([nodes["c"]], "prim::Region"), {"c": "moved", "": "added", "y": "added"}),
    ],
)
def test_each_edit_gets_its_mark(edit, marks):
    assert marks_after(edit) == marks


def counts_between(*texts):
    return document(explore_graphs(*texts).compilation)["stages"][-1]["counts"]


def test_text_is_compared_by_structure_and_not_by_names():
    assert counts_between(TEXT, TEXT.replace("%a", "%7").replace("%b", "%a")) == {}
    assert counts_between(TEXT, TEXT.replace("  %c = py::pos(%y)\n", "")) == {"removed": 1}
    assert counts_between(TEXT, TEXT.replace("py::neg", "py::invert")) == {"changed": 1}
    assert counts_between(TORCHSCRIPT, TORCHSCRIPT.replace("aten::relu", "aten::tanh")) == {
        "added": 1,
        "removed": 1,
        "changed": 1,
    }


def test_torchscript_text_is_read_for_viewing():
    graph = read_graph(TORCHSCRIPT)
    assert [str(value.type) for value in graph.inputs[2:]] == ["Dict(str, Tensor)", "int[]?"]
    assert [node.output.constant for node in graph.find("prim::Constant")][1::3] == [True, "a, ] # b"]
    assert [len(graph.find(kind)) for kind in ("mine::opaque", "prim::Print", "aten::relu", "^Square")] == [1] * 4
    types = {type_["text"]: type_["facts"] for type_ in document(explore_graphs(TORCHSCRIPT).compilation)["types"]}
    assert types["f32[4, 3]"] == {"dtype": "float32", "strides": "(3, 1) elements", "device": "cpu", "bytes": "48"}
    assert types["f32[?, 3] on cuda:0"]["device"] == "cuda:0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TORCHSCRIPT.replace("prim::Print(%7)", "prim::Print(%8)"), "line 12, column 18: %8 is not defined"),
        (TORCHSCRIPT.replace("int[]?", "int[)?"), "line 4, column 20: this ')' closes nothing"),
        (TORCHSCRIPT.replace("  return (%r)\n", ""), "line 20, column 1: expected an op"),
        (TEXT.replace("py::neg(%y)", "py::neg(%y"), "line 5, column 3: expected ','"),
        ("", "line 1, column 1: expected 'graph'"),
    ],
)
def test_malformed_text_gets_its_line_and_column(text, message):
    with pytest.raises(ParseError) as raised:
        explore_graphs(text)
    assert str(raised.value).startswith(message)


def test_text_cut_off_anywhere_is_read_or_refused():
    refused = 0
    for stop in range(len(TORCHSCRIPT)):
        try:
            read_graph(TORCHSCRIPT[:stop])
        except ParseError:
            refused += 1
    assert refused > len(TORCHSCRIPT) - 10
