"""The shape rule of any NumPy routine that has no side effects, found by running it on small stand-in values.

Each size in the call is a variable. The routine is run with all of them alike, and then with some made larger; sizes
that cannot grow alone must be equal, and form a group. Each extent of the result is matched to a formula in the groups.
A size that cannot grow at all might hide in any formula, so the result's extents are then unknown.
The answer is only a prediction, since `np.linalg.eig` and its like choose a dtype from the data.
"""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import COMPLEX, F64, Array, Scalar
from nbcompiler.library.numpy.broadcast import access_of
from nbcompiler.library.tracing.queries import (
    class_of,
    constant,
    describe,
    is_array,
    is_complex,
    items_in,
    known,
    machine_value,
    python_class,
)
from nbcompiler.library.tracing.tracer import Box, Lazy, NeedsConstant, Number, Traced, Tracer, Unsupported
from nbcompiler.ops.arrays import allocate, array_type, dtype_of
from nbcompiler.ops.build.builder import Indices, fresh_type
from nbcompiler.ops.values.classes import is_named_tuple
from nbcompiler.ops.values.typeof import GENERATOR, type_of

LARGEST_KEPT = 8
"""A constant up to this stands for itself. A larger one is a variable, so that the stand-ins stay small."""
MOST_ELEMENTS = 200_000
LARGEST_GROUP = 4
OFFSETS = (0, 20)
"""Added to the stand-in floats. These are small at first, as probabilities must be, but some routines need more."""

Setting = dict[Value, int]
Group = tuple[Value, ...]
Formula = Callable[[Indices], Value]


def by_example(
    b: Tracer,
    routine: Callable[..., Any],
    args: Sequence[Traced],
    kwargs: Mapping[str, Traced],
    is_sized_by_data: bool = False,
) -> Traced:
    """A stand-in for what a routine gives. Nothing computes it, so it must follow `leave_to_library`."""
    trials = _Trials(b, routine, args, kwargs)
    base, result, groups = trials.start()
    for first, *others in (group for group in groups if set(group) <= set(trials.sizes)):
        b.guard(*(b.op("eq", first, other) for other in others))
    steps = [[2 if other is group else 0 for other in groups] for group in groups]
    steps += [list(range(1, len(groups) + 1)), list(range(len(groups), 0, -1))]
    settings = [base, *(_grown(base, dict(zip(groups, step))) for step in steps)]
    runs = [([setting[group[0]] for group in groups], *outcome) for setting in settings if (outcome := trials(setting))]
    has_formulas = not is_sized_by_data and _all_can_grow(base, groups)

    def extent(seen: Sequence[int]) -> Value:
        for formula in _formulas(b, [at for at, _ in runs], seen) if has_formulas else ():
            if all(formula([*map(b.index, at)]).constant == length for (at, _), length in zip(runs, seen)):
                return formula([group[0] for group in groups])
        return b.uninitialized(Scalar(np.int64))

    def convert(results: Sequence[Any]) -> Traced:
        first, type_ = results[0], type_of(results[0])
        if isinstance(first, tuple) and len({len(result) for result in results}) == 1:
            fields = tuple(map(convert, zip(*results)))
            return Lazy(type(first), fields) if is_named_tuple(type(first)) else fields
        if isinstance(type_, Array) and len({np.ndim(result) for result in results}) == 1:
            sizes = [extent(lengths) for lengths in zip(*map(np.shape, results))]
            fresh = fresh_type(sizes, type_.dtype, type_.order)
            return b.value("array::empty", sizes, replace(fresh, packing=type_.packing, **access_of(type_)))
        if isinstance(type_, Scalar):
            value = b.uninitialized(Scalar(type_.dtype.type))
            return Number(value) if type_.is_python else value
        if type(first) in COMPLEX:
            return Lazy(type(first), tuple(Number(b.uninitialized(F64)) for _ in range(2)))
        if first is not None:
            raise Unsupported(f"native code cannot hold its result ({getattr(first, 'dtype', type(first).__name__)})")
        return None

    return convert([result, *(outcome for _, outcome in runs[1:])])


def _all_can_grow(base: Setting, groups: Sequence[Group]) -> bool:
    return sum(map(len, groups)) == len(base)


def _grown(base: Setting, steps: Mapping[Group, int]) -> Setting:
    return base | {variable: base[variable] + step for group, step in steps.items() for variable in group}


