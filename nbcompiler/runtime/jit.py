"""Source to machine code, through Numba.

Generated functions hold only scalars and pointers, so most of Numba's passes have nothing to do, and are left out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from numba.core import compiler, cpu_options, registry, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import PassManager

from nbcompiler.ir.literals import DTYPES
from nbcompiler.ir.types import Array, Scalar, Type
from nbcompiler.runtime import frames, scalars, vector_math  # noqa: F401  (they define the intrinsics)
from nbcompiler.runtime.llvm import INTRINSICS

WORDS = types.CPointer(types.int64)
NUMBER_TYPES = {dtype.name: getattr(types, dtype.name) for dtype in DTYPES.values() if dtype.kind != "b"}


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("scalar loops")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class MachineCode:
    """A compiled function that gives an int64. It is called in Numba's convention, without the GIL."""

    def __init__(self, function: Callable[..., Any], parameters: Sequence[Any], is_disjoint: bool = False) -> None:
        flags = compiler.Flags()
        flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.noalias = False, "numpy", is_disjoint
        flags.fastmath = cpu_options.FastMathOptions(False)
        target = registry.cpu_target
        result = compiler.compile_extra(
            *(target.typing_context, target.target_context, function, tuple(parameters), types.int64, flags, {}),
            pipeline_class=_Pipeline,
        )
        self._library = result.library
        self.address: int = self._library.get_pointer_to_function(result.fndesc.llvm_func_name)

    @property
    def llvm(self) -> str:
        return str(self._library.get_llvm_str())

    @property
    def assembly(self) -> str:
        return str(self._library.get_asm_str())


def numba_type(type_: Type) -> Any:
    assert isinstance(type_, Array | Scalar)
    if isinstance(type_, Array):
        return types.CPointer(NUMBER_TYPES.get(type_.dtype.name, types.uint8))
    return NUMBER_TYPES.get(type_.dtype.name, types.boolean)


@lru_cache(maxsize=4096)
def compile_source(source: str, parameters: tuple[Any, ...], is_disjoint: bool = False) -> MachineCode:
    """Compile the one function that `source` defines. The same text is compiled only once."""
    namespace = {**INTRINSICS, **NUMBER_TYPES, "boolean": types.boolean, "inf": math.inf, "nan": math.nan}
    defined: dict[str, Any] = {}
    exec(source, namespace | {"__name__": "nbcompiler_generated"}, defined)
    (function,) = defined.values()
    return MachineCode(function, parameters, is_disjoint)
