"""Loop IR as Numba source: scalars, raw pointers and `while` loops, and never an array expression.

This is the part that regions and kernels share. An array is a handful of variables, of which only those that are read
are ever set. Names such as `within` and `select` are the runtime's intrinsics.
"""

from __future__ import annotations

import re
from collections.abc import MutableMapping, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from typing import NamedTuple

import numpy as np

from nbcompiler.analysis.affine import before_wrapping
from nbcompiler.analysis.dependence import ACCESSES
from nbcompiler.backends.text import Line, Writer
from nbcompiler.ir.control import FOREVER, Loop, enclosing_loops
from nbcompiler.ir.graph import Block, Node, Value
from nbcompiler.ir.types import B8, F16, F64, I64, Array, Type
from nbcompiler.ops.arrays import ViewParts, array_type, dtype_of
from nbcompiler.ops.build.builder import SMALL
from nbcompiler.ops.scalars import SCALAR_OPS, VECTOR_KINDS

LONGEST_EXPRESSION = 80
LOADING: dict[Type, str] = {B8: "cast({}, boolean)", F16: "unpack_half({})"}
STORING: dict[Type, str] = {B8: "cast({}, uint8)", F16: "pack_half({})"}
"""For the types that lie in memory in another form than in a register."""


class Memory(NamedTuple):
    """An array. Strides count elements. `owner` keeps the memory alive, and `view` is 0 for the owner itself.

    A view that was made read-only has a negative number.
    """

    data: str
    owner: str
    view: str
    sizes: tuple[str, ...]
    strides: tuple[str, ...]

    def fields(self) -> list[str]:
        return [self.data, self.owner, self.view, *self.sizes, *self.strides]


class Parameters(NamedTuple):
    names: list[str]
    types: list[str]
    places: list[tuple[int, int]]
    """Which part of which input each one is."""


def element_name(dtype: np.dtype[np.generic]) -> str:
    """How elements lie in memory. A bool is a byte, and a half is its bits."""
    return {B8.dtype: "uint8", F16.dtype: "uint16"}.get(dtype, dtype.name)


def scalar_name(dtype: np.dtype[np.generic]) -> str:
    return {B8.dtype: "boolean", F16.dtype: "float32"}.get(dtype, dtype.name)


def literal(number: np.generic) -> str:
    text = "negative(nan)" if np.isnan(number) and np.signbit(number) else repr(number.item())
    return text if number.dtype in (B8.dtype, I64.dtype, F64.dtype) else f"{scalar_name(number.dtype)}({text})"


def times(left: str, right: str) -> str:
    if "0" in (left, right):
        return "0"
    if "1" in (left, right):
        return left if right == "1" else right
    return str(int(left) * int(right)) if left.isdigit() and right.isdigit() else f"{left} * {right}"


def plus(terms: Sequence[str]) -> str:
    return " + ".join(term for term in terms if term != "0") or "0"


