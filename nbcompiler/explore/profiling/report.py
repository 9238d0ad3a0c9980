"""What a profile holds."""

from __future__ import annotations

import linecache
from dataclasses import asdict, dataclass, field

from nbcompiler_widgets.profile_table import profile_html, profile_text

from nbcompiler.explore.nests import Place
from nbcompiler.explore.profiling.kernels import KernelProfile


@dataclass
class Line:
    """Times are for one call. They leave out the user's functions that the line calls, whose lines have their own."""

    number: int
    text: str
    function: str
    file: str = field(repr=False)
    seconds: float = 0.0
    python_seconds: float | None = None
    seconds_with_helpers: float = 0.0
    placement: str | None = None
    """Where most of its time went: `native`, `library` or `python`."""
    allocated: int = 0
    exits: int = 0
    groups: list[str] = field(default_factory=list)
    reason: str | None = None
    remedy: str | None = None
    remarks: list[str] = field(default_factory=list)


def blank_line(place: Place) -> Line:
    return Line(place.line, linecache.getline(place.file, place.line).rstrip(), place.function, place.file)


@dataclass
class Group:
    """Lines that run as one loop. Its time is measured, and each line's part of that is judged by its operations."""

    name: str
    numbers: list[int]
    seconds: float
    kernel: KernelProfile | None


@dataclass
class Cost:
    """What one region, library call or Python op cost in one call of the function."""

    node: str
    calls: int = 0
    seconds: float = 0.0
    allocated: int = 0
    """The most bytes that each call held at once, summed over the calls."""


@dataclass(repr=False)
class Profile:
    title: str
    seconds: float
    plain_seconds: float | None
    compile_seconds: float
    lines: list[Line]
    groups: list[Group]
    kernels: list[KernelProfile]
    seconds_by_node: dict[str, float]
    """With all that is inside each."""
    bytes_by_node: dict[str, int]
    distortion: float | None = None
    """How much longer a call took while it was sampled, as a fraction."""
    is_steady: bool = True
    """Whether most calls took nearly the best time. On a busy machine they do not, and the shares are rough."""
    costs: list[Cost] = field(default_factory=list)

    @property
    def costliest(self) -> Line:
        return max(self.lines, key=lambda line: line.seconds)

    def __repr__(self) -> str:
        return profile_text(asdict(self))

    def _repr_html_(self) -> str:
        return profile_html(asdict(self))
