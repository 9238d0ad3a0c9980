"""The array and loop benchmarks: right at every stage, right natively, and with no line left to Python."""

import platform
import re
import tracemalloc

import numpy as np
import pytest

import nbcompiler
from tests.graphs import assert_sound, dispatcher_of, machine_code, worst_placement
from tests.kernels import KERNELS
from tests.oracle import ROUNDING_OF_A_WHOLE_PROGRAM, difference, observe, plain
from tests.sampling import sampled

every_kernel = pytest.mark.parametrize("kernel", [pytest.param(KERNELS[k], id=k) for k in sampled(KERNELS, 8)])


def ours(kernel):
    return getattr(nbcompiler.define(kernel.source), kernel.name)


def assert_gives_numpys_answer(kernel, function, label):
    want = observe(plain(kernel.source)[kernel.name], kernel.arguments())
    assert not want.raised
    assert difference(want, observe(function, kernel.arguments()), ROUNDING_OF_A_WHOLE_PROGRAM) is None, label


@every_kernel
def test_every_stage_lints_round_trips_and_runs(kernel):
    stages = ours(kernel).stages(*kernel.arguments())
    assert stages[-1].graph.find("prim::Region")
    for number, stage in enumerate({str(stage.graph): stage for stage in stages}.values()):
        assert_sound(stage.graph)
        assert_gives_numpys_answer(kernel, stage.run, f"stage {number}, {stage.name}")


@every_kernel
def test_runs_natively(kernel):
    function = ours(kernel)
    assert_gives_numpys_answer(kernel, function, "machine code")
    assert worst_placement(function, *kernel.arguments()) != "python"
    runners = dispatcher_of(function).variants[0].regions.values()
    assert any(runner.entries for runner in runners)
    assert not any(runner.exits for runner in runners), "a guard failed, and Python finished the work"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("pairwise_distances", lambda rng: (rng.random((400, 24)), rng.random((300, 24)))),
        ("gelu", lambda rng: (rng.normal(size=(512, 512)).astype(np.float32),)),
    ],
)
def test_allocates_its_result_and_little_else(name, arguments):
    function, arguments = ours(KERNELS[name]), arguments(np.random.default_rng(0))
    function(*arguments)
    tracemalloc.start()
    try:
        result = function(*arguments)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.nbytes <= peak < 1.1 * result.nbytes


def test_gelu_has_vector_instructions_and_no_call_of_the_c_library():
    function = ours(KERNELS["gelu"])
    function(np.ones((64, 64), np.float32))
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    packed_multiply = r"fmul(\.4s|\s+v\d+\.4s)" if is_arm else r"\bv?mulps\b"
    assert re.search(packed_multiply, machine_code(function))
    assert not re.search(r"\b_?tanhf?\b", machine_code(function))
