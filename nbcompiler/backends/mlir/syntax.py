"""How MLIR spells strings, symbols, numbers, loops and locations. All of the user's text enters a module here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from nbcompiler.ir.source import SourceRange

DType = np.dtype[Any]


class Typed(Protocol):
    """A value of the module. It prints as its name."""

    @property
    def type(self) -> str: ...


def quoted(text: str) -> str:
    """A string literal. Whatever is not printable ASCII is written as the hex of its UTF-8 bytes."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data) + '"'


def symbol(name: str) -> str:
    return "@" + (name if re.fullmatch(r"[A-Za-z_][\w.]*", name, re.ASCII) else quoted(name))


def comment(text: str) -> str:
    return "// " + "".join(character if character.isprintable() else " " for character in text)


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def types_of(values: Iterable[Typed]) -> str:
    return listed(value.type for value in values)


def parameters(values: Iterable[Typed]) -> str:
    return listed(f"{value}: {value.type}" for value in values)


def _assignments(params: Sequence[Typed], initial: Sequence[Typed]) -> str:
    return listed(f"{param} = {value}" for param, value in zip(params, initial, strict=True))


def for_opening(counter: Typed, span: Sequence[Typed], params: Sequence[Typed], initial: Sequence[Typed]) -> str:
    """`span` is a start, a stop and a step."""
    start, stop, step = span
    carried = f" iter_args({_assignments(params, initial)}) -> ({types_of(params)})" if params else ""
    return f"scf.for {counter} = {start} to {stop} step {step}{carried} : {counter.type} {{"


def while_opening(params: Sequence[Typed], initial: Sequence[Typed]) -> str:
    """A loop that may leave early carries its condition, which only its test sees, then its counter, then the rest."""
    return f"scf.while ({_assignments(params, initial)}) : ({types_of(params)}) -> ({types_of(params[1:])}) {{"


def element_type(dtype: DType) -> str:
    """MLIR's integers have no sign: each op says how it reads them."""
    return "i1" if dtype.kind == "b" else f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def number_attribute(number: np.generic) -> str:
    """A number with its type. One that decimals cannot spell is given by its bits."""
    if number.dtype.kind == "b":
        return "true" if number else "false"
    if number.dtype.kind != "f":
        text = str(number.view(f"i{number.itemsize}"))
    elif np.isfinite(number):
        text = re.sub(r"^(-?\d+)e", r"\1.0e", repr(number.item()))
    else:
        text = f"0x{int(number.view(f'u{number.itemsize}')):X}"
    return f"{text} : {element_type(number.dtype)}"


def location(source: SourceRange) -> str:
    """A stretch of a file, and the calls that led to it. MLIR counts columns from 1."""
    here = f"{quoted(source.file.name)}:{source.line}:{source.column + 1} to {source.end_line}:{source.end_column + 1}"
    return f"callsite({here} at {location(source.caller)})" if source.caller else here
