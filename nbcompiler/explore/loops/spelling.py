"""Values as Python's expressions, under the user's names.

A name is used again once its value is dead, and until then the next value of that name gets a prime.
"""

from __future__ import annotations

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from nbcompiler.analysis.affine import EXACT
from nbcompiler.explore.loops.schedules import SCHEDULES
from nbcompiler.explore.loops.uses import Uses
from nbcompiler.explore.nests import is_routine, text_of
from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.types import I64, Array
from nbcompiler.ops.arrays import ViewParts, array_type, dtype_of

CHOICE, TEST, BITS, SUM, PRODUCT, SIGN, ATOM = range(7)
INFIX = {
    **{"add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT), "mod": ("%", PRODUCT)},
    **{"floordiv": ("//", PRODUCT), "shl": ("<<", BITS), "shr": (">>", BITS), "and": ("&", BITS), "or": ("|", BITS)},
    **{"xor": ("^", BITS), "lt": ("<", TEST), "le": ("<=", TEST), "eq": ("==", TEST), "ne": ("!=", TEST)},
}
PLAIN_SIZE = re.compile(r"[a-z]\w*( [-+] \d+)?")
"""Any other size is given as the number that it is in this call."""
LONGEST_QUOTED = 32
UNKNOWN = "..."


class Text(NamedTuple):
    words: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.words if self.binding >= binding else f"({self.words})"


def _op(node: Node) -> str:
    return node.kind.partition("::")[2].removeprefix("reorderable_")


class Speller:
    def __init__(self, uses: Uses) -> None:
        self.uses, self.extents = uses, uses.extents
        self.texts: dict[Value, Text] = {}
        self.named: set[Value] = set()
        self._expansions: dict[Value, Counter[Value | None]] = {}
        self.holders: dict[str, Value | None] = dict.fromkeys(self.extents.shapes.sizes)
        """The value that each name now has. The names of sizes have None, and are never free."""

    def name(self, value: Value, position: int, choices: Iterator[str] | None = None) -> str:
        def is_free(name: str) -> bool:
            holder = self.holders.get(name)
            if holder is None:  # an int argument has the name of the size that it is
                return name not in self.holders or (position < 0 and value.type == I64)
            return self.uses.last_use(holder) <= position

        return self.call(value, next(filter(is_free, choices or _names_for(value))))

    def call(self, value: Value, name: str) -> str:
        self.texts[value], self.holders[name] = Text(name), value
        self.named.add(value)
        return name

    def text(self, value: Value) -> Text:
        if (value := self.uses.plain(value)) not in self.texts:
            self.texts[value] = self._unwritten(value)
        return self.texts[value]

    def listed(self, values: Sequence[Value]) -> str:
        return ", ".join(self.text(value).words for value in values)

    def _unwritten(self, value: Value) -> Text:
        """Of a value that has had no statement: a constant, a size, or something that the heap has given."""
        node = value.node
        if value.is_constant:
            words = f"{value.constant:.6g}" if dtype_of(value).kind == "f" else str(value.constant)
            return Text(words, SIGN if words.startswith("-") else ATOM)
        if node.kind in ("array::size", "prim::Uninitialized") or (node.kind in EXACT and not value.hint):
            return self.expression(node)
        if value.type == I64 and not value.hint and (number := self.extents.integer(value)) is not None:
            return Text(str(number))
        if value.type == I64 and not value.hint and _op(node) in (*INFIX, "min", "max"):
            text = self.expression(node)
            return text if len(text.words) <= LONGEST_QUOTED and UNKNOWN not in text.words else Text(UNKNOWN)
        quoted = text_of(node.source)
        if value.hint or (len(quoted) <= LONGEST_QUOTED and quoted.replace(".", "").isidentifier()):
            return Text(value.hint or quoted)
        if isinstance(value.type, Array):
            return Text(self.name(value, self.uses.position.get(node, 0)))
        return Text(
            f"({quoted})" if quoted and len(quoted) <= LONGEST_QUOTED and dtype_of(value).kind == "f" else UNKNOWN
        )

    def expression(self, node: Node) -> Text:
        text = self._spelled(node)
        number = self.extents.integer(node.output) if [value.type for value in node.outputs] == [I64] else None
        return text if number is None or PLAIN_SIZE.fullmatch(text.words) or node.output.hint else Text(str(number))

    def assignment(self, target: str, text: Text, value: Value) -> str:
        """With `+=` and its like, where the target is the left operand."""
        node = self.uses.plain(value).node
        sign, _ = INFIX.get(_op(node), ("", 0))
        if sign and text.binding > TEST and text.words.startswith(f"{target} {sign} "):
            left, right = map(self.text, node.inputs)
            if left.words == target:
                return f"{target} {sign}= {right.words}"
        return f"{target} = {text.words}"

    def element(self, array: Value, indices: Sequence[Value]) -> str:
        return f"{self.text(array).words}[{self.listed(indices) or '()'}]"

    def _spelled(self, node: Node) -> Text:
        op, operands, text = _op(node), node.inputs, self.text
        match node.kind, operands:
            case kind, _ if kind in EXACT and node.output not in (terms := self._terms(node.output, is_root=True)):
                return self._sum(terms)
            case "scalar::shr", [number, bits] if bits.is_constant and number.type == I64:
                return Text(f"{text(number).within(PRODUCT)} // {1 << int(bits.constant)}", PRODUCT)
            case _, [left, right] if op in INFIX:
                sign, binding = INFIX[op]
                first = text(left).within(binding + (binding in (TEST, BITS)))
                return Text(f"{first} {sign} {text(right).within(binding + 1)}", binding)
            case "scalar::neg" | "scalar::not", [operand]:
                return Text(f"{'-' if op == 'neg' else '~'}{text(operand).within(ATOM)}", SIGN)
            case "scalar::select", [test, yes, no]:
                return Text(f"{text(yes).within(TEST)} if {text(test).within(TEST)} else {text(no).words}", CHOICE)
            case "array::load", [array, *indices]:
                return Text(self.element(array, indices))
            case "array::size", [array]:
                return self._size(array, node.attrs["axis"])
            case "array::view", [array, *_]:
                return Text(f"{text(array).words}[{', '.join(self._slices(node))}]")
            case "prim::Uninitialized", _:
                return Text("None")
            case "scalar::cast", _:
                op = dtype_of(node.output).name
            case "array::empty", _:
                op = "zeros" if node.attrs.get("zeroed") else "empty"
            case "random::draw", [_, *operands]:
                op = node.attrs["routine"].removeprefix("random_")
            case _ if is_routine(node) and isinstance(node.attrs.get("routine"), str):
                op = node.attrs["routine"]
        return Text(f"{op}({self.listed(operands)})")

    def _size(self, array: Value, axis: int) -> Text:
        extent = array_type(array).shape[axis]
        if self.extents.shapes.length(extent) is None:
            return Text(f"{self.text(array).words}.shape[{axis}]")
        return Text(str(extent), SUM if " " in str(extent) else ATOM)

    def _terms(self, value: Value, is_root: bool = False) -> Counter[Value | None]:
        """An index as multiples of other values, with its constant under None."""
        value = value if is_root else self.uses.plain(value)
        if value.node.kind not in EXACT or (value in self.named and not is_root):
            words = self.text(value).words
            return Counter({None: int(words)} if re.fullmatch(r"-?\d+", words) else {value: 1})
        if value not in self._expansions:
            self._expansions[value] = self._expand(value)
        return self._expansions[value].copy()

    def _expand(self, value: Value) -> Counter[Value | None]:
        left, right = map(self._terms, value.node.inputs)
        if value.node.kind != "index::mul":
            (left.update if value.node.kind == "index::add" else left.subtract)(right)
            return left
        for factor, other in (left, right), (right, left):
            if not any(count for atom, count in factor.items() if atom):
                return Counter({atom: count * factor[None] for atom, count in other.items()})
        return Counter({value: 1})

    def _sum(self, terms: Counter[Value | None]) -> Text:
        def rank(term: tuple[Value | None, int]) -> tuple[bool, bool, bool]:
            return term[1] < 0, term[0] is None, term[0] is not None and self.extents.integer(term[0]) is not None

        parts = []
        for atom, factor in sorted((term for term in terms.items() if term[1]), key=rank):
            own = self.text(atom) if atom else Text(str(abs(factor)))
            own = Text(f"{abs(factor)} * {own.within(SIGN)}", PRODUCT) if atom and abs(factor) > 1 else own
            parts.append(("+", own) if factor > 0 else ("-", Text(own.within(PRODUCT))))
        if len(parts) == 1 and parts[0][0] == "+":
            return parts[0][1]
        words = " ".join(f"{sign} {own.within(SUM)}" for sign, own in parts) or "+ 0"
        return Text(words[2:] if words[0] == "+" else f"-{words[2:]}", SUM if parts else ATOM)

    def _slices(self, view: Node) -> Iterator[str]:
        starts, steps, sizes, axes = ViewParts.of(view)
        for axis, start in enumerate(starts):
            first, along = self.text(start).words, next((k for k, moved in enumerate(axes) if axis in moved), None)
            if along is None:
                yield first
            elif steps[along].constant != 1:
                yield f"{first}::{self.text(steps[along]).words}"
            else:
                size = self.text(sizes[along])
                yield f":{size.words}" if first == "0" else f"{first}:{first} + {size.within(SUM)}"


def numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}{number}" for number in itertools.count(2)))


