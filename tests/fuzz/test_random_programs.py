"""The quick, seeded run of the fuzzer, and proof that it notices a wrong pass."""

import itertools
from functools import cache

import pytest

from nbcompiler.analysis.aliases import Aliases
from nbcompiler.analysis.dependence import Dependences
from nbcompiler.analysis.ranges import Ranges
from nbcompiler.ir.schema import Effect
from nbcompiler.passes.common import remove_dead_code as dce
from nbcompiler.passes.loops import form_wavefronts, stages
from tests.fuzz.judge import (
    Fault,
    fault_at_top_level,
    fault_in_last_stage,
    fault_in_machine_code,
    fault_in_stages,
    placement,
    raises,
)
from tests.fuzz.programs import WRITERS, Program
from tests.fuzz.reduce import reduced
from tests.fuzz.sample import distinct_programs
from tests.machines import small_machine

QUICK, FEW, MOST_TO_FIND_A_FAULT = 20, 4, 200


@cache
def sample(kind="arrays"):
    return list(itertools.islice(distinct_programs(0, kind), QUICK))


@pytest.mark.parametrize(
    ("kind", "number"), [(kind, k) for kind in WRITERS for k in range(QUICK if kind == "arrays" else FEW)]
)
def test_every_stage_and_the_machine_code_do_what_python_does(kind, number):
    program = sample(kind)[number]
    assert (fault_in_stages(program) or fault_in_machine_code(program)) is None, program


@pytest.mark.parametrize("number", range(FEW))
def test_a_cells_own_statements_leave_what_python_leaves(number):
    assert fault_at_top_level(sample()[number]) is None, sample()[number]


def test_the_value_that_a_cell_shows_is_no_fault():
    assert fault_at_top_level(Program("def f():\n    s * 0\n", sample()[0].calls)) is None


def test_most_programs_are_native_and_run_to_their_end():
    assert sum(placement(program) == "native" and not raises(program) for program in sample()) > QUICK / 2


def overlook_overlaps(patch):
    patch.setattr(Aliases, "may_overlap", lambda self, first, second: first is second)


def prove_one_too_many(patch):
    is_natural = Ranges.is_natural
    patch.setattr(Ranges, "is_natural", lambda self, form: is_natural(self, form + 1))


def take_writes_for_dead(patch):
    patch.setattr(dce, "KEPT", dce.KEPT & ~Effect.WRITES)


@pytest.mark.parametrize(
    ("plant", "blamed"),
    [
        (overlook_overlaps, ("fuse arrays", "hoist invariants", "lower to loops", "merge loops")),
        (prove_one_too_many, ("remove checks", "merge loops")),
        (take_writes_for_dead, ("remove dead code",)),
    ],
)
def test_a_planted_fault_is_caught_and_its_pass_is_named(plant, blamed):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        programs = itertools.islice(distinct_programs(0), MOST_TO_FIND_A_FAULT)
        program, fault = next((program, fault) for program in programs if (fault := fault_in_stages(program)))
    assert fault.where in blamed
    assert fault_in_stages(program) is None


def overlook_distances(patch):
    patch.setattr(Dependences, "distance", lambda *_: 0)


def lag_too_little(patch):
    patch.setattr(stages, "_lags", lambda found, _: stages.Lags(dict.fromkeys(found, 0), 0))


def skew_too_little(patch):
    patch.setattr(form_wavefronts, "least_skew", lambda *_: 1)


@pytest.mark.parametrize(
    ("plant", "blamed"),
    [
        (overlook_distances, ("merge loops", "tile time steps", "vectorise outer loops", "form wavefronts")),
        (lag_too_little, ("tile time steps",)),
        (skew_too_little, ("form wavefronts",)),
    ],
)
def test_a_planted_fault_in_a_schedule_is_caught_and_its_pass_is_named(plant, blamed):
    with small_machine():
        with pytest.MonkeyPatch.context() as patch:
            plant(patch)
            programs = itertools.islice(distinct_programs(0, "nests"), MOST_TO_FIND_A_FAULT)
            program = next(program for program in programs if fault_in_last_stage(program))
            assert fault_in_stages(program).where in blamed
        assert fault_in_last_stage(program) is None


def test_a_failing_program_is_cut_down():
    def judge(program):
        return Fault("a pass", "it is wrong", "second") if "x[::-1]" in program.source else None

    source = "def f(x, s):\n    for i in range(3):\n        s += 1\n        s = abs(x[::-1] * 2)\n    return s\n"
    assert reduced(Program(source, ("first", "second")), judge) == Program(
        "def f(x, s):\n    s = x[::-1]\n", ("second",)
    )
