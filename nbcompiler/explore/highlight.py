"""Text as coloured runs. A page is given the runs, never markup, so whatever the text holds stays text."""

from __future__ import annotations

from functools import cache
from typing import Any, ClassVar

from pygments.lexer import Lexer, RegexLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, is_token_subtype

Runs = list[str]
"""A style, then the text in that style, and so on."""

STYLES = (
    *((Comment, "comment"), (String, "string"), (Number, "constant"), (Keyword.Constant, "constant")),
    *((Keyword.Type, "type"), (Keyword, "keyword"), (Operator.Word, "keyword"), (Name.Variable, "value")),
    *((Name.Function, "op"), (Name.Builtin, "op"), (Name.Constant, "constant"), (Name.Label, "keyword")),
    *((Name.Namespace, "quiet"), (Name.Attribute, "quiet"), (Punctuation, "quiet")),
)
"""The first that fits a token is its style."""


class MlirLexer(RegexLexer):
    """Pygments has none."""

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"//.*", Comment),
            (r'"(?:[^"\\\n]|\\.)*"', String),
            (r"%[\w.$#]+", Name.Variable),
            (r"[@^#][\w.$]+", Name.Label),
            (r"[a-z_]+\.[\w.]+", Name.Function),
            (r"(?:memref|tensor|vector)<[^\n]*?>+|(?:index|[fi]\d+)\b", Keyword.Type),
            (r"-?\d[\w.]*", Number),
            (r"\w+|\s+", Name),
            (r".", Punctuation),
        ]
    }


@cache
def _style_of(token: Any) -> str:
    return next((style for kind, style in STYLES if is_token_subtype(token, kind)), "")


def highlight(text: str, lexer: Lexer) -> list[Runs]:
    """The runs of each line."""
    lines: list[Runs] = [[]]
    for _, token, words in lexer.get_tokens_unprocessed(text + "\n"):
        style = _style_of(token)
        for number, piece in enumerate(words.split("\n")):
            if number:
                lines.append([])
            if lines[-1] and (lines[-1][-2] == style or piece.isspace()):
                lines[-1][-1] += piece
            elif piece:
                lines[-1] += [style, piece]
    return lines[:-1]