def _names_for(value: Value) -> Iterator[str]:
    """A variable of a loop may have a name only after the loop."""
    owner = value.node.parent if value.node.kind == "prim::Param" else None
    is_carried = owner is not None and owner.kind == "prim::Loop"
    if hint := value.hint or (owner and is_carried and owner.outputs[value.node.outputs.index(value) - 1].hint):
        return (hint + "\N{PRIME}" * count for count in itertools.count())
    if isinstance(value.type, Array):
        return numbered("tmp")
    return numbered("flag" if dtype_of(value).kind == "b" else "total" if owner and "role" in owner.attrs else "t")


def counter_names(loop: Loop | None) -> Iterator[str]:
    """A counter over a `range` with no step is the user's variable. With a step, it numbers the iterations."""
    own: list[str] = []
    if loop and (schedule := loop.node.attrs.get("schedule")):
        return numbered(SCHEDULES[schedule].counter)
    if loop and not loop.is_generated and (source := loop.node.source):
        with suppress(SyntaxError):
            match ast.parse(source.file.line(source.line).strip() + " pass").body:
                case [ast.For(ast.Name(name), ast.Call(ast.Name("range"), arguments))]:
                    is_own = len(arguments) == 1 or (len(arguments) == 2 and loop.start.constant != 0)
                    own = [name if is_own else f"{name}_number"]
    return itertools.chain(own, "ijkl", numbered("i"))
