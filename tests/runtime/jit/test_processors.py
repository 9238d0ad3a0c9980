"""A processor with no extensions, as `NUMBA_CPU_NAME=generic` asks for, and what differs between x86 and Arm."""

import platform

import numpy as np
import pytest

from tests.oracle import check
from tests.processes import output_of

GENERIC = """
import numpy as np
from tests.graphs import machine_code
from tests.library.test_halves import test_conversions
from tests.oracle import check

test_conversions()
x = np.linspace(0.1, 9, 1000)
source = "def f(x): return np.exp(x) + np.sin(x) * np.log(x), x % 0.7, np.hypot(x, 2)"
print(machine_code(check(source, (x,), (x.astype(np.float32),), slack=4)))
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="every Arm has what these need")
def test_with_no_instructions_for_halves_or_for_a_fused_multiply_and_add():
    code = output_of(GENERIC, NUMBA_CPU_NAME="generic")
    assert "exp" in code and "fma" not in code


def test_the_extreme_of_two_zeros_has_numpys_sign():
    x, y = np.tile([0.0, -0.0, 0.0, -0.0, np.nan, 1], 8), np.tile([0.0, 0.0, -0.0, -0.0, 1, np.nan], 8)
    source = "def f(x, y): return np.maximum(x, y), np.minimum(x, y), np.clip(x, y, y + 5)"
    check(source, (x, y), (x.astype("f4"), y.astype("f4")))