def _formulas(b: Tracer, points: Sequence[Sequence[int]], seen: Sequence[int]) -> Iterator[Formula]:
    """Guesses at an extent, from the lengths seen at some points. Point k + 1 is point 0 with group k grown by 2."""
    slopes = [(length - seen[0]) // 2 for length in seen[1 : len(points[0]) + 1]]
    offset = seen[0] - sum(slope * size for slope, size in zip(slopes, points[0]))
    moving = [k for k, slope in enumerate(slopes) if slope]
    yield lambda sizes: reduce(b.add, (b.mul(sizes[k], slopes[k]) for k in moving), b.index(offset))
    yield lambda sizes: b.mul(b.product([sizes[k] for k in moving]), seen[0] // math.prod(points[0][k] for k in moving))
    for k in range(len(points[0])):
        yield lambda sizes, k=k: b.add(b.op("floordiv", sizes[k], 2), 1)  # type: ignore[misc]


def _filled(type_: Array, sizes: Sequence[int], offset: int) -> np.ndarray[Any, Any]:
    """Data that routines accept: rising vectors, valid indices, and square matrices that are positive definite."""
    array = allocate(type_, sizes)
    array[...] = np.indices(sizes).sum(0) + (1 if type_.dtype.kind in "fc" else 0)
    if len(sizes) > 1:
        diagonal = np.eye(sizes[-2], sizes[-1])
        array[...] = 1 + sizes[-1] * diagonal if type_.dtype.kind in "fc" else diagonal
    if type_.dtype.kind in "fc":
        array /= 2 * max(sizes, default=0) + 1
        array += offset
    return array


class _Trials:
    def __init__(
        self, b: Tracer, routine: Callable[..., Any], args: Sequence[Traced], kwargs: Mapping[str, Traced]
    ) -> None:
        self.b, self.routine, self.args = b, routine, args
        self.kwargs = {name: constant(x, name) if name.startswith("ax") else x for name, x in kwargs.items()}
        self.sizes: list[Value] = []
        self.counts: dict[Value, Traced] = {}
        self.kept, self.offset = set[int](), OFFSETS[0]
        for x in map(known, items_in([*args, *self.kwargs.values()])):
            self.admit(x)

    def admit(self, x: Traced) -> None:
        if is_array(x):
            sizes = self.b.shape(x)
            self.sizes += [size for size in sizes if not size.is_constant or size.constant > LARGEST_KEPT]
            self.kept |= {int(size.constant) for size in sizes if size not in self.sizes}
        elif is_complex(x) or _is_generator(x):
            return
        elif isinstance(x, Number | Value | int | np.integer):
            value = machine_value(self.b, x)
            if python_class(x) is bool:
                constant(x, "a flag")
            elif dtype_of(value).kind in "iu" and (not value.is_constant or value.constant > LARGEST_KEPT):
                self.counts[value] = x
        elif not (x is None or isinstance(x, str | float | np.generic | np.dtype | np.ufunc) or _is_number_class(x)):
            raise Unsupported(f"it takes {describe(x)}")

    def stand_in(self, x: Traced, setting: Setting) -> Any:
        if type(x := known(x)) in (tuple, list):
            return type(x)(self.stand_in(item, setting) for item in x)
        if is_array(x):
            sizes = [setting[size] if size in setting else int(size.constant) for size in self.b.shape(x)]
            if math.prod(sizes) > MOST_ELEMENTS:
                raise MemoryError
            return _filled(array_type(x), sizes, self.offset)
        if is_complex(x):
            return class_of(x)(0.5 + 0.25j)
        if _is_generator(x):
            return np.random.default_rng(0)
        if not isinstance(x, Number | Value | int | np.integer):
            return x
        value = machine_value(self.b, x)
        number = setting.get(value, value.constant if value.is_constant else 0.5 + self.offset)
        return (python_class(x) or dtype_of(value).type)(number)

    def __call__(self, setting: Setting) -> tuple[Any] | None:
        """The result, in a tuple, unless the routine refuses these sizes."""
        if math.prod(setting[count] for count in self.counts) > MOST_ELEMENTS:
            return None
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                named = {name: self.stand_in(x, setting) for name, x in self.kwargs.items()}
                return (self.routine(*self.stand_in(list(self.args), setting), **named),)
            except Exception:
                return None

    def successes(self) -> Iterator[tuple[Setting, Any]]:
        for size in (5, *sorted(self.kept - {0, 1}), 3):
            alike = dict.fromkeys(self.sizes, size)
            for counts in (itertools.count(2), range(3 * len(self.counts), 0, -3), itertools.repeat(size)):
                if outcome := self(setting := dict(zip(self.counts, counts)) | alike):
                    yield setting, outcome[0]

    def start(self) -> tuple[Setting, Any, list[Group]]:
        """A setting that the routine accepts, with its result and its groups. If there is one, all of it can grow."""
        for self.offset in OFFSETS:
            found = []
            for setting, result in self.successes():
                found.append((setting, result, groups := self.groups(setting)))
                if _all_can_grow(setting, groups):
                    return found[-1]
            if found:
                return found[0]
        self.offset = OFFSETS[0]
        unknown = [x for value, x in self.counts.items() if not value.is_constant]
        if unknown and self(dict.fromkeys(self.counts, 0) | dict.fromkeys(self.sizes, 5)):
            raise NeedsConstant("the axis is not a constant", unknown[0])
        raise Unsupported("NumPy refuses stand-ins for these arguments")

    def groups(self, base: Setting) -> list[Group]:
        """The least sets of variables that can grow. A variable that cannot grow at all is in none."""
        found, left = list[Group](), list(base)
        for count in dict.fromkeys([*range(1, LARGEST_GROUP + 1), len(left)]):
            for group in itertools.islice(itertools.combinations(left, count), 128):
                if group and set(group) <= set(left) and self(_grown(base, {group: 2})):
                    found.append(tuple(sorted(group, key=lambda variable: not variable.is_constant)))
                    left = [variable for variable in left if variable not in group]
        return found


def _is_generator(x: Traced) -> bool:
    return isinstance(x, Box) and x.type == GENERATOR


def _is_number_class(x: Traced) -> bool:
    return isinstance(x, type) and (x in (bool, int, float, complex) or x.__module__ == "numpy")
