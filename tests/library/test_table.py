"""Every op, over dtypes, layouts, empty arrays and edge values, against NumPy.

All rows run on the decomposed graph, each in a seeded choice of variants, and a seeded sample of rows as machine code.
NBCOMPILER_WHOLE_TABLE=1 takes every variant, and compiles every row.
"""

import random

import numpy as np
import pytest

import nbcompiler
from nbcompiler.interpreter import interpret
from tests.graphs import dispatcher_of
from tests.library import table
from tests.library.harness import row
from tests.library.operands import USUAL, VARIANTS
from tests.sampling import IS_WHOLE, sampled


def chosen(text, count):
    return VARIANTS if IS_WHOLE else [*USUAL, *random.Random(text).sample(VARIANTS[2:], count)]


def sweep(case, variants, placement):
    """The usual variant is the first that NumPy accepts. It must have this placement, and its exact type."""
    usual = None
    for variant in variants:
        try:
            seen = case.check_decomposed(variant)
            if seen and usual is None:
                usual = variant
                assert variant in USUAL and seen[0] == placement, f"it runs as {seen[0]}"
                case.check_type(variant)
        except Exception as error:
            error.add_note(str(variant))
            raise
    assert usual is not None, "NumPy refuses every variant"


@pytest.mark.parametrize("text", [*table.NATIVE, *table.MANY_ORDERINGS])
def test_a_native_row(text):
    sweep(row(text), chosen(text, 1), "native")


@pytest.mark.parametrize(
    "text", [*table.MATRIX_PRODUCTS, *table.LAPACK, *table.ORDERINGS, *table.GLOBAL_DRAWS, *table.GENERATOR_DRAWS]
)
def test_a_call_of_numpys_routine_is_native_unless_it_stands_alone(text):
    sweep(row(text), USUAL, "library")
    sweep(row(text, in_loop=True), chosen(text, 1), "native")


@pytest.mark.parametrize("text", table.LIBRARY)
def test_a_library_row(text):
    if np.intc is not np.int32 and text.startswith(("np.frexp", "np.linalg.lstsq")):
        pytest.skip("this gives a C int, which on Windows is no dtype of native code")
    may_hang = "linalg" in text or "polyfit" in text  # LAPACK's SVD may never return from an infinity
    sweep(row(text), [variant for variant in chosen(text, 0) if not (may_hang and variant.has_edges)], "library")


@pytest.mark.parametrize("text", table.ODD)
def test_an_odd_call_has_numpys_outcome(text):
    for variant in chosen(text, 1):
        row(text).check_decomposed(variant)


def compiled_cases():
    cases = [(text, False) for text in (*table.NATIVE, *table.MANY_ORDERINGS, *table.ODD)]
    cases += [(text, True) for text in (*table.MATRIX_PRODUCTS, *table.ORDERINGS)]
    if not IS_WHOLE:
        return [(*case, [random.Random(case[0]).choice(VARIANTS)]) for case in sampled(cases, 25)]
    return [(*case, [USUAL[0], *random.Random(case[0]).sample(VARIANTS[1:], 2)]) for case in cases]


@pytest.mark.parametrize(("text", "in_loop", "variants"), compiled_cases(), ids=lambda x: x if type(x) is str else "")
def test_a_row_as_machine_code(text, in_loop, variants):
    case = row(text, in_loop)
    for variant in variants:
        case.check(variant, case.function)


@pytest.mark.parametrize("text", sampled(table.NATIVE, 30))
def test_a_row_as_kernels_for_a_gpu(text):
    """On the reference interpreter. `tests/cuda` runs the kernels' source."""
    case, variant = row(text), random.Random(text).choice(VARIANTS)
    function = nbcompiler.script(case.function, device="cuda")
    graph = dispatcher_of(function).variant_for(case.arguments(variant)).graph
    graph.lint()
    case.check(variant, lambda *arguments: interpret(graph, arguments)[0], warns=False)
