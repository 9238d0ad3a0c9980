"""Applying a rule: binding its arguments, deciding operands of several types, and falling back on a library call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.schema import split_arguments
from nbcompiler.ir.types import Array, refs_in
from nbcompiler.library.numpy.broadcast import into
from nbcompiler.library.numpy.collecting import collected, has_varying_length
from nbcompiler.library.numpy.halves import refuse_halves
from nbcompiler.library.tracing.branching import decided, for_each_option, unlike_arrays
from nbcompiler.library.tracing.conversions import merge
from nbcompiler.library.tracing.probe_shapes import by_example
from nbcompiler.library.tracing.queries import (
    class_of,
    describe,
    is_array,
    is_complex,
    is_string,
    known,
    python_class,
    type_of_traced,
)
from nbcompiler.library.tracing.rules import Rule, rule_for, rule_of
from nbcompiler.library.tracing.tracer import Box, Choice, NeedsConstant, Traced, Tracer, Unsupported

NEED_AN_ARRAY = ("py::getitem", "py::setitem", "py::method", "py::getattr", "builtins::len")
MOST_AXES = 64
OF_ARRAY_LIKES: tuple[str, ...] = (
    "sum",
    "mean",
    "std",
    "var",
    "median",
    "prod",
    "max",
    "min",
    "argmax",
    "argmin",
    "any",
    "all",
    "dot",
)
OF_ARRAY_LIKES += ("cumsum", "diff", "sort", "argsort", "percentile", "quantile", "average")
"""These, like the ufuncs, start by making an array of their first argument."""


def trace(b: Tracer, node: Node, operands: Sequence[Traced]) -> list[Traced]:
    """Write the native form of a generic node, and give its outputs. Raises `Unsupported` if it has none."""
    if node.kind in NEED_AN_ARRAY:
        operands = [_as_its_array(b, operands[0]), *operands[1:]]
    receiver = operands[0] if operands else None
    rule = rule_for(node, _receiver_class(receiver))
    if rule is None:
        raise Unsupported(f"it has no native form on {describe(receiver)}")
    if rule.choices not in ("keep", "split") and (choice := unlike_arrays(operands)):
        results = for_each_option(b, choice, lambda x: tuple(trace(b, node, decided(list(operands), choice, x))))
        return list(results)
    if rule.receiver not in (None, np.ndarray):
        operands = [narrow(b, receiver, None), *operands[1:]]
    b.node = node
    result = apply(b, rule, operands, node.attrs.get("keywords", ()))
    if isinstance(result, Value) and isinstance(result.type, Array) and result.type.rank > MOST_AXES:
        raise Unsupported(f"an array has at most {MOST_AXES} axes")
    if not node.schema.variadic_results:
        return [result] if node.outputs else []
    return list(result(len(node.outputs)))


def _receiver_class(x: Traced) -> type | None:
    """A ufunc counts only if it is in the table, since any other may call the user's code."""
    options = [option for _, option in x.options if option is not None] if isinstance(x, Choice) else [x]
    if options and all(map(is_string, options)):
        return str
    if options and all(isinstance(option, Enum) for option in options):
        return Enum
    if len(options) == 1 and isinstance(options[0], Box):
        return options[0].type.cls
    if isinstance(x, np.ufunc) and rule_of(x):
        return np.ufunc
    return complex if is_complex(x) else int if python_class(x) is int else None


def apply(b: Tracer, rule: Rule, operands: Sequence[Traced], keywords: Sequence[str] = ()) -> Traced:
    undecided = [slot for slot, operand in enumerate(operands) if isinstance(operand, Choice)]
    if undecided and rule.choices != "keep":
        if rule.choices == "split" or (rule.choices == "scalars" and not any(map(_has_array, operands))):
            return _split(b, rule, operands, keywords, undecided[0])
        operands = [narrow(b, operand, None, UNBOUND) for operand in operands]
    if operands and _takes_array_like(rule) and isinstance(operands[0], Box) and has_varying_length(operands[0]):
        operands = [collected(b, operands[0]), *operands[1:]]
    args, kwargs = split_arguments(operands, keywords)
    if rule.example is None:
        return _natively(b, rule, args, kwargs)
    if rule.receiver is np.ndarray and not _has_method(args[0], rule.subject):
        raise Unsupported(f".{rule.subject} has a native form only on arrays")
    if rule.decompose is None:
        return as_library_call(b, rule.example, args, kwargs, rule.is_sized_by_data)
    try:
        return _natively(b, rule, args, kwargs)
    except Unsupported as refusal:
        if isinstance(refusal, NeedsConstant) and any(x is refusal.operand for x in operands):
            raise  # inference may yet make it one
        try:
            return as_library_call(b, rule.example, args, kwargs, rule.is_sized_by_data)
        except Unsupported as error:
            raise error if isinstance(error, NeedsConstant) else refusal from None


