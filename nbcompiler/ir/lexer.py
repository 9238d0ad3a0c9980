"""Syntax highlighting for IR text. Pygments finds the lexer under the name `nbir`."""

from typing import Any, ClassVar

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from nbcompiler.ir.literals import KEYWORDS
from nbcompiler.ir.parser import PLAIN_TYPES, SCALARS
from nbcompiler.ir.types import RECORDS


class GraphLexer(RegexLexer):
    name = "nbcompiler IR"
    aliases: ClassVar[list[str]] = ["nbir"]
    filenames: ClassVar[list[str]] = ["*.nbir"]
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (r'"(?:[^"\\\n]|\\.)*"', String),
            (r"<[^<>\n]*>", Name.Constant),
            (r"%[\w.]+", Name.Variable),
            (r"@\w+", Name.Label),
            (r"(\w+::)([\w.]+)", bygroups(Name.Namespace, Name.Function)),  # type: ignore[no-untyped-call]
            (r"(?:graph|return|with|block\d+)\b|->", Keyword),
            (words(list(KEYWORDS), suffix=r"\b"), Keyword.Constant),
            (r"\w+(?==)", Name.Attribute),
            (words([*PLAIN_TYPES, *SCALARS, *RECORDS, "Literal", "Object"], suffix=r"\b"), Keyword.Type),
            (r"\d[\w.]*(?:(?<=e)[-+]\d+)?", Number),
            (r"\w+", Name),
            (r"[-+*?|=]", Operator),
            (r"[:,()\[\]{}]", Punctuation),
        ]
    }


def to_html(text: str) -> str:
    """IR text with Pygments' own class names, which Jupyter's light and dark themes both style."""
    return highlight(text, GraphLexer(), HtmlFormatter())
