"""The methods of strings that need no knowledge of their layout."""

from __future__ import annotations

from nbcompiler.ir.types import Ref, Type, class_in
from nbcompiler.library.formulas import formula


def _are_strings(*types: Type) -> bool:
    return all(class_in(type_) is str for type_ in types)


@formula("find", on=str, when=_are_strings)
def find(text: str, part: str, /) -> int:
    for start in range(len(text) - len(part) + 1):
        if not part or (text[start] == part[0] and text[start : start + len(part)] == part):
            return start
    return -1


@formula("py::contains", on=str, when=_are_strings)
def has_part(text: str, part: str) -> bool:
    return find(text, part) >= 0


@formula("startswith", on=str, when=_are_strings)
def starts_with(text: str, part: str, /) -> bool:
    return text[: len(part)] == part


@formula("endswith", on=str, when=_are_strings)
def ends_with(text: str, part: str, /) -> bool:
    return len(part) <= len(text) and text[len(text) - len(part) :] == part


def _holds_strings(separator: Type, items: Type) -> bool:
    return isinstance(items, Ref) and items.cls is list and class_in(items.field("item")) is str


@formula("join", on=str, when=_holds_strings)
def join(separator: str, items: list[str], /) -> str:
    text = ""
    for position, item in enumerate(items):
        text = text + (separator if position else "") + item
    return text
