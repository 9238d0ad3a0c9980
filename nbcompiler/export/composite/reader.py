"""A module of compositions as Python again: each function becomes a composite op, and each `nb` op what it stands for.

The compiler then opens and lowers those as it does any others, once a call has given them dtypes and ranks.

    %t = func.call @np.add(%x, %y)         v2 = np.add(v0, v1)
    %s = "nb.shape_of"(%t)           ->    v3 = np.shape(v2)

Of the module's text only numbers, strings and checked identifiers enter the source.
"""

from __future__ import annotations

import builtins
import inspect
import keyword
import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

from nbcompiler.backends.text import Writer, as_tuple, source_of
from nbcompiler.export.composite.operators import PURE_BUILTINS
from nbcompiler.export.composite.text import Attributes, Statement, read_module, unquoted
from nbcompiler.export.composite.types import ATTR
from nbcompiler.ir.errors import ParseError
from nbcompiler.library.composite import REQUIRED
from nbcompiler.ops.python import COMPARISONS, IN_PLACE, OPERATORS

FORMS = {
    **{
        f"arith.{name}{kind}": f"{{}} {symbol} {{}}"
        for name, symbol in zip(("add", "sub", "mul"), "+-*")
        for kind in "if"
    },
    **{"arith.divf": "{} / {}", "arith.floordivsi": "{} // {}", "arith.ceildivsi": "-(-{} // {})", "arith.negf": "-{}"},
    **{"arith.andi": "{} & {}", "arith.ori": "{} | {}", "arith.xori": "{} ^ {}", "arith.extui": "{} + 0"},
    **{
        "arith.minsi": "builtins.min({}, {})",
        "arith.maxsi": "builtins.max({}, {})",
        "arith.select": "{1} if {0} else {2}",
    },
    **dict.fromkeys(("arith.sitofp", "arith.uitofp"), "{} * 1.0"),
    **{"shape.rank": "builtins.len({})", "shape.num_elements": "math.prod({})", "shape.get_extent": "{}[{}]"},
    **{"nb.shape_of": "np.shape({})", "nb.truth": "builtins.bool({})", "nb.is_none": "{} is None"},
    **{f"nb.{name}_of": f"{{}}.{name}" for name in ("dtype", "raw", "scale", "zero_point")},
    **{"nb.build_list": "[{all}]", "nb.build_quantized": "QuantizedArray({all})"},
    **{
        "nb.append": "{}.append({})",
        "nb.extend": "{}.extend({})",
        "nb.length": "builtins.len({})",
        "nb.get_element": "{}[{}]",
    },
}
"""The ops that are one expression."""
RETYPING = ("nb.cast", "nb.to_tensor", "shape.size_to_index", "arith.index_cast")
SYNTAX = {
    **{op.name: f"{{}} {op.symbol} {{}}" for op in OPERATORS.values()},
    **{name: f"{OPERATORS[f'py::{name}'].symbol}{{}}" for name in ("neg", "pos", "invert")},
    **{"getitem": "{}[{}]", "setitem": "{}[{}] = {}", "contains": "{1} in {0}", "is": "{} is {}"},
}
"""The functions of `operator` and the special methods of arrays, by their names less any underscores."""
PREDICATES = {name: symbol for name, symbol, _ in COMPARISONS.values()}
ITERATORS = ("builtins.zip", "builtins.enumerate", "builtins.reversed")
PACKAGES = {"np": "numpy", "numpy": "numpy", "scipy": "scipy", "math": "math", "operator": "operator"}
HEADER = """import builtins
import math
import numpy as np
from nbcompiler import composite
from nbcompiler.library.quantized import QuantizedArray
"""
RESERVED = ("builtins", "math", "np", "operator", "scipy", "QuantizedArray")
LEFT_OUT = "..."


@dataclass
class Function:
    """A function of the module. It is only declared if its op has no region."""

    op: Statement
    symbol: str
    values: list[str]
    names: list[str]
    defaults: list[Any]
    gives_tuple: bool


