"""What is being explored, and the record of compiling it once."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from nbcompiler import pipeline
from nbcompiler.backends.text import Line
from nbcompiler.compiling import compiling
from nbcompiler.dispatch.context import Context
from nbcompiler.dispatch.dispatcher import Dispatcher
from nbcompiler.dispatch.variant import Variant
from nbcompiler.explore.sandbox import holding
from nbcompiler.frontend.unit import Uncompilable, Unit
from nbcompiler.ir.diff import Part, diff, parts_of
from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Graph
from nbcompiler.ir.source import SourceRange
from nbcompiler.locks import cached_property
from nbcompiler.ops.values.variables import Variable
from nbcompiler.pipeline import Pass, Stage


@dataclass
class Subject:
    """A call of a function, a function with no call yet, or a run of a cell's statements."""

    title: str
    unit: Unit
    dispatcher: Dispatcher
    arguments: Sequence[Any] | None
    run_plain: Callable[..., Any]
    """Takes a value for each parameter, and lets Python do the work."""
    export: Callable[[], list[Line]] | None = None
    """Gives the call as MLIR."""
    variables: dict[Hashable, tuple[Variable, Any]] = field(default_factory=dict)
    """The globals that it reads or writes, with the objects that they held when it was first compiled."""
    is_gradient: bool = False
    """If so, `run_plain` gives only the function's value."""
    as_written: tuple[Callable[..., Sequence[Any]], str] | None = None
    """If the first stages take the arguments in another form: what gives that, and the first stage that does not."""

    def bind_first(self, stages: Sequence[Stage]) -> None:
        if self.as_written:
            convert, end = self.as_written
            for stage in takewhile(lambda stage: stage.name != end, stages):
                stage.bind = convert

    @property
    def passes(self) -> list[Pass]:
        return [*pipeline.FRONT_END, *(() if self.arguments is None else self.dispatcher.passes)]


@dataclass(frozen=True)
class Failure:
    name: str
    """The pass that did not finish."""
    message: str
    source: SourceRange | None = None


@dataclass
class Compilation:
    """The stages of a subject; or, with no subject, graphs that were given."""

    title: str
    stages: list[Stage]
    subject: Subject | None = None
    failure: Failure | None = None
    disabled: Collection[str] = ()
    is_usual: bool = True
    """Whether the passes are those of an ordinary call."""

    @cached_property
    def parts(self) -> list[dict[str, Part]]:
        return [parts_of(stage.graph) for stage in self.stages]

    @cached_property
    def bases(self) -> list[int]:
        """The stage that each is compared with. Inference ends with the rewrites that it has called for, and so is
        compared with the stage before them all."""
        rewrites = {rewrite.name for step in pipeline.INFERENCE for rewrite in step.rewrites}
        bases, last_whole = [], 0
        for number, stage in enumerate(self.stages):
            bases.append(number - 1 if stage.name in rewrites else last_whole)
            last_whole = last_whole if stage.name in rewrites else number
        return bases

    @cached_property
    def marks(self) -> list[dict[str, str]]:
        """What each stage changed. The first has nothing to differ from."""
        return [diff(self.parts[base], after) for base, after in zip(self.bases, self.parts)]

    @property
    def is_complete(self) -> bool:
        """Whether the last stage is ready for a back end."""
        return self.subject is not None and self.subject.arguments is not None and self.failure is None

    def variant(self) -> Variant:
        """A fresh copy of the last stage, ready to run. It is never strict, and gives no notices."""
        assert self.subject is not None
        graph = self.stages[-1].graph.copy()
        graph.remarks = [remark for stage in self.stages for remark in stage.remarks]
        usual = self.subject.dispatcher
        with holding(self.subject.variables.values()):
            call = usual.describe(self.subject.arguments or ())
            call.must_compile = True
            owner = usual if self.subject.is_gradient else None
            plain = Context(usual.context.namespace, device=call.device)
            return Variant(graph, call, owner or Dispatcher(usual.graph, plain))


def record(subject: Subject, passes: Sequence[Pass], disabled: Collection[str] = ()) -> Compilation:
    """Compile afresh. None of the subject's code runs, and a pass that fails ends the record."""
    result = Compilation(subject.title, [], subject, None, disabled, not disabled and list(passes) == subject.passes)
    steps = [_switched_off(step) if step.name in disabled else step for step in passes]
    with compiling(subject.dispatcher.graph), holding(subject.variables.values()):
        try:
            call = None if subject.arguments is None else subject.dispatcher.describe(subject.arguments)
            for stage in pipeline.record_stages(subject.unit, call, steps):
                result.stages.append(stage)
        except Exception as error:
            if not result.stages:
                raise
            rewrites = {rewrite.name for step in steps for rewrite in step.rewrites}
            finished = [stage for stage in result.stages[1:] if stage.name not in rewrites]
            result.failure = failure_of(steps[len(finished)].name, error)
        subject.bind_first(result.stages)
        for part in (part for parts in result.parts for part in parts.values()):
            if isinstance(variable := part.node.attrs.get("variable"), Variable):
                subject.variables.setdefault(variable.key, (variable, variable.get()))
    return result


def failure_of(name: str, error: Exception) -> Failure:
    if isinstance(error, CompileError):
        return Failure(name, f"{error.problem}. {error.advice}".strip(), error.source)
    return Failure(name, str(error) if isinstance(error, Uncompilable) else f"{type(error).__name__}: {error}")


def _switched_off(step: Pass) -> Pass:
    """It keeps its place, so that stages keep their numbers."""
    return replace(step, run=functools.wraps(step.run)(lambda *arguments: None))


def with_pass(passes: Sequence[Pass], function: Callable[[Graph], object], after: str) -> list[Pass]:
    """Put a user's pass after the first one named `after`. It replaces an earlier one of its name, if it has a name."""
    function = getattr(function, "py_func", function)
    if not callable(function):
        raise TypeError(f"a pass is a function that takes a graph, not {type(function).__name__}")

    def run(graph: Graph) -> None:
        function(graph)
        graph.lint()  # later passes trust the invariants, and would take the blame
        for inner in {part.node.graph: None for part in parts_of(graph).values() if part.node.graph is not graph}:
            graph.remarks += inner.remarks
            inner.remarks.clear()

    run.__name__ = getattr(function, "__name__", type(function).__name__)
    if not getattr(function, "__name__", "").isidentifier():
        alike = sum(step.name.partition(" ")[0] == run.__name__ for step in passes)
        run.__name__ += f"_{alike + 1}" if alike else ""
    run.__doc__ = inspect.getdoc(function) or "A pass of your own."
    kept = [step for step in passes if (step.run.__module__, step.run.__name__) != (__name__, run.__name__)]
    names = [step.name for step in kept]
    if (after := after.replace("_", " ")) not in names:
        raise ValueError(f"there is no pass named {after!r}; choose from {', '.join(dict.fromkeys(names))}")
    place = names.index(after) + 1
    return [*kept[:place], Pass(kept[place - 1].phase, run), *kept[place:]]
