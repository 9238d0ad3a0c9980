"""What crosses to a worker and back, as bytes that Dask neither looks into nor shares.

A call is two parcels. The *program* is the function with its helpers, globals and source. A worker keeps what it makes
of each program, and so compiles it once. The *arguments* are new each time. They, and the answer, name the program's
functions and classes by number: sent whole, a class would replace the methods of the one that is already there.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import cloudpickle
from tblib import Traceback

from nbcompiler.locks import PerProcess
from nbcompiler.tasks.future import Ending, failure
from nbcompiler.tasks.sources import is_users_definition, restore_sources, sources_of

MOST_PROGRAMS = 32
"""How many a worker keeps."""


class Request(NamedTuple):
    program: bytes
    arguments: bytes
    definitions: list[Any]


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """`number` may give a number to store in the place of one of the user's functions or classes."""

    def __init__(self, number: Callable[[Any], int | None]) -> None:
        self.file, self.number = io.BytesIO(), number
        super().__init__(self.file)

    def persistent_id(self, value: Any) -> int | None:
        return self.number(value) if is_users_definition(value) else None

    def add(self, value: Any) -> bytes:
        """Gives all that has been packed so far."""
        self.dump(value)
        return self.file.getvalue()


class _Unpacker(pickle.Unpickler):
    def __init__(self, parcel: bytes, definitions: Sequence[Any] = ()) -> None:
        super().__init__(io.BytesIO(parcel))
        self.definitions = definitions

    def persistent_load(self, number: int) -> Any:
        return self.definitions[number]


def pack_request(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Request:
    """The function is packed as one more argument, so a method's instance is new each time, as they are."""
    numbers: dict[Any, int] = {}
    arguments = _Packer(lambda value: numbers.setdefault(value, len(numbers))).add((function, args, kwargs))
    classes: dict[type, None] = {}
    packer = _Packer(lambda value: classes.setdefault(value) if isinstance(value, type) else None)
    packer.add(list(numbers))
    definitions = [*numbers, *classes]  # the packer remembers them all, so this list costs only references
    return Request(packer.add((definitions, sources_of(*definitions))), arguments, definitions)


_loading = PerProcess()


@lru_cache(maxsize=MOST_PROGRAMS)
def _load(program: bytes) -> list[Any]:
    unpacker = _Unpacker(program)
    unpacker.load()
    definitions, sources = unpacker.load()
    restore_sources(sources, *definitions)
    return list(definitions)


def serve(program: bytes, arguments: bytes) -> bytes:
    """Make a call, on a worker."""
    definitions: list[Any] = []
    try:
        with _loading.lock:
            definitions = _load(program)
        function, args, kwargs = _Unpacker(arguments, definitions).load()
        return _pack_answer(Ending(function(*args, **kwargs)), definitions)
    except BaseException as error:
        ending = failure(error)
    try:
        unpack_answer(answer := _pack_answer(ending, definitions), definitions)
    except Exception:
        stand_in = RuntimeError(f"{type(ending.error).__name__}: {ending.error} (it cannot be pickled as it is)")
        answer = _pack_answer(ending._replace(error=stand_in), definitions)
    return answer


def _pack_answer(ending: Ending, definitions: list[Any]) -> bytes:
    numbers = {definition: number for number, definition in enumerate(definitions)}
    frames = ending.frames and Traceback(ending.frames).to_dict()
    return _Packer(numbers.get).add((ending.value, ending.error, frames))


def unpack_answer(answer: bytes, definitions: list[Any]) -> Ending:
    value, error, frames = _Unpacker(answer, definitions).load()
    return Ending(value, error, frames and Traceback.from_dict(frames).as_traceback())
