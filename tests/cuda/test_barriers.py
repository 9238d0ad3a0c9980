"""The templates' barriers and shuffles, which Numba's simulator cannot judge."""

import pytest

from nbcompiler.backends.cuda.geometry import Sharing, geometry
from tests.cuda.auditor import Race
from tests.cuda.programs import PROGRAMS, SCHEDULED, Program
from tests.machines import small_gpu
from tests.sampling import sampled

BARRIER = "cuda.syncthreads()"


@pytest.mark.parametrize("name", sampled(PROGRAMS, 12))
def test_no_kernel_races_or_strays(name, auditor):
    function = PROGRAMS[name].compiled()
    assert [PROGRAMS[name].problem(function, length) for length in (2, 6)] == [None, None]


@pytest.mark.parametrize("name", sampled(SCHEDULED, 4))
def test_no_schedule_races_or_strays(name, auditor):
    with small_gpu():
        assert SCHEDULED[name].problem(SCHEDULED[name].compiled(), 2) is None


def test_a_grid_with_gaps_changes_places_with_its_spare(auditor):
    program = Program(SCHEDULED["steps on a plate"].text, lambda rng, n: (rng.random((6, 9))[:, 1:-1], n))
    with small_gpu():
        assert program.problem(program.compiled(), 2) is None


def without_barrier(number):
    def edit(source):
        parts = source.split(BARRIER)
        return (
            BARRIER.join(parts[: number + 1]) + "pass" * (len(parts) > number + 1) + BARRIER.join(parts[number + 1 :])
        )

    return edit


REVERSED = Program(
    "def f(x): y = x * x.sum(axis=1, keepdims=True); return y, y[:, ::-1].argmax(axis=1)",
    lambda rng, n: (rng.random((2, 9 * n)),),
)


@pytest.mark.parametrize(
    ("program", "barrier"),
    [
        *((PROGRAMS[name], 0) for name in ("long sum", "rows", "tall columns", "long first extreme")),
        *((PROGRAMS["softmax"], barrier) for barrier in range(3)),
        *((REVERSED, barrier) for barrier in range(3)),
    ],
)
def test_each_barrier_is_missed_if_it_is_taken_out(program, barrier, auditor):
    function = program.compiled()
    assert program.problem(function, 6) is None
    auditor.edit = without_barrier(barrier)
    with pytest.raises(Race):
        function(*program.arguments(6))


@pytest.mark.parametrize("barrier", range(3))
def test_each_barrier_between_time_steps_is_missed_if_it_is_taken_out(barrier, auditor):
    auditor.edit = without_barrier(barrier)
    with small_gpu(), pytest.raises(Race):
        SCHEDULED["steps on a rod"].compiled()(*SCHEDULED["steps on a rod"].arguments(2))


@pytest.mark.parametrize("turns", [0, 1, 7, 5000, 10**9])
@pytest.mark.parametrize("length", [-3, 0, 1, 33, 1025, 10**9])
def test_tiles_cover_their_loop_with_little_to_spare(turns, length):
    blocks, lane_bits, teams, piece, pieces = geometry(Sharing("tiles", 4, True), turns, length, 8)
    assert teams == turns * pieces and 0 <= (blocks << 8) - (teams << lane_bits) < 256
    assert pieces * piece >= length and (pieces == 0 if length <= 0 else (pieces - 1) * piece < length)
