"""The methods of strings that make or take lists."""

from __future__ import annotations

from typing import Any

from nbcompiler.ir.types import Type, class_in
from nbcompiler.library.formulas import formula
from nbcompiler.library.prelude.primitives import end_of_run, usually
from nbcompiler.library.prelude.sequences import list_of


@formula("join", on=str)
def join(separator: str, items: Any, /) -> str:
    parts, text = list_of(items), ""
    if not usually(all(type(part) is str for part in parts)):
        return separator.join(parts)
    for position, part in enumerate(parts):
        text = (text + separator if position and separator else text) + part
    return text


@formula("split", on=str)
def words_in(text: str, /) -> list[str]:
    words, start = [], end_of_run(text, 0, True)
    while start < len(text):
        words.append(text[start : (stop := end_of_run(text, start, False))])
        start = end_of_run(text, stop, True)
    return words


def _is_string(text: Type, separator: Type, most: Type | None = None) -> bool:
    return class_in(separator) is str and (most is None or class_in(most) is int)


@formula("split", on=str, when=_is_string)
def split(text: str, separator: str, most: int = -1, /) -> list[str]:
    if not separator:
        raise text.split(separator)  # type: ignore[misc]
    parts: list[str] = []
    start = 0
    while len(parts) != most and (stop := text.find(separator, start)) >= 0:
        parts.append(text[start:stop])
        start = stop + len(separator)
    parts.append(text[start:])
    return parts


@formula("partition", on=str, when=_is_string)
def partition(text: str, separator: str, /) -> tuple[str, str, str]:
    if not separator:
        raise text.partition(separator)  # type: ignore[misc]
    place = text.find(separator)
    return (text, "", "") if place < 0 else (text[:place], separator, text[place + len(separator) :])


@formula("rpartition", on=str, when=_is_string)
def partition_at_last(text: str, separator: str, /) -> tuple[str, str, str]:
    if not separator:
        raise text.rpartition(separator)  # type: ignore[misc]
    place = text.rfind(separator)
    return ("", "", text) if place < 0 else (text[:place], separator, text[place + len(separator) :])
