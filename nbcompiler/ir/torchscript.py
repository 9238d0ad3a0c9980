"""Reads the text that TorchScript prints, for viewing. Ops, attributes and types that we do not know stay as text.

graph(%x : Float(4, 3, strides=[3, 1], device=cpu)):
  %y : Tensor = aten::relu(%x) # model.py:3:8
  return (%y)
"""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from nbcompiler.ir.errors import ParseError
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import Opaque
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import ANY, Array, Special, Type

ELEMENTS = {"Bool": "?", "Byte": "u1", "Char": "i1", "Short": "i2", "Int": "i4", "Long": "i8", "Half": "f2"}
ELEMENTS |= {"Float": "f4", "Double": "f8", "ComplexFloat": "c8", "ComplexDouble": "c16"}

BLANK = re.compile(r"(?:[\s\ufeff]+|#.*|, scope: .*)*")
NAME, KIND = r"%[\w.]+", r"\w+::[\w.]+|\^[\w.]+"
PIECE = re.compile(r'"(?:[^"\\\n]|\\.)*"|->|.', re.DOTALL)
TENSOR = re.compile(r"(\w+)\(((?:\s*(?:[0-9]{1,18}|\*|SS\(-?[0-9]+\))\s*,?)*)(.*)\)", re.DOTALL)
CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Tensor(Array):
    """An array type that prints as it was written. Strides count elements."""

    strides: tuple[int, ...] | None = None
    text: str = ""

    def __str__(self) -> str:
        return self.text


def parse_torchscript(text: str) -> Graph:
    """Raises `ParseError`, with a line and a column, if the text is not a graph."""
    reader = _Reader(text)
    try:
        return reader.module()
    except RecursionError:
        reader.fail("this is nested too deeply")


def _type(text: str) -> Type:
    match = TENSOR.fullmatch(text)
    if not match or match[1] not in ELEMENTS:
        return Special(text)
    shape = tuple(int(size) if size.isdigit() else None for size in match[2].replace(",", " ").split())
    listed, device = re.search(r"strides=\[([0-9, ]*)\]", match[3]), re.search(r"device=([\w:]+)", match[3])
    strides = tuple(map(int, re.findall(r"[0-9]{1,18}", listed[1]))) if listed else None
    return Tensor(
        np.dtype(ELEMENTS[match[1]]), shape, device=device[1] if device else "unknown", strides=strides, text=text
    )


def _attribute(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError):
        return Opaque(text)
    return value if isinstance(value, int | float | str) else Opaque(text)


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.offset = text, 0
        self.values: dict[str, Value] = {}
        self.by_kind: dict[str, Node] = {}

    def fail(self, problem: str, offset: int | None = None) -> NoReturn:
        offset = self.offset if offset is None else offset
        raise ParseError(problem, self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset))

    def accept(self, pattern: str) -> str:
        blank = BLANK.match(self.text, self.offset)
        self.offset = blank.end() if blank else self.offset
        match = re.compile(pattern).match(self.text, self.offset)
        self.offset = match.end() if match else self.offset
        return match.group() if match else ""

    def expect(self, pattern: str, wanted: str = "") -> str:
        if not (found := self.accept(pattern)):
            rest = self.text[self.offset : self.offset + 20].split()
            self.fail(f"expected {wanted or repr(pattern[-1])}, found {repr(rest[0]) if rest else 'the end'}")
        return found

    def balanced(self, stops: str, wanted: str) -> str:
        """The text up to one of `stops` that no bracket encloses."""
        self.accept("")
        start, open_brackets = self.offset, list[int]()
        for piece in PIECE.finditer(self.text, start):
            sign = piece.group()
            if not open_brackets and sign in stops:
                self.offset = piece.start()
                return " ".join(self.text[start : self.offset].split()) or self.fail(f"expected {wanted}")
            if sign in CLOSERS:
                open_brackets.append(piece.start())
            elif sign in CLOSERS.values() and (not open_brackets or CLOSERS[self.text[open_brackets.pop()]] != sign):
                self.fail(f"this {sign!r} closes nothing", piece.start())
        self.fail(
            "this bracket is never closed" if open_brackets else f"expected {wanted}", max([start, *open_brackets])
        )

    def module(self) -> Graph:
        main = self.graph()
        while self.accept(r"with\b"):
            kind = self.expect(KIND, "the op that owns this subgraph")
            owner = self.by_kind.pop(kind, None) or self.fail(f"no node is a {kind}", self.offset - len(kind))
            self.expect("=")
            owner.kind, owner.attrs["subgraph"] = re.sub(r"_[0-9]+$", "", kind), self.graph()
        if self.offset < len(self.text):
            self.fail("expected the end")
        return main

    def graph(self) -> Graph:
        graph, self.values = Graph(Level.ALL), {}
        self.expect(r"graph\b", "'graph'")
        self.block(graph.block, r"return\b")
        return graph

    def block(self, block: Block, closer: str) -> None:
        self.expect(r"\(")
        self.define(block.head, self.declarations(r"\)"))
        self.expect(":")
        while not self.accept(closer):
            self.node(block)
        block.end.set_inputs(self.operands())

    def node(self, block: Block) -> None:
        outputs = self.declarations("=") if self.accept("") or self.text.startswith(("%", "="), self.offset) else []
        node = Node(block.graph, self.expect(KIND, "an op such as aten::add")).move_before(block.end)
        self.by_kind[node.kind] = node
        if self.accept(r"\["):
            while not self.accept(r"\]"):
                name = self.expect(r"\w+", "an attribute's name")
                self.expect("=")
                node.attrs[name] = _attribute(self.balanced(",]", "the attribute's value"))
                self.accept(",")
        if node.kind.startswith("^"):  # a Python function, whose scalar arguments come first
            self.expect(r"\(.*?\)(?=\()", "its scalar arguments")
        if node.kind == "prim::Constant":
            node.attrs.setdefault("value", None)
        node.set_inputs(self.operands())
        while self.accept(r"block[0-9]+"):
            self.block(node.add_block(), "->")
        self.define(node, outputs)

    def declarations(self, closer: str) -> list[tuple[str, int, Type]]:
        found: list[tuple[str, int, Type]] = []
        while not self.accept(closer):
            if found:
                self.expect(",", f"',' or {closer[-1]!r}")
            name = self.expect(NAME, "a value such as %x")
            offset = self.offset - len(name)
            found.append((name, offset, _type(self.balanced(",)=%\n", "a type")) if self.accept(":") else ANY))
        return found

    def define(self, node: Node, declarations: list[tuple[str, int, Type]]) -> None:
        for name, offset, type_ in declarations:
            if name in self.values:
                self.fail(f"{name} is defined twice", offset)
            self.values[name] = node.add_output(type_)
            self.values[name].name = name[1:]
        if node.kind == "prim::Constant" and [str(value.type) for value in node.outputs] == ["bool"]:
            node.attrs["value"] = bool(node.attrs["value"])  # TorchScript writes True as 1

    def operands(self) -> list[Value]:
        self.expect(r"\(")
        found: list[Value] = []
        while not self.accept(r"\)"):
            if found:
                self.expect(",", "',' or ')'")
            name = self.expect(NAME, "a value such as %x")
            found.append(self.values.get(name) or self.fail(f"{name} is not defined", self.offset - len(name)))
        return found
