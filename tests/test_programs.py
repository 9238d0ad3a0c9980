"""The programs in `programs/` do what Python does, and those that are meant to be compiled are."""

import sys

import pytest

import nbcompiler
from tests.graphs import worst_placement
from tests.oracle import LONG_SUMS_DRIFT, PLACEMENTS, crossings, difference, observe, plain
from tests.program_files import CASES, find
from tests.sampling import sampled

PROGRAMS = {program.name: program for program in find(*sorted(path for path in CASES.iterdir() if path.is_dir()))}

if LONG_SUMS_DRIFT:
    del PROGRAMS["arrays/sum_order_and_accuracy"]
NOT_ALL_NATIVE = {
    "arrays/integer_dtype_with_fields": {"red": "python"},
    "arrays/masked_and_subclass_input": {"average": "python", "squared": "python"},
    "arrays/nan_in_extremes": {"middle": "library"},
    "arrays/random_streams": {"jitter": "library", "seeded_pick": "library", "skip_then_draw": "library"},
    "containers/dict_get_as_key": {"commonest": "python", "ranked": "python"},
    "containers/dict_view_reversed": {"latest_first": "python"},
    "containers/list_aliases": {"grow_and_measure": "python"},
    "containers/mixed_number_elements": {"head": "python"},
    "containers/set_order_and_list_bounds": {"distinct_in_set_order": "python"},
    "control/jumps_out_of_with_blocks": {"log_score": "library", "strict_reciprocal": "library"},
    "control/walrus_in_generator": {"peak_and_end": "python"},
    "errors/builtin_takes_no_keyword": {"any_positive": "python"},
    "errors/division_by_zero": {"slope": "library"},
    "errors/memory_error_is_caught": {"gaps": "python"},
    "errors/raise_keeps_type_message_and_writes": {"log_then_check": "python"},
    "errors/too_many_axes": {"rank_of_outer": "python"},
    "language/attribute_set_late": {"train": "python"},
    "language/builtins": {"show": "python"},
    "language/changing_types": {"reuse": "library"},
    "language/inner_function_edited": {"tripled": "python"},
    "language/iterables": {"walk": "python"},
    "language/list_and_dict_edits": {"edit": "python"},
    "language/local_class_qualname": {"report": "python"},
    "language/mixed_tuple_loop": {"total": "library"},
    "language/static_branches": {"size_of": "python"},
    "language/unknown_functions": {"summarise": "python"},
    "language/with_exits": {"leave": "python"},
    "lifetimes/array_handed_to_c": {"copied_by_c": "python"},
    "lifetimes/complex_result_owns_its_data": {"padded": "python"},
    "lifetimes/del_closes_a_file": {"written_and_read": "python"},
    "lifetimes/resize_unshared_records": {"grown": "python"},
    "outside/generator_sets_global": {"train": "python"},
    "outside/getitem_sets_class_attribute": {"weighted": "python"},
    "outside/instance_seen_through_vars": {"through_vars": "python"},
    "scalars/rounding_rules": {"to_digits": "python"},
    "scalars/two_kinds_of_bool": {"sign_of": "python"},
    "warnings/empty_mean": {"mean_or_none": "python"},
    "warnings/filter_makes_an_error": {"safe_total": "python"},
}
"""The worst placement that a line of each function may have. Every line of every other function must be native."""
if sys.version_info >= (3, 12):
    NOT_ALL_NATIVE["scalars/two_kinds_of_bool"]["flipped"] = "python"  # it warns
ROUNDED = {"arrays/elementwise_edge_values", "arrays/sum_order_and_accuracy", "warnings/floating_point"}
"""These have sums or transcendental functions of arrays. All others must give Python's bits."""


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_does_what_python_does_where_it_should(program):
    wanted = [observe(function, arguments) for function, arguments in program.calls(plain(program.cell))]
    calls = program.calls(vars(nbcompiler.define(program.cell)))
    assert wanted
    for number, (want, (function, arguments)) in enumerate(zip(wanted, calls, strict=True), 1):
        with crossings() as counts:
            got = observe(function, arguments)
        assert difference(want, got, slack=program.name in ROUNDED) is None, f"call {number}"
        allowed = NOT_ALL_NATIVE.get(program.name, {}).get(function.__name__, "native")
        has_work = not want.raised and not any(want.shared)  # one that gives an argument back may have none
        assert counts.entries or not has_work or allowed != "native", f"call {number} ran no machine code"
        if isinstance(function, nbcompiler.ScriptFunction):  # the others set up threads and signals for one
            placement = worst_placement(function, *arguments)
            assert PLACEMENTS.index(placement) <= PLACEMENTS.index(allowed), function.explain(*arguments)


@pytest.mark.usefixtures("cost_model")
@pytest.mark.parametrize(
    "program", sampled((p for name, p in PROGRAMS.items() if "outside/" not in name), 25), ids=lambda p: p.name
)
def test_does_what_python_does_when_only_what_pays_is_compiled(program):
    wanted = [observe(function, arguments) for function, arguments in program.calls(plain(program.cell))]
    got = [observe(function, arguments) for function, arguments in program.calls(vars(nbcompiler.define(program.cell)))]
    assert [difference(*pair, slack=program.name in ROUNDED) for pair in zip(wanted, got)] == [None] * len(wanted)


def test_the_table_names_only_functions_that_exist():
    for name, functions in NOT_ALL_NATIVE.items():
        assert set(functions) <= set(plain(PROGRAMS[name].cell))
