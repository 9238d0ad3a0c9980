"""The programs in `programs/` do what Python does, and those that are meant to be compiled are."""

import pytest

import nbcompiler
from tests.graphs import PLACEMENTS, worst_placement
from tests.oracle import difference, observe, plain
from tests.program_files import CASES, find

PROGRAMS = {program.name: program for program in find(*sorted(path for path in CASES.iterdir() if path.is_dir()))}

NOT_ALL_NATIVE = {
    "arrays/masked_and_subclass_input": {"average": "python", "squared": "python"},
    "arrays/nan_in_extremes": {"middle": "library"},
    "arrays/random_streams": {"jitter": "library", "seeded_pick": "library", "skip_then_draw": "library"},
    "containers/list_aliases": {"grow_and_measure": "python"},
    "containers/mixed_number_elements": {"head": "python"},
    "containers/set_order_and_list_bounds": {"distinct_in_set_order": "python"},
    "control/jumps_out_of_with_blocks": {"log_score": "library", "strict_reciprocal": "library"},
    "errors/division_by_zero": {"slope": "library"},
    "errors/raise_keeps_type_message_and_writes": {"log_then_check": "python"},
    "language/builtins": {"show": "python"},
    "language/changing_types": {"reuse": "library"},
    "language/iterables": {"walk": "python"},
    "language/list_and_dict_edits": {"edit": "python"},
    "language/mixed_tuple_loop": {"total": "library"},
    "language/static_branches": {"size_of": "python"},
    "language/unknown_functions": {"summarise": "python"},
    "language/with_exits": {"leave": "python"},
    "scalars/rounding_rules": {"to_digits": "python"},
    "scalars/two_kinds_of_bool": {"sign_of": "python"},
}
"""The worst placement that a line of each function may have. Every line of every other function must be native."""


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_does_what_python_does_where_it_should(program):
    wanted = [observe(function, arguments) for function, arguments in program.calls(plain(program.cell))]
    calls = program.calls(vars(nbcompiler.define(program.cell)))
    assert wanted
    for number, (want, (function, arguments)) in enumerate(zip(wanted, calls, strict=True), 1):
        assert difference(want, observe(function, arguments)) is None, f"call {number}"
        allowed = NOT_ALL_NATIVE.get(program.name, {}).get(function.__name__, "native")
        placement = worst_placement(function, *arguments)
        assert PLACEMENTS.index(placement) <= PLACEMENTS.index(allowed), function.explain(*arguments)


def test_the_table_names_only_functions_that_exist():
    for name, functions in NOT_ALL_NATIVE.items():
        assert set(functions) <= set(plain(PROGRAMS[name].cell))
