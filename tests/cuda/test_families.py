"""Every family of kernels against NumPy: on the reference interpreter, in Numba's simulator, and on a card."""

import numpy as np
import pytest

import nbcompiler
from nbcompiler.ops.scalars import VECTOR_MATH
from tests.cuda.programs import PROGRAMS, SCHEDULED, kernels_of, regions_on_gpu
from tests.kernels import KERNELS
from tests.machines import small_gpu
from tests.oracle import ROUNDING_OF_A_WHOLE_PROGRAM, difference, observe, plain
from tests.processes import output_of
from tests.sampling import sampled

SMALL_ENOUGH_TO_INTERPRET = [name for name in PROGRAMS if not name.startswith(("long", "short"))]


@pytest.mark.parametrize("name", sampled(SMALL_ENOUGH_TO_INTERPRET, 8))
def test_each_stage_for_the_gpu_is_sound(name):
    program = PROGRAMS[name]
    function, before = program.compiled(), None
    for stage in function.stages(*program.arguments(2)):
        if stage.phase == "threads" and (text := str(stage.graph)) != before:
            stage.graph.lint()
            before = text
            assert str(nbcompiler.ir.parse(text)) == text, stage.name
            assert program.problem(stage.run, 2) is None, stage.name
    assert program.kernels in (None, len(kernels_of(function, program.arguments(2))))


@pytest.mark.parametrize("name", sampled(SCHEDULED, 1))
def test_the_last_stage_of_each_schedule_is_sound(name):
    with small_gpu():
        *_, last = SCHEDULED[name].compiled().stages(*SCHEDULED[name].arguments(2))
    assert str(nbcompiler.ir.parse(str(last.graph))) == str(last.graph)
    assert SCHEDULED[name].problem(last.run, 2) is None


@pytest.mark.parametrize("part", sampled(range(2), 1))
def test_the_simulator_agrees_with_numpy(part):
    pytest.importorskip("numba_cuda")
    script = f"""
        import sys
        from tests.cuda.programs import PROGRAMS, SCHEDULED
        from tests.machines import small_gpu

        sys.setswitchinterval(1e-5)  # the simulator waits for its threads by spinning
        for name, program in list(PROGRAMS.items())[{part}::2]:
            print(name, "->", program.problem(program.compiled(), 2))
        for name, program in list(SCHEDULED.items())[{part}::2]:
            with small_gpu():
                print(name, "->", program.problem(program.compiled(), 2))
    """
    names = [*list(PROGRAMS)[part::2], *list(SCHEDULED)[part::2]]
    assert output_of(script, NUMBA_ENABLE_CUDASIM="1").splitlines() == [f"{name} -> None" for name in names]


@pytest.mark.gpu
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_card_agrees_with_numpy(name):
    function = PROGRAMS[name].compiled()
    assert regions_on_gpu(function, PROGRAMS[name].arguments(5))
    for length in (2, 5, 33, 300):
        assert PROGRAMS[name].problem(function, length) is None, length


@pytest.mark.gpu
@pytest.mark.parametrize("name", SCHEDULED)
def test_the_cards_schedules_agree_with_numpy(name):
    function = SCHEDULED[name].compiled()
    for length in (2, 33, 280):
        assert SCHEDULED[name].problem(function, length) is None, length


@pytest.mark.parametrize("name", KERNELS)
def test_the_benchmark_programs_agree_with_numpy(name, either):
    kernel = KERNELS[name]
    ours, theirs = (
        getattr(nbcompiler.define(kernel.source, device="cuda", strict=True), name),
        plain(kernel.source)[name],
    )
    want, got = (observe(function, kernel.arguments()) for function in (theirs, ours))
    assert difference(want, got, ROUNDING_OF_A_WHOLE_PROGRAM) is None


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "axis"), [((30_000_000,), None), ((3, 4_000_000), 1), ((4_000_000, 5), 0)])
def test_a_float32_sum_is_no_less_accurate_than_numpys(shape, axis):
    x = np.random.default_rng(0).random(shape, np.float32)
    ours = nbcompiler.define(f"def f(x): return x.sum(axis={axis})", device="cuda").f(x)
    exact = x.sum(axis=axis, dtype=np.float64)
    one_rounding = np.spacing(exact.astype(np.float32))
    assert np.all(abs(ours - exact) <= np.maximum(abs(x.sum(axis=axis) - exact), one_rounding))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_within_four_ulp(dtype):
    names = [function.__name__ for function in VECTOR_MATH if function.nin == 1 and hasattr(np, function.__name__)]
    source = f"import numpy as np\ndef f(x): return {', '.join(f'np.{name}(x)' for name in names)}"
    x = np.concatenate([np.random.default_rng(0).uniform(-1, 1, 100_000) * scale for scale in (1e-20, 1, 50)]).astype(
        dtype
    )
    with np.errstate(all="ignore"):
        for name, ours in zip(names, nbcompiler.define(source, device="cuda").f(x)):
            exact = getattr(np, name)(x.astype(np.longdouble))
            assert np.array_equal(np.isnan(ours), np.isnan(exact)), name
            assert np.nanmax(abs(ours - exact) / np.spacing(abs(exact).astype(dtype))) <= 4, name
