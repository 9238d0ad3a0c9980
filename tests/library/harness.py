"""Runs one row both ways, and compares answers, layouts, inferred types and placement."""

import ast
import itertools
import warnings
from functools import cache
from unittest import mock

import numpy as np

import nbcompiler
from nbcompiler import interpreter, pipeline
from nbcompiler.ir import types
from nbcompiler.ir.sizes import Size
from nbcompiler.ops.values.typeof import type_of
from nbcompiler.passes.regions.form_regions import TOO_SMALL
from nbcompiler.passes.regions.report import in_python
from nbcompiler.passes.types.type_rules import type_at_use
from tests.graphs import dispatcher_of
from tests.library.operands import NAMES, operand
from tests.oracle import difference, observe

PRELUDE = """
import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
import scipy.stats
from scipy import special
"""
STEPS = pipeline.AFTER_FRONT_END


class Row:
    def __init__(self, text, in_loop=False):
        *statements, last = ast.parse(text).body
        used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
        self.text, self.names = text, [name for name in NAMES if name in used]
        body = [*map(ast.unparse, statements), ("return " if isinstance(last, ast.Expr) else "") + ast.unparse(last)]
        if in_loop:
            body = ["for _ in range(2):", f"    result = {text}", "return result"]
        source = PRELUDE + f"def f({', '.join(self.names)}):\n" + "".join(f"    {line}\n" for line in body)
        self.function = nbcompiler.define(source).f

    def arguments(self, variant):
        np.random.seed(0)
        return tuple(operand(name, variant) for name in self.names)

    def outcome(self, run, variant):
        """All that the oracle sees, the result itself, and what the global stream gives next."""
        results = []

        def keep(*arguments):
            results.append(run(*arguments))
            return results[0], np.random.random()

        return observe(keep, self.arguments(variant)), results

    def compile(self, variant):
        """The graph once it has types, and once it is decomposed."""
        dispatcher = dispatcher_of(self.function)
        graph, call = dispatcher.graph.copy(), dispatcher.describe(self.arguments(variant))
        for step, _ in pipeline.run_passes(graph, STEPS, call):
            if step.name == "name sizes":
                inferred = [type_at_use(value) for value in (*graph.inputs, *graph.outputs)]
            if step.name == "decompose":
                return graph, inferred

    def check(self, variant, run, warns=True):
        want, wanted = self.outcome(self.function.py_func, variant)
        got, given = self.outcome(run, variant)
        assert (problem := difference(want, got, slack=4, warns=warns)) is None, problem
        for theirs, ours in zip(arrays_in(wanted), arrays_in(given)):
            assert layout(ours) == layout(theirs), f"the layout is {layout(ours)}, not {layout(theirs)}"
        return wanted

    def check_decomposed(self, variant):
        """Gives the placement and the inferred type, or None if NumPy raises. A failed guard counts as Python."""
        graph, (*given, inferred) = self.compile(variant)
        graph.lint()
        with mock.patch.object(interpreter, "Continuation", wraps=interpreter.Continuation) as finish:
            wanted = self.check(variant, lambda *arguments: interpreter.interpret(graph, arguments)[0], warns=False)
        kinds = {node.kind for node in graph.walk()}
        if not wanted or finish.called or any(found.reason != TOO_SMALL for found in in_python(graph)):
            return ("python", inferred) if wanted else None
        if "prim::LibraryCall" not in kinds:
            assert_type(wanted[0], inferred, sizes_in(given, self.arguments(variant)), is_exact=False)
        return "library" if "prim::LibraryCall" in kinds else "native", inferred

    def check_type(self, variant):
        _, (*given, inferred) = self.compile(variant)
        with warnings.catch_warnings(action="ignore"):
            result = self.function.py_func(*self.arguments(variant))
        assert_type(result, inferred, sizes_in(given, self.arguments(variant)))


row = cache(Row)


def arrays_in(value):
    if isinstance(value, tuple | list):
        return list(itertools.chain.from_iterable(map(arrays_in, value)))
    return [value] if isinstance(value, np.ndarray) else []


def layout(array):
    """The order of the axes in memory, whether there are gaps, and whether it can be written."""
    long = [axis for axis, size in enumerate(array.shape) if size > 1 and array.size]
    order = sorted(long, key=lambda axis: -abs(array.strides[axis]))
    return order, array.flags.c_contiguous, array.flags.f_contiguous, array.flags.writeable


def sizes_in(given, arguments):
    sizes = {}
    for type_, argument in zip(given, arguments):
        if isinstance(type_, types.Array):
            sizes |= {str(extent): size for extent, size in zip(type_.shape, argument.shape)}
        elif isinstance(type_, types.Scalar):
            sizes[str(type_.size)] = argument
    return sizes


def assert_type(value, type_, sizes, is_exact=True):
    """Named sizes must be right too, though they leave out the clamps that matter only for very short arrays."""
    if isinstance(type_, types.Array):
        assert (type(value), value.dtype, value.ndim) == (np.ndarray, type_.dtype, type_.rank), f"inferred {type_}"
        for extent, size in zip(type_.shape, value.shape):
            if isinstance(extent, Size) and str(extent).isidentifier():
                sizes.setdefault(str(extent), size)  # a new symbol stands for the first length that it is given to
            if isinstance(extent, int) or (is_exact and extent is not None and set(extent.symbols) <= sizes.keys()):
                assert Size.of(extent).evaluate(sizes) == size, f"inferred {type_} for {value.shape}"
    elif isinstance(type_, types.Record) and type_.cls in types.COMPLEX:
        assert type(value) is type_.cls, f"inferred {type_}"
    elif isinstance(type_, types.Record):
        assert isinstance(value, type_.cls) and len(value) == len(type_.fields), f"inferred {type_}"
        for item, field in zip(value, type_.fields):
            assert_type(item, field, sizes, is_exact)
    elif isinstance(type_, types.Literal):
        assert value == type_.value
    else:
        assert isinstance(type_, types.Scalar) and types.Scalar(type_.cls) == type_of(value), f"inferred {type_}"
