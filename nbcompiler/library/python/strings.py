"""Strings as data. The usual methods are routines (`abi/routines/strings.py`), and the others call out to Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nbcompiler.abi import heap_layout as at
from nbcompiler.abi.routines import strings
from nbcompiler.abi.routines.strings import DIGIT, LATIN, LOWER, NOT_ASCII, OTHER, SPACE, UPPER
from nbcompiler.ir.graph import Value
from nbcompiler.ir.types import B8, STR
from nbcompiler.library.declare import decomposition
from nbcompiler.library.prelude.primitives import end_of_run
from nbcompiler.library.python.calls_out import call_out, unless
from nbcompiler.library.python.iteration import ITEMS_OF_BOXES, Items, checked_index, slice_bounds, wrapped
from nbcompiler.library.python.numbers import checked
from nbcompiler.library.tracing.conversions import as_index, reference
from nbcompiler.library.tracing.queries import is_string, python_class
from nbcompiler.library.tracing.tracer import Box, Number, Traced, Tracer, Unsupported
from nbcompiler.library.tracing.words import call, either, query

LAST_CODE, LONGEST = 0x10FFFF, 2**28
CALLED_OUT: dict[type, tuple[str, ...]] = {
    str: ("capitalize", "casefold", "center", "expandtabs", "format", "ljust", "removeprefix", "removesuffix"),
    bool: ("isascii", "isidentifier", "isprintable", "istitle"),
}
CALLED_OUT[str] += ("rjust", "swapcase", "title", "zfill")
TESTS = {
    **dict.fromkeys(("isdigit", "isdecimal", "isnumeric"), (DIGIT, DIGIT)),
    **{"isalpha": (UPPER | LOWER,) * 2, "isalnum": (DIGIT | UPPER | LOWER,) * 2, "isspace": (SPACE, SPACE)},
    **{"islower": (LOWER, DIGIT | LOWER | SPACE | OTHER), "isupper": (UPPER, DIGIT | UPPER | SPACE | OTHER)},
}
"""The classes of which an ASCII string must hold one, and those that it may hold."""


def _length(b: Tracer, text: Value) -> Value:
    return b.index(~int(text.constant) & at.SHORT) if text.is_constant else query(b, strings.length_of, text)


def _character(b: Tracer, code: Value) -> Box:
    packed = b.op("not", b.op("or", b.op("shl", code, at.LENGTH_BITS), 1))
    return Box(either(b, b.op("lt", code, LATIN), lambda: packed, lambda: call(b, strings.wide_character, code)), STR)


def _short_or(b: Tracer, short: Value, make: Callable[[], Value]) -> Box:
    return Box(either(b, b.op("eq", short, 0), make, lambda: short), STR)


def concatenated(b: Tracer, left: Value, right: Value) -> Box:
    def long_one() -> Value:
        b.guard(b.op("lt", b.add(_length(b, left), _length(b, right)), LONGEST))
        return call(b, strings.concatenated, left, right)

    return _short_or(b, query(b, strings.short_concatenation, left, right), long_one)


def repeated(b: Tracer, text: Value, times: Value) -> Box:
    b.guard(b.op("lt", checked(b, "mul", _length(b, text), count := b.op("max", times, 0)), LONGEST))
    return Box(call(b, strings.repeated, text, count), STR)


def difference(b: Tracer, left: Value, right: Value) -> Value:
    """It is not needed off the tracer's path, as where earlier items of two tuples have decided their order."""
    is_needed = b.flag(True) if b.path is None else b.path
    return either(b, is_needed, lambda: call(b, strings.difference, left, right), lambda: b.index(0))


@decomposition("builtins::len", on=str)
def length(b: Tracer, x: Traced) -> Traced:
    return len(x) if type(x) is str else Number(_length(b, reference(b, x)))


@decomposition("py::getitem", on=str)
def part(b: Tracer, x: Traced, index: Traced) -> Box:
    size = _length(b, text := reference(b, x))
    if type(index) is not slice:
        return _character(b, query(b, strings.code_at, text, checked_index(b, as_index(b, index), size)))
    start, step, count = slice_bounds(b, index, size)
    if step.constant == 1:
        short = query(b, strings.short_substring, text, start, count)
        return _short_or(b, short, lambda: call(b, strings.substring, text, start, count))
    return Box(call(b, strings.strided, text, start, step, count), STR)


@decomposition(ord)
def ord_(b: Tracer, x: Traced, /) -> Number:
    b.guard(b.op("eq", _length(b, text := reference(b, x)), 1))
    return Number(query(b, strings.code_at, text, 0))


@decomposition(chr)
def chr_(b: Tracer, number: Traced, /) -> Box:
    b.guard(b.op("index::within", code := as_index(b, number), LAST_CODE + 1))
    return _character(b, code)


def _window(b: Tracer, text: Value, start: Traced, end: Traced) -> tuple[Value, Value]:
    """Unlike a slice's, the start may lie past the end, and then not even an empty string is found."""
    size = _length(b, text)
    first = b.index(0) if start is None else b.op("max", wrapped(b, as_index(b, start), size), 0)
    return first, size if end is None else b.op("min", b.op("max", wrapped(b, as_index(b, end), size), 0), size)


def _search(b: Tracer, routine: Callable[..., int], x: Traced, part: Traced, *bounds: Traced) -> Value:
    text = reference(b, x)
    return call(b, routine, text, reference(b, part), *_window(b, text, *bounds))


def _register_search(name: str, routine: Callable[..., int], must_find: bool = False) -> None:
    @decomposition(name, on=str)
    def search(b: Tracer, x: Traced, part: Traced, start: Traced = None, end: Traced = None, /) -> Number:
        found = _search(b, routine, x, part, start, end)
        if must_find:
            b.guard(b.op("le", 0, found))
        return Number(found)


