"""Compares what a program does under CPython with what each stage and its machine code do."""

from dataclasses import dataclass, field

import numpy as np

import nbcompiler
from tests.fuzz.arguments import arguments_from
from tests.graphs import assert_sound, worst_placement
from tests.oracle import PRELUDE, compiled, difference, observe, plain


@dataclass(frozen=True)
class Fault:
    where: str
    """The first stage that is wrong, or `machine code`, or `compiler` if that failed."""
    problem: str = field(compare=False)
    call: str = field(compare=False)


def _wrong(program, function, call):
    with np.errstate(all="ignore"):
        want = observe(plain(PRELUDE + program.source)["f"], arguments_from(call))
        got = observe(function, arguments_from(call))
        return difference(want, got, slack=0)


def fault_in_stages(program):
    call, text = program.calls[0], None
    try:
        stages = compiled(program.source).stages(*arguments_from(call))
    except nbcompiler.CompileError as error:
        return Fault("compiler", error.problem, call)
    for stage in stages:
        if text == (text := str(stage.graph)):
            continue
        try:
            assert_sound(stage.graph) if stage is stages[-1] else stage.graph.lint()
        except (AssertionError, nbcompiler.ir.LintError, nbcompiler.ir.ParseError) as error:
            return Fault(f"lint after {stage.name}", str(error), call)
        if problem := _wrong(program, stage.run, call):
            return Fault(stage.name, problem, call)
    return None


def fault_in_machine_code(program):
    function = compiled(program.source)
    for call in (*program.calls, *program.large_calls):
        if problem := _wrong(program, function, call):
            return Fault("machine code", problem, call)
    return None


def raises(program):
    return bool(observe(plain(PRELUDE + program.source)["f"], arguments_from(program.calls[0])).raised)


def placement(program):
    return worst_placement(compiled(program.source), *arguments_from(program.calls[0]))
