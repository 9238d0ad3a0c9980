"""A Hypothesis strategy for whole programs, with their arguments."""

from dataclasses import dataclass

from hypothesis import strategies as st

from tests.fuzz.arguments import LARGE_SIZES, SMALL_SIZES, write_calls
from tests.fuzz.boundary import BoundaryStatements
from tests.fuzz.containers import ContainerStatements
from tests.fuzz.nests import Nests
from tests.fuzz.objects import ObjectStatements
from tests.fuzz.statements import Statements

WRITERS = {
    "arrays": Statements,
    "objects": ObjectStatements,
    "boundary": BoundaryStatements,
    "containers": ContainerStatements,
    "nests": Nests,
}


@dataclass(frozen=True)
class Program:
    source: str
    """Defines `f`, given `np` and `math`."""
    calls: tuple[str, ...]
    """Each is the text that makes one set of arguments."""
    large_calls: tuple[str, ...] = ()
    """Too large for the reference interpreter."""

    def __repr__(self):
        return "\n# with\n".join([self.source, *self.calls, *self.large_calls])


@st.composite
def programs(draw, kind="arrays"):
    writer = WRITERS[kind](draw(st.randoms(use_true_random=True)))
    lines = writer.program()
    calls = writer.calls() if isinstance(writer, Nests) else write_calls(writer, _sizes(writer))
    return Program("\n".join(lines) + "\n", calls[:2], calls[2:])


def _sizes(writer):
    sizes = [writer.one_of(*SMALL_SIZES), writer.weighted((4, (4, 6)), (1, (1, 3)), (1, (3, 1)))]
    return sizes + ([writer.one_of(*LARGE_SIZES)] if writer.has_large_arrays else [])
