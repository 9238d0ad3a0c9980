"""Every function of `scipy_table.py` against SciPy and NumPy, in the way of `test_table.py`.

NBCOMPILER_WHOLE_TABLE=1 takes every row in every variant, and compiles every row. Otherwise the rows are
sampled.
"""

import random

import pytest

from tests.library import scipy_table as table
from tests.library.harness import row
from tests.library.operands import USUAL, VARIANTS, Variant
from tests.library.test_table import sweep
from tests.sampling import IS_WHOLE, sampled

EDGES = Variant("f64", has_edges=True)


def is_spheroidal(text):
    """SciPy never returns from some of these in float32."""
    return text.startswith(("special.obl_", "special.pro_"))


def is_safe(text, variant):
    """SciPy itself may run for hours on a huge order or an infinity, and so may LAPACK's SVD."""
    if "np.fft.irfft" in text and 0 in variant.sizes:  # NumPy pads an empty spectrum with whatever is in memory
        return False
    is_wild = variant.dtype[0] in "iu" or text in table.SPECIAL
    return not variant.has_edges or not ((is_wild and ("special." in text or "stats." in text)) or "svd" in text)


def variants(text):
    """All the ufuncs share one decomposition, so few variants are taken of each."""
    if text in table.SPECIAL:
        return [USUAL[0], *((Variant("f32", "F"), Variant("c128")) if IS_WHOLE and not is_spheroidal(text) else ())]
    return [variant for variant in (VARIANTS if IS_WHOLE else USUAL[:1]) if is_safe(text, variant)]


@pytest.mark.parametrize("text", [*sampled(table.SPECIAL, 15), *sampled(table.NATIVE, 45)])
def test_a_native_row(text):
    sweep(row(text), variants(text), "native")


@pytest.mark.parametrize("text", sampled(table.STATS, 8))
def test_a_method_of_a_distribution(text):
    sweep(row(text), [USUAL[0], EDGES, *(USUAL[1:] if IS_WHOLE else ())], "native")


@pytest.mark.parametrize("text", sampled(table.IN_LOOPS, 20))
def test_a_routine_is_native_in_a_loop(text):
    sweep(row(text, in_loop=True), variants(text), "native")


@pytest.mark.parametrize("text", table.LIBRARY)
def test_a_library_row(text):
    sweep(row(text), USUAL[:1], "library")


@pytest.mark.parametrize("text", sampled(table.ODD, 30))
def test_an_odd_call_has_scipys_outcome(text):
    for variant in USUAL if IS_WHOLE else USUAL[:1]:
        row(text, in_loop=True).check_decomposed(variant)


def compiled_cases():
    cases = [
        (text, False) for text in (*sampled(table.SPECIAL, 2), *sampled(table.STATS, 2), *sampled(table.NATIVE, 5))
    ]
    return cases + [(text, True) for text in (*sampled(table.IN_LOOPS, 4), *sampled(table.ODD, 2))]


@pytest.mark.parametrize(("text", "in_loop"), compiled_cases(), ids=lambda x: x if type(x) is str else "")
def test_a_row_as_machine_code(text, in_loop):
    case = row(text, in_loop)
    for variant in USUAL[0], EDGES, *random.Random(text).sample(VARIANTS[1:], IS_WHOLE and text not in table.SPECIAL):
        if is_safe(text, variant):
            case.check(variant, case.function)
