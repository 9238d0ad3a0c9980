"""Functions under `functools.cache`. Compiled code works on the wrapper's own dict, and keeps its counts."""

from __future__ import annotations

import ctypes
import functools
import gc
import inspect
from collections.abc import Hashable
from types import FunctionType
from typing import Any

from nbcompiler.ops.values.variables import Variable

CACHED: Any = type(functools.cache(int))
TABLE, HITS, MISSES = "cached_results", "cache_hits", "cache_misses"
STAND_IN, VARIABLES = "_compiled_as", "_cache_variables"
"""The attribute in which a wrapper keeps its stand-in, and that in which the stand-in keeps those three variables."""


class _Count(Variable):
    def __init__(self, wrapper: Any, name: str, offset: int) -> None:
        self.wrapper, self.name, self.label = wrapper, name, f"{wrapper.__name__}.{name}"
        self.word = ctypes.c_ssize_t.from_address(id(wrapper) + offset)

    @property
    def key(self) -> Hashable:
        return id(self.wrapper), self.name

    def get(self) -> Any:
        return self.word.value

    def set(self, value: Any) -> None:
        self.word.value = value


def _words_of(wrapper: Any) -> list[int]:
    return memoryview(ctypes.string_at(id(wrapper), CACHED.__basicsize__)).cast("q").tolist()


@functools.cache
def _offsets() -> list[int] | None:
    """Of the dict and the counts. That layout is private, so it is found in a wrapper of our own."""
    probe = functools.cache(max)
    for number in (*range(11), *[0] * 13):
        probe(number, 0)
    tables = [id(part) for part in gc.get_referents(probe) if type(part) is dict and (10, 0) in part]
    words, wanted = _words_of(probe), [*tables, 13, 11]
    return [8 * words.index(word) for word in wanted] if list(map(words.count, wanted)) == [1] * 3 else None


def stand_in(wrapper: Any, function: Any) -> FunctionType | None:
    """A copy of the wrapped function, which the front end gives the wrapper's logic. None if there can be none.

    It takes arguments by position alone, since a keyword or a default would make another key.
    """
    if STAND_IN not in vars(wrapper):
        is_plain = type(function) is FunctionType and not inspect.isgeneratorfunction(function)
        if (
            not is_plain
            or wrapper.cache_parameters() != {"maxsize": None, "typed": False}
            or not (offsets := _offsets())
        ):
            return None
        code = function.__code__
        if code.co_kwonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            return None
        table = next(part for part in gc.get_referents(wrapper) if id(part) == _words_of(wrapper)[offsets[0] // 8])
        variables = [Variable({TABLE: table}, TABLE), *map(_Count, [wrapper] * 2, (HITS, MISSES), offsets[1:])]
        copy = FunctionType(
            code.replace(co_posonlyargcount=code.co_argcount), function.__globals__, closure=function.__closure__
        )
        vars(copy)[VARIABLES], vars(wrapper)[STAND_IN] = {variable.name: variable for variable in variables}, copy
    found: FunctionType = vars(wrapper)[STAND_IN]
    return found
