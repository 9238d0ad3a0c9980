"""Highlighting of IR text."""

import pytest
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Comment, Error, Keyword, Name, Number, String

import nbcompiler
from nbcompiler.ir.lexer import GraphLexer
from tests.kernels import KERNELS
from tests.oracle import compiled


def test_pygments_finds_the_plug_in():
    assert isinstance(get_lexer_by_name("nbir"), GraphLexer)
    assert isinstance(get_lexer_for_filename("stage.nbir"), GraphLexer)


@pytest.mark.parametrize(
    ("token", "text"),
    [
        *[(Name.Variable, "%x.1"), (Keyword.Type, "f64"), (Name.Function, "Constant"), (Name.Attribute, "value")],
        *[(Number, "1e-05"), (String, '"a # b"'), (Comment.Single, "# f:1:2"), (Keyword, "return")],
    ],
)
def test_tokens(token, text):
    line = '%x.1 : f64 = prim::Constant[value=(1e-05, "a # b")]()  # f:1:2\nreturn ()'
    assert (token, text) in GraphLexer().get_tokens(line)


def test_no_stage_has_text_that_the_lexer_does_not_know():
    kernel = KERNELS["heat_plate"]
    for stage in nbcompiler.define(kernel.source).heat_plate.stages(*kernel.arguments()):
        assert not [text for token, text in GraphLexer().get_tokens(str(stage.graph)) if token is Error], stage.name


def test_a_function_displays_its_signature_and_escaped_ir():
    html = compiled("def f(x, tag='<b>'):\n    return x, '<script>'")._repr_html_()
    assert "f(x, tag=" in html
    assert '<span class="nv">%x</span>' in html
    assert "<script>" not in html
