"""What the passes that specialise a graph know about the call, and what they take for granted about the world."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nbcompiler.frontend.unit import Unit
from nbcompiler.ir.graph import Graph, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import Type
from nbcompiler.ops.values.trees import Tree
from nbcompiler.ops.values.variables import Variable, read_cell

T = TypeVar("T")
Assumption = tuple[Variable | Callable[[], Any], Any]
"""A variable or another way to look something up, and the very object that it must still give."""
ArgumentTest = tuple[int, Callable[[Any], bool]]
"""The position of an argument, and what must hold of it beyond its type."""


@dataclass
class Call:
    types: list[Type]
    arguments: Sequence[Any]
    front_end: Callable[[Unit], Graph]
    function: Any = None
    """The user's function. None for a cell's statements, and for a region that is compiled again."""
    device: str = "cpu"
    may_leave: bool = True
    """Whether native code may count on leaving for Python in the ordinary course of a loop, and on coming back."""
    must_compile: bool = False
    """Whether the graph differs on purpose from the user's function, as it does once `is_scripting()` is folded."""
    shared: bool = False
    """Whether the arrays that reach the graph may overlap."""
    strict: bool = False
    """Whether ordinary type hints are checked too."""
    has_annotations: bool = False
    """Whether other types of arguments may be refused, and so must be looked at."""
    general: Collection[Hashable] = ()
    """The variables that have held too many strings or functions to compile for each."""
    assumptions: dict[Hashable, Assumption] = field(default_factory=dict)
    tests: list[ArgumentTest] = field(default_factory=list)
    adopted: dict[Hashable, Type] = field(default_factory=dict)
    """For the inputs, and the keys of the variables, whose containers are copied in, their types in depth."""
    kinds_by_key: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The kinds of value that the dicts among those hold under each string."""
    infer: Callable[[Graph, Call], object] | None = None
    """Runs the passes up to inference, for a function that is typed and not inlined."""
    differentiated: dict[int, Tree | None] = field(default_factory=dict)
    """For a gradient, the positions of the arguments that it is taken by, and the containers to build of each."""
    wants_value: bool = True
    """Whether a gradient must give the function's own result too."""
    states: dict[Hashable, Any] = field(default_factory=dict)

    def state(self, make: Callable[[Graph, Call], T], graph: Graph) -> T:
        """What some passes remember from one round of inference to the next. It is made when first asked for."""
        if (make, graph) not in self.states:
            self.states[make, graph] = make(graph, self)
        return self.states[make, graph]  # type: ignore[no-any-return]


def example_of(value: Value, call: Call) -> Any:
    """What a value is in this call, if it can be read before anything runs, and otherwise `unbound`."""
    node = value.node
    if node.kind == "py::peek":
        return node.attrs["variable"].get()
    if node.kind == "py::captured":
        function = example_of(node.inputs[0], call)
        return UNBOUND if function is UNBOUND else read_cell(function.__closure__[node.attrs["index"]])
    is_input = node is node.graph.block.head and len(call.arguments) == len(node.outputs)
    return call.arguments[node.outputs.index(value)] if is_input else UNBOUND
