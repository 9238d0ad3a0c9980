"""The signature of an op in the module: its inputs and attributes, their defaults, and what is derived from them."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbcompiler.backends.mlir.syntax import listed, quoted, symbol
from nbcompiler.export.composite.types import ATTR, BOOL, FLOAT, INT, NUMBERS, QUANTIZED, TENSOR, TENSORS
from nbcompiler.export.composite.values import attribute
from nbcompiler.library.composite import REQUIRED, Parameter

TENSOR_NAMES = {
    *("self", "a", "b", "x", "y", "x1", "x2", "m", "v", "A", "arr", "ary", "array", "prototype", "condition"),
    *("indices", "values", "a_min", "a_max", "fill_value", "value"),
}
TENSOR_LIST_NAMES = {"arrays", "tup", "condlist", "choicelist"}
"""NumPy's signatures have no types, but they keep to these names for inputs. Anything else is an attribute."""

GIVE_TENSOR_LISTS = {
    *("split", "array_split", "hsplit", "vsplit", "dsplit", "unstack", "meshgrid", "broadcast_arrays", "nonzero"),
    *("histogram", "eig", "eigh", "qr", "slogdet", "triu_indices", "tril_indices", "unravel_index"),
}
GIVE_ATTRIBUTES = {
    *("dtype", "iinfo", "finfo", "result_type", "promote_types", "issubdtype", "can_cast", "isscalar"),
    *("shape", "ndim", "size", "broadcast_shapes", "item", "tolist", "unique", "svd", "gradient", "lstsq"),
}
"""Of NumPy's functions, these give something other than one array, or give what their arguments decide."""

PYTHON_RESULTS = {
    **dict.fromkeys(("bool", "isinstance", "any", "all", "contains", "is_", "isnan", "isinf", "isfinite"), BOOL),
    **dict.fromkeys(("int", "floor", "ceil", "trunc", "gcd", "lcm", "isqrt", "comb", "factorial"), INT),
    **dict.fromkeys(("float", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh", "erf"), FLOAT),
}

ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


class Slot(NamedTuple):
    name: str
    type: str
    default: Any = REQUIRED


@dataclass(frozen=True)
class Op:
    name: str
    signature: inspect.Signature
    """How Python binds a call. All that `*args` takes is one operand, and so is all that `**kwargs` takes."""
    slots: Sequence[Slot]
    results: Sequence[str]
    gives_tuple: bool = False

    @property
    def type(self) -> str:
        return f"({listed(slot.type for slot in self.slots)}) -> ({listed(self.results)})"

    def header(self, names: Sequence[str] | None = None) -> str:
        """The start of its definition, whose parameters have `names`; or else its declaration."""
        params = [f"{slot.type} {{{_notes(slot)}}}" for slot in self.slots]
        if names is not None:
            params = [f"{name}: {param}" for name, param in zip(names, params)]
        derived = [quoted(name) for slot in self.slots for name in _derived(slot)]
        keyword = "func.func private" if names is None else "func.func"
        text = f"{keyword} {symbol(self.name)}({listed(params)}) -> ({listed(self.results)})"
        notes = [f"nb.derived = [{listed(derived)}]"] if derived else []
        notes += ["nb.gives_tuple"] if self.gives_tuple and len(self.results) < 2 else []
        return text + (f" attributes {{{listed(notes)}}}" if notes else "")


def _derived(slot: Slot) -> list[str]:
    """What a call need not pass, since its inputs tell: each dtype, and the length of each list."""
    return {TENSOR: [f"T_{slot.name}"], TENSORS: [f"T_{slot.name}", f"N_{slot.name}"]}.get(slot.type, [])


def _notes(slot: Slot) -> str:
    default = None if slot.default is REQUIRED else attribute(slot.default) or "{unspecified}"
    return f"nb.name = {quoted(slot.name)}" + (f", nb.default = {default}" if default else "")


def composite_slot(parameter: Parameter) -> Slot:
    """An attribute is a number only if its annotation says so: a default of 0 does not rule out None, or a tuple."""
    number = next((type_ for cls, type_ in NUMBERS.items() if parameter.annotation == cls.__name__), ATTR)
    inputs = {"array": TENSOR, "arrays": TENSORS, "quantized": QUANTIZED}
    type_ = inputs.get(parameter.role, ATTR if parameter.default is None else number)
    return Slot(parameter.name, type_, parameter.default)


def library_name(function: Any) -> str:
    """Such as `np.linalg.norm`, with no private module in it."""
    name, owner = getattr(function, "__name__", type(function).__name__), getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{library_name(owner)}.{name}"
    if cls := getattr(function, "__objclass__", None):
        return f"{library_name(cls)}.{name}"
    module = getattr(function, "__module__", None) or type(owner).__module__
    if isinstance(function, np.ufunc) and module == "builtins":  # older ufuncs do not know their module
        module = "numpy" if getattr(np, name, None) is function else "scipy.special"
    first, *rest = module.lstrip("_").split(".")
    return ".".join(["np" if first == "numpy" else first, *(p for p in rest if p[0] != "_" and p != "mtrand"), name])


def library_op(function: Any, has_options: bool = False) -> Op:
    """An op that the module only declares. A ufunc that is given more than its inputs is an op of its own."""
    name, signature = library_name(function), _signature(function, has_options)
    is_numpy, short = name.startswith(("np.", "scipy.")), name.rpartition(".")[2]
    inputs = list(signature.parameters)[: function.nin] if isinstance(function, np.ufunc) else TENSOR_NAMES

    def slot(parameter: inspect.Parameter) -> Slot:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return Slot(str(parameter), ATTR)
        type_ = (dict.fromkeys(TENSOR_LIST_NAMES, TENSORS) | dict.fromkeys(inputs, TENSOR)).get(parameter.name, ATTR)
        return Slot(parameter.name, type_ if is_numpy else ATTR, parameter.default)

    slots = [slot(parameter) for parameter in signature.parameters.values()]
    if isinstance(function, np.ufunc):
        name = f"{name}.with_options" if has_options else name
        return Op(name, signature, slots, [TENSOR] * function.nout, function.nout > 1)
    result = (dict.fromkeys(GIVE_TENSOR_LISTS, TENSORS) | dict.fromkeys(GIVE_ATTRIBUTES, ATTR)).get(short, TENSOR)
    results = [result if is_numpy else PYTHON_RESULTS.get(short, ATTR)]
    return Op(name, signature, slots, [] if "setitem" in short else results)


def _signature(function: Any, has_options: bool) -> inspect.Signature:
    if isinstance(function, np.ufunc):
        names = ["x"] if function.nin == 1 else [f"x{k + 1}" for k in range(function.nin)]
        inputs = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        return inspect.Signature([*inputs, *(ANY_ARGUMENTS.parameters.values() if has_options else ())])
    try:
        return inspect.signature(function)
    except (ValueError, TypeError):
        return ANY_ARGUMENTS
