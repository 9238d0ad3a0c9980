"""Run every stage beside plain Python, and name the first pass that differs."""

from __future__ import annotations

import traceback
from dataclasses import dataclass, field, replace

from nbcompiler.explore.compilation import Compilation
from nbcompiler.explore.effects import runnable
from nbcompiler.explore.nests import is_users
from nbcompiler.explore.outcome import difference, observe, observe_plain
from nbcompiler.explore.probes import OutOfTime, with_time_limit
from nbcompiler.explore.slopes import slope_differs
from nbcompiler.runtime.cuda.discovery import what_is_missing

SECONDS_FOR_A_STAGE = 10.0
DIFFERENTIATE = "differentiate"


@dataclass
class Verdict:
    message: str = ""
    culprit: str | None = None
    """The first pass whose stage differs from Python, or "machine code"."""
    error: str | None = None
    """What plain Python raises on this call, and where."""
    stages: list[str] = field(default_factory=list)
    """For each stage that was reached: "same", "differs" or "slow"."""

    def __repr__(self) -> str:
        return self.message


def check(compilation: Compilation, allow_effects: bool = False, seconds: float = SECONDS_FOR_A_STAGE) -> Verdict:
    subject, verdict = runnable(compilation, allow_effects), Verdict()
    want = observe_plain(subject)
    for number, stage in enumerate(compilation.stages):
        if number and not compilation.marks[number]:  # the pass changed nothing
            verdict.stages.append("same")
            continue
        try:
            limited = replace(stage, graph=with_time_limit(stage.graph, seconds))
            got = observe(subject, limited.run)
            if stage.name == DIFFERENTIATE and got.error is None:  # the later stages must agree with this one
                problem, want = slope_differs(subject, got.seen["the result"][1:]), got
            else:
                problem = difference(want, got)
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
    if failure := compilation.failure:
        verdict.culprit = failure.name
        earlier = verdict.message if "slow" in verdict.stages else "The stages before it agree with Python."
        verdict.message = f"“{failure.name}” failed: {failure.message.rstrip('.')}. {earlier}"

    # Machine code from an unchecked pass of the user's could loop for ever, or write anywhere.
    is_trusted = compilation.is_usual or "slow" not in verdict.stages
    if compilation.is_complete and subject.dispatcher.context.device == "cuda" and what_is_missing():
        verdict.message += " There is no GPU to check the kernels on."
    elif compilation.is_complete and is_trusted:
        variant = compilation.variant()
        if problem := difference(want, observe(subject, lambda *arguments: variant.call(*arguments)[0])):
            verdict.culprit = "machine code"
        verdict.message += f" The machine code differs: {problem}." if problem else " The machine code agrees too."
    if want.error is not None:
        verdict.error = _described(want.error)
        verdict.message = f"Python itself raises {verdict.error}. {verdict.message}"
    return verdict


def _described(error: Exception) -> str:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if is_users(frame.f_code.co_filename)]
    where, words = f" on line {lines[-1]}" if lines else "", str(error).strip().rstrip(".")
    return f"{type(error).__name__}{where}{f': {words}' if words else ''}"
