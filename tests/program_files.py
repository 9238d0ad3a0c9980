"""A program file is a notebook cell, then the line `# --- calls`, then a generator `calls()` in plain Python that
yields `(function, arguments)`. The benchmarks and the conformance cases are both written so."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MARK = "# --- calls\n"
BENCHMARKS = Path(__file__).parent.parent / "benchmarks" / "programs"
CASES = Path(__file__).parent / "programs"


@dataclass(frozen=True)
class ProgramFile:
    path: Path

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def cell(self) -> str:
        return self.path.read_text(encoding="utf-8").partition(MARK)[0]

    def calls(self, namespace: dict[str, Any]) -> Iterator[tuple[Any, tuple]]:
        """Each function and fresh arguments for it, given the namespace in which the cell has run."""
        exec(self.path.read_text(encoding="utf-8").partition(MARK)[2], namespace)
        return namespace["calls"]()


def find(*paths: Path) -> list[ProgramFile]:
    """The program files among, or below, `paths`."""
    return [ProgramFile(file) for path in paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
