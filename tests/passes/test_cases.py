"""Each pass makes the text that its cases show, and the graph still means what it did."""

import numpy as np
import pytest

from nbcompiler.interpreter import interpret
from nbcompiler.ir.types import Array, Scalar
from tests.oracle import difference, observe
from tests.pass_cases import PASSES, TESTS, read, shown

CASES = [case for path in sorted(TESTS.rglob("*.nbir")) for case in read(path)]
WITHOUT_CASES = {"split_reductions", "prefer_plain_forms"}
"""Their outputs are too long to read. `arrays/test_reductions.py` and `gradients/` check them on programs."""


def example(type_, size):
    """A value of a type. Sizes and counts are all alike, so that guards hold."""
    if isinstance(type_, Array):
        shape = [extent if isinstance(extent, int) else size for extent in type_.shape]
        return np.sort(np.random.default_rng(0).uniform(0, size, shape)).astype(type_.dtype)
    return type_.cls(size) if isinstance(type_, Scalar) else size


def outcome(graph, size):
    arguments = tuple(example(value.type, size) for value in graph.inputs)
    return observe(lambda *values: interpret(graph, values), arguments)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.path.stem}: {case.title}")
def test_case(case):
    before, after = case.graphs()
    before.lint()
    after.lint()
    assert (shown(before), shown(after)) == (case.before, case.after)
    for size in () if case.python else (3, 5, 41):
        want = outcome(before, size)
        assert not want.raised, want.message
        assert difference(want, outcome(after, size), slack=1, warns=False) is None


def test_every_pass_has_a_case_that_changes_something():
    assert {case.path.stem for case in CASES if case.before != case.after} == PASSES.keys() - WITHOUT_CASES