def _takes_array_like(rule: Rule) -> bool:
    return isinstance(rule.subject, np.ufunc) or any(rule.subject is getattr(np, name) for name in OF_ARRAY_LIKES)


def _natively(b: Tracer, rule: Rule, args: Sequence[Traced], kwargs: Mapping[str, Traced]) -> Traced:
    assert rule.decompose is not None
    refuse_halves(rule.subject, [*args, *kwargs.values()])
    own = dict(kwargs)
    out = own.pop("out", None) if rule.takes_out else None
    try:
        rule.signature.bind(*args, **own)
    except TypeError as error:
        raise Unsupported(f"these arguments have no native form ({error})") from None
    wanted = chain((parameter.annotation for parameter in rule.signature.parameters.values()), repeat(None))
    args = [_as_box(b, x) if annotation == Box.__name__ else x for x, annotation in zip(args, wanted)]
    result = rule.decompose(b, *args, **own)
    return result if out is None else into(b, out, result)


def _as_box(b: Tracer, x: Traced) -> Box:
    """A formula may hand on a container that could be None."""
    if not isinstance(box := narrow(b, x, None), Box):
        raise Unsupported(f"an object is needed here, not {describe(x)}")
    return box


def as_library_call(
    b: Tracer,
    routine: Callable[..., Any],
    args: Sequence[Traced],
    kwargs: Mapping[str, Traced],
    is_sized_by_data: bool = False,
) -> Traced:
    """Send the op to the host, and predict its result. The prediction is checked when the result enters a region."""
    b.leave_to_library()
    return by_example(b, routine, args, kwargs, is_sized_by_data)


def _has_method(x: Traced, name: str) -> bool:
    """NumPy's scalars have most methods of its arrays."""
    is_numpys = isinstance(known(x), Value | np.generic) or (is_complex(x) and class_of(x) is not complex)
    return is_array(x) or (is_numpys and hasattr(np.generic, name))


def narrow(b: Tracer, x: Traced, *ruled_out: object) -> Traced:
    """Guard against some constants among the options of a `Choice`, and give what is left."""
    if not isinstance(x, Choice):
        return x
    left = [(test, option) for test, option in x.options if all(option is not value for value in ruled_out)]
    b.guard(*(b.op("not", test) for test, option in x.options if any(option is value for value in ruled_out)))
    return left[0][1] if len(left) == 1 else Choice(tuple(left) or x.options)


def _as_its_array(b: Tracer, x: Traced) -> Traced:
    """A sum of arrays that starts from 0 is a number or an array. Whoever takes it apart expects the array."""
    arrays = [(test, option) for test, option in x.options if is_array(option)] if isinstance(x, Choice) else []
    if len(arrays) != 1:
        return x
    ((test, array),) = arrays
    b.guard(test)
    return array


def _has_array(x: Traced) -> bool:
    return any(_has_array(option) for _, option in x.options) if isinstance(x, Choice) else is_array(x)


def _split(b: Tracer, rule: Rule, operands: Sequence[Traced], keywords: Sequence[str], slot: int) -> Traced:
    """Compute every option and select one. Scalar ops cannot trap, and options that agree share their code.

    An object is only looked at in an arm of its own, since for any other option its address is a placeholder.
    """
    choice, results = operands[slot], []

    def with_option(option: Traced) -> Traced:
        return apply(b, rule, [option if operand is choice else operand for operand in operands], keywords)

    if any(refs_in(type_of_traced(choice))):
        return for_each_option(b, choice, with_option, may_refuse=lambda option: option is None)
    for test, option in choice.options:
        try:
            results.append((test, b.under(test, partial(with_option, option))))
        except Unsupported:
            if option is not None:
                raise
            b.guard(b.op("not", test))
    return merge(b, results)
