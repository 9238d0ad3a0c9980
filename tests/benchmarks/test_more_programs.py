"""The further benchmarks, at their full size, where threads, tiles and chunks all come into play."""

import pytest

import nbcompiler
from tests.graphs import worst_placement
from tests.oracle import ROUNDING_OF_A_WHOLE_PROGRAM, difference, observe, plain
from tests.program_files import BENCHMARKS, find
from tests.sampling import sampled

GROUPS = ("more", "nests", "science")
PROGRAMS = {program.path.stem: program for program in find(*(BENCHMARKS / group for group in GROUPS))}


@pytest.mark.parametrize("name", sampled(PROGRAMS, 8))
def test_gives_numpys_answer_where_it_should(name):
    program = PROGRAMS[name]
    want = observe(*next(program.calls(plain(program.cell))))
    function, arguments = next(program.calls(vars(nbcompiler.define(program.cell))))
    assert not want.raised
    assert difference(want, observe(function, arguments), ROUNDING_OF_A_WHOLE_PROGRAM) is None
    assert worst_placement(function, *arguments) == "native", function.explain(*arguments)