class LoopWriter(Writer):
    def __init__(self) -> None:
        super().__init__()
        self.scalars: MutableMapping[Value, str] = {}
        self.arrays: dict[Value, Memory] = {}
        self.views = 0

    def text(self, value: Value) -> str:
        """An expression that can stand by itself."""
        return literal(value.constant) if value.is_constant else self.scalars[value]

    def operand(self, value: Value) -> str:
        """An expression that can stand beside an operator."""
        text = self.text(value)
        is_call = text.endswith(")") and value.node.kind in SCALAR_OPS and "(" in self.spelling(value.node)
        return text if " " not in text or is_call or value.node.kind == "scalar::select" else f"({text})"

    def named(self, value: Value) -> str:
        text = self.text(value)
        self.scalars[value] = text if " " not in text else self.let(self.fresh(value.hint), text)
        return self.scalars[value]

    def define(self, value: Value, expression: str) -> None:
        """A value that is used once, nearby, is written where it is used. Numba compiles that faster."""
        user = next(iter(value.uses)).node if len(value.uses) == 1 else None
        is_near = user is not None and user.block is value.node.block and not user.blocks
        is_inline = (
            is_near
            and user is not None
            and user.kind not in ("prim::Span", "prim::FusionGroup")
            and len(expression) < LONGEST_EXPRESSION
        )
        self.scalars[value] = expression if is_inline else self.let(self.fresh(value.hint), expression)

    def complete(self, name: str, type_: Array, given: Memory) -> Memory:
        """Replace whatever the type decides with constants, or with products of the sizes."""
        sizes = tuple(str(n) if isinstance(n, int) else size for n, size in zip(type_.shape, given.sizes))
        strides, step = ["0" if n == 1 else stride for n, stride in zip(type_.shape, given.strides)], "1"
        for axis in type_.long_axes[::-1][: {"dense": None, "rows": 1, "strided": 0}[type_.packing]]:
            strides[axis] = step if " " not in step else self.let(f"{name}_s{axis}", step)
            step = times(strides[axis], sizes[axis])
        return given._replace(sizes=sizes, strides=tuple(strides))

    def variables(self, value: Value) -> dict[int, str]:
        """Names for the parts of a value that its type leaves open, by their place among `parts`."""
        name = self.fresh(value.hint)
        if not isinstance(type_ := value.type, Array):
            return {0: name}
        axes, open_strides = (
            range(type_.rank),
            type_.long_axes[: {"dense": 0, "rows": -1, "strided": None}[type_.packing]],
        )
        sizes = {3 + k: f"{name}_n{k}" for k in axes if not isinstance(type_.shape[k], int)}
        strides = {3 + type_.rank + k: f"{name}_s{k}" for k in open_strides}
        return {0: name, 1: f"{name}_owner", 2: f"{name}_view", **sizes, **strides}

    def bind(self, value: Value, variables: dict[int, str]) -> None:
        if not isinstance(type_ := value.type, Array):
            self.scalars[value] = variables[0]
            return
        data, owner, view, *rest = (variables.get(place, "0") for place in range(3 + 2 * type_.rank))
        given = Memory(data, owner, view, tuple(rest[: type_.rank]), tuple(rest[type_.rank :]))
        self.arrays[value] = self.complete(self.fresh(value.hint), type_, given)

    def bind_all(self, inputs: Sequence[Value]) -> list[dict[int, str]]:
        variables = [self.variables(value) for value in inputs]
        for value, own in zip(inputs, variables):
            self.bind(value, own)
        return variables

    @staticmethod
    def parameters(lines: Sequence[Line], inputs: Sequence[Value], variables: Sequence[dict[int, str]]) -> Parameters:
        """Of a kernel: those variables of its inputs that its lines read."""
        used, found = {word for line in lines for word in re.findall(r"\w+", line.text)}, Parameters([], [], [])
        for slot, (value, own) in enumerate(zip(inputs, variables)):
            dtype = dtype_of(value)
            own_type = f"{element_name(dtype)}*" if isinstance(value.type, Array) else scalar_name(dtype)
            for place, name in own.items():
                if name in used:
                    found.names.append(name)
                    found.types.append("int64" if place else own_type)
                    found.places.append((slot, place))
        return found

    def parts(self, value: Value) -> list[str]:
        return self.arrays[value].fields() if isinstance(value.type, Array) else [self.text(value)]

    def flow(self, values: Sequence[Value], targets: Sequence[dict[int, str]]) -> None:
        pairs = [(name, self.parts(value)[place]) for value, own in zip(values, targets) for place, name in own.items()]
        self.assign_all([name for name, _ in pairs], [part for _, part in pairs])

    def block(self, block: Block) -> None:
        for node in block:
            self.write(node)

    def write(self, node: Node) -> None:
        self.node = node
        if node.kind in SCALAR_OPS:
            spelling = self.spelling(node)
            expression = spelling.format(*map(self.text if "(" in spelling else self.operand, node.inputs))
            is_widened = "(" not in spelling and dtype_of(node.output).kind in "iu" and node.output.type != I64
            self.define(node.output, f"{dtype_of(node.output).name}({expression})" if is_widened else expression)
        elif node.kind not in ("prim::Constant", "prim::Span"):
            getattr(self, "write_" + node.kind.partition("::")[2].lower())(node)

    def spelling(self, node: Node) -> str:
        text = SCALAR_OPS[node.kind].spelling(dtype_of(node.inputs[0]).kind) or ""
        return f"vector_{text}" if self.is_vectorised(node) else text

    @staticmethod
    def is_vectorised(node: Node) -> bool:
        """In the user's own loops the C library is used, which gives the very bits that `math` does."""
        return node.kind in VECTOR_KINDS and any(loop.is_generated for loop in enclosing_loops(node))

    def write_select(self, node: Node) -> None:
        is_checked = any(user.kind == "index::within" for user in node.output.users)
        if (
            (parts := before_wrapping(node.output))
            and is_checked
            and not any(k.is_generated for k in enclosing_loops(node))
        ):
            return self.define(node.output, f"rarely_negative({', '.join(map(self.named, parts))})")
        self.define(node.output, f"select({', '.join(map(self.text, node.inputs))})")

    def write_cast(self, node: Node) -> None:
        dtype, operand = dtype_of(node.output), self.text(node.inputs[0])
        is_half = dtype == F16.dtype
        self.define(node.output, f"round_to_half({operand})" if is_half else f"cast({operand}, {scalar_name(dtype)})")

    def write_uninitialized(self, node: Node) -> None:
        dtype = dtype_of(node.output)
        if isinstance(node.output.type, Array):
            self.bind(node.output, {0: self.let(self.fresh("nothing"), f"pointer(0, {element_name(dtype)})")})
        else:
            self.scalars[node.output] = literal(dtype.type(0))

    def write_if(self, node: Node) -> None:
        outputs = [self.variables(value) for value in node.outputs]
        for header, arm in zip((f"if {self.text(node.inputs[0])}:", "else:"), node.blocks):
            if header != "else:" or outputs or any(True for _ in arm):
                with self.suite(header):
                    self.block(arm)
                    self.node = node
                    self.flow(arm.results, outputs)
        for value, variables in zip(node.outputs, outputs):
            self.bind(value, variables)

    def write_loop(self, node: Node) -> None:
        loop = Loop(node)
        counter, carried = self.fresh(loop.item.hint), [self.variables(value) for value in loop.body.params[1:]]
        is_counted = bool(loop.item.uses or loop.stop.constant != FOREVER or loop.runs_to_end)  # Numba needs a way out
        flag = None if loop.runs_to_end else self.fresh("again")
        variables = [{0: flag}, *carried] if flag else carried
        self.flow(node.inputs[1:] if flag else node.inputs[2:], variables)
        tests = [flag] if flag else []
        if is_counted:
            self.line(f"{counter} = {self.text(loop.start)}")
            tests.append(f"{counter} < {self.operand(loop.stop)}")
        with self.repeating(loop, " and ".join(tests)):
            for value, own in zip(loop.body.params, [{0: counter}, *carried]):
                self.bind(value, own)
            self.block(loop.body)
            self.node = node
            self.flow(loop.body.results if flag else loop.body.results[1:], variables)
            if is_counted:
                self.line(f"{counter} += 1")
        for value, own in zip(node.outputs, carried):
            self.bind(value, own)

    def repeating(self, loop: Loop, test: str) -> AbstractContextManager[None]:
        return self.suite(f"while {test}:")

    def offset(self, array: Value, indices: Sequence[Value]) -> str:
        return plus([times(self.operand(i), stride) for i, stride in zip(indices, self.arrays[array].strides)])

    def write_load(self, node: Node) -> None:
        array, *indices = node.inputs
        element = f"{self.arrays[array].data}[{self.offset(array, indices)}]"
        expression = LOADING.get(node.output.type, "{}").format(element)
        self.scalars[node.output] = self.let(self.fresh(node.output.hint or array.hint), expression)

    def write_store(self, node: Node) -> None:
        array, value, *indices = node.inputs
        element = STORING.get(value.type, "{}").format(self.text(value))
        self.line(f"{self.arrays[array].data}[{self.offset(array, indices)}] = {element}")

    def write_size(self, node: Node) -> None:
        self.scalars[node.output] = self.arrays[node.inputs[0]].sizes[node.attrs["axis"]]

    def write_same(self, node: Node) -> None:
        first, second = (self.arrays[value] for value in node.inputs)
        tests = (f"({a} == {b})" for a, b in zip(first.fields()[1:], second.fields()[1:]))
        self.define(node.output, " & ".join([f"(address({first.data}) == address({second.data}))", *tests]))

    def write_is_dense(self, node: Node) -> None:
        memory, step, tests = self.arrays[node.inputs[0]], "1", ["True"]
        for size, stride in zip(memory.sizes[::-1], memory.strides[::-1]):
            tests.append(f"(({size} == 1) | ({stride} == {step}))")
            step = times(step, size)
        self.define(node.output, " & ".join(tests))

    def write_view(self, node: Node) -> None:
        base, name = self.arrays[node.inputs[0]], self.fresh(node.output.hint)
        starts, steps, sizes, axes = ViewParts.of(node)
        data = self.let(name, f"advance({base.data}, {self.offset(node.inputs[0], starts)})")
        moves = (plus([times(self.operand(step), base.strides[k]) for k in moved]) for step, moved in zip(steps, axes))
        strides = tuple(self.let(f"{name}_s{k}", move) for k, move in enumerate(moves))
        view = self.view_number(node)
        self.arrays[node.output] = Memory(data, base.owner, view, tuple(map(self.named, sizes)), strides)

    def view_number(self, node: Node) -> str:
        self.views += 1
        if array_type(node.output).writable:
            return str(self.views)
        if array_type(node.inputs[0]).writable:
            return str(-self.views)
        inherited = f"select({self.arrays[node.inputs[0]].view} < 0, {-self.views}, {self.views})"
        return self.let(self.fresh("view"), inherited)

    def write_reshape(self, node: Node) -> None:
        """If only this reshape exposes a new array, the result owns its data, as that of `ndarray.flatten` does."""
        source, *sizes = node.inputs
        unseen = {*ACCESSES, "prim::FusionGroup", "array::live"}
        others = {user.kind for user in source.users if user is not node} - unseen
        is_whole = source.node.kind == "array::empty" and source.node.block is node.block and not others
        is_whole &= not node.attrs.get("is_view")
        base, view = self.arrays[source], "0" if is_whole else self.view_number(node)
        self.lay_out(node.output, self.fresh(node.output.hint), base.data, base.owner, view, sizes)

    def lay_out(self, array: Value, name: str, data: str, owner: str, view: str, sizes: Sequence[Value]) -> None:
        given = Memory(data, owner, view, tuple(map(self.named, sizes)), ("0",) * len(sizes))
        self.arrays[array] = self.complete(name, array_type(array), given)

    def count(self, sizes: Sequence[Value]) -> str:
        """The number of elements. One that overflows becomes too large to allocate."""
        factors = [factor for factor in map(self.named, sizes) if factor != "1"]
        if len(factors) < 2 or all(factor.isdigit() and int(factor) <= SMALL for factor in factors):
            return reduce(times, factors, "1")
        return reduce("saturating_mul({}, {})".format, factors)

    def write_empty(self, node: Node) -> None:
        name, element = self.fresh(node.output.hint), element_name(dtype_of(node.output))
        if node.attrs["storage"] == "stack":
            self.line(f"{name} = on_stack({element}, {self.count(node.inputs)})")
            self.lay_out(node.output, name, name, "0", "0", node.inputs)
        else:
            owner = self.allocate(node, name, element, self.count(node.inputs))
            self.lay_out(node.output, name, name, owner, "0", node.inputs)

    def allocate(self, node: Node, name: str, element: str, count: str) -> str:
        """Set `name` to new memory, and give its owner."""
        raise NotImplementedError
