"""The source text of pickled functions. `cloudpickle` drops their file names, and without its text nothing compiles."""

from __future__ import annotations

import linecache
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from nbcompiler.frontend.unit import code_objects, file_of
from nbcompiler.ir.source import SourceFile
from nbcompiler.ops.values.classes import INSTALLED, is_users_class
from nbcompiler.ops.values.scripted import original
from nbcompiler.ops.values.variables import read_cell

Sources = dict[Hashable, SourceFile]


def is_users_definition(value: Any) -> bool:
    """Whether a value is a function or a class, and no library's."""
    if type(value) is FunctionType:
        return not value.__code__.co_filename.startswith(INSTALLED)
    return issubclass(type(value), type) and is_users_class(value)


def sources_of(*roots: Any) -> Sources:
    """The files of some functions or classes, and of all the user's functions that they lead to."""
    return {_key(function.__code__): file_of(function) for function in _reachable(roots)}


def restore_sources(sources: Sources, *roots: Any) -> None:
    """Give unpickled functions their files back."""
    for function in _reachable(roots):
        file = sources.get(_key(function.__code__))
        if file and not linecache.getlines(function.__code__.co_filename, function.__globals__):
            if not linecache.getlines(file.name):
                linecache.cache[file.name] = sum(map(len, file.lines)), None, list(file.lines), file.name
            function.__code__ = _in_file(function.__code__, file.name)


def _key(code: CodeType) -> Hashable:
    constants = [repr(value) for value in code.co_consts if type(value) in (int, float, str)]
    return code.co_firstlineno, code.co_code, code.co_linetable, " ".join([code.co_name, *code.co_names, *constants])


def _in_file(code: CodeType, name: str) -> CodeType:
    constants = tuple(_in_file(value, name) if isinstance(value, CodeType) else value for value in code.co_consts)
    return code.replace(co_filename=name, co_consts=constants)


def _reachable(roots: tuple[Any, ...]) -> Iterator[FunctionType]:
    pending, seen = list(roots), dict[int, Any]()
    while pending:
        value = pending.pop()
        if type(value) is FunctionType and not is_users_definition(value) and original(value) is value:
            continue
        value = original(value)
        if id(value) not in seen:
            seen[id(value)] = value
            pending += _leads_to(value)
            if type(value) is FunctionType:
                yield value


def _leads_to(value: Any) -> list[Any]:
    cls = type(value)
    if cls is FunctionType:
        names = (name for code in code_objects(value.__code__) for name in code.co_names)
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        return [*map(value.__globals__.get, names), *map(read_cell, value.__closure__ or ()), *defaults]
    if cls in (MethodType, staticmethod, classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if cls is property:
        return [value.fget, value.fset]
    if issubclass(cls, type):
        return [*vars(value).values(), *value.__bases__] if is_users_class(value) else []
    return [cls]