@decomposition("py::contains", on=str)
def has_part(b: Tracer, x: Traced, part: Traced) -> Number:
    return Number(b.op("le", 0, _search(b, strings.find, x, part, None, None)))


@decomposition("replace", on=str)
def replace(b: Tracer, x: Traced, old: Traced, new: Traced, count: Traced = -1, /) -> Box:
    texts, most = [reference(b, each) for each in (x, old, new)], as_index(b, count)
    found = _search(b, strings.count_of, x, old, None, None)
    times = b.select(b.op("lt", most, 0), found, b.op("min", found, most))
    b.guard(b.op("lt", 0, _length(b, texts[1])), b.op("lt", checked(b, "mul", times, _length(b, texts[2])), LONGEST))
    return Box(call(b, strings.replaced, *texts, times), STR)


@decomposition(end_of_run)
def end_of_run_(b: Tracer, x: Traced, start: Traced, is_space: Traced) -> Number:
    return Number(call(b, strings.end_of_run, reference(b, x), as_index(b, start), as_index(b, is_space)))


def _register_affix(name: str, is_at_end: bool) -> None:
    @decomposition(name, on=str)
    def has_affix(b: Tracer, x: Traced, affixes: Traced, start: Traced = None, end: Traced = None, /) -> Number:
        text, found = reference(b, x), b.flag(False)
        first, stop = _window(b, text, start, end)
        for affix in (reference(b, each) for each in (affixes if type(affixes) is tuple else [affixes])):
            last = b.sub(stop, _length(b, affix))
            occurs = query(b, strings.occurs_at, text, affix, last if is_at_end else b.op("min", first, last), type_=B8)
            found = b.op("or", found, b.all(b.op("le", first, last), occurs))
        return Number(found)


def _register_strip(name: str, on_left: int, on_right: int) -> None:
    @decomposition(name, on=str)
    def strip(b: Tracer, x: Traced, characters: Traced = None, /) -> Box:
        among = 0 if characters is None else reference(b, characters)
        return Box(call(b, strings.stripped, reference(b, x), among, on_left, on_right), STR)


def _register_case(name: str, changed: int) -> None:
    @decomposition(name, on=str)
    def in_case(b: Tracer, x: Traced, /) -> Traced:
        quick = call(b, strings.with_case_swapped, reference(b, x), changed)
        return unless(b, b.op("eq", quick, NOT_ASCII), Box(quick, STR), getattr(str, name), x)


def _register_test(name: str, needed: int, allowed: int) -> None:
    @decomposition(name, on=str)
    def holds(b: Tracer, x: Traced, /) -> Traced:
        classes = call(b, strings.classes_in, reference(b, x))
        quick = b.all(b.op("ne", b.op("and", classes, needed), 0), b.op("eq", b.op("and", classes, ~allowed), 0))
        return unless(b, b.op("eq", classes, NOT_ASCII), Number(quick), getattr(str, name), x)


def _register_call_out(name: str, result: type) -> None:
    @decomposition(name, on=str)
    def method(b: Tracer, /, *arguments: Traced) -> Traced:
        return call_out(b, getattr(str, name), arguments, result)


def as_number(b: Tracer, cls: Callable[..., Any], x: Traced) -> Traced:
    """`int(x)` or `float(x)`."""
    if cls is float:  # `float("nan")` is a new object, as native code's NaNs are
        return call_out(b, float, [x], float)
    quick = call(b, strings.natural_number, reference(b, x))
    return unless(b, b.op("lt", quick, 0), Number(quick), int, x)


@decomposition(str, choices="split")
def str_(b: Tracer, x: Traced = "", /) -> Traced:
    if is_string(x):
        return x
    return Box(call(b, strings.decimal, as_index(b, x)), STR) if python_class(x) is int else call_out(b, str, [x], str)


@decomposition("py::format", choices="split")
def formatted(b: Tracer, x: Traced, specification: Traced) -> Traced:
    if conversion := b.node.attrs["conversion"]:
        x = str_(b, x) if conversion is str else call_out(b, conversion, [x], str)
    is_plain = type(specification) is str and not specification and (is_string(x) or python_class(x))
    return str_(b, x) if is_plain else call_out(b, format, [x, specification], str)


@decomposition("py::join")
def joined(b: Tracer, first: Traced = "", /, *others: Traced) -> Traced:
    for other in others:
        first = concatenated(b, reference(b, first), reference(b, other))
    return first


def _register_function(function: Callable[..., str]) -> None:
    @decomposition(function, choices="split")
    def text_of(b: Tracer, /, *arguments: Traced) -> Traced:
        if not arguments:
            raise Unsupported("it needs an argument")
        return call_out(b, function, arguments, str)


def _characters(b: Tracer, x: Traced) -> Items:
    text = reference(b, x)
    return Items(_length(b, text), lambda position: _character(b, query(b, strings.code_at, text, position)))


ITEMS_OF_BOXES[str] = _characters
_register_search("count", strings.count_of)
for _prefix, _routine in (("", strings.find), ("r", strings.find_last)):
    _register_search(f"{_prefix}find", _routine)
    _register_search(f"{_prefix}index", _routine, must_find=True)
_register_affix("startswith", is_at_end=False)
_register_affix("endswith", is_at_end=True)
_register_case("lower", UPPER)
_register_case("upper", LOWER)
for _name, _sides in {"strip": (1, 1), "lstrip": (1, 0), "rstrip": (0, 1)}.items():
    _register_strip(_name, *_sides)
for _name, _classes in TESTS.items():
    _register_test(_name, *_classes)
for _result, _names in CALLED_OUT.items():
    for _name in _names:
        _register_call_out(_name, _result)
for _function in (format, repr, bin, hex, oct):
    _register_function(_function)