def _function(op: Statement) -> Function:
    if op.name != "func.func":
        op.fail(f"expected a function, found {op.name}")
    reader, values, notes = Attributes(op), list[str](), list[dict[str, Any]]()
    reader.accept("private")
    symbol = unquoted(reader.next()[1:])
    reader.next()
    while (token := reader.next()) != ")":
        values += [token] if token[0] == "%" else []
        notes += [dict(reader.items(reader.entry, "}"))] if token == "{" else []
    if not all(isinstance(note.get("nb.name"), str) for note in notes) or len(values) > len(notes):
        op.fail("each parameter needs its nb.name")
    names, defaults = [note["nb.name"] for note in notes], [note.get("nb.default", REQUIRED) for note in notes]
    return Function(op, symbol, values, names, defaults, "nb.gives_tuple" in op.tokens)


def _identifier(name: Any, op: Statement) -> str:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        op.fail(f"{name!r} is no name in Python")
    return name


def as_python(text: str, others: Mapping[str, Any]) -> tuple[str, dict[str, Any], dict[str, str]]:
    """The source, the globals that it needs, and for each function of the module its name there.

    `others` has the composite ops that the module only declares.
    """
    writer = _PythonWriter([_function(op) for op in read_module(text)], others)
    for function in writer.functions.values():
        if function.op.regions:
            writer.function(function)
    imports = "".join(f"import {module}\n" for module in sorted(writer.modules))
    return HEADER + imports + source_of(writer.lines), writer.objects, writer.defined


