"""Compares what a program does under CPython with what each stage and its machine code do."""

import ast
import linecache
import signal
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

import nbcompiler
from nbcompiler.cell import Cell, source_file
from nbcompiler.dispatch import Context
from tests.fuzz.arguments import PARAMETERS, arguments_from
from tests.graphs import assert_sound, worst_placement
from tests.oracle import PRELUDE, compiled, difference, observe, plain

SECONDS_TO_INTERPRET, SECONDS_TO_COMPILE_AND_RUN = 20, 120


@dataclass(frozen=True)
class Fault:
    where: str
    """The first stage that is wrong, `machine code`, `top level`, or `compiler` if that failed."""
    problem: str = field(compare=False)
    call: str = field(compare=False)


@contextmanager
def _watched(seconds):
    """Turns a loop that a fault has made endless into an error. Only this process's own CPU time counts."""

    def give_up(*_):
        raise TimeoutError("it never ends")

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _wrong(program, function, call, seconds):
    with _watched(seconds):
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
        if problem := _wrong(program, stage.run, call, SECONDS_TO_INTERPRET):
            return Fault(stage.name, problem, call)
    return None


def fault_in_machine_code(program):
    function = compiled(program.source)
    for call in (*program.calls, *program.large_calls):
        if problem := _wrong(program, function, call, SECONDS_TO_COMPILE_AND_RUN):
            return Fault("machine code", problem, call)
    return None


class _AsCell(ast.NodeTransformer):
    def visit_FunctionDef(self, node):
        node.body = [ast.Global(line.names) if isinstance(line, ast.Nonlocal) else line for line in node.body]
        return node

    def visit_Return(self, node):
        return ast.parse(f"raise StopIteration({ast.unparse(node.value) if node.value else ''})").body


def fault_at_top_level(program):
    """The body of `f` as a cell's own statements, which must leave the same variables however they end."""
    *_, function = ast.parse(program.source).body
    body = function.body[:-1] if isinstance(function.body[-1], ast.Return) else function.body
    text, call = ast.unparse(_AsCell().visit(ast.Module(body, []))), program.calls[0]

    def outcomes(run):
        namespace = plain(PRELUDE + program.source)
        given = set(namespace)
        namespace.update(zip(PARAMETERS, arguments := arguments_from(call)))
        ending = observe(lambda *_: run(namespace) and None, arguments)
        return ending, observe(lambda *_: {name: namespace[name] for name in sorted(set(namespace) - given)}, arguments)

    linecache.cache["<top level>"] = len(text), None, text.splitlines(True), "<top level>"
    with _watched(SECONDS_TO_COMPILE_AND_RUN):
        want = outcomes(lambda namespace: exec(text, namespace))
        got = outcomes(lambda namespace: Cell(source_file("<top level>", text), Context(namespace)).run())
        problem = difference(want[0], got[0], slack=0) or difference(want[1], got[1], slack=0)
    return Fault("top level", problem, call) if problem else None


def raises(program):
    return bool(observe(plain(PRELUDE + program.source)["f"], arguments_from(program.calls[0])).raised)


def placement(program):
    return worst_placement(compiled(program.source), *arguments_from(program.calls[0]))
