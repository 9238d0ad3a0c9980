"""Cases of passes: IR text before and after. `tests/passes/PHASE/NAME.nbir` holds those of the pass `NAME`.

    ## What the case shows.
    graph(...): ...
    # becomes
    graph(...): ...

Constants are written in place. A pass that needs a call or Python's objects cannot start from text, so its case has
lines of Python after `#>`, the last of which is a call, and the pipeline gives the first graph too.
`python -m tests.pass_cases FILE` writes what the pass makes now, for you to read.
"""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import nbcompiler
from nbcompiler import pipeline
from nbcompiler.gradients.pipeline import GRADIENT, REWRITES
from nbcompiler.ir.literals import spell
from nbcompiler.ir.printer import text_lines
from tests.machines import small_machine
from tests.oracle import PRELUDE

TESTS = Path(__file__).parent
_TABLE = [*pipeline.FRONT_END, *pipeline.FOR_DEVICE["cuda"], *pipeline.FOR_DEVICE["cpu"], *pipeline.REWRITES_BY_TYPE]
PASSES = {step.run.__name__: step for step in (*GRADIENT, *REWRITES, *_TABLE)}
ARROW = "# becomes\n"


@dataclass
class Case:
    path: Path
    title: str
    python: str
    before: str
    after: str

    def __str__(self):
        python = "".join(f"#> {line}\n" for line in self.python.splitlines())
        return f"## {self.title}\n{python}{self.before}{ARROW}{self.after}"

    def graphs(self):
        with small_machine():
            return self._graphs()

    def _graphs(self):
        """Before the pass, and after it."""
        step = PASSES[self.path.stem]
        if not self.python:
            before, after = nbcompiler.ir.parse(self.before), nbcompiler.ir.parse(self.before)
            step.run(after)
            return before, after
        stages = stages_of(self.python, "cuda" if self.path.parent.name == "cuda" else "cpu")
        place = [stage.name for stage in stages].index(step.name)
        return stages[place - 1].graph, stages[place].graph


def stages_of(python, device):
    source, _, call = python.rstrip().rpartition("\n")
    namespace = vars(nbcompiler.define(PRELUDE + source, device=device))
    return eval(call.replace("(", ".stages(", 1), namespace)


def shown(graph):
    """A graph's text with its constants in place, and with no places, fallbacks or type `Any`."""
    text, constants = "", {}
    for line, node in text_lines(graph, hidden=("fallback",)):
        if line.startswith("with "):
            constants = {}
        if node and node.kind == "prim::Constant":
            constants[f"%{node.output.name}"] = spell(node.attrs["value"])
        else:
            line = re.sub(r"  # \S+$| : Any\b", "", line)
            text += re.sub(r"%\w+(\.\d+)?", lambda name, known=constants: known.get(name[0], name[0]), line) + "\n"
    return text


def read(path):
    cases = []
    for text in re.split(r"^## ", path.read_text(), flags=re.MULTILINE)[1:]:
        title, _, rest = text.partition("\n")
        python = "".join(re.findall(r"^#> ?(.*\n)", rest, flags=re.MULTILINE))
        before, after = re.sub(r"^#>.*\n", "", rest, flags=re.MULTILINE).split(ARROW)
        cases.append(Case(path, title, python, before, after.rstrip() + "\n"))
    return cases


def rewrite(path):
    cases = []
    for case in read(path):
        before, after = map(shown, case.graphs())
        cases.append(replace(case, before=before if case.python else case.before, after=after))
    path.write_text("\n".join(map(str, cases)))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        rewrite(Path(name))
