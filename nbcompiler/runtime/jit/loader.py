"""Machine code for a piece of source: from memory, from the disk cache, or else from Numba."""

from __future__ import annotations

from functools import lru_cache
from types import FunctionType
from typing import TYPE_CHECKING, Any

from llvmlite import binding

from nbcompiler.backends.cpu import routine_name
from nbcompiler.locks import cached_property
from nbcompiler.runtime.jit import cache, symbols
from nbcompiler.runtime.jit.shielded import shielded

if TYPE_CHECKING:
    from nbcompiler.runtime.jit.compiler import Compiled

RUNTIME = {
    "entry.enter": (2, 1),
    "entry.box": (3, 3),
    "entry.box_outputs": (2, 0),
    "entry.allocate": (1, 4),
    "entry.keep": (1, 4),
    "entry.release": (2, 0),
    "entry.trampoline": (0, 0),
    "recycling.functions": (1, 0),
    "workers.spread": (1, 5),
    "workers.serve": (1, 1),
    "marking.mark": (4, 2),
    "python_values.call_out": (4, 0),
    "python_values.pack": (1, 0),
    "python_values.strings_at": (1, 1),
}
"""The runtime's own functions. Each takes so many pointers to words, and then so many words."""

_engines: list[Any] = []
"""Loaded code is never unloaded: another thread may be running it."""


class MachineCode:
    """A function that gives an int64. It is called in Numba's convention, without the GIL.

    `source` is the text of one function, or the name of one in the runtime, as in `workers.spread`. A parameter is the
    name of a dtype, with `*` after it for a pointer.
    """

    def __init__(self, source: str, parameters: tuple[str, ...], is_disjoint: bool) -> None:
        self._request = source, parameters, is_disjoint
        self.address = shielded(self._obtain)

    def _obtain(self) -> int:
        if entry := cache.read(repr(self._request)):
            symbol, _, object_file = entry.partition(b"\0")
            return _load(symbol.decode(), object_file)
        compiled = self._compiled
        address = _load(compiled.symbol, compiled.object_file)
        cache.write(repr(self._request), compiled.symbol.encode() + b"\0" + compiled.object_file)
        return address

    @cached_property
    def _compiled(self) -> Compiled:
        from nbcompiler.runtime.jit.compiler import compile_function  # Numba is slow to import, and only this needs it

        return compile_function(*self._request)

    @property
    def llvm(self) -> str:
        return shielded(lambda: str(self._compiled.library.get_llvm_str()))

    @property
    def assembly(self) -> str:
        return shielded(lambda: self._compiled.assembly())


def _load(symbol: str, object_file: bytes) -> int:
    """Fresh and cached code are linked alike. An engine for each keeps our names apart from those of Numba's users."""
    addresses = {name: symbols.address_of(name) for name in symbols.needed_by(object_file)}
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    imports = binding.parse_assembly("\n".join(f'declare void @"{name}"()' for name in addresses))
    engine = binding.create_mcjit_compiler(imports, machine)
    for name, address in addresses.items():
        engine.add_global_mapping(imports.get_function(name), address)
    engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address(symbol))


@lru_cache(maxsize=4096)
def machine_code(source: str, parameters: tuple[str, ...], is_disjoint: bool = False) -> MachineCode:
    return MachineCode(source, parameters, is_disjoint)


def runtime_code(name: str) -> MachineCode:
    pointers, words = RUNTIME[name]
    return machine_code(name, ("int64*",) * pointers + ("int64",) * words)


def routine_code(routine: FunctionType) -> MachineCode:
    """One of `abi.routines`."""
    return machine_code(routine_name(routine), ("int64*",) + ("int64",) * (routine.__code__.co_argcount - 1))
