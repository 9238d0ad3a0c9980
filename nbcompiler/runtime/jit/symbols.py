"""The functions that machine code calls by name, and where each one is.

Left to itself, LLVM takes a name from whichever library has it first, and ends the process if none has. Windows may
have several C libraries loaded, whose `exp` differ. So each name that an object file needs is looked up here, in the
libraries that Python itself uses, before the file is loaded.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

if sys.platform == "win32":
    LIBRARIES = ctypes.pythonapi, ctypes.CDLL("ucrtbase"), ctypes.CDLL("kernel32"), ctypes.CDLL("ntdll")
    OTHER_NAMES = {"hypotf": "_hypotf", "sched_yield": "SwitchToThread"}
else:
    LIBRARIES = (ctypes.CDLL(None),)
    OTHER_NAMES: dict[str, str] = {}

ELF_MAGIC, ELF_SYMBOL_TABLE = b"\x7fELF", 2
MACH_HEADER_BYTES, MACH_SYMBOL_TABLE, MACH_UNDEFINED_EXTERNAL = 32, 2, 1


@cache
def address_of(name: str) -> int:
    for library in LIBRARIES:
        with suppress(AttributeError):
            return ctypes.cast(library[OTHER_NAMES.get(name, name)], ctypes.c_void_p).value or 0
    raise LookupError(f"this system's C library has no {name}")


def needed_by(object_file: bytes) -> list[str]:
    """The names, as C spells them, that an object file uses and does not define.

    The IR would not tell, since code generation adds calls of its own, such as `memcpy` and `sincos`. LLVM's JIT writes
    Mach-O on macOS, and ELF everywhere else, Windows included.
    """
    is_elf = object_file.startswith(ELF_MAGIC)
    starts = _undefined_in_elf(object_file) if is_elf else _undefined_in_mach_o(object_file)
    return [object_file[start : object_file.index(0, start)].decode() for start in starts]


def _undefined_in_elf(file: bytes) -> Iterator[int]:
    """Where each name starts."""
    first, header_bytes, count = struct.unpack_from("<40xQ10xHH", file)
    sections = [struct.unpack_from("<4xI16xQQI", file, first + k * header_bytes) for k in range(count)]
    for kind, start, size, link in sections:
        if kind == ELF_SYMBOL_TABLE:
            _, names, _, _ = sections[link]
            for name, section in struct.iter_unpack("<I2xH16x", file[start : start + size]):
                if name and not section:
                    yield names + name


def _undefined_in_mach_o(file: bytes) -> Iterator[int]:
    """Where each name starts, after its leading underscore. One with a value is common storage, and not a call."""
    (commands,), place, symbol = struct.unpack_from("<16xI", file), MACH_HEADER_BYTES, struct.Struct("<IB3xQ")
    for _ in range(commands):
        kind, size = struct.unpack_from("<II", file, place)
        if kind == MACH_SYMBOL_TABLE:
            start, count, names = struct.unpack_from("<8xIII", file, place)
            for name, flags, value in symbol.iter_unpack(file[start : start + count * symbol.size]):
                if flags == MACH_UNDEFINED_EXTERNAL and not value:
                    yield names + name + 1
        place += size