class _PythonWriter(Writer):
    def __init__(self, functions: Sequence[Function], others: Mapping[str, Any]) -> None:
        super().__init__()
        self.functions, self.others = {function.symbol: function for function in functions}, others
        self.taken = {name for function in functions for name in function.names}
        self.defined = {f.symbol: self.fresh(f.symbol) for f in functions if f.op.regions}
        self.modules, self.objects = set[str](), dict[str, Any]()
        self.texts: dict[str, str] = {}
        """For each value, a variable, or a constant that is written in its place."""
        self.tuples: dict[str, list[str]] = {}

    def fresh(self, hint: str) -> str:
        return self.fresh(hint) if (name := super().fresh(hint)) in self.taken else name

    def function(self, function: Function) -> None:
        """Every parameter is an attribute to `composite`, since a tensor may stand for a number."""
        parameters, has_defaults = list[str](), False
        for name, default in zip(function.names, function.defaults):
            is_required = default is REQUIRED or (type(default) is dict and "unspecified" in default)
            parameters += ["*"] if is_required and has_defaults and "*" not in parameters else []
            value = "" if is_required else f" = {self.literal(default, function.op)}"
            if _identifier(name, function.op) in RESERVED:
                function.op.fail(f"a parameter cannot be called {name}")
            parameters.append(f"{name}: object{value}")
            has_defaults |= not is_required
        self.line("@composite")
        with self.suite(f"def {self.defined[function.symbol]}({', '.join(parameters)}):"):
            self.texts, self.tuples = dict(zip(function.values, function.names)), {}
            results = self.block(function.op.regions[0])
            self.line(f"return {as_tuple(results) if function.gives_tuple else ', '.join(results)}")

    def literal(self, value: Any, op: Statement) -> str:
        match value:
            case tuple():
                return as_tuple([self.literal(item, op) for item in value])
            case {"list": tuple(items)}:
                return f"[{', '.join(self.literal(item, op) for item in items)}]"
            case {"dtype": str(name)}:
                return f"np.{name}" if name in vars(np) and name.isidentifier() else f"np.dtype({name!r})"
            case {"python": "Ellipsis"}:
                return "(...)"
            case {"python": str(name)} if name.rstrip(")").endswith("j"):
                return f"builtins.complex({name!r})"
            case {"python": str(name)}:
                return self.library(name, op, is_class=True)[0]
            case np.ndarray() | np.generic():
                numbers = self.literal(tuple(value.ravel().tolist()), op)
                return f"np.array({numbers}, np.{value.dtype.name}).reshape({value.shape})[()]"
            case dict():
                op.fail(f"{value} stands for no value")
        if type(value) is float and not math.isfinite(value):
            return "math.nan" if math.isnan(value) else f"({'-' * (value < 0)}math.inf)"
        return f"({value!r})" if repr(value).startswith("-") else repr(value)

    def library(self, symbol: str, op: Statement, is_class: bool = False) -> tuple[str, Any]:
        """How the source names one of a library's functions or classes, and that object."""
        package, *path = (_identifier(part, op) for part in symbol.removesuffix(".with_options").split("."))
        try:
            found: Any = reduce(getattr, path, builtins if package == "builtins" else import_module(PACKAGES[package]))
        except (AttributeError, KeyError):
            op.fail(f"{symbol} is only declared, and is not among the ops that were given")
        is_pure = found in (*PURE_BUILTINS, getattr) or (is_class and isinstance(found, type))
        if package == "builtins" and not is_pure:
            op.fail(f"{symbol} is no function of arrays and numbers")
        self.modules.update([package] if package in ("scipy", "operator") else [])
        return ".".join(["np" if package == "numpy" else package, *path]), found

    def operands(self, op: Statement, values: Sequence[str] | None = None) -> list[str]:
        missing = [value for value in (op.values if values is None else values) if value not in self.texts]
        if missing:
            op.fail(f"{missing[0]} is not defined")
        return [self.texts[value] for value in (op.values if values is None else values)]

    def declare(self, values: Sequence[str]) -> list[str]:
        for value in values:  # regions that lie side by side may use the same names
            self.texts[value] = self.fresh(re.sub(r"_\d+$", "", value[1:]))
            self.tuples.pop(value, None)
        return [self.texts[value] for value in values]

    def assign(self, op: Statement, expression: str) -> None:
        self.line(f"{', '.join(self.declare(op.results))} = {expression}" if op.results else expression)

    def block(self, ops: Sequence[Statement]) -> list[str]:
        """Gives what its last op passes on."""
        for op in ops:
            if op.name in ("scf.yield", "scf.condition", "func.return", "return"):
                return self.operands(op)
            try:
                self.operation(op)
            except ParseError:
                raise
            except (LookupError, TypeError, ValueError):
                op.fail(f"{op.name} has the wrong operands, results or attributes")
        return []

    def operation(self, op: Statement) -> None:
        match op.name:
            case "scf.if" | "scf.for" | "scf.while":
                getattr(self, f"write_{op.name[4:]}")(op)
            case "func.call" | "call":
                self.call(op)
            case "cf.assert":
                with self.suite(f"if not {self.operands(op)[0]}:"):
                    self.line(f"raise AssertionError({unquoted(op.tokens[-1])!r})")
            case "arith.cmpi" | "arith.cmpf" if symbol := PREDICATES.get(op.tokens[0][-2:]):
                self.assign(op, f" {symbol} ".join(self.operands(op)))
            case "arith.constant" | "nb.constant" | "nb.default" | "ub.poison" | "nb.build_tuple" | "shape.const_size":
                self.name_in_place(op)
            case name if name in RETYPING:
                (source,), (result,) = op.values, op.results
                self.bind([result], self.operands(op))
                self.tuples.update({result: self.tuples[source]} if source in self.tuples else {})
            case name if name in FORMS:
                operands = self.operands(op)
                if name in ("nb.length", "nb.get_element") and op.tokens[op.tokens.index(":") + 2] == ATTR:
                    operands[0] = f"builtins.list({operands[0]})"  # it may be a dict, whose items are its keys
                self.assign(op, FORMS[name].format(*operands, all=", ".join(operands)))
            case _:
                op.fail(f"{op.name} is no op of the composite level")

    def name_in_place(self, op: Statement) -> None:
        (result,) = op.results
        self.declare([result])
        if op.name == "nb.build_tuple":
            self.tuples[result] = self.operands(op)
            self.texts[result] = as_tuple(self.tuples[result])
        elif op.name in ("nb.default", "ub.poison"):
            self.texts[result] = LEFT_OUT if op.name == "nb.default" else "None"
        else:
            value = Attributes(op, 2).value()["value"] if op.name == "nb.constant" else Attributes(op).value()
            self.texts[result] = self.literal(value, op)
            self.tuples.update({result: [self.literal(item, op) for item in value]} if type(value) is tuple else {})
            if isinstance(value, np.ndarray) or (type(value) is dict and "list" in value):  # it may be changed
                self.assign(op, self.texts[result])

    def write_if(self, op: Statement) -> None:
        (condition,), results = self.operands(op), [self.fresh(value[1:]) for value in op.results]
        for header, region in zip((f"if {condition}:", "else:"), op.regions):
            with self.suite(header):
                self.assign_all(results, self.block(region))
        self.bind(op.results, results)

    def bind(self, values: Sequence[str], variables: Sequence[str]) -> None:
        self.declare(values)
        self.texts.update(zip(values, variables, strict=True))

    def write_for(self, op: Statement) -> None:
        counter, *span = op.values[:4]
        bounds, initial = self.operands(op, span), self.operands(op, op.values[5::2])
        self.assign_all(carried := self.declare(op.values[4::2]), initial)
        bounds = bounds[: 2 if bounds[2] == "1" else 3]
        with self.suite(f"for {self.declare([counter])[0]} in builtins.range({', '.join(bounds)}):"):
            self.assign_all(carried, self.block(op.regions[0]))
        self.bind(op.results, carried)

    def write_while(self, op: Statement) -> None:
        initial, (test, (label, *body)) = self.operands(op, op.values[1::2]), op.regions
        self.assign_all(carried := self.declare(op.values[::2]), initial)
        with self.suite("while True:"):
            goes_on, *passed = self.block(test)
            self.assign_all(results := self.declare(label.values), passed)
            self.line(f"if not {goes_on}: break")
            self.assign_all(carried, self.block(body))
        self.bind(op.results, results)

    def call(self, op: Statement) -> None:
        if (callee := self.functions.get(unquoted(op.tokens[0][1:]))) is None:
            op.fail(f"{op.tokens[0]} is not declared")
        symbol, found = callee.symbol, None
        if symbol in self.others and symbol not in self.defined:
            self.objects[name := self.fresh(symbol)] = found = self.others[symbol]
        elif not (name := self.defined.get(symbol, "")):
            name, found = self.library(symbol, op)
        positional, named = self.arguments(op, callee, found)
        short = symbol.rpartition(".")[2]
        is_special = symbol.startswith(("operator.", "np.ndarray.__"))
        if is_special and (update := IN_PLACE.get(f"py::{short.strip('_')}")):
            self.assign(op, positional[0])
            return self.line(f"{self.texts[op.results[0]]} {update.symbol}= {positional[1]}")
        if is_special and short.strip("_") in SYNTAX:
            return self.assign(op, SYNTAX[short.strip("_")].format(*positional))
        if found is getattr:
            attribute = _identifier(positional[1].strip("'"), op)
            return self.assign(op, f"{positional[0]}.{attribute}")
        if found is operator.call or symbol.startswith("np.ndarray."):  # a tensor may be one of NumPy's scalars
            if positional[0].startswith("*"):  # an older NumPy gives a method no signature, so one tuple holds it all
                positional[:1] = f"{positional[0][1:]}[0]", f"{positional[0]}[1:]"
            name = positional.pop(0) + ("" if found is operator.call else f".{short}")
        text = f"{name}({', '.join([*positional, *named])})"
        text = f"builtins.list({text})" if symbol in ITERATORS else text
        return self.assign(op, f"{text}[0]" if callee.gives_tuple and op.results else text)

    def arguments(self, op: Statement, callee: Function, found: Any) -> tuple[list[str], list[str]]:
        """Operands go by position until one is left out, and then by name."""
        positional, named, has_gap = list[str](), list[str](), False
        for name, value, text in zip(callee.names, op.values, self.operands(op), strict=True):
            if text == LEFT_OUT:
                has_gap = True
            elif name.startswith("**"):
                named.append(f"**{text}")
            elif name.startswith("*"):
                positional += self.tuples.get(value, [f"*{text}"])
                has_gap = True
            elif has_gap or found is None or _is_keyword_only(found, name):
                named.append(f"{_identifier(name, op)}={text}")
            else:
                positional.append(text)
        return positional, named


def _is_keyword_only(function: Any, name: str) -> bool:
    try:
        parameter = inspect.signature(function).parameters.get(name)
    except (ValueError, TypeError):
        return False
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY
