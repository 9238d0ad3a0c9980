"""What is compiled is the code that Python has loaded, as this Python reads it."""

import ast
import runpy
import sys

import pytest

import nbcompiler
from nbcompiler.frontend.unit import Uncompilable, check_compilable
from nbcompiler.ops.values.classes import INSTALLED
from tests.oracle import check, crossings

SOURCE = """\
import math
A, B = 2, 5
def step(x):
    if x:
        x = math.floor(x * A - B) + 3
        x += 1000 * A + 2000
    return (lambda: x + 7)() + 1000
"""


@pytest.mark.parametrize(
    "edit",
    [("+ 3", "+ 40"), ("if x", "if not x"), ("0 * A", "0 * B"), ("() + 1000", "() + 2000"), ("x + 7", "x + 8")],
    ids=str,
)
def test_a_file_that_was_edited_and_not_reloaded_is_not_compiled(edit, tmp_path):
    (path := tmp_path / "steps.py").write_text(SOURCE)
    step = runpy.run_path(str(path))["step"]
    path.write_text(SOURCE.replace(*edit))
    with crossings() as counts:
        assert nbcompiler.script(step)(1) == step(1)
    assert not counts.entries


def test_a_function_is_found_under_the_names_that_marimo_gives_its_private_variables(tmp_path):
    (path := tmp_path / "cell.py").write_text(source := "_gain = 3\ndef _f(x):\n    return x * _gain\n")
    exec(compile(source.replace(" _", " _cell_Hbol_").replace("_gain =", "_cell_Hbol_gain ="), path, "exec"), own := {})
    with crossings() as counts:
        assert nbcompiler.script(own["_cell_Hbol_f"])(2) == 6
    assert counts.entries


class Novelty(ast.expr):
    pass


class Import(ast.stmt):
    _fields = ("names", "is_eager")


@pytest.mark.parametrize(
    "syntax",
    [
        Novelty(),
        Import([], True),
        ast.ListComp(ast.Starred(ast.Name("x", ast.Load()), ast.Load()), []),
        ast.DictComp(ast.Name("x", ast.Load()), None, []),
    ],
    ids=["a kind", "a field", "a star", "no value"],
)
def test_the_syntax_of_a_later_python_is_left_to_it(syntax):
    with pytest.raises(Uncompilable, match="newer than the compiler"):
        check_compilable([ast.Expr(syntax)])


@pytest.mark.skipif(sys.version_info < (3, 15), reason="this is new in 3.15")
def test_unpacking_in_comprehensions():
    source = "def f(n): return sum([*(i, i + 1) for i in range(n)]), {**{i: n} for i in range(n)}"
    check(source, (3,), placement=None)


def test_a_file_beside_the_libraries_is_the_users():
    assert pytest.__file__.startswith(INSTALLED) and ast.__file__.startswith(INSTALLED)
    assert not any(f"{folder[:-1]}_tools.py".startswith(folder) for folder in INSTALLED)
