"""The explorer: a widget, and the compiler behind its buttons."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import traitlets
from nbcompiler_widgets.explorer import ExplorerWidget
from nbcompiler_widgets.profile_table import in_words
from pygments.lexers.python import PythonLexer

from nbcompiler.explore.check import Verdict, check
from nbcompiler.explore.compilation import Compilation, record, with_pass
from nbcompiler.explore.document import document
from nbcompiler.explore.effects import UnknownEffects
from nbcompiler.explore.generated import machine_code, mlir_rows
from nbcompiler.explore.highlight import highlight
from nbcompiler.explore.profile import profile
from nbcompiler.explore.profiling.report import Profile
from nbcompiler.explore.sandbox import CannotRun
from nbcompiler.ir.graph import Graph
from nbcompiler.pipeline import OPTIONAL, Pass


class Explorer(ExplorerWidget):
    """Steps through the passes of a compilation. `stage`, `selection`, `line` and `disabled` are traits."""

    def __init__(self, compilations: Sequence[Compilation], subject: int = 0) -> None:
        self._compilations = list(compilations)
        self._passes = [each.subject.passes if each.subject else [] for each in compilations]
        self._versions: dict[str, list[tuple[Pass, ...]]] = {}
        super().__init__(subjects=[each.title for each in compilations], subject=subject)
        self.present(document(self.compilation))
        self.observe(lambda change: self._compile_again(), "disabled")
        self.observe(lambda change: self._compile_again(is_new=True), "subject")

    @property
    def compilation(self) -> Compilation:
        return self._compilations[self.subject]

    @property
    def graph(self) -> Graph:
        """A copy of the graph at the current stage."""
        return self.compilation.stages[self.stage].graph.copy()

    def at(self, name: str) -> Explorer:
        """Go to the first stage with this name, such as "infer types"."""
        if (name := name.replace("_", " ")) not in self.stage_names:
            raise ValueError(
                f"there is no stage named {name!r}; choose from {', '.join(dict.fromkeys(self.stage_names))}"
            )
        self.stage = self.stage_names.index(name)
        return self

    def add_pass(self, function: Callable[[Graph], object], after: str) -> Explorer:
        """Run `function(graph)` after the first pass named `after`, in this explorer only, and go to its stage."""
        if self.compilation.subject is None:
            raise ValueError("graphs that were given as text have no passes")
        before = self._passes[self.subject]
        self._passes[self.subject] = passes = with_pass(before, function, after)
        self._compile_again()
        added = next(step.name for step in passes if step not in before)
        self.stage = self.stage_names.index(added) if added in self.stage_names else len(self.stage_names) - 1
        return self

    def check(self, allow_effects: bool = False) -> Verdict:
        """Run every stage on copies of the arguments, and name the first pass that differs from plain Python."""
        verdict = check(self.compilation, allow_effects)
        self.report("check", asdict(verdict))
        if "differs" in verdict.stages:
            self.stage, self.baseline = len(verdict.stages) - 1, None
        return verdict

    def profile(self, allow_effects: bool = False) -> Profile:
        """Measure each line on copies of the arguments, beside plain Python."""
        measured, lexer = profile(self.compilation, allow_effects), PythonLexer()
        data = asdict(measured)
        for line in data["lines"]:
            line["runs"] = highlight(line["text"], lexer)[0]
        self.report("timings", self.reports.get("timings", {}) | {self._variation(): measured.seconds})
        self.report("profile", data | in_words(data))
        return measured

    def _variation(self) -> str:
        """A name for the passes as they now are. A pass that has been replaced gives another."""
        assert self.compilation.subject is not None
        usual, passes = self.compilation.subject.passes, self._passes[self.subject]
        added = tuple(step for step in passes if step not in usual)
        name = ", ".join([*(f"with {step.name}" for step in added), *(f"no {name}" for name in self.disabled)])
        versions = self._versions.setdefault(name, [])
        versions += [] if added in versions else [added]
        return (name or "all passes") + (f" ({versions.index(added) + 1})" if versions.index(added) else "")

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            match request:
                case {"action": "check"}:
                    self.check(bool(request.get("allowEffects")))
                case {"action": "profile"}:
                    self.profile(bool(request.get("allowEffects")))
                case {"action": "machine"}:
                    self.attach(machine_code(self.compilation.stages[-1].graph))
                case {"action": "mlir"}:
                    self.attach({"mlir": mlir_rows(self.compilation)})
        except UnknownEffects as warning:
            return {"warning": str(warning)}
        except CannotRun as error:
            return {"error": str(error)}
        return {}

    @traitlets.validate("disabled")
    def _only_optional_passes(self, proposal: Any) -> list[str]:
        if required := set(proposal.value) - OPTIONAL:
            raise traitlets.TraitError(
                f"{min(required)!r} cannot be switched off; choose from {', '.join(sorted(OPTIONAL))}"
            )
        return sorted(set(proposal.value))

    def _compile_again(self, is_new: bool = False) -> None:
        if subject := self.compilation.subject:
            self._compilations[self.subject] = record(subject, self._passes[self.subject], self.disabled)
            kept = {} if is_new else {name: self.reports[name] for name in self.reports.keys() & {"timings"}}
            self.present(document(self.compilation), kept, keep_place=not is_new)

    def close(self) -> None:
        self._compilations = []  # they hold the user's arrays
        super().close()
