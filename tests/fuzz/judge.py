"""Compares what a program does under CPython with what each stage and its machine code do."""

import ast
import itertools
import linecache
import pickle
import signal
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

import numpy as np

import nbcompiler
from nbcompiler import pipeline
from nbcompiler.cell import Cell, source_file
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.frontend.emit import emit
from nbcompiler.frontend.unit import unit_of
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.lint import lint
from nbcompiler.runtime.cuda import residence
from tests.fuzz.arguments import PARAMETERS, arguments_from
from tests.graphs import assert_sound, worst_placement
from tests.machines import small_gpu
from tests.oracle import PRELUDE, compiled, difference, observe, plain

SECONDS_TO_INTERPRET, SECONDS_TO_COMPILE_AND_RUN = 20, 120


@dataclass(frozen=True)
class Fault:
    where: str
    """The first stage that is wrong, `machine code`, `top level`, `GPU`, or `compiler` if that failed."""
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
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _original(program):
    return plain(PRELUDE + program.source)["f"]


def _judge_of(original, call, seconds):
    """Gives a function that says how another function's outcome differs from the original's, if it does."""
    with _watched(seconds):
        want = observe(original, arguments_from(call))
    identical = pickle.dumps(want)

    def judge(function, warns=True):
        with _watched(seconds):
            got = observe(function, arguments_from(call))
        got.warned |= want.warned  # a value that is never used may give no warning
        return None if pickle.dumps(got) == identical else difference(want, got, warns=warns)

    return judge


def _note_contents(block, contents):
    """List all that a block's text would show. A fallback is left out: it is a graph that an earlier stage had."""
    node = block.head
    while node is not block.end:
        contents += node, node.kind, *node.inputs, *node.attrs.items()
        for value in node.outputs:
            contents += value, value.name, value.type
        for inner in node.blocks:
            _note_contents(inner, contents)
        if "subgraph" in node.attrs:
            _note_contents(node.subgraph.block, contents)
        node = node.next
    contents += block.results
    return contents


def _changed_stages(function, arguments):
    """Each stage that differs from the last. All are one graph, changed in place: copies cost more than passes."""
    with compiling(Graph()):
        graph = emit(unit_of(function))
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    overlap = any(itertools.starmap(np.may_share_memory, itertools.combinations(arrays, 2)))
    # Code for arrays that are apart would leave all the work on these to its fallback.
    dispatcher = Dispatcher(graph, Context({}), function)
    dispatcher.shared = overlap
    call = dispatcher.describe(arguments)
    steps = pipeline.run_passes(graph, (*pipeline.FRONT_END, *pipeline.AFTER_FRONT_END), call)
    step, contents = pipeline.EMIT, None
    while step:
        if contents != (contents := _note_contents(graph.block, [])):
            yield pipeline.Stage(step.name, step.phase, "", graph, 0, [])
        with compiling(graph):
            step, _ = next(steps, (None, 0))


def fault_in_stages(program):
    call, function = program.calls[0], _original(program)
    judge = _judge_of(function, call, SECONDS_TO_INTERPRET)
    try:
        for stage in _changed_stages(function, arguments_from(call)):
            lint(stage.graph, hidden=("fallback",))
            if problem := judge(stage.run, warns=False):
                return Fault(stage.name, problem, call)
        assert_sound(stage.graph)
    except nbcompiler.CompileError as error:
        return Fault("compiler", error.problem, call)
    except (AssertionError, nbcompiler.ir.LintError, nbcompiler.ir.ParseError) as error:
        return Fault(f"lint after {stage.name}", str(error), call)
    return None


def fault_in_last_stage(program):
    """Several times quicker than `fault_in_stages`, and needs no machine code."""
    call, function = program.calls[0], _original(program)
    judge = _judge_of(function, call, SECONDS_TO_INTERPRET)
    try:
        with compiling(Graph()):
            dispatcher = Dispatcher(graph := pipeline.front_end(function), Context({}), function)
            pipeline.run_all(graph, pipeline.AFTER_FRONT_END, dispatcher.describe(arguments_from(call)))
    except nbcompiler.CompileError as error:
        return Fault("compiler", error.problem, call)
    problem = judge(pipeline.Stage("", "", "", graph, 0, []).run, warns=False)
    return Fault("last stage", problem, call) if problem else None


def fault_in_machine_code(program):
    function, original = compiled(program.source), _original(program)
    for call in (*program.calls, *program.large_calls):
        if problem := _judge_of(original, call, SECONDS_TO_COMPILE_AND_RUN)(function):
            return Fault("machine code", problem, call)
    return None


def fault_on_gpu(program):
    """On the auditor, which also refuses races. After an error, a GPU may leave arrays partly written."""
    from tests.cuda.auditor import Auditor

    original, device = _original(program), Auditor()
    with small_gpu(), mock.patch.object(residence, "current_device", lambda: device):
        function = nbcompiler.define(PRELUDE + program.source, device="cuda").f
        for call in program.calls:
            with _watched(SECONDS_TO_COMPILE_AND_RUN):
                want, got = (observe(each, arguments_from(call)) for each in (original, function))
            if want.raised:
                got.arguments = want.arguments
            if problem := difference(want, got, warns=False):
                return Fault("GPU", problem, call)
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
        ending = observe(lambda *_: run(namespace), arguments)
        ending.result = None  # a cell gives its last expression's value, and `exec` does not
        return ending, observe(
            lambda *_: {name: namespace[name] for name in sorted(set(namespace) - given - {"__warningregistry__"})},
            arguments,
        )

    linecache.cache["<top level>"] = len(text), None, text.splitlines(True), "<top level>"
    with _watched(SECONDS_TO_COMPILE_AND_RUN):
        want = outcomes(lambda namespace: exec(text, namespace))
        got = outcomes(lambda namespace: Cell(source_file("<top level>", text), Context(namespace)).run())
        problem = difference(want[0], got[0], warns=False) or difference(want[1], got[1])
    return Fault("top level", problem, call) if problem else None


def raises(program):
    return bool(observe(_original(program), arguments_from(program.calls[0])).raised)


def placement(program):
    return worst_placement(compiled(program.source), *arguments_from(program.calls[0]))
