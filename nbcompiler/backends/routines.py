"""Numba source for the primitives that call NumPy's and SciPy's own routines, in a region or in a kernel.

Many routines clear the processor's floating-point flags, so those are moved into the frame first.
"""

from __future__ import annotations

from nbcompiler.backends.loops import element_name, times
from nbcompiler.backends.signals import SignallingWriter
from nbcompiler.backends.text import as_tuple
from nbcompiler.ir.graph import Node
from nbcompiler.ops.arrays import dtype_of
from nbcompiler.ops.routines import WIDEST_SCALAR, core_axes, dtypes_in, may_raise, ufunc_named


class RoutineWriter(SignallingWriter):
    def routine(self, node: Node) -> int:
        """The first of two words of the frame that will hold a node's routine and that routine's data."""
        raise NotImplementedError

    def write_gufunc(self, node: Node) -> None:
        count, axes = node.attrs["results"], core_axes(ufunc_named(node.attrs["routine"]))
        values = [*node.inputs[count:], *node.inputs[:count]]
        arrays, result = [self.arrays[value] for value in values], self.arrays[node.inputs[0]]
        steps = [[times(s, str(dtype_of(v).itemsize)) for s in array.strides] for v, array in zip(values, arrays)]
        core_sizes = {name: size for array, names in zip(arrays, axes) for name, size in zip(names, array.sizes[1:])}
        core_steps = [step for own, names in zip(steps, axes) for step in own[1 : 1 + len(names)]]
        lists = [a.data for a in arrays], [result.sizes[0], *core_sizes.values()], [*(s[0] for s in steps), *core_steps]
        self.line("collect_float_flags(frame)")
        self.line(f"inner_loop(frame, {self.routine(node)}, {', '.join(map(as_tuple, lists))})")
        if may_raise(node.attrs["routine"]):
            self.line(f"exception_as_nan({result.data}, {result.sizes[0]})")

    def write_element(self, node: Node) -> None:
        operands, results = dtypes_in(node.attrs["loop"])
        starts = range(0, WIDEST_SCALAR * (len(operands) + len(results)), WIDEST_SCALAR)
        places = [
            start + offset
            for start, dtype in zip(starts, (*operands, *results))
            for offset in ((0, dtype.itemsize // 2) if dtype.kind == "c" else (0,))
        ]
        given, part, block = len(node.inputs), dtype_of(node.outputs[0]), self.fresh("block")
        lists = list(map(self.text, node.inputs)), list(map(str, places[:given])), list(map(str, starts))
        arguments = f"frame, {self.routine(node)}, {', '.join(map(as_tuple, lists))}, {element_name(part)}"
        self.line("collect_float_flags(frame)")
        self.line(f"{block} = inner_loop_once({arguments})")
        if may_raise(node.attrs["routine"]):
            self.line(f"exception_as_nan(advance({block}, {places[given] // part.itemsize}), 1)")
        for value, place in zip(node.outputs, places[given:]):
            self.scalars[value] = self.let(self.fresh(value.hint), f"{block}[{place // part.itemsize}]")

    def write_fortran(self, node: Node) -> None:
        """SciPy gives no warning for the flags that LAPACK raises, so they are dropped."""
        arguments = [self.parts(node.inputs[slot])[0] for slot in node.attrs["order"]]
        self.line("collect_float_flags(frame)")
        self.line(f"fortran(frame[{self.routine(node)}], {as_tuple(arguments)})")
        self.line("take_float_flags(frame)")
