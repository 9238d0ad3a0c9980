"""Text as graphs: the inverse of `printer.py`."""

from __future__ import annotations

import bisect
import json
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, NoReturn, TypeVar

from nbcompiler.ir import types
from nbcompiler.ir.errors import ParseError
from nbcompiler.ir.graph import Block, Graph, Node, Parsed, Value
from nbcompiler.ir.literals import ARRAY_DTYPES, DTYPES, KEYWORDS, look_up
from nbcompiler.ir.schema import DECLARED_LATE, Level
from nbcompiler.ir.sizes import Extent, Size
from nbcompiler.ir.source import SourceFile, SourceRange

T = TypeVar("T")

TOKEN = re.compile(
    r"""[\s\ufeff]* (?: (?P<place>\#\ \S+:[0-9]{1,9}:[0-9]{1,9}(?=\r?$)) | (?P<skip>\#.*|\Z)
      | (?P<sign>->|//|[-+*?|=:,()\[\]{}]) | (?P<value>%\w+(?:\.[0-9]{1,9})?) | (?P<reference>@\w+)
      | (?P<kind>\w+::[\w.]+) | (?P<number>0x[0-9a-f]+|[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?) | (?P<word>\w+)
      | (?P<string>"(?:[^"\\\n]|\\.)*") | (?P<object><[^<>\n]*>) | (?P<stray>.) )""",
    re.VERBOSE | re.MULTILINE,
)
PLAIN_TYPES: dict[str, types.Type] = {str(t): t for t in (types.ANY, types.NEVER, types.CHECKPOINT, types.SPAN)}
SCALARS = {cls.__name__: cls for cls in types.PYTHON_SCALARS} | {
    name: dtype.type for name, dtype in ARRAY_DTYPES.items()
}


class Token(NamedTuple):
    kind: str
    text: str
    offset: int


