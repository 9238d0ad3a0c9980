"""Run every stage beside plain Python, and name the first pass that differs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from nbcompiler.explore.compilation import Compilation, Subject
from nbcompiler.explore.outcome import difference, observe, observe_plain
from nbcompiler.explore.probes import OutOfTime, with_time_limit
from nbcompiler.explore.sandbox import CannotRun
from nbcompiler.ir.graph import Node
from nbcompiler.ir.types import Array, Scalar
from nbcompiler.passes.broadcasts import ELEMENTWISE
from nbcompiler.passes.placed import python_ops
from nbcompiler.runtime.cuda.device import what_is_missing

SECONDS_FOR_A_STAGE = 10.0
WRITES_FILES = ("save", "savez", "savez_compressed", "savetxt", "tofile", "dump", "memmap")
OUT_OF_SIGHT = ("prim::RpcAsync", "prim::CallFunction")


class UnknownEffects(CannotRun):
    """The program calls Python that may do what copies cannot undo."""


@dataclass
class Verdict:
    message: str = ""
    culprit: str | None = None
    """The first pass whose stage differs from Python, or "machine code"."""
    stages: list[str] = field(default_factory=list)
    """For each stage that was reached: "same", "differs" or "slow"."""

    def __repr__(self) -> str:
        return self.message


def runnable(compilation: Compilation, allow_effects: bool) -> Subject:
    """The subject, if Check and Profile may run it."""
    subject = compilation.subject
    if subject is None or subject.arguments is None:
        raise CannotRun("There is no call to run. Explore a function with its arguments.")
    graph = compilation.stages[-1].graph
    unknown = [node for node in python_ops(graph) if not _is_arithmetic(node)]
    unknown += [node for node in graph.walk() if node.attrs.get("deferred")]
    for node in graph.find("prim::LibraryCall"):
        names = [node.attrs.get("name"), *(getattr(value.constant, "__name__", "") for value in node.inputs)]
        unknown += [node] if node.attrs["op"] in OUT_OF_SIGHT or any(name in WRITES_FILES for name in names) else []
    if compilation.failure:  # nothing has been placed yet, so any call is suspect
        unknown += graph.find("py::call")
    if unknown and not allow_effects:
        place = next((f"Line {node.source.line}" for node in unknown if node.source), "This program")
        raise UnknownEffects(
            f"{place} calls Python whose effects are unknown, and it would run many times. Arguments, globals, "
            "printed text and random state are protected; files and anything else that it reaches are not."
        )
    return subject


def _is_arithmetic(node: Node) -> bool:
    """Whether Python runs only an operator, on plain numbers and arrays."""
    is_operator = node.attrs["op"] in ELEMENTWISE
    return is_operator and all(isinstance(value.type, Array | Scalar) for value in node.inputs)


def check(compilation: Compilation, allow_effects: bool = False, seconds: float = SECONDS_FOR_A_STAGE) -> Verdict:
    subject, verdict = runnable(compilation, allow_effects), Verdict()
    want = observe_plain(subject)
    for number, stage in enumerate(compilation.stages):
        try:
            is_new = number == 0 or compilation.marks[number]
            limited = replace(stage, graph=with_time_limit(stage.graph, seconds))
            problem = difference(want, observe(subject, limited.run)) if is_new else None
        except OutOfTime:
            verdict.stages.append("slow")
            verdict.message = (
                f"“{stage.name}” ran for over {seconds:g} s on the reference interpreter, so Check stopped there. "
                "The stages before it agree with Python. Explore smaller arguments to check the rest."
            )
            break
        verdict.stages.append("differs" if problem else "same")
        if problem:
            verdict.culprit = stage.name
            verdict.message = f"“{stage.name}” is the first pass that differs from Python: {problem}."
            return verdict
    else:
        verdict.message = f"All {len(compilation.stages)} stages agree with Python."

    # Machine code from an unchecked pass of the user's could loop for ever, or write anywhere.
    if subject.dispatcher.context.device == "cuda" and what_is_missing():
        verdict.message += " There is no GPU to check the kernels on."
    elif compilation.is_complete and (compilation.is_usual or "slow" not in verdict.stages):
        variant = compilation.variant()
        if problem := difference(want, observe(subject, lambda *arguments: variant.call(*arguments)[0])):
            verdict.culprit = "machine code"
        verdict.message += f" The machine code differs: {problem}." if problem else " The machine code agrees too."
    if want.error is not None:
        verdict.message += f" Python itself raises {type(want.error).__name__}."
    return verdict
