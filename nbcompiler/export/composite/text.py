"""MLIR text as a tree of ops, in the forms that the export and `mlir-opt` print: one op on each line."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

import numpy as np

from nbcompiler.ir.errors import ParseError

T = TypeVar("T")

TOKEN = re.compile(
    r"""//.*|@?"(?:[^"\\]|\\.)*"|[%@^!#][\w.$]+(?:\#\d+)?|->|-?\d[\w.]*(?:(?<=[eE])[-+]\d+)?|[\w.]+|\S"""
)


@dataclass
class Statement:
    """An op. Its tokens are those after its name, less its location."""

    line: int
    results: list[str]
    name: str
    tokens: list[str]
    regions: list[list[Statement]] = field(default_factory=list)

    @property
    def values(self) -> list[str]:
        return [token for token in self.tokens if token[0] == "%"]

    def fail(self, problem: str) -> NoReturn:
        raise ParseError(problem, self.line, 1)


def read_module(text: str) -> list[Statement]:
    """The ops at the top of a module."""
    stack: list[list[Statement]] = [[]]
    for number, line in enumerate(text.splitlines(), 1):
        tokens = _without_locations([token for token in TOKEN.findall(line) if not token.startswith("//")])
        if not tokens or tokens[0].startswith("#"):
            continue
        if tokens[0] == "}" and len(stack) == 1:
            raise ParseError("this closes nothing", number, 1)
        if tokens[0] == "}":
            stack.pop()
        else:
            stack[-1].append(_statement(number, tokens))
        if tokens[-1] == "{":
            stack[-1][-1].regions.append(region := list[Statement]())
            stack.append(region)
    if len(stack) > 1:
        stack[-2][-1].fail("this is never closed")
    return [inner for op in stack[0] for inner in (op.regions[0] if op.name == "module" and op.regions else [op])]


def _without_locations(tokens: list[str]) -> list[str]:
    kept, depth = [], 0
    for token, following in zip(tokens, [*tokens[1:], ""]):
        if depth or (token, following) == ("loc", "("):
            depth = (depth or 1) + (token == "(") - (token == ")")
            depth = 0 if token == ")" and depth == 1 else depth
        else:
            kept.append(token)
    return kept


def _statement(line: int, tokens: list[str]) -> Statement:
    """`%0:2 = ...` defines `%0#0` and `%0#1`."""
    start, results = tokens.index("=") + 1 if tokens[0][0] == "%" and "=" in tokens[:-1] else 0, list[str]()
    for token in tokens[:start]:
        if token[0] == "%":
            results.append(token)
        elif token.isdigit():
            results[-1:] = [f"{results[-1]}#{k}" for k in range(int(token))]
    return Statement(line, results, tokens[start].strip('"'), tokens[start + 1 :])


def unquoted(token: str) -> str:
    def unescaped(found: re.Match[bytes]) -> bytes:
        return bytes.fromhex(found[1].decode()) if found[1] else {b"n": b"\n", b"t": b"\t"}.get(found[2], found[2])

    return re.sub(rb"\\([0-9A-Fa-f]{2})|\\(.)", unescaped, token[1:-1].encode()).decode() if token[0] == '"' else token


class Attributes:
    """Reads the attributes among an op's tokens: an array as a tuple, a dictionary as a dict, and `unit` as None."""

    def __init__(self, op: Statement, position: int = 0) -> None:
        self.op, self.position = op, position

    def next(self) -> str:
        if self.position >= len(self.op.tokens):
            self.op.fail("the line ends too soon")
        self.position += 1
        return self.op.tokens[self.position - 1]

    def accept(self, token: str) -> bool:
        found = self.op.tokens[self.position : self.position + 1] == [token]
        self.position += found
        return found

    def items(self, item: Callable[[], T], closer: str) -> list[T]:
        found = []
        while not self.accept(closer):
            found.append(item())
            self.accept(",")
        return found

    def entry(self) -> tuple[str, Any]:
        return unquoted(self.next()), self.value() if self.accept("=") else None

    def value(self) -> Any:
        match token := self.next():
            case "unit" | "true" | "false":
                return None if token == "unit" else token == "true"
            case "[":
                return tuple(self.items(self.value, "]"))
            case "{":
                return dict(self.items(self.entry, "}"))
            case "dense":
                return self.dense()
        if token[0] == '"':
            return unquoted(token)
        type_ = self.next() if self.accept(":") else "f64" if "." in token else "i64"
        return _number(token, np.dtype(np.float64)) if type_ == "f64" else int(token, 0)

    def nested(self) -> Any:
        return self.items(self.nested, "]") if self.accept("[") else self.next()

    def dense(self) -> Any:
        self.next()
        elements = self.items(self.nested, ">")
        *sizes, element = "".join(self.items(self.next, ">")[3:]).split("x")
        bits, shape = int(element.lstrip("uif")), tuple(map(int, sizes))
        dtype = np.dtype(bool if bits == 1 else f"{element[0]}{bits // 8}")
        if elements and elements[0][0] == '"':
            return np.frombuffer(bytes.fromhex(elements[0][3:-1]), dtype).reshape(shape).copy()
        numbers = np.array([_number(token, dtype) for token in np.ravel(elements)], dtype)
        return np.resize(numbers, shape)[()]  # one number stands for them all


def _number(token: str, dtype: np.dtype[Any]) -> Any:
    """A float that decimals cannot spell is given by its bits."""
    if dtype.kind != "f":
        return token == "true" if dtype.kind == "b" else int(token, 0)
    return np.array(int(token, 16), f"u{dtype.itemsize}").view(dtype).item() if token[:2] == "0x" else float(token)