def parse(text: str) -> Graph:
    """The graph that `text` describes. Raises `ParseError`, with a line and a column, if it describes none."""
    parser = _Parser(text)
    try:
        return parser.module()
    except RecursionError:
        parser.fail("this is nested too deeply")
    except (ValueError, ArithmeticError) as error:
        if isinstance(error, ParseError):
            raise
        parser.fail(f"bad constant ({error})", parser.tokens[parser.index - 1])


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.index = text, 0
        self.tokens = [
            Token(kind, match[kind], match.start(kind))
            for match in TOKEN.finditer(text)
            if (kind := match.lastgroup) and kind != "skip"
        ]
        self.tokens.append(Token("end", "", len(text)))
        self.file = SourceFile("<graph>")
        self.values: dict[str, Value] = {}
        self.line_ends, self.lines = [found.start() for found in re.finditer("\n", text)], dict[int, int]()
        self.awaited: dict[str, tuple[Graph, Token]] = {}

    @property
    def token(self) -> Token:
        return self.tokens[self.index]

    def fail(self, problem: str, token: Token | None = None) -> NoReturn:
        offset = (token or self.token).offset
        raise ParseError(problem, self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset))

    def missing(self, wanted: str) -> NoReturn:
        self.fail(f"expected {wanted}, found {repr(self.token.text) if self.token.text else 'the end'}")

    def accept(self, text: str) -> bool:
        found = self.tokens[self.index].text == text
        self.index += found
        return found

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                self.missing(repr(text))

    def take(self, kind: str, wanted: str) -> str:
        if self.token.kind != kind:
            self.missing(wanted)
        self.index += 1
        return self.tokens[self.index - 1].text

    def items(self, item: Callable[[], T], closer: str) -> list[T]:
        found = []
        while not self.accept(closer):
            found.append(item())
            if self.token.text != closer:
                self.expect(",")
        return found

    @property
    def line(self) -> int:
        return bisect.bisect(self.line_ends, self.token.offset) + 1

    def module(self) -> Graph:
        main = self.graph(Graph(Level.ALL))
        while self.accept("with"):
            if self.token.text not in self.awaited:
                self.missing("a subgraph that a node refers to")
            subgraph, _ = self.awaited.pop(self.take("reference", "a subgraph"))
            self.expect("=")
            self.graph(subgraph)
        if self.token.kind != "end":
            self.missing("the end")
        for name, (_, token) in self.awaited.items():
            self.fail(f"{name} is never defined", token)
        main.parsed = Parsed(self.text, self.lines)
        return main

    def graph(self, graph: Graph) -> Graph:
        self.values = {}
        self.expect("graph")
        self.block(graph.block, "return")
        return graph

    def block(self, block: Block, closer: str) -> None:
        self.lines[block.head.id] = self.line
        self.expect("(")
        self.define(block.head, self.items(self.declaration, ")"))
        self.expect(":")
        while not self.accept(closer):
            self.node(block)
        self.lines[block.end.id] = self.line
        self.expect("(")
        block.end.set_inputs(self.items(lambda: self.use(block.graph), ")"))

    def node(self, block: Block) -> None:
        first_line = self.line
        outputs = self.items(self.declaration, "=") if self.token.kind == "value" or self.token.text == "=" else []
        node = Node(block.graph, self.take("kind", "an op such as prim::If")).move_before(block.end)
        self.lines[node.id] = first_line
        for family, module in DECLARED_LATE.items():
            if node.kind.replace("::", ".").startswith(f"{family}."):
                import_module(module)
        if self.accept("["):
            node.attrs = dict(self.items(self.attribute, "]"))
        self.expect("(")
        node.set_inputs(self.items(lambda: self.use(block.graph), ")"))
        if self.token.kind == "place":
            scope, line, column = self.take("place", "a place")[2:].rsplit(":", 2)
            node.source = SourceRange(self.file, scope, int(line), int(column), int(line), int(column))
        while self.accept(f"block{len(node.blocks)}"):
            self.block(node.add_block(), "->")
        self.define(node, outputs)

    def declaration(self) -> tuple[Token, types.Type]:
        token = self.token
        self.take("value", "a value such as %x")
        return token, self.type() if self.accept(":") else types.ANY

    def define(self, node: Node, declarations: list[tuple[Token, types.Type]]) -> None:
        for token, type_ in declarations:
            if token.text in self.values:
                self.fail(f"{token.text} is defined twice", token)
            self.values[token.text] = node.add_output(type_)
            node.graph.claim_name(self.values[token.text], token.text[1:])

    def use(self, graph: Graph) -> Value:
        """A value; or, in text that is written by hand, a constant in its place."""
        starts = (*KEYWORDS, *DTYPES, "(", "-", "inf", "nan")
        if self.token.kind in ("number", "string", "object") or self.token.text in starts:
            constant = graph.constant(self.literal())
            constant.name = constant.name if constant.hint else graph.unique_name("constant")
            return constant
        if self.token.kind == "value" and self.token.text not in self.values:
            self.fail(f"{self.token.text} is not defined")
        return self.values[self.take("value", "a value such as %x")]

    def attribute(self) -> tuple[str, Any]:
        name = self.take("word", "an attribute's name")
        self.expect("=")
        if (token := self.token).kind != "reference":
            return name, self.literal()
        if token.text in self.awaited:
            self.fail(f"{token.text} belongs to another node")
        self.awaited[self.take("reference", "a subgraph")] = Graph(Level.ALL), token
        return name, self.awaited[token.text][0]

    def literal(self) -> Any:
        kind, text, _ = self.token
        if self.accept("("):
            return tuple(self.items(self.literal, ")"))
        if kind == "string":
            return json.loads(self.take(kind, "a string"))
        if kind == "object":
            return look_up(self.take(kind, "an object")[1:-1])
        if text in KEYWORDS:
            return KEYWORDS[self.take(kind, "a keyword")]
        if text in DTYPES:
            self.expect(text, "(")
            number = self.accept("True") or (not self.accept("False") and self.number())
            self.expect(")")
            return DTYPES[text].type(number)
        return self.number()

    def number(self) -> int | float:
        sign = "-" if self.accept("-") else ""
        text = self.take("word" if self.token.text in ("inf", "nan") else "number", "a constant")
        return int(sign + text, 0) if text.isdigit() or text.startswith("0x") else float(sign + text)

    def type(self) -> types.Type:
        members = [self.simple_type()]
        while self.accept("|"):
            members.append(self.simple_type())
        return members[0] if len(members) == 1 else types.Union(tuple(members))

    def simple_type(self) -> types.Type:
        token = self.token
        name = self.take("word", "a type")
        if name in PLAIN_TYPES:
            return PLAIN_TYPES[name]
        if name in types.HOLDERS:
            self.expect("[")
            item = self.type()
            self.expect("]")
            return types.Holder(types.HOLDERS[name], item)
        if name in ("Literal", "Object", "Record", "Ref"):
            self.expect("[")
            value = self.literal()
            self.expect("]")
            if name in ("Literal", "Object"):
                return types.Literal(value) if name == "Literal" else types.Object(str(value))
        if name in (*types.RECORDS, "Record", "Ref"):
            self.expect("(")
            if name == "Ref":
                return types.Ref(value, tuple(self.items(self.field, ")")))
            return types.Record(types.RECORDS.get(name) or value, tuple(self.items(self.type, ")")))
        if name in ARRAY_DTYPES and self.accept("["):
            return self.array(name, tuple(self.items(self.extent, "]")))
        if name not in SCALARS:
            self.fail(f"{name} is not a type", token)
        if not self.accept("("):
            return types.Scalar(SCALARS[name])
        size = self.size()
        self.expect(")")
        return types.Scalar(SCALARS[name], size)

    def field(self) -> tuple[str, types.Type]:
        name = self.take("word", "a field's name")
        self.expect("=")
        return name, self.type()

    def array(self, dtype: str, shape: tuple[Extent, ...]) -> types.Array:
        def note() -> tuple[str, Any]:
            if self.token.text in types.PACKINGS:
                return "packing", self.take("word", "a packing")
            if self.accept("readonly"):
                return "writable", False
            if self.token.text in ("shared", "overlaps"):
                return self.take("word", "a note"), True
            if self.accept("device"):
                self.expect("=")
                return "device", self.take("word", "a device")
            self.expect("order", "=", "(")
            order = tuple(map(int, self.items(self.number, ")")))
            if sorted(order) != list(range(len(shape))):
                self.fail("the order must name each axis once", self.tokens[self.index - 1])
            return "order", order

        return types.Array(ARRAY_DTYPES[dtype], shape, **dict(self.items(note, "}") if self.accept("{") else []))

    def extent(self) -> Extent:
        if self.accept("?"):
            return None
        size = self.size()
        return size.evaluate({}) if size.is_constant else size

    def size(self) -> Size:
        total, negative = Size.of(0), self.accept("-")
        while True:
            term = self.factor()
            while (is_product := self.accept("*")) or self.accept("//"):
                term = term * self.factor() if is_product else term // self.factor()
            total = total - term if negative else total + term
            if not (negative := self.accept("-")) and not self.accept("+"):
                return total

    def factor(self) -> Size:
        if self.accept("("):
            size = self.size()
            self.expect(")")
            return size
        if self.token.kind == "number":
            return Size.of(int(self.take("number", "a size")))
        return Size.of(self.take("word", "a size"))
