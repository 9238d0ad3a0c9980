"""Text to graphs and back."""

import contextlib
import math
import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nbcompiler
from nbcompiler.ir import Graph, LintError, ParseError, parse
from nbcompiler.ir.literals import identity
from tests.graphs import assert_sound
from tests.kernels import KERNELS

CONSTANTS = [
    *(0, -1, 2**63, -(2**4000), 0.1, -0.0, 1e300, 5e-324, math.inf, -math.inf, math.nan, True, None, ...),
    *("", 'a "quote"\n\\', "größe # %x:1:2", "\U0001f600", (), (1,), (1, (2.0, "x"), None)),
    *(np.float32(0.1), np.float64(-0.0), np.uint64(2**64 - 1), np.int8(-128), np.True_, np.float32("inf")),
    *(np.sin, math, len, np.float32),
]
TYPES = ["Any", "int", "int(n)", "float", "f32", "f64[]", "u8[n, 3]", "f64[?]", "b8[n]{readonly}", 'Literal["a"]']


@pytest.mark.parametrize("value", CONSTANTS, ids=range(len(CONSTANTS)))
def test_a_constant_survives_text(value):
    graph = Graph()
    graph.block.end.add_input(graph.constant(value))
    assert_sound(graph)
    assert identity(parse(str(graph)).outputs[0].constant) == identity(value)


@pytest.mark.parametrize("type_", TYPES)
def test_a_type_survives_text(type_):
    assert str(parse(f"graph(%x : {type_}): return ()").inputs[0].type) == type_


def test_an_object_that_text_cannot_rebuild_is_not_imported():
    text = 'graph():\n  %x : Object["module"] = prim::Constant[value=<this>]()\n  return (%x)\n'
    assert type(parse(text).outputs[0].constant).__name__ == "Opaque"
    assert str(parse(text)) == text


def test_comments_layout_and_line_ends_do_not_matter():
    tidy = "graph(%x : Any):\n  %y : Any = py::neg(%x)  # f:2:4\n  return (%y)\n"
    assert str(parse("\ufeff# a note\r\ngraph(%x):\t%y=py::neg( %x ) # f:2:4\r\nreturn(%y) # the end")) == tidy


@pytest.mark.parametrize(
    ("text", "line", "column", "problem"),
    [
        ("", 1, 1, "expected 'graph', found the end"),
        ("graph(%x):\n  return (%y)", 2, 11, "%y is not defined"),
        ("graph(%x, %x):\n  return ()", 1, 11, "%x is defined twice"),
        ("graph(%x : f65):\n  return ()", 1, 12, "f65 is not a type"),
        ("graph(%x):\n  %y = neg(%x)\n  return ()", 2, 8, "expected an op"),
        ("graph(%x):\n  %y = py::neg(%x\n  return ()", 3, 3, "expected ','"),
        ("graph(%x):\n  %y = py::neg(%y)\n  return ()", 2, 16, "%y is not defined"),
        ("graph():\n  return ()\n$", 3, 1, "expected the end"),
        ("graph():\n  prim::Region[subgraph=@g]()\n  return ()", 2, 25, "@g is never defined"),
        ("graph():\n  return ()\nwith @g = graph(): return ()", 3, 6, "a subgraph that a node refers to"),
        ("graph():\n  %x = prim::Constant[value=u8(256)]()\n  return ()", 2, 35, "bad constant"),
        ("graph(%x : f64[n, m]{order=(0, 0)}): return ()", 1, 33, "each axis once"),
    ],
)
def test_an_error_says_where_and_what(text, line, column, problem):
    with pytest.raises(ParseError, match=problem) as caught:
        parse(text)
    assert (caught.value.line, caught.value.column) == (line, column)


def test_absurd_nesting_is_a_parse_error():
    with pytest.raises(ParseError, match="too deeply"):
        parse("graph(): %x = prim::Constant[value=" + "(" * 100_000)


@cache
def real_tokens():
    kernel = KERNELS["softmax"]
    stages = nbcompiler.define(kernel.source).softmax.stages(*kernel.arguments())
    return [re.findall(r'\s+|"[^"]*"|[%@]?[\w:.]+|.', str(stage.graph)) for stage in (stages[0], stages[-1])]


@st.composite
def damaged_text(draw):
    tokens = list(real_tokens()[draw(st.integers(0, 1))])
    rng = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 3))):
        at, other = rng.randrange(len(tokens)), rng.choice(tokens)
        tokens[at : at + rng.choice([0, 1, 1, 2, 9])] = rng.choice([[], [other], [draw(st.text(max_size=3))]])
    return "".join(tokens)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(damaged_text())
def test_damaged_text_is_refused_or_round_trips(text):
    try:
        graph = parse(text)
    except ParseError as error:
        assert 1 <= error.line <= text.count("\n") + 1
    else:
        assert str(parse(str(graph))) == str(graph)
        with contextlib.suppress(LintError):
            graph.lint()


def test_a_constant_may_be_written_in_its_place():
    graph = parse("graph(%x): %0 = py::mul(%x, -0.5) return (%0, -0.5, i64(2), None)")
    graph.lint()
    assert [value.constant for value in graph.outputs[1:]] == [-0.5, 2, None]
    assert graph.outputs[1] is graph.outputs[0].node.inputs[1]
